"""How a case of Keras options is written.

A row wires layers of the library `L` to its inputs, as in suites/layers/rows.py, and may give several outputs.
"""

import functools

import keras
import tf_keras

from harness.keras_files import SUFFIXES
from suites.layers.rows import wired

CASES = {}


def row(name, wire, *inputs, libraries=(keras, tf_keras), suffixes=SUFFIXES, **options):
    for library in libraries:
        make = functools.partial(wired, library, functools.partial(wire, library.layers), *inputs, **options)
        CASES[f"{library.__name__}-{name}"] = (make, suffixes)


keras3 = functools.partial(row, libraries=[keras])
keras2 = functools.partial(row, libraries=[tf_keras])


def each(x, *layers):
    return [layer(x) for layer in layers]
