"""`--sparse`: smaller files that give the dense files' results in LiteRT."""

import numpy as np
import pytest
import tensorflow as tf

from harness import litert, tensmith
from test_tflite_sources import SHAPE, by_tensorflow, load, samples, weights


def pruned(*shape, axis, run):
    """Weights of which a tenth is left, in runs along one axis."""
    runs = [size // run if at == axis else size for at, size in enumerate(shape)]
    return weights(*shape) * np.repeat(np.random.default_rng(0).random(runs) < 0.1, run, axis)


def layers(run):
    def function(x):
        x = tf.nn.relu(tf.nn.conv2d(x, pruned(3, 3, 16, 64, axis=2, run=run), 2, "SAME") + 0.1)
        return tf.reshape(x, [2, -1]) @ pruned(1024, 32, axis=0, run=run)

    return function


def sparse_ranks(path):
    return sorted(len(tensor.shape) for graph in load(path).subgraphs for tensor in graph.tensors if tensor.sparsity)


def assert_only_smaller(source, output, ranks, tolerance):
    dense, feed = output.with_name("dense.tflite"), {"x": samples(1)[0]}
    tensmith.succeed("convert", source, "-o", dense, "--no-verify")
    assert "Checked" in tensmith.succeed("convert", source, "-o", output, "--sparse")
    assert sparse_ranks(output) == ranks
    assert output.stat().st_size < dense.stat().st_size
    expected, found = (results["y"] for results in litert.run_each([(dense, feed), (output, feed)]))
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(
    ("mode", "run", "ranks", "tolerance"),
    [
        ("sparse", 1, [2, 4], 1e-5),
        ("sparse", 4, [2, 4], 1e-5),
        ("f16", 1, [2, 4], 1e-5),
        ("dynamic", 16, [2], 0.02),
        ("int8", 16, [2, 4], 0.02),
        ("int8", 1, [2, 4], 0.02),
        ("16x8", 1, [2, 4], 0),
    ],
)
def test_pruned_weights_lose_their_zeros(mode, run, ranks, tolerance, tmp_path, output):
    assert_only_smaller(by_tensorflow(layers(run), mode, tmp_path / "source.tflite"), output, ranks, tolerance)


def test_weights_in_a_loop_a_transposed_convolution_and_a_table(tmp_path, output):
    def function(x):
        def step(turn, y):
            return turn + 1, y + tf.nn.conv2d(y, pruned(3, 3, 16, 16, axis=2, run=1), 1, "SAME")

        y = tf.while_loop(lambda turn, y: (turn < 3) & (tf.reduce_max(y) < 1e9), step, (0, x))[1]
        y = tf.nn.conv2d_transpose(y, pruned(3, 3, 32, 16, axis=3, run=1), [*SHAPE[:3], 32], 1)
        return y + tf.gather(pruned(32, 32, axis=1, run=1), tf.argmax(x, -1))

    assert_only_smaller(by_tensorflow(function, "sparse", tmp_path / "float.tflite"), output, [4, 4], 1e-5)
    assert_only_smaller(by_tensorflow(function, "f16", tmp_path / "f16.tflite"), output, [4], 1e-5)


@pytest.mark.parametrize("sizes", [SHAPE, (None, None, None, 16)])
def test_float16_weights_in_every_form_of_product(sizes, tmp_path, output):
    def function(x):
        y = tf.nn.conv2d(x, pruned(3, 3, 8, 64, axis=2, run=1), 1, "SAME", dilations=2)
        y = tf.gather(y, tf.where(tf.reduce_max(x, (1, 2, 3)) > 0)[:, 0])
        y = tf.nn.depthwise_conv2d(y, pruned(5, 5, 64, 2, axis=2, run=1), [1, 2, 2, 1], "SAME")
        y = tf.clip_by_value(y @ pruned(128, 32, axis=0, run=1), -1, 1)
        return y[:, None, None] @ pruned(32, 64, axis=0, run=1)

    assert_only_smaller(by_tensorflow(function, "f16", tmp_path / "f16.tflite", sizes), output, [2, 2, 4, 4], 1e-5)


def test_it_is_refused_where_it_would_do_nothing(output):
    assert "prune" in tensmith.refuse(tensmith.DIGITS, output, "--sparse")
    assert "which release" in tensmith.refuse(tensmith.DIGITS, output, "--sparse", "--max-runtime-version", "2.9")
