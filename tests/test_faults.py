"""A full disk, a signal or a careless path leaves no partial output, and harms no file."""

import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from harness import tensmith
from harness.tensmith import DIGITS, DIGITS_INPUTS

ENDLESS = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.while(%y = %x) : tensor<f32> cond {
    %same = stablehlo.compare EQ, %y, %y : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %same : tensor<i1>
  } do {
    %next = stablehlo.cosine %y : tensor<f32>
    stablehlo.return %next : tensor<f32>
  }
  return %0 : tensor<f32>
}"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def is_writing(process, folder):
    """Whether it has a file open in the folder, other than one that it reads."""
    try:
        files = [link.readlink() for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    except FileNotFoundError:
        return False
    return any(file.parent == folder and file.name.startswith(("#", ".tensmith-")) for file in files)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_the_folder_as_it_was(sent, tmp_path, output):
    (tmp_path / "endless.mlir").write_text(ENDLESS)
    np.save(tmp_path / "x.npy", np.float32(1))
    output.write_text("an earlier model")
    before = contents(tmp_path)
    command = [
        tensmith.BINARY,
        "convert",
        tmp_path / "endless.mlir",
        "-o",
        output,
        "--check-inputs",
        tmp_path / "x.npy",
    ]
    with subprocess.Popen(command) as running:
        while running.poll() is None and not is_writing(running, tmp_path):
            time.sleep(0.005)
        running.send_signal(sent)
    assert running.returncode == (-sent if sent == signal.SIGKILL else 130)
    assert contents(tmp_path) == before


COMMANDS = {
    "tflite": ["convert", DIGITS],
    "mlir": ["convert", DIGITS, "--input-shape", "image=1,20,20,1"],
    "json": ["calibrate", DIGITS, "--calibration", DIGITS_INPUTS],
    "npz": ["run", DIGITS, "--inputs", DIGITS_INPUTS],
    "txt": ["opt", DIGITS],
}


@pytest.mark.parametrize("extension", COMMANDS)
def test_a_write_that_fails_leaves_the_old_file(extension, tmp_path):
    output = tmp_path / f"out.{extension}"
    output.write_text("an earlier result")
    limited = ["sh", "-c", 'trap "" XFSZ; exec prlimit --fsize=200 "$@"', "sh", tensmith.BINARY]
    done = subprocess.run([*limited, *COMMANDS[extension], "-o", output], capture_output=True, text=True)
    assert (done.returncode, contents(tmp_path)) == (1, {output: b"an earlier result"})
    assert f"cannot write {output}" in done.stderr


@pytest.mark.parametrize("extension", COMMANDS)
def test_no_command_writes_over_its_source(extension, tmp_path):
    model = shutil.copytree(DIGITS, tmp_path / "served" / "1")
    (tmp_path / "link").symlink_to(model / "variables" / "variables.index")
    command, _, *flags = COMMANDS[extension]
    before = contents(tmp_path)
    for output in (model / "saved_model.pb", tmp_path / "link"):
        assert "part of the source" in tensmith.execute([command, model.parent, *flags, "-o", output], 1).stderr
    assert contents(tmp_path) == before
    tensmith.succeed(command, model, *flags, "-o", model / f"out.{extension}")


def test_a_tflite_file_replaces_itself_only_if_nothing_is_lost(output, tmp_path):
    tensmith.succeed("convert", DIGITS, "-o", output)
    tensmith.succeed("convert", output, "-o", output)
    for flags in (["--quantize", "dynamic"], ["--input-shape", "image=1,20,20,1"], ["--drop-metadata"]):
        assert "part of the source" in tensmith.refuse(output, output, *flags)
    inputs = shutil.copy(DIGITS_INPUTS, tmp_path)
    assert "is an input" in tensmith.execute(["run", output, "--inputs", inputs, "-o", inputs], 1).stderr


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [
        ("convert", ["--save-recipe", "old"], "is named for two outputs"),
        ("convert", ["--save-recipe", "missing/recipe.toml"], "there is no folder"),
        ("convert", ["--target", "micro", "--c-source", "./old"], "is named for two outputs"),
        ("convert", ["--target", "micro", "--c-source", "model.h"], "is named for two outputs"),
        ("convert", ["--report", "page/"], "it is a folder"),
        ("compile", ["--save-recipe", "old/Cargo.toml"], "save the recipe outside it"),
    ],
)
def test_outputs_that_cannot_all_be_written_are_refused_first(command, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tensmith.succeed(command, DIGITS, "-o", "old")
    before, int8 = contents(tmp_path), ["--quantize", "int8", "--calibration", DIGITS_INPUTS]
    assert message in tensmith.execute([command, DIGITS, "-o", "old", *int8, *flags], 1).stderr
    assert contents(tmp_path) == before
