"""Heavy requests run in other processes, so that they never hold up `/predict`.

Such a process has the same application. It is handed the whole request, with the caller already
identified, and hands back the whole answer. A route needs to know nothing of this.
"""

import asyncio
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import anyio
from anyio import to_process
from fastapi import FastAPI, Response
from starlette.types import Message

from app.errors import Overloaded, TooLarge, Unavailable
from app.services.context import Caller
from app.settings import Settings

AppFactory = Callable[[Settings], FastAPI]


@dataclass(frozen=True)
class Call:
    """A request that has passed the gate, in a form that can cross to another process."""

    method: str
    path: str
    query_string: bytes
    headers: list[tuple[bytes, bytes]]
    body: bytes
    caller: Caller


@dataclass(frozen=True)
class Reply:
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes

    def response(self) -> Response:
        response = Response(self.body, self.status)
        response.raw_headers = self.headers
        return response


class WorkerFailed(Exception):
    """A fault of ours in a worker process. The message is where, without the values involved."""


class Offloader:
    def __init__(self, app: FastAPI, create_app: AppFactory, settings: Settings) -> None:
        self._app = app
        self._create_app = create_app
        self._settings = settings
        self._slots = anyio.CapacityLimiter(settings.heavy_workers or 2)
        self._admitted = 0

    async def warm_up(self) -> None:
        """Start one process now, so that the first fit does not wait for its imports."""
        await self.run(Call("GET", "/healthz", b"", [], b"", Caller("warm-up", "scorer")))

    @contextmanager
    def admission(self) -> Iterator[None]:
        """A place in the queue. Take it before reading the body, to refuse quickly."""
        if self._admitted >= self._slots.total_tokens + self._settings.heavy_queue:
            raise Overloaded("Too much heavy work is waiting. Repeat the request shortly.")
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1

    async def run(self, call: Call) -> Reply:
        """Wait for a free process and run the call in it. Cancelling kills that process."""
        seconds = self._settings.heavy_seconds
        try:
            async with self._slots:
                with anyio.fail_after(seconds):
                    return await self._run(call)
        except TimeoutError:
            raise TooLarge(
                f"The work was stopped at the limit of {seconds:g} seconds. "
                "Ask for less, or raise CALIBRANT_HEAVY_SECONDS.",
                code="too_slow",
            ) from None
        except anyio.BrokenWorkerProcess as error:
            raise Unavailable(
                "The process doing the work died, perhaps for lack of memory. "
                "Repeat the same request, or send fewer rows.",
                code="worker_died",
            ) from error

    async def _run(self, call: Call) -> Reply:
        if not self._settings.heavy_workers:
            return await asyncio.to_thread(_answer, self._app, call)
        return await to_process.run_sync(
            _answer_in_worker,
            self._create_app,
            self._settings,
            call,
            cancellable=True,
            limiter=anyio.CapacityLimiter(1),  # the slot is held already
        )


@cache
def _worker_app(create_app: AppFactory, settings: Settings) -> FastAPI:
    if hasattr(os, "nice"):
        os.nice(10)  # where cores are short, predictions come first
    return create_app(settings)


def _answer_in_worker(create_app: AppFactory, settings: Settings, call: Call) -> Reply:
    return _answer(_worker_app(create_app, settings), call)


def _answer(app: FastAPI, call: Call) -> Reply:
    sent: list[Message] = []

    async def receive() -> Message:
        return {"type": "http.request", "body": call.body}

    async def send(message: Message) -> None:
        sent.append(message)

    scope = {
        "type": "http",
        "asgi": {"spec_version": "2.4"},
        "method": call.method,
        "path": call.path,
        "query_string": call.query_string,
        "headers": call.headers,
        "state": {"caller": call.caller},
    }
    try:
        asyncio.run(app(scope, receive, send))
    except Exception as error:
        where = "".join(traceback.format_tb(error.__traceback__)[-8:])
        raise WorkerFailed(f"{type(error).__name__}\n{where}") from None
    start, *parts = sent
    return Reply(start["status"], start["headers"], b"".join(part["body"] for part in parts))
