"""Transfer learning on text. `__all__` is the Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tmcli.errors import InputError

__all__ = [
    "InputError",
    "Predictor",
    "accept",
    "baseline",
    "check",
    "compare",
    "distill",
    "evaluate",
    "explain",
    "export",
    "finetune",
    "load",
    "pretrain",
    "serve",
    "tune",
    "vocab",
]

if TYPE_CHECKING:
    from tmcli.api import (
        accept,
        baseline,
        check,
        compare,
        distill,
        evaluate,
        explain,
        export,
        finetune,
        pretrain,
        serve,
        tune,
        vocab,
    )
    from tmcli.inference.load import Predictor, load
else:
    # Imported on first use, so that `import tmcli` and `tmcli --help` stay instant.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'tmcli' has no attribute {name!r}")
        home = "inference.load" if name in ("load", "Predictor") else "api"
        return getattr(import_module(f"tmcli.{home}"), name)

    def __dir__() -> list[str]:
        return __all__
