"""Live TensorFlow objects as SavedModels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from tensmith._sources import Export
from tensmith.errors import UsageError

DEFAULT_KEY = "serving_default"


def export(source: Any, example: Any, folder: Path) -> Export:
    """A function, or each of a module's that says what it takes."""
    if hasattr(source, "concrete_functions"):
        return _saved(_by_key(source.concrete_functions), source.owner, folder)
    if hasattr(source, "structured_input_signature"):
        return _saved({DEFAULT_KEY: source}, None, folder)
    if hasattr(source, "get_concrete_function"):
        return _saved({DEFAULT_KEY: _traced(source, example)}, None, folder)
    if example is not None and callable(source):
        return _saved({DEFAULT_KEY: _traced(tf.function(source.__call__), example)}, source, folder)
    if getattr(source, "signatures", None):
        return _saved(dict(source.signatures), source, folder)
    declared = {name: own for holder in reversed(type(source).__mro__) for name, own in vars(holder).items()}
    typed = [
        name for name, own in (declared | vars(source)).items() if getattr(own, "input_signature", None) is not None
    ]
    if not typed:
        raise UsageError("the module has no `tf.function` with an `input_signature`; give it one, or give an `example`")
    functions = {name: getattr(source, name).get_concrete_function() for name in typed}
    return _saved({DEFAULT_KEY: functions[typed[0]]} if len(typed) == 1 else functions, source, folder)


def specs_of(example: Any) -> Any:
    """The type of each array in a structure."""

    def spec(value: Any) -> Any:
        return tf.TensorSpec(value.shape, value.dtype) if hasattr(value, "__array__") else value

    return tf.nest.map_structure(spec, example)


def _traced(function: Any, example: Any) -> Any:
    if isinstance(example, Mapping):
        return function.get_concrete_function(**specs_of(example))
    if example is not None:
        return function.get_concrete_function(*specs_of(example if isinstance(example, tuple) else (example,)))
    try:
        return function.get_concrete_function()
    except TypeError as cause:
        raise UsageError("the function has no `input_signature`; give it one, or give an `example`") from cause


def _by_key(functions: Sequence[Any]) -> dict[str, Any]:
    keys = [DEFAULT_KEY] if len(functions) == 1 else [function.graph.name for function in functions]
    if not keys or len(set(keys)) < len(keys):
        raise UsageError(f"give at least one function, and each a name of its own; these are named {keys}")
    return dict(zip(keys, functions, strict=True))


def _saved(functions: Mapping[str, Any], owner: Any, folder: Path) -> Export:
    # Whatever a function reads must be reachable from the root. The owner alone has its tables and assets.
    root = tf.Module()
    root.read = [variable for function in functions.values() for variable in function.variables]
    root.owner = owner
    tf.saved_model.save(root, str(folder), signatures={key: _unnested(own) for key, own in functions.items()})
    return Export(folder, {"input_shape": dict(pair for own in functions.values() for pair in _shapes_set(own))})


def flat(results: Any) -> Any:
    """Results as a signature can give them: they may be a list or a dictionary, but not of those again."""
    each = results.values() if isinstance(results, Mapping) else results if tf.nest.is_nested(results) else ()
    return tf.nest.flatten(results) if any(map(tf.nest.is_nested, each)) else results


def _unnested(function: Any) -> Any:
    if flat(function.structured_outputs) is function.structured_outputs:
        return function
    positional, named = function.structured_input_signature
    return tf.function(lambda *a, **k: flat(function(*a, **k))).get_concrete_function(*positional, **named)


def _shapes_set(function: Any) -> list[tuple[str, list[int | None]]]:
    """Scripts fix sizes with `function.inputs[0].set_shape`, which saving forgets."""
    specs = [own for own in tf.nest.flatten(function.structured_input_signature) if isinstance(own, tf.TensorSpec)]
    pairs = zip(specs, function.inputs, strict=False)
    return [(spec.name or own.op.name, own.shape.as_list()) for spec, own in pairs if own.shape != spec.shape]
