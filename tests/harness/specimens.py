"""Writes a small, varied file in each format that tensmith reads: `python -m harness.specimens FOLDER`."""

import shutil
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import keras
import numpy as np
import tensorflow as tf
import tf_keras
from PIL import Image
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from harness import jax_forms, tensmith
from harness.quantized import normal

IMAGE, IDS = normal(1, 6, 6, 2), np.int32([[1, 0, 2]])


class Network(tf.Module):
    def __init__(self):
        self.filter, self.table, self.count = (
            tf.Variable(normal(3, 3, 2, 2)),
            tf.Variable(normal(4, 2)),
            tf.Variable(0.0),
        )

    def features(self, image, ids):
        x = tf.nn.relu(tf.nn.conv2d(tf.pad(image, [[0, 0], [1, 1], [1, 1], [0, 0]]), self.filter, 2, "VALID"))
        x = tf.nn.max_pool2d(
            tf.image.resize(tf.nn.depthwise_conv2d(x, self.filter, [1] * 4, "SAME"), (4, 4)), 2, 2, "SAME"
        )
        rows = tf.concat([tf.reshape(x[:, ::-1, 1:], [-1, 2]), tf.gather(self.table, ids[0])], 0)
        rows = tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: tf.tanh(row), lambda: -row), rows)
        return tf.nn.softmax(tf.reduce_mean(tf.einsum("ij,kj->ik", tf.tile(rows, [2, 1]), self.table), 0))

    def step(self, image, ids):
        return self.features(image, ids) * self.count.assign_add(1.0)


def layered(library):
    layers, image = library.layers, library.Input((6, 6, 2), 1, name="image")
    x = layers.BatchNormalization()(layers.Conv2D(2, 3, padding="same", activation="relu")(image))
    x = layers.UpSampling2D()(layers.MaxPooling2D()(layers.Add()([x, layers.DepthwiseConv2D(1)(image)])))
    x = layers.Reshape((4, 8))(layers.Cropping2D(1)(layers.Conv2DTranspose(2, 1)(x)))
    return library.Model(image, layers.Dense(3, "softmax")(layers.LSTM(2)(layers.LayerNormalization()(x))))


def in_jax(image, ids):
    x = jax.lax.conv_general_dilated(
        image, normal(3, 3, 2, 2), (2, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    x = jax.lax.reduce_window(
        jnp.pad(x, ((0, 0), (1, 0), (0, 1), (0, 0))), -jnp.inf, jax.lax.max, *[(1, 2, 2, 1)] * 2, "VALID"
    )
    _, rows = jax.lax.scan(lambda state, row: (jnp.tanh(state + row),) * 2, jnp.zeros(2), x.reshape(4, 2))
    return jax.nn.softmax(jnp.sort(rows[ids[0]].at[ids[0, 0]].add(1.0) @ rows.T))


def write(folder):
    network, specs = Network(), [tf.TensorSpec(IMAGE.shape, name="image"), tf.TensorSpec(IDS.shape, tf.int32, "ids")]
    tf.saved_model.save(network, str(folder / "saved"), signatures=tf.function(network.step, input_signature=specs))
    shutil.make_archive(folder / "saved", "zip", folder / "saved")
    shutil.make_archive(folder / "saved", "tar", folder / "saved")
    frozen = convert_variables_to_constants_v2(tf.function(network.features).get_concrete_function(*specs))
    for name in ("graph.pb", "graph.pbtxt"):
        tf.io.write_graph(frozen.graph, str(folder), name, as_text=name.endswith("txt"))
    layered(keras).save(folder / "model.keras")
    layered(tf_keras).save(folder / "model.h5")
    for form in ("text", "bytecode", "export"):
        jax_forms.save(in_jax, [IMAGE, IDS], form, folder)

    np.savez(folder / "inputs.npz", image=IMAGE, ids=IDS)
    np.savez(folder / "image.npz", image=IMAGE)
    np.save(folder / "samples.npy", normal(2, 1, 6, 6, 2))
    Image.fromarray(np.uint8(normal(8, 8, 3) * 50 % 256)).save(folder / "photo.png")
    int8 = ["--quantize", "int8", "--calibration", folder / "samples.npy"]
    tensmith.succeed("convert", folder / "saved", "-o", folder / "float.tflite")
    tensmith.succeed("convert", folder / "model.h5", "-o", folder / "int8.tflite", *int8)
    tensmith.succeed("opt", folder / "saved", "-o", folder / "tf.mlir")
    tensmith.succeed("opt", folder / "int8.tflite", "-o", folder / "tfl.mlir")
    for stored in (tensmith.ROOT / "tests" / "stored").iterdir():
        shutil.copy(stored, folder)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
