"""Stands in for `tf.lite.experimental`."""

from collections.abc import Mapping
from typing import NoReturn

from tensmith.errors import UsageError
from tensmith.lite.analyzer import Analyzer
from tensmith.lite.debugger import QuantizationDebugger, QuantizationDebugOptions
from tensmith.lite.interpreter import NO_DELEGATES, OpResolverType

__all__ = ["Analyzer", "OpResolverType", "QuantizationDebugOptions", "QuantizationDebugger", "load_delegate"]


def load_delegate(library: str, options: Mapping[str, str] | None = None) -> NoReturn:
    """Raises what LiteRT does for a delegate that is missing, so that a script's fallback to the CPU works."""
    raise UsageError(f"cannot load {library}: {NO_DELEGATES}")
