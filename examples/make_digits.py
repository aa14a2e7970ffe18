"""Makes the example model: trains a tiny CNN on digits drawn with Pillow's built-in font.

Writes the SavedModel `digits/`, and `digits.npz` with one new image of each digit from 0 to 9, beside this file.
Run it with the Python that `scripts/setup` installs: `.venv/bin/python examples/make_digits.py`.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).parent
SIDE = 20


def draw(digits: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.float32]:
    """A noisy image of each digit, at a random size, place and slant."""
    fonts = [ImageFont.load_default(size) for size in range(14, 21)]
    images = np.zeros((len(digits), SIDE, SIDE, 1))
    for pixels, digit in zip(images, digits, strict=True):
        image = Image.new("L", (SIDE, SIDE))
        x, y = SIDE / 2 + rng.uniform(-2, 2, 2)
        ImageDraw.Draw(image).text((x, y), str(digit), 255, fonts[rng.integers(len(fonts))], anchor="mm")
        pixels[..., 0] = np.asarray(image.rotate(rng.uniform(-15, 15), Image.Resampling.BILINEAR)) / 255
    return (images + rng.normal(0, 0.05, images.shape)).astype(np.float32)


def network() -> keras.Model:
    layers = [keras.Input((SIDE, SIDE, 1))]
    for width in (8, 16):
        layers += [
            keras.layers.Conv2D(width, 3, use_bias=False),
            keras.layers.BatchNormalization(momentum=0.9),
            keras.layers.ReLU(),
            keras.layers.MaxPooling2D(),
        ]
    return keras.Sequential([*layers, keras.layers.Flatten(), keras.layers.Dense(10, "softmax")])


def export(model: keras.Model, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    archive = keras.export.ExportArchive()
    archive.track(model)
    image = tf.TensorSpec((None, SIDE, SIDE, 1), tf.float32, "image")
    archive.add_endpoint("serving_default", lambda image: {"probabilities": model(image, training=False)}, [image])
    archive.write_out(str(folder), verbose=False)


def main() -> None:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    digits = rng.integers(10, size=6000)
    trained = network()
    trained.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    trained.fit(draw(digits, rng), digits, epochs=6, validation_split=0.1, verbose=2)
    # A fresh copy has no optimizer state to save.
    model = network()
    model.set_weights(trained.get_weights())
    export(model, HERE / "digits")
    np.savez(HERE / "digits.npz", image=draw(np.arange(10), rng))


if __name__ == "__main__":
    main()
