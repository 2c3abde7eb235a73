"""Re-anchoring a model with a logit offset."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from app.core import guardrails
from app.core.book import Book
from app.core.offset import delta_from_rates, interpret_offset
from app.core.pipeline import Pipeline
from app.core.probability import WIDEST_SHIFT
from app.errors import Conflict, InvalidInput
from app.schemas.common import Read
from app.schemas.offsets import OffsetRequest
from app.schemas.records import BookSource, Guardrails, OffsetRecord
from app.services.changes import Basis, Changed, Draft, make_change
from app.services.context import Context
from app.services.data import given_data, stored_data, summarise
from app.services.versions import find_version
from app.store.datasets import Dataset

LARGE_ODDS_FACTOR = 5


@dataclass(frozen=True)
class ChosenBook:
    data: Dataset
    source: BookSource
    in_sample: bool


def offset(context: Context, request: OffsetRequest) -> Changed:
    given = given_data(context, request)

    def build(basis: Basis) -> Draft:
        parent = basis.required_parent().pipeline
        chosen = _chosen_book(context, request, basis, given)
        before = replace(parent, offset=0.0) if request.replace else parent
        after, record = anchored(before, chosen, request, basis.next_version)
        _refuse_a_slip(request, record)
        is_best_estimate = not after.margins and after.floor is None
        book = Book(chosen.data.rows, after.scale)
        return Draft(
            pipeline=after,
            mean=record.post_mean if is_best_estimate else book.mean(after),
            data=(chosen.data,),
            offset=record,
            keeps_offsets=not request.replace,
            book=given,
            details={"replace": request.replace, "total_delta": after.offset},
        )

    return make_change(context, "offset", request, given, build)


def anchored(
    before: Pipeline, chosen: ChosenBook, request: OffsetRequest, version: int
) -> tuple[Pipeline, OffsetRecord]:
    """The pipeline with one more offset, and that offset's record."""
    book = Book(chosen.data.rows, before.scale)
    if request.target_mean is not None:
        total = book.offset_for(before, request.target_mean)
        delta = total - before.offset
    else:
        rates = request.rates
        delta = delta_from_rates(rates.sample, rates.population) if rates else request.delta or 0.0
        total = before.offset + delta
    if abs(total) > WIDEST_SHIFT:
        raise InvalidInput(
            f"The offsets would add up to {total:.4g}, which leaves every probability at a bound. "
            "Start again with replace: true.",
            field="delta",
        )
    after = replace(before, offset=total)
    pre_mean, post_mean = (book.mean(each, Pipeline.best_estimate) for each in (before, after))
    rationale = request.rationale or ("sampling" if request.rates else "central_tendency")
    return after, OffsetRecord(
        version=version,
        created_at=datetime.now(UTC),
        delta=delta,
        odds_factor=math.exp(delta),
        pre_mean=pre_mean,
        post_mean=post_mean,
        target_mean=request.target_mean,
        rates=request.rates.model_dump() if request.rates else None,
        rationale=rationale,
        sample=chosen.source,
        data=summarise(chosen.data),
        guardrails_before=recorded(book.guardrails(before), in_sample=chosen.in_sample),
        guardrails_after=recorded(book.guardrails(after), in_sample=chosen.in_sample),
        interpretation=interpret_offset(delta, pre_mean, post_mean, rationale),
    )


def recorded(found: guardrails.Guardrails | None, *, in_sample: bool) -> Guardrails | None:
    if found is None:
        return None
    return Guardrails.model_validate(found).model_copy(update={"in_sample": in_sample})


def require_same_scale(context: Context, model_id: str, version: int, pipeline: Pipeline) -> None:
    """A stored book means something only on the scale of the version that it came with."""
    then = find_version(context, Read(model_id=model_id, version=version)).pipeline
    if (then.scale, then.calibrator.members) != (pipeline.scale, pipeline.calibrator.members):
        raise Conflict(
            f"The stored book came with version {version}, whose scores are of another kind. "
            "Send today's scores to /offset; in a refit, give anchor: 'drop' first.",
            code="book_on_other_scale",
        )


def _chosen_book(
    context: Context, request: OffsetRequest, basis: Basis, given: Dataset | None
) -> ChosenBook:
    parent = basis.required_parent()
    calibration, latest = parent.record.calibration_data.dataset, basis.standing.book
    is_fitted = parent.record.method != "identity"
    if given:
        return ChosenBook(given, "request", in_sample=is_fitted and given.id == calibration)
    if latest and latest.version >= parent.record.fitted_in and latest.dataset != calibration:
        if request.sample == "latest":
            require_same_scale(context, basis.model_id, latest.version, parent.pipeline)
            return ChosenBook(stored_data(context, latest.dataset), "latest", in_sample=False)
        if request.sample is None and request.target_mean is not None:
            raise Conflict(
                f"A newer book than the calibration data is on record, from version "
                f"{latest.version}. Send today's scores, or say which to solve on: "
                "sample: 'latest' or 'calibration'.",
                code="which_sample",
                field="sample",
            )
    return ChosenBook(stored_data(context, calibration), "calibration", in_sample=is_fitted)


def _refuse_a_slip(request: OffsetRequest, record: OffsetRecord) -> None:
    if request.rates or abs(record.delta) <= math.log(LARGE_ODDS_FACTOR):
        return
    has_target = request.target_mean is not None
    book_is_stated = record.sample == "request" or request.sample is not None
    if request.allow_large and (book_is_stated or not has_target):
        return
    raise InvalidInput(
        f"This moves the mean from {record.pre_mean:.4g} to {record.post_mean:.4g}, and the odds "
        f"by a factor of {record.odds_factor:.3g}. More than fivefold is usually a slip: a "
        "percentage sent as a fraction (0.5 for 0.5%), or a rebalanced calibration sample "
        "standing in for the book. Send today's book as scores, or correct for the sampling with "
        "rates. If it is meant, add allow_large: true"
        + (", and give scores or name the sample." if has_target and not book_is_stated else "."),
        code="large_offset",
        field="target_mean" if has_target else "delta",
    )
