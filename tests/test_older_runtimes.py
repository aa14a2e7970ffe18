"""Files for runtimes and accelerators that lack some of today's ops."""

import numpy as np
import pytest
import tensorflow as tf

from harness import cases, litert, tensmith
from harness.compare import assert_agree

FOLDERS = cases.discover()


def convert(name, output, *flags):
    """The ops of a case's file, which must agree with TensorFlow."""
    case = cases.load(FOLDERS[name])
    report = tensmith.report("convert", case.model, "-o", output, *flags)
    assert_agree(litert.run(output, case.feeds), case.expected, case.tolerance)
    return {ops["name"] for ops in report["model"]["ops"]}


@pytest.mark.parametrize(
    ("name", "op", "last_without", "first_with"),
    [
        ("nn_gelu", "tfl.gelu", "2.8.4", "2.9"),
        ("nn_gelu_tanh", "tfl.gelu", "2.8", "2.10"),
        ("nn_hard_swish", "tfl.hard_swish", "1.14", "1.15"),
        ("math_rounding", "tfl.sign", "2.10", "2.11"),
        ("math_batch_matmul", "tfl.batch_matmul", "2.2", "2.3"),
    ],
)
def test_a_later_op_is_decomposed(name, op, last_without, first_with, output):
    assert op not in convert(name, output, "--max-runtime-version", last_without)
    assert op in convert(name, output, "--max-runtime-version", first_with)


def test_a_later_version_of_an_op_is_avoided(output):
    assert convert("nn_deconv_same", output, "--max-runtime-version", "2.13") == {"tfl.transpose_conv"}
    assert convert("nn_deconv_same", output, "--max-runtime-version", "2.12") == {"tfl.transpose_conv", "tfl.relu"}


def test_a_layer_that_needs_more_is_named(output, tmp_path):
    root = tf.Module()
    root.serve = tf.function(lambda x: tf.cumsum(x, name="running"), input_signature=[tf.TensorSpec((4,), np.float32)])
    tf.saved_model.save(root, str(tmp_path / "model"), signatures=root.serve)
    message = tensmith.refuse(tmp_path / "model", output, "--max-runtime-version", "2.3")
    assert "needs 2.4" in message and "at running" in message


@pytest.mark.parametrize("name", ["math_batch_matmul_broadcast", "math_matmul_transposed", "nn_attention"])
def test_batch_matmul_is_unfolded(name, output):
    assert "tfl.batch_matmul" not in convert(name, output, "--unfold-batch-matmul")
