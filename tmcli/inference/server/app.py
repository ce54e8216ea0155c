"""The routes, and the limits that they keep."""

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

from tmcli.errors import InputError, listed
from tmcli.inference.load import Predictor
from tmcli.progress import share_of_texts, summed_shares, without_bars
from tmcli.settings.inference import ServeSettings
from tmcli.settings.tasks import PRETRAINING
from tmcli.tasks import task_for
from tmcli.tasks.base import Task

WARNING_HEADER = "X-Tmcli-Warning"
_FORM = 'Send {"inputs": "a text"} or {"inputs": ["a text", "another"]}.'
_PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'"
)


class PredictRequest(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, json_schema_extra={"examples": [{"inputs": ["A text."]}]}
    )

    inputs: str | list[str | list[str]] = Field(
        description="A text, or a list: of texts, of lists of ready tokens, or of pairs of texts."
    )
    top_k: int | None = Field(None, ge=1, le=1000, description="Also list this many best labels.")


def application(
    predictor: Predictor, settings: ServeSettings, token: str | None, workers: int
) -> FastAPI:
    """Requests are never joined into one batch, so that no answer depends on another's text."""
    app = FastAPI(title="tmcli", version=metadata.version("tmcli"), redoc_url=None)
    # A language model reads one text, as a classifier does.
    task = task_for("classification") if predictor.task == PRETRAINING else predictor.info.scorer
    has_top_k = predictor.task == PRETRAINING or task.spec.target in ("class", "label-set")
    page = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    # The model's precision is kept in the context in which it was loaded.
    threads, as_loaded, in_hand = ThreadPoolExecutor(workers), copy_context(), 0

    async def admit(
        given: Annotated[
            HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))
        ],
    ) -> None:
        offered = given.credentials if given else ""
        if not secrets.compare_digest(offered.encode(), (token or "").encode()):
            advice = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    @app.get("/", include_in_schema=False)
    async def try_it() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """It answers while the model is busy, and needs no token."""
        limits = {key: getattr(settings, key) for key in ("max_body", "max_inputs", "max_queue")}
        facts = {"task": predictor.task, "needs_token": bool(token), "queue": in_hand}
        facts |= {"input_keys": task.input_keys, "has_top_k": has_top_k}
        return {"status": "ok", **facts, "limits": limits}

    @app.post("/predict", dependencies=[Depends(admit)] * bool(token), **_described(settings))
    async def predict(request: Request) -> JSONResponse:
        """A record for each input, in order, as `tmcli predict` writes them."""
        nonlocal in_hand
        question = _checked(await _body(request, settings.max_body), settings.max_inputs, task)
        if in_hand >= settings.max_queue:
            advice = f"The queue is full, with {in_hand:,} requests (--max-queue). Try again."
            raise HTTPException(503, advice, {"Retry-After": "1"})
        in_hand += 1
        try:
            job = threads.submit(as_loaded.copy().run, _answer, predictor, question)
            return await asyncio.wrap_future(job)
        finally:
            in_hand -= 1

    return app


def _described(settings: ServeSettings) -> dict[str, Any]:
    """For the OpenAPI page. The route reads its own body, so that it can stop at the limit."""
    records = {"schema": {"type": "array", "items": {"type": "object"}}}
    body = {"application/json": {"schema": PredictRequest.model_json_schema()}}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": body}},
        "responses": {
            200: {"description": "The records.", "content": {"application/json": records}},
            401: {"description": "The server has a token, and the request lacks it."},
            413: {
                "description": f"Over {settings.max_body:,} bytes or {settings.max_inputs:,} texts."
            },
            422: {"description": "Malformed or empty. `detail` gives the cause."},
            503: {"description": f"{settings.max_queue:,} requests are in hand already."},
        },
    }


async def _body(request: Request, most: int) -> bytes:
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > most:
                advice = f"The body is over {most:,} bytes (--max-body). Send less at once."
                raise HTTPException(413, advice)
    except ClientDisconnect:
        raise HTTPException(400, "The body broke off.") from None
    return bytes(body)


def _checked(body: bytes, most: int, task: Task) -> PredictRequest:
    if not body.strip():
        raise HTTPException(422, f"The body is empty. {_FORM}")
    try:
        question = PredictRequest.model_validate_json(body)
    except ValidationError as error:
        raise HTTPException(422, f"{_cause(error)} {_FORM}") from None
    inputs = [question.inputs] if isinstance(question.inputs, str) else question.inputs
    if len(inputs) > most:
        advice = f"There are {len(inputs):,} inputs, and at most {most:,} are taken (--max-inputs)."
        raise HTTPException(413, advice)
    if not inputs:
        raise HTTPException(422, f"inputs is an empty list. {_FORM}")
    if empty := [at for at, raw in enumerate(inputs) if task.is_empty(raw)]:
        raise HTTPException(422, f"These inputs are empty, counting from 0: {listed(empty)}.")
    return question


def _cause(error: ValidationError) -> str:
    problems = error.errors(include_input=False)
    place, message = problems[0]["loc"], problems[0]["msg"]
    if place[:1] == ("inputs",) and problems[0]["type"] != "missing":
        at = next((key for one in problems for key in one["loc"] if isinstance(key, int)), None)
        return "inputs is no text and no list." if at is None else f"Input {at} is no text."
    return f"{listed(place[:1]) or 'The body'}: {message}."


def _answer(predictor: Predictor, question: PredictRequest) -> JSONResponse:
    try:
        with without_bars(), summed_shares(told=False) as shares:
            records = predictor.predict(question.inputs, question.top_k)
    except InputError as error:
        raise HTTPException(422, str(error).replace("--top-k", "top_k")) from None
    told = [share_of_texts(part, whole, what) for what, (part, whole) in shares.items() if part]
    return JSONResponse(records, headers={WARNING_HEADER: " ".join(told)} if told else None)
