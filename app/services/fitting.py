"""Fitting a calibrator, with a method that is named or one that is chosen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache

from app.core import selector
from app.core.book import Book
from app.core.calibrator import Calibrator, fit_calibrator, fit_ensemble
from app.core.pipeline import Pipeline
from app.core.scale import Scale
from app.errors import Conflict, InvalidInput
from app.schemas.fitting import Calibration, CandidateRequest, FitRequest, SelectRequest
from app.schemas.offsets import OffsetRequest
from app.schemas.records import FitRecord, OffsetRecord, Selection
from app.services.changes import Basis, Changed, Draft, make_change
from app.services.context import Context
from app.services.data import required_data, stored_data, summarise
from app.services.offsets import ChosenBook, anchored, recorded, require_same_scale
from app.services.versions import StoredVersion, offsets_of
from app.store.datasets import Dataset


@dataclass(frozen=True)
class Fitted:
    calibrator: Calibrator
    selection: Selection | None = None
    warnings: tuple[str, ...] = ()


def fit(context: Context, request: FitRequest) -> Changed:
    def calibrate(book: Book) -> Fitted:
        return Fitted(calibrator_for(book, request.method, request.options))

    return _refit(context, "fit", request, calibrate)


def select(context: Context, request: SelectRequest) -> Changed:
    def calibrate(book: Book) -> Fitted:
        if book.rows.members:
            raise InvalidInput(
                "An ensemble is fitted with one named method. Use /fit, or leave out members.",
                field="members",
            )
        found = selector.select(
            book.sample,
            request.candidates and [_candidate(each) for each in request.candidates],
            request.criterion,
            request.folds,
            request.seed,
            request.allow_non_monotone,
            context.progress,
        )
        selection = Selection.model_validate(vars(found) | {"seed": request.seed})
        return Fitted(found.calibrator, selection, found.notes)

    return _refit(context, "select", request, calibrate)


def calibrator_for(book: Book, method: str, options: Mapping[str, object]) -> Calibrator:
    """The whole fit as a function of what a version stores, so that an auditor can replay it."""
    if book.rows.members:
        return fit_ensemble(book.rows, book.scale, method, options)
    return fit_calibrator(book.sample, method, options)


def _refit(
    context: Context, kind: str, request: Calibration, calibrate: Callable[[Book], Fitted]
) -> Changed:
    data = required_data(context, request)
    if data.rows.scores.ndim > 1:
        raise InvalidInput(
            "A fit takes one score per row. For an ensemble, name each row's model in members.",
            field="scores",
        )

    @cache  # a change that has to be built again need not be fitted again
    def fresh_draft(scale: Scale) -> Draft:
        return _first_draft(Book(data.rows, scale), data, calibrate)

    def build(basis: Basis) -> Draft:
        if basis.parent is None:
            return fresh_draft(_scale(request, Scale()))
        anchor = _anchor_to_keep(context, request, basis.parent)
        draft = _inheriting(fresh_draft(_scale(request, basis.parent.pipeline.scale)), basis.parent)
        return _anchored_again(context, basis, draft, anchor) if anchor else draft

    return make_change(context, kind, request, data, build)


def _first_draft(book: Book, data: Dataset, calibrate: Callable[[Book], Fitted]) -> Draft:
    fitted = calibrate(book)
    pipeline, summary = Pipeline(book.scale, fitted.calibrator), summarise(data)
    method = fitted.calibrator.method
    return Draft(
        pipeline=pipeline,
        mean=book.mean(pipeline),
        data=(data,),
        calibration_data=summary,
        fit=FitRecord(
            guardrails_before=recorded(book.raw_guardrails(), in_sample=False),
            guardrails_after=recorded(book.guardrails(pipeline), in_sample=method != "identity"),
            selection=fitted.selection,
        ),
        keeps_offsets=False,
        warnings=fitted.warnings,
        details={
            "method": method,
            "parameters": dict(fitted.calibrator.parameters),
            "data": summary.model_dump(mode="json"),
        },
    )


def _scale(request: Calibration, parent: Scale) -> Scale:
    inherited = parent if request.score_type in (None, parent.score_type) else Scale()
    return Scale(request.score_type or parent.score_type, request.higher_is or inherited.higher_is)


def _inheriting(draft: Draft, parent: StoredVersion) -> Draft:
    """The draft with the parent's margins, floor and masterscale."""
    old, new = parent.pipeline, draft.pipeline
    pipeline = replace(new, margins=old.margins, floor=old.floor, masterscale=old.masterscale)
    mean, warnings = draft.mean, draft.warnings
    if old.margins or old.floor is not None:
        mean = Book(draft.data[0].rows, new.scale).mean(pipeline)
    if old.scale != new.scale:
        warnings += (
            f"Version {parent.number} took scores of type {old.scale.score_type}, higher being "
            f"{old.scale.higher_is}. Callers must now send {new.scale.score_type}, higher being "
            f"{new.scale.higher_is}.",
        )
    return replace(draft, pipeline=pipeline, mean=mean, warnings=warnings)


def _anchor_to_keep(
    context: Context, request: Calibration, parent: StoredVersion
) -> OffsetRecord | None:
    if parent.record.last_offset is None or request.anchor == "drop":
        return None
    with context.database.read() as connection:
        last = offsets_of(connection, parent.record)[-1]
    if last.target_mean is None:
        remedy = "The last one had no target_mean to solve again, so give anchor: 'drop'."
    elif request.anchor is None:
        remedy = f"Give anchor: 'keep' to solve for the mean {last.target_mean:g} again, or 'drop'."
    else:
        return last
    raise Conflict(
        f"Version {parent.number} has offsets, which do not carry over to a new fit. {remedy}",
        code="anchor_required",
        field="anchor",
    )


def _anchored_again(context: Context, basis: Basis, draft: Draft, anchor: OffsetRecord) -> Draft:
    require_same_scale(context, basis.model_id, anchor.version, draft.pipeline)
    book = stored_data(context, anchor.data.dataset)
    in_sample = book.id == draft.data[0].id
    source = "calibration" if in_sample else anchor.sample
    terms = OffsetRequest(
        model_id=basis.model_id, target_mean=anchor.target_mean, rationale=anchor.rationale
    )
    chosen = ChosenBook(book, source, in_sample)
    pipeline, record = anchored(draft.pipeline, chosen, terms, basis.next_version)
    latest = basis.standing.book
    return replace(
        draft,
        pipeline=pipeline,
        mean=Book(book.rows, pipeline.scale).mean(pipeline),
        data=(*draft.data, book),
        offset=record,
        book=book if latest and latest.dataset == book.id else None,
    )


def _candidate(given: str | CandidateRequest) -> selector.Candidate:
    if isinstance(given, str):
        return selector.Candidate(given, given, {})
    return selector.Candidate(given.name or given.method, given.method, given.options)
