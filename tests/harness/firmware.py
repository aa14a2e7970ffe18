"""Builds compiled models into one C program, and runs that on this CPU or on an emulated Cortex-M4."""

import io
import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BOARD = ROOT / "examples" / "firmware"
CORTEX_M4 = "thumbv7em-none-eabihf"
CROSS_COMPILER = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mfloat-abi=hard", "-ffreestanding", "-nostdlib"]
# Each instruction takes a nanosecond.
EMULATOR = ["qemu-system-arm", "-M", "mps2-an386", "-nographic", "-semihosting", "-icount", "shift=0", "-kernel"]

Arrays = Mapping[str, NDArray[Any]]
# What `tensmith compile --json` tells.
Compiled = Mapping[str, Any]


class Call(NamedTuple):
    outputs: Arrays
    status: int
    stack_bytes: int
    nanoseconds: int


@cache
def environment(target: str | None) -> dict[str, str]:
    """For cargo. A warning is an error."""
    flags = subprocess.check_output([ROOT / "scripts" / "cortex-m4"], text=True) if target else ""
    own = {name: value for name, value in os.environ.items() if not name.startswith(("CARGO_TARGET", "CARGO_PROFILE"))}
    return own | {"RUSTFLAGS": f"-Dwarnings {flags}"}


def library(model: Compiled, target: str | None) -> Path:
    folder = Path(model["header"]).parent
    command = ["cargo", "build", "--quiet", "--release", "--offline", *(["--target", target] if target else [])]
    subprocess.run(command, cwd=folder, env=environment(target), check=True)
    return folder / "target" / (target or "") / "release" / f"lib{model['name']}.a"


def calls_of(model: Compiled, count: int) -> str:
    """C that makes so many calls. Its memory is not zeros, so it must be reset."""
    name = model["name"]

    def transfers(verb: str, ports: Sequence[Compiled]) -> str:
        functions = [f"{name}_{port['identifier']}" for port in ports]
        return "".join(f"{verb}({it}(&model), {it.upper()}_LEN * sizeof *{it}(&model));\n" for it in functions)

    return (
        f"{{ static {name}_model model;\n"
        f"for (unsigned at = 0; at < sizeof model; at++) ((volatile char *)&model)[at] = 0x55;\n"
        f"{name}_reset(&model);\nfor (int call = 0; call < {count}; call++) {{\n{transfers('get', model['inputs'])}"
        f"RUN({name}_run(&model));\n{transfers('put', model['outputs'])}put(costs, sizeof costs); }} }}\n"
    )


def link(jobs: Sequence[tuple[Compiled, Sequence[Arrays]]], folder: Path, target: str | None = None) -> Path:
    """A program that calls each model on each of its feeds."""
    includes = "".join(f'#include "{Path(model["header"]).absolute()}"\n' for model, _ in jobs)
    calls = "".join(calls_of(model, len(feeds)) for model, feeds in jobs)
    (folder / "calls.h").write_text(f"{includes}static void run_all(void) {{\n{calls}}}\n")
    board: list[str | Path] = [*CROSS_COMPILER, "-I", BOARD, "-T", BOARD / "board.ld", BOARD / "board.c"]
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", "-Wl,--gc-sections,-z,noexecstack,-z,now"]
    libraries, program = [library(model, target) for model, _ in jobs], folder / (target or "host")
    compiler = board if target else ["cc"]
    subprocess.run([*compiler, *flags, "-I", folder, HERE / "driver.c", *libraries, "-o", program], check=True)
    return program


def run(jobs: Sequence[tuple[Compiled, Sequence[Arrays]]], program: Path) -> list[list[Call]]:
    """The calls of each model, by a program that was linked for these jobs."""
    arrays = [feed[port["name"]] for model, feeds in jobs for feed in feeds for port in model["inputs"]]
    program.with_name("inputs.bin").write_bytes(b"".join(array.tobytes() for array in arrays))
    emulator = EMULATOR if program.name == CORTEX_M4 else []
    subprocess.run([*emulator, program], cwd=program.parent, stdin=subprocess.DEVNULL, check=True, timeout=300)
    written = io.BytesIO(program.with_name("outputs.bin").read_bytes())

    def take(dtype: str, shape: Sequence[int]) -> NDArray[Any]:
        return np.frombuffer(written.read(np.empty(shape, dtype).nbytes), dtype).reshape(shape)

    def call(model: Compiled) -> Call:
        outputs = {port["name"]: take(port["dtype"], port["shape"]) for port in model["outputs"]}
        return Call(outputs, *take("uint32", [3]).tolist())

    return [[call(model) for _ in feeds] for model, feeds in jobs]
