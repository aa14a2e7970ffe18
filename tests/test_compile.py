"""Compiled models, called from C on this CPU and on an emulated Cortex-M4, against TFLite Micro and LiteRT."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tensmith as package
from harness import devices, firmware, litert, tensmith
from harness.quantized import Subject, matrix, normal
from harness.tensmith import DIGITS, DIGITS_INPUTS, ROOT

INT8 = ["--quantize", "int8", "--calibration", DIGITS_INPUTS]


def layers_of_images():
    """Each output of the function is one kind of layer, and the last is a chain whose tensors overlap."""
    layers, x = tf_keras.layers, tf_keras.Input((9, 8, 6), 1)
    wide = layers.Conv2D(11, 3, padding="same", activation="relu")(x)
    narrow = layers.Conv2D(6, 1)(wide)
    chain = layers.DepthwiseConv2D(3, padding="same")(layers.Conv2D(24, 1, activation="relu")(narrow + x))
    chain = layers.Conv2D(5, 3, 2)(layers.ZeroPadding2D(((0, 1), (2, 1)))(chain))
    outputs = [
        layers.Conv2D(4, (2, 3), dilation_rate=2, use_bias=False)(x),
        layers.DepthwiseConv2D(3, 2, "same", depth_multiplier=2)(x),
        layers.Conv2DTranspose(3, 3, 2, "same", activation="relu")(x),
        layers.AveragePooling2D(3, 2, "same")(x),
        layers.MaxPooling2D(2)(wide),
        layers.GlobalAveragePooling2D()(wide),
        layers.UpSampling2D()(x),
        layers.LeakyReLU(0.2)(x),
        layers.Concatenate()([x, narrow]),
        tf.sigmoid(x),
        tf.tanh(narrow),
        x * narrow[:, :1] - x[..., 2:3],
        tf.maximum(x, narrow),
        tf.transpose(tf.pad(x, [[0, 0], [1, 0], [0, 2], [1, 1]])[:, ::2, 1:], [0, 3, 1, 2]),
        tf.matmul(x, narrow, transpose_b=True),
        layers.Dense(7, activation="softmax")(layers.Flatten()(chain)),
    ]
    return tf_keras.Model(x, outputs)


class Mixed(tf.Module):
    """Those layers, a loop, and a variable. Without `is_short`, also what TFLite Micro lacks in 16x8."""

    def __init__(self, is_short):
        self.images, self.is_short = layers_of_images(), is_short
        self.gru, self.lstm = tf_keras.layers.GRU(5, return_sequences=True), tf_keras.layers.LSTM(7)
        self.history = tf.Variable(normal(2, 6))
        for weights in self.images.weights:
            weights.assign(matrix(*weights.shape))

    def __call__(self, x):
        sequence, window = x[:, 0], tf.concat([self.history, x[0, 0, :1]], 0)
        self.history.assign(window[1:])
        outputs = [*self.images(x), self.gru(sequence), window]
        if not self.is_short:
            outputs += [self.lstm(sequence), tf.image.resize(x, (13, 5)), tf.argmax(x, 2, tf.int32)]
        return outputs


def compiled(source, folder, *flags):
    return tensmith.report("compile", source, "-o", folder, *flags)


def quantized(feed, model):
    """A feed as a model takes it."""

    def stored(port):
        if port["scale"] is None:
            return feed[port["name"]]
        limits = np.iinfo(port["dtype"])
        steps = np.round(feed[port["name"]] / port["scale"]) + port["zero_point"]
        return steps.clip(limits.min, limits.max).astype(port["dtype"])

    return {port["name"]: stored(port) for port in model["inputs"]}


def assert_calls_give(calls, results):
    """Integers must be the very same."""
    for call, expected in zip(calls, results, strict=True):
        assert call.status == 0 and call.stack_bytes < 1500
        for (name, actual), wanted in zip(call.outputs.items(), expected, strict=True):
            tolerance = 2e-5 if actual.dtype == np.float32 else 0
            np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance, err_msg=name, strict=True)


def test_models_in_one_program_give_what_tflite_micro_does(tmp_path):
    jobs, expected = [], []
    for mode, io_type in [("float", None), ("int8", "int8"), ("16x8", "int16")]:
        tf_keras.utils.set_random_seed(0)
        (folder := tmp_path / mode).mkdir()
        mixed = Mixed(mode == "16x8")
        subject = Subject(folder, mixed, lambda: {"x": normal(1, 9, 8, 6)}, samples=16, state=mixed)
        flags = subject.flags(mode, "--io-type", io_type) if io_type else []
        stated = tensmith.report("convert", subject.model, "-o", subject.file, "--target", "micro", *flags)
        model = compiled(subject.file, folder / f"mixed {mode}")
        assert model["memory_bytes"] < stated["arena_bytes"] and (model["conversion"] is None) == (mode != "float")
        feeds = [quantized(feed, model) for feed in subject.feeds]
        jobs.append((model, feeds))
        expected.append(devices.all_of_micro(subject.file, feeds, stated["arena_bytes"], len(model["outputs"])))
    for target in (None, firmware.CORTEX_M4):
        for calls, results in zip(firmware.run(jobs, firmware.link(jobs, tmp_path, target)), expected, strict=True):
            assert_calls_give(calls, results)


def test_other_ops_give_what_litert_does_and_a_bad_index_is_told(tmp_path):
    table = matrix(5, 4)

    def function(x, index):
        rows, positive = tf.gather(table, index), tf.abs(x) + 0.1
        return [
            tf.cond(tf.reduce_sum(x) > 0, lambda: tf.math.log(positive), lambda: tf.sqrt(positive) / 3),
            tf.where((x > 0) & ~(rows < 0), tf.nn.gelu(x), tf.nn.elu(x)),
            tf.pad(tf.floor(3 * x) + tf.round(5 * x), [[1, 2], [3, 0]], "REFLECT"),
            tf.nn.log_softmax(tf.tile(x, [2, 1])),
            tf.slice(x, [0, tf.minimum(index[0], 2)], [2, 2]) * tf.cast(index[1], tf.float32),
            tf.reduce_max(tf.math.erf(x), 0),
        ]

    subject = Subject(tmp_path, function, lambda: {"x": normal(3, 4), "index": np.random.randint(5, size=3, dtype="i")})
    model = compiled(subject.model, tmp_path / "others")
    assert model["sqnr_db"] > 100
    jobs = [(model, [subject.feeds[0] | {"index": np.int32([0, 5, 1])}, *subject.feeds])]
    [[bad, *calls]] = firmware.run(jobs, firmware.link(jobs, tmp_path))
    assert bad.status == 1
    results = litert.run(tmp_path / "others" / "model.tflite", subject.feeds)
    assert_calls_give(calls, [[result[port["name"]] for port in model["outputs"]] for result in results])


def test_the_example_firmware_reads_a_digit():
    environment = firmware.environment(firmware.CORTEX_M4) | {"TENSMITH": os.fspath(tensmith.BINARY)}
    done = subprocess.run(ROOT / "examples/firmware/run", env=environment, input="", capture_output=True, text=True)
    assert done.returncode == 0 and "It reads: 7\n" in done.stdout + done.stderr, done.stderr


def test_rust_calls_a_model_whatever_its_names(tmp_path):
    names = ["--input-name", 'a */ "b"\n/* {{name}} ??/\\', "--output-name", "fn \u202e"]
    model = compiled(DIGITS, tmp_path / "2 Digits!", *names)
    assert model["name"] == "model_2_digits" and model["fixed_batches"]
    (tmp_path / "src").mkdir()
    (tmp_path / "images").write_bytes(np.load(DIGITS_INPUTS)["image"].tobytes())
    (tmp_path / "Cargo.toml").write_text(
        '[package]\nname = "app"\nedition = "2024"\n[dependencies]\nmodel_2_digits.path = "2 Digits!"\n[workspace]\n'
    )
    (tmp_path / "src" / "main.rs").write_text("""
        use model_2_digits::*;
        fn main() {
            assert_eq!((size_of::<Model>(), INPUT_A_B_NAME_SHAPE), (MEMORY_BYTES, [1, 20, 20, 1]));
            let mut model = Model::new();
            for image in include_bytes!("../images").as_chunks().0.chunks(INPUT_A_B_NAME_LEN) {
                *model.input_a_b_name() = std::array::from_fn(|at| f32::from_le_bytes(image[at]));
                model.run().unwrap();
                print!("{}", model.output_fn().iter().position(|&share| share > 0.5).unwrap());
            }
        }""")
    command = ["cargo", "run", "--quiet", "--offline"]
    assert subprocess.check_output(command, cwd=tmp_path, env=firmware.environment(None)) == b"0123456789"
    subprocess.run(["c++", "-fsyntax-only", "-Wall", "-Werror", "-x", "c++", model["header"]], check=True)


def test_names_that_look_alike_stay_apart(tmp_path):
    subject = Subject(tmp_path, lambda x: [x + 1, x * 2, -x], lambda: {"x": normal(2)}, samples=1)
    names = [flag for name in ("a.b", "A/B", "a_b_2") for flag in ("--output-name", name)]
    model = compiled(subject.model, tmp_path / "crate", *names)
    assert [port["identifier"] for port in model["outputs"]] == ["output_a_b", "output_a_b_2", "output_a_b_2_2"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in sorted(folder.rglob("*"))}


def refusal(source, output, *flags):
    """The error of a compilation that must fail, and leave all as it was."""
    before = contents(output.parent)
    error = json.loads(tensmith.execute(["compile", source, "-o", output, *flags, "--json"], 1).stdout)
    assert contents(output.parent) == before
    return error


def test_all_that_cannot_be_compiled_is_named(tmp_path, output):
    def function(x):
        return tf.math.top_k(x @ matrix(64, 64), 2, name="best")[0] + 1, tf.cumsum(x)

    subject = Subject(tmp_path, function, lambda: {"x": normal(2, 64)}, samples=1)
    assert "best" in refusal(subject.model, tmp_path / "crate")["error"]
    tensmith.succeed("convert", subject.model, "-o", output, "--quantize", "dynamic")
    faults = {fault["op"]: fault for fault in refusal(output, tmp_path / "crate")["ops"]}
    assert "`--quantize int8`" in faults["tfl.fully_connected"]["cause"] and "best" in faults["tfl.topk_v2"]["layer"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--name", "My-Model"], "try `--name my_model`"),
        (["--quantize", "dynamic"], "float, int8 or 16x8"),
        (["--allow-flex"], "links no other kernels"),
        (["--calibration", DIGITS_INPUTS], "apply only with `--quantize`"),
        (["--check-inputs", DIGITS_INPUTS], "compiled as it is"),
    ],
)
def test_an_option_with_no_effect_is_refused(flags, message, tmp_path, output):
    tensmith.succeed("convert", DIGITS, "-o", output, *INT8)
    assert message in refusal(output, tmp_path / "crate", *flags)["error"]


def test_only_its_own_files_are_replaced(tmp_path):
    folder, notes = tmp_path / "digits", tmp_path / "digits" / "c" / "notes.h"
    notes.parent.mkdir(parents=True)
    notes.write_text("mine")
    assert "tensmith did not write" in refusal(DIGITS, folder)["error"]
    assert "it is a file" in refusal(DIGITS, notes)["error"]

    notes = notes.rename(tmp_path / "notes.h")
    (folder / "c").rmdir()
    compiled(DIGITS, folder)
    notes = notes.rename(folder / "c" / "notes.h")
    assert "did not write its c/notes.h" in refusal(DIGITS, folder, "--name", "notes")["error"]
    assert "holds the source" in refusal(folder / "model.tflite", folder)["error"]
    compiled(DIGITS, folder, "--name", "other")
    assert sorted(path.name for path in folder.glob("c/*.h")) == ["notes.h", "other.h"] and notes.read_text() == "mine"
    assert list(tmp_path.iterdir()) == [folder]


def test_python_compiles_as_the_command_does(tmp_path):
    images = np.load(DIGITS_INPUTS)["image"]
    result = package.compile(DIGITS, tmp_path / "a", name="digits", quantize="int8", calibration=images)
    model = compiled(DIGITS, tmp_path / "b", "--name", "digits", *INT8)
    assert list(contents(result.folder).values()) == list(contents(Path(model["header"]).parents[1]).values())
    assert f"{model['memory_bytes']:,} bytes of RAM" in repr(result)
    with pytest.raises(package.UsageError, match="try `name='a_b'`"):
        package.compile(DIGITS, tmp_path / "c", name="a-b")


def test_a_chaotic_model_is_not_taken_for_a_fault(tmp_path):
    def function(x):
        for weights in [matrix(16, 16) for _ in range(100)]:
            x = tf.tanh(x @ (4 * weights))
        return x

    subject = Subject(tmp_path, function, lambda: {"x": normal(1, 16)}, samples=1)
    assert compiled(subject.model, tmp_path / "chaos")["sqnr_db"] < 40
