"""Seeded random TensorFlow graphs, rich in what makes fusions go wrong, agree with TensorFlow in LiteRT.

Sizes come from a few small numbers, so that axes of size one and square weights are common. RANDOM_GRAPHS sets how
many graphs are drawn.
"""

import math
import os

import numpy as np
import pytest
import tensorflow as tf

from harness import litert, tensmith
from harness.compare import assert_agree

GRAPHS, BATCH = int(os.environ.get("RANDOM_GRAPHS", 200)), 50
SIZES = [1, 1, 2, 3, 3, 4]
UNARY = [tf.nn.relu, tf.nn.relu6, tf.tanh, tf.sigmoid, tf.negative, tf.nn.gelu, lambda x: tf.clip_by_value(x, -1, 1)]
BINARY = [tf.add, tf.add, tf.subtract, tf.multiply, tf.multiply, tf.maximum, tf.minimum]


class Drawer:
    """Each method named `step_*` makes a tensor from another."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.tensors = []

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def shape(self, rank):
        return [self.pick(SIZES) for _ in range(rank)]

    def constant(self, shape):
        if self.random.random() < 0.1:
            return tf.constant(self.pick([0.0, 1.0, 6.0]), shape=shape)
        return tf.constant(self.random.standard_normal(shape, np.float32))

    def partner(self, x):
        """A shape that broadcasts with that of `x`: narrower, as wide, or wider."""
        sizes = [self.pick([1, size if size > 1 else self.pick(SIZES)]) for size in x.shape]
        return (self.shape(1) + sizes)[self.random.integers(len(sizes) >= 5, len(sizes) + 2) :]

    def grow(self, x, steps):
        methods = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        methods += [self.step_matmul, self.step_arithmetic, self.step_arithmetic, self.step_arithmetic]
        for _ in range(steps):
            self.tensors.append(x)
            x = self.pick(methods)(x if self.random.random() < 0.9 else self.pick(self.tensors))
        return [x, self.pick(self.tensors)][: self.pick([1, 1, 2])]

    def step_unary(self, x):
        return self.pick(UNARY)(x)

    def step_arithmetic(self, x):
        operands = [x, self.constant(self.partner(x))]
        return self.pick(BINARY)(*operands[:: self.pick([1, 1, -1])])

    def step_divide(self, x):
        return x / (tf.abs(self.constant(self.partner(x))) + 0.5)

    def step_combine(self, x):
        def broadcasts(y):
            return all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))

        return self.pick(BINARY)(x, self.pick([x, *filter(broadcasts, self.tensors)]))

    def step_matmul(self, x):
        x = self.with_rank(x, max(len(x.shape), 2))
        flip_x, flip_weights, swap = (self.random.random() < 0.3 for _ in range(3))
        depth = x.shape[-2 if flip_x != swap else -1]
        matrix = [depth, self.pick([depth, *SIZES])][:: -1 if flip_weights != swap else 1]
        weights = self.constant((self.partner(x[..., 0, 0]) if self.random.random() < 0.2 else [])[-3:] + matrix)
        return tf.matmul(weights, x, flip_weights, flip_x) if swap else tf.matmul(x, weights, flip_x, flip_weights)

    def step_convolve(self, x):
        x = self.with_rank(x, 4)
        window, stride = self.shape(2), self.pick([1, 1, 2])
        padding = self.pick(["SAME", "VALID"])
        if padding == "VALID":
            x = tf.pad(x, [[0, 0], *([self.pick([size // 2, size - 1]), size // 2] for size in window), [0, 0]])
        convolve = self.pick([tf.nn.conv2d, tf.nn.depthwise_conv2d])
        weights = self.constant([*window, x.shape[3], self.pick([1, 2])]) / 2
        return convolve(x, weights, [1, stride, stride, 1], padding)

    def step_reshape(self, x):
        return self.with_rank(x, self.random.integers(1, 5), anew=True)

    def step_transpose(self, x):
        return tf.transpose(x, self.random.permutation(len(x.shape)).astype(np.int32))

    def step_reduce(self, x):
        axes = [axis for axis in range(len(x.shape)) if self.random.random() < 0.4]
        return self.pick([tf.reduce_mean, tf.reduce_sum, tf.reduce_max])(x, axes, keepdims=self.pick([True, False]))

    def step_regroup(self, x):
        x = self.with_rank(x, max(len(x.shape), 2))
        parts = tf.unstack(x, axis=self.random.integers(len(x.shape)))[:: self.pick([1, -1])]
        return self.pick([tf.concat, tf.stack])(parts, int(self.random.integers(len(x.shape) - 1)))

    def with_rank(self, x, rank, anew=False):
        if len(x.shape) == rank and not anew:
            return x
        shape, count = [1] * rank, math.prod(x.shape)
        for prime in range(2, count + 1):
            while count % prime == 0:
                shape[self.random.integers(rank)] *= prime
                count //= prime
        return tf.reshape(x, shape)


def draw(seed, folder):
    """Converts one graph, and gives the file with its feed and TensorFlow's results."""
    drawer = Drawer(seed)
    feed = drawer.random.standard_normal(drawer.shape(drawer.pick([1, 2, 2, 3, 4])), np.float32)
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, feed.shape, "x")
        outputs = drawer.grow(x, drawer.random.integers(3, 12))
        outputs = {f"y{index}": tf.identity(y, f"y{index}") for index, y in enumerate(outputs)}
        with tf.compat.v1.Session(config=UNOPTIMIZED) as session:
            expected = session.run(outputs, {x: feed})
    source, model = folder / f"{seed}.pb", folder / f"{seed}.tflite"
    source.write_bytes(graph.as_graph_def().SerializeToString())
    tensmith.succeed("convert", source, "-o", model, "--outputs", ",".join(outputs))
    return model, {"x": feed}, expected


UNOPTIMIZED = tf.compat.v1.ConfigProto()
UNOPTIMIZED.graph_options.rewrite_options.disable_meta_optimizer = True


@pytest.mark.parametrize("first", range(0, GRAPHS, BATCH))
def test_random_graphs_agree(first, tmp_path):
    drawn = [draw(seed, tmp_path) for seed in range(first, first + BATCH)]
    found = litert.run_each([(model, feed) for model, feed, _ in drawn])
    for (model, _, expected), results in zip(drawn, found, strict=True):
        print(model.name)
        # A result may be all but cancelled, or deep in an activation's tail. Its operands were near 1.
        assert_agree([results], [expected], least_peak=0.1)
