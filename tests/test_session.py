"""Graphs that are built, fed, fetched and exported from Python."""

import numpy as np
import pytest
import tensorflow as tf

import tensmith
from harness import litert
from harness.compare import assert_agree, sqnr
from harness.quantized import matrix, normal
from harness.tensmith import DIGITS, DIGITS_INPUTS
from tensmith import ops

IMAGES = np.load(DIGITS_INPUTS)["image"]


def test_a_built_graph_runs_is_exported_and_quantizes(output):
    np.random.seed(0)
    kernel, bias, weights, images = matrix(3, 3, 2, 8), normal(8), matrix(4, 5), normal(32, 6, 6, 2)
    session = tensmith.Session()
    x = session.input("image", (None, 6, 6, 2))
    filters = kernel.transpose(3, 0, 1, 2)
    hidden = ops.conv_2d(x, filters, bias, padding="same", stride=(2, 2), activation="relu", name="hidden")
    first, second = ops.split(3, hidden, count=2)
    y = ops.softmax(1 + ops.mean(first - 2 * second, [1, 2], keep_dims=False) @ weights, beta=1)
    assert (hidden.shape, y.shape, y.dtype) == ((None, 3, 3, 8), (None, 5), "float32")

    inner = tf.nn.relu(tf.nn.conv2d(images, kernel, 2, "SAME") + bias).numpy()
    expected = {"y": tf.nn.softmax((inner[..., :4] - 2 * inner[..., 4:]).mean((1, 2)) @ weights).numpy()}
    np.testing.assert_allclose(session.run("hidden", {x: images}), inner, atol=1e-5)
    assert_agree([{"y": session.run(y, {"hidden": inner})}], [expected])
    content = session.export([x], {"y": y}, path=output)
    assert_agree(litert.run(output, [{"image": images}]), [expected])
    tensmith.convert(content, output, quantize="int8", calibration=images)
    assert sqnr(litert.run(output, [{"image": images}]), [expected]) > 25


def test_a_variable_is_trained_by_targets_and_exported_as_it_stands(output):
    session = tensmith.Session()
    x, mean = session.input("x", (2,)), session.variable("mean", [0.0, 0.0])
    update = mean.assign(0.5 * (mean.read() + x))
    for _ in range(3):
        session.run([], {x: [8, 16]}, [update])
    centered = x - mean.read()
    assert session.run(centered, {x: [8, 16]}).tolist() == [1, 2]
    session.export([x], {"y": centered}, path=output)
    assert litert.run(output, [{"x": np.float32([0, 0])}])[0]["y"].tolist() == [-7, -14]


@pytest.mark.parametrize("is_converted", [False, True])
def test_any_layer_of_a_model_is_fetched_fed_and_extended(is_converted):
    session = tensmith.Session(tensmith.convert(DIGITS) if is_converted else DIGITS)
    expected = tensmith.run(DIGITS, IMAGES)["probabilities"]
    logits = [own for own in session.tensors.values() if own.shape == (None, 10) and "Softmax" not in own.name][-2]
    found = session.run(logits, {"image": IMAGES})
    np.testing.assert_allclose(tf.nn.softmax(found), expected, atol=1e-6)
    best = ops.arg_max(session["probabilities"], -1, index=np.int32)
    assert session.run(best, {logits: -found}).tolist() == found.argmin(1).tolist()


def test_mistakes_are_named():
    session, other = tensmith.Session(), tensmith.Session()
    x = session.input("x", (2, 3))
    for act, error, message in [
        (lambda: x @ x, ValueError, "cannot add `batch_matmul"),
        (lambda: x + other.constant(1.0), ValueError, "no part of this session"),
        (lambda: session.run(x + 1), ValueError, "needs `x`"),
        (lambda: session.run(x + 1, {x: np.zeros(3)}), ValueError, "input `x`"),
        (lambda: session.run("xx"), KeyError, "Did you mean `x`"),
        (lambda: ops.softmax(x, bata=1.0), TypeError, "bata|beta"),
        (lambda: ops.add(x, x, activation="gelu"), ValueError, "unknown activation"),
        (lambda: session.variable("v", [0.0]).assign([1.0, 2.0]), ValueError, "cannot hold"),
        (lambda: ops.abs(x, name="x"), ValueError, "has a tensor `x` already"),
    ]:
        with pytest.raises(error, match=message):
            act()
