"""Times the Python package beside the Rust crate, and `tensmith.lite` beside `tf.lite` on a live Keras model."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measure import MODELS, ROOT, process

import tensmith
from tensmith import lite

ROUNDS = 9
TIMING = ROOT / "target" / "release" / "examples" / "timing"


def median(count: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def beside_rust(name: str, source: Path, inputs: dict[str, Any], conversions: int, calls: int) -> None:
    output, saved = MODELS / "python.tflite", MODELS / "python.npz"
    np.savez(saved, **inputs)

    def in_python() -> list[float]:
        converting = median(conversions, lambda: tensmith.convert(source, output))
        model, interpreter = tensmith.load(output, threads=1), lite.Interpreter(output)
        (array,), (first,), (last,) = inputs.values(), interpreter.get_input_details(), interpreter.get_output_details()

        def invoke() -> object:
            interpreter.set_tensor(first["index"], array)
            interpreter.invoke()
            return interpreter.get_tensor(last["index"])

        return [converting, median(calls, lambda: model.run(**inputs)), median(calls, invoke)]

    def in_rust() -> list[float]:
        converting, calling = map(float, process(TIMING, source, output, saved, conversions, calls).stdout.split())
        return [converting, calling, calling]

    python, rust = 1e6 * np.median([[in_python(), in_rust()] for _ in range(ROUNDS)], axis=0)
    for what, own, other in zip(("convert", "Model.run", "Interpreter"), python, rust, strict=True):
        print(
            f"{name}, {what}: {own:.1f} us in Python, {other:.1f} in Rust: {own - other:+.1f}, {own / other - 1:+.1%}"
        )


def main() -> None:
    MODELS.mkdir(exist_ok=True)
    script = "import time, numpy; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"
    for module in ("tensmith", "tensmith.lite"):
        times = [float(process(sys.executable, "-c", script.format(module)).stdout) for _ in range(ROUNDS)]
        print(f"import {module}: {1e3 * statistics.median(times):.1f} ms after NumPy")
    image = np.load(ROOT / "examples" / "digits.npz")["image"][:1]
    beside_rust("digits", ROOT / "examples" / "digits", {"image": image}, 100, 1000)

    import keras
    import tensorflow as tf

    model = keras.applications.ResNet50(weights=None, input_tensor=keras.Input((224, 224, 3), 1, name="image"))
    if not (MODELS / "python_resnet").exists():
        model.export(str(MODELS / "python_resnet"), verbose=False)
    image = np.random.default_rng(0).random((1, 224, 224, 3), np.float32)
    beside_rust("ResNet-50", MODELS / "python_resnet", {"image": image}, 3, 5)
    ours, theirs = (median(3, own.TFLiteConverter.from_keras_model(model).convert) for own in (lite, tf.lite))
    print(f"ResNet-50, from_keras_model: {ours:.2f} s, and {theirs:.2f} s in tf.lite: {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
