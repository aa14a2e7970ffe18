"""Operators, and the functions of `keras.ops` and of TensorFlow."""

import numpy as np
import tensorflow as tf
from keras import ops
from tf_keras.src.engine.base_layer import TensorFlowOpLayer

from keras_options.rows import each, keras2, keras3, row
from suites.kit import ints
from suites.layers.rows import SEQUENCE

row(
    "operators",
    lambda L, x, y: [
        2 - x,
        x / (y * y + 1),
        -(abs(x) ** 2),
        x // 0.5,
        x % 0.7,
        (x > y) & (x <= 1),
        x[:, -1, None, ::-2],
    ],
    SEQUENCE,
    SEQUENCE,
    then=[((3, 2, 4), (3, 2, 4))],
)
keras3(
    "math",
    lambda L, x, ids: [
        *each(x, ops.sin, ops.erf, ops.floor, ops.sign, ops.expm1, ops.arctan, ops.gelu, ops.silu, ops.softmax),
        *each(x, ops.sum, ops.var, ops.argmax, ops.logsumexp, ops.cumsum, ops.normalize, ops.log_softmax, ops.glu),
        ops.std(x, (1, 2), keepdims=True),
        ops.argmin(x, 1, keepdims=True),
        ops.clip(x, -0.5, 0.5),
        ops.round(x, 1),
        ops.where(x > 0, x, 0),
        ops.matmul(x, ops.swapaxes(x, 1, 2)),
        ops.einsum("bij,bkj->bik", x, x),
        *ops.top_k(x, 2),
        ids * 0.5,
        ids / 2,
        ids + 1,
        ops.mean(ids, 1),
        ops.one_hot(ids, 5),
        x * np.arange(4, dtype="float32"),
    ],
    SEQUENCE,
    ints(0, 5, 2, 3),
)
keras3(
    "arrays",
    lambda L, x: [
        x[..., 1],
        ops.reshape(x, (-1, 8)),
        ops.squeeze(ops.expand_dims(x, 1), 1),
        ops.moveaxis(x, 0, -1),
        ops.flip(x, 1),
        ops.roll(x, 2, 1),
        ops.tile(x, (2, 1)),
        ops.repeat(x, 2, 1),
        ops.pad(x, ((0, 0), (1, 2), (0, 1)), constant_values=3),
        ops.pad(x, ((0, 0), (1, 2), (0, 1)), "reflect"),
        ops.stack([x, ops.ones_like(x)], 1),
        *ops.split(x, [1, 4], 1),
        *ops.unstack(x, axis=2),
        ops.take(x, [0, -1], 1),
        ops.slice(x, (0, 1, 1), (2, 3, 2)),
        ops.max_pool(x, 2),
        ops.image.resize(x, (3, 9)),
    ],
    SEQUENCE,
)
keras2(
    "tensorflow_functions",
    lambda L, x: [
        tf.reshape(x, [tf.shape(x)[0], -1]),
        tf.concat([x, tf.zeros_like(x)], 1),
        tf.stack([x, tf.nn.relu6(x)], -1),
        tf.transpose(x, [0, 2, 1]),
        tf.squeeze(tf.expand_dims(x, 1), 1),
        tf.reduce_mean(x, [1], keepdims=True),
        tf.argmax(x, 1),
        tf.cast(x * 5, tf.int32),
        tf.matmul(x, x, transpose_b=True),
        tf.clip_by_value(x, -1, 1),
        tf.where(x > 0, x, tf.exp(x)),
        tf.pad(x, [[0, 0], [1, 2], [0, 0]]),
        tf.gather(x, [2, 0], axis=1),
        tf.nn.softmax(x, 1),
        tf.math.l2_normalize(x, -1),
        tf.nn.gelu(x),
        tf.add_n([x, x, x]),
        *tf.split(x, [1, 3], 2),
    ],
    SEQUENCE,
    then=[((3, 6, 4),)],
)


def node(op, constants, **attributes):
    """A function as TensorFlow 2.3 records it."""
    attributes["T"] = {"type": "DT_FLOAT"}
    definition = {"name": op, "op": op, "input": ["a", "b"], "attr": attributes}
    return TensorFlowOpLayer(definition, op, constants)


keras2(
    "graph_nodes",
    lambda L, x: [
        node("Sub", {0: 2.0})([x]),
        node("Mul", {})([x, x]),
        node("Mean", {1: [1]}, keep_dims={"b": True})([x]),
    ],
    SEQUENCE,
    suffixes=[".h5"],
)
