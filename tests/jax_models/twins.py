"""A CNN, a transformer and a recurrent network, each written in JAX as Flax would, and again in Keras."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


@dataclass
class Twins:
    function: Callable
    keras: Callable
    """Builds the Keras model, with weights of its own."""
    draw: Callable
    """Draws a batch of inputs from a generator."""


class Weights:
    """Draws weights that keep the variance of what they are applied to."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def __call__(self, *shape, fan_in=None):
        return np.float32(self.random.normal(0, (fan_in or np.prod(shape[:-1])) ** -0.5, shape))

    def near(self, centre, *shape):
        return np.float32(centre + self.random.normal(0, 0.1, shape))


def dense(w, depth, units):
    kernel, bias = w(depth, units), w.near(0, units)
    return lambda x: x @ kernel + bias


def cnn(size=64, width=32):
    w = Weights()

    def block(depth, units, kernel=3, stride=1, groups=1):
        weights, (mean, shift) = w(kernel, kernel, depth // groups, units), w.near(0, 2, units)
        variance, gain = w.near(1, 2, units)

        def apply(x):
            layout = ("NHWC", "HWIO", "NHWC")
            x = lax.conv_general_dilated(x, weights, (stride, stride), "SAME", None, None, layout, groups)
            return jax.nn.relu((x - mean) * (lax.rsqrt(variance + 1e-3) * gain) + shift)

        return apply

    stem, residual, wide = block(3, width, stride=2), block(width, width), block(width, 2 * width)
    depthwise, pointwise = block(2 * width, 2 * width, groups=2 * width), block(2 * width, 4 * width, kernel=1)
    head = dense(w, 4 * width, 10)

    def function(image):
        x = stem(image)
        x = lax.reduce_window(x + residual(x), -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        x = lax.reduce_window(wide(x), 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") / 4
        return jax.nn.softmax(head(pointwise(depthwise(x)).mean((1, 2))))

    def twin():
        from keras import Input, Model, layers

        def block(layer, x):
            return layers.ReLU()(layers.BatchNormalization()(layer(x)))

        image = Input((size, size, 3), batch_size=1)
        x = block(layers.Conv2D(width, 3, 2, "same"), image)
        x = layers.MaxPool2D(3, 2, "same")(x + block(layers.Conv2D(width, 3, 1, "same"), x))
        x = layers.AveragePooling2D(2)(block(layers.Conv2D(2 * width, 3, 1, "same"), x))
        x = block(layers.Conv2D(4 * width, 1), block(layers.DepthwiseConv2D(3, 1, "same"), x))
        return Model(image, layers.Dense(10, "softmax")(layers.GlobalAveragePooling2D()(x)))

    return Twins(function, twin, lambda random, batch=1: np.float32(random.normal(size=(batch, size, size, 3))))


def transformer(length=64, width=128, heads=4, depth=2, vocabulary=500):
    w = Weights()

    def norm():
        gain, shift = w.near(1, width), w.near(0, width)

        def apply(x):
            mean = x.mean(-1)
            variance = jnp.maximum(0, lax.square(x).mean(-1) - lax.square(mean))
            return (x - mean[..., None]) * (lax.rsqrt(variance[..., None] + 1e-6) * gain) + shift

        return apply

    def layer(is_builtin):
        before, between, out = norm(), norm(), dense(w, width, width)
        projections = [dense(w, width, width) for _ in range(3)]
        up, down = dense(w, width, 4 * width), dense(w, 4 * width, width)

        def attend(q, k, v):
            if is_builtin:
                return jax.nn.dot_product_attention(q, k, v)
            scores = jnp.einsum("bqhd,bkhd->bhqk", q / np.float32(q.shape[-1] ** 0.5), k)
            return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)

        def apply(x):
            normal = before(x)
            q, k, v = (project(normal).reshape(*x.shape[:2], heads, -1) for project in projections)
            x = x + out(attend(q, k, v).reshape(x.shape))
            return x + down(jax.nn.gelu(up(between(x)), approximate=is_builtin))

        return apply

    table, blocks = w(vocabulary, width, fan_in=1), [layer(index % 2 == 1) for index in range(depth)]
    last, head = norm(), dense(w, width, 10)

    def function(tokens):
        x = jnp.take(table, tokens, axis=0)
        for block in blocks:
            x = block(x)
        return head(last(x).mean(1))

    def twin():
        from keras import Input, Model, layers, ops

        tokens = Input((length,), batch_size=1, dtype="int32")
        x = layers.Embedding(vocabulary, width)(tokens)
        for index in range(depth):
            normal = layers.LayerNormalization()(x)
            x = x + layers.MultiHeadAttention(heads, width // heads)(normal, normal)
            hidden = layers.Dense(4 * width)(layers.LayerNormalization()(x))
            x = x + layers.Dense(width)(ops.gelu(hidden, approximate=index % 2 == 1))
        return Model(tokens, layers.Dense(10)(layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x))))

    return Twins(function, twin, lambda random, batch=1: random.integers(0, vocabulary, (batch, length), np.int32))


def rnn(length=64, depth=32, units=128):
    w = Weights()
    admit, recur, head = dense(w, depth, 4 * units), w(units, 4 * units), dense(w, units, 10)

    def step(state, x):
        hidden, cell = state
        i, f, g, o = jnp.split(admit(x) + hidden @ recur, 4, axis=-1)
        cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    def function(steps):
        zeros = jnp.zeros((steps.shape[0], units))
        return head(lax.scan(step, (zeros, zeros), steps.swapaxes(0, 1))[1].swapaxes(0, 1))

    def twin():
        from keras import Input, Model, layers

        steps = Input((length, depth), batch_size=1)
        return Model(steps, layers.Dense(10)(layers.LSTM(units, return_sequences=True)(steps)))

    return Twins(function, twin, lambda random, batch=1: np.float32(random.normal(size=(batch, length, depth))))


MODELS = {"cnn": cnn, "transformer": transformer, "rnn": rnn}
