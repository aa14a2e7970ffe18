"""Prints src/import/types.txt from the op registry of the installed TensorFlow."""

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry


def spell(op: op_def_pb2.OpDef, output: op_def_pb2.OpDef.ArgDef) -> str:
    name: str = output.type_attr or output.type_list_attr
    default = output.type or next(attr.default_value.type for attr in op.attr if attr.name == name)
    return name + (f"={default}" if default else "") + (f"*{output.number_attr}" if output.number_attr else "")


print(f"# The types of the outputs of each op of TensorFlow {tf.__version__}. Made by scripts/op_types.py.")
print("# An op that touches state is marked with `!`.")
for op in filter(None, map(op_def_registry.get, sorted(dir(tf.raw_ops)))):
    is_stateful = op.is_stateful or any(operand.is_ref for operand in op.input_arg)
    print(op.name + "!" * is_stateful, *(spell(op, output) for output in op.output_arg))
