"""This module finds the model that a MODEL argument names, and loads it for prediction."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from tmcli.data.labels.tag_schemes import has_prefix, is_entity_scheme
from tmcli.data.labels.unprefixed_tags import may_mark_entities
from tmcli.data.text.unicode_forms import composed, form_of
from tmcli.errors import InputError, listed
from tmcli.inference.abstention.answers import UNKNOWN
from tmcli.inference.abstention.rule import pinned, predicted, with_abstention
from tmcli.inference.empty_inputs import null_where_empty
from tmcli.methods.base import LogitModel, Model, StoredModel
from tmcli.methods.registry import loader_for
from tmcli.methods.tag_scheme_detection import detect_tag_scheme
from tmcli.pretraining.causal_lm.model import LanguageModel
from tmcli.runs.comparison import COMPARISON_FILE
from tmcli.runs.description import NEXT_WORD, NO_HEAD, Abstention, ModelDescription
from tmcli.runs.integrity import check_model_files
from tmcli.runs.processes import share_cores
from tmcli.runs.record import (
    PREDICTIONS_FOLDER,
    READING_ERRORS,
    Run,
    damaged,
    description_of,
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
from tmcli.tasks.base import RawInput, Record, Task
from tmcli.tasks.decision_rule import DecisionRule
from tmcli.tasks.tagging.unprefixed_tagging import UnprefixedTagging

if TYPE_CHECKING:
    from tmcli.pretraining.masked_lm.model import MaskedModel


@dataclass(frozen=True)
class ModelInfo:
    """A `ModelInfo` describes a model without reading its weights, and can then load it."""

    name: str
    """This is the path of the model's folder, or the model's name on the Hugging Face Hub."""
    task: str
    labels: list[str]
    description: ModelDescription
    run: Run | None = None
    """This is the content of the model's `run.json`, or None if tmcli did not train the model."""
    is_for_entities: bool = False
    """If true, unprefixed tags such as PER are scored as entity spans, not word by word."""

    @classmethod
    def find(cls, name: str, trusted: bool) -> "ModelInfo":
        """Return a `ModelInfo` for `name`: a tmcli or `transformers` model folder, or a Hub name.

        `trusted` is --trust-remote-code, which allows the model's own Python code to run.
        """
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
            description = description_of(run, folder)
            if run.task == PRETRAINING and description.head.kind == NO_HEAD:
                use = (
                    "--model to finetune or embed"
                    if description.encoder.is_transformer
                    else "--vectors to baseline"
                )
                raise InputError(f"{name} is an encoder, which predicts nothing. Give it as {use}.")
            return cls(str(folder), run.task, run.labels, description, run)
        if (folder / COMPARISON_FILE).is_file():
            raise InputError(
                f"{name} is a comparison, with a model in each of its folders. Give one of those: "
                f"`tmcli report {name}` names the best."
            )
        if folder.exists() and not (folder / "config.json").is_file():
            raise InputError(
                f"{name} is not a model: it has no run.json or config.json. Give a run."
            )
        from tmcli.methods.transformer.hf_models import describe_hf_model

        return cls(name, *describe_hf_model(name, trusted))

    def for_pairs(self) -> "ModelInfo":
        """Return a `ModelInfo` that treats a third-party classifier as reading pairs of texts.

        The files of such a model do not say whether it reads one text or two. A model that tmcli
        trained does record this, so its `ModelInfo` is returned unchanged.
        """
        if self.run or self.task not in TASKS or self.description.encoder.input != "text":
            return self
        same_target = (spec for spec in TASKS.values() if spec.target == TASKS[self.task].target)
        pair_task = next((spec.name for spec in same_target if "pair" in spec.input_shapes), None)
        if pair_task is None:
            return self
        description = self.description.model_copy(deep=True)
        description.encoder.input = "pair"
        return replace(self, task=pair_task, description=description)

    @property
    def training_options(self) -> dict[str, Any]:
        """Return the options that the user gave in training, so that new data is read the same way.

        Some detected column names are added as if the user had given them: those of a task with two
        texts that was set by --task, and the label columns of multi-label data with one column per
        label. The result is empty if tmcli did not train the model.
        """
        if self.run is None:
            return {}
        settings = self.run.settings
        has_names = not any(column.isdecimal() for column in settings.get("text_column", ()))
        by_position = "task" in self.run.requested and self.task in (*PAIR_TASKS, "text-to-text")
        keys = []
        if by_position and has_names:
            keys = ["text_column", "pair_column", "label_column"]
        elif self.task == "multi-label" and "," in settings.get("label_column", ""):
            keys = ["label_column"]
        return self.run.requested | {key: settings[key] for key in keys if settings[key]}

    @cached_property
    def scorer(self) -> Task:
        """Return the `Task` that preprocesses this model's inputs and scores its predictions.

        If tmcli trained the model, the main metric and the preprocessing are those of training.
        """
        run = self.run
        task = task_for(self.task, self.labels, run.settings.get("select_by") if run else None)
        # A tagger whose tags are not entities has accuracy as its headline metric.
        has_entities = self.is_for_entities or run is None or run.headline_metric == "f1"
        if self.task == "tagging" and has_entities and may_mark_entities(self.labels):
            task = UnprefixedTagging(self.labels)
        encoder = self.description.encoder
        task = task.with_input_shape(encoder.input)
        if run is None:
            return task
        unicode_form = encoder.unicode_form or self._infer_unicode_form(task)
        return task.with_preprocessing(encoder.word_splitting, unicode_form)

    def _infer_unicode_form(self, task: Task) -> str:
        """Infer the Unicode normal form, such as NFC, of the texts that the model was trained on.

        The training texts are not saved with the model, so its saved dev or test texts are examined
        instead. If there are none, return NFC.
        """
        for split in ("dev", "test"):
            # The model works without its stored predictions, so damaged ones are ignored here.
            with suppress(InputError, KeyError, TypeError):
                records = read_json_lines(Path(self.name), f"{PREDICTIONS_FOLDER}/{split}.jsonl")
                if records:
                    return form_of([record[key] for record in records for key in task.input_keys])
        return "NFC"

    @property
    def abstention(self) -> Abstention | None:
        """Return the rule by which the model abstains, if `tmcli calibrate` gave it one."""
        return self.description.decision_rule.abstention

    @property
    def is_transformer(self) -> bool:
        return self.description.encoder.is_transformer

    @property
    def is_exported(self) -> bool:
        """Return whether the model is an ONNX export."""
        return self.description.runtime == "onnx"

    @property
    def is_torch_run_in_fp32(self) -> bool:
        """Return whether this is a tmcli run whose torch network was scored in fp32."""
        is_torch_run = self.run is not None and self.description.runtime == "torch"
        return is_torch_run and self.description.encoder.precision == "fp32"

    def model(self, settings: LoadSettings) -> Model:
        """Load the weights of a supervised model, and return the model ready to predict."""
        check_for_task(settings, self.task)
        if self.abstention:
            settings = pinned(settings, self.description)
            self._check_calibrated_precision(settings)
        has_bio_tags = any(has_prefix(tag) and tag[0] in "BI" for tag in self.labels)
        if self.task == "tagging" and has_bio_tags and not is_entity_scheme(self.labels):
            raise InputError(
                f"The labels of {self.name} ({listed(self.labels)}) are not all tags like B-PER. "
                "Rename them in its config.json, or with `evaluate --label-map`."
            )
        if settings.context == "document" and not (self.task == "tagging" and self.is_transformer):
            raise InputError("--context document is only for a transformer tagger. Leave it out.")
        if self.is_exported:
            load_model = resolve_name("tmcli.inference.onnx.model:ExportedModel.load")
        else:
            load_model = loader_for(self.run.method if self.run else "finetune", self.task)
        with self._explaining_errors():
            decision_rule = self._decision_rule(settings)
            settings = self._with_trained_defaults(settings)
            model: Model = load_model(
                StoredModel(self.name, self.description, self.scorer, decision_rule, settings)
            )
        if decision_rule.may_be_iob1:
            detect_tag_scheme(cast(LogitModel, model))
        return model

    @property
    def is_causal_lm(self) -> bool:
        return self.description.head.kind == NEXT_WORD

    def language_model(self, settings: LoadSettings) -> LanguageModel:
        """Load the weights of a causal language model."""
        with self._explaining_errors():
            return LanguageModel.load(Path(self.name), settings)

    def bert(self, settings: LoadSettings) -> "MaskedModel":
        """Load a masked language model, with its next-sentence head if that has been trained."""
        from tmcli.pretraining.masked_lm.model import MaskedModel

        with self._explaining_errors():
            has_nsp = not (self.run and self.run.settings["no_nsp"])
            model, untrained = MaskedModel.load(
                self.name, self._with_trained_defaults(settings), has_nsp
            )
            if untrained:
                lacks_only_nsp = all("pooler" in key or "seq_rel" in key for key in untrained)
                if self.run or not lacks_only_nsp:
                    names = listed(sorted(untrained), 3)
                    raise ValueError(f"it has no trained weights for {names}")
                model.paired = False
        return model

    def _check_calibrated_precision(self, settings: LoadSettings) -> None:
        """Raise an `InputError` if the model was calibrated in bf16, and the device lacks that."""
        if settings.precision != "bf16":
            return
        from tmcli.engine.devices import pick_device
        from tmcli.engine.precision import has_bf16

        if not has_bf16(pick_device(replace(settings, precision="auto")).type):
            raise InputError(
                f"{self.name} was calibrated in bf16, for which this machine has no instructions. "
                "Run `calibrate` on the original model again, without --precision."
            )

    def _with_trained_defaults(self, settings: LoadSettings) -> LoadSettings:
        """Return `settings` with some unset options filled in from the saved model.

        These are --max-length and the options of `OverrideOptions` and `AnswerOptions`, such as
        --decode and --beams. Other options, notably --trust-remote-code, are never taken from a
        model's files. A run that was scored in fp32 also predicts in fp32 on a CPU.
        """
        if self.is_torch_run_in_fp32:
            from tmcli.engine.devices import with_fp32_on_cpu

            settings = with_fp32_on_cpu(settings)
        trained = dict(self.description.encoder) | dict(self.description.decision_rule)
        names = {"max_length"} | setting_names(OverrideOptions) | setting_names(AnswerOptions)
        return replace(
            settings, **{name: trained[name] for name in names if vars(settings)[name] is None}
        )

    def _decision_rule(self, settings: LoadSettings) -> DecisionRule:
        """Return the saved rule that turns logits into predictions, such as per-label thresholds.

        --decode, if given, replaces the saved way of decoding tags. If --label-map has renamed
        labels, the rule uses the new names.
        """
        described = self.description.decision_rule.model_dump()
        described["decode"] = settings.decode or described["decode"]
        if self.run and (thresholds := described["thresholds"]):
            new_names = dict(zip(self.run.labels, self.labels, strict=True))
            thresholds["by_label"] = {
                new_names[label]: threshold
                for label, threshold in thresholds.get("by_label", {}).items()
            }
        rule = self.scorer.stored_rule(self.labels, described)
        return replace(
            rule, hides_unseen_punctuation=self.description.encoder.hides_unseen_punctuation
        )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Turn an error in reading the model's files into an `InputError` that names the model."""
        try:
            yield
        except READING_ERRORS as error:
            if self.run:
                raise damaged(Path(self.name), error) from error
            raise InputError(f"{self.name} cannot be used: {error}. Give another model.") from error


class Predictor:
    """A `Predictor` is a loaded model that predicts on raw texts. `tmcli.load` returns one.

    `task` is the name of the model's task, and `labels` lists the labels that it can predict.
    """

    def __init__(self, info: ModelInfo, settings: LoadSettings) -> None:
        self.task = info.task
        self.labels = list(info.labels)
        self.info = info
        self._model: Any
        if info.task != PRETRAINING:
            self._model = info.model(settings)
        elif info.is_causal_lm:
            self._model = info.language_model(settings)
        else:
            self._model = info.bert(settings)

    def predict(self, texts: str | Iterable[RawInput], top_k: int | None = None) -> list[Record]:
        """Return a prediction record for each input, as `tmcli predict` writes it.

        An input is a text, a list of tokens, or a pair of texts. With `top_k`, each record also
        lists that many of the most probable labels. A model from `tmcli calibrate` adds `abstain`.
        """
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k is {top_k}. Give 1 or more.")
        # Iterating over a data frame or a dictionary would give its keys, and not its texts.
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):
            raise InputError(f"This is a {type(texts).__name__}. Give its column of texts.")
        inputs = [texts] if isinstance(texts, str) else list(texts)
        for position, raw in enumerate(inputs):
            is_sequence = isinstance(raw, str | list | tuple)
            if not is_sequence or not all(isinstance(part, str) for part in raw):
                raise InputError(
                    f"Input {position} is {listed([repr(raw)])}. Give a text or tokens."
                )
        if self.task == PRETRAINING:
            given = [raw if isinstance(raw, str) else " ".join(raw) for raw in inputs]
            records = self._model.predict([composed(text) for text in given], top_k)
            return [record | {"text": text} for record, text in zip(records, given, strict=True)]
        task = self._model.task
        result = predicted(self._model, inputs, top_k)
        rule = self.info.abstention
        records = with_abstention(task, rule, result) if rule else result.records
        records = null_where_empty(task, inputs, records)
        if rule:
            # A null would tell a program that it can trust the answer, and there is none.
            for raw, record in zip(inputs, records, strict=True):
                if task.is_empty(raw):
                    record["abstain"] = UNKNOWN
        return records


def load(
    model: str | PathLike[str],
    *,
    device: str = "auto",
    decode: str | None = None,
    prefix: str | None = None,
    pairs: bool = False,
    trust_remote_code: bool = False,
) -> Predictor:
    """Load a model from a tmcli or `transformers` folder, or from the Hub, as a `Predictor`.

    Set `pairs` for a classifier of text pairs that tmcli did not train. The other arguments are the
    options of the same names in `tmcli predict`.
    """
    share_cores()
    given = {
        "device": device,
        "decode": decode,
        "prefix": prefix,
        "trust_remote_code": trust_remote_code,
    }
    info = ModelInfo.find(fspath(model), trust_remote_code)
    return Predictor(info.for_pairs() if pairs else info, resolve(LoadSettings, given))
