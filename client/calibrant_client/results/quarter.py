"""Recorded outcomes, the monitor's advice, and ways to a target."""

from datetime import datetime
from typing import Any, Literal

from calibrant_client.results.base import Result
from calibrant_client.results.evidence import GradeTest


class Cohort(Result):
    _shown = ("period", "version", "obligors", "defaults", "default_rate", "mean_pd")

    period: str
    start: datetime | None
    version: int
    version_basis: Literal["in_force", "named", "live"]
    in_sample: bool
    excluded: int
    supersedes: int | None
    warnings: list[str]
    seq: int
    obligors: int
    defaults: int
    default_rate: float
    mean_pd: float
    best_estimate: float


class Withdrawn(Result):
    model_id: str
    period: str
    seq: int


class Estimated(Result):
    value: float | None
    reason: str | None


class Period(Cohort):
    level: Estimated
    slope: Estimated
    auc: Estimated
    psi: Estimated
    portfolio: GradeTest
    grades: list[GradeTest]
    monitored: bool
    e_value: float | None
    alarm: bool


class Monitor(Result):
    """For an `offset`, `client.offset(**monitor.request)` follows the advice."""

    _shown = ("model_id", "version", "alarm", "recommendation", "reasons")

    model_id: str
    version: int
    alarm: bool
    state: Literal["quiet", "open", "answered"]
    recommendation: Literal["none", "offset", "refit"]
    reasons: list[str]
    request: dict[str, Any] | None
    e_value: float | None
    p_value: float | None
    periods: list[Period]


class PeriodRate(Result):
    period: str
    obligors: int
    defaults: int
    default_rate: float | None


class LongRun(Result):
    mean: float
    pooled: float
    lowest: float
    highest: float
    history: list[PeriodRate]
    warnings: list[str]


class PrudentGrade(Result):
    grade: str
    obligors: int
    defaults: int
    pd: float | None
    note: str | None


class LowDefault(Result):
    grades: list[PrudentGrade]
    mean: float
    confidence: float
    asset_correlation: float
    scaling_factor: float | None
