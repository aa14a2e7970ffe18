"""Small float models with data for them, and what their quantized files hold."""

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from harness import litert, tensmith
from harness.compare import sqnr

OPS = {code: name for name, code in vars(schema.BuiltinOperator).items() if isinstance(code, int)}
TYPES = {code: name for name, code in vars(schema.TensorType).items() if isinstance(code, int)}


def normal(*shape):
    return np.float32(np.random.standard_normal(shape))


def matrix(*shape):
    """Weights that keep the size of their input."""
    return normal(*shape) / np.float32(np.sqrt(np.prod(shape[:-1])))


class Subject:
    """A function as a SavedModel, with samples to calibrate on and others to test on. `draw` gives a feed."""

    def __init__(self, folder, function, draw, samples=64, state=None):
        feeds, root = [draw() for _ in range(samples + 16)], tf.Module()
        specs = [tf.TensorSpec(array.shape, array.dtype, name) for name, array in feeds[0].items()]
        root.state = state
        root.serve = tf.function(
            lambda *inputs: {f"y{i}": y for i, y in enumerate(tf.nest.flatten(function(*inputs)))},
            input_signature=specs,
            autograph=False,
        )
        self.model, self.data, self.file = folder / "model", folder / "data.npz", folder / "quantized.tflite"
        tf.saved_model.save(root, str(self.model), signatures=root.serve)
        self.samples, self.feeds = feeds[:samples], feeds[samples:]
        np.savez(self.data, **{name: np.stack([feed[name] for feed in self.samples]) for name in feeds[0]})
        self.expected = [{name: y.numpy() for name, y in root.serve(*feed.values()).items()} for feed in self.feeds]

    def flags(self, mode, *flags):
        return ["--quantize", mode, *(["--calibration", self.data] if mode in ("int8", "16x8") else []), *flags]

    def quantize(self, mode, *flags):
        """The report of a conversion."""
        return tensmith.report("convert", self.model, "-o", self.file, *self.flags(mode, *flags))

    def refuse(self, mode, *flags):
        return tensmith.refuse(self.model, self.file, *self.flags(mode, *flags))

    def sqnr(self):
        """Of the last file in LiteRT, with XNNPACK or without, on inputs that calibration has not seen."""
        return min(sqnr(results, self.expected) for results in litert.run_both_ways(self.file, self.feeds))

    def operators(self, name=None):
        """For each operator, or each of that name: its name, its operands' tensors and its results'."""
        root = schema.ModelT.InitFromPackedBuf(self.file.read_bytes())
        found = [
            (
                OPS[root.operatorCodes[operator.opcodeIndex].builtinCode],
                *([graph.tensors[i] if i >= 0 else None for i in ends] for ends in (operator.inputs, operator.outputs)),
            )
            for graph in root.subgraphs
            for operator in graph.operators or []
        ]
        return [operator for operator in found if name in (None, operator[0])]

    def types(self, name, operand=0):
        """The types that the operators of a name have in an operand."""
        return {TYPES[operands[operand].type] for _, operands, _ in self.operators(name)}


def reasons(report):
    return {layer["reason"] for layer in report["quantization"]["wider"]}
