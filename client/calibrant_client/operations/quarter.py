"""Recording outcomes, hearing the monitor's advice, and finding a target."""

from dataclasses import replace
from typing import Unpack

from numpy.typing import ArrayLike

from calibrant_client import columns, fields
from calibrant_client.results.quarter import Cohort, LongRun, LowDefault, Monitor, Withdrawn
from calibrant_client.wire.calls import Plan, get, path, post, post_change, post_data


def outcomes(
    model_id: str,
    period: object,
    scores: ArrayLike | None = None,
    outcomes: ArrayLike | None = None,
    **more: Unpack[fields.Cohort],
) -> Plan[Cohort]:
    """Record how a period's cohort did. A repeat counts once, and a correction supersedes."""
    cohort = {"model_id": model_id, "period": columns.label(period), **more}
    call = post_change("/outcomes", cohort | {"scores": scores, "outcomes": outcomes})
    return Cohort((yield call).json())


def withdraw_outcomes(
    model_id: str, period: object, *, reason: str | None = None
) -> Plan[Withdrawn]:
    """Take a period's cohort out of the monitor. The audit trail keeps it."""
    request = {"model_id": model_id, "period": columns.label(period), "reason": reason}
    call = replace(post("/outcomes/withdraw", request), repeatable=False, stores=True)
    return Withdrawn((yield call).json())


def monitor(
    model_id: str, *, asset_correlation: float | None = None, as_of: fields.Instant | None = None
) -> Plan[Monitor]:
    """How the PDs have held, period by period, and whether to offset or refit."""
    answer = yield get(path("monitor", model_id), asset_correlation=asset_correlation, as_of=as_of)
    return Monitor(answer.json())


def long_run_average(
    model_id: str | None = None,
    scores: ArrayLike | None = None,
    outcomes: ArrayLike | None = None,
    *,
    history: fields.Records | None = None,
    horizon_months: int | None = None,
    **more: Unpack[fields.Data],
) -> Plan[LongRun]:
    """The mean default rate of a `history`, of data with periods, or of a model's cohorts."""
    data = {"model_id": model_id, "scores": scores, "outcomes": outcomes, **more}
    request = data | {"history": history, "horizon_months": horizon_months}
    return LongRun((yield post_data("/long-run-average", request)).json())


def low_default(
    grades: fields.Records,
    *,
    confidence: float | None = None,
    asset_correlation: float | None = None,
    target_mean: float | None = None,
) -> Plan[LowDefault]:
    """Most prudent PDs for `[{"grade": …, "obligors": …, "defaults": …}, …]`, best grade first."""
    terms = {"confidence": confidence, "asset_correlation": asset_correlation}
    answer = yield post("/low-default", {"grades": grades, "target_mean": target_mean, **terms})
    return LowDefault(answer.json())
