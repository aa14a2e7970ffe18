"""Models as a StableHLO cluster and a part for its host, beside TensorFlow."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

from harness import litert, tensmith, xla
from harness.compare import assert_agree, sqnr
from harness.quantized import matrix, normal

WEIGHTS = matrix(8, 8)


def distinct(x):
    """How many different digits a vector has, which takes a tensor whose size depends on values."""
    return tf.cast(tf.size(tf.unique(tf.cast(tf.reshape(x, [-1]) * 3, tf.int32), name="distinct")[0]), tf.float32)


def in_control_flow(x):
    def turn(count, x):
        x = tf.cond(count % 2 == 0, lambda: x * distinct(x) / 4, lambda: x + 1)
        return count + 1, tf.tanh(x @ WEIGHTS)

    return {"y": tf.while_loop(lambda count, x: tf.cast(count, tf.float32) < distinct(x) + 1, turn, (0, x))[1]}


class Stateful(tf.Module):
    """A table of words, a variable, and outputs of either side in turn."""

    def __init__(self):
        pairs = tf.lookup.KeyValueTensorInitializer(["one", "two"], tf.constant([1, 2], tf.int64))
        self.table, self.total = tf.lookup.StaticHashTable(pairs, 7), tf.Variable(tf.zeros((1, 8)))

    def __call__(self, x, word):
        y = tf.tanh(x @ WEIGHTS) * tf.cast(self.table.lookup(word), tf.float32)
        self.total.assign_add(y)
        return {"a": y, "b": tf.boolean_mask(y, y > 0), "c": self.total @ WEIGHTS, "d": word}


def saved(folder, function, *specs):
    module = function if isinstance(function, tf.Module) else tf.Module()
    module.call = tf.function(lambda *inputs: function(*inputs), input_signature=specs)
    tf.saved_model.save(module, str(folder / "saved"), signatures=module.call)
    return folder / "saved"


X, WORD = tf.TensorSpec((1, 8), name="x"), tf.TensorSpec((1,), tf.string, name="word")


def test_state_strings_and_open_sizes_go_to_the_host(tmp_path, output):
    model, cluster = Stateful(), tmp_path / "model.mlir"
    report = tensmith.report("convert", saved(tmp_path, model, X, WORD), "-o", cluster, "--host-fallback")
    assert report["host"] == str(tmp_path / "model.host.tflite")
    assert report["fit"]["devices"][0]["work"] == 1
    assert {"hashtable_find", "assign_variable", "where"} <= {left["op"] for left in report["fit"]["left"]}
    assert xla.bytecode(cluster)

    feeds = [{"x": normal(1, 8), "word": np.array([word])} for word in (b"two", b"six", b"one")]
    expected = [{name: np.asarray(own) for name, own in model.call(*feed.values()).items()} for feed in feeds]
    results = tensmith.run(cluster, feeds, tmp_path)
    assert list(results[0]) == ["a", "b", "c", "d"]
    assert [result.pop("d") for result in results] == [step.pop("d") for step in expected]
    assert_agree(results, expected)
    tensmith.succeed("convert", cluster, "-o", output)
    assert_agree([{name: step[name] for name in "abc"} for step in litert.run(output, feeds)], expected)


def test_the_host_follows_loops_and_branches(tmp_path):
    cluster, feeds = tmp_path / "model.mlir", [{"x": normal(1, 8)} for _ in range(3)]
    tensmith.succeed("convert", saved(tmp_path, in_control_flow, X), "-o", cluster, "--host-fallback")
    expected = [{"y": in_control_flow(feed["x"])["y"].numpy()} for feed in feeds]
    assert_agree(tensmith.run(cluster, feeds, tmp_path), expected)

    digits = []

    def host(_, *sent):
        digits.extend(own for own in sent if own.size == 8)
        return () if sent else (np.int32([len(np.unique(digits.pop()))]),)

    assert_agree([{"y": xla.run_with_host(cluster, [feed["x"]], host)[0]} for feed in feeds], expected)


@pytest.mark.parametrize("mode", ["int8", "dynamic", "f16"])
def test_a_quantized_cluster(mode, tmp_path):
    wide, cluster, x = matrix(8, 256), tmp_path / "model.mlir", normal(1, 8)

    def function(x):
        return {"y": (x @ wide) * distinct(x) @ wide.T}

    np.save(tmp_path / "samples.npy", normal(32, 1, 8))
    flags = ["--host-fallback", "--quantize", mode, "--calibration", tmp_path / "samples.npy"]
    tensmith.succeed("convert", saved(tmp_path, function, X), "-o", cluster, *flags)
    assert 20 < sqnr(tensmith.run(cluster, [{"x": x}], tmp_path), [{"y": function(tf.constant(x))["y"].numpy()}]) < 100


def test_a_model_that_xla_takes_whole_has_no_host(tmp_path):
    flags = ["--host-fallback", "--input-shape", "image=1,20,20,1"]
    assert tensmith.report("convert", tensmith.DIGITS, "-o", tmp_path / "model.mlir", *flags)["host"] is None
    assert [path.name for path in tmp_path.iterdir()] == ["model.mlir"]


def test_what_is_no_pair_is_refused(tmp_path, output):
    source, cluster, host = saved(tmp_path, in_control_flow, X), tmp_path / "a.mlir", tmp_path / "a.host.tflite"
    assert "--host-fallback" in tensmith.refuse(source, cluster)
    assert "applies only to StableHLO" in tensmith.refuse(source, output, "--host-fallback")
    assert "--input-shape" in tensmith.refuse(tensmith.DIGITS, cluster, "--host-fallback")

    tensmith.succeed("convert", source, "-o", cluster, "--host-fallback")
    tensmith.succeed("convert", source, "-o", host)
    assert "host's part of another conversion" in tensmith.refuse(cluster, output)
    host.unlink()
    assert "it needs its host's part" in tensmith.refuse(cluster, output)


def test_a_branch_on_a_sum_assigns_a_variable(tmp_path):
    class Counter(tf.Module):
        def __init__(self):
            self.total = tf.Variable(tf.zeros((1, 8)))

        def __call__(self, x):
            return {"y": tf.cond(tf.reduce_sum(x) > 0, lambda: self.total.assign_add(x) * 2, lambda: -x)}

    cluster, feeds = tmp_path / "model.mlir", [{"x": normal(1, 8) + mean} for mean in (2, -2, 2)]
    tensmith.succeed("convert", saved(tmp_path, counter := Counter(), X), "-o", cluster, "--host-fallback")
    assert_agree(tensmith.run(cluster, feeds, tmp_path), [{"y": np.asarray(counter(feed["x"])["y"])} for feed in feeds])


def test_a_pair_stays_whole_through_a_link_and_in_an_archive(tmp_path):
    (folder := tmp_path / "pair").mkdir()
    source, link = saved(tmp_path, in_control_flow, X), tmp_path / "latest.mlir"
    link.symlink_to(folder / "model.mlir")
    tensmith.succeed("convert", source, "-o", link, "--host-fallback")
    for path in link, folder / "model.mlir", shutil.make_archive(folder, "gztar", folder):
        assert "tfl.unique" in tensmith.succeed("inspect", path)
    assert "part of the source" in tensmith.refuse(folder / "model.mlir", folder / "model.host.tflite")
