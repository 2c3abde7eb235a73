"""Probabilities in bins: the classic reliability table, and the errors that are read from it."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.special import ndtri

from app.core.arrays import FloatArray, IntArray
from app.core.evidence.cells import cell_means
from app.core.evidence.grades import ChiSquared, hosmer_lemeshow
from app.core.sample import Sample

Strategy = Literal["mass", "width"]

MOST_SWEPT_BINS = 100


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins that hold any rows. Tied probabilities share a bin."""

    totals: Sample
    predicted: FloatArray

    @classmethod
    def of(cls, sample: Sample, bins: int, strategy: Strategy = "mass") -> Self:
        shares = np.arange(bins) / bins
        if strategy == "mass":
            starts = _by_mass(sample.weight.cumsum(), sample.weight, shares)
        else:
            starts = sample.scores.searchsorted(shares)
        starts = np.unique(starts[starts < len(sample)])
        return cls(sample.pooled(starts), cell_means(sample, starts, sample.scores))

    @property
    def observed(self) -> FloatArray:
        return np.minimum(self.totals.event_weight / self.totals.weight, 1.0)

    @property
    def gaps(self) -> FloatArray:
        return np.abs(self.observed - self.predicted)

    @property
    def effective_size(self) -> FloatArray:
        """The number of equally weighted rows whose rate is as precise (Kish 1965)."""
        squared = np.maximum(self.totals.squared_weight, np.finfo(float).tiny)
        return np.maximum(self.totals.weight**2 / squared, 1.0)

    def ece(self) -> float:
        return self.totals.mean(self.gaps)

    def debiased_ece(self) -> float:
        """The ECE after each bin's squared gap has lost the part that chance explains."""
        spare = self.effective_size - 1
        noise = self.observed * (1 - self.observed) / np.where(spare > 0, spare, np.inf)
        return self.totals.mean(np.sqrt(np.maximum(self.gaps**2 - noise, 0)))

    def hosmer_lemeshow(self) -> ChiSquared | None:
        size = self.effective_size
        return hosmer_lemeshow(size * self.gaps, size * self.predicted * (1 - self.predicted))

    def wilson(self, confidence: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """The score interval of each bin's rate. Wilson (1927), JASA 22(158)."""
        rate, pull = self.observed, ndtri((1 + confidence) / 2) ** 2 / self.effective_size
        half_width = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
        low, high = ((rate + pull / 2 + sign * half_width) / (1 + pull) for sign in (-1, 1))
        return low.clip(0, rate), high.clip(rate, 1)


def ece_sweep(sample: Sample) -> float:
    """The ECE over as many equal-mass bins as keep the observed rates in order.

    Roelofs, Cain, Shlens and Mozer (2022), AISTATS, arXiv:2012.08668.
    """
    # Row b − 1 cuts the sample into b bins, and pads with empty ones.
    sizes = np.arange(1, min(sample.observations, MOST_SWEPT_BINS) + 1)
    shares = np.minimum(np.arange(len(sizes) + 1) / sizes[:, None], 2)
    running = sample.weight.cumsum()
    edges = _by_mass(running, sample.weight, shares)
    weight, events = (
        np.diff(np.where(edges > 0, column[edges - 1], 0))
        for column in (running, sample.event_weight.cumsum())
    )
    filled = weight > 0
    rates = events / np.where(filled, weight, 1)
    falls = filled & (rates < np.maximum.accumulate(rates, axis=1) * (1 - 1e-9))
    in_order = np.logical_and.accumulate(~falls.any(axis=1))
    return Bins.of(sample, int(in_order.sum())).ece()


def _by_mass(running: FloatArray, weight: FloatArray, shares: FloatArray) -> IntArray:
    """The first group whose middle lies at or past each share of the weight."""
    return (running - weight / 2).searchsorted(shares * float(running[-1]) * (1 - 1e-12))
