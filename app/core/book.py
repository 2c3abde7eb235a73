"""A set of rows under a pipeline: its probabilities, its mean and its guardrails."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from app.core.arrays import FloatArray
from app.core.guardrails import Guardrails, guardrails
from app.core.maps import Ensemble
from app.core.offset import solve_offset
from app.core.pipeline import Pipeline
from app.core.rows import Labels, Rows
from app.core.sample import Sample
from app.core.scale import Scale

Layer = Callable[[Pipeline, FloatArray, Labels | None], FloatArray]


class Book:
    """Sorts its rows at most once, however many pipelines are tried on it."""

    def __init__(self, rows: Rows, scale: Scale) -> None:
        self.rows = rows
        self.scale = scale

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.rows, self.scale)

    def probabilities(self, pipeline: Pipeline, layer: Layer = Pipeline.predict) -> FloatArray:
        """One for each row. An ensemble's calibration rows each go through their own member."""
        rows, shape = self.rows, pipeline.calibrator.map
        if not isinstance(shape, Ensemble) or rows.members is None or rows.scores.ndim > 1:
            return layer(pipeline, rows.scores, rows.segments)
        if set(rows.members.names) - set(shape.names):
            return layer(pipeline, rows.scores, rows.segments)  # refused for its shape
        probabilities = np.empty(len(rows))
        for name, own_map in zip(shape.names, shape.members, strict=True):
            own = rows.members.isin([name])
            alone = replace(pipeline, calibrator=replace(pipeline.calibrator, map=own_map))
            probabilities[own] = layer(
                alone, rows.scores[own], rows.segments and rows.segments[own]
            )
        return probabilities

    def mean(self, pipeline: Pipeline, layer: Layer = Pipeline.predict) -> float:
        return self.rows.mean(self.probabilities(pipeline, layer))

    def offset_for(self, pipeline: Pipeline, target_mean: float) -> float:
        """The total offset that gives this mean before margins and floor."""
        unshifted = self.probabilities(pipeline, Pipeline.before_offset)
        return solve_offset(unshifted, self.rows.mass, target_mean)

    def guardrails(self, pipeline: Pipeline) -> Guardrails | None:
        """Of the best estimate, before margins and floor; None without outcomes."""
        if self.rows.outcomes is None:
            return None
        if pipeline.segment_shifts is None and not pipeline.calibrator.members:
            return guardrails(self.sample, pipeline.best_estimate(self.sample.raw_scores))
        estimates = self.probabilities(pipeline, Pipeline.best_estimate)
        return guardrails(Sample.of(replace(self.rows, scores=estimates), Scale()))

    def raw_guardrails(self) -> Guardrails | None:
        """Of the scores themselves, where they are probabilities."""
        if self.rows.outcomes is None or not self.scale.is_probability:
            return None
        return guardrails(self.sample)
