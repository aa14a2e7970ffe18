"""Bad input gets a message that names its cause, and changes no file."""

import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

from harness import tensmith
from harness.tensmith import DIGITS

GRAPH, INDEX, SHARD = "saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


def halved(content):
    return content[: len(content) // 2]


DAMAGES = {
    "Git LFS pointer": lambda _: LFS_POINTER,
    "empty": lambda _: b"",
    "truncated": halved,
}


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(DIGITS, tmp_path / "digits")


@pytest.fixture
def unconvertible(tmp_path):
    """A model with ops that LiteRT has nothing for, one of them in two layers."""
    x = keras.Input((3, 3), batch_size=1)
    y = keras.layers.Lambda(lambda x: tf.linalg.svd(x)[1], name="first_factors")(x)
    y = keras.layers.Lambda(lambda x: tf.linalg.svd(x)[1], name="second_factors")(y)
    y = keras.layers.Lambda(lambda x: tf.math.igamma(x, x), name="gamma")(y)
    keras.Model(x, y).export(tmp_path / "model", verbose=False)
    return tmp_path / "model"


@pytest.mark.parametrize("cause", DAMAGES)
@pytest.mark.parametrize("file", [GRAPH, INDEX, SHARD])
def test_a_damaged_file_is_named(file, cause, model, output):
    (model / file).write_bytes(DAMAGES[cause]((model / file).read_bytes()))
    message = tensmith.refuse(model, output)
    assert file in message
    assert cause in message.replace(str(model), "")


@pytest.mark.parametrize(("file", "cause"), [(GRAPH, "has no"), (INDEX, "is missing"), (SHARD, "is missing")])
def test_a_missing_file_is_named(file, cause, model, output):
    (model / file).unlink()
    message = tensmith.refuse(model, output)
    assert file in message
    assert cause in message


def test_a_changed_weight_fails_its_checksum(model, output):
    weights = tf.train.load_checkpoint(str(model / "variables" / "variables"))
    largest = max(weights.get_variable_to_shape_map(), key=lambda key: tf.size(weights.get_tensor(key)))
    stored = weights.get_tensor(largest).tobytes()
    (model / SHARD).write_bytes((model / SHARD).read_bytes().replace(stored, bytes([stored[0] ^ 1]) + stored[1:]))
    assert "fails its checksum" in tensmith.refuse(model, output)


@pytest.mark.parametrize("cause", DAMAGES)
def test_a_damaged_tflite_file_is_named(cause, output, tmp_path):
    source = tmp_path / "source.tflite"
    tensmith.succeed("convert", DIGITS, "-o", source)
    source.write_bytes(DAMAGES[cause](source.read_bytes()))
    assert cause in tensmith.refuse(source, output).split(str(source))[1]


def test_a_source_that_is_not_there_is_named(output, tmp_path):
    assert f"cannot read {tmp_path / 'absent'}" in tensmith.refuse(tmp_path / "absent", output)


def test_an_output_that_cannot_be_written_is_named(tmp_path):
    output = tmp_path / "absent" / "model.tflite"
    assert f"cannot write {output}" in tensmith.execute(["convert", DIGITS, "-o", output], 1).stderr


def test_all_unsupported_ops_are_listed_with_their_layers(unconvertible, output):
    message = tensmith.refuse(unconvertible, output)
    assert all(word in message for word in ("tf.Svd", "tf.Igamma", "first_factors", "second_factors", "gamma"))
    data = json.loads(tensmith.execute(["convert", unconvertible, "-o", output, "--json"], 1).stdout)
    assert {fault["op"] for fault in data["ops"]} == {"tf.Svd", "tf.Igamma"}


def test_a_failure_leaves_an_existing_output_as_it_was(unconvertible, output, tmp_path):
    output.write_bytes(b"the last good model")
    tensmith.refuse(unconvertible, output)
    # This one fails only when the new file has been written, and is being checked.
    np.savez(tmp_path / "real.npz", image=np.zeros((1, 3, 3, 1), np.float32))
    tensmith.refuse(DIGITS, output, "--check-inputs", tmp_path / "real.npz")
    assert output.read_bytes() == b"the last good model"


def test_items_that_may_differ_in_size_are_not_read_with_padding(output, tmp_path):
    def positives(x):
        def step(i, rows):
            return i + 1, rows.write(i, tf.boolean_mask(x[i], x[i] > 0))

        rows = tf.TensorArray(tf.float32, 3, infer_shape=False)
        return tf.while_loop(lambda i, _: i < 3, step, (0, rows))[1].concat()

    root = tf.Module()
    root.serve = tf.function(positives, input_signature=[tf.TensorSpec((3, 4))], autograph=False)
    tf.saved_model.save(root, str(tmp_path / "ragged"), signatures=root.serve)
    assert "may differ in size" in tensmith.refuse(tmp_path / "ragged", output)
