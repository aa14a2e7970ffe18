"""Models with published weights, as SavedModels, with samples for them. Run as `trained.py NAME FOLDER`.

The weights come from Hugging Face. The samples are crops of scikit-image's photographs, or generated sentences.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import skimage.data
import tensorflow as tf
from huggingface_hub import hf_hub_download
from keras import layers
from PIL import Image
from safetensors.numpy import load_file

Tensor = Any
Sample = dict[str, np.ndarray]

COUNTS = {"calibration": 100, "held_out": 32}
RANDOM = np.random.default_rng(0)
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS = 128


class Timm:
    """Makes Keras layers of a timm checkpoint's weights."""

    def __init__(self, repo: str) -> None:
        self.weights = load_file(hf_hub_download(repo, "model.safetensors"))
        self.image = keras.Input((224, 224, 3), batch_size=1, name="image")

    def apply(self, layer: Any, x: Tensor, *weights: np.ndarray) -> Tensor:
        y = layer(x)
        layer.set_weights(list(weights))
        return y

    def conv_bn(self, x: Tensor, conv: str, norm: str, stride: int = 1) -> Tensor:
        kernel = self.weights[f"{conv}.weight"]
        filters, inputs, size, _ = kernel.shape
        if size > 1:
            x = layers.ZeroPadding2D(size // 2)(x)
        if inputs == 1:
            x = self.apply(layers.DepthwiseConv2D(size, stride, use_bias=False), x, kernel.transpose(2, 3, 0, 1))
        else:
            x = self.apply(layers.Conv2D(filters, size, stride, use_bias=False), x, kernel.transpose(2, 3, 1, 0))
        parts = (self.weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
        return self.apply(layers.BatchNormalization(epsilon=1e-5), x, *parts)

    def export(self, x: Tensor, head: str, folder: Path) -> None:
        pooled = layers.GlobalAveragePooling2D()(x)
        logits = self.apply(layers.Dense(1000), pooled, self.weights[f"{head}.weight"].T, self.weights[f"{head}.bias"])
        spec = tf.TensorSpec(self.image.shape, name="image")
        keras.Model(self.image, logits).export(str(folder), input_signature=[spec], verbose=False)


def resnet18(folder: Path) -> None:
    net = Timm("timm/resnet18.a1_in1k")
    x = layers.ReLU()(net.conv_bn(net.image, "conv1", "bn1", 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage in range(1, 5):
        for block in range(2):
            at, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            y = layers.ReLU()(net.conv_bn(x, f"{at}.conv1", f"{at}.bn1", stride))
            y = net.conv_bn(y, f"{at}.conv2", f"{at}.bn2")
            if stride == 2:
                x = net.conv_bn(x, f"{at}.downsample.0", f"{at}.downsample.1", 2)
            x = layers.ReLU()(layers.Add()([x, y]))
    net.export(x, "fc", folder)


def mobilenet_v2(folder: Path) -> None:
    net = Timm("timm/mobilenetv2_100.ra_in1k")
    x = layers.ReLU(6)(net.conv_bn(net.image, "conv_stem", "bn1", 2))
    x = layers.ReLU(6)(net.conv_bn(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1"))
    x = net.conv_bn(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    for stage, (blocks, stride) in enumerate([(2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)], 1):
        for block in range(blocks):
            at = f"blocks.{stage}.{block}"
            y = layers.ReLU(6)(net.conv_bn(x, f"{at}.conv_pw", f"{at}.bn1"))
            y = layers.ReLU(6)(net.conv_bn(y, f"{at}.conv_dw", f"{at}.bn2", 1 if block else stride))
            y = net.conv_bn(y, f"{at}.conv_pwl", f"{at}.bn3")
            x = layers.Add()([x, y]) if block else y
    net.export(layers.ReLU(6)(net.conv_bn(x, "conv_head", "bn2")), "classifier", folder)


def minilm(folder: Path) -> None:
    """A six-layer BERT encoder with mean pooling."""
    stored, root = load_file(hf_hub_download(MINILM, "model.safetensors")), tf.Module()
    root.w = w = {key: tf.Variable(array) for key, array in stored.items() if array.dtype == np.float32}

    def dense(x: Tensor, at: str) -> Tensor:
        return tf.matmul(x, w[f"{at}.weight"], transpose_b=True) + w[f"{at}.bias"]

    def norm(x: Tensor, at: str) -> Tensor:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, w[f"{at}.bias"], w[f"{at}.weight"], 1e-12)

    def heads(x: Tensor, at: str) -> Tensor:
        return tf.transpose(tf.reshape(dense(x, at), [1, TOKENS, 12, 32]), [0, 2, 1, 3])

    def embed(ids: Tensor, mask: Tensor) -> Tensor:
        keep = tf.cast(mask, tf.float32)
        x = tf.gather(w["embeddings.word_embeddings.weight"], ids)
        x += w["embeddings.position_embeddings.weight"][:TOKENS] + w["embeddings.token_type_embeddings.weight"][0]
        x = norm(x, "embeddings.LayerNorm")
        for at in (f"encoder.layer.{index}" for index in range(6)):
            q, k, v = (heads(x, f"{at}.attention.self.{part}") for part in ("query", "key", "value"))
            scores = tf.matmul(q, k, transpose_b=True) / 32**0.5 + (1 - keep[:, None, None]) * -10000.0
            y = tf.reshape(tf.transpose(tf.nn.softmax(scores) @ v, [0, 2, 1, 3]), [1, TOKENS, 384])
            x = norm(x + dense(y, f"{at}.attention.output.dense"), f"{at}.attention.output.LayerNorm")
            y = dense(tf.nn.gelu(dense(x, f"{at}.intermediate.dense")), f"{at}.output.dense")
            x = norm(x + y, f"{at}.output.LayerNorm")
        return tf.reduce_sum(x * keep[..., None], 1) / tf.reduce_sum(keep, 1, keepdims=True)

    specs = [tf.TensorSpec((1, TOKENS), tf.int32, name) for name in ("ids", "mask")]
    root.serve = tf.function(embed, input_signature=specs, autograph=False)
    tf.saved_model.save(root, str(folder), signatures=root.serve)


def photographs() -> Callable[[], Sample]:
    """Draws square crops, standardized as ImageNet's are."""
    photos = [getattr(skimage.data, name)() for name in ("astronaut", "chelsea", "coffee", "rocket")]
    photos.append(skimage.data.stereo_motorcycle()[0])  # type: ignore[no-untyped-call, unused-ignore]

    def draw() -> Sample:
        photo = Image.fromarray(photos[RANDOM.integers(len(photos))])
        side = int(min(photo.size) * RANDOM.uniform(0.5, 1))
        left, top = (int(RANDOM.integers(extent - side + 1)) for extent in photo.size)
        pixels = np.asarray(photo.crop((left, top, left + side, top + side)).resize((224, 224)))
        return {"image": ((pixels[None] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype(np.float32)}

    return draw


def texts() -> Callable[[], Sample]:
    """Draws up to eight sentences, as padded tokens."""
    vocabulary = json.loads(Path(hf_hub_download(MINILM, "tokenizer.json")).read_text())["model"]["vocab"]
    parts = [
        ["the old engineer", "a tired nurse", "my little dog", "every student", "the city council", "our captain"],
        ["carefully repaired", "never understood", "photographed", "argued about", "sold", "dreamed of"],
        ["the broken radio", "a bowl of soup", "the mountain railway", "the new budget", "three guitars"],
        ["before sunrise", "in heavy rain", "during the festival", "without telling anyone", "last winter"],
        ["."],
    ]

    def draw() -> Sample:
        words = " ".join(["[CLS]", *map(RANDOM.choice, parts * int(RANDOM.integers(1, 9))), "[SEP]"]).split()
        ids = np.zeros((1, TOKENS), np.int32)
        ids[0, : len(words)] = [vocabulary[word] for word in words]
        return {"ids": ids, "mask": (ids > 0).astype(np.int32)}

    return draw


def main(name: str, folder: Path) -> None:
    models = {
        "resnet18": (resnet18, photographs),
        "mobilenet_v2": (mobilenet_v2, photographs),
        "minilm": (minilm, texts),
    }
    export, sampler = models[name]
    export(folder / "saved_model")
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved_model"), ["serving_default"])
    (folder / "float.tflite").write_bytes(converter.convert())
    draw = sampler()
    for purpose, count in COUNTS.items():
        samples = [draw() for _ in range(count)]
        arrays: dict[str, Any] = {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}
        np.savez(folder / f"{purpose}.npz", **arrays)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
