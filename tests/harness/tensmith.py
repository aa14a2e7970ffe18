"""Drives the release binary, or the one that TENSMITH names."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
BINARY = os.environ.get("TENSMITH", TARGET / "release" / "tensmith")
DIGITS, DIGITS_INPUTS = ROOT / "examples" / "digits", ROOT / "examples" / "digits.npz"


def execute(args, status):
    done = subprocess.run([BINARY, *map(str, args)], capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr or done.stdout
    return done


def status(*args):
    """How a command ends."""
    return subprocess.run([BINARY, *map(str, args)], capture_output=True, timeout=600).returncode


def succeed(*args):
    """What a command that must succeed prints."""
    return execute(args, 0).stdout


def report(*args):
    """What a command that must succeed tells a script."""
    return json.loads(succeed(*args, "--json"))


def refuse(source, output, *flags):
    """The message of a conversion that must fail, and leave the output's folder as it was."""

    def contents():
        return {path.name: path.is_file() and path.read_bytes() for path in output.parent.iterdir()}

    before = contents()
    message = execute(["convert", source, "-o", output, *flags], 1).stderr
    assert message.startswith("error: ")
    assert contents() == before
    return message


def run(model, feeds, scratch, *flags):
    """The results of one call for each feed, on tensmith's own runtime."""
    pairs = [(scratch / f"in.{step}.npz", scratch / f"out.{step}.npz") for step in range(len(feeds))]
    for feed, (inputs, _) in zip(feeds, pairs, strict=True):
        np.savez(inputs, **feed)
    succeed("run", model, *flags, *(arg for inputs, outputs in pairs for arg in ("--inputs", inputs, "-o", outputs)))
    return [dict(np.load(outputs)) for _, outputs in pairs]
