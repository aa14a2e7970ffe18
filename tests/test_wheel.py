"""The wheel that `scripts/test` has built, in an environment with nothing but NumPy."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from harness.tensmith import DIGITS, ROOT, TARGET


def test_it_converts_the_example(tmp_path):
    def printed(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    uv, python = Path(sys.executable).with_name("uv"), tmp_path / "venv" / "bin" / "python"
    wheel = max((TARGET / "wheels").glob("*.whl"), key=lambda path: path.stat().st_mtime)
    printed(uv, "venv", "--quiet", "--python", sys.executable, "venv")
    printed(uv, "pip", "install", "--quiet", "--python", python, wheel, f"numpy=={version('numpy')}")
    assert len(printed(uv, "pip", "freeze", "--quiet", "--python", python).splitlines()) == 2
    assert "Checked" in printed(python.with_name("tensmith"), "convert", DIGITS, "-o", "digits.tflite")
    assert "0 1 2 3 4 5 6 7 8 9" in printed(python, ROOT / "examples" / "quantize_digits.py")
