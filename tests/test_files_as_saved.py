"""Files as people have them. Each gives the result of the clean one, or a message that names the cause."""

import gzip
import io
import shutil
import tarfile
import zipfile

import keras
import numpy as np
import pytest
from PIL import Image

from harness import tensmith
from harness.tensmith import DIGITS, DIGITS_INPUTS, ROOT

STORED, IMAGES = ROOT / "tests" / "stored", np.load(DIGITS_INPUTS)["image"]


@pytest.fixture
def converted(tmp_path):
    def convert(source, *flags):
        tensmith.succeed("convert", source, "-o", tmp_path / "out.tflite", *flags)
        return (tmp_path / "out.tflite").read_bytes()

    return convert


def nested(folder, *names):
    shutil.copytree(DIGITS, folder.joinpath(*names))
    return folder


def from_a_mac(folder):
    shutil.copytree(DIGITS, folder / "packed" / "__MACOSX" / "digits")
    return shutil.make_archive(folder / "digits", "zip", nested(folder / "packed", "digits"))


def from_windows(folder):
    with zipfile.ZipFile(folder / "DIGITS.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in filter(lambda path: path.is_file(), DIGITS.rglob("*")):
            archive.writestr(str(path.relative_to(DIGITS.parent)).replace("/", "\\"), path.read_bytes())
    return folder / "DIGITS.ZIP"


def from_a_hub(folder):
    (nested(folder, "packed") / "packed" / "config.json").write_text("{}")
    return shutil.make_archive(folder / "digits", "zip", folder / "packed")


SAVED_MODELS = {
    "its graph's file": lambda _: DIGITS / "saved_model.pb",
    "one version": lambda folder: nested(folder / "served", "1700000000"),
    "a name and a version": lambda folder: nested(folder / "served", "digits", "1"),
    "spaces and accents": lambda folder: nested(folder, "mes modèles", "数字 (1)") / "mes modèles" / "数字 (1)",
    "zip": lambda folder: shutil.make_archive(folder / "digits", "zip", DIGITS),
    "tar": lambda folder: shutil.make_archive(folder / "digits", "tar", nested(folder / "packed", "digits", "1")),
    "tar.gz": lambda folder: shutil.make_archive(folder / "digits", "gztar", DIGITS),
    "misnamed": lambda folder: shutil.move(
        shutil.make_archive(folder / "digits", "gztar", DIGITS), folder / "model.h5"
    ),
    "macOS": from_a_mac,
    "Windows": from_windows,
    "beside a config.json": from_a_hub,
}


@pytest.mark.parametrize("form", SAVED_MODELS)
def test_a_saved_model(form, converted, tmp_path):
    assert converted(SAVED_MODELS[form](tmp_path)) == converted(DIGITS)


def test_a_keras_model_unzipped_or_zipped_again(converted, tmp_path):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    model.save(tmp_path / "clean.keras")
    model.save(tmp_path / "packed" / "model", zipped=False)
    (tmp_path / "twice").mkdir()
    shutil.copy(tmp_path / "clean.keras", tmp_path / "twice" / "MODEL.KERAS")
    zips = [shutil.make_archive(tmp_path / name, "zip", tmp_path / name) for name in ("packed", "twice")]
    for source in [tmp_path / "packed" / "model", *zips]:
        assert converted(source) == converted(tmp_path / "clean.keras")


def test_several_models_are_listed(tmp_path, output):
    served = nested(nested(tmp_path / "served", "1"), "2")
    assert "2 models, such as `1`, `2`" in tensmith.refuse(served, output)
    assert "2 models" in tensmith.refuse(shutil.make_archive(served, "zip", served), output)
    assert "holds no SavedModel" in tensmith.refuse(DIGITS_INPUTS, output)
    (tmp_path / "graph.gz").write_bytes(gzip.compress((DIGITS / "saved_model.pb").read_bytes()))
    assert "run `gunzip`" in tensmith.refuse(tmp_path / "graph.gz", output)


def test_nothing_in_an_archive_leads_out_of_it(tmp_path, output):
    with tarfile.open(tmp_path / "climbs.tar", "w") as archive:
        archive.add(DIGITS / "saved_model.pb", "../saved_model.pb")
    assert "outside its folder" in tensmith.refuse(tmp_path / "climbs.tar", output)

    with tarfile.open(tmp_path / "links.tar", "w") as archive:
        archive.add(DIGITS / "saved_model.pb", "saved_model.pb")
        link = tarfile.TarInfo("variables")
        link.type, link.linkname = tarfile.SYMTYPE, str(DIGITS / "variables")
        archive.addfile(link)
    assert "is missing" in tensmith.refuse(tmp_path / "links.tar", output)


def test_an_archive_that_is_cut_short_or_swells(tmp_path, output):
    whole = shutil.make_archive(tmp_path / "whole", "gztar", DIGITS)
    with open(whole, "rb") as file:
        (tmp_path / "half.tar.gz").write_bytes(file.read()[:-6])
    assert "cannot unpack it" in tensmith.refuse(tmp_path / "half.tar.gz", output)

    header = tarfile.TarInfo("saved_model.pb")
    header.size = 1 << 32
    (tmp_path / "swells.tar").write_bytes(header.tobuf())
    assert "far more than a model would" in tensmith.refuse(tmp_path / "swells.tar", output)


WINDOWS = {
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("editor", WINDOWS)
def test_text_from_windows(editor, converted, tmp_path):
    def resaved(path):
        (tmp_path / "windows").mkdir(exist_ok=True)
        (tmp_path / "windows" / path.name).write_bytes(WINDOWS[editor](path.read_text()))
        return tmp_path / "windows" / path.name

    tensmith.succeed("convert", DIGITS, "-o", tmp_path / "MODEL.MLIR", "--input-shape", "image=1,20,20,1")
    assert converted(resaved(tmp_path / "MODEL.MLIR")) == converted(tmp_path / "MODEL.MLIR")
    (tmp_path / "labels.txt").write_text("".join(f"chiffre n° {digit}\n" for digit in range(10)))
    files = {
        "--recipe": STORED / "digits.v1.toml",
        "--statistics": STORED / "digits.v1.json",
        "--target": STORED / "npu.v1.toml",
        "--labels": tmp_path / "labels.txt",
    }
    clean = converted(DIGITS, *(word for pair in files.items() for word in pair))
    assert converted(DIGITS, *(word for flag, path in files.items() for word in (flag, resaved(path)))) == clean


def test_text_in_a_legacy_encoding_is_named(tmp_path, output):
    (tmp_path / "recipe.toml").write_bytes('# données\nversion = 1\nmode = "f16"'.encode("cp1252"))
    assert "not UTF-8" in tensmith.refuse(DIGITS, output, "--recipe", tmp_path / "recipe.toml")


def calibrated(converted, path):
    return converted(DIGITS, "--quantize", "int8", "--calibration", path)


@pytest.mark.parametrize("form", ["compressed", "float64", "big-endian", "Fortran", "upper case"])
def test_arrays(form, converted, tmp_path):
    forms = {"float64": IMAGES.astype("f8"), "big-endian": IMAGES.astype(">f4"), "Fortran": np.asfortranarray(IMAGES)}
    (tmp_path / "arrays").mkdir()
    with open(tmp_path / "arrays" / ("ALL.NPZ" if form == "upper case" else "all.npz"), "wb") as file:
        (np.savez_compressed if form == "compressed" else np.savez)(file, image=forms.get(form, IMAGES))
    assert calibrated(converted, tmp_path / "arrays") == calibrated(converted, DIGITS_INPUTS)


def test_a_folder_of_mixed_images(converted, tmp_path):
    for name in ("clean", "mixed"):
        (tmp_path / name).mkdir()
    for index, pixels in enumerate(np.uint8(IMAGES.clip(0, 1) * 255).reshape(-1, 20, 20)):
        image, encoded = Image.fromarray(pixels), io.BytesIO()
        image.save(tmp_path / "clean" / f"{index:03}.png")
        image.convert(["L", "RGB", "RGBA", "P", "LA"][index % 5]).save(encoded, "png")
        (tmp_path / "mixed" / f"{index:03}.{['PNG', 'jpg'][index % 2]}").write_bytes(encoded.getvalue())
    for stray in ("Thumbs.db", ".DS_Store", "._000.png", "labels.csv"):
        (tmp_path / "mixed" / stray).write_text("stray")
    flags = ["--quantize", "int8", "--scale", "255", "--calibration"]
    assert converted(DIGITS, *flags, tmp_path / "mixed") == converted(DIGITS, *flags, tmp_path / "clean")
