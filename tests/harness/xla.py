"""Runs StableHLO text in the real XLA, through jaxlib."""

import re

import jax
import numpy as np
from jax.extend import backend
from jax.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir, passmanager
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


def run_with_host(path, arrays, host):
    """The results of a cluster. XLA has no transfers on a CPU, so each becomes a call of `host(channel, *sent)`."""
    callbacks = []

    def call_back(found):
        results, operands, channel, types, result_types = found.groups()
        callbacks.append(lambda *sent: (*host(int(channel), *(own for own in sent if own is not None)), None))
        attributes = (
            'call_target_name = "xla_ffi_python_cpu_callback", has_side_effect = true, '
            f"api_version = 4 : i32, backend_config = {{index = {len(callbacks) - 1} : ui64}}"
        )
        return f'{results} = "stablehlo.custom_call"({operands}) {{{attributes}}} : ({types}) -> {result_types}'

    transfer = r'(%\S+) = "stablehlo.(?:send|recv)"\((.*?)\) .*handle = (\d+).* : \((.*?)\) -> (.*?token\)?)'
    text, client = re.sub(transfer, call_back, path.read_text()), backend.get_backend("cpu")
    with mlir.make_ir_context():
        devices = xla_client.DeviceList(tuple(client.devices()[:1]))
        executable = client.compile_and_load(ir.Module.parse(text), devices, host_callbacks=callbacks)
    return [np.asarray(result) for result in executable.execute([jax.device_put(array) for array in arrays])]
