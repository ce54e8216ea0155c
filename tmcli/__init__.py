"""Transfer learning on text. The Python API is `load`, what it returns, and `InputError`."""

from typing import TYPE_CHECKING, Any

from tmcli.errors import InputError

if TYPE_CHECKING:
    from tmcli.workflows.loading import load

__all__ = ["InputError", "load"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `import tmcli` and `tmcli --help` stay instant.
    if name == "load":
        from tmcli.workflows.loading import load

        return load
    raise AttributeError(f"module 'tmcli' has no attribute {name!r}")
