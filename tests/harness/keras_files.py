"""Checks models that are converted from the files that Keras saves."""

import keras
import tensorflow as tf
import tf_keras

from harness import litert, tensmith
from harness.cases import plain
from harness.compare import assert_agree

SUFFIXES = [".keras", ".h5"]


def assert_keras_file_agrees(file, output, feeds, expected, tolerance=1e-4):
    """A Keras file names its own inputs and outputs, so they are matched by position."""
    tensmith.succeed("convert", file, "-o", output)
    inputs, outputs = litert.signatures(output)["serving_default"]
    feeds = [dict(zip(inputs, feed.values(), strict=True)) for feed in feeds]
    found = [{f"output_{i}": step[name] for i, name in enumerate(outputs)} for step in litert.run(output, feeds)]
    assert_agree(found, expected, tolerance)


def assert_agrees_with_keras(case, output, suffixes=SUFFIXES):
    """The model, saved in each format, gives what calling it gives."""
    assert isinstance(case.model, (keras.Model, tf_keras.Model))
    files = [output.with_suffix(suffix) for suffix in suffixes]
    for file in files:
        case.model.save(file)

    def call(feed):
        tensors = [tf.constant(array) for array in feed.values()]
        results = case.model(tensors if len(tensors) > 1 else tensors[0], training=False)
        return {f"output_{i}": plain(result) for i, result in enumerate(tf.nest.flatten(results))}

    feeds = [case.inputs, *case.then]
    expected = [call(feed) for feed in feeds]
    for file in files:
        assert_keras_file_agrees(file, output, feeds, expected, case.tolerance)
        assert litert.signatures(output)["serving_default"][0] == list(case.inputs)
