"""What the OpenAPI document needs beyond its routes."""

from typing import Any

from fastapi import FastAPI

from app.schemas.common import Problem

DESCRIPTION = """
Turns a model's raw scores into true probabilities, and keeps every change as a verifiable version.

The examples work from the top down, starting with `POST /fit`. Until the first API key is made,
a caller on the server's own machine needs none. Errors are RFC 9457 problems with a stable `code`.
"""


def complete_document(app: FastAPI) -> None:
    generate = app.openapi

    def completed() -> dict[str, Any]:
        document = generate()
        components = document["components"]
        components["schemas"]["Problem"] = Problem.model_json_schema()
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return document

    app.openapi = completed  # type: ignore[method-assign]
