"""Flex ops, which are TensorFlow's own, on the TensorFlow that the user has."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

PREFIX = "Flex"


def kernel(options: bytes, operands: list[NDArray[Any]]) -> list[NDArray[Any]]:
    import tensorflow as tf

    tensors = [tf.constant(operand) for operand in operands]
    return [np.asarray(result.numpy()) for result in _function(options, *(it.dtype for it in tensors))(*tensors)]


@lru_cache(maxsize=256)
def _function(options: bytes, *dtypes: Any) -> Any:
    """The options are a FlexBuffer of the op's name and its NodeDef."""
    import tensorflow as tf
    from flatbuffers import flexbuffers

    node = tf.compat.v1.NodeDef.FromString(bytes(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes))

    def apply(*operands: Any) -> Any:
        op = tf.compat.v1.get_default_graph().create_op(node.op, list(operands), attrs=dict(node.attr))
        return list(op.outputs)

    return tf.function(apply, autograph=False).get_concrete_function(*(tf.TensorSpec(None, it) for it in dtypes))
