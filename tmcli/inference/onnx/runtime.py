"""Only this module imports `onnxruntime`, whose official builds send telemetry by default."""

import os
from importlib import import_module
from typing import Any

from tmcli.errors import require_extra


def import_runtime() -> Any:
    """Import and return `onnxruntime`, with its telemetry switched off.

    This uses both the environment variable and the API call that its Privacy.md documents.
    """
    # The library reads this variable on import. It disables the uploader and the device identifier.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    require_extra("onnx", "onnxruntime")
    onnxruntime = import_module("onnxruntime")
    # Windows' own tracing ignores the variable, as does a runtime that the caller started earlier.
    onnxruntime.disable_telemetry_events()
    return onnxruntime
