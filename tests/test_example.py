"""The README's example, and the commands that look at a model or run it."""

import numpy as np
import pytest
import tensorflow as tf

from harness import litert, tensmith
from harness.compare import assert_agree
from harness.tensmith import DIGITS, DIGITS_INPUTS

FEED = dict(np.load(DIGITS_INPUTS))
# Two 3x3 convolutions and a dense layer, for one image.
MULTIPLY_ADDS = 18 * 18 * 8 * 9 + 7 * 7 * 16 * 9 * 8 + 144 * 10


@pytest.fixture
def converted(output):
    tensmith.succeed("convert", DIGITS, "-o", output)
    return output


def test_classifies_the_digits_as_tensorflow_does(converted):
    found = litert.run(converted, [FEED])
    assert found[0]["probabilities"].argmax(1).tolist() == list(range(10))
    assert_agree(found, [tf.saved_model.load(DIGITS).signatures["serving_default"](**FEED)])


def test_run_takes_either_format_and_arrays_by_position(converted, tmp_path):
    expected = litert.run(converted, [FEED])
    assert_agree(tensmith.run(DIGITS, [FEED], tmp_path), expected)
    assert_agree(tensmith.run(converted, [{"arr_0": FEED["image"]}], tmp_path, "--threads", 1), expected)


@pytest.mark.parametrize(
    "feed", [{"picture": FEED["image"]}, {"image": FEED["image"][:, 1:]}], ids=["wrong name", "wrong shape"]
)
def test_run_names_the_input_that_an_array_does_not_fit(feed, converted, tmp_path):
    np.savez(tmp_path / "in.npz", **feed)
    done = tensmith.execute(["run", converted, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz"], 1)
    assert "`image`" in done.stderr
    assert not (tmp_path / "out.npz").exists()


def test_bench_reports_a_median(converted):
    latency = tensmith.report("bench", converted, "--inputs", DIGITS_INPUTS, "--threads", 1, "--seconds", 0.01)
    assert 0 < latency["min_ms"] <= latency["median_ms"] <= latency["max_ms"]


def test_inspect_counts_what_is_left_after_fusion(converted):
    summary = tensmith.report("inspect", converted, "--input-shape", "image=1,20,20,1")
    (signature,) = summary["signatures"]
    assert summary["format"] == "tflite"
    assert [(edge["name"], edge["shape"]) for edge in signature["outputs"]] == [("probabilities", [1, 10])]
    assert signature["multiply_adds"] == MULTIPLY_ADDS
    counts = {op["name"].removeprefix("tfl."): op["count"] for op in summary["ops"]}
    counts.pop("reshape", None)
    assert counts == {"conv_2d": 2, "max_pool_2d": 2, "fully_connected": 1, "softmax": 1}


def test_inspect_shows_open_sizes():
    text = tensmith.succeed("inspect", DIGITS)
    assert text.startswith("SavedModel")
    assert "[?, 20, 20, 1]" in text


def test_opt_runs_the_passes_asked_for_and_prints_text_that_converts(converted, tmp_path):
    assert '"tf.Conv2D"' in tensmith.succeed("opt", DIGITS)
    assert '"tfl.relu"' in tensmith.succeed("opt", DIGITS, "--import")
    text, again = tmp_path / "digits.mlir", tmp_path / "again.tflite"
    tensmith.succeed("opt", DIGITS, "--import", "--optimize", "-o", text)
    assert '"tfl.relu"' not in text.read_text()
    assert tensmith.succeed("opt", text) == text.read_text()
    tensmith.succeed("convert", text, "-o", again)
    assert_agree(litert.run(again, [FEED]), litert.run(converted, [FEED]))


def test_a_profile_accounts_for_the_work_and_the_time():
    shape = ["--input-shape", "image=64,20,20,1"]
    flags = [*shape, "--threads", 1, "--seconds", 0.05, "--profile"]
    timed, (signature,) = (
        tensmith.report("bench", DIGITS, *flags),
        tensmith.report("inspect", DIGITS, *shape)["signatures"],
    )
    assert sum(layer["multiply_adds"] for layer in timed["layers"]) == signature["multiply_adds"]
    assert all((layer["multiply_adds"] > 0) == bool(layer["share_of_peak"]) for layer in timed["layers"])
    assert all(layer["ms"] > 0 for layer in timed["layers"])
    assert "Of peak" in tensmith.succeed("bench", DIGITS, *flags)


def test_nothing_that_is_read_is_written_over(tmp_path, output):
    (data := tmp_path / "samples.npz").write_bytes(DIGITS_INPUTS.read_bytes())
    flags = ["--quantize", "int8", "--calibration", data]
    assert "is an input" in tensmith.refuse(DIGITS, data, *flags)
    assert "is an input" in tensmith.refuse(DIGITS, output, *flags, "--report", data)
    assert "is an input" in tensmith.refuse(DIGITS, output, *flags, "--save-recipe", data)
    assert "is an input" in tensmith.execute(["calibrate", DIGITS, "--calibration", data, "-o", data], 1).stderr


def test_inputs_and_outputs_take_new_names(output):
    tensmith.succeed("convert", DIGITS, "-o", output, "--input-name", "pixels", "--output-name", "scores")
    assert set(map(repr, litert.signatures(output).values())) == {repr((["pixels"], ["scores"]))}
    assert "for each of `image`" in tensmith.refuse(DIGITS, output, "--input-name", "a", "--input-name", "b")
