"""Times JAX models: their conversion beside Google's litert-converter, and their files in LiteRT beside their Keras
twins'. Prints two Markdown tables.

Both converters start from the same StableHLO text, which JAX has written beforehand.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from measure import MODELS, ROOT, TENSMITH, process, python_with

NAMES = ["cnn", "transformer", "rnn"]
FORMS = ["text", "bytecode", "export", "saved_model"]
PEER = "litert-converter==0.5.0"
PEER_MEMORY = 8 << 30
ROUNDS = 5
EXPORT = """
import sys, pathlib, numpy as np
tests, name, folder = sys.argv[1], sys.argv[2], pathlib.Path(sys.argv[3])
sys.path.insert(0, tests)
from harness import jax_forms
from jax_models.twins import MODELS
model, random = MODELS[name](), np.random.default_rng(0)
samples, twin = np.stack([model.draw(random) for _ in range(32)]), model.keras()
folder.mkdir(parents=True)
np.save(folder / "samples.npy", samples)
for form in jax_forms.FORMS:
    jax_forms.save(model.function, samples[:1], form, folder)
twin.set_weights([weight + random.uniform(0, 0.02, weight.shape) for weight in twin.get_weights()])
twin.save(folder / "twin.keras")
"""
CONVERT = """
import sys, time
from litert_converter.mlir import ir, passmanager
from litert_converter.mlir._mlir_libs import converter_api_ext as api
start = time.perf_counter()
with ir.Context() as context, ir.Location.unknown():
    api.prepare_mlir_context(context)
    module = ir.Module.parse(open(sys.argv[1]).read())
    api.run_convert_to_tfl_passes(module, passmanager.PassManager(), api.ConvertToTFLConfig())
    api.export_flatbuffer_to_file(module.operation, sys.argv[2])
print(time.perf_counter() - start)
"""


def exported(name: str) -> Path:
    folder = MODELS / "jax" / name
    if not folder.exists():
        process(sys.executable, "-c", EXPORT, ROOT / "tests", name, folder)
    return folder


def inference_ms(models: list[Path], sample: np.ndarray) -> list[float]:
    """The median time of each on one thread. They take turns, since the machine's speed drifts."""
    interpreters = [Interpreter(model_path=str(model), num_threads=1) for model in models]
    times: list[list[float]] = [[] for _ in models]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
    for _ in range(40):
        for interpreter, own in zip(interpreters, times, strict=True):
            for _ in range(10):
                interpreter.set_tensor(interpreter.get_input_details()[0]["index"], sample)
                start = time.perf_counter()
                interpreter.invoke()
                own.append(time.perf_counter() - start)
    return [statistics.median(own) * 1e3 for own in times]


def conversion_row(folder: Path, peer: Path) -> str:
    ours, theirs = folder / "ours.tflite", folder / "theirs.tflite"
    rounds = []
    for _ in range(ROUNDS):
        own = process(TENSMITH, "convert", folder / "text", "-o", ours, "--json")
        try:
            other = process("prlimit", f"--as={PEER_MEMORY}", peer, "-c", CONVERT, folder / "text", theirs)
        except subprocess.CalledProcessError as failure:
            return f"{failure.stderr.splitlines()[-1].strip()} / {own.seconds:.3g} | | |"
        stages = sum(stage["ms"] for stage in json.loads(own.stdout)["timings"] if stage["stage"] != "verify") / 1e3
        rounds.append(
            [other.seconds, own.seconds, float(other.stdout.split()[-1]), stages, other.megabytes, own.megabytes]
        )
    figures = [*np.median(rounds, axis=0), *inference_ms([theirs, ours], np.load(folder / "samples.npy")[0])]
    return " | ".join(f"{a:.3g} / {b:.3g} = {a / b:.3g}x" for a, b in zip(figures[::2], figures[1::2], strict=True))


def inference_row(folder: Path, *flags: object) -> str:
    sources = [folder / source for source in ["twin.keras", *FORMS]]
    for source in sources:
        process(TENSMITH, "convert", source, "-o", source.with_suffix(".tflite"), *flags)
    twin, *forms = inference_ms(
        [source.with_suffix(".tflite") for source in sources], np.load(folder / "samples.npy")[0]
    )
    return " | ".join([f"{twin:.3f}", *(f"{form / twin:.2f}x" for form in forms)])


def main() -> None:
    folders, peer = {name: exported(name) for name in NAMES}, python_with(PEER)
    print("| Model | Convert, s | Without start-up and checking, s | Peak memory, MB | Inference in LiteRT, ms |")
    print("|---" * 5 + "|")
    for name, folder in folders.items():
        print(f"| {name} | {conversion_row(folder, peer)} |", flush=True)
    print("\n| Model | Keras twin, ms | Text | Bytecode | Export | SavedModel |\n" + "|---" * 6 + "|")
    for name, folder in folders.items():
        print(f"| {name}, float | {inference_row(folder)} |")
        print(
            f"| {name}, int8 | {inference_row(folder, '--quantize', 'int8', '--calibration', folder / 'samples.npy')} |"
        )


if __name__ == "__main__":
    main()
