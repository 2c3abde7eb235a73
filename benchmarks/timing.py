"""The harness that every suite shares: time two rivals side by side, and report their ratio."""

import gc
import math
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

Work = Callable[[], object]


@dataclass(frozen=True)
class Result:
    """One row of the table. Times are seconds per call; `target` is the ratio to reach."""

    work: str
    rows: int
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    target: float | None = None
    peak_bytes: int | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return None if self.peer_seconds is None else self.peer_seconds / self.seconds

    @property
    def falls_short(self) -> bool:
        return self.ratio is not None and self.target is not None and self.ratio < self.target


def best_times(
    *works: Work, budget: float = 0.3, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Each work's least time over calls made in turn, until each has used `budget` seconds.

    The default clock counts this process's CPU time, which other load hardly disturbs. Pass
    `time.perf_counter` for work that another process does.
    """
    best, spent = [math.inf] * len(works), [0.0] * len(works)
    gc.collect()
    while min(spent) < budget:
        index = spent.index(min(spent))
        started = clock()
        works[index]()
        taken = max(clock() - started, 1e-7)
        best[index], spent[index] = min(best[index], taken), spent[index] + taken
    return best


def peak_bytes(work: Work) -> int:
    """The most memory that Python and numpy hold at once during a call, beyond its inputs."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def compare(
    work: str,
    rows: int,
    ours: Work,
    peer: str,
    theirs: Work,
    target: float | None,
    budget: float = 0.3,
) -> Result:
    """Measure two calls in this process."""
    seconds, peer_seconds = best_times(ours, theirs, budget=budget)
    return Result(work, rows, seconds, peer, peer_seconds, target, peak_bytes(ours))
