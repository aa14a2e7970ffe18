"""JAX functions and models, from each form that JAX writes, against JAX itself in the real LiteRT."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from jaxlib.mlir.dialects import stablehlo

from harness import jax_forms, litert, tensmith
from harness.compare import assert_agree, sqnr
from jax_models import functions
from jax_models.twins import MODELS

SMALL = {"cnn": {"size": 16, "width": 8}, "transformer": {"length": 8, "width": 32}, "rnn": {"length": 6, "units": 16}}


def feed_and_results(function, arrays, model):
    """Both by the names that the converted model has for them."""
    inputs, outputs = litert.signatures(model)["serving_default"]
    results = jax.tree.leaves(jax.jit(function)(*arrays))
    return dict(zip(inputs, map(np.asarray, arrays), strict=True)), dict(zip(outputs, results, strict=True))


def assert_converts(function, source, output, *calls):
    tensmith.succeed("convert", source, "-o", output)
    feeds, expected = zip(*(feed_and_results(function, arrays, output) for arrays in calls), strict=True)
    for found in litert.run_both_ways(output, feeds):
        assert_agree(found, expected)


def ops(source, output, *flags):
    counts = tensmith.report("convert", source, "-o", output, *flags)["model"]["ops"]
    return Counter({op["name"].removeprefix("tfl."): op["count"] for op in counts})


@pytest.mark.parametrize("form", ["lowered", "export"])
@pytest.mark.parametrize("name", functions.BATCHED | functions.FIXED)
def test_function(name, form, tmp_path, output):
    function, *arrays = (functions.BATCHED | functions.FIXED)[name]
    assert_converts(function, jax_forms.save(function, arrays, form, tmp_path), output, arrays)


@pytest.mark.parametrize("name", functions.BATCHED)
def test_function_of_any_batch(name, tmp_path, output):
    function, array = functions.BATCHED[name]
    source = jax_forms.save(function, [array], "export", tmp_path, ["b, ..."])
    assert_converts(function, source, output, [array], [np.concatenate([array, array[:1] * 2])])


@pytest.mark.parametrize("form", jax_forms.FORMS)
@pytest.mark.parametrize("name", MODELS)
def test_model_in_float_and_int8(name, form, tmp_path, output):
    model, random = MODELS[name](**SMALL[name]), np.random.default_rng(0)
    samples = np.stack([model.draw(random) for _ in range(32)])
    source = jax_forms.save(model.function, samples[:1], form, tmp_path)
    assert_converts(model.function, source, output, samples[:1])

    np.save(tmp_path / "samples.npy", samples)
    tensmith.succeed("convert", source, "-o", output, "--quantize", "int8", "--calibration", tmp_path / "samples.npy")
    feeds, expected = zip(
        *(feed_and_results(model.function, [model.draw(random)], output) for _ in range(4)), strict=True
    )
    assert sqnr(litert.run(output, feeds), expected) > 20


@pytest.mark.parametrize("name", MODELS)
def test_model_has_the_ops_of_its_keras_twin(name, tmp_path, output):
    model, random = MODELS[name](**SMALL[name]), np.random.default_rng(0)
    twin = model.keras()
    twin.set_weights([weight + random.uniform(0, 0.1, weight.shape) for weight in twin.get_weights()])
    twin.save(tmp_path / "twin.keras")
    source = jax_forms.save(model.function, [model.draw(random)], "export", tmp_path)
    # JAX's lookup also takes indices from the end, and fills with NaN past its table.
    lookup = Counter(
        less=1, add=1, select_v2=2, greater_equal=1, less_equal=1, logical_and=1, reshape=1, minimum=1, maximum=1
    )
    extra = lookup if name == "transformer" else Counter()
    assert ops(source, output) == ops(tmp_path / "twin.keras", output) + extra


def test_open_sizes_can_be_fixed_and_are_checked(tmp_path, output):
    source = jax_forms.save(lambda x: x.reshape(-1, 2).sum(1), [np.zeros(4, np.float32)], "export", tmp_path, ["2*n"])
    assert ops(source, output, "--input-shape", "x=6") == {"reshape": 1, "sum": 1}
    assert "Division had remainder 1" in tensmith.refuse(source, output, "--input-shape", "x=7")


@pytest.mark.parametrize("symbols", [None, ["b", "b", "b"]])
def test_signature_has_the_names_of_python(symbols, tmp_path, output):
    def function(unused, batch):
        return {"total": batch["ids"] + batch["mask"], "parts": [batch["ids"] * 2]}

    unused, ids, mask = jax_forms.specs([np.int32([1, 2])] * 3, symbols)
    exported = export.export(jax.jit(function), platforms=["tpu", "cpu"])(unused, {"ids": ids, "mask": mask})
    (tmp_path / "export").write_bytes(exported.serialize())
    tensmith.succeed("convert", tmp_path / "export", "-o", output)
    assert litert.signatures(output) == {
        "serving_default": (["unused" if symbols else "input_0", "batch_ids", "batch_mask"], ["parts_0", "total"])
    }


@pytest.mark.parametrize("version", ["0.9.0", "0.15.0", "1.0.0", "1.8.0"])
def test_bytecode_of_older_releases(version, tmp_path, output):
    function, array = functions.BATCHED["convolutions"]
    text = jax_forms.save(function, [array], "text", tmp_path).read_text()
    (tmp_path / "old").write_bytes(stablehlo.serialize_portable_artifact_str(text, version))
    assert_converts(function, tmp_path / "old", output, [array])


def test_variables_of_a_saved_model_become_weights(tmp_path, output):
    import tensorflow as tf
    from jax.experimental import jax2tf

    module = tf.Module()
    module.kernel = tf.Variable(functions.SQUARE)
    converted = jax2tf.convert(lambda kernel, x: jax.nn.relu(x @ kernel), polymorphic_shapes=[None, "b, 4"])
    module.call = tf.function(lambda x: converted(module.kernel, x), input_signature=[tf.TensorSpec([None, 4])])
    tf.saved_model.save(module, str(tmp_path / "saved"), signatures=module.call)
    assert ops(tmp_path / "saved", output) == {"fully_connected": 1}
    assert_converts(lambda x: jax.nn.relu(x @ functions.SQUARE), tmp_path / "saved", output, [functions.MATRIX.T])


def test_native_code_is_refused_by_name(tmp_path, output):
    def function(x):
        with jax.named_scope("whiten"):
            return jnp.linalg.cholesky(x) + jnp.linalg.eigh(x)[1]

    message = tensmith.refuse(jax_forms.save(function, [functions.SQUARE], "export", tmp_path), output)
    assert all(part in message for part in ["lapack_spotrf", "lapack_ssyevd", "whiten"])


def test_damaged_exports_are_refused(tmp_path):
    whole = jax_forms.save(functions.gru, [functions.SEQUENCES], "export", tmp_path).read_bytes()
    random, damaged = np.random.default_rng(0), tmp_path / "damaged"
    for _ in range(150):
        content = np.frombuffer(whole, np.uint8).copy()
        content[random.integers(0, content.size, 2)] = random.integers(0, 256, 2)
        damaged.write_bytes(content.tobytes())
        assert tensmith.status("opt", damaged, "--import") in (0, 1)
