"""`tensmith compare`, on files of TensorFlow's own converter, against what LiteRT gives."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from harness import litert, tensmith
from harness.tensmith import DIGITS, DIGITS_INPUTS
from test_tflite_sources import load, samples, store

IMAGES = np.load(DIGITS_INPUTS)["image"]


def quantized_digits(path, edges=tf.float32):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(DIGITS))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in IMAGES)
    converter.inference_input_type = converter.inference_output_type = edges
    path.write_bytes(converter.convert())
    return path


def compare(reference, other):
    return tensmith.report("compare", reference, other, "--inputs", DIGITS_INPUTS)["signatures"][0]


@pytest.fixture
def floats(tmp_path):
    tensmith.succeed("convert", DIGITS, "-o", tmp_path / "float.tflite")
    return tmp_path / "float.tflite"


@pytest.mark.parametrize("edges", [tf.float32, tf.int8, tf.uint8])
def test_the_error_of_an_output_is_what_litert_gives(edges, floats, tmp_path, output):
    runs = [(model, {"image": IMAGES}) for model in (floats, quantized_digits(output))]
    expected, found = (next(iter(results.values())) for results in litert.run_each(runs))
    report = compare(DIGITS, quantized_digits(tmp_path / "edges.tflite", edges))
    (measured,) = report["outputs"]
    assert report["calls"] == len(IMAGES)
    assert measured["sqnr"] == pytest.approx(
        10 * np.log10(np.sum(expected**2) / np.sum((expected - found) ** 2)), abs=1
    )
    assert measured["top1"] == np.mean(expected.argmax(1) == found.argmax(1))
    assert report["layers"][-1]["accumulated_sqnr"] == pytest.approx(measured["sqnr"], abs=0.01)


def test_a_float_file_has_no_layer_at_fault(floats):
    layers = compare(DIGITS, floats)["layers"]
    assert len(layers) > 2
    assert all(layer["accumulated_sqnr"] > 100 and not layer["worst"] for layer in layers)


def test_the_layer_whose_weights_were_damaged_is_marked(floats, output):
    root = load(floats)
    graph = root.subgraphs[0]
    op = [op for op in graph.operators if len(op.inputs) == 3 and len(graph.tensors[op.inputs[1]].shape) == 4][-1]
    weights = root.buffers[graph.tensors[op.inputs[1]].buffer]
    weights.data = np.sign(weights.data.view(np.float32)).view(np.uint8)
    store(root, output)
    damaged = graph.tensors[op.outputs[0]].name.decode()
    layers = compare(DIGITS, output)["layers"]
    assert [layer["layer"] for layer in layers if layer["worst"]] == [damaged]
    assert layers[-1]["own_sqnr"] > 100 > 20 > layers[-1]["accumulated_sqnr"]
    (line,) = (line for line in tensmith.succeed("compare", DIGITS, output).splitlines() if "worst" in line)
    assert line.startswith(damaged)


def test_equalized_channels_and_fused_products_are_not_blamed(tmp_path, output):
    keras.utils.set_random_seed(0)
    x = keras.Input((6, 6, 16), batch_size=1, name="x")
    first, second = keras.layers.Conv2D(16, 1, activation="relu"), keras.layers.Conv2D(16, 3)
    y, sizes = keras.layers.Reshape((16, 16))(second(first(x))), np.geomspace(0.01, 1, 16, dtype=np.float32)
    first.kernel.assign(first.kernel * sizes)
    second.kernel.assign(second.kernel / sizes[:, None])
    model = keras.Model(x, keras.layers.MultiHeadAttention(2, 8, bias_initializer="uniform")(y, y))
    model.export(str(source := tmp_path / "model"), verbose=False)
    np.save(data := tmp_path / "x.npy", samples(20, (6, 6, 16)))
    tensmith.succeed("convert", source, "-o", output, "--quantize", "int8", "--calibration", data)
    layers = tensmith.report("compare", source, output, "--inputs", data)["signatures"][0]["layers"]
    assert any(layer["rescaled"] for layer in layers)
    assert min(layer["own_sqnr"] for layer in layers) > 20


def test_models_that_take_other_inputs_are_refused(tmp_path):
    (tmp_path / "other.mlir").write_text(
        "func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> { return %x : tensor<3xf32> }"
    )
    assert "second model" in tensmith.execute(["compare", DIGITS, tmp_path / "other.mlir"], 1).stderr


def test_a_drawn_input_fits_a_model_whose_batch_is_fixed(output):
    tensmith.succeed("convert", tensmith.DIGITS, "-o", output, "--input-shape", "image=5,20,20,1")
    assert tensmith.report("compare", tensmith.DIGITS, output)["signatures"][0]["outputs"][0]["sqnr"] > 100
