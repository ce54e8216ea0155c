"""Only this module imports `onnxruntime`, whose official builds send telemetry by default."""

import os
from importlib import import_module
from typing import Any

from tmcli.errors import require_extra


def import_runtime() -> Any:
    """Import `onnxruntime` with its telemetry off, by both switches that its Privacy.md names."""
    # The library reads this variable on import. It disables the uploader and the device identifier.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    require_extra("onnx", "onnxruntime")
    onnxruntime = import_module("onnxruntime")
    # Windows' own tracing ignores the variable, as does a runtime that the caller started earlier.
    onnxruntime.disable_telemetry_events()
    return onnxruntime
