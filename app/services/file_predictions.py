"""Scoring a file: it comes back with the probabilities added."""

import polars as pl

from app.core.pipeline import Pipeline
from app.core.rows import Rows
from app.errors import InvalidInput, quoted
from app.ingest.formats import open_table
from app.ingest.headers import folded
from app.ingest.reading import read_table
from app.ingest.table import File, Limits
from app.render.spreadsheet import inert
from app.schemas.files import FilePrediction, Layout


def predict_file(
    pipeline: Pipeline, file: File, request: FilePrediction, limits: Limits
) -> tuple[File, int]:
    """The scored file, and how many of its scores lie outside those that were fitted."""
    table = open_table(file, request, limits, whole=True)
    roles = ("score",) if pipeline.segment_shifts is None else ("score", "segment")
    reading = read_table(table, request, limits, roles)
    with reading.places.located():
        added = _added_columns(pipeline, reading.rows, request, table.layout)
    scored = table.extended(added, reading.places.numbers, reading.account.decimal)
    return scored, pipeline.extrapolated(reading.rows.scores)


def _added_columns(
    pipeline: Pipeline, rows: Rows, request: FilePrediction, layout: Layout
) -> dict[str, pl.Series]:
    probabilities = pipeline.predict(rows.scores, rows.segments)
    added = {f"{request.prefix}probability": pl.Series(probabilities)}
    if "grades" in request.include:
        grades = pipeline.grade_of(probabilities)
        for_spreadsheet = layout.format in ("csv", "xlsx")
        names = [inert(name) if for_spreadsheet else name for name in grades.names]
        added[f"{request.prefix}grade"] = pl.Series(names).gather(grades.codes)
    taken = set(map(folded, layout.headers))
    if clash := next((name for name in added if folded(name) in taken), None):
        raise InvalidInput(
            f"The file has a column {quoted(clash)} already. Remove it, or give a prefix for the "
            "added columns, as in prefix=calibrated_.",
            code="column_exists",
            field="prefix",
        )
    return added
