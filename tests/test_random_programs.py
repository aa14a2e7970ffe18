"""Seeded random programs with branches, loops, state and an open size agree with TensorFlow over several calls.

LiteRT computes some values just once and shares memory between subgraphs, which shows only in a later call.
RANDOM_PROGRAMS sets how many are drawn.
"""

import os
import random

import numpy as np
import pytest
import tensorflow as tf

from harness import litert, tensmith
from harness.compare import assert_agree

SHAPES = {"rows": [None, 4], "row": [4], "sizes": [2], "count": []}
CALLS = [(True, 3), (False, 3), (True, 3), (True, 5), (False, 2), (False, 5)]


class Block:
    """The values of each kind that a part of a program has so far."""

    def __init__(self, seed, values, root, depth):
        self.random, self.root, self.depth = random.Random(seed), root, depth
        self.values = {kind: list(own) for kind, own in values.items()}

    def pick(self, kind):
        return self.random.choice(self.values[kind][-self.random.choice([1, 2, 4]) :])

    def weights(self, *shape):
        return tf.constant(np.random.default_rng(self.random.randrange(99)).normal(0, 0.5, shape), tf.float32)

    def grow(self, steps):
        pick, choice, root = self.pick, self.random.choice, self.root
        plain = [
            ("rows", lambda: choice([tf.add, tf.multiply, tf.maximum])(pick("rows"), pick(choice(["rows", "row"])))),
            ("rows", lambda: tf.tanh(pick("rows") @ self.weights(4, 4))),
            ("rows", lambda: tf.fill(tf.shape(pick("rows")), choice([0.5, pick("row")[0]]))),
            ("rows", lambda: tf.reshape(tf.reshape(pick("rows"), [-1]), tf.shape(pick("rows")))),
            ("rows", lambda: tf.broadcast_to(pick("row"), tf.shape(pick("rows")))),
            ("row", lambda: tf.cast(tf.concat([pick("sizes"), pick("sizes")], 0), tf.float32) / 10),
            ("row", lambda: tf.reduce_mean(pick("rows"), 0)),
            ("row", lambda: pick("row") * pick("row")),
            ("row", lambda: self.weights(4)),
            ("row", root.row.read_value),
            ("row", lambda: root.row.assign(tf.tanh(pick("row"))) + 1),
            ("sizes", lambda: tf.shape(pick("rows"))),
            ("sizes", lambda: tf.stack([pick("count"), pick("count")])),
            ("count", lambda: pick("sizes")[choice([0, 1])]),
            ("count", lambda: choice([tf.add, tf.subtract])(pick("count"), choice([pick("count"), 2]))),
            ("count", root.count.read_value),
            ("count", lambda: root.count.assign(pick("count")) + 1),
        ]
        for _ in range(steps):
            if self.depth and self.random.random() < 0.25:
                kinds = self.random.choices(list(SHAPES), k=self.random.randint(1, 3))
                for kind, value in zip(kinds, tf.nest.flatten(choice([self.branch, self.loop])(kinds)), strict=True):
                    self.values[kind].append(tf.ensure_shape(value, SHAPES[kind]))
            else:
                kind, make = choice(plain)
                self.values[kind].append(make())
        return self

    def region(self, kinds):
        """A function from values of these kinds, if it is given any, to others of the same."""
        seed = self.random.random()

        def body(*carried):
            inner = Block(seed, self.values, self.root, self.depth - 1)
            for kind, value in zip(kinds, carried, strict=False):
                inner.values[kind].append(value)
            inner.grow(inner.random.randrange(7))
            return [inner.pick(kind) for kind in kinds]

        return body

    def branch(self, kinds):
        condition = self.random.choice([self.values["flag"][0], self.pick("count") > 3])
        return tf.cond(condition, self.region(kinds), self.region(kinds))

    def loop(self, kinds):
        turns, body = self.random.choice([2, self.values["count"][0] - 2]), self.region(kinds)
        shapes = [tf.TensorShape(SHAPES[kind]) for kind in ["count", *kinds]]
        start = [0, *map(self.pick, kinds)]
        return tf.while_loop(lambda at, *_: at < turns, lambda at, *rest: [at + 1, *body(*rest)], start, shapes)[1:]


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_PROGRAMS", 16))))
def test_a_random_program_agrees(seed, tmp_path, output):
    root = tf.Module()
    root.row, root.count = tf.Variable([0.1, -0.2, 0.3, 0.4]), tf.Variable(3)

    def program(flag, x):
        start = {"flag": [flag], "rows": [x], "row": [x[0]], "sizes": [tf.shape(x)], "count": [tf.shape(x)[0]]}
        values = Block(seed, start, root, 2).grow(10).values
        return {kind: values[kind][-1] for kind in SHAPES}

    specs = [tf.TensorSpec([], tf.bool, "flag"), tf.TensorSpec(SHAPES["rows"], name="x")]
    root.call = tf.function(program, input_signature=specs, autograph=False)
    tf.saved_model.save(root, str(tmp_path / "model"), signatures=root.call)
    tensmith.succeed("convert", tmp_path / "model", "-o", output)
    rng = np.random.default_rng(seed)
    feeds = [{"flag": np.array(flag), "x": rng.standard_normal((rows, 4), np.float32)} for flag, rows in CALLS]
    expected = [{name: value.numpy() for name, value in root.call(**feed).items()} for feed in feeds]
    for results in [*litert.run_both_ways(output, feeds), tensmith.run(output, feeds, tmp_path)]:
        assert_agree(results, expected, least_peak=0.1)
