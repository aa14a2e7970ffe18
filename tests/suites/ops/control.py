"""Control flow and state."""

import numpy as np
import tensorflow as tf

from suites.kit import between, ints
from suites.ops.rows import (
    CUBE,
    M,
    count,
    dyn,
    f32,
    i32,
    i64,
    nn,
    op,
    positive,
    raw,
    text,
    w,
)


def recurrent(x):
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0], element_shape=x.shape[1:]).unstack(x)
    kernel, outputs = w(4, 4), tf.TensorArray(tf.float32, tf.shape(x)[0], element_shape=x.shape[1:])

    def step(i, carried):
        hidden = tf.tanh(rows.read(i) + carried[0] @ kernel)
        return hidden, carried[1].write(i, hidden)

    return count(tf.shape(x)[0], step, (tf.zeros(x.shape[1:]), outputs))[1].stack()


def growing(x, n):
    return tf.while_loop(
        lambda y: tf.shape(y)[0] < n, lambda y: [tf.concat([y, y[-1:] * 2], 0)], [x], [tf.TensorShape([None, 3])]
    )


def asserted(x):
    with tf.control_dependencies([tf.debugging.assert_positive(x)]):
        return tf.sqrt(x)


def pushed(x):
    rows = raw.EmptyTensorList(element_shape=x.shape[1:], max_num_elements=-1, element_dtype=x.dtype)
    for row in tf.unstack(x):
        rows = raw.TensorListPushBack(input_handle=rows, tensor=row * 2)
    return rows


def tensor_array(x):
    return tf.TensorArray(x.dtype, x.shape[0], element_shape=x.shape[1:], clear_after_read=False)


# Control flow. Later steps take the other branch or another number of turns.
YES, NO = np.array(True), np.array(False)
dyn("flow_cond", lambda c, x: tf.cond(c, lambda: x @ w(8, 2), lambda: x[:, :2] - w(2)), [YES, M], [NO, M])
dyn(
    "flow_cond_on_data",
    lambda x, y: tf.cond(tf.reduce_sum(x) > 0, lambda: (x, y + 1), lambda: (y, tf.zeros(M))),
    [positive(*M), M],
    [between(-2, -1, *M), M],
)
dyn(
    "flow_cond_shapes_differ",
    lambda c, x: tf.cond(c, lambda: x[:1], lambda: tf.concat([x, x], 0)) * 2,
    [YES, M],
    [NO, M],
)
dyn(
    "flow_cond_nested",
    lambda a, b, x: tf.cond(a, lambda: tf.cond(b, lambda: x + 1, lambda: x * 2), lambda: -x),
    [YES, YES, M],
    [YES, NO, M],
    [NO, YES, M],
)
dyn(
    "flow_cond_guards_gather",
    lambda x, i: tf.cond(i < 3, lambda: tf.gather(x, i), lambda: tf.zeros(8)),
    [M, i32(1)],
    [M, i32(50)],
)
op("flow_cond_on_static_shape", lambda x: tf.cond(tf.size(x) > 4, lambda: x * 2, lambda: x - 1), M)
dyn(
    "flow_switch_case",
    lambda i, x: tf.switch_case(i, [lambda: x + 1, lambda: x * x, lambda: -x]),
    *([i32(i), M] for i in (0, 1, 2, 7, -1)),
)
dyn(
    "flow_case",
    lambda i, x: tf.case([(i < 0, lambda: x + 1), (i < 5, lambda: x * x)], lambda: -x),
    *([i32(i), M] for i in (-1, 3, 9)),
)
op("flow_while_fixed", lambda x: count(4, lambda i, y: tf.tanh(y @ w(8, 8)) + x, x), M)
dyn(
    "flow_while_turns_input",
    lambda x, n: count(n, lambda i, y: y * 0.5 + tf.cast(i, tf.float32), x),
    *([M, i32(n)] for n in (3, 0, 1)),
)
op(
    "flow_while_on_data",
    lambda x: tf.while_loop(lambda y: tf.reduce_max(y) < 100, lambda y: [y * 3], [x]),
    positive(*M),
)
op("flow_while_swaps", lambda x, y: count(3, lambda i, pair: (pair[1], pair[0] + pair[1]), (x, y)), M, M)
op(
    "flow_while_maximum_iterations",
    lambda x: tf.while_loop(lambda y: y[0, 0] < 1e6, lambda y: [y + 1], [x], maximum_iterations=5),
    M,
)
op("flow_while_nested", lambda x: count(3, lambda i, y: count(i + 1, lambda j, z: z * 0.9 + x, y), x), M)
op("flow_while_with_cond", lambda x: count(5, lambda i, y: tf.cond(i % 2 == 0, lambda: y + x, lambda: y * -0.5), x), M)
dyn("flow_while_growing", growing, [(1, 3), i32(4)], [(1, 3), i32(2)])
op(
    "flow_while_reads_variable",
    lambda k, x: count(3, lambda i, y: tf.tanh(y @ k), x),
    M,
    state=lambda: tf.Variable(w(8, 8)),
)
op("flow_nested_functions", lambda x: (lambda f: f(f(x)) + f(-x))(tf.function(nn.softsign, autograph=False)), M)
op("flow_assert", asserted, positive(*M))
op("flow_array_write_read", lambda x, i: tensor_array(x).unstack(x).write(i, x[0] * 2).stack(), M, i32(2))
op("flow_array_concat", lambda x: (lambda a: (a.concat(), a.size(), a.read(1)))(tensor_array(x).unstack(x)), CUBE)
op("flow_array_gather", lambda x: tensor_array(x).unstack(x).gather([2, 0]), CUBE)
op(
    "flow_list_push_resize",
    lambda x: raw.TensorListStack(
        input_handle=raw.TensorListResize(input_handle=pushed(x), size=2), element_shape=[8], element_dtype=tf.float32
    ),
    M,
)
op("flow_array_unwritten_is_zero", lambda x: tensor_array(x).write(1, x[0]).stack(), M)
op("flow_array_recurrent", recurrent, (5, 2, 4))
dyn("flow_array_recurrent_dynamic_length", recurrent, [(5, 2, 4)], [(2, 2, 4)])
op(
    "flow_map_fn",
    lambda x: tf.map_fn(lambda row: (tf.cumsum(row), tf.argmax(row)), x, fn_output_signature=(tf.float32, tf.int64)),
    M,
)
op(
    "flow_scan",
    lambda x: (tf.scan(lambda a, row: a * 0.5 + row, x), tf.scan(tf.maximum, x, tf.zeros(8), reverse=True)),
    M,
)
op("flow_fold", lambda x: (tf.foldl(lambda a, row: a * 2 - row, x), tf.foldr(lambda a, row: a * 2 - row, x)), M)


def variable(value):
    return lambda: tf.Variable(value)


def table(keys, values, default):
    return lambda: tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def after(update, v):
    """The variable's value once `update` has happened."""
    with tf.control_dependencies([update]):
        return v.read_value()


def repeated(name, function, *inputs, **options):
    op(name, function, *inputs, then=[inputs, inputs], **options)


# State that lasts between invocations, starting from its saved value.
START = f32([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
WORDS = text([["pear", "", "fig"], ["plum", "fig", "apple"]])
repeated("state_accumulate", lambda v, x: v.assign_add(x) * 2, (3, 3), state=variable(START))
repeated("state_previous_input", lambda v, x: (v.read_value() + 0.5, v.assign(x) * 2), (3, 3), state=variable(START))
repeated("state_counter", lambda v, x: x * tf.cast(v.assign_sub(2), tf.float32), M, state=variable(10))
repeated("state_write_not_returned", lambda v, x: (x + v, v.assign(v * 0.5 + x))[0], (3, 3), state=variable(START))
repeated(
    "state_swap",
    lambda v, x: (lambda a, b: (v[0].assign(b + x), v[1].assign(a)))(v[0] * 1, v[1] * 2),
    (3,),
    state=lambda: [tf.Variable(w(3)), tf.Variable(w(3))],
)
repeated(
    "state_streaming_conv",
    lambda v, x: nn.conv1d(v[0].assign(tf.concat([v[0][:, 1:], x], 1)), v[1], 1, "VALID"),
    (1, 1, 2),
    state=lambda: [tf.Variable(w(1, 3, 2)), tf.Variable(w(3, 2, 4))],
)
repeated(
    "state_write_in_while", lambda v, x: count(3, lambda i, y: y + v.assign_add(x), x), (3, 3), state=variable(START)
)
dyn(
    "state_write_in_cond",
    lambda v, c, x: tf.cond(c, lambda: v.assign(x) + 0, lambda: v + x),
    *([c, (3, 3)] for c in (NO, YES, NO)),
    state=variable(START),
)
repeated(
    "state_gather",
    lambda v, x, i: tf.gather(after(v.assign_add(x), v), i) + v.sparse_read(i),
    (3, 3),
    ints(0, 3, 2),
    state=variable(START),
)
repeated(
    "state_cache_row",
    lambda v, i, x: v.assign(tf.tensor_scatter_nd_update(v, i, x)),
    ints(0, 3, 1, 1),
    (1, 3),
    state=variable(START),
)
repeated(
    "state_scatter_update",
    lambda v, i, x: v.scatter_nd_update(i, x) + 0,
    ints(0, 3, 1, 1),
    (1, 3),
    state=variable(START),
)
repeated(
    "state_scatter_add",
    lambda v, i, x: v.scatter_add(tf.IndexedSlices(x, i)) + 0,
    ints(0, 3, 4),
    (4, 3),
    state=variable(START),
)
op(
    "state_table_string_to_id",
    lambda t, words: t.lookup(words),
    WORDS,
    then=[(WORDS[::-1].copy(),)],
    state=table(["fig", "pear", "plum"], i64([5, 7, 9]), -1),
)
op(
    "state_table_id_to_string",
    lambda t, ids: t.lookup(ids),
    i64([9, 1, 5]),
    state=table(i64([5, 7, 9]), ["fig", "pear", "plum"], "?"),
)
op("state_table_size", lambda t, x: x + t.size(), i64([1, 2]), state=table(["fig", "pear"], i64([5, 7]), -1))
op(
    "state_table_embedding",
    lambda t, words: tf.reduce_mean(tf.gather(w(4, 3), t.lookup(words)), 1),
    WORDS,
    state=table(["fig", "pear", "plum"], i64([1, 2, 3]), 0),
)
op("state_string_moves", lambda words: (tf.reshape(words, [-1]), words[:, 1:], tf.tile(words, [1, 2])), WORDS)
op("state_string_gather_rows", lambda words, i: tf.gather(words, i), WORDS, i32([1, 1, 0]))
op("state_string_equal", lambda words: (words == "fig", words != words[:1]), WORDS)
op("state_string_labels", lambda x: tf.gather(["cat", "dog", "bird"], tf.argmax(x, -1)), (4, 3))

# LiteRT mishandles each of these, unless the file has a copy.
repeated(
    "state_squared",
    lambda v, x: (lambda old: (old * old, v.assign(x) + 1))(v.read_value()),
    (3, 3),
    state=variable(START),
)
dyn(
    "flow_cond_gives_sizes",
    lambda c, x: tf.cond(
        c, lambda: (tf.shape(x), tf.shape(x), tf.size(x)), lambda: (tf.shape(x) * 2, tf.shape(x) + 1, tf.shape(x)[0])
    ),
    [YES, (3, 2)],
    [NO, (3, 2)],
    [YES, (5, 2)],
)
dyn(
    "flow_cond_gives_a_constant_twice",
    lambda c, x: tf.cond(
        c, lambda: (tf.zeros(4, tf.int32),) * 2, lambda: (tf.cast(x, tf.int32), tf.cast(x * 2, tf.int32))
    ),
    [YES, (4,)],
    [NO, (4,)],
    [YES, (4,)],
)
