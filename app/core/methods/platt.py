"""Platt scaling: a straight line in log-odds."""

from scipy.special import expit

from app.core.logistic import fit_logistic
from app.core.maps import Line, Logistic
from app.core.methods.axis import Axis, centre_in_place
from app.core.methods.method import Fit, Method, no_optimum
from app.core.methods.wording import slope_sentence
from app.core.sample import Sample


def platt_map(sample: Sample) -> tuple[Logistic, Line]:
    """Fit σ(a·z + b) to targets drawn in from 0 and 1, which keeps the optimum finite.

    Platt (1999), Probabilistic outputs for support vector machines.
    """
    axis = Axis.of(sample)
    events = sample.total_event_weight
    high, low = (events + 1) / (events + 2), 1 / (sample.total_weight - events + 2)
    z = axis.z()
    centre = centre_in_place(z)
    # high·events + low·(weight − events), in one array.
    targets = sample.event_weight * (high / low - 1)
    targets += sample.weight
    targets *= low
    fit = fit_logistic([z], sample.weight, targets)
    if fit is None:
        raise no_optimum("platt", "the scores are too close together, or a few lie too far out")
    level, slope = fit.coefficients.tolist()
    line = Line(slope, level, centre)
    return axis.map(line), line


def fit_platt(sample: Sample) -> Fit:
    shape, line = platt_map(sample)
    sentences = [slope_sentence(line.slope, sample.scale)]
    if sample.scale.score_type != "points":
        sentences.append(
            f"A score at even odds becomes {expit(line.intercept):.2%} "
            f"(intercept {line.intercept:.4g})."
        )
    return Fit(shape, {"a": line.slope, "b": line.intercept}, tuple(sentences))


PLATT = Method("platt", fit_platt)
