"""JAX functions as serialized exports."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax import export

from tensmith.errors import UsageError


def serialized(source: Any, example: Any) -> bytes:
    """An export as it is, or a function traced on one argument, a tuple of several, or a dictionary of named ones."""
    if isinstance(source, export.Exported):
        if example is not None:
            raise UsageError("an export has been traced already; fix its sizes with `input_shape`")
        return bytes(source.serialize())
    if example is None:
        raise UsageError("a JAX function needs an `example`: arrays, or a `jax.ShapeDtypeStruct` for each")
    trace = export.export(source if hasattr(source, "lower") else jax.jit(source), platforms=["cpu"])
    if isinstance(example, Mapping):
        return bytes(trace(**example).serialize())
    return bytes(trace(*(example if isinstance(example, tuple) else (example,))).serialize())


def with_names(function: Callable[..., Any], *names: str) -> Callable[..., Any]:
    """The function, with these names for its arguments. JAX names the inputs for them."""

    def named(*arguments: Any) -> Any:
        return function(*arguments)

    try:
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        vars(named)["__signature__"] = inspect.Signature(parameters)
    except ValueError as cause:
        raise UsageError(f"each input needs a name of its own that Python takes for an argument: {cause}") from cause
    return named
