"""A model's cohorts over time, and the changes that came between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from app.core.evidence.wording import counted
from app.errors import NotFound
from app.render.pages.wording import signed
from app.render.plots.style import label
from app.render.plots.timeline import Mark, draw_timeline
from app.schemas.common import Read
from app.schemas.monitor import Period
from app.services.context import Context
from app.services.pages import monitor_of, open_model
from app.services.versions import find_version

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def of_live_model(context: Context, model_id: str) -> Figure:
    model = open_model(context, model_id)
    monitor = monitor_of(context, model)
    if monitor is None or not monitor.periods:
        raise NotFound("No outcomes have been recorded, so there is nothing to draw.")
    last = model.waiting[-1].version if model.waiting else monitor.version
    return draw(context, model_id, monitor.periods, last, is_waiting=bool(model.waiting))


def draw(
    context: Context, model_id: str, periods: Sequence[Period], last: int, *, is_waiting: bool
) -> Figure:
    """What leads from the last cohort's version to version `last` is marked after it."""
    numbers = [*(period.version for period in periods), last]
    marks = list(_marks(context, model_id, numbers, is_waiting))
    subtitle = f"{label(model_id, 30)}  ·  {counted(len(periods), 'period')}"
    if in_sample := sum(period.in_sample for period in periods):
        subtitle += f"  ·  {in_sample} in-sample"
    return draw_timeline(periods, marks, subtitle)


def _marks(context: Context, model_id: str, numbers: list[int], waits: bool) -> Iterator[Mark]:
    versions = {n: find_version(context, Read(model_id=model_id, version=n)) for n in set(numbers)}
    for index in range(1, len(numbers)):
        before, after = versions[numbers[index - 1]], versions[numbers[index]]
        delta = after.pipeline.offset - before.pipeline.offset
        is_refit = after.record.fitted_in != before.record.fitted_in
        if is_refit or delta:
            is_waiting = waits and index == len(numbers) - 1
            change = "Refit" if is_refit else f"Offset {signed(delta)}"
            yield Mark(
                index, f"{change}, {'waiting' if is_waiting else f'v{after.number}'}", is_waiting
            )
