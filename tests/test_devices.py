"""Models for devices, in the real TFLite Micro, XNNPACK and LiteRT."""

import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness import cases, devices, litert, tensmith
from harness.compare import assert_agree, sqnr
from harness.quantized import Subject, matrix, normal
from harness.tensmith import DIGITS, DIGITS_INPUTS, ROOT
from tensmith import lite

IMAGES = np.load(DIGITS_INPUTS)["image"]
INT8 = ["--quantize", "int8", "--calibration", DIGITS_INPUTS]


def image_model():
    """Residuals, gates, an enlargement and a head, as small networks for images have them."""
    x, layers = tf_keras.Input((24, 24, 3), 1), tf_keras.layers
    first = layers.Conv2D(16, 3, 2, "same", activation="relu6")(x)
    inner = layers.DepthwiseConv2D(3, padding="same", activation=tf.nn.gelu)(
        layers.Conv2D(48, 1, activation="swish")(first)
    )
    gate = layers.Dense(48, activation="sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(inner))
    joined = layers.Concatenate()([layers.UpSampling2D()(layers.Conv2D(16, 1)(inner * gate) + first), x])
    return tf_keras.Model(
        x, layers.Dense(8, activation="softmax")(layers.Flatten()(layers.AveragePooling2D(6)(joined)))
    )


def sequence_model(layer):
    x = tf_keras.Input((6, 8), 1)
    return tf_keras.Model(x, tf_keras.layers.Dense(8)(layer(16)(x)))


def streaming_model():
    history, weights = tf.Variable(tf.zeros((3, 16))), matrix(64, 8)

    def step(x):
        window = tf.concat([history, x], 0)
        history.assign(window[1:])
        return tf.reshape(window, [1, -1]) @ weights

    return step, history


def subject_of(kind, folder):
    tf_keras.utils.set_random_seed(0)
    if kind == "streaming":
        step, state = streaming_model()
        return Subject(folder, step, lambda: {"x": normal(1, 16)}, state=state)
    model = image_model() if kind == "image" else sequence_model(getattr(tf_keras.layers, kind))
    return Subject(folder, model, lambda: {"x": normal(*model.input_shape)}, samples=32, state=model)


@pytest.mark.parametrize("kind", ["image", "LSTM", "GRU", "streaming"])
def test_tflite_micro_runs_a_model_in_the_arena_that_is_stated(kind, tmp_path):
    subject = subject_of(kind, tmp_path)
    for flags, least_db in [([], 90), (subject.flags("int8"), 20), (subject.flags("16x8"), 30)]:
        stated = tensmith.report("convert", subject.model, "-o", subject.file, "--target", "micro", *flags)[
            "arena_bytes"
        ]
        assert sqnr(devices.run_micro(subject.file, subject.feeds, stated), subject.expected) > least_db
        assert tensmith.report("inspect", subject.file, "--target", "micro")["arena_bytes"] == stated
        if kind == "image":
            with pytest.raises(RuntimeError):
                devices.run_micro(subject.file, subject.feeds, int(0.95 * stated))


def test_a_plan_and_an_order_shrink_the_arena(tmp_path):
    wide, narrow = [matrix(64, 512) for _ in range(4)], matrix(512, 4)

    def branches(x):
        hidden = [tf.tanh(x @ weights) for weights in wide]
        return tf.concat([own @ narrow for own in hidden], -1)

    subject = Subject(tmp_path, branches, lambda: {"x": normal(8, 64)}, samples=1)
    tensmith.succeed("convert", subject.model, "-o", subject.file)
    plain = tensmith.report("inspect", subject.file, "--target", "micro")["arena_bytes"]
    stated = tensmith.report("convert", subject.model, "-o", subject.file, "--target", "micro")["arena_bytes"]
    assert stated < 0.7 * plain
    assert_agree(devices.run_micro(subject.file, subject.feeds, stated), subject.expected)


@pytest.mark.parametrize("compiler", [["cc", "-x", "c", "-std=c11"], ["c++", "-x", "c++", "-std=c++17"]])
def test_the_c_array_is_the_file(compiler, tmp_path, output):
    source = tmp_path / '2 "digits" */.cc'.replace("/", "")
    report = tensmith.report("convert", DIGITS, "-o", output, "--target", "micro", *INT8, "--c-source", source)
    header = source.with_suffix(".h").rename(tmp_path / "model.h").read_text()
    assert f"ARENA_BYTES {report['arena_bytes']}\n" in header
    assert all(f"resolver.Add{op}()" in header for op in ("Conv2D", "MaxPool2D", "FullyConnected", "Quantize"))
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\n'
        "int main(void) { fwrite(model_2__digits____tflite, 1, sizeof model_2__digits____tflite, stdout); }\n"
    )
    subprocess.run([*compiler, "-Wall", "-Werror", tmp_path / "main.c", source, "-o", tmp_path / "main"], check=True)
    assert subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout == output.read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "micro", "--max-arena", 9000], "`--max-arena` allows 9000"),
        (["--target", "micro", "--quantize", "dynamic"], "with quantized weights; use `--quantize int8`"),
        (["--target", "micro", "--target", "gpu"], "cannot share a model"),
        (["--target", "micro", "--partition"], "a delegate"),
        (["--target", "gpu", "--max-arena", 9000], "only with `--target micro`"),
        (["--target", "mikro"], "`micro`"),
    ],
)
def test_what_cannot_be_done_is_refused(flags, message, output):
    assert message in tensmith.refuse(DIGITS, output, *flags)


def test_an_op_that_a_device_lacks_is_told_by_layer(tmp_path, capsys):
    subject = Subject(
        tmp_path, lambda x: tf.math.top_k(x, 2, name="best").values, lambda: {"x": normal(1, 9)}, samples=1
    )
    refusal = tensmith.refuse(subject.model, subject.file, "--target", "micro")
    assert "TFLite Micro has no such op" in refusal
    assert "best" in refusal
    for target in "micro", "gpu", "xnnpack":
        (left,) = tensmith.report("inspect", subject.model, "--target", target)["fit"]["left"]
        assert (left["op"], left["layer"]) == ("topk_v2", "best")
    lite.Analyzer.analyze(
        model_content=lite.TFLiteConverter.from_saved_model(subject.model).convert(), gpu_compatibility=True
    )
    assert "GPU COMPATIBILITY WARNING: TOPK_V2" in capsys.readouterr().out


def test_xnnpack_takes_every_op_once_it_is_the_target(tmp_path):
    subject = subject_of("image", tmp_path)
    for flags, least_db in [([], 90), (subject.flags("int8"), 20)]:
        tensmith.succeed("convert", subject.model, "-o", subject.file, *flags)
        told = tensmith.report("inspect", subject.file, "--target", "xnnpack")["fit"]["left"]
        assert "resize_nearest_neighbor" in {left["op"] for left in told}
        assert "RESIZE_NEAREST_NEIGHBOR" in devices.left_by_xnnpack(subject.file)
        report = tensmith.report("convert", subject.model, "-o", subject.file, "--target", "xnnpack", *flags)
        assert report["fit"]["left"] == devices.left_by_xnnpack(subject.file) == []
        assert subject.sqnr() > least_db


def test_strings_are_left_to_the_cpu(tmp_path, output):
    case = cases.load(cases.discover()["state_string_equal"])
    tensmith.succeed("convert", case.model, "-o", output, "--target", "xnnpack")
    assert_agree(tensmith.run(output, case.feeds, tmp_path), case.expected, case.tolerance)


def test_a_script_that_names_the_gpu_gets_its_forms(capsys):
    model = keras.Sequential([keras.Input((6, 4)), keras.layers.Lambda(lambda x: x[:, -1]), keras.layers.Dense(3)])
    converter = lite.TFLiteConverter.from_keras_model(model)
    for backends, verdict in [(None, "WARNING: STRIDED_SLICE"), (["GPU"], "looks compatible")]:
        converter.target_spec.experimental_supported_backends = backends
        lite.Analyzer.analyze(model_content=converter.convert(), gpu_compatibility=True)
        assert verdict in capsys.readouterr().out


def test_a_file_of_format_1_partitions_a_model(tmp_path, output):
    """The stored file was written once, and must never be written again."""
    stored, feeds = ROOT / "tests" / "stored" / "npu.v1.toml", [{"image": image[None]} for image in IMAGES]
    (windows := tmp_path / "npu.toml").write_bytes(stored.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    flags = ["--target", windows, "--target", "xnnpack", "--report", tmp_path / "report.html"]
    npu, xnnpack = tensmith.report("convert", DIGITS, "-o", output, *INT8, *flags)["fit"]["devices"]
    assert npu["work"] > 0.9
    assert npu["parts"] == 2
    assert any("max_pooling" in layer for layer in xnnpack["layers"])
    assert "Runs on npu" in (tmp_path / "report.html").read_text()
    assert output.read_bytes().count(b"tensmith.npu") == 2
    tensmith.succeed("convert", DIGITS, "-o", tmp_path / "whole.tflite")
    assert sqnr(litert.run(output, feeds), litert.run(tmp_path / "whole.tflite", feeds)) > 25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('version = 2\nname = "x"', "version 2"),
        ('version = 1\nname = "x"\nrank = 4', "unknown field `rank`"),
        ('version = 1\nname = "x"\n[[op]]\nnames = "conv2d"', "no op `conv2d`"),
        ('version = 1\nname = "x"\n[[op]]\nnames = "add"\ntypes = "float"', "the type `float`"),
        ('version = 1\nname = "x"\nbase = "micro"\nwithout = "gelu"', "does not have"),
        ('version = 1\nname = "x"\ncosts.work = -1', "from 0 up"),
    ],
)
def test_a_faulty_file_is_refused(text, message, tmp_path, output):
    (tmp_path / "target.toml").write_text(text)
    assert message in tensmith.refuse(DIGITS, output, "--target", tmp_path / "target.toml")


def test_a_lone_relu6_keeps_its_scale_for_tflite_micro(tmp_path):
    subject = Subject(tmp_path, lambda x: tf.nn.relu6(x) + x, lambda: {"x": 4 * normal(1, 16)})
    stated = subject.quantize("int8", "--target", "micro")["arena_bytes"]
    assert subject.operators("RELU6")
    assert sqnr(devices.run_micro(subject.file, subject.feeds, stated), subject.expected) > 25


@pytest.mark.parametrize("mode", ["int8", "16x8"])
def test_a_quantized_variable_is_reset_in_tflite_micro(mode, tmp_path):
    total = tf.Variable(tf.ones((1, 16)))

    def step(x):
        y = total * x
        total.assign(tf.fill((1, 16), 0.5))
        return y

    subject = Subject(tmp_path, step, lambda: {"x": normal(1, 16)}, state=total)
    stated = subject.quantize(mode, "--target", "micro")["arena_bytes"]
    assert sqnr(devices.run_micro(subject.file, subject.feeds, stated)[1:], subject.expected[1:]) > 25
