"""From a MODEL argument to something that predicts."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from tmcli.data.labels.bare_tags import may_mark_entities
from tmcli.data.labels.tag_schemes import has_prefix, is_entity_scheme
from tmcli.data.text.unicode_forms import composed, form_of
from tmcli.errors import InputError, listed
from tmcli.inference.empty_inputs import null_where_empty
from tmcli.methods.base import LabelModel, Model
from tmcli.methods.registry import method_for
from tmcli.methods.tag_scheme_detection import settle_scheme
from tmcli.methods.truncation import predict_with_cuts
from tmcli.pretraining.causal_lm.model import ARCHITECTURES, LanguageModel
from tmcli.runs.comparison import COMPARISON_FILE
from tmcli.runs.integrity import check_model_files
from tmcli.runs.record import (
    EXPORTED,
    PREDICTIONS_FOLDER,
    READING_ERRORS,
    Run,
    damaged,
    is_run,
    is_unfinished,
    read_json_lines,
    read_run,
)
from tmcli.settings.fields import check_for_task
from tmcli.settings.groups import TWO_TEXTS, AnswerSettings, LoadSettings
from tmcli.settings.resolve import resolve
from tmcli.tasks import TASKS, task_for
from tmcli.tasks.bare_tagging import BareTagging
from tmcli.tasks.base import DecisionRule, RawInput, Record, Task, Thresholds

if TYPE_CHECKING:
    from tmcli.pretraining.masked_lm.model import MaskedModel

PRETRAINING = "pretraining"
_AS_TRAINED = (
    "max_length",
    "long",
    "window_length",
    "window_pooling",
    "context",
    *(one.name for one in fields(AnswerSettings)),
)


@dataclass(frozen=True)
class ModelInfo:
    """What a model is, known before its weights are read."""

    name: str
    task: str
    labels: list[str]
    run: Run | None = None
    is_for_entities: bool = False
    """Whether the data has shown that its tags mark entities, though they have no prefixes."""

    @classmethod
    def find(cls, name: str, trusted: bool) -> "ModelInfo":
        folder = Path(name).expanduser()
        if not folder.exists():
            from tmcli.engine.hf.hub import source_of

            folder = Path(source_of(name))
        if is_run(folder) or is_unfinished(folder):
            run = read_run(folder)
            check_model_files(folder, run)
            if run.task not in (*TASKS, PRETRAINING):
                raise InputError(
                    f"{name} is a {run.task} run, which predicts nothing. Give a model."
                )
            return cls(str(folder), run.task, run.labels, run)
        if (folder / COMPARISON_FILE).is_file():
            raise InputError(
                f"{name} is a comparison, with a model in each of its folders. Give one of those: "
                f"`tmcli report {name}` names the best."
            )
        if folder.exists() and not (folder / "config.json").is_file():
            raise InputError(f"{name} is no model: it has no run.json or config.json. Give a run.")
        from tmcli.methods.transformer.hf_models import describe_hf_model

        return cls(name, *describe_hf_model(name, trusted))

    def with_task(self, task: str | None) -> "ModelInfo":
        """Nothing in a stock classifier's files says whether it reads one text or two."""
        is_open = self.run is None and (self.task, task) == ("classification", "pairs")
        return replace(self, task="pairs") if is_open else self

    @property
    def asked(self) -> dict[str, Any]:
        """The options of its run. Where a column's place or presence gave its role, that too."""
        if self.run is None:
            return {}
        settings, keys = self.run.settings, ["text_column", "pair_column", "label_column"]
        is_named = not any(map(str.isdecimal, settings.get("text_column", ())))
        by_place = self.run.requested.get("task") in (*TWO_TEXTS, "text-to-text")
        has_flags = self.task == "multi-label" and "," in settings["label_column"]
        kept = keys if by_place and is_named else keys[2:] * has_flags
        return self.run.requested | {key: settings[key] for key in kept if settings[key]}

    @cached_property
    def scorer(self) -> Task:
        """Its task, with the metric by which it was chosen and its way of reading raw text."""
        run = self.run
        task = task_for(self.task, self.labels, run.settings.get("select_by") if run else None)
        # A run that tags word by word has accuracy as its headline.
        has_entities = self.is_for_entities or run is None or run.headline_metric == "f1"
        if self.task == "tagging" and has_entities and may_mark_entities(self.labels):
            task = BareTagging(self.labels)
        if run is None:
            return task
        return task.with_preprocessing(
            run.word_splitting, run.unicode_form or self._form_of_its_texts(task)
        )

    def _form_of_its_texts(self, task: Task) -> str:
        """Return the Unicode form of the texts that it was scored on, and so was trained on."""
        for split in ("dev", "test"):
            # The model works without its stored predictions, so damage to those is no error here.
            with suppress(InputError, KeyError, TypeError):
                records = read_json_lines(Path(self.name), f"{PREDICTIONS_FOLDER}/{split}.jsonl")
                if records:
                    return form_of([record[key] for record in records for key in task.input_keys])
        return "NFC"

    @property
    def is_encoder(self) -> bool:
        return self.run is None or "context" in self.run.settings

    @property
    def is_exported(self) -> bool:
        return self.run is not None and self.run.method == EXPORTED

    def model(self, settings: LoadSettings) -> Model:
        check_for_task(settings, self.task)
        prefixed = any(tag[0] in "BI" for tag in filter(has_prefix, self.labels))
        if self.task == "tagging" and prefixed and not is_entity_scheme(self.labels):
            raise InputError(
                f"The labels of {self.name} ({listed(self.labels)}) are not all tags like B-PER. "
                "Rename them in its config.json, or with `evaluate --label-map`."
            )
        if settings.context == "document" and not (self.task == "tagging" and self.is_encoder):
            raise InputError("--context document is for an encoder that tags. Leave it out.")
        method = (
            resolve_name("tmcli.inference.onnx.model:ExportedModel")
            if self.is_exported
            else method_for(self.run.method if self.run else "finetune", self.task)
        )
        with self._damage_named():
            decode = settings.decode or (self.run.settings["decode"] if self.run else None)
            decision_rule = DecisionRule(
                self.labels,
                only_valid=decode != "argmax",
                thresholds=self._thresholds(),
                hides_unseen_punctuation=not self.run or self.run.hides_unseen_punctuation,
                may_be_iob1=self.task == "tagging" and decode is None,
            )
            model = method.load(self.name, self.scorer, decision_rule, self._as_trained(settings))
        if decision_rule.may_be_iob1:
            settle_scheme(cast(LabelModel, model))
        return model

    @property
    def reads_left_to_right(self) -> bool:
        return self.run is not None and self.run.method in ARCHITECTURES

    def language_model(self, settings: LoadSettings) -> LanguageModel:
        with self._damage_named():
            return LanguageModel.load(Path(self.name), settings)

    def bert(self, settings: LoadSettings) -> "MaskedModel":
        from tmcli.pretraining.masked_lm.model import MaskedModel

        with self._damage_named():
            bert, fresh = MaskedModel.load(
                self.name,
                self._as_trained(settings),
                not (self.run and self.run.settings["no_nsp"]),
            )
            if fresh and not self.run and all("pooler" in k or "seq_rel" in k for k in fresh):
                bert.paired = False
            elif fresh:
                raise ValueError(f"it has no trained weights for {listed(sorted(fresh), 3)}")
        return bert

    def _as_trained(self, settings: LoadSettings) -> LoadSettings:
        """Only how it reads and answers. A folder never decides whether its own code is trusted."""
        trained = self.run.settings if self.run else {}
        left_open = (name for name in _AS_TRAINED if getattr(settings, name) is None)
        taken: dict[str, Any] = {name: trained.get(name) for name in left_open}
        return replace(settings, **taken)

    def _thresholds(self) -> Thresholds | None:
        """Under the names that its labels have now."""
        if not (self.run and self.run.thresholds):
            return None
        kept = Thresholds(**self.run.thresholds)
        names = dict(zip(self.run.labels, self.labels, strict=True))
        return replace(kept, by_label={names[label]: own for label, own in kept.by_label.items()})

    @contextmanager
    def _damage_named(self) -> Iterator[None]:
        try:
            yield
        except READING_ERRORS as error:
            if self.run:
                raise damaged(Path(self.name), error) from error
            raise InputError(f"{self.name} cannot be used: {error}. Give another model.") from error


class Predictor:
    """A loaded model. `task` and `labels` say what it does."""

    def __init__(self, info: ModelInfo, settings: LoadSettings) -> None:
        self.task, self.labels = info.task, list(info.labels)
        pretrained = info.language_model if info.reads_left_to_right else info.bert
        self._model: Any = (pretrained if info.task == PRETRAINING else info.model)(settings)

    def predict(self, texts: str | Iterable[RawInput], top_k: int | None = None) -> list[Record]:
        """A record for each text, list of tokens or pair, as `tmcli predict` writes it."""
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k is {top_k}. Give 1 or more.")
        # Going through a table or a dictionary gives its keys.
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):
            raise InputError(f"This is a {type(texts).__name__}. Give its column of texts.")
        inputs = [texts] if isinstance(texts, str) else list(texts)
        for position, raw in enumerate(inputs):
            if not isinstance(raw, str | list | tuple) or not all(
                isinstance(part, str) for part in raw
            ):
                raise InputError(
                    f"Input {position} is {listed([repr(raw)])}. Give a text or tokens."
                )
        if self.task == PRETRAINING:
            given = [raw if isinstance(raw, str) else " ".join(raw) for raw in inputs]
            records = self._model.predict([*map(composed, given)], top_k)
            return [record | {"text": text} for record, text in zip(records, given, strict=True)]
        task = self._model.task
        predictions, cuts = predict_with_cuts(self._model, task.prepare_all(inputs))
        records = [
            task.record(raw, prediction, top_k) | cut
            for raw, prediction, cut in zip(inputs, predictions, cuts, strict=True)
        ]
        return null_where_empty(task, inputs, records)


def load(
    model: str | PathLike[str],
    *,
    device: str = "auto",
    decode: str | None = None,
    prefix: str | None = None,
    pairs: bool = False,
    trust_remote_code: bool = False,
) -> Predictor:
    """Open a run folder, a `transformers` folder or a Hub model.

    `pairs` says that a classifier from elsewhere reads two texts.
    """
    given = {
        "device": device,
        "decode": decode,
        "prefix": prefix,
        "trust_remote_code": trust_remote_code,
    }
    info = ModelInfo.find(fspath(model), trust_remote_code).with_task("pairs" if pairs else None)
    return Predictor(info, resolve(LoadSettings, given))
