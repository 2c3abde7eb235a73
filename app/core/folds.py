"""Seeded, stratified folds of a sample.

Observations are dealt, not rows, so the folds depend on neither row order nor the use of counts.
"""

from collections.abc import Iterator

import numpy as np

from app.core.arrays import FloatArray
from app.core.sample import Sample
from app.errors import InvalidInput

MAX_FOLDS = 20
MAX_SEED = 2**53 - 1  # the largest whole number that JSON keeps everywhere


def usable_folds(sample: Sample, wanted: int) -> tuple[int, tuple[str, ...]]:
    """As many of the wanted folds as can each hold both classes, and a note if that is fewer."""
    fewer, name = sample.rarer_class
    if fewer < 2:
        raise InvalidInput(
            f"Cross-validation needs at least 2 {name}, and the data has {fewer}. "
            "Fit the method 'platt' or 'ivap' directly.",
            code="too_few_events",
            field="outcomes",
        )
    if fewer >= wanted:
        return wanted, ()
    return fewer, (f"{fewer} folds were used, not {wanted}: the data has only {fewer} {name}.",)


def split(sample: Sample, folds: int, seed: int) -> Iterator[tuple[Sample, Sample]]:
    """For each fold: the other folds, and the fold itself."""
    random = np.random.default_rng(seed)
    all_events, all_others = sample.event_count, sample.count - sample.event_count
    for events, others in zip(
        _deal(all_events, folds, random), _deal(all_others, folds, random), strict=True
    ):
        yield _part(sample, all_events - events, all_others - others), _part(sample, events, others)


def _deal(counts: FloatArray, folds: int, random: np.random.Generator) -> Iterator[FloatArray]:
    """For each fold, how many of each group's observations it gets."""
    left = counts.astype(np.int64)
    if left.sum() > max(10_000, 2 * len(counts)):
        # Too many to shuffle one by one, and so many that chance makes the folds about equal.
        for remaining in range(folds, 0, -1):
            dealt = random.binomial(left, 1 / remaining)
            left -= dealt
            yield dealt.astype(np.float64)
        return
    owners = np.repeat(np.arange(len(counts), dtype=np.int32), left)
    del left
    random.shuffle(owners)
    for fold in range(folds):
        yield np.bincount(owners[fold::folds], minlength=len(counts)).astype(np.float64)


def _part(sample: Sample, events: FloatArray, others: FloatArray) -> Sample:
    """These observations of each group, each with the mean weight of its group and class."""
    count = events + others
    if not sample.is_weighted:
        kept = np.flatnonzero(count > 0)
        count, events = count[kept], events[kept]
        return Sample(sample.scale, sample.scores[kept], count, events, count, events, count)
    event_weight = sample.event_weight * (events / np.maximum(sample.event_count, 1))
    weight = others / np.maximum(sample.count - sample.event_count, 1)
    weight = event_weight + weight * (sample.weight - sample.event_weight)
    kept = np.flatnonzero(weight > 0)
    count, events, weight = count[kept], events[kept], weight[kept]
    unit = count.sum() / weight.sum()
    squared = sample.squared_weight[kept] * (weight / sample.weight[kept] * unit) * unit
    columns = (count, events, weight * unit, event_weight[kept] * unit, squared)
    return Sample(sample.scale, sample.scores[kept], *columns)
