"""Times tensmith beside TensorFlow's converter, and their files in LiteRT. Prints a Markdown table.

With no arguments it makes some of keras.applications, with seeded weights. Otherwise it takes SavedModel folders.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from measure import MODELS, TENSMITH, process

APPLICATIONS = ["MobileNetV3Small", "MobileNetV2", "EfficientNetB0", "DenseNet121", "ResNet50", "ConvNeXtTiny"]
ROUNDS = 3
EXPORT = """
import sys, keras
keras.utils.set_random_seed(0)
image = keras.Input((224, 224, 3))
getattr(keras.applications, sys.argv[1])(weights=None, input_tensor=image).export(sys.argv[2])
"""
INCUMBENT = """
import sys, time, tensorflow as tf
start = time.perf_counter()
converter = tf.lite.TFLiteConverter.from_saved_model(sys.argv[1], signature_keys=["serving_default"])
open(sys.argv[2], "wb").write(converter.convert())
print(time.perf_counter() - start)
"""


def application(name: str) -> Path:
    if not (MODELS / name).exists():
        process(sys.executable, "-c", EXPORT, name, MODELS / name)
    return MODELS / name


def litert_ms(model: Path) -> float:
    """The median time of one inference on one thread, over about a second."""
    interpreter = Interpreter(model_path=str(model), num_threads=1)
    interpreter.allocate_tensors()
    random = np.random.default_rng(0)
    times: list[float] = []
    while len(times) < 5 or sum(times) < 1:
        for detail in interpreter.get_input_details():
            interpreter.set_tensor(detail["index"], random.random(detail["shape"]).astype(detail["dtype"]))
        start = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def one_round(model: Path, scratch: Path) -> list[tuple[float, float]]:
    """Each figure as TensorFlow's and ours."""
    ours = process(TENSMITH, "convert", model, "-o", scratch / "ours.tflite")
    theirs = process(sys.executable, "-c", INCUMBENT, model, scratch / "theirs.tflite")
    return [
        (theirs.seconds, ours.seconds),
        (float(theirs.stdout.split()[-1]), ours.seconds),
        (theirs.megabytes, ours.megabytes),
        (litert_ms(scratch / "theirs.tflite"), litert_ms(scratch / "ours.tflite")),
    ]


def main() -> None:
    print("| Model | Convert, s | Without TensorFlow's import, s | Peak memory, MB | Inference in LiteRT, ms |")
    print("|---" * 5 + "|")
    ratios = []
    for model in [Path(folder) for folder in sys.argv[1:]] or map(application, APPLICATIONS):
        with tempfile.TemporaryDirectory() as scratch:
            rounds = np.array([one_round(model, Path(scratch)) for _ in range(ROUNDS)])
        ratios.append(np.median(rounds[..., 0] / rounds[..., 1], axis=0))
        cells = zip(np.median(rounds, axis=0), ratios[-1], strict=True)
        row = [f"{theirs:.4g} / {ours:.3g} = {ratio:.3g}x" for (theirs, ours), ratio in cells]
        print(f"| {model.name} | {' | '.join(row)} |", flush=True)
    print(f"| Geometric mean | {' | '.join(f'{mean:.3g}x' for mean in np.exp(np.log(ratios).mean(axis=0)))} |")


if __name__ == "__main__":
    main()
