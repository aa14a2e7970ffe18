"""Every case of tests/keras_options, read from both kinds of Keras file, agrees with Keras itself."""

import zlib

import keras
import pytest
import tf_keras

from harness.keras_files import assert_agrees_with_keras
from keras_options import functions, layers  # noqa: F401 (they add the cases)
from keras_options.rows import CASES


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_keras(name, output):
    for library in (keras, tf_keras):
        library.utils.set_random_seed(zlib.crc32(name.encode()) % 2**31)
    make, suffixes = CASES[name]
    assert_agrees_with_keras(make(), output, suffixes)
