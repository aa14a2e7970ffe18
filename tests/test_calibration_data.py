"""Calibration data in every form that it is taken in, and what is refused."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from harness import litert, tensmith
from harness.tensmith import DIGITS, DIGITS_INPUTS
from test_tflite_sources import weights

IMAGES = np.load(DIGITS_INPUTS)["image"]
EXIF_ORIENTATION = 0x0112


def save(folder, **signatures):
    """A model with a signature for each pair of a function and its inputs' shapes."""
    root = tf.Module()
    for key, (function, shapes) in signatures.items():
        specs = [tf.TensorSpec(shape, name=name) for name, shape in shapes.items()]
        setattr(root, key, tf.function(function, input_signature=specs, autograph=False))
    tf.saved_model.save(root, str(folder), signatures={key: getattr(root, key) for key in signatures})
    return folder


def flags_for(*sources):
    return ["--quantize", "int8", *(flag for source in sources for flag in ("--calibration", source))]


def quantized(model, output, *sources, flags=()):
    tensmith.succeed("convert", model, "-o", output, *flags_for(*sources), *flags)
    return output.read_bytes()


def stored(path, array=None, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **arrays) if array is None else np.save(path, array)
    return path


def compressed(folder):
    np.savez_compressed(folder / "all.npz", image=IMAGES)
    return [folder / "all.npz"]


def one_file_each(folder):
    for index, image in enumerate(IMAGES):
        stored(folder / f"part-{index // 4}" / f"{index}.npy", image[None] if index % 2 else image)
    (folder / "README.txt").write_text("Digits.")
    (folder / "._0.npy").write_text("What macOS leaves behind.")
    return [folder]


def shards(folder):
    return [stored(folder / "a.npz", image=IMAGES[:3]), stored(folder / "b.npz", image=IMAGES[3:])]


FORMS = {
    "by position": lambda folder: [stored(folder / "all.npz", arr_0=IMAGES)],
    "by signature": lambda folder: [stored(folder / "all.npz", **{"serving_default/image": IMAGES})],
    "with a batch axis": lambda folder: [stored(folder / "all.npz", image=IMAGES[:, None])],
    "compressed": compressed,
    "npy": lambda folder: [stored(folder / "split=train" / "all.npy", IMAGES)],
    "named npy": lambda folder: [f"image={stored(folder / 'all.npy', IMAGES)}"],
    "big-endian doubles": lambda folder: [stored(folder / "all.npy", IMAGES.astype(">f8"))],
    "fortran order": lambda folder: [stored(folder / "all.npy", np.asfortranarray(IMAGES))],
    "one file each": one_file_each,
    "shards": shards,
    "a folder of shards": lambda folder: [shards(folder)[0].parent],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_arrays_gives_the_same_file(form, tmp_path, output):
    (tmp_path / "data").mkdir()
    assert quantized(DIGITS, output, *FORMS[form](tmp_path / "data")) == quantized(DIGITS, output, DIGITS_INPUTS)


def sqnr(expected, found):
    return 10 * np.log10(np.sum(np.square(expected)) / np.sum(np.square(expected - found)))


def dense(x):
    return {"y": x @ weights(16, 8)}


def test_rows_fill_a_fixed_batch(tmp_path, output):
    model, rows = save(tmp_path / "model", serving_default=(dense, {"x": (4, 16)})), weights(10, 16)
    rows[-1] *= 3
    quantized(model, output, stored(tmp_path / "rows.npy", rows))
    assert sqnr(dense(rows[-4:])["y"], litert.run(output, [{"x": rows[-4:]}])[0]["y"]) > 25


def test_samples_may_differ_in_their_open_sizes(tmp_path, output):
    model = save(tmp_path / "model", serving_default=(dense, {"x": (1, None, 16)}))
    sequences = [weights(length, 16) * length for length in (3, 20, 7)]
    for index, sequence in enumerate(sequences):
        stored(tmp_path / "data" / f"{index}.npy", sequence)
    quantized(model, output, tmp_path / "data")
    assert sqnr(dense(sequences[1])["y"], litert.run(output, [{"x": sequences[1][None]}])[0]["y"]) > 25


def test_each_signature_and_input_has_its_own_samples(tmp_path, output):
    def gated(x, gate):
        return {"y": dense(x)["y"] * gate}

    model = save(tmp_path / "model", small=(dense, {"x": (1, 16)}), large=(gated, {"x": (1, 16), "gate": (1, 8)}))
    small, large, gate = weights(32, 16), weights(24, 16) * 1000, weights(24, 8)
    arrays = {"x": small, "large/x": large, "gate": gate}
    quantized(
        model, output, *(f"{name}={stored(tmp_path / f'{len(name)}.npy', array)}" for name, array in arrays.items())
    )
    feeds = [("small", {"x": small[:1]}), ("large", {"x": large[:1], "gate": gate[:1]})]
    for (_, feed), function, found in zip(feeds, [dense, gated], litert.run_calls(output, feeds), strict=True):
        assert sqnr(function(**feed)["y"], found["y"]) > 15


def photo(height=24, width=36):
    coarse = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def sqnr_of_fed(expected, tmp_path, *flags, open_sizes=False):
    """How close what is fed comes to `expected`: a model that gives its input is compared with one that gives that."""
    sizes = "x".join("?" if open_sizes and size > 4 else str(size) for size in expected.shape)
    ty, fixed = f"tensor<{sizes}xf32>", f"tensor<{'x'.join(map(str, expected.shape))}xf32>"
    constant = f'%y = arith.constant dense<"0x{expected.astype("<f4").tobytes().hex()}"> : {fixed}'
    (tmp_path / "fed.mlir").write_text(f"func.func @main(%x: {ty}) -> {ty} {{ return %x : {ty} }}")
    (tmp_path / "expected.mlir").write_text(
        f"func.func @main(%x: {ty}) -> {fixed} {{ {constant} return %y : {fixed} }}"
    )
    report = tensmith.report("compare", tmp_path / "fed.mlir", tmp_path / "expected.mlir", "--inputs", *flags)
    return report["signatures"][0]["outputs"][0]["sqnr"]


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("png", "RGB"), ("png", "RGBA"), ("png", "L"), ("png", "P"), ("JPG", "RGB"), ("jpeg", "CMYK")]
    + [(suffix, "RGB") for suffix in ("bmp", "webp", "tiff", "gif", "ppm")],
)
@pytest.mark.parametrize("wanted", ["RGB", "L"])
def test_images_are_read_as_pillow_reads_them(suffix, mode, wanted, tmp_path):
    photo().convert(mode).save(path := tmp_path / f"photo.{suffix}", subsampling=0)
    expected = np.asarray(Image.open(path).convert("RGB").convert(wanted)).reshape(1, 24, 36, -1)
    assert sqnr_of_fed(expected, tmp_path, path) > 40


def resized(size, box=None):
    return np.asarray(photo().crop(box).resize(size, Image.Resampling.BILINEAR), np.float32)


@pytest.mark.parametrize(
    ("expected", "flags"),
    [
        (resized((12, 16))[None], []),
        (resized((72, 48)), []),
        (resized((12, 12), (6, 0, 30, 24))[None], ["--resize", "crop"]),
        (resized((12, 16)).transpose(2, 0, 1)[None], []),
        (resized((12, 16))[None], ["--image-size", "16x12"]),
        (resized((36, 24))[None] / 127.5 - 1, ["--mean", "127.5", "--scale", "127.5"]),
        (
            (resized((36, 24))[None, ..., ::-1] - [-9, 0, 99]) / [1, 2, 3],
            ["--bgr", "--mean", "-9,0,99", "--scale", "1,2,3"],
        ),
    ],
)
def test_images_are_made_to_fit_the_input(expected, flags, tmp_path):
    photo().save(tmp_path / "photo.png")
    assert sqnr_of_fed(expected, tmp_path, tmp_path / "photo.png", *flags, open_sizes="--image-size" in flags) > 45


def test_a_photo_is_turned_upright_whatever_it_is_called(tmp_path):
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    photo().rotate(90, expand=True).save(tmp_path / "photo.png", "JPEG", exif=exif, quality=100, subsampling=0)
    assert sqnr_of_fed(np.asarray(photo()), tmp_path, tmp_path / "photo.png") > 40


def test_a_folder_of_images_calibrates_as_their_pixels_do(tmp_path, output):
    pixels = np.uint8(np.clip(IMAGES, 0, 1) * 255)
    for index, image in enumerate(pixels):
        (folder := tmp_path / "images" / f"class {index // 4}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(folder / f"{index}.png")
    (tmp_path / "images" / "labels.csv").write_text("0,1,2")
    from_arrays = quantized(DIGITS, output, stored(tmp_path / "all.npy", pixels / np.float32(255)))
    assert quantized(DIGITS, output, tmp_path / "images", flags=["--scale", "255"]) == from_arrays


def spoilt(value):
    images = IMAGES.astype(np.float64)
    images[7, 3, 3] = value
    return images


def written(path, contents):
    path.write_bytes(contents)
    return path


def a_photo(folder):
    photo().save(folder / "photo.png")
    return folder


REFUSED = {
    "missing.npz: No such file": lambda at: [at / "missing.npz"],
    "is empty; copy": lambda at: [written(at / "a.npz", b"")],
    "it is empty; save": lambda at: [stored(at / "a.npz")],
    "it is empty of samples": lambda at: [at],
    "it is empty, with the shape [0, 20, 20, 1]": lambda at: [stored(at / "a.npy", IMAGES[:0])],
    "cannot read it as NumPy arrays": lambda at: [written(at / "a.csv", b"1,2,3")],
    "cut short": lambda at: [written(at / "a.npy", stored(at / "a.npy", IMAGES).read_bytes()[:-9])],
    "files of their own": lambda at: [stored(at / "a.npy", np.array([IMAGES[:1], IMAGES[:2], None], object))],
    "holds string values": lambda at: [stored(at / "a.npy", IMAGES.astype(str))],
    "its shape is [10, 1, 20, 20]": lambda at: [stored(at / "a.npy", IMAGES.transpose(0, 3, 1, 2))],
    "named `picture`, but the model's inputs are `image`": lambda at: [stored(at / "a.npz", picture=IMAGES)],
    "named `image`, `labels`": lambda at: [stored(at / "a.npz", image=IMAGES, labels=np.arange(10))],
    "several arrays": lambda at: [f"image={stored(at / 'a.npz', x=IMAGES, y=IMAGES)}"],
    "sample 7 of array `image` of {at}/a.npz has a NaN": lambda at: [stored(at / "a.npz", image=spoilt(np.nan))],
    "sample 7 of {at}/a.npy has an infinite": lambda at: [stored(at / "a.npy", spoilt(-np.inf))],
    "sample 7 of {at}/b.npy has an infinite": lambda at: [stored(at / "b.npy", spoilt(1e300))],
    "every input is constant": lambda at: [stored(at / "a.npy", np.zeros_like(IMAGES))],
    "input is constant": lambda at: [stored(at / "a.npy", IMAGES[[3] * 9])],
    "both arrays": lambda at: [a_photo(stored(at / "a.npy", IMAGES).parent)],
    "z.jpg: cannot read it as an image": lambda at: [a_photo(written(at / "z.jpg", b"<html>").parent)],
    "the data has none": lambda at: [DIGITS_INPUTS, "--mean", "3"],
    "`--mean` has 3 numbers": lambda at: [a_photo(at), "--mean", "1,2,3"],
    "`--image-size` does not fit": lambda at: [a_photo(at), "--image-size", "32"],
    "`--scale 255`": lambda at: [a_photo(at), "--scale", "0.0039"],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_data_is_refused_with_its_cause(cause, tmp_path, output):
    (folder := tmp_path / "data").mkdir()
    assert cause.format(at=folder) in tensmith.refuse(
        DIGITS, output, *flags_for(), "--calibration", *REFUSED[cause](folder)
    )


def test_images_for_an_open_input_need_a_size(tmp_path, output):
    model = save(tmp_path / "model", serving_default=(tf.tanh, {"x": (None, None, None, 3)}))
    assert "--image-size" in tensmith.refuse(model, output, *flags_for(a_photo(tmp_path) / "photo.png"))


# A process inherits its parent's peak, so the parent must be small.
PEAK_KILOBYTES = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the unit of the peak is Linux's")
@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_memory_does_not_grow_with_the_samples(write, tmp_path, output):
    model = save(tmp_path / "model", serving_default=(dense, {"x": (None, 1024, 16)}))

    def megabytes(count):
        write(tmp_path / "data.npz", x=np.resize(np.float32(np.arange(999) % 37), (count, 1024, 16)))
        command = [tensmith.BINARY, "convert", model, "-o", output, *flags_for(tmp_path / "data.npz")]
        return json.loads(subprocess.check_output([sys.executable, "-c", PEAK_KILOBYTES, *command])) / 1024

    # The second has 96 MB more of them.
    assert megabytes(1700) < megabytes(200) + 16
