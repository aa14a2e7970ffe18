"""The modes of quantization and their options, checked in the real LiteRT."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from harness import litert, tensmith
from harness.compare import sqnr
from harness.quantized import TYPES, Subject, matrix, normal


def image():
    """Smooth, as photographs are."""
    return {"image": tf.image.resize(normal(1, 6, 6, 3), (16, 16)).numpy() + 0.5}


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    np.random.seed(1)
    first, second, depthwise, head = (
        matrix(3, 3, 3, 32),
        matrix(3, 3, 32, 64),
        normal(3, 3, 64, 1) / 3,
        matrix(1024, 40),
    )

    def classify(x):
        x = tf.nn.relu(tf.nn.conv2d(x, first, 2, "SAME", name="stem") + 0.1)
        x = tf.nn.relu6(tf.nn.conv2d(x, second, 2, "SAME", name="body") - 0.1)
        x = x + tf.nn.depthwise_conv2d(x, depthwise, [1] * 4, "SAME")
        return tf.matmul(tf.reshape(x, [1, -1]), head, name="head")

    return Subject(tmp_path_factory.mktemp("cnn"), classify, image, samples=128)


@pytest.mark.parametrize(
    ("mode", "least_db", "share", "input_type", "weight_type"),
    [
        ("f16", 60, 0.53, "FLOAT32", "FLOAT32"),
        ("dynamic", 34, 0.30, "FLOAT32", "INT8"),
        ("int4", 14, 0.18, "FLOAT32", "INT4"),
        ("int8", 28, 0.30, "INT8", "INT8"),
        ("16x8", 41, 0.31, "INT16", "INT8"),
    ],
)
def test_each_mode_is_accurate_small_and_in_its_types(cnn, mode, least_db, share, input_type, weight_type):
    whole = tensmith.report("convert", cnn.model, "-o", cnn.file)["bytes"]
    report = cnn.quantize(mode)
    assert report["bytes"] < share * whole
    assert (cnn.types("FULLY_CONNECTED"), cnn.types("FULLY_CONNECTED", 1)) == ({input_type}, {weight_type})
    assert report["quantization"]["wider"] == []
    assert cnn.sqnr() > least_db


def test_int8_beats_tensorflow_and_high_effort_beats_that(cnn):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(cnn.model))
    converter.optimizations, converter.representative_dataset = [tf.lite.Optimize.DEFAULT], lambda: iter(cnn.samples)
    cnn.file.write_bytes(converter.convert())
    theirs = cnn.sqnr()
    cnn.quantize("int8")
    assert cnn.sqnr() > theirs + 0.5
    cnn.quantize("16x8")
    normal_effort = cnn.sqnr()
    (checked,) = cnn.quantize("16x8", "--effort", "high")["verification"]["functions"]
    assert checked["inputs"] == "set_aside"
    assert cnn.sqnr() > normal_effort + 1


def test_the_printed_accuracy_is_what_litert_gives(cnn, tmp_path):
    np.savez(tmp_path / "check.npz", image=np.stack([feed["image"] for feed in cnn.feeds]))
    (checked,) = cnn.quantize("int8", "--check-inputs", tmp_path / "check.npz")["verification"]["functions"]
    results = litert.run(cnn.file, cnn.feeds)
    agreeing = np.mean(
        [have["y0"].argmax() == want["y0"].argmax() for have, want in zip(results, cnn.expected, strict=True)]
    )
    assert checked["outputs"][0]["sqnr_db"] == pytest.approx(sqnr(results, cnn.expected), abs=0.5)
    assert checked["outputs"][0]["top1_agreement"] == pytest.approx(agreeing, abs=0.07)
    assert "y0: SQNR 3" in tensmith.succeed("convert", cnn.model, "-o", cnn.file, *cnn.flags("int8"))


@pytest.mark.parametrize("mode", ["int8", "16x8"])
@pytest.mark.parametrize("edge", ["int8", "uint8", "int16"])
def test_edges_take_the_type_asked_for(cnn, mode, edge):
    cnn.quantize(mode, "--io-type", edge, "--integer-only")
    interpreter = Interpreter(model_path=str(cnn.file))
    (given,), (taken,) = interpreter.get_input_details(), interpreter.get_output_details()
    assert given["dtype"] == taken["dtype"] == np.dtype(edge)
    assert all(TYPES[result.type] != "FLOAT32" for *_, results in cnn.operators() for result in results)
    (scale, zero), limits = given["quantization"], np.iinfo(edge)
    feeds = [
        {"image": np.round(f["image"] / scale + zero).clip(limits.min, limits.max).astype(edge)} for f in cnn.feeds
    ]
    scale, zero = taken["quantization"]
    results = [{"y0": (np.float32(result["y0"]) - zero) * scale} for result in litert.run(cnn.file, feeds)]
    assert sqnr(results, cnn.expected) > 28


def test_inputs_and_outputs_can_differ_in_type(cnn):
    (signature,) = cnn.quantize("int8", "--input-type", "uint8")["model"]["signatures"]
    assert (signature["inputs"][0]["dtype"], signature["outputs"][0]["dtype"]) == ("uint8", "float32")


def test_weights_can_have_one_scale(cnn):
    cnn.quantize("int8", "--per-tensor")
    products = [operands for name, operands, _ in cnn.operators() if "CONV" in name or name == "FULLY_CONNECTED"]
    assert [len(operands[1].quantization.scale) for operands in products] == [1] * 4
    assert cnn.sqnr() > 27


def test_biases_can_be_int32_in_16x8(cnn):
    (note,) = cnn.quantize("16x8", "--int32-bias")["quantization"]["notes"]
    assert cnn.types("CONV_2D", 2) == cnn.types("FULLY_CONNECTED", 2) == {"INT32"}
    assert cnn.types("DEPTHWISE_CONV_2D", 2) == {"INT64"}
    assert "Depthwise" in note
    assert cnn.sqnr() > 41


def test_blocks_make_int4_more_accurate(tmp_path):
    np.random.seed(2)
    table, weights = normal(50, 256), matrix(256, 64) * np.repeat(np.float32([4, 1, 1, 1]), 64)[:, None] ** 2
    table[:, :64] /= 16

    def draw():
        return {"ids": np.random.randint(0, 50, (2, 5), np.int32)}

    subject = Subject(tmp_path, lambda ids: tf.gather(table, ids) @ weights, draw)
    subject.quantize("int4")
    by_channel = subject.sqnr()
    subject.quantize("int4", "--block-size", 32)
    assert subject.types("EMBEDDING_LOOKUP", 1) == subject.types("FULLY_CONNECTED", 1) == {"INT4"}
    assert subject.sqnr() > max(by_channel + 6, 15)


def test_an_older_runtime_gets_forms_that_it_has(cnn):
    cnn.quantize("dynamic", "--max-runtime-version", "2.9")
    ((_, (_, weights, _), _),) = cnn.operators("FULLY_CONNECTED")
    assert len(weights.quantization.scale) == 1
    assert cnn.sqnr() > 33


def test_the_file_does_not_depend_on_the_number_of_threads(cnn, monkeypatch):
    files = set()
    for threads in "135":
        monkeypatch.setenv("RAYON_NUM_THREADS", threads)
        cnn.quantize("int8", "--effort", "high")
        files.add(cnn.file.read_bytes())
    assert len(files) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--quantize", "int8"], "give typical inputs with `--calibration`"),
        (["--calibration", "DATA"], "only with `--quantize`"),
        (["--quantize", "dynamic", "--io-type", "int8"], "--io-type applies only"),
        (["--quantize", "f16", "--per-tensor"], "--per-tensor applies only"),
        (["--quantize", "dynamic", "--integer-only"], "--integer-only applies only"),
        (["--quantize", "int8", "--int32-bias", "--calibration", "DATA"], "--int32-bias applies only"),
        (["--quantize", "dynamic", "--block-size", "32"], "--block-size applies only"),
        (["--quantize", "int4", "--block-size", "20"], "multiple of 32"),
        (["--quantize", "dynamic", "--effort", "high"], "give `--calibration`"),
        (["--quantize", "dynamic", "--min-sqnr", "30"], "--min-sqnr applies only"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(cnn, output, flags, message):
    assert message in tensmith.refuse(cnn.model, output, *(cnn.data if flag == "DATA" else flag for flag in flags))


def test_a_quantized_source_is_refused(cnn, output):
    cnn.quantize("dynamic")
    assert "quantized already" in tensmith.refuse(cnn.file, output, *cnn.flags("int8"))


def test_a_float16_source_can_be_quantized(cnn, output):
    cnn.quantize("f16")
    tensmith.succeed("convert", cnn.file.rename(output), "-o", cnn.file, *cnn.flags("int8"))
    assert cnn.types("CONV_2D", 1) == {"INT8"}
    assert cnn.sqnr() > 28


@pytest.mark.parametrize(("taps", "padding"), [(3, "SAME"), (3, "VALID"), (4, "SAME"), (7, "SAME"), (7, "VALID")])
def test_reading_pixels_in_pairs_changes_no_result(tmp_path, taps, padding):
    kernel = matrix(taps, taps, 3, 8)
    subject = Subject(
        tmp_path, lambda x: tf.nn.conv2d(x, kernel, 2, padding), lambda: {"x": normal(1, 9, 128, 3) + 1}, 4
    )
    subject.quantize("int8", "--integer-only")
    plain = litert.run(subject.file, subject.feeds)
    subject.quantize("int8")
    ((_, (_, weights, _), _),) = subject.operators("CONV_2D")
    assert weights.shape[3] == 6
    assert sqnr(litert.run(subject.file, subject.feeds), plain) == np.inf
