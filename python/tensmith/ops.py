"""A function for each core op, which adds it to the session of its operands. They are made from the table of ops.

An operand may be an array or a number, which becomes a constant. `name` names the result.
"""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from tensmith import _native
from tensmith.errors import UsageError
from tensmith.session import Tensor

_Field = tuple[str, str, bool]
_OPERANDS = ("Value", "Option<Value>", "Vec<Value>")
# A number in one of these fields has the type of the op's data. In the others it is an index, a size or the like.
_DATA = {"lhs", "rhs", "input", "inputs", "value", "bias", "weights", "filter", "on_true", "on_false", "updates"}


def _is_buildable(op: str, fields: list[_Field]) -> bool:
    """Regions, state and quantized types are not built op by op."""
    has_operands = any(ty in _OPERANDS for _, ty, _ in fields)
    is_special = any(ty == "Region" or name in ("handle", "table", "resource") for name, ty, _ in fields)
    return (
        has_operands
        and op not in ("tfl.yield", "tfl.quantize", "tfl.dequantize")
        and (not is_special or op == "tfl.embedding_lookup")
    )


def _signature(fields: list[_Field]) -> Signature:
    parameters = [
        Parameter(
            name,
            Parameter.POSITIONAL_OR_KEYWORD if ty in _OPERANDS else Parameter.KEYWORD_ONLY,
            default=None if is_optional else Parameter.empty,
            annotation=ty,
        )
        for name, ty, is_optional in fields
    ]
    named = Parameter("name", Parameter.KEYWORD_ONLY, default=None, annotation="SmolStr")
    return Signature([*sorted(parameters, key=lambda it: it.kind), named])


def _builder(op: str, short_name: str, fields: list[_Field]) -> Callable[..., Any]:
    signature = _signature(fields)

    def build(*args: Any, **kwargs: Any) -> Tensor | list[Tensor]:
        given = signature.bind(*args, **kwargs).arguments
        operands = {
            name: list(given[name]) if ty == "Vec<Value>" else [given[name]]
            for name, ty, _ in fields
            if ty in _OPERANDS and given.get(name) is not None
        }
        tensors = [(name, one) for name, each in operands.items() for one in each if isinstance(one, Tensor)]
        if not tensors:
            raise UsageError(f"no operand of `{build.__name__}` is in a session; make one with `session.constant`")
        session, dtype = tensors[0][1].session, next((one.dtype for name, one in tensors if name in _DATA), None)
        for name, each in operands.items():
            values = [session._operand(one, dtype if name in _DATA else None) for one in each]
            given[name] = values if signature.parameters[name].annotation == "Vec<Value>" else values[0]
        results, _ = session._emit(op, given, given.get("name"))
        return results[0] if len(results) == 1 else results

    build.__name__ = build.__qualname__ = short_name
    build.__doc__, vars(build)["__signature__"] = f"Adds `{op}`.", signature
    return build


def _short_name(op: str) -> str:
    """LiteRT's own op keeps a name that two have."""
    dialect, _, name = op.partition(".")
    return f"{dialect}_{name}" if dialect != "tfl" and f"tfl.{name}" in _TABLE else name


_TABLE = dict(_native.op_table())
_BUILDERS = [_builder(op, _short_name(op), fields) for op, fields in _TABLE.items() if _is_buildable(op, fields)]
globals().update({build.__name__: build for build in _BUILDERS})
__all__ = [build.__name__ for build in _BUILDERS]
