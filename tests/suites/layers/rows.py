"""How a Keras case is written. One whose name starts with k2_ is built with Keras 2.

A row is a name, a function that wires layers together and one input per argument. An input is a shape (standard
normal float32) or a drawer. `then` holds the inputs of later steps; a size that differs between steps is dynamic.
Each model has one output, and its inputs are named after the function's arguments.
"""

import inspect

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from suites.kit import Case, add, draw_steps, integers, unsettle


def sentences(*lengths):
    """Token ids below 12, one row per length, padded with zeros to six."""
    return lambda: integers(1, 12, len(lengths), 6) * (np.arange(6) < np.array(lengths)[:, None])


def chain(*layers):
    def apply(x):
        for layer in layers:
            x = layer(x)
        return x

    return apply


def wired(library, wire, *inputs, then=(), **options):
    feeds, shapes = draw_steps(list(inspect.signature(wire).parameters), [inputs, *then])
    sources = [
        library.Input(shape[1:], shape[0], name=key, dtype=tf.as_dtype(feeds[0][key].dtype).name)
        for key, shape in shapes.items()
    ]
    model = library.Model(sources if len(sources) > 1 else sources[0], wire(*sources))
    return Case(unsettle(model), feeds[0], shapes, feeds[1:], **options)


def net(name, wire, *inputs, **options):
    add(name, lambda: wired(tf_keras if name.startswith("k2_") else keras, wire, *inputs, **options))


ROWS, SEQUENCE, IMAGE, VOLUME = (3, 8), (2, 6, 4), (2, 7, 8, 3), (1, 4, 5, 4, 2)
TOKENS = sentences(4, 6, 1)
AGAIN = [(SEQUENCE,), (SEQUENCE,)]


def nested(x, library=keras):
    layers, inner = library.layers, library.Input((8,))
    block = library.Model(inner, [layers.Dense(8, "relu")(inner), layers.Dense(8)(inner)])
    first, second = block(x)
    return layers.Add()([*block(first), second])
