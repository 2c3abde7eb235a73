"""Scores to probabilities, and probabilities back to scores."""

from fastapi import Response

from app.api.routing import ContextDep, new_router, rules
from app.errors import InvalidInput
from app.schemas.inverse import BandCutOffs, CutOffs, InverseRequest
from app.schemas.predictions import Prediction, Predictions
from app.services import inverse
from app.services.context import Permission

router = new_router("Predict")

_JSON_BODY = {"application/json": {"schema": Prediction.model_json_schema()}}


@router.post(
    "/predict",
    response_model=Predictions,
    **rules(
        Permission.SCORE,
        bulk=True,
        openapi={"requestBody": {"required": True, "content": _JSON_BODY}},
    ),
)
def predict() -> Response:
    """Turn raw scores into probabilities, with the live version or the one named."""
    # JSON never gets here: fast_lane.py answers it.
    raise InvalidInput("Send the body with `Content-Type: application/json`.", code="not_json")


@router.post("/inverse", **rules(Permission.SCORE))
def invert(body: InverseRequest, context: ContextDep) -> CutOffs | BandCutOffs:
    """The raw scores whose probabilities lie in a band. Both ends are inclusive and exact."""
    return inverse.cut_offs(context, body)
