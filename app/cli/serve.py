"""`calibrant serve`."""

import os
from typing import Annotated

import typer

from app.cli.operator import operator_context


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes that answer requests.")] = 1,
) -> None:
    """Migrate the database and serve. CALIBRANT_DATABASE_URL names the database."""
    # The fits work in blocks too small to share out; threads of BLAS would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import uvicorn

    from app.services.signing import unknown_signers

    context = operator_context()
    typer.echo(f"Calibrant is at http://{host}:{port}, with its data in {context.database}")
    for public_key in unknown_signers(context):
        typer.echo(
            f"Warning: the history was signed by another key than the one in "
            f"{context.keyring.path}, and will not verify. Point CALIBRANT_SIGNING_KEY_FILE at "
            "that key or, if it was yours and is lost, run: "
            f"calibrant signing-key trust {public_key}",
            err=True,
        )
    context.database.close()
    uvicorn.run(
        "app.api.application:create_app",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
