"""Converts a model of 3 GB in each mode, measures the private memory that takes, and runs each file in LiteRT."""

import argparse
import subprocess
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from measure import MODELS, TENSMITH

WORDS, WIDTH, INNER, BLOCKS, TOKENS = 65536, 4096, 16384, 4, 4
FOLDER = MODELS / "huge"
MODES = ["float", "f16", "dynamic", "int4", "int8", "16x8"]


def build() -> None:
    """An embedding of 1 GB and residual blocks of 0.5 GB each, as a SavedModel and as a Keras file."""
    import keras

    keras.utils.set_random_seed(0)
    ids = keras.Input((TOKENS,), 1, "int32", name="ids")
    x = keras.layers.Embedding(WORDS, WIDTH)(ids)
    for _ in range(BLOCKS):
        x += keras.layers.Dense(WIDTH)(keras.layers.Dense(INNER, "relu")(keras.layers.LayerNormalization()(x)))
    model, samples = keras.Model(ids, x), np.random.default_rng(0).integers(0, WORDS, (8, 1, TOKENS), np.int32)
    FOLDER.mkdir(parents=True, exist_ok=True)
    model.export(FOLDER / "saved", verbose=False)
    model.save(FOLDER / "model.keras")
    np.save(FOLDER / "samples.npy", samples)
    np.save(FOLDER / "expected.npy", model(samples[0]))


def private_peak(*command: object) -> tuple[float, float]:
    """The seconds that a command takes, and the most gigabytes that it holds which are not pages of a file."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as running:
        while running.poll() is None:
            for line in Path(f"/proc/{running.pid}/status").read_text().splitlines():
                peak = max(peak, int(line.split()[1]) if line.startswith("RssAnon") else 0)
            time.sleep(0.005)
    if running.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, peak * 1024 / 1e9


def sqnr_in_litert(path: Path) -> float:
    (found,) = (
        Interpreter(str(path)).get_signature_runner("serving_default")(ids=np.load(FOLDER / "samples.npy")[0]).values()
    )
    expected = np.load(FOLDER / "expected.npy")
    return float(10 * np.log10(np.sum(expected**2) / np.sum((found - expected) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--source", choices=["saved", "model.keras"], default="saved")
    args = parser.parse_args()
    if not (FOLDER / "expected.npy").exists():
        build()
    print("| Mode | File, GB | Time, s | Private memory, GB | SQNR in LiteRT, dB |\n|---|---|---|---|---|")
    for mode in args.modes:
        flags: list[object] = [] if mode == "float" else ["--quantize", mode]
        flags += ["--calibration", FOLDER / "samples.npy"] if mode in ("int8", "16x8") else []
        output = FOLDER / "out.tflite"
        seconds, memory = private_peak(TENSMITH, "convert", FOLDER / args.source, "-o", output, *flags)
        size = output.stat().st_size / 1e9
        print(f"| `{mode}` | {size:.2f} | {seconds:.1f} | {memory:.2f} | {sqnr_in_litert(output):.0f} |", flush=True)
        output.unlink()


if __name__ == "__main__":
    main()
