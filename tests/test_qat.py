"""Models from quantization-aware training: their ranges are kept exactly, with no calibration."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from ai_edge_litert import schema_py_generated as schema

from harness import litert, tensmith
from test_tflite_sources import load

with pytest.MonkeyPatch.context() as patch:
    # Importing it tells TensorFlow to use Keras 2, which other tests must not inherit.
    patch.setenv("TF_USE_LEGACY_KERAS", "1")
    import tensorflow_model_optimization as tfmot

qat, layers = tfmot.quantization.keras, keras.layers
SHAPE = (8, 8, 8, 3)
X = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
PRODUCTS = {
    schema.BuiltinOperator.CONV_2D,
    schema.BuiltinOperator.DEPTHWISE_CONV_2D,
    schema.BuiltinOperator.FULLY_CONNECTED,
}


def network():
    x = keras.Input(batch_shape=SHAPE, name="x")
    y = layers.ReLU(6)(layers.BatchNormalization(momentum=0.5)(layers.Conv2D(8, 3, padding="same", use_bias=False)(x)))
    y = layers.Add()([y, layers.DepthwiseConv2D(3, padding="same")(y)])
    y = layers.Conv2D(6, 3, 2, activation="relu")(layers.MaxPooling2D()(y))
    return keras.Model(x, layers.Dense(10)(layers.Dense(16, activation="relu")(layers.Flatten()(y))))


def trained(folder, scheme):
    keras.utils.set_random_seed(0)
    model = qat.quantize_apply(qat.quantize_annotate_model(network()), scheme)
    for variable in model.weights:
        if variable.name.endswith("/bias:0"):
            variable.assign(np.random.normal(0, 0.1, variable.shape))
        elif variable.name.endswith(("_min:0", "_max:0")):
            # They start at 6 either way, and would take thousands of steps to differ.
            variable.assign(variable * np.random.uniform(0.2, 0.5, variable.shape))
    for _ in range(3):
        model(X, training=True)
    root = tf.Module()
    root.model = model
    root.serve = tf.function(lambda x: {"y": model(x)}, input_signature=[tf.TensorSpec(SHAPE)], autograph=False)
    tf.saved_model.save(root, str(folder), signatures=root.serve)
    return model


def grid(low, high, bits, narrow=False):
    """The step of a fake quantization, and how many steps its least level lies below zero."""
    low, high = np.float32(low), np.float32(high)
    scale = (high - low) / np.float32(2**bits - 1 - narrow)
    return scale, np.clip(np.round(-low / scale), 0, 2**bits - 1 - narrow)


def ranges(model, of_weights):
    values = {variable.name: variable.numpy() for variable in model.weights}
    lows = [name for name in values if name.endswith("_min:0") and ("kernel" in name) == of_weights]
    return [(values[name], values[name.replace("_min:0", "_max:0")]) for name in lows]


def products(path):
    """The input, the weights and the output of each convolution and fully-connected op."""
    root = load(path)
    graph = root.subgraphs[0]
    ops = [op for op in graph.operators if root.operatorCodes[op.opcodeIndex].builtinCode in PRODUCTS]
    return [[graph.tensors[index] for index in (*op.inputs[:2], *op.outputs)] for op in ops]


SCHEMES = {
    "per channel": (qat.default_8bit.Default8BitQuantizeScheme(), 8, 8),
    "per tensor": (qat.default_8bit.Default8BitQuantizeScheme(disable_per_axis=True), 8, 8),
    "4-bit weights": (qat.experimental.default_n_bit.DefaultNBitQuantizeScheme(num_bits_weight=4), 4, 8),
    "6 bits": (qat.experimental.default_n_bit.DefaultNBitQuantizeScheme(False, 6, 6), 6, 6),
}


def assert_ranges_kept(model, output, weight_bits, activation_bits):
    ops = products(output)
    assert [tensor.type for x, _, y in ops for tensor in (x, y)] == [schema.TensorType.INT8] * 10
    grids = [grid(low, high, activation_bits) for low, high in ranges(model, of_weights=False)]
    for x, _, y in ops:
        for kept in (x.quantization, y.quantization):
            assert (kept.scale[0], kept.zeroPoint[0] + 128) in grids

    # The first layer's steps have its batch norm folded in.
    for (low, high), (_, weights, _) in zip(ranges(model, of_weights=True)[1:], ops[1:], strict=True):
        steps = grid(low, high, weight_bits, narrow=True)[0]
        np.testing.assert_allclose(weights.quantization.scale, steps, rtol=1e-6)
        assert not weights.quantization.zeroPoint.any()

    expected, found = model(X).numpy(), litert.run(output, [{"x": X}])[0]["y"]
    steps = np.abs(found - expected) / ops[-1][2].quantization.scale
    assert np.ptp(expected) > 10 * ops[-1][2].quantization.scale[0]
    assert steps.max() < 2.01
    assert steps.mean() < 0.5


@pytest.mark.parametrize("name", SCHEMES)
def test_trained_ranges_are_kept_with_calibration_or_without(name, tmp_path, output):
    scheme, *bits = SCHEMES[name]
    model = trained(tmp_path / "model", scheme)
    np.save(tmp_path / "other.npy", X * 0.3)
    for flags in ([], ["--calibration", tmp_path / "other.npy"]):
        tensmith.succeed("convert", tmp_path / "model", "-o", output, "--quantize", "int8", *flags)
        assert_ranges_kept(model, output, *bits)


@pytest.mark.parametrize("bits", [2, 4, 7, 8])
@pytest.mark.parametrize("narrow", [False, True])
def test_the_levels_of_any_width_and_range_are_tensorflows(bits, narrow, tmp_path, output):
    kernel = np.random.default_rng(1).normal(size=(24, 5)).astype(np.float32)
    top = np.abs(kernel).max(0) * 0.8

    def function(x):
        x = tf.quantization.fake_quant_with_min_max_vars(x, -1.3, 2.1, bits, narrow)
        weights = tf.quantization.fake_quant_with_min_max_vars_per_channel(kernel, -top, top, bits, narrow_range=True)
        return {
            "x": x,
            "y": tf.quantization.fake_quant_with_min_max_args(
                tf.reshape(x, [-1, 24]) @ weights, -7.7, 6.9, bits, narrow
            ),
        }

    root = tf.Module()
    root.serve = tf.function(function, input_signature=[tf.TensorSpec(SHAPE)], autograph=False)
    tf.saved_model.save(root, str(tmp_path / "model"), signatures=root.serve)
    tensmith.succeed("convert", tmp_path / "model", "-o", output, "--quantize", "int8")
    (operands,) = products(output)
    assert all(tensor.type != schema.TensorType.FLOAT32 for tensor in operands)
    expected, found = function(X), litert.run(output, [{"x": X}])[0]
    np.testing.assert_allclose(found["x"], expected["x"], atol=1e-6)
    # A sum within rounding of a tie may go either way.
    assert np.isclose(found["y"], expected["y"], atol=1e-6).mean() > 0.995
