"""The package's own API: sources, samples, results, errors, and how it behaves in a process."""

import json
import pickle
import re
import subprocess
import sys
import threading
import typing
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensmith
from harness import litert
from harness import tensmith as command
from harness.compare import assert_agree
from harness.tensmith import DIGITS, DIGITS_INPUTS, ROOT
from tensmith import _native, _options

IMAGES = np.load(DIGITS_INPUTS)["image"]
X = np.random.default_rng(0).standard_normal((2, 4), np.float32)


def python(script, *args, status=0):
    """What a script prints in a process of its own."""
    done = subprocess.run([sys.executable, "-c", script, *map(str, args)], capture_output=True, text=True, timeout=30)
    assert done.returncode == status, done.stderr
    return done.stdout


def reused_buffer():
    buffer = np.empty_like(IMAGES[:1])
    for image in IMAGES:
        buffer[0] = image
        yield buffer


SAMPLES = {
    "path": lambda: DIGITS_INPUTS,
    "array": lambda: IMAGES,
    "float64_in_fortran_order": lambda: np.asfortranarray(IMAGES, ">f8"),
    "dict": lambda: {"image": IMAGES},
    "tensor": lambda: tf.constant(IMAGES),
    "list": lambda: list(IMAGES),
    "generator": reused_buffer,
    "generator_function": lambda: lambda: ({"image": image[None]} for image in IMAGES),
    "by_signature": lambda: (("serving_default", {"image": image[None]}) for image in IMAGES),
    "dataset": lambda: tf.data.Dataset.from_tensor_slices(IMAGES),
    "batched_dataset": lambda: tf.data.Dataset.from_tensor_slices({"image": IMAGES}).batch(1),
}


@pytest.mark.parametrize("form", SAMPLES)
def test_samples_in_any_form_give_the_file_of_the_command(form, output):
    printed = command.report("convert", DIGITS, "-o", output, "--quantize", "int8", "--calibration", DIGITS_INPUTS)
    result = tensmith.convert(DIGITS, quantize="int8", calibration=SAMPLES[form]())
    assert bytes(result) == output.read_bytes()
    assert result.details["verification"] == printed["verification"]
    assert result.sqnr["serving_default"]["probabilities"] > 30


class Affine(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(X.T)

    @tf.function(input_signature=[tf.TensorSpec((None, 4))])
    def apply(self, x):
        return x @ self.weights

    def __call__(self, x):
        return self.apply(x)


@pytest.mark.parametrize("kind", ["module", "called_module", "function", "traced", "concrete", "loaded"])
def test_live_tensorflow_sources(kind, tmp_path, output):
    module = Affine()
    tf.saved_model.save(module, str(tmp_path / "model"))
    source, example = {
        "module": (module, None),
        "called_module": (module, X),
        "function": (module.apply, None),
        "traced": (tf.function(lambda x: module.apply(x)), (X,)),
        "concrete": (module.apply.get_concrete_function(), None),
        "loaded": (tf.saved_model.load(str(tmp_path / "model")), None),
    }[kind]
    tensmith.convert(source, output, example=example)
    assert_agree(litert.run(output, [{"x": X}]), [{"output_0": X @ X.T}])


def test_a_live_model_is_run_and_compared_like_a_file(tmp_path):
    model = keras.Sequential([keras.Input((4,), name="<b>x"), keras.layers.Dense(300), keras.layers.Dense(5)])
    result = tensmith.convert(model, quantize="dynamic", report=tmp_path / "report.html", input_name="<b>x")
    result.save(tmp_path / "model.tflite")
    np.testing.assert_allclose(tensmith.run(model, X)["output_0"], model(X), atol=1e-5)
    for source in result, bytes(result), tmp_path / "model.tflite":
        assert 30 < tensmith.compare(model, source, X).sqnr["serving_default"]["output_0"] < 99
        np.testing.assert_allclose(tensmith.load(source)(X)["output_0"], model(X), atol=0.05)
    assert repr(result).startswith("Converted: ")
    assert "&lt;b&gt;x" in result._repr_html_()
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"quantise": "int8"}, TypeError, "Did you mean `quantize`"),
        ({"quantize": "int9"}, tensmith.UsageError, "possible values"),
        ({"quantize": "int8"}, tensmith.UsageError, "`quantize='dynamic'`"),
        ({"per_tensor": True}, tensmith.UsageError, "per_tensor=True applies only"),
        ({"input_shape": {"image": (1, None, 9, 1)}}, ValueError, r"1, \?, 9, 1"),
        ({"quantize": "int8", "calibration": IMAGES * np.nan}, ValueError, "sample 0 .* NaN"),
        ({"quantize": "int8", "calibration": tf.data.Dataset.from_tensors(IMAGES).repeat()}, ValueError, "never ends"),
        ({"quantize": "int8", "calibration": IMAGES, "mean": 3}, ValueError, "image"),
        ({"quantize": "int8", "calibration": (IMAGES, np.arange(10))}, ValueError, "leave out any labels"),
        ({"order_like": "missing.tflite"}, OSError, "missing.tflite"),
        ({"order_like": __file__}, tensmith.FormatError, "test_python.py"),
    ],
)
def test_errors_have_classes_and_leave_the_output_alone(options, error, message, output):
    output.write_text("kept")
    with pytest.raises(error, match=message) as raised:
        tensmith.convert(DIGITS, output, **options)
    assert output.read_text() == "kept"
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize(
    ("name", "options", "own_parameters"),
    [
        ("convert", _options.ConvertOptions, {"output"}),
        ("calibrate", _options.CalibrateOptions, {"output", "calibration"}),
        ("compare", _options.CompareOptions, {"inputs"}),
        ("inspect", _options.InspectOptions, set()),
    ],
)
def test_the_typed_options_are_those_of_the_command(name, options, own_parameters):
    assert typing.is_typeddict(options)
    assert options.__optional_keys__ | own_parameters == {
        flag.replace("-", "_") for flag, _ in _native.options_of(name)
    }


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "float64", "complex64", "S"])
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 2), (70, 90)])
def test_arrays_come_back_as_they_went_in(dtype, shape):
    session = tensmith.Session()
    array = np.random.default_rng(0).integers(0, 9, shape).astype(dtype)
    found = session.run(session.input("x", shape[::-1], dtype), {"x": array.T})
    np.testing.assert_array_equal(found, array.T)
    assert found.dtype == (object if dtype == "S" else dtype)
    assert found.flags.writeable


def test_a_result_is_not_mistaken_for_a_later_file(output):
    first = tensmith.convert(DIGITS, output)
    tensmith.convert(DIGITS, output, quantize="f16")
    with pytest.raises(OSError, match="written again"):
        bytes(first)


def test_a_variable_does_not_change_with_the_array_that_it_was_given():
    module, ones = tf.Module(), np.ones(4096, np.float32)
    module.held = tf.Variable(0 * ones)
    module.put = tf.function(lambda x: module.held.assign(x)[0], input_signature=[tf.TensorSpec(ones.shape)])
    module.get = tf.function(lambda: tf.reduce_sum(module.held), input_signature=[])
    model = tensmith.load(tensmith.convert(module))
    model["put"](ones)
    ones[:] = 2
    assert model["get"]()["output_0"] == 4096
    assert model.fork()["get"]()["output_0"] == 0


def test_threads_share_a_model_or_its_forks():
    model = tensmith.load(DIGITS, threads=1)
    expected = [model(image[None]) for image in IMAGES]
    with ThreadPoolExecutor(4) as pool:
        assert_agree(list(pool.map(lambda image: model(image[None]), IMAGES)), expected, 0)
        assert_agree(list(pool.map(lambda image: model.fork()(image=image[None]), IMAGES)), expected, 0)


def test_python_goes_on_while_a_model_runs():
    session, turns, is_done = tensmith.Session(threads=1), [0], threading.Event()
    x = y = session.input("x", (512, 512))
    for _ in range(30):
        y = y @ x

    def count():
        while not is_done.wait(0.001):
            turns[0] += 1

    (counter := threading.Thread(target=count)).start()
    feeds, before = {x: np.eye(512, dtype=np.float32)}, turns[0]
    session.run(y, feeds)
    during = turns[0] - before
    is_done.set()
    counter.join()
    assert during > 2


PRELUDE = """
import sys, numpy as np, tensmith
source, images = sys.argv[1], np.load(sys.argv[2])["image"]
"""


def test_ctrl_c_stops_a_conversion_and_leaves_nothing(tmp_path):
    script = """
import os, signal
from tensmith import _progress

def tick(self, stage, count):
    if stage == "calibrate" and count:
        print(count[0] < count[1])
        os.kill(os.getpid(), signal.SIGINT)
        _progress.Progress.tick = lambda *_: None

_progress.Progress.tick = tick
# A shell's background jobs start with the signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    tensmith.convert(source, sys.argv[3], quantize="int8", calibration=np.tile(images, (20_000, 1, 1, 1)))
except KeyboardInterrupt:
    print("interrupted")
"""
    assert python(PRELUDE + script, DIGITS, DIGITS_INPUTS, tmp_path / "model.tflite").split() == ["True", "interrupted"]
    assert not list(tmp_path.iterdir())


def test_200_conversions_do_not_grow_the_process():
    script = """
import psutil
sizes = []
for turn in range(240):
    result = tensmith.convert(source, quantize="int8", calibration=iter(images), effort=("high", "normal")[turn % 2])
    tensmith.load(result)(images)
    sizes.append(psutil.Process().memory_info().rss)
print(sizes[-1] - sizes[39], psutil.Process().num_threads(), len(psutil.Process().open_files()))
"""
    growth, threads, files = map(int, python(PRELUDE + script, DIGITS, DIGITS_INPUTS).split())
    assert growth < 2**21
    assert threads < 8 + 3 * _native.cores()
    assert files <= 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_forked_process_converts_too():
    script = """
import multiprocessing
def size(mode):
    result = tensmith.convert(source, quantize=mode, calibration=images)
    tensmith.load(source)(images), tensmith.load(result)(images)
    return len(bytes(result))
print(size("int8") == multiprocessing.get_context("fork").Pool(1).apply(size, ["int8"]))
"""
    assert python(PRELUDE + script, DIGITS, DIGITS_INPUTS).strip() == "True"


def test_the_package_and_its_command_import_no_framework(output):
    script = "import sys, tensmith.__main__ as own; own.main(); print({'numpy', 'tensorflow'} & set(sys.modules))"
    printed = python(script, "convert", DIGITS, "-o", output, "--json")
    assert json.loads(printed.removesuffix("set()\n"))["bytes"] == output.stat().st_size
    script = "from tensmith import lite; lite.TFLiteConverter.from_saved_model(source).convert(); print(*sys.modules)"
    assert not {"tensorflow", "keras", "jax", "dask"} & set(python(PRELUDE + script, DIGITS, DIGITS_INPUTS).split())


def test_the_stubs_of_the_ops_are_current():
    printed = python((ROOT / "scripts" / "op_stubs.py").read_text())
    assert printed == (ROOT / "python" / "tensmith" / "ops.pyi").read_text(), "run scripts/op_stubs.py"


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/tf-lite.md"])
def test_the_examples_in_the_manual_run(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    assert python("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)))
