"""This module defines the prediction server's HTTP routes, and enforces its request limits."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from importlib import metadata, resources
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import ClientDisconnect

from tmcli.data.examples import Pair
from tmcli.errors import InputError, listed
from tmcli.inference.load import Predictor
from tmcli.inference.server.prediction_log import PredictionLog
from tmcli.inference.text_vectors import plain_text
from tmcli.progress import share_of_texts, summed_shares, without_bars
from tmcli.settings.inference import ServeSettings
from tmcli.settings.tasks import PRETRAINING
from tmcli.tasks import task_for
from tmcli.tasks.base import RawInput, Task

WARNING_HEADER = "X-Tmcli-Warning"
_BODY_HINT = 'Send {"inputs": "a text"} or {"inputs": ["a text", "another"]}.'
_PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'"
)


class IdentifiedInput(BaseModel):
    """This is an input with an `id`, which comes back with its prediction."""

    model_config = ConfigDict(extra="forbid", strict=True)

    id: str | int | None = None
    text: str | list[str] = Field(description="This is a text, or a list of tokens.")
    text_pair: str | None = Field(None, description="This is the second text of a pair.")


class PredictRequest(BaseModel):
    """This is the JSON body of a request to `POST /predict`."""

    model_config = ConfigDict(
        extra="forbid", strict=True, json_schema_extra={"examples": [{"inputs": ["A text."]}]}
    )

    inputs: str | IdentifiedInput | list[str | list[str] | IdentifiedInput] = Field(
        description="This is one input or a list. An input is a text, a list of tokens, a pair of "
        "texts, or an object with `text` and `id`."
    )
    top_k: int | None = Field(None, ge=1, le=1000, description="Also list this many best labels.")

    @property
    def items(self) -> list[str | list[str] | IdentifiedInput]:
        return self.inputs if isinstance(self.inputs, list) else [self.inputs]

    @property
    def raw_inputs(self) -> list[RawInput]:
        """Return the inputs as a model takes them, without their ids."""
        raw: list[RawInput] = []
        for item in self.items:
            if not isinstance(item, IdentifiedInput):
                raw.append(item)
            elif item.text_pair is None:
                raw.append(item.text)
            else:
                raw.append(Pair(plain_text(item.text), item.text_pair))
        return raw


def application(
    predictor: Predictor, settings: ServeSettings, token: str | None, workers: int
) -> FastAPI:
    """Build the FastAPI application that serves a model's predictions on `workers` threads.

    If a `token` is given, `POST /predict` requires it as a bearer token. Requests are never joined
    into one batch, so that no answer depends on the text of another request.
    """
    app = FastAPI(title="tmcli", version=metadata.version("tmcli"), redoc_url=None)
    # A language model reads one text, as a classifier does.
    task = task_for("classification") if predictor.task == PRETRAINING else predictor.info.scorer
    has_top_k = predictor.task == PRETRAINING or task.spec.target in ("class", "label-set")
    page = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    log = PredictionLog(settings.log, predictor.info) if settings.log else None
    threads = ThreadPoolExecutor(workers)
    # The model's precision is in a context variable that was set when the model was loaded.
    model_context = copy_context()
    queued = 0

    async def check_token(
        bearer: Annotated[
            HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))
        ],
    ) -> None:
        offered = bearer.credentials if bearer else ""
        if not secrets.compare_digest(offered.encode(), (token or "").encode()):
            advice = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    authentication = [Depends(check_token)] if token else []

    @app.get("/", include_in_schema=False)
    async def demo_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Return the server's task, queue length and limits.

        This route needs no token, and answers even while the model is busy.
        """
        limits = {key: getattr(settings, key) for key in ("max_body", "max_inputs", "max_queue")}
        return {
            "status": "ok",
            "task": predictor.task,
            "needs_token": bool(token),
            "queue": queued,
            "input_keys": task.input_keys,
            "has_top_k": has_top_k,
            "limits": limits,
        }

    @app.post("/predict", dependencies=authentication, **_openapi_options(settings))
    async def predict(request: Request) -> JSONResponse:
        """Return a prediction record for each input, in order, as `tmcli predict` writes them."""
        nonlocal queued
        body = await _read_body(request, settings.max_body)
        parsed = _parse_body(body, settings.max_inputs, task)
        if queued >= settings.max_queue:
            advice = f"The queue is full, with {queued:,} requests (--max-queue). Try again."
            raise HTTPException(503, advice, {"Retry-After": "1"})
        queued += 1
        try:
            future = threads.submit(model_context.copy().run, _answer, predictor, parsed, log)
            return await asyncio.wrap_future(future)
        finally:
            queued -= 1

    return app


def _openapi_options(settings: ServeSettings) -> dict[str, Any]:
    """Return the route options that document the body and responses of `POST /predict`.

    FastAPI cannot infer them, because the route reads the body itself to stop at --max-body.
    """
    records = {"schema": {"type": "array", "items": {"type": "object"}}}
    body = {"application/json": {"schema": PredictRequest.model_json_schema()}}
    too_large = (
        f"The request has over {settings.max_body:,} bytes or {settings.max_inputs:,} texts."
    )
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": body}},
        "responses": {
            200: {
                "description": "The response has a prediction record for each input.",
                "content": {"application/json": records},
            },
            401: {"description": "The server has a token, and the request lacks it."},
            413: {"description": too_large},
            422: {"description": "The request is malformed or empty. `detail` gives the cause."},
            503: {"description": f"The queue is full, with {settings.max_queue:,} requests."},
        },
    }


async def _read_body(request: Request, max_bytes: int) -> bytes:
    """Read a request's body, and stop with status 413 as soon as it exceeds `max_bytes`."""
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                advice = f"The body is over {max_bytes:,} bytes (--max-body). Send less at once."
                raise HTTPException(413, advice)
    except ClientDisconnect:
        raise HTTPException(400, "The client disconnected before the body was complete.") from None
    return bytes(body)


def _parse_body(body: bytes, max_inputs: int, task: Task) -> PredictRequest:
    """Parse a request's JSON body, or raise an HTTP error that says what is wrong with it."""
    if not body.strip():
        raise HTTPException(422, f"The body is empty. {_BODY_HINT}")
    try:
        request = PredictRequest.model_validate_json(body)
    except ValidationError as error:
        raise HTTPException(422, f"{_describe_error(error)} {_BODY_HINT}") from None
    inputs = request.raw_inputs
    if len(inputs) > max_inputs:
        advice = (
            f"There are {len(inputs):,} inputs, and at most {max_inputs:,} are taken "
            "(--max-inputs)."
        )
        raise HTTPException(413, advice)
    if not inputs:
        raise HTTPException(422, f"inputs is an empty list. {_BODY_HINT}")
    if empty := [index for index, raw in enumerate(inputs) if task.is_empty(raw)]:
        raise HTTPException(422, f"These inputs are empty, counting from 0: {listed(empty)}.")
    return request


def _describe_error(error: ValidationError) -> str:
    """Return one sentence about the first problem that validation found in a request's body."""
    problems = error.errors(include_input=False)
    first = problems[0]
    field = first["loc"][:1]
    if field != ("inputs",) or first["type"] == "missing":
        return f"{listed(field) or 'The body'}: {first['msg']}."
    indices = [key for problem in problems for key in problem["loc"] if isinstance(key, int)]
    if indices:
        return f"Input {indices[0]} is not a text, or an object with text and id."
    return "inputs is neither a text, a list, nor an object with text and id."


def _answer(
    predictor: Predictor, request: PredictRequest, log: PredictionLog | None
) -> JSONResponse:
    """Return the predictions for a request as JSON, with any warnings in an HTTP header."""
    try:
        with without_bars(), summed_shares(warn=False) as shares:
            records = predictor.predict(request.raw_inputs, request.top_k)
    except InputError as error:
        raise HTTPException(422, str(error).replace("--top-k", "top_k")) from None
    for position, item in enumerate(request.items):
        if isinstance(item, IdentifiedInput) and item.id is not None:
            records[position] = {"id": item.id} | records[position]
    if log:
        try:
            log.append(records)
        except OSError as error:
            # An audit must not miss a prediction, so none is given that could not be logged.
            raise HTTPException(503, f"The log cannot be written: {error.strerror}.") from None
    warnings = [
        share_of_texts(count, total, problem) for problem, (count, total) in shares.items() if count
    ]
    return JSONResponse(records, headers={WARNING_HEADER: " ".join(warnings)} if warnings else None)
