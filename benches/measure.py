"""What the benchmarks share: where things are, and timing whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
TENSMITH = ROOT / "target" / "release" / "tensmith"
MODELS = ROOT / "target" / "benches"

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    stdout: str


def process(*command: object) -> Cost:
    """Runs a command. GNU time measures its peak memory, which a child of this process would inherit."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        timed = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, command)]
        done = subprocess.run(timed, capture_output=True, text=True, check=True)
        return Cost(time.perf_counter() - start, int(peak.read()) / 1024, done.stdout)


def python_with(requirement: str) -> Path:
    """The interpreter of an environment that has just this package, whose dependencies may conflict with the tests'."""
    home, uv = MODELS / requirement, Path(sys.executable).with_name("uv")
    process(uv, "venv", "--allow-existing", "--python", sys.executable, home)
    process(uv, "pip", "install", "--compile-bytecode", "--python", home, requirement)
    return home / "bin" / "python"
