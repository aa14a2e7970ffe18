"""Prints src/import/outputs.txt from the op registry of the installed TensorFlow."""

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry


def spell(output: op_def_pb2.OpDef.ArgDef) -> str:
    length = output.number_attr or output.type_list_attr
    return f"{output.name}*{length}" if length else output.name


print(f"# The outputs of each op of TensorFlow {tf.__version__} that has not exactly one.")
print("# `name*attr` is a list whose length the attribute gives. Made by scripts/op_outputs.py.")
for op in filter(None, map(op_def_registry.get, sorted(dir(tf.raw_ops)))):
    outputs = [spell(output) for output in op.output_arg]
    if len(outputs) != 1 or "*" in outputs[0]:
        print(op.name, *outputs)
