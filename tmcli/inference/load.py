"""From a MODEL argument to something that predicts."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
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
from tmcli.methods.base import LogitModel, Model, StoredModel
from tmcli.methods.registry import method_for
from tmcli.methods.tag_scheme_detection import settle_scheme
from tmcli.pretraining.causal_lm.model import LanguageModel
from tmcli.runs.comparison import COMPARISON_FILE
from tmcli.runs.description import NEXT_WORD, ModelDescription
from tmcli.runs.integrity import check_model_files
from tmcli.runs.record import (
    PREDICTIONS_FOLDER,
    READING_ERRORS,
    Run,
    damaged,
    is_run,
    is_unfinished,
    read_json_lines,
    read_run,
)
from tmcli.settings.fields import check_for_task, setting_names
from tmcli.settings.model_options import AnswerOptions, LoadSettings, OverrideOptions
from tmcli.settings.resolve import resolve
from tmcli.settings.tasks import PAIR_TASKS, PRETRAINING, TASKS
from tmcli.tasks import task_for
from tmcli.tasks.bare_tagging import BareTagging
from tmcli.tasks.base import DecisionRule, RawInput, Record, Task

if TYPE_CHECKING:
    from tmcli.pretraining.masked_lm.model import MaskedModel


@dataclass(frozen=True)
class ModelInfo:
    """What a model is, known before its weights are read."""

    name: str
    task: str
    labels: list[str]
    description: ModelDescription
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
            if run.model is None or run.task not in (*TASKS, PRETRAINING):
                raise InputError(
                    f"{name} is a {run.task} run, which predicts nothing. Give a model."
                )
            return cls(str(folder), run.task, run.labels, run.model, run)
        if (folder / COMPARISON_FILE).is_file():
            raise InputError(
                f"{name} is a comparison, with a model in each of its folders. Give one of those: "
                f"`tmcli report {name}` names the best."
            )
        if folder.exists() and not (folder / "config.json").is_file():
            raise InputError(f"{name} is no model: it has no run.json or config.json. Give a run.")
        from tmcli.methods.transformer.hf_models import describe_hf_model

        return cls(name, *describe_hf_model(name, trusted))

    def for_pairs(self) -> "ModelInfo":
        """Return another tool's model as one that reads pairs, since its files do not say.

        A run knows what it reads, and is returned as it is.
        """
        if self.run or self.task not in TASKS or self.description.encoder.input != "text":
            return self
        alike = (spec for spec in TASKS.values() if spec.target == TASKS[self.task].target)
        name = next((spec.name for spec in alike if "pair" in spec.input_shapes), None)
        if name is None:
            return self
        description = self.description.model_copy(deep=True)
        description.encoder.input = "pair"
        return replace(self, task=name, description=description)

    @property
    def training_options(self) -> dict[str, Any]:
        """The options of its run. Where a column's place or presence gave its role, that too."""
        if self.run is None:
            return {}
        settings, keys = self.run.settings, ["text_column", "pair_column", "label_column"]
        is_named = not any(map(str.isdecimal, settings.get("text_column", ())))
        by_place = "task" in self.run.requested and self.task in (*PAIR_TASKS, "text-to-text")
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
        encoder = self.description.encoder
        task = task.with_input_shape(encoder.input)
        if run is None:
            return task
        form = encoder.unicode_form or self._form_of_its_texts(task)
        return task.with_preprocessing(encoder.word_splitting, form)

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
    def is_transformer(self) -> bool:
        return self.description.encoder.is_transformer

    @property
    def is_exported(self) -> bool:
        return self.description.runtime == "onnx"

    def model(self, settings: LoadSettings) -> Model:
        check_for_task(settings, self.task)
        prefixed = any(tag[0] in "BI" for tag in filter(has_prefix, self.labels))
        if self.task == "tagging" and prefixed and not is_entity_scheme(self.labels):
            raise InputError(
                f"The labels of {self.name} ({listed(self.labels)}) are not all tags like B-PER. "
                "Rename them in its config.json, or with `evaluate --label-map`."
            )
        if settings.context == "document" and not (self.task == "tagging" and self.is_transformer):
            raise InputError("--context document is for an encoder that tags. Leave it out.")
        load = (
            resolve_name("tmcli.inference.onnx.model:ExportedModel.load")
            if self.is_exported
            else method_for(self.run.method if self.run else "finetune", self.task).load
        )
        with self._damage_named():
            decision_rule = self._decision_rule(settings)
            settings = self._as_trained(settings)
            model: Model = load(
                StoredModel(self.name, self.description, self.scorer, decision_rule, settings)
            )
        if decision_rule.may_be_iob1:
            settle_scheme(cast(LogitModel, model))
        return model

    @property
    def is_causal_lm(self) -> bool:
        return self.description.head.kind == NEXT_WORD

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
        trained = dict(self.description.encoder) | dict(self.description.decision_rule)
        names = {"max_length"} | setting_names(OverrideOptions) | setting_names(AnswerOptions)
        return replace(
            settings, **{name: trained[name] for name in names if vars(settings)[name] is None}
        )

    def _decision_rule(self, settings: LoadSettings) -> DecisionRule:
        """Return the stored rule, with the user's --decode and the labels' present names."""
        described = self.description.decision_rule.model_dump()
        described["decode"] = settings.decode or described["decode"]
        if self.run and (thresholds := described["thresholds"]):
            names = dict(zip(self.run.labels, self.labels, strict=True))
            by_label = thresholds.get("by_label", {})
            thresholds["by_label"] = {names[label]: own for label, own in by_label.items()}
        rule = self.scorer.stored_rule(self.labels, described)
        return replace(
            rule, hides_unseen_punctuation=self.description.encoder.hides_unseen_punctuation
        )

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
        self.info = info
        pretrained = info.language_model if info.is_causal_lm else info.bert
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
        predictions, cuts = self._model.predict_with_cuts(task.prepare_all(inputs))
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
    info = ModelInfo.find(fspath(model), trust_remote_code)
    return Predictor(info.for_pairs() if pairs else info, resolve(LoadSettings, given))
