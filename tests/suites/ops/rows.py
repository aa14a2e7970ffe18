"""How a case of TensorFlow ops is written.

A row is a name, a function of tensors and one input per argument. An input is a shape (standard normal float32),
an array (taken as it is) or a function that draws one. `then` holds the inputs of later steps; a size that differs
between steps is dynamic in the signature. A function with several results checks each of them. No result is empty,
since LiteRT's Python binding may refuse to read one; empty tensors occur as inputs and inside graphs.
"""

import inspect

import numpy as np
import tensorflow as tf

from suites.kit import Case, add, between, draw_steps, ints, normal, uniform

nn, raw, image, linalg = tf.nn, tf.raw_ops, tf.image, tf.linalg
INF, NAN = np.inf, np.nan
M = (3, 8)
CUBE = (3, 4, 5)
IMAGE, NCHW, VOLUME = (2, 7, 8, 3), (2, 3, 7, 8), (1, 5, 6, 4, 2)
WIDE = between(-8, 8, 4, 16)


def positive(*shape):
    return between(0.25, 4, *shape)


def longs(low, high, *shape):
    return ints(low, high, *shape, dtype=np.int64)


def bools(*shape):
    return ints(0, 2, *shape, dtype=bool)


def complexes(*shape):
    return lambda: (normal(*shape) + 1j * normal(*shape)).astype(np.complex64)


def boxes(count):
    """Overlapping (top, left, bottom, right) rectangles within the unit square."""
    return lambda: np.concatenate([uniform(0, 0.45, count, 2), uniform(0.55, 1, count, 2)], 1)


def array_of(dtype):
    return lambda values: np.array(values, dtype)


f32, i32, i64, text = map(array_of, (np.float32, np.int32, np.int64, "S"))


def w(*shape):
    """A constant weight."""
    return tf.constant(0.5 * normal(*shape))


class Holder(tf.Module):
    """Owns variables or tables, and passes them to the row's function as its first argument."""

    def __init__(self, state, function):
        super().__init__()
        self.state, self.function = state, function

    def __call__(self, *args):
        return self.function(self.state, *args)


def op(name, function, *inputs, then=(), state=None, **options):
    names = list(inspect.signature(function).parameters)[1 if state else 0 :]
    function = tf.autograph.experimental.do_not_convert(function)

    def make():
        feeds, shapes = draw_steps(names, [inputs, *then])
        model = Holder(state(), function) if state else function
        return Case(model, feeds[0], shapes, feeds[1:], **options)

    add(name, make)


def compiled(function, x):
    """On a CPU, TensorFlow runs some ops, such as NCHW convolution, only through XLA."""
    return tf.function(function, jit_compile=True, autograph=False)(x)


def dyn(name, function, *steps, **options):
    op(name, function, *steps[0], then=steps[1:], **options)


def count(times, body, start):
    """Applies body(i, value) for i in range(times)."""
    return tf.while_loop(lambda i, _: i < times, lambda i, value: (i + 1, body(i, value)), (0, start))[1]


def batch_norm(x, channels, **options):
    return tf.compat.v1.nn.fused_batch_norm(
        x, w(channels), w(channels), w(channels), tf.abs(w(channels)) + 0.1, **options
    )[0]


def layer_norm(x):
    mean, variance = nn.moments(x, [-1], keepdims=True)
    return nn.batch_normalization(x, mean, variance, w(x.shape[-1]), w(x.shape[-1]), 1e-3)
