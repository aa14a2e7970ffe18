"""Keras files: where each format keeps a model's weights and names, and what is refused."""

import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tf_keras

from harness import litert, tensmith
from harness.compare import assert_agree
from harness.keras_files import SUFFIXES, assert_agrees_with_keras
from suites.kit import Case, normal, unsettle

EXPORT = 'model.export("folder")'

both_versions = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
both_formats = pytest.mark.parametrize("suffix", SUFFIXES)


def saved(model, output, suffix=".keras"):
    model.save(output.with_suffix(suffix))
    return output.with_suffix(suffix)


def stack(library, *layers):
    return unsettle(library.Sequential([library.Input((4,), name="x"), *layers]))


def check(model, output, suffixes=SUFFIXES, **options):
    assert_agrees_with_keras(Case(unsettle(model), {"x": normal(3, 4)}, **options), output, suffixes)


def rewrite(file, change, member="config.json", compression=zipfile.ZIP_STORED):
    """Lets `change` edit one of the JSON members of a .keras file."""
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(members[member])
    change(description)
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in (members | {member: json.dumps(description)}).items():
            archive.writestr(name, content)


@both_versions
@pytest.mark.parametrize("frozen", ["none", "some", "all", "all_but_some"])
def test_frozen_layers_move_weights_in_nested_models(library, frozen, output):
    L = library.layers
    inner = stack(library, L.Dense(4), L.BatchNormalization(), L.Dense(4), L.BatchNormalization())
    middle = stack(library, L.BatchNormalization(), inner, L.Dense(4))
    inner.trainable = not frozen.startswith("all")
    if frozen.endswith("some"):
        for layer in inner.layers[1:3]:
            layer.trainable = not layer.trainable
    model = stack(library, middle, L.Dense(2))
    if library is tf_keras and frozen == "all_but_some":
        # The file does not say that `inner` is frozen.
        assert "should be" in tensmith.refuse(saved(model, output, ".h5"), output)
    else:
        check(model, output)


@both_versions
def test_a_layer_is_shared_among_models(library, output):
    L = library.layers
    shared, x, inner = L.Dense(4), library.Input((4,), name="x"), library.Input((4,))
    block = library.Model(inner, L.Dense(4)(shared(inner)))
    model = library.Model(x, block(L.Dense(4)(shared(block(shared(x))))))
    # Keras 2 garbles such a model's description in an .h5 file.
    check(model, output, SUFFIXES if library is keras else [".keras"])


@both_versions
def test_a_sequential_model_is_built_by_its_first_call(library, output):
    model = library.Sequential([library.layers.Dense(3, name="first")])
    feed = normal(2, 4)
    expected = model(feed)
    for suffix in SUFFIXES:
        tensmith.succeed("convert", saved(model, output, suffix), "-o", output)
        [name], _ = litert.signatures(output)["serving_default"]
        assert_agree(litert.run(output, [{name: feed}]), [{"first": expected}])


@both_versions
@both_formats
def test_dictionaries_name_inputs_and_outputs(library, suffix, output):
    z, a = library.Input((4,), name="z"), library.Input((4,), name="a")
    model = library.Model({"z": z, "a": a}, {"less": z - a, "dense": library.layers.Dense(2)(z)})
    tensmith.succeed("convert", saved(model, output, suffix), "-o", output)
    assert litert.signatures(output) == {"serving_default": (["a", "z"], ["dense", "less"])}
    feed = {"z": normal(2, 4), "a": normal(2, 4)}
    assert_agree(litert.run(output, [feed]), [model(feed)])


@both_versions
def test_a_trained_model_keeps_its_optimizer_to_itself(library, output):
    model = stack(library, library.layers.Dense(2), library.layers.Dropout(0.5))
    model.compile("adam", "mse", metrics=["mae"])
    model.train_on_batch(normal(2, 4), normal(2, 2))
    check(model, output)


@both_versions
def test_half_precision_computes_in_float32(library, output):
    L = library.layers
    model = stack(library, L.Dense(4, dtype="float16"), L.Dense(4, dtype="mixed_bfloat16"), L.Dense(2))
    check(model, output, tolerance=5e-2)


def test_low_rank_adaptation_is_merged_or_refused(output):
    model = stack(keras, keras.layers.Dense(4, lora_rank=2, name="adapted"))
    check(model, output, [".keras"])
    assert "`adapted`" in tensmith.refuse(saved(model, output, ".h5"), output)


def test_an_open_size_can_be_fixed(output):
    model = keras.Sequential([keras.Input((None, 4), name="x"), keras.layers.LSTM(2, return_sequences=True, name="y")])
    tensmith.succeed("convert", saved(model, output), "-o", output, "--input-shape", "x=2,5,4")
    feed = normal(2, 5, 4)
    assert_agree(litert.run(output, [{"x": feed}]), [{"y": model(feed)}])


def test_recurrent_layers_of_earlier_releases_pass_masks_on(output):
    L = keras.layers
    layers = [L.Embedding(9, 4, mask_zero=True), L.Bidirectional(L.GRU(2, return_sequences=True)), L.GRU(2, name="y")]
    model = unsettle(keras.Sequential([keras.Input((None,), dtype="int32", name="x"), *layers]))
    file = saved(model, output)
    rewrite(file, lambda metadata: metadata.update(keras_version="3.15.0"), "metadata.json")
    tensmith.succeed("convert", file, "-o", output)
    padded = np.array([[3, 1, 4, 0, 0]], np.int32)
    assert_agree(litert.run(output, [{"x": padded}]), [{"y": model(padded[:, :3])}])


def test_a_compressed_archive_is_read(output):
    file = saved(stack(keras, keras.layers.Dense(2)), output)
    rewrite(file, lambda _: None, compression=zipfile.ZIP_DEFLATED)
    tensmith.succeed("convert", file, "-o", output)


@both_versions
@both_formats
def test_all_python_code_is_named_at_once(library, suffix, output):
    class Swap(library.layers.Layer):
        def call(self, x):
            return x[:, ::-1]

    def wiggle(x):
        return x * x

    L = library.layers
    inner = library.Sequential([L.Lambda(lambda x: x + 1, name="plus")], name="block")
    model = stack(library, inner, Swap(name="swap"), L.Dense(2, wiggle, name="head"))
    message = tensmith.refuse(saved(model, output, suffix), output)
    assert all(part in message for part in ["Lambda", "block/plus", "Swap", "swap", "wiggle", "head", EXPORT])


def test_a_subclassed_model_is_refused(output):
    class Dense(keras.Model):
        def call(self, x):
            return x

    model = Dense()
    model(normal(1, 4))
    assert "custom class `Dense`" in tensmith.refuse(saved(model, output), output)


def test_quantized_weights_are_refused(output):
    model = stack(keras, keras.layers.Dense(2))
    model.quantize("int8")
    assert "quantized" in tensmith.refuse(saved(model, output), output)


@both_versions
def test_a_layer_that_always_trains_is_refused(library, output):
    x = library.Input((4,))
    model = library.Model(x, library.layers.Dropout(0.5, name="noisy")(x, training=True))
    message = tensmith.refuse(saved(model, output), output)
    assert "`noisy`" in message and "training=True" in message


def test_an_unknown_option_is_refused(output):
    file = saved(stack(keras, keras.layers.Dense(2, name="head")), output)
    rewrite(file, lambda description: description["config"]["layers"][1]["config"].update(gain=2))
    message = tensmith.refuse(file, output)
    assert "`head`" in message and "gain=2" in message


@both_versions
def test_weights_alone_are_refused(library, output):
    file = output.with_suffix(".weights.h5")
    stack(library, library.layers.Dense(2)).save_weights(file)
    assert "holds no model" in tensmith.refuse(file, output)


def test_another_archive_is_refused(output):
    np.savez(output.with_suffix(".npz"), x=normal(2))
    assert "holds no SavedModel, Keras model" in tensmith.refuse(output.with_suffix(".npz"), output)


@both_formats
def test_a_truncated_file_is_refused(suffix, output):
    file = saved(stack(keras, keras.layers.Dense(64)), output, suffix)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert "truncated or damaged" in tensmith.refuse(file, output)


def test_a_changed_weight_fails_the_checksum(output):
    model = stack(keras, keras.layers.Dense(2))
    file, kernel = saved(model, output), model.get_weights()[0].tobytes()
    file.write_bytes(file.read_bytes().replace(kernel, kernel[::-1]))
    assert "checksum" in tensmith.refuse(file, output)


def test_a_missing_weight_is_refused(output):
    file = saved(stack(tf_keras, tf_keras.layers.Dense(2, name="head")), output, ".h5")
    with h5py.File(file, "r+") as weights:
        attributes = weights["model_weights/head"].attrs
        attributes["weight_names"] = attributes["weight_names"][:1]
    assert "1 weights for it, where 2" in tensmith.refuse(file, output)
