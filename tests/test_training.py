"""A `train` signature learns in LiteRT as it does in TensorFlow, and the other signatures see what it has learnt."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness import litert, tensmith
from harness.compare import assert_agree

legacy, v1 = tf_keras.optimizers.legacy, tf.compat.v1.train
OPTIMIZERS = {
    "descent": lambda: legacy.SGD(0.1),
    "keras_momentum": lambda: legacy.SGD(0.1, 0.9, nesterov=True),
    "momentum": lambda: v1.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
    "adagrad": lambda: legacy.Adagrad(0.1),
    "old_adagrad": lambda: v1.AdagradOptimizer(0.1),
    "adadelta": lambda: legacy.Adadelta(1.0),
    "adam": lambda: legacy.Adam(0.1),
    "adamax": lambda: legacy.Adamax(0.1),
    "rms_prop": lambda: legacy.RMSprop(0.1, momentum=0.5),
    "centered_rms_prop": lambda: legacy.RMSprop(0.1, momentum=0.5, centered=True),
    "keras3_adam": lambda: keras.optimizers.Adam(0.1),
}
X, Y = tf.TensorSpec((8, 3), name="x"), tf.TensorSpec((8, 2), name="y")


class Learner(tf.Module):
    def __init__(self, optimizer, random):
        self.weights = [tf.Variable(random.standard_normal(shape, np.float32)) for shape in [(3, 4), (4,), (4, 2)]]
        self.optimizer = optimizer

    @tf.function(input_signature=[X])
    def infer(self, x):
        return {"y": tf.sin(x @ self.weights[0] + self.weights[1]) @ self.weights[2]}

    @tf.function(input_signature=[X, Y])
    def train(self, x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(self.infer.python_function(x)["y"] - y))
        self.optimizer.apply_gradients(zip(tape.gradient(loss, self.weights), self.weights, strict=True))
        return {"loss": loss}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_learns_as_tensorflow_does(optimizer, output, tmp_path):
    random = np.random.default_rng(0)
    model = Learner(OPTIMIZERS[optimizer](), random)
    batch = {"x": random.standard_normal((8, 3), np.float32), "y": random.standard_normal((8, 2), np.float32)}
    model.train(**batch)
    # The first version's optimizers do not track their own variables.
    model.slots = list(model.train.get_concrete_function().variables)
    tf.saved_model.save(model, str(tmp_path / "model"), signatures={"infer": model.infer, "train": model.train})
    assert "Not checked" not in tensmith.succeed("convert", tmp_path / "model", "-o", output)

    calls = [("train", batch), ("train", batch), ("infer", {"x": batch["x"]})] * 3
    expected = [getattr(model, key)(**feed) for key, feed in calls]
    assert expected[-2]["loss"] < expected[0]["loss"]
    assert_agree(litert.run_calls(output, calls), expected)
