"""Settings that must be made before TensorFlow is imported."""

import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# With oneDNN, TensorFlow's results depend on the CPU.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

pytest.register_assert_rewrite("harness")


@pytest.fixture
def output(tmp_path):
    """Where to write a converted model."""
    return tmp_path / "model.tflite"
