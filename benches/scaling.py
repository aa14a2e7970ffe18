"""Times each feature on a job and on one ten times its size: in ops, in weights, and in samples."""

import argparse
import functools
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measure import MODELS, ROOT, TENSMITH, process

FOLDER, DIGITS = MODELS / "scaling", ROOT / "examples" / "digits"
INT8 = "--quantize int8 --calibration {job}/samples.npy"
# `{job}` is a folder that one of the functions below has filled, and `{out}` a path without an extension.
ON_MODELS = {
    "SavedModel": "convert {job}/saved -o {out}.tflite",
    "Keras": "convert {job}/model.keras -o {out}.tflite",
    ".tflite": "convert {job}/model.tflite -o {out}.tflite",
    "StableHLO in": "convert {job}/model.mlir -o {out}.tflite",
    "StableHLO out": "convert {job}/saved -o {out}.mlir --host-fallback --input-shape x=4,?",
    "`f16`": "convert {job}/saved -o {out}.tflite --quantize f16",
    "`int4`": "convert {job}/saved -o {out}.tflite --quantize int4 --allow-noisy",
    "`int8`": f"convert {{job}}/saved -o {{out}}.tflite {INT8} --allow-noisy",
    "`--report`": f"convert {{job}}/saved -o {{out}}.tflite {INT8} --allow-noisy --report {{out}}.html",
    "`--target micro`": "convert {job}/saved -o {out}.tflite --target micro",
    "`--partition`": "convert {job}/saved -o {out}.tflite --target xnnpack --target gpu",
    "`compile`": "compile {job}/model.tflite -o {out}",
    "`run`": "run {job}/model.tflite --inputs {job}/input.npy -o {out}.npz",
    "`compare`": "compare {job}/saved {job}/model.tflite",
    "`inspect`": "inspect {job}/saved",
    "`opt`": "opt {job}/saved --import --optimize -o {out}.mlir",
}
ON_SAMPLES = {
    "`int8`": f"convert {DIGITS} -o {{out}}.tflite {INT8}",
    "`--effort high`": f"convert {DIGITS} -o {{out}}.tflite {INT8} --effort high",
    "Images": f"calibrate {DIGITS} -o {{out}}.json --calibration {{job}}/images --scale 255",
    "Fortran's order": f"calibrate {DIGITS} -o {{out}}.json --calibration {{job}}/fortran.npz",
    "`compare`": f"compare {DIGITS} {DIGITS} --inputs {{job}}/samples.npy",
}


def residual_blocks(job: Path, count: int, width: int) -> None:
    """A Keras model and its other forms, with six ops in each block."""
    import keras

    keras.utils.set_random_seed(0)
    x = first = keras.Input((width,), 4, name="x")
    blocks: list[Any] = []
    # Keras walks a model by recursion, so a long one is made of short ones.
    for start in range(0, count, 20):
        y = entry = keras.Input((width,), 4)
        for _ in range(min(20, count - start)):
            y = keras.layers.Dense(width, "tanh")(y) * keras.layers.Dense(width, "sigmoid")(y) + y
        blocks.append(keras.Model(entry, y))
    model = keras.Model(first, functools.reduce(lambda y, block: block(y), blocks, x))
    model.save(job / "model.keras")
    model.export(job / "saved", verbose=False)
    samples = np.random.default_rng(0).standard_normal((16, 4, width), np.float32)
    np.save(job / "samples.npy", samples)
    np.save(job / "input.npy", samples[0])
    for name in ("model.tflite", "model.mlir"):
        process(TENSMITH, "convert", job / "model.keras", "-o", job / name)


def samples(job: Path, count: int) -> None:
    from PIL import Image

    pixels = np.random.default_rng(0).integers(0, 256, (count, 20, 20), np.uint8)
    arrays = (pixels[..., None] / 255).astype(np.float32)
    np.save(job / "samples.npy", arrays)
    np.savez_compressed(job / "fortran.npz", image=np.asfortranarray(arrays))
    (job / "images").mkdir()
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(job / "images" / f"{index}.png")


AXES: dict[str, tuple[Callable[[Path, int], None], dict[str, str]]] = {
    "1,200 ops": (lambda job, times: residual_blocks(job, 200 * times, 8), ON_MODELS),
    "17 MB of weights": (lambda job, times: residual_blocks(job, 2, round(1024 * times**0.5 / 32) * 32), ON_MODELS),
    "1,000 samples": (lambda job, times: samples(job, 1000 * times), ON_SAMPLES),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("-k", default="", metavar="PATTERN", help="only the rows that match")
    args = parser.parse_args()
    print("| Job | Feature | Time, s | At ten times | Ratio | Memory, MB | At ten times |\n" + "|---" * 7 + "|")
    for axis, (fill, commands) in AXES.items():
        jobs = {times: FOLDER / f"{axis.split()[-1]}_{times}" for times in (1, 10)}
        for times, job in jobs.items():
            if not job.exists():
                (draft := job.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
                fill(draft, times)
                draft.rename(job)
        for name, command in commands.items():
            if re.search(args.k, f"{axis} {name}"):
                lines = [
                    [word.format(job=job, out=FOLDER / "out") for word in command.split()] for job in jobs.values()
                ]
                rounds = [[process(TENSMITH, *line) for line in lines] for _ in range(args.rounds)]
                small, large = (
                    statistics.median(cost.seconds for cost in costs) for costs in zip(*rounds, strict=True)
                )
                memory = " | ".join(f"{cost.megabytes:.0f}" for cost in rounds[0])
                print(f"| {axis} | {name} | {small:.3f} | {large:.3f} | {large / small:.1f} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
