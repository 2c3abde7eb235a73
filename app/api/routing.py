"""What every route goes through: the gate, the limits, strict JSON and, if heavy, a process."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from app.api import gate, problems
from app.api.bodies import SMALL_BODY_BYTES, is_json, parse_json, read_body
from app.api.offload import Call, Offloader
from app.errors import InvalidInput, quoted
from app.schemas.versions import Version
from app.services.changes import Changed
from app.services.context import Caller, Context, Permission
from app.services.serving import Serving

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_MEANINGS = {
    401: "No valid key.",
    403: "The key may not do this.",
    404: "No such model, version or dataset.",
    409: "The model's state forbids it.",
    413: "Too many bytes or rows.",
    422: "Bad input.",
    429: "Too much heavy work is waiting.",
    503: "The database or a worker is unavailable.",
}


class Rules(TypedDict):
    openapi_extra: dict[str, Any]
    responses: dict[int | str, dict[str, Any]]


def rules(
    permission: Permission | None,
    *,
    heavy: bool = False,
    bulk: bool = False,
    responses: dict[int | str, dict[str, Any]] | None = None,
    openapi: dict[str, Any] | None = None,
) -> Rules:
    """A route's terms, for its decorator. They are enforced here and published in OpenAPI.

    `permission` is the least that any call needs, or None for an open route; the service checks
    the model, and any more that a call needs. `heavy` work runs in another process. A heavy or
    `bulk` route takes a large body.
    """
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    statuses = [s for s in _MEANINGS if heavy or s != 429] if permission else [413, 422, 503]
    errors: dict[int | str, dict[str, Any]] = {
        status: {"description": _MEANINGS[status], "content": content} for status in statuses
    }
    terms = {"x-permission": permission or "open", "x-heavy": heavy, "x-bulk": heavy or bulk}
    security: dict[str, Any] = {"security": [{"key": []}] if permission else []}
    return Rules(
        openapi_extra=terms | security | (openapi or {}), responses=errors | (responses or {})
    )


# Auditors may preview a change, so it is the service that asks for the permission to make one.
CHANGE_RULES = rules(
    Permission.READ,
    heavy=True,
    responses={200: {"model": Version, "description": "A preview, or the answer to a retry."}},
)


class _ReadRequest(Request):
    """A request whose body has been read, and parsed if it is JSON."""

    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._body = body

    def parse_json(self, max_rows: int) -> None:
        if self._body and not is_json(self.headers.get("content-type", "")):
            raise InvalidInput(
                "The body must be JSON. Send it with `Content-Type: application/json`.",
                code="not_json",
            )
        self._json = parse_json(self._body, max_rows) if self._body else None


class Route(APIRoute):
    """Closed by default: a route that states no `rules` cannot be added."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()
        terms = self.openapi_extra or {}
        permission = None if terms["x-permission"] == "open" else terms["x-permission"]

        async def guarded(request: Request) -> Response:
            context: Context = request.app.state.context
            is_handed_over = hasattr(request.state, "caller")
            if permission and not is_handed_over:
                request.state.caller = await self.identify(request)
                request.state.caller.require(permission, request.path_params.get("model_id"))
            self.check_query(request)
            limit = context.settings.max_body_bytes if terms["x-bulk"] else SMALL_BODY_BYTES
            if terms["x-heavy"] and not is_handed_over:
                return await self.hand_over(request, limit)
            read = _ReadRequest(request, await _body_of(request, limit))
            if self._takes_json:
                read.parse_json(context.settings.max_rows)
            return await handle(read)

        return guarded

    async def identify(self, request: Request) -> Caller:
        serving: Serving = request.app.state.serving
        register = (await serving.keys()).value
        return gate.identify(request.scope, dict(request.scope["headers"]), register)

    async def hand_over(self, request: Request, limit: int) -> Response:
        offloader: Offloader = request.app.state.offloader
        scope = request.scope
        headers = [header for header in scope["headers"] if header[0] != b"authorization"]
        with offloader.admission():
            body = await _body_of(request, limit)
            call = Call(
                request.method,
                scope["path"],
                scope["query_string"],
                headers,
                body,
                request.state.caller,
            )
            return (await offloader.run(call)).response()

    def check_query(self, request: Request) -> None:
        """An ignored `?dry_run=true` would make a change that the caller took for a preview."""
        known = set()
        for parameter in self.dependant.query_params:
            model = parameter.field_info.annotation
            is_model = isinstance(model, type) and issubclass(model, BaseModel)
            known |= set(model.model_fields) if model and is_model else {parameter.alias}
        for name in request.query_params:
            if name not in known:
                remedy = f"It takes {', '.join(sorted(known))}." if known else "Use the body."
                raise InvalidInput(
                    f"This route has no query parameter {quoted(name)}. {remedy}",
                    code="unknown_field",
                    field=name[:60],
                )

    @property
    def _takes_json(self) -> bool:
        media_type = getattr(self.body_field and self.body_field.field_info, "media_type", None)
        return media_type == "application/json"


def new_router(tag: str) -> APIRouter:
    return APIRouter(route_class=Route, tags=[tag])


async def _body_of(request: Request, limit: int) -> bytes:
    return await read_body(request.receive, request.headers.get("content-length"), limit)


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context.acting_as(request.state.caller)


ContextDep = Annotated[Context, Depends(_context)]


async def _retryable_context(
    context: ContextDep,
    idempotency_key: Annotated[
        str | None,
        Header(max_length=255, description="A repeat with this key gets the first result."),
    ] = None,
) -> Context:
    return context.acting_as(context.caller, idempotency_key or None)


RetryableContextDep = Annotated[Context, Depends(_retryable_context)]


def answered(response: Response, changed: Changed) -> Version:
    response.status_code = 201 if changed.is_new else 200
    return changed.version
