"""This module describes a served model's requests and replies, for the OpenAPI schema."""

from typing import Any

from tmcli.inference.load import Predictor
from tmcli.progress import summed_shares, without_bars
from tmcli.runs.description import MASKED_WORD
from tmcli.settings.inference import ServeSettings
from tmcli.settings.tasks import PRETRAINING
from tmcli.tasks.base import Task

Schema = dict[str, Any]
_TEXT = "Ingrid Solberg flew to Norway."


def _value(kind: str | list[str], description: str) -> Schema:
    return {"type": kind, "description": description}


def _list(items: Schema, description: str) -> Schema:
    return {"type": "array", "items": items, "description": description}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties}


_STRING: Schema = {"type": "string"}
_PROBABILITY = {
    "type": "number",
    "minimum": 0,
    "maximum": 1,
    "description": "This is a probability.",
}
_ID = _value(["string", "integer"], "This is your own id for the input.")
_START = _value(["integer", "null"], "This is the offset of the first character, from 0.")
_END = _value(["integer", "null"], "This is the offset after the last character.")
_ABSTAIN = {
    "enum": [None, "low_confidence", "unknown"],
    "description": "This says why the model abstains, and is null if the answer is accepted.",
}
_CANDIDATES = _list(
    _object(token=_STRING, score=_PROBABILITY), "These words are the most probable."
)
# A reply has those of these fields that the model's task writes.
_FIELDS: dict[str, Schema] = {
    "label": _value("string", "This is the most probable class."),
    "score": _value("number", "This is the probability of the answer."),
    "labels": _list(_STRING, "These labels apply to the text."),
    "scores": {
        "type": "object",
        "additionalProperties": _PROBABILITY,
        "description": "This has the probability of each label that applies.",
    },
    "doubtful_labels": _list(_STRING, "These of the labels are below the calibrated threshold."),
    "top": _list(_object(label=_STRING, score=_PROBABILITY), "These are the top_k best labels."),
    "tokens": _list(_STRING, "These are the words of the text."),
    "tags": _list(_STRING, "This has a tag for each word."),
    "entities": _list(
        _object(text=_STRING, label=_STRING, start=_START, end=_END, score=_PROBABILITY),
        "These are the entities in the text.",
    ),
    "answer": _value(
        ["string", "null"], "This is the part of the passage that answers the question."
    ),
    "start": _START,
    "end": _END,
    "output": _value("string", "This is the generated text."),
    "value": _value("number", "This is the predicted number."),
    "masks": _list(_CANDIDATES, "This has the candidates for each [MASK]."),
    "next": _CANDIDATES,
    "perplexity": _value(["number", "null"], "This is the perplexity of the text."),
    "abstain": _ABSTAIN,
}


def _example_input(predictor: Predictor, task: Task) -> str | list[str]:
    """Return one input that the model accepts."""
    if task.input_shape == "pair":
        return (
            ["Where did she fly?", _TEXT]
            if task.spec.target == "span"
            else [_TEXT, "She took a plane."]
        )
    is_masked = (
        predictor.task == PRETRAINING and predictor.info.description.head.kind == MASKED_WORD
    )
    return "The team won the [MASK]." if is_masked else _TEXT


def _request_schema(task: Task, has_top_k: bool) -> Schema:
    if task.input_shape == "pair":
        first, second = task.input_keys
        pair = _list(_STRING, f"This is [{first}, {second}].") | {"minItems": 2, "maxItems": 2}
        with_id = _object(id=_ID, text=_STRING, text_pair=_STRING) | {
            "required": ["text", "text_pair"]
        }
        forms, single = [pair, with_id], [with_id]
    else:
        with_id = _object(id=_ID, text=_STRING) | {"required": ["text"]}
        single = [_STRING, with_id]
        tokens = [_list(_STRING, "This text is already split into words.")]
        forms = [*single, *tokens] if task.spec.is_per_word else single
    inputs = {"anyOf": [_list({"anyOf": forms}, "Each input gets a prediction."), *single]}
    properties: Schema = {"inputs": inputs}
    if has_top_k:
        properties["top_k"] = _value("integer", "Also list this many best labels.") | {
            "minimum": 1,
            "maximum": 1000,
        }
    return _object(**properties) | {"required": ["inputs"], "additionalProperties": False}


def predict_operation(
    predictor: Predictor, task: Task, has_top_k: bool, settings: ServeSettings, shows_labels: bool
) -> dict[str, Any]:
    """Return the route options that document the body and the responses of `POST /predict`.

    FastAPI cannot infer them, because the route reads the body itself to stop at --max-body. The
    example of a reply is the model's real answer to the example of a request. The schema needs no
    token, so without `shows_labels` it has neither that example nor the labels.
    """
    request: dict[str, Any] = {"inputs": [_example_input(predictor, task)]}
    if has_top_k:
        request["top_k"] = 2
    with without_bars(), summed_shares(warn=False):
        reply = predictor.predict(request["inputs"], request.get("top_k"))
    fields = {key: _value("string", "This repeats the input.") for key in task.input_keys}
    fields |= {key: _FIELDS[key] for key in reply[0] if key in _FIELDS}
    if "label" in fields and shows_labels:
        fields["label"] = fields["label"] | {"enum": list(dict.fromkeys(predictor.labels))}
    record = _object(id=_ID, **fields) | {"required": [key for key in fields if key != "top"]}
    body = {"schema": _request_schema(task, has_top_k), "example": request}
    records: dict[str, Any] = {"schema": {"type": "array", "items": record}}
    if shows_labels:
        records["example"] = reply
    too_large = (
        f"The request has over {settings.max_body:,} bytes or {settings.max_inputs:,} texts."
    )
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": {"application/json": body}}},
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
