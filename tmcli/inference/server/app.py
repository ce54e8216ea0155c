"""This module defines the prediction server's HTTP routes, and enforces its request limits."""

import asyncio
import re
import secrets
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata, resources
from pathlib import Path
from threading import Event
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import ClientDisconnect

from tmcli.data.examples import Pair
from tmcli.errors import InputError, listed
from tmcli.inference.abstention.answers import answer_form
from tmcli.inference.load import ModelInfo, Predictor
from tmcli.inference.server.prediction_log import PredictionLog, model_id
from tmcli.inference.server.schema import predict_operation
from tmcli.inference.text_vectors import plain_text
from tmcli.pretraining.base import DEFAULT_TOP_K
from tmcli.progress import share_of_texts, summed_shares, without_bars
from tmcli.reporting.tables.production import promise
from tmcli.scoring.metrics import METRICS
from tmcli.settings.inference import ServeSettings
from tmcli.settings.tasks import PRETRAINING
from tmcli.tasks import task_for
from tmcli.tasks.base import RawInput, Task

WARNING_HEADER = "X-Tmcli-Warning"
# Between slices of this many inputs, the work for a client that has left is dropped.
_INPUTS_AT_ONCE = 32
_MASK = re.compile(r"\[MASK\]|<mask>")
_BODY_HINT = 'Send {"inputs": "a text"} or {"inputs": ["a text", "another"]}.'
_PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'"
)


class IdentifiedInput(BaseModel):
    """This is an input with an `id`, which comes back with its prediction."""

    model_config = ConfigDict(extra="forbid", strict=True)

    id: str | int | None = None
    text: str | list[str]
    text_pair: str | None = None


class PredictRequest(BaseModel):
    """This is the JSON body of a request to `POST /predict`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    inputs: str | IdentifiedInput | list[str | list[str] | IdentifiedInput]
    top_k: int | None = Field(None, ge=1, le=1000)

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
    app = FastAPIOffline(title="tmcli", version=metadata.version("tmcli"), redoc_url=None)
    # A language model reads one text, as a classifier does.
    task = task_for("classification") if predictor.task == PRETRAINING else predictor.info.scorer
    has_top_k = predictor.task == PRETRAINING or task.spec.target in ("class", "label-set")
    page = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    log = PredictionLog(settings.log, predictor.info) if settings.log else None
    threads = ThreadPoolExecutor(workers)
    queued = 0

    bearer_scheme = HTTPBearer(auto_error=False)
    about = _about(predictor.info)

    def is_authorised(bearer: HTTPAuthorizationCredentials | None) -> bool:
        offered = bearer.credentials if bearer else ""
        return not token or secrets.compare_digest(offered.encode(), token.encode())

    async def check_token(
        bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer_scheme)],
    ) -> None:
        if not is_authorised(bearer):
            advice = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    authentication = [Depends(check_token)] if token else []

    @app.get("/", include_in_schema=False)
    async def demo_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @app.get("/health")
    async def health(request: Request) -> dict[str, Any]:
        """Return the server's task, queue length and limits.

        This route answers without a token, and even while the model is busy. The model's name,
        labels and score are added unless the server has a token and the request lacks it.
        """
        limits = {key: getattr(settings, key) for key in ("max_body", "max_inputs", "max_queue")}
        status = {
            "status": "ok",
            "task": predictor.task,
            "needs_token": bool(token),
            "queue": queued,
            "input_keys": task.input_keys,
            "has_top_k": has_top_k,
            "limits": limits,
        }
        return status | about if is_authorised(await bearer_scheme(request)) else status

    operation = predict_operation(predictor, task, has_top_k, settings, shows_labels=not token)

    @app.post("/predict", dependencies=authentication, **operation)
    async def predict(request: Request) -> JSONResponse:
        """Return a prediction record for each input, in order, as `tmcli predict` writes them."""
        nonlocal queued
        body = await _read_body(request, settings.max_body)
        parsed = _parse_body(body, settings.max_inputs, task)
        _check_reply_size(parsed, predictor, settings.max_candidates)
        if queued >= settings.max_queue:
            advice = f"The queue is full, with {queued:,} requests (--max-queue). Try again."
            raise HTTPException(503, advice, {"Retry-After": "1"})
        queued += 1
        has_left = Event()
        watcher = asyncio.create_task(_note_departure(request, has_left))
        try:
            future = threads.submit(_answer, predictor, parsed, log, has_left)
            return await asyncio.wrap_future(future)
        finally:
            watcher.cancel()
            queued -= 1

    return app


def _about(info: ModelInfo) -> dict[str, Any]:
    """Return the model's name, labels and held-out score, without any path of this machine."""
    run = info.run
    score = None
    for split in ("dev", "test"):
        if run and (metrics := run.metrics.get(split)) and run.headline_metric in metrics:
            metric = METRICS[run.headline_metric]
            value = metrics[metric.name]
            text = (
                f"{metric.title} {metric.format(value, brief=True)}{metric.unit} on "
                f"{metrics['n']:,} {split} examples"
            )
            score = {"metric": metric.name, "split": split, "value": value, "text": text}
    path = Path(info.name)
    return {
        "model": path.resolve().name if path.is_dir() else info.name,
        "model_id": model_id(info),
        "method": run.method if run else None,
        "labels": info.labels,
        "score": score,
        "promise": promise(info.abstention, answer_form(info.scorer).noun)
        if info.abstention
        else None,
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


def _check_reply_size(request: PredictRequest, predictor: Predictor, most: int) -> None:
    """Raise an HTTP error if the reply would list more than `most` labels or words."""
    lists = len(request.items)
    each = min(request.top_k or 1, len(predictor.labels))
    if predictor.task == PRETRAINING:
        lists = sum(max(1, len(_MASK.findall(plain_text(raw)))) for raw in request.raw_inputs)
        each = request.top_k or DEFAULT_TOP_K
    if lists * each > most:
        advice = (
            f"The reply would list {lists * each:,} candidates, and at most {most:,} are given "
            "(--max-candidates). Lower top_k, or send less at once."
        )
        raise HTTPException(413, advice)


async def _note_departure(request: Request, has_left: Event) -> None:
    """Set the event when the client disconnects. The request's body must have been read."""
    while (await request.receive())["type"] != "http.disconnect":
        pass
    has_left.set()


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
    predictor: Predictor, request: PredictRequest, log: PredictionLog | None, has_left: Event
) -> JSONResponse:
    """Return the predictions for a request as JSON, with any warnings in an HTTP header."""
    try:
        with without_bars(), summed_shares(warn=False) as shares:
            inputs, records = request.raw_inputs, []
            for start in range(0, len(inputs), _INPUTS_AT_ONCE):
                if has_left.is_set():
                    raise HTTPException(400, "The client disconnected before the reply.")
                records += predictor.predict(inputs[start : start + _INPUTS_AT_ONCE], request.top_k)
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
