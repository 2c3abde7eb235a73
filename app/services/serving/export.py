"""A version as JSON or as SQL."""

from app.render.sql import expression
from app.render.sql_dialects import DIALECTS
from app.schemas.common import Read
from app.schemas.export import ExportedVersion, ExportOptions
from app.services.context import Context
from app.services.registry.versions import find_version


def as_json(context: Context, read: Read) -> ExportedVersion:
    version = find_version(context, read)
    return ExportedVersion(
        model_id=read.model_id,
        version=version.number,
        hash=version.hash,
        pipeline=version.pipeline.to_dict(),
    )


def as_sql(context: Context, read: Read, options: ExportOptions) -> str:
    version = find_version(context, read)
    sql = expression(
        version.pipeline, DIALECTS[options.dialect], options.score_column, options.segment_column
    )
    return f"/* Calibrant: {read.model_id}, version {version.number}, {options.dialect} */\n{sql}\n"
