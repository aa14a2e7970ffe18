"""Live JAX functions as sources in Python, against JAX itself in the real LiteRT."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import tensmith
from harness import litert
from harness.compare import assert_agree
from tensmith import lite

WEIGHTS, ROWS, SHIFT = (np.random.default_rng(0).normal(size=size).astype(np.float32) for size in [(4, 3), (5, 4), 3])


def layer(rows, shift):
    return jax.nn.softmax(rows @ WEIGHTS + jnp.tanh(shift))


def assert_is_the_layer(file, rows=ROWS, names=("rows", "shift")):
    (found,) = litert.run(file, [dict(zip(names, (rows, SHIFT), strict=True))])
    assert_agree([found], [{"output_0": layer(rows, SHIFT)}])


@pytest.mark.parametrize("function", [layer, jax.jit(layer)])
@pytest.mark.parametrize("example", [(ROWS, SHIFT), {"shift": jnp.asarray(SHIFT), "rows": ROWS}])
def test_a_function_is_traced_on_its_example(function, example, output):
    tensmith.convert(function, output, example=example)
    assert_is_the_layer(output)


def test_a_symbolic_size_stays_open(output):
    rows = jax.ShapeDtypeStruct(export.symbolic_shape("b, 4"), np.float32)
    tensmith.convert(export.export(jax.jit(layer))(rows, SHIFT), output)
    assert_is_the_layer(output, ROWS[:2])


def test_a_function_without_an_example_is_refused():
    with pytest.raises(tensmith.UsageError, match="needs an `example`"):
        tensmith.convert(layer)


def test_the_converter_names_the_inputs(output):
    converter = lite.TFLiteConverter.experimental_from_jax([layer], [[("first", ROWS), ("second", SHIFT)]])
    output.write_bytes(converter.convert())
    assert_is_the_layer(output, names=("first", "second"))
