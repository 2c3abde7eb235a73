"""The servers that `/predict` is measured beside: a home-made one, and one that does nothing."""

import numpy as np
from fastapi import FastAPI
from probcal import PlattCalibrator
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from benchmarks.inputs import book

_data = book(5000)
_calibrator = PlattCalibrator().fit(_data.scores, _data.outcomes)

home_made = FastAPI()


class Scores(BaseModel):
    model_id: str
    scores: list[float]


class Probabilities(BaseModel):
    probabilities: list[float]


@home_made.post("/predict")
async def predict(body: Scores) -> Probabilities:
    return Probabilities(probabilities=_calibrator.predict_proba(np.array(body.scores)).tolist())


async def empty(scope: Scope, receive: Receive, send: Send) -> None:
    while (await receive()).get("more_body"):
        pass
    await send(
        {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]}
    )
    await send({"type": "http.response.body", "body": b"{}"})
