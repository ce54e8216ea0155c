"""tmcli does transfer learning on text. This module is its Python API.

`__all__` holds a function for each command, and `load`, `Predictor`, `TextClassifier` and
`InputError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tmcli.errors import InputError as InputError

if TYPE_CHECKING:
    from tmcli.api.commands import *  # noqa: F403
    from tmcli.api.estimator import TextClassifier as TextClassifier
    from tmcli.inference.load import Predictor as Predictor
    from tmcli.inference.load import load as load
else:
    # The names are imported on first use, so that `import tmcli` stays instant.
    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return __dir__()
        if name in ("load", "Predictor"):
            return getattr(import_module("tmcli.inference.load"), name)
        if name == "TextClassifier":
            return import_module("tmcli.api.estimator").TextClassifier
        if name in __dir__():
            return getattr(import_module("tmcli.api.commands"), name)
        raise AttributeError(f"module 'tmcli' has no attribute {name!r}")

    def __dir__() -> list[str]:
        commands = import_module("tmcli.api.commands").COMMANDS
        functions = [command.function_name for command in commands]
        return sorted(["InputError", "Predictor", "TextClassifier", "load", *functions])
