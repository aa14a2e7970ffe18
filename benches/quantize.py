"""Quantizes trained models with tensmith, TensorFlow and Google's litert-quantizer. Prints a Markdown table.

Each gets the same 100 calibration samples, and is timed as a whole process. tensmith and TensorFlow start from the
SavedModel; litert-quantizer takes only a .tflite file, so it starts from TensorFlow's float one, which is not timed.
SQNR is that of the file in LiteRT against the float file, on 32 other samples.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import MODELS, ROOT, TENSMITH, process, python_with

NAMES = ["resnet18", "mobilenet_v2", "minilm"]
MODES = ["int8", "16x8"]
# It pins an older LiteRT than the one that runs the files, so it has an environment of its own.
QUANTIZER = "litert-quantizer==0.11.0"

SAMPLES = """
import sys, numpy as np
source, mode, samples, output = sys.argv[1:]
arrays = dict(np.load(samples))
samples = [dict(zip(arrays, rows)) for rows in zip(*arrays.values())]
"""
TENSORFLOW = f"""{SAMPLES}
import tensorflow as tf
converter = tf.lite.TFLiteConverter.from_saved_model(source, signature_keys=["serving_default"])
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: iter(samples)
if mode == "16x8":
    sets = tf.lite.OpsSet
    converter.target_spec.supported_ops = [
        sets.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8, sets.TFLITE_BUILTINS
    ]
open(output, "wb").write(converter.convert())
"""
LITERT_QUANTIZER = f"""{SAMPLES}
import os
from litert_quantizer import quantizer, recipe
tool = quantizer.Quantizer(source, recipe.static_wi8_ai8() if mode == "int8" else recipe.static_wi8_ai16())
# The edges stay float, as in the others' files.
for edge in ("INPUT", "OUTPUT"):
    tool.update_quantization_recipe(".*", edge, algorithm_key="no_quantize")
tool.quantize(tool.calibrate({{"serving_default": samples}}, num_threads=os.cpu_count())).export_model(output, True)
"""
# In a process of its own, since a wrong file can abort the interpreter.
RUN = f"""{SAMPLES}
from ai_edge_litert.interpreter import Interpreter
run = Interpreter(model_path=source).get_signature_runner("serving_default")
np.save(output, [np.array(*run(**sample).values()) for sample in samples])
"""


def trained(name: str) -> Path:
    folder = MODELS / "trained" / name
    if not (folder / "held_out.npz").exists():
        process(sys.executable, ROOT / "benches" / "trained.py", name, folder)
    return folder


def results(model: Path, folder: Path, scratch: Path) -> np.ndarray:
    process(sys.executable, "-c", RUN, model, "", folder / "held_out.npz", scratch / "results.npy")
    return np.asarray(np.load(scratch / "results.npy"), np.float64)


def sqnr(model: Path, folder: Path, scratch: Path) -> str:
    expected = results(folder / "float.tflite", folder, scratch)
    try:
        found = results(model, folder, scratch)
    except subprocess.CalledProcessError as failure:
        print(failure.stderr, file=sys.stderr)
        return "does not run"
    return f"{10 * np.log10(np.sum(expected**2) / np.sum((expected - found) ** 2)):.1f} dB"


def row(folder: Path, mode: str, rounds: int, python: Path, scratch: Path) -> list[str]:
    """Each tool's median time and its file's SQNR. The tools take turns."""
    source, samples = folder / "saved_model", folder / "calibration.npz"
    ours = [TENSMITH, "convert", source, "--quantize", mode, "--calibration", samples]
    commands: list[list[object]] = [
        [sys.executable, "-c", TENSORFLOW, source, mode, samples],
        [python, "-c", LITERT_QUANTIZER, folder / "float.tflite", mode, samples],
        [*ours, "-o"],
        [*ours, "--effort", "high", "-o"],
    ]
    files = [scratch / f"{index}.tflite" for index in range(len(commands))]
    times = [
        [process(*command, file).seconds for command, file in zip(commands, files, strict=True)] for _ in range(rounds)
    ]
    medians = map(statistics.median, zip(*times, strict=True))
    return [f"{seconds:.3g} s, {sqnr(file, folder, scratch)}" for seconds, file in zip(medians, files, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--rounds", type=int, default=3)
    options, python = parser.parse_args(), python_with(QUANTIZER)
    print("| Model | Mode | TensorFlow | litert-quantizer | tensmith | With `--effort high` |")
    print("|---" * 6 + "|")
    for name in options.models:
        for mode in options.modes:
            with tempfile.TemporaryDirectory() as scratch:
                cells = row(trained(name), mode, options.rounds, python, Path(scratch))
            print(f"| {name} | {mode} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
