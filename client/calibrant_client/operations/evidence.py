"""Judging probabilities. None of these stores anything.

With a `model_id`, the scores go through that version first; without one, they are judged as they
are.
"""

from dataclasses import replace
from typing import Literal, Unpack

from numpy.typing import ArrayLike

from calibrant_client import fields
from calibrant_client.results.evidence import Backtest, Evaluation, Picture
from calibrant_client.results.predictions import Portfolio
from calibrant_client.wire.calls import Plan, get, path, post, post_data

Kind = Literal[
    "reliability",
    "belt",
    "comparison",
    "interval",
    "selection",
    "ecce",
    "backtest",
    "offset",
    "corp",
    "murphy",
]

# The bootstrap goes over the rows hundreds of times.
_LONG_EVALUATION_BYTES = 2**21


def evaluate(
    model_id: str | None = None,
    scores: ArrayLike | None = None,
    outcomes: ArrayLike | None = None,
    **more: Unpack[fields.Evaluation],
) -> Plan[Evaluation]:
    """A verdict on calibration, with the metrics, intervals and curves behind it."""
    data = {"model_id": model_id, "scores": scores, "outcomes": outcomes, **more}
    call = post_data("/evaluate", data).as_heavy(_LONG_EVALUATION_BYTES)
    return Evaluation((yield call).json())


def backtest(
    model_id: str | None = None,
    scores: ArrayLike | None = None,
    outcomes: ArrayLike | None = None,
    **more: Unpack[fields.Backtest],
) -> Plan[Backtest]:
    """Test each grade's PD: from rows, or from `grades=[{grade, pd, obligors, defaults}, …]`."""
    data = {"model_id": model_id, "scores": scores, "outcomes": outcomes, **more}
    return Backtest((yield post_data("/backtest", data)).json())


def plot(
    kind: Kind,
    model_id: str | None = None,
    scores: ArrayLike | None = None,
    outcomes: ArrayLike | None = None,
    *,
    format: Literal["svg", "png"] = "svg",
    **more: Unpack[fields.Plot],
) -> Plan[Picture]:
    """A picture, which a notebook shows and `.save(path)` writes."""
    data = {"model_id": model_id, "scores": scores, "outcomes": outcomes, **more}
    call = replace(post_data(path("plots", kind), data), query={"format": format})
    return Picture((yield call).response.content, format)


def report(model_id: str, **read: Unpack[fields.Read]) -> Plan[str]:
    """The validation report, as one self-contained HTML page."""
    answer = yield get(path("report", model_id), **read).as_heavy(0)
    return answer.response.text


def synthetic(n: int = 5000, **shape: Unpack[fields.Synthetic]) -> Plan[Portfolio]:
    """A made-up, miscalibrated portfolio whose true probabilities are known."""
    return Portfolio((yield post("/synthetic", {"n": n, **shape})).json())
