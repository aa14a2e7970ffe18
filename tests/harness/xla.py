"""Runs StableHLO text in the real XLA, through jaxlib."""

import jax
import numpy as np
from jax.extend import backend
from jax.interpreters import mlir
from jaxlib.mlir import passmanager
from jaxlib.mlir.dialects import stablehlo


def bytecode(path):
    """The text at `path`, verified by upstream and written as a portable artifact."""
    return stablehlo.serialize_portable_artifact_str(path.read_text(), stablehlo.get_current_version())


def run(path, arrays):
    """The results of `main`. XLA takes no quantized types, so upstream's pass first spells those out in integers."""
    text = path.read_text()
    if "!quant" in text:
        stablehlo.register_stablehlo_passes()
        with mlir.make_ir_context() as context:
            # JAX's own parser lacks the `quant` dialect.
            module = stablehlo.deserialize_portable_artifact(context, bytecode(path))
            passes = "stablehlo-legalize-quant-to-math, chlo-legalize-to-stablehlo, canonicalize"
            passmanager.PassManager.parse(f"builtin.module(func.func({passes}))").run(module.operation)
            text = str(module)
    client = backend.get_backend("cpu")
    with jax.enable_x64():
        executable = client.compile_and_load(text, client.devices()[:1])
        return [np.asarray(result) for result in executable.execute([jax.device_put(array) for array in arrays])]
