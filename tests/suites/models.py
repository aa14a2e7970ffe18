"""Whole models at small sizes, with seeded weights."""

import keras
import tf_keras
from keras import layers

from suites.kit import Case, add, case, integers, uniform, unsettle


def application(name, build, size, **options):
    def make():
        model = build(weights=None, input_shape=(size, size, 3), classes=10, classifier_activation=None, **options)
        # Batch norms take the statistics of one batch, or else the signal would die out long before the output.
        for layer in unsettle(model).layers:
            if hasattr(layer, "momentum"):
                layer.momentum = 0.0
        model(uniform(0, 255, 32, size, size, 3), training=True)
        shapes, then = {"image": (None, size, size, 3)}, [{"image": uniform(0, 255, 2, size, size, 3)}]
        return Case(model, {"image": uniform(0, 255, 1, size, size, 3)}, shapes, then)

    add(name, make)


application("mobilenet_v2", keras.applications.MobileNetV2, 33, alpha=0.35)
application("mobilenet_v3", keras.applications.MobileNetV3Small, 32)
application("k2_efficientnet", tf_keras.applications.EfficientNetB0, 32)


@case
def residual_unet():
    x = image = keras.Input((None, None, 3))
    skips = []
    for width in (8, 16):
        x = layers.Conv2D(width, 3, padding="same")(x)
        skips.append(layers.ReLU()(x + layers.BatchNormalization()(layers.Conv2D(width, 3, padding="same")(x))))
        x = layers.MaxPooling2D()(skips[-1])
    for skip in reversed(skips):
        x = layers.Concatenate()([layers.Conv2DTranspose(8, 2, 2, activation="relu")(x), skip])
    model = unsettle(keras.Model(image, layers.Conv2D(2, 1)(x)))
    first, second = ({"image": uniform(0, 1, *shape, 3)} for shape in [(1, 16, 16), (2, 8, 12)])
    return Case(model, first, {"image": (None, None, None, 3)}, [second])


@case
def masked_transformer():
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(50, 32, mask_zero=True)(tokens)
    for _ in range(2):
        x = layers.LayerNormalization()(layers.Add()([x, layers.MultiHeadAttention(4, 8)(x, x)]))
        x = layers.LayerNormalization()(layers.Add()([x, layers.Dense(32)(layers.Dense(64, "gelu")(x))]))
    model = unsettle(keras.Model(tokens, layers.Dense(3)(layers.GlobalAveragePooling1D()(x))))
    padded = integers(1, 50, 2, 9)
    padded[1, 5:] = 0
    return Case(model, {"tokens": padded}, {"tokens": (None, None)}, [{"tokens": integers(1, 50, 1, 4)}])
