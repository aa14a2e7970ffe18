"""Measures compiled models beside TFLite Micro, on this CPU and on an emulated Cortex-M4. Prints a Markdown table.

It takes .tflite files, or else the digits example in int8. Both get the same random inputs. Times are medians, in
rounds that alternate. That of TFLite Micro is of `invoke` in its Python build, and its arena is the least that it runs
in, without its stack. tensmith's memory is its whole instance plus the stack that a run overwrites. Flash is all of a
firmware that runs the model.
"""

import argparse
import bisect
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from measure import MODELS, ROOT, TENSMITH, process
from tflite_micro.python.tflite_micro import runtime

sys.path.append(str(ROOT / "tests"))
from harness import firmware  # noqa: E402

CALLS, ROUNDS, LARGE_ARENA = 64, 5, 1 << 24
HEADINGS = [
    *("Model", "Equal outputs", "TFLM arena", "Memory", "TFLM, ms", "Compiled, ms", "Speed-up"),
    *("M4 flash", "of that, weights", "M4 RAM", "of that, stack", "M4 instructions"),
]


def draw(port: firmware.Compiled, rng: np.random.Generator) -> Any:
    """Noise of some level and some strength, so that a classifier gives various answers."""
    noise = rng.normal(rng.uniform(-0.5, 0.5), rng.uniform(0.05, 0.6), tuple(port["shape"]))
    if port["dtype"] == "float32":
        return noise.astype(np.float32)
    limits = np.iinfo(port["dtype"])
    return np.interp(noise, [-1, 1], [limits.min, limits.max]).round().astype(port["dtype"])


def least_arena(file: Path) -> int:
    def runs_in(size: int) -> bool:
        # It may crash for lack of room.
        if (child := os.fork()) == 0:
            os.close(sys.stderr.fileno())
            try:
                runtime.Interpreter.from_file(str(file), arena_size=size).invoke()
                os._exit(0)
            finally:
                os._exit(1)
        return os.waitpid(child, 0)[1] == 0

    return bisect.bisect_left(range(LARGE_ARENA), True, key=runs_in)


def interpret(file: Path, model: firmware.Compiled, feeds: list[firmware.Arrays]) -> list[firmware.Call]:
    interpreter, calls = runtime.Interpreter.from_file(str(file), arena_size=LARGE_ARENA), []
    for feed in feeds:
        for at, array in enumerate(feed.values()):
            interpreter.set_input(array, at)
        start = time.perf_counter_ns()
        interpreter.invoke()
        elapsed = time.perf_counter_ns() - start
        outputs = {port["name"]: interpreter.get_output(at).copy() for at, port in enumerate(model["outputs"])}
        calls.append(firmware.Call(outputs, 0, 0, elapsed))
    return calls


def measure(file: Path, folder: Path) -> list[str]:
    model = json.loads(process(TENSMITH, "compile", file, "-o", folder / "model", "--json").stdout)
    rng = np.random.default_rng(0)
    feeds: list[firmware.Arrays] = [{port["name"]: draw(port, rng) for port in model["inputs"]} for _ in range(CALLS)]
    jobs = [(model, feeds)]
    host, board = (firmware.link(jobs, folder, target) for target in (None, firmware.CORTEX_M4))
    rounds = [(interpret(file, model, feeds), firmware.run(jobs, host)[0]) for _ in range(ROUNDS)]
    theirs, ours = ([call for own in rounds for call in own[side]] for side in (0, 1))
    [emulated] = firmware.run(jobs, board)
    equal = sum(
        all(np.array_equal(call.outputs[name], array) for call in calls for name, array in expected.outputs.items())
        for expected, *calls in zip(*rounds[0], emulated, strict=True)
    )
    slow, fast, instructions = (
        statistics.median(it.nanoseconds for it in own) / 1e6 for own in (theirs, ours, emulated)
    )
    stack, board_stack = (max(call.stack_bytes for call in own) for own in (ours, emulated))
    flash = int(process("arm-none-eabi-size", board).stdout.splitlines()[1].split()[0])
    memory = model["memory_bytes"]
    return [
        *(file.stem, f"{equal} of {CALLS}", f"{least_arena(file):,}", f"{memory + stack:,}"),
        *(f"{slow:.3f}", f"{fast:.3f}", f"{slow / fast:.1f}x"),
        *(f"{size:,}" for size in (flash, model["constant_bytes"], memory + board_stack, board_stack)),
        f"{instructions:.2f} M",
    ]


def quantized_digits() -> Path:
    digits, file = ROOT / "examples" / "digits", MODELS / "digits.tflite"
    MODELS.mkdir(parents=True, exist_ok=True)
    int8 = ["--quantize", "int8", "--io-type", "int8", "--calibration", digits.with_suffix(".npz")]
    process(TENSMITH, "convert", digits, "-o", file, "--target", "micro", *int8)
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE.tflite")
    files = parser.parse_args().files or [quantized_digits()]
    print("|", " | ".join(HEADINGS), "|\n" + "|---" * len(HEADINGS) + "|")
    for file in files:
        with tempfile.TemporaryDirectory() as folder:
            print("|", " | ".join(measure(file, Path(folder))), "|", flush=True)


if __name__ == "__main__":
    main()
