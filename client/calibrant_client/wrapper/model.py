"""A user's classifier with a calibrator on the server. Only scores leave the process."""

import inspect
import sys
from collections.abc import Mapping
from typing import Any, Literal, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibrant_client import fields
from calibrant_client.client import Client
from calibrant_client.columns import FloatArray, require_same_order
from calibrant_client.errors import Conflict, InvalidInput, NotFitted, warn
from calibrant_client.results.versions import Version
from calibrant_client.wrapper import flows
from calibrant_client.wrapper.estimators import Classes, Training, score_type


class CalibratedModel:
    """Wraps anything with `predict_proba` or `decision_function`, as a scikit-learn classifier.

    With `flow="prefit"`, `model` is fitted already, and `fit` takes rows that it has not seen.
    With `flow="cv"`, a copy is fitted for each fold, the calibrator on their out-of-fold scores,
    and a last copy on all rows; `ensemble=True` keeps each fold's model and calibrator instead,
    and averages them. `method="auto"` lets the server choose.

    It predicts with `version_`, the version that it made, since a later fit under the same
    `model_id` may be for another model's scores. `refresh` follows others' offsets.
    """

    version_: Version
    classes_: NDArray[Any]
    estimators_: list[Any]

    def __init__(
        self,
        model: Any,
        client: Client,
        model_id: str,
        method: str = "platt",
        flow: Literal["prefit", "cv"] = "prefit",
        cv: Any = 5,
        ensemble: bool = False,
        random_state: int | None = 42,
        *,
        options: Mapping[str, object] | None = None,
        pos_label: object = None,
        activate: bool = True,
    ) -> None:
        self.model = model
        self.client = client
        self.model_id = model_id
        self.method = method
        self.flow = flow
        self.cv = cv
        self.ensemble = ensemble
        self.random_state = random_state
        self.options = options
        self.pos_label = pos_label
        self.activate = activate

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        reason: str | None = None,
        anchor: Literal["drop"] | None = None,
    ) -> Self:
        """Calibrate, and store the calibrator as a new version of `model_id`.

        Over a version with offsets, `anchor="drop"` confirms that they do not carry over.
        """
        self._check_settings()
        training = Training.of(X, y, sample_weight)
        classes = Classes.of(training.y, self.pos_label)
        if self.flow == "prefit":
            scored = flows.prefit(self.model, training, classes)
        else:
            splits = flows.splits(self.cv, training, groups, self.random_state)
            scored = flows.out_of_fold(self.model, training, classes, splits, self.ensemble)
        terms: fields.Calibration = {
            "weights": None if training.weights is None else training.weights[scored.rows],
            "members": scored.members,
            "score_type": score_type(scored.models[0]),
            "higher_is": "riskier",
            "activate": self.activate,
            "reason": reason,
            "anchor": anchor,
        }
        version = self._calibrate(scored.scores, training.y[scored.rows] == classes.event, terms)
        if version.status == "pending":
            warn(f"Version {version.version} awaits approval, yet this object predicts with it.")
        self.version_, self.estimators_ = version, scored.models
        self.classes_, self._classes = classes.both, classes
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(scored.models[0], name):
                setattr(self, name, getattr(scored.models[0], name))
        return self

    def raw_scores(self, X: Any) -> FloatArray:
        """The scores that the server is sent; for an ensemble, rows × members."""
        self._require_fitted()
        scores = [self._classes.scores(model, X) for model in self.estimators_]
        return np.column_stack(scores) if len(scores) > 1 else scores[0]

    def predict_proba(self, X: Any) -> FloatArray:
        """One column for each of `classes_`."""
        scores, version = self.raw_scores(X), self.version_
        event = self.client.predict(version.model_id, scores, version=version.version)
        both = np.column_stack([1 - event, event])
        return both if self.classes_[1] == self._classes.event else both[:, ::-1]

    def predict(self, X: Any) -> NDArray[Any]:
        likelier = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy, as scikit-learn's classifiers give it."""
        given = Training.of(X, y, sample_weight)
        return float(np.average(self.predict(X) == given.y, weights=given.weights))

    def offset_to(
        self,
        target_mean: float | None = None,
        *,
        delta: float | None = None,
        rates: Mapping[str, float] | None = None,
        X: Any = None,
        sample_weight: ArrayLike | None = None,
        **more: Unpack[fields.Offset],
    ) -> Self:
        """Re-anchor the event's mean probability on the book `X`, or on the calibration rows."""
        current = self._version_of_a_known_event()
        if more.get("dry_run"):
            raise InvalidInput("For a preview, call client.offset with raw_scores(X).")
        require_same_order({"X": X, "sample_weight": sample_weight})
        basis: fields.Offset = {"parent": current.version, "activate": self.activate}
        if current.status == "live":  # so that a change by someone else is not undone
            basis["expected_version"] = current.version
        version = self.client.offset(
            current.model_id,
            None if X is None else self.raw_scores(X),
            target_mean=target_mean,
            delta=delta,
            rates=rates,
            **basis | {"weights": sample_weight} | more,
        )
        if version.status in ("pending", "scheduled") and current.status == "live":
            warn(f"Version {version.version} is {version.status}. Once it is live, call refresh().")
        else:
            self.version_ = version
        return self

    def refresh(self) -> Self:
        """Predict with the live version from now on, if it rests on this object's own fit."""
        self._require_fitted()
        live = self.client.version(self.version_.model_id)
        if live.fitted_in != self.version_.fitted_in:
            raise Conflict(
                f"The live version, {live.version}, rests on another fit, which may be for "
                "another model's scores. Fit again, or activate this object's version.",
                code="other_fit",
            )
        self.version_ = live
        return self

    def interval_inverse(
        self,
        lo: float,
        hi: float,
        *,
        space: Literal["score", "logit"] = "score",
        buffer_logit: float = 0.0,
    ) -> tuple[float, float]:
        """The `raw_scores` whose probabilities lie from `lo` to `hi`; an open end is infinite."""
        version = self._version_of_a_known_event()
        ends = self.client.inverse(
            version.model_id,
            lo,
            hi,
            space=space,
            buffer_logit=buffer_logit,
            version=version.version,
        )
        lower, upper = ends.lower, ends.upper
        return -np.inf if lower is None else lower, np.inf if upper is None else upper

    def interpret(self) -> str:
        """What the calibrator and its offsets do, in plain words."""
        self._require_fitted()
        return "\n".join(self.version_.interpretation)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        if deep and hasattr(self.model, "get_params"):
            params |= {f"model__{name}": v for name, v in self.model.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        inner = {k.removeprefix("model__"): v for k, v in params.items() if k.startswith("model__")}
        for name in params.keys() - {f"model__{name}" for name in inner}:
            if name not in self.get_params(deep=False):
                raise InvalidInput(f"CalibratedModel has no parameter {name!r}.", field=name)
            setattr(self, name, params[name])
        if inner:
            self.model.set_params(**inner)
        return self

    def __sklearn_tags__(self) -> Any:
        utils = sys.modules["sklearn.utils"]  # only scikit-learn calls this, so it is loaded
        binary = utils.ClassifierTags(multi_class=False)
        return utils.Tags("classifier", utils.TargetTags(required=True), classifier_tags=binary)

    def __repr__(self) -> str:
        shown = ", ".join(f"{k}={getattr(self, k)!r}" for k in ("model_id", "method", "flow"))
        return f"{type(self).__name__}({self.model!r}, {shown})"

    def _calibrate(
        self, scores: FloatArray, events: ArrayLike, terms: fields.Calibration
    ) -> Version:
        if self.method == "auto":
            return self.client.select(
                self.model_id, scores, events, seed=self.random_state, **terms
            )
        method = "platt" if self.method == "sigmoid" else self.method  # scikit-learn's name for it
        return self.client.fit(
            self.model_id, scores, events, method=method, options=self.options, **terms
        )

    def _check_settings(self) -> None:
        if self.flow not in ("prefit", "cv"):
            raise InvalidInput("flow must be 'prefit' or 'cv'.", field="flow")
        if self.ensemble and (self.flow != "cv" or self.method == "auto"):
            raise InvalidInput("An ensemble needs flow='cv' and a named method.", field="ensemble")
        if self.options and self.method == "auto":
            raise InvalidInput("options belong to a named method, not to 'auto'.", field="options")

    def _require_fitted(self) -> None:
        if not hasattr(self, "version_"):
            raise NotFitted("This CalibratedModel is not fitted yet. Call fit(X, y) first.")

    def _version_of_a_known_event(self) -> Version:
        self._require_fitted()
        if self._classes.is_guessed:
            raise InvalidInput(
                "The classes are not 0 and 1, so it is unclear whose probability is meant. "
                "Name the event with pos_label, and fit again.",
                field="pos_label",
            )
        return self.version_
