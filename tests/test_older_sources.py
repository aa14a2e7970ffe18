"""TensorFlow 1 SavedModels and GraphDefs, against sessions of the real TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

from harness import litert, tensmith
from harness.compare import assert_agree

v1 = tf.compat.v1
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


@pytest.fixture(autouse=True)
def old_control_flow():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def dense(x):
    old = v1.get_variable("old", initializer=normal(4, 4), use_resource=False)
    new = v1.get_variable("new", initializer=normal(4), use_resource=True)
    return tf.nn.relu(x @ old + new)


def branches(x):
    positive = tf.reduce_sum(x) > 0
    first, second = tf.cond(positive, lambda: (x * 2, x + 1), lambda: (tf.zeros_like(x), x))
    inner = lambda: tf.cond(x[0, 0] > 1, lambda: first - 3, lambda: first * second)  # noqa: E731
    return tf.cond(positive, inner, lambda: second[:1])


def guarded(x):
    index = tf.cast(x[0, 0] * 100, tf.int32)
    return tf.cond((index >= 0) & (index < 2), lambda: tf.gather(x, index), lambda: x[0] * 0.5)


def loops(x):
    kernel = v1.get_variable("kernel", initializer=normal(4, 4) / 2, use_resource=False)

    def outer(i, y):
        y = tf.while_loop(lambda j, _: j <= i, lambda j, z: (j + 1, tf.tanh(z @ kernel) + x), (0, y))[1]
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: y, lambda: -y)

    return tf.cond(x[0, 0] > 0, lambda: tf.while_loop(lambda i, _: i < 3, outer, (0, x))[1], lambda: x)


def arrays(x):
    return tf.scan(lambda total, row: total * 0.5 + row, tf.map_fn(tf.tanh, x))


def counter(x):
    total = v1.get_variable("total", initializer=normal(4), use_resource=False)
    return v1.assign_add(total, x[0]) * 2


def updated_first(x):
    last = v1.get_variable("last", initializer=normal(4), use_resource=False)
    total = v1.get_variable("total", initializer=normal(4), use_resource=False)
    added = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y + v1.assign_add(total, y)), (0, x[0]))[1]
    with tf.control_dependencies([tf.cond(x[0, 0] > 0, lambda: v1.assign(last, added) + 0, lambda: added)]):
        return last * 2


def table(x):
    ids = tf.lookup.KeyValueTensorInitializer(tf.constant([3, 1, 0], tf.int64), [0.5, 1.5, 2.5])
    return tf.lookup.StaticHashTable(ids, -1.0).lookup(tf.argmax(x, 1))


FEEDS = [np.full((2, 4), 2, np.float32), np.full((3, 4), 0.01, np.float32), -np.abs(normal(2, 4)), normal(5, 4)]


def export(build, save):
    """Builds a graph from `x` to `y`, saves it, and gives its results for the feeds."""
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 4), "x")
        y = tf.identity(build(x), "y")
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        save(session, x, y)
        return [{"y": session.run(y, {x: feed})} for feed in FEEDS]


def assert_converts(source, expected, output, *flags):
    assert "Checked" in tensmith.succeed("convert", source, "-o", output, *flags)
    assert_agree(litert.run(output, [{"x": feed} for feed in FEEDS]), expected)


@pytest.mark.parametrize("build", [dense, branches, guarded, loops, arrays, counter, updated_first, table])
def test_saved_model(build, output, tmp_path):
    def save(session, x, y):
        v1.saved_model.simple_save(session, str(tmp_path / "old"), {"x": x}, {"y": y}, v1.tables_initializer())

    assert_converts(tmp_path / "old", export(build, save), output)


def freezer(path, as_text):
    def save(session, *_):
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        tf.io.write_graph(frozen, str(path.parent), path.name, as_text=as_text)

    return save


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("build", [dense, branches, loops, arrays])
def test_frozen_graph(build, as_text, output, tmp_path):
    assert_converts(tmp_path / "graph", export(build, freezer(tmp_path / "graph", as_text)), output)


def test_a_graph_is_cut_where_asked(output, tmp_path):
    export(lambda x: tf.exp(tf.negative(tf.abs(x, "size"), "negated")), freezer(tmp_path / "graph.pb", False))
    flags = ["--inputs", "size", "--outputs", "y,negated:0"]
    assert "--input-shape size=" in tensmith.refuse(tmp_path / "graph.pb", output, *flags)
    tensmith.succeed("convert", tmp_path / "graph.pb", "-o", output, *flags, "--input-shape", "size=5,4")
    assert litert.signatures(output) == {"serving_default": (["size"], ["y", "negated"])}
    assert_agree(litert.run(output, [{"size": FEEDS[3]}]), [{"y": np.exp(-FEEDS[3]), "negated": -FEEDS[3]}])


def test_mistakes_are_named(output, tmp_path):
    export(dense, freezer(tmp_path / "graph.pbtxt", True))
    message = tensmith.refuse(tmp_path / "graph.pbtxt", output, "--outputs", "logits")
    assert "no node `logits`" in message and "`x`" in message and "`y`" in message
    assert "placeholder `x`" in tensmith.refuse(tmp_path / "graph.pbtxt", output, "--inputs", "old")
    (tmp_path / "graph.pbtxt").write_text('node {\n  name: "x"\n  attr { value { type: DT_REAL } } }')
    assert "line 3" in tensmith.refuse(tmp_path / "graph.pbtxt", output)
    assert "only a GraphDef" in tensmith.refuse(tensmith.DIGITS, output, "--outputs", "y")
