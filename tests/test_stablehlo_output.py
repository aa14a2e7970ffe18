"""Models that are written as StableHLO, in float and quantized, in the real XLA."""

import jax
import numpy as np
import pytest
import tensorflow as tf

from harness import jax_forms, litert, tensmith, xla
from harness.compare import assert_agree, sqnr
from jax_models import functions
from jax_models.twins import MODELS, cnn

IMAGES, IDS = functions.IMAGES, np.int32([[3, 0, 1], [2, 2, 0]])


@pytest.fixture
def text(tmp_path):
    return tmp_path / "model.mlir"


def numbered(arrays):
    return [dict(enumerate(arrays))]


def layers(x, ids):
    """The ops that LiteRT has and that JAX never writes."""
    rows, whole = x[0, 0], tf.cast(x * 9, tf.int32)
    return [
        *(f(x) for f in (tf.nn.log_softmax, tf.nn.elu, tf.nn.leaky_relu, tf.nn.gelu, tf.nn.lrn, tf.math.erf)),
        *(tf.image.resize(x, (10, 5), method) for method in ("bilinear", "nearest")),
        *(tf.pad(x, [[0, 0], [2, 1], [0, 3], [0, 0]], mode) for mode in ("REFLECT", "SYMMETRIC")),
        *(tf.cumsum(x, 1, exclusive, reverse) for exclusive, reverse in ((True, False), (True, True))),
        tf.nn.avg_pool2d(x, 3, 2, "SAME"),
        tf.nn.conv2d_transpose(x, functions.KERNEL.swapaxes(2, 3), (2, 14, 15, 6), 2),
        tf.nn.depth_to_space(x, 2),
        tf.nn.space_to_depth(x[:, 1:], 2),
        tf.tile(rows, (2, 3)),
        x[:, ids[0, 0] - 5, ::-2],
        tf.gather(x, ids, axis=2, batch_dims=1),
        tf.gather_nd(x, ids[:, 1:] // 2),
        tf.one_hot(ids, 3, axis=1),
        tf.reverse_sequence(x, ids[:, 0], seq_axis=2),
        tf.math.unsorted_segment_max(rows[:3], ids[1], 4),
        tf.linalg.set_diag(rows, rows[0]),
        tf.stack(tf.unstack(x, axis=3)[::-1], 1),
        tf.quantization.fake_quant_with_min_max_args(x, -1, 1),
        tf.argmin(x, 2),
        whole // -4 + whole % 3,
    ]


def test_tensorflow_ops(tmp_path, text):
    module = tf.Module()
    module.call = tf.function(layers, input_signature=[tf.TensorSpec(IMAGES.shape), tf.TensorSpec(IDS.shape, tf.int32)])
    tf.saved_model.save(module, str(tmp_path / "saved"), signatures=module.call)
    tensmith.succeed("convert", tmp_path / "saved", "-o", text)
    assert_agree(numbered(xla.run(text, [IMAGES, IDS])), numbered(module.call(IMAGES, IDS)))


@pytest.mark.parametrize("name", functions.BATCHED | functions.FIXED)
def test_jax_function(name, tmp_path, text):
    function, *arrays = (functions.BATCHED | functions.FIXED)[name]
    tensmith.succeed("convert", jax_forms.save(function, arrays, "export", tmp_path), "-o", text)
    assert_agree(numbered(xla.run(text, arrays)), numbered(jax.tree.leaves(jax.jit(function)(*arrays))))


@pytest.mark.parametrize("name", MODELS)
def test_keras_model(name, tmp_path, text):
    model = MODELS[name]()
    twin, array = model.keras(), model.draw(np.random.default_rng(0))
    twin.save(tmp_path / "twin.keras")
    tensmith.succeed("convert", tmp_path / "twin.keras", "-o", text)
    assert_agree(numbered(xla.run(text, [array])), numbered([twin(array)]))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A model's export, samples to calibrate on, and an input with its result."""
    folder, model, random = tmp_path_factory.mktemp("small"), cnn(size=16, width=16), np.random.default_rng(0)
    np.save(folder / "samples.npy", np.stack([model.draw(random) for _ in range(32)]))
    array = model.draw(random)
    source = jax_forms.save(model.function, [array], "export", folder)
    return source, ["--calibration", folder / "samples.npy"], array, numbered([model.function(array)])


def test_static_range_goes_out_and_comes_back(small, tmp_path, text, output):
    source, calibration, array, expected = small
    tensmith.succeed("convert", source, "-o", text, "--quantize", "int8", *calibration)
    convolutions = [line for line in text.read_text().splitlines() if "stablehlo.convolution" in line]
    assert len(convolutions) == 5
    assert all("<i8<-127:127>:f32:" in line and "!quant.uniform<i32:f32:3, {" in line for line in convolutions)
    in_xla = numbered(xla.run(text, [array]))
    assert sqnr(in_xla, expected) > 25

    (tmp_path / "bytecode").write_bytes(xla.bytecode(text))
    report = tensmith.report("convert", tmp_path / "bytecode", "-o", output, "--quantize", "int8")
    tensmith.succeed("convert", text, "-o", tmp_path / "again.tflite", "--quantize", "int8")
    assert (tmp_path / "again.tflite").read_bytes() == output.read_bytes()
    assert report["bytes"] < source.stat().st_size / 1.5
    assert sqnr(numbered(litert.run(output, [{"image": array}])[0].values()), in_xla) > 30


@pytest.mark.parametrize(("mode", "stored", "least_db"), [("dynamic", "<i8<-127:127>:f32:3", 35), ("f16", "xf16>", 60)])
def test_weights_only(mode, stored, least_db, small, text, output):
    source, _, array, expected = small
    tensmith.succeed("convert", source, "-o", text, "--quantize", mode)
    assert stored in text.read_text()
    assert "uniform_quantize" not in text.read_text()
    in_xla = numbered(xla.run(text, [array]))
    assert sqnr(in_xla, expected) > least_db

    tensmith.succeed("convert", text, "-o", output)
    assert_agree(numbered(litert.run(output, [{"image": array}])[0].values()), in_xla)


def test_quantized_tflite_file(small, text, output):
    source, calibration, array, _ = small
    tensmith.succeed("convert", source, "-o", output, "--quantize", "int8", *calibration)
    tensmith.succeed("convert", output, "-o", text)
    assert sqnr(numbered(xla.run(text, [array])), numbered(litert.run(output, [{"image": array}])[0].values())) > 30


def test_what_xla_lacks_is_refused(tmp_path, text):
    module = tf.Module()
    module.call = tf.function(lambda x: tf.unique(x, name="distinct")[1], input_signature=[tf.TensorSpec([5])])
    tf.saved_model.save(module, str(tmp_path / "saved"), signatures=module.call)
    assert "tfl.unique: XLA has no such op\n    at distinct" in tensmith.refuse(tmp_path / "saved", text)
    assert "--input-shape" in tensmith.refuse(tensmith.DIGITS, text)
    assert "`--sparse` applies only to a .tflite file" in tensmith.refuse(tensmith.DIGITS, text, "--sparse")
