"""Seeded mutations of each format convert or are refused, within a cap on time and memory. MUTATIONS says how many."""

import os
from pathlib import Path

import pytest

from harness import mutations, specimens, tensmith
from harness.tensmith import DIGITS

SEEDS = range(int(os.environ.get("MUTATIONS", "40")))
CONVERT, INT8 = ["convert", "{}"], ["--quantize", "int8"]
# The specimen, its file that is damaged, and the command that reads it. A `Path` is that of another specimen.
FORMATS = {
    "SavedModel": ("saved", "saved_model.pb", CONVERT),
    "checkpoint": ("saved", "variables/variables.index", CONVERT),
    "zip": ("saved.zip", "", CONVERT),
    "tar": ("saved.tar", "", CONVERT),
    "GraphDef": ("graph.pb", "", CONVERT),
    "GraphDef text": ("graph.pbtxt", "", CONVERT),
    "keras": ("model.keras", "", CONVERT),
    "h5": ("model.h5", "", CONVERT),
    "tflite": ("float.tflite", "", CONVERT),
    "tflite in int8": ("int8.tflite", "", CONVERT),
    "running tflite": ("float.tflite", "", ["run", "{}", "--inputs", Path("inputs.npz")]),
    "running tflite in int8": ("int8.tflite", "", ["run", "{}", "--inputs", Path("image.npz")]),
    "tf text": ("tf.mlir", "", CONVERT),
    "tfl text": ("tfl.mlir", "", CONVERT),
    "StableHLO text": ("text", "", CONVERT),
    "StableHLO bytecode": ("bytecode", "", CONVERT),
    "JAX export": ("export", "", CONVERT),
    "npz": ("inputs.npz", "", ["run", Path("float.tflite"), "--inputs", "{}"]),
    "npy": ("samples.npy", "", ["convert", Path("model.h5"), *INT8, "--calibration", "{}"]),
    "image": ("photo.png", "", ["convert", DIGITS, *INT8, "--calibration", "{}"]),
    "recipe": ("digits.v1.toml", "", ["convert", DIGITS, "--recipe", "{}", "--statistics", Path("digits.v1.json")]),
    "statistics": ("digits.v1.json", "", ["convert", DIGITS, *INT8, "--statistics", "{}"]),
    "target": ("npu.v1.toml", "", ["convert", DIGITS, "--target", "{}"]),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("specimens")
    specimens.write(folder)
    return folder


@pytest.mark.parametrize("name", FORMATS)
def test_damage_is_converted_or_refused(name, folder, tmp_path):
    specimen, member, command = FORMATS[name]
    command = [folder / word if isinstance(word, Path) else word for word in command]
    whole = [folder / specimen if word == "{}" else word for word in command]
    assert tensmith.status(*whole, "-o", tmp_path / "out") == 0
    assert mutations.faults(folder / specimen, member, command, SEEDS, tmp_path) == {}
