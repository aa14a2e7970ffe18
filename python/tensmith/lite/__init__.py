"""Stands in for `tf.lite`: write `from tensmith import lite`, and then `lite` where it said `tf.lite`."""

from tensmith.errors import Error as ConverterError
from tensmith.lite import experimental
from tensmith.lite.analyzer import Analyzer
from tensmith.lite.converter import TFLiteConverter
from tensmith.lite.debugger import QuantizationDebugger, QuantizationDebugOptions
from tensmith.lite.interpreter import Interpreter, OpResolverType, SignatureRunner
from tensmith.lite.settings import OpsSet, Optimize, RepresentativeDataset, TargetSpec

__all__ = [
    "Analyzer",
    "ConverterError",
    "Interpreter",
    "OpResolverType",
    "OpsSet",
    "Optimize",
    "QuantizationDebugOptions",
    "QuantizationDebugger",
    "RepresentativeDataset",
    "SignatureRunner",
    "TFLiteConverter",
    "TargetSpec",
    "experimental",
]
