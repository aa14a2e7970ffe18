"""Turns TensorFlow, Keras and JAX models into optimized, verified LiteRT (.tflite) files, and runs them.

`from tensmith import lite` stands in for `tf.lite`.
"""

from tensmith import _native
from tensmith.calibration import Statistics, calibrate
from tensmith.comparison import Comparison, compare
from tensmith.compilation import Compilation, compile
from tensmith.conversion import Conversion, convert, inspect
from tensmith.errors import (
    AccuracyError,
    Error,
    FileError,
    FormatError,
    RunError,
    UnsupportedError,
    UsageError,
)
from tensmith.model import Model, load, run
from tensmith.session import Session, Target, Tensor, Variable

__all__ = [
    "AccuracyError",
    "Comparison",
    "Compilation",
    "Conversion",
    "Error",
    "FileError",
    "FormatError",
    "Model",
    "RunError",
    "Session",
    "Statistics",
    "Target",
    "Tensor",
    "UnsupportedError",
    "UsageError",
    "Variable",
    "calibrate",
    "compare",
    "compile",
    "convert",
    "inspect",
    "load",
    "run",
]
__version__ = _native.VERSION


def __getattr__(name: str) -> object:
    # These two import NumPy, which the command has no use for.
    if name in ("lite", "ops"):
        from importlib import import_module

        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
