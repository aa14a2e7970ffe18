"""Times inference in tensmith beside LiteRT, OpenVINO and ONNX Runtime. Prints a Markdown table.

With no arguments it takes TensorFlow's float files of three trained models. Otherwise it takes .tflite files.
Each cell is the median time of an inference, in ms, and the time from opening the file to its first result.
That of tensmith is a whole `tensmith run` less a `tensmith --version`, so it also has the inputs' and results' files.
ONNX Runtime gets the file by way of tf2onnx. A runtime that fails, or whose result is far from LiteRT's, has a dash.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from measure import MODELS, TENSMITH, process
from quantize import NAMES, trained

# Their own dependencies conflict with TensorFlow's, which serve them as well.
PACKAGES = ["onnx==1.24.0", "onnxruntime==1.32.0", "openvino==2026.5.1", "tf2onnx==1.17.0"]
PACKAGE_HOME = MODELS / "runtimes"
# Kernels round integers in their own ways, and a deep model makes much of that.
LEAST_DB = 10

# Each defines `load()`, which gives a function from a list of inputs to the first output.
LITERT = """
from ai_edge_litert.interpreter import Interpreter
def load():
    interpreter = Interpreter(model_path=model, num_threads=threads)
    interpreter.allocate_tensors()
    slots = [detail["index"] for detail in interpreter.get_input_details()]
    result = interpreter.get_output_details()[0]["index"]
    def run(inputs):
        for slot, array in zip(slots, inputs):
            interpreter.set_tensor(slot, array)
        timed(interpreter.invoke)
        return interpreter.get_tensor(result)
    return run
"""
OPENVINO = """
import openvino
def load():
    # Left to itself, it computes in bfloat16 where the CPU has that.
    options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(model, "CPU", options).create_infer_request()
    def run(inputs):
        return timed(lambda: request.infer(inputs, share_inputs=True, share_outputs=True))[0]
    return run
"""
ONNX_RUNTIME = """
import onnxruntime
def load():
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [edge.name for edge in session.get_inputs()]
    return lambda inputs: timed(lambda: session.run(None, dict(zip(names, inputs))))[0]
"""
TIMING = """
import statistics, sys, time, numpy as np
model, threads, inputs, times = sys.argv[1], int(sys.argv[2]), list(np.load(sys.argv[3]).values()), []
def timed(call):
    start = time.perf_counter()
    result = call()
    times.append(time.perf_counter() - start)
    return result
start = time.perf_counter()
run = load()
result = run(inputs)
first = time.perf_counter() - start
np.savez(sys.argv[4], result)
times.clear()
while len(times) < 5 or sum(times) < float(sys.argv[5]):
    run(inputs)
print(statistics.median(times) * 1e3, first * 1e3)
"""

Times = tuple[float, float]
Runtime = Callable[[], Times]


def draw_inputs(model: Path, path: Path) -> None:
    """Indices are ones, which any table has, and which leave nothing masked."""
    random = np.random.default_rng(0)

    def draw(shape: list[int], dtype: type) -> np.ndarray:
        if dtype in (np.int32, np.int64):
            return np.ones(shape, dtype)
        return (random.random(shape) * (1 if dtype == np.float32 else 100)).astype(dtype)

    np.savez(path, *(draw(edge["shape"], edge["dtype"]) for edge in Interpreter(str(model)).get_input_details()))


def wall_ms(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return (time.perf_counter() - start) * 1e3


def as_onnx(model: Path) -> Path:
    converted = MODELS / "onnx" / f"{model.parent.name}.{model.stem}.{model.stat().st_mtime_ns}.onnx"
    if not converted.exists():
        converted.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "tf2onnx.convert", "--opset", "17", "--tflite", model, "--output", converted]
        subprocess.run(list(map(str, command)), capture_output=True)
    return converted


def runtimes(model: Path, options: argparse.Namespace, scratch: Path) -> dict[str, Runtime]:
    """Each leaves its result in `scratch`. LiteRT comes first."""
    inputs, result, threads = scratch / "inputs.npz", scratch / "result.npz", options.threads

    def peer(script: str, file: Path) -> Times:
        printed = process(sys.executable, "-c", script + TIMING, file, threads, inputs, result, options.seconds).stdout
        steady, first = map(float, printed.split()[-2:])
        return steady, first

    def ours() -> Times:
        shared = [model, "--inputs", inputs, "--threads", threads]
        report = json.loads(process(TENSMITH, "bench", *shared, "--seconds", options.seconds, "--json").stdout)
        return report["median_ms"], wall_ms(TENSMITH, "run", *shared, "-o", result) - wall_ms(TENSMITH, "--version")

    draw_inputs(model, inputs)
    found = {"LiteRT": lambda: peer(LITERT, model), "tensmith": ours}
    if not options.litert_only:
        onnx = as_onnx(model)
        found |= {"OpenVINO": lambda: peer(OPENVINO, model), "ONNX Runtime": lambda: peer(ONNX_RUNTIME, onnx)}
    return found


def measure(model: Path, options: argparse.Namespace, scratch: Path) -> dict[str, np.ndarray]:
    """Each runtime's median times, or NaN. They take turns."""
    contenders, expected = runtimes(model, options, scratch), None
    rounds: dict[str, list[Times]] = {name: [] for name in contenders}
    for name, runtime in list(contenders.items()) * options.rounds:
        try:
            times = runtime()
        except subprocess.CalledProcessError:
            times = (np.nan, np.nan)
        found = next(iter(np.load(scratch / "result.npz").values())).astype(np.float64).ravel()
        expected = found if expected is None else expected
        is_close = found.shape == expected.shape and (
            np.sum((found - expected) ** 2) <= np.sum(expected**2) * 10 ** (-LEAST_DB / 10)
        )
        rounds[name].append(times if is_close else (np.nan, np.nan))
    return {name: np.median(times, axis=0) for name, times in rounds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="how long each runtime is timed in a round")
    parser.add_argument("--litert-only", action="store_true", help="leave out OpenVINO and ONNX Runtime")
    options = parser.parse_args()
    if not options.litert_only:
        uv = Path(sys.executable).with_name("uv")
        process(uv, "pip", "install", "--python", sys.executable, "--no-deps", "--target", PACKAGE_HOME, *PACKAGES)
        os.environ["PYTHONPATH"] = str(PACKAGE_HOME)
    for number, model in enumerate(options.models or (trained(name) / "float.tflite" for name in NAMES)):
        with tempfile.TemporaryDirectory() as scratch:
            times = measure(model, options, Path(scratch))
        if number == 0:
            print(f"| Model | {' | '.join(times)} | Lead over LiteRT |\n" + "|---" * (len(times) + 2) + "|")
        cells = ["-" if np.isnan(steady) else f"{steady:.3g}, {first:.3g}" for steady, first in times.values()]
        lead = ", ".join(f"{ratio:.2f}x" for ratio in times["LiteRT"] / times["tensmith"])
        print(f"| {model.parent.name}/{model.stem} | {' | '.join(cells)} | {lead} |", flush=True)


if __name__ == "__main__":
    main()
