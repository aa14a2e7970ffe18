"""Tensor lists, lookup tables and datasets: what a graph holds besides tensors."""

import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from suites.kit import ints
from suites.ops.rows import CUBE, M, count, dyn, i32, i64, op, raw, text, w

LIST = {"element_dtype": tf.float32, "element_shape": [8]}


def popped(x):
    rest, last = raw.TensorListPopBack(input_handle=raw.TensorListFromTensor(tensor=x, element_shape=[8]), **LIST)
    return raw.TensorListStack(input_handle=rest, **LIST), last


def written_in_branch(c, x):
    rows = tf.TensorArray(tf.float32, 2)
    return tf.cond(c, lambda: rows.write(0, x), lambda: rows).write(1, -x).stack()


def filtered_rows(x):
    """Items whose size only their data tells."""
    return count(2, lambda i, rows: rows.write(i, x[x > 0] * 2), tf.TensorArray(tf.float32, 2)).stack()


def nested_lists(x):
    return tf.map_fn(lambda rows: tf.map_fn(lambda row: row * tf.reduce_sum(rows), rows), x)


op("list_pop", popped, M)
op("list_scatter", lambda x, i: tf.TensorArray(tf.float32, 3).unstack(x).scatter(i, x[:2] * 2).stack(), M, i32([2, 0]))
op("list_split", lambda x: tf.TensorArray(tf.float32, 2).split(x, [2, 2]).read(1), (4, 3))
dyn("list_written_in_branch", written_in_branch, [np.array(True), M], [np.array(False), M])
op("list_of_open_items", filtered_rows, M)
dyn("list_nested", nested_lists, [CUBE], [(2, 1, 5)])


def vocabulary(encoding="utf-8"):
    path = Path(tempfile.mkdtemp()) / "vocabulary.txt"
    path.write_bytes("fig\t0.5\r\npear\t1.5\r\ncafé\t-2\r\n".encode(encoding))
    return tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(str(path), tf.string, 0, tf.float32, 1), 9.0)


def renumbering():
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([7, -3, 0, 12, 5], [1, 2, 3, 4, 5]), 0)


WORDS = text([["pear", "", "fig"], ["café".encode(), "fig", "apple"]])
op("table_from_file", lambda t, words: t.lookup(words), WORDS, state=vocabulary)
op(
    "table_from_latin_1_file",
    lambda t, words: t.lookup(words),
    text(["café".encode("latin-1"), "café".encode(), "caf\ufffd".encode(), b"fig"]),
    state=lambda: vocabulary("latin-1"),
)
op("table_of_integers", lambda t, ids: t.lookup(ids), ints(-4, 14, 5, 9), state=renumbering)
op("table_in_loop", lambda t, ids: count(3, lambda _, y: t.lookup(y + 4), ids), ints(-4, 9, 9), state=renumbering)
op(
    "table_string_lookup_layer",
    lambda layer, words: layer(words),
    WORDS,
    state=lambda: keras.layers.StringLookup(vocabulary=["fig", "pear"]),
)

Dataset = tf.data.Dataset


def weighted(x, y):
    kernel = w(8)
    pairs = Dataset.from_tensor_slices((x, y)).map(lambda row, weight: row * weight + kernel).skip(1).take(5)
    return pairs.reduce((tf.zeros(8), 0), lambda state, row: (state[0] * 0.5 + row, state[1] + 1))


def batched(x):
    batches = Dataset.from_tensor_slices(x).batch(2).prefetch(1)
    return batches.reduce(tf.zeros(8), lambda total, rows: total + tf.reduce_mean(rows, 0))


def past_int32(x):
    rows = Dataset.from_tensor_slices(x).skip(1).take(2**32 + 2)
    return rows.reduce(tf.ones(8), lambda total, row: total + row)


dyn("dataset_count_past_int32", past_int32, [M], [(5, 8)])
dyn("dataset_map_reduce", weighted, [M, (3,)], [(9, 8), (9,)])
dyn("dataset_batches", batched, [M], [(4, 8)])
dyn("dataset_range", lambda n: Dataset.range(n).reduce(n, lambda total, i: total + i * i), [i64(5)], [i64(1)])


def remembered(v, x):
    before = tf.reduce_sum(v, 0) / tf.cast(tf.shape(v)[0], tf.float32)
    return before, tf.shape(v.assign(tf.concat([v, x], 0)))


dyn("variable_grows", remembered, [(1, 2)], [(3, 2)], [(2, 2)], state=lambda: tf.Variable(w(1, 2), shape=[None, 2]))
dyn("slice_to_zero", lambda x: tf.concat([x[:0], x[:, ::-1], x[1:0]], 0) * 2, [(3, 2)], [(5, 2)])
