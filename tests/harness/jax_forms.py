"""Saves a JAX function in each of the forms that tensmith reads."""

import jax
import numpy as np
from jax import export

FORMS = ["text", "bytecode", "export", "saved_model"]


def specs(arrays, symbols=None):
    """The types of `arrays`, each with the symbolic shape at its place in `symbols`, such as `b, ...`."""
    plain = [jax.ShapeDtypeStruct(np.shape(array), np.asarray(array).dtype) for array in arrays]
    return export.symbolic_args_specs(plain, list(symbols)) if symbols else plain


def save(function, arrays, form, folder, symbols=None):
    """Writes `function` for arguments like `arrays`, and gives the path."""
    path = folder / form
    if form == "saved_model":
        save_through_tensorflow(function, arrays, path, symbols)
    elif form == "lowered":
        path.write_text(jax.jit(function, keep_unused=True).lower(*arrays).as_text(debug_info=True))
    else:
        exported = export.export(jax.jit(function))(*specs(arrays, symbols))
        content = {"text": lambda: exported.mlir_module().encode(), "bytecode": lambda: exported.mlir_module_serialized}
        path.write_bytes(content.get(form, exported.serialize)())
    return path


def save_through_tensorflow(function, arrays, path, symbols):
    # Slow to import, and only this form needs them.
    import tensorflow as tf
    from jax.experimental import jax2tf

    signature = [
        tf.TensorSpec([size if isinstance(size, int) else None for size in spec.shape], spec.dtype, f"input_{index}")
        for index, spec in enumerate(specs(arrays, symbols))
    ]
    module = tf.Module()
    converted = jax2tf.convert(function, polymorphic_shapes=symbols, with_gradient=False)
    module.call = tf.function(converted, input_signature=signature, autograph=False)
    tf.saved_model.save(module, str(path), signatures=module.call)
