"""Live Keras models as files, with the names that TensorFlow's converter gives their inputs and outputs."""

import inspect
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensmith._command import type_name
from tensmith._scratch import Scratch
from tensmith._sources import Export
from tensmith.model import open_session

OWN_PACKAGES = ("keras.", "tf_keras.", "tensorflow.")
OF_TRAINING = re.compile("loss|metric|initializer|regularizer|constraint|_function$")
# An open size other than the batch, when a model is tried.
TRIAL_SIZE = 64


def exports(model: Any, example: Any, scratch: Scratch) -> Iterator[Export]:
    """First the model's own file, if that says all there is to it: saving takes a tenth of the time of tracing."""
    if example is None and getattr(model, "inputs", None) and all(map(_is_plain, model._flatten_layers())):
        saved = Export(scratch.path("model.keras"), _edges(model), has_alternative=True)
        if _saves_faithfully(model, saved):
            yield saved
    yield (_traced_2 if _is_keras_2(model) else _traced_3)(model, example, scratch.path("model"))


def _is_keras_2(model: Any) -> bool:
    return not hasattr(model, "stateless_call")


def _is_plain(layer: Any) -> bool:
    """A file holds no code but by name, and no recurrent state. And an unrolled layer would be rolled up again."""
    held = [own for name, own in vars(layer).items() if inspect.isfunction(own) and not OF_TRAINING.search(name)]
    code = [type(layer), *map(inspect.unwrap, [layer.call, *held])]
    is_special = (
        type(layer).__name__ == "Lambda" or getattr(layer, "stateful", False) or getattr(layer, "unroll", False)
    )
    return not is_special and all(str(getattr(own, "__module__", "")).startswith(OWN_PACKAGES) for own in code)


def _saves_faithfully(model: Any, export: Export) -> bool:
    """Saves the model, and says whether that file gives what the model itself does on a drawn input."""
    random = np.random.default_rng(0)

    def drawn(x: Any) -> Any:
        shape = [size or (TRIAL_SIZE if axis else 1) for axis, size in enumerate(x.shape)]
        is_float = "float" in type_name(x.dtype)
        return (random.normal(0, 2, shape) if is_float else random.integers(0, 2, shape)).astype(type_name(x.dtype))

    # Whatever fails here, such as a schedule with no `get_config`, need not keep the model from being traced.
    try:
        model.save(str(export.path))
        inputs, flatten, pack = [drawn(x) for x in model.inputs], *_structures(model)
        expected = flatten(model(pack(_input_structure(model), inputs), training=False))
        found = open_session(export.path, None, export.options, None, repeats=False).call(None, tuple(inputs), {})
        pairs = [(own, np.asarray(other, own.dtype)) for own, other in zip(found.values(), expected, strict=True)]
        # tensmith computes in float32 whatever a layer's policy is.
        tolerance = 5e-2 if any("16" in str(layer.compute_dtype) for layer in model._flatten_layers()) else 1e-4
        return all(
            own.shape == other.shape
            and np.allclose(own, other, 0, tolerance * np.abs(np.nan_to_num(other)).max(), True)
            for own, other in pairs
        )
    except Exception:
        return False


def _structures(model: Any) -> tuple[Any, Any]:
    """The functions with which a model's Keras flattens a structure, and packs one."""
    if _is_keras_2(model):
        from tensorflow import nest

        return nest.flatten, nest.pack_sequence_as
    from keras import tree

    return tree.flatten, tree.pack_sequence_as


def _input_structure(model: Any) -> Any:
    structure = getattr(model, "_nested_inputs" if _is_keras_2(model) else "_inputs_struct", None)
    return model.inputs[0] if structure is None else structure


def _input_names(model: Any) -> list[str]:
    structure = _input_structure(model)
    keys = {id(x): key for key, x in structure.items()} if isinstance(structure, Mapping) else {}
    return [keys.get(id(x), x.name) for x in model.inputs]


def _edges(model: Any) -> dict[str, Any]:
    if _is_keras_2(model):
        # Scripts fix sizes with `model.input.set_shape`, which saving forgets.
        shapes = {name: x.shape.as_list() for name, x in zip(model.input_names, model.inputs, strict=True) if x.shape}
        return {"input_name": model.input_names, "output_name": model.output_names, "input_shape": shapes}
    has_keys = isinstance(getattr(model, "_outputs_struct", None), Mapping)
    outputs = [] if has_keys else [f"output_{at}" for at in range(len(model.outputs))]
    return {"input_name": _input_names(model), "output_name": outputs}


def _traced_2(model: Any, example: Any, folder: Path) -> Export:
    import tensorflow as tf

    from tensmith import _tensorflow

    if example is not None:
        return _tensorflow.export(tf.function(lambda inputs: model(inputs, training=False)), (example,), folder)
    tf.saved_model.save(model, str(folder))
    return Export(folder, {"input_shape": _edges(model)["input_shape"]} if model.inputs else {})


def _traced_3(model: Any, example: Any, folder: Path) -> Export:
    import keras
    import tensorflow as tf

    from tensmith._tensorflow import DEFAULT_KEY, flat, specs_of

    if example is not None:
        specs = specs_of(example)
    elif getattr(model, "inputs", None):
        each = [
            tf.TensorSpec(x.shape, x.dtype, name) for x, name in zip(model.inputs, _input_names(model), strict=True)
        ]
        specs = keras.tree.pack_sequence_as(_input_structure(model), each)
    else:
        # Only Keras knows what a subclassed model was last called with.
        model.export(str(folder), format="tf_saved_model", verbose=False)
        first = [shape[0] for shape in model._build_shapes_dict.values()]
        is_single = len(first) == 1 and isinstance(first[0], int | None)
        return Export(folder, {"signature": DEFAULT_KEY, "input_name": "args_0" if is_single else None})
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(DEFAULT_KEY, lambda args_0: flat(model(args_0, training=False)), [specs])
    archive.write_out(str(folder), verbose=False)
    return Export(folder)
