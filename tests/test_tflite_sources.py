"""Files of TensorFlow's own converter as sources: converted again, and run, beside LiteRT."""

import copy
from collections import Counter

import flatbuffers
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from harness import litert, tensmith

SHAPE = (2, 8, 8, 16)


def weights(*shape):
    return (np.random.default_rng(shape).normal(size=shape) / np.sqrt(np.prod(shape) / shape[-1])).astype(np.float32)


def convolutions(x):
    y = tf.nn.relu6(tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), weights(3, 3, 16, 16), 1, "VALID") + 0.1)
    y = x - tf.nn.depthwise_conv2d(y, weights(3, 3, 16, 1) * 4, [1, 1, 1, 1], "SAME")
    y = tf.nn.avg_pool2d(tf.concat([y * tf.sigmoid(x), x], -1), 2, 2, "SAME")
    return tf.nn.conv2d_transpose(y, weights(2, 2, 8, 32), [2, 8, 8, 8], 2)


def products(x):
    rows = tf.nn.relu(tf.reshape(x, [-1, 64]) @ weights(64, 32) + weights(32))
    rows = tf.reshape(rows, [2, 16, 32])
    return tf.reduce_mean(tf.matmul(rows, rows, transpose_b=True), 1) / 8


def samples(count, shape=SHAPE):
    return np.random.default_rng(count).normal(size=(count, *shape)).astype(np.float32)


def by_tensorflow(function, mode, path, shape=SHAPE):
    root = tf.Module()
    root.serve = tf.function(lambda x: {"y": function(x)}, input_signature=[tf.TensorSpec(shape)], autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([root.serve.get_concrete_function()], root)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if mode == "f16":
        converter.target_spec.supported_types = [tf.float16]
    elif mode == "sparse":
        converter.optimizations = [tf.lite.Optimize.EXPERIMENTAL_SPARSITY]
    elif mode != "dynamic":
        converter.representative_dataset = lambda: ([sample] for sample in samples(8))
    if mode == "16x8":
        converter.target_spec.supported_ops = [
            tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        ]
    elif mode == "uint8 edges":
        converter.inference_input_type = converter.inference_output_type = tf.uint8
    elif mode == "per tensor":
        converter._experimental_disable_per_channel = True
    path.write_bytes(converter.convert())
    return path


def load(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes())


def store(root, path):
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


def operators(path):
    """How many operators of each code and result type the first subgraph has."""
    root = load(path)
    graph = root.subgraphs[0]
    return Counter(
        (root.operatorCodes[op.opcodeIndex].builtinCode, graph.tensors[op.outputs[0]].type) for op in graph.operators
    )


def assert_carried_over(source, output, x, tolerance):
    """The new file gives the very results of the old, and tensmith's runtime does within a share of their peak."""
    assert "Checked" in tensmith.succeed("convert", source, "-o", output)
    assert operators(output) == operators(source)
    expected, found = (results["y"] for results in litert.run_each([(source, {"x": x}), (output, {"x": x})]))
    np.testing.assert_array_equal(found, expected, strict=True)
    ran = tensmith.run(source, [{"x": x}], output.parent)[0]["y"]
    assert ran.dtype == expected.dtype
    np.testing.assert_allclose(ran.astype(float), expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("function", [convolutions, products])
@pytest.mark.parametrize(
    ("mode", "tolerance"),
    # XNNPACK rounds integers otherwise than the reference kernels, and a dynamic convolution's input too.
    [("f16", 1e-5), ("dynamic", 0.02), ("int8", 0.03), ("per tensor", 0.03), ("uint8 edges", 0.03), ("16x8", 1e-3)],
)
def test_a_quantized_file_keeps_its_operators_and_results(function, mode, tolerance, tmp_path, output):
    source, x = by_tensorflow(function, mode, tmp_path / "source.tflite"), samples(1)[0]
    assert_carried_over(source, output, (x * 30 + 128).astype(np.uint8) if mode == "uint8 edges" else x, tolerance)
    assert output.stat().st_size <= source.stat().st_size


@pytest.mark.parametrize("mode", ["dynamic", "int8"])
def test_a_quantized_lstm_keeps_its_inner_scales(mode, tmp_path, output):
    keras.utils.set_random_seed(0)
    layer, shape = keras.layers.LSTM(32, return_sequences=True), (1, 5, 32)
    model = keras.Sequential([keras.Input(batch_shape=shape, name="x"), layer, keras.layers.Layer(name="y")])
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if mode == "int8":
        converter.representative_dataset = lambda: ([sample] for sample in samples(8, shape))
    source = tmp_path / "source.tflite"
    source.write_bytes(converter.convert())
    assert_carried_over(source, output, samples(1, shape)[0], 1e-3)


def test_a_composite_keeps_its_name_attributes_and_decomposition(tmp_path, output):
    source = by_tensorflow(products, "f16", tmp_path / "source.tflite")
    root = load(source)
    root.subgraphs.append(copy.deepcopy(root.subgraphs[0]))
    code, options = schema.OperatorCodeT(), schema.StableHLOCompositeOptionsT()
    code.builtinCode, code.deprecatedBuiltinCode = schema.BuiltinOperator.STABLEHLO_COMPOSITE, 127
    options.name, options.decompositionSubgraphIndex, options.version = "test.products", 1, 3
    options.compositeAttributes = list(flexbuffers.Dumps({"scale": 0.5}))
    graph, op = root.subgraphs[0], schema.OperatorT()
    op.opcodeIndex, op.inputs, op.outputs = len(root.operatorCodes), graph.inputs, graph.outputs
    op.builtinOptions2Type, op.builtinOptions2 = schema.BuiltinOptions2.StableHLOCompositeOptions, options
    root.operatorCodes.append(code)
    graph.operators = [op]
    store(root, source)

    assert_carried_over(source, output, samples(1)[0], 1e-5)
    kept = load(output).subgraphs[0].operators[0].builtinOptions2
    assert (kept.name, kept.version) == (b"test.products", 3)
    assert flexbuffers.Loads(kept.compositeAttributes.tobytes()) == {"scale": 0.5}


@pytest.mark.parametrize("block", [1, 4])
def test_sparse_weights_are_spelt_out(block, tmp_path, output):
    def function(x):
        kept = np.repeat(weights(64 // block, 32) > 0.9 / np.sqrt(64 // block), block, axis=0)
        rows = tf.reshape(x, [-1, 64]) @ (weights(64, 32) * kept)
        return tf.nn.conv2d(tf.reshape(rows, [1, 4, 4, 64]), (weights(64, 32) * kept)[None, None], 1, "SAME")

    source, feeds = by_tensorflow(function, "sparse", tmp_path / "source.tflite"), [{"x": samples(1)[0]}]
    assert any(tensor.sparsity for tensor in load(source).subgraphs[0].tensors)
    assert "Checked" in tensmith.succeed("convert", source, "-o", output)
    np.testing.assert_allclose(litert.run(output, feeds)[0]["y"], function(feeds[0]["x"]), atol=1e-5)


def test_a_composite_that_gives_a_tensor_twice(tmp_path, output):
    (tmp_path / "twice.mlir").write_text(
        """func.func @main(%x: T) -> (T, T) {
          %0:2 = "tfl.composite"(%x) <{name = "test.twice", composite_attributes = "\\00\\00\\01\\00\\00$\\01"}> ({
          ^bb0(%y: T):
            %1 = "tfl.tanh"(%y) : (T) -> T
            "tfl.yield"(%1, %1) : (T, T) -> ()
          }) : (T) -> (T, T)
          return %0#0, %0#1 : T, T
        }""".replace("T", "tensor<4xf32>")
    )
    [name] = tensmith.report("convert", tmp_path / "twice.mlir", "-o", output)["model"]["signatures"][0]["inputs"]
    x = np.float32([-1, 0, 1, 2])
    for [results] in litert.run_both_ways(output, [{name["name"]: x}]):
        np.testing.assert_allclose(list(results.values()), [np.tanh(x)] * 2, atol=1e-6)
