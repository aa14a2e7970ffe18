"""Prints python/tensmith/ops.pyi, from the table of ops in the installed package."""

import inspect

from tensmith import ops

TYPES = {
    "Value": "_Operand",
    "bool": "bool",
    "i32": "int",
    "i64": "int",
    "f32": "float",
    "Tensor": "ArrayLike",
    "DType": "DTypeLike",
    "ElementType": "DTypeLike",
}
# The ops that have several results, or may have.
SEVERAL = ("split", "unpack", "topk", "unique", "non_max_suppression", "detect")
HEAD = """# Made by scripts/op_stubs.py.
# fmt: off
# ruff: noqa: E501

from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from tensmith.session import Tensor

_Operand: TypeAlias = Tensor | ArrayLike
"""


def python_type(rust: str) -> str:
    outer, _, inner = rust.removesuffix(">").partition("<")
    if rust.startswith("["):
        return "Sequence[int]"
    if inner:
        return f"Sequence[{python_type(inner)}]" if outer == "Vec" else python_type(inner)
    return TYPES.get(rust, "str")


def stub(name: str) -> str:
    parts = []
    for own in inspect.signature(getattr(ops, name)).parameters.values():
        if own.kind == own.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        parts.append(f"{own.name}: {python_type(own.annotation)}{' | None = ...' if own.default is None else ''}")
    return f"def {name}({', '.join(parts)}) -> {'Any' if any(part in name for part in SEVERAL) else 'Tensor'}: ..."


if __name__ == "__main__":
    print(HEAD, *map(stub, sorted(vars(ops)["__all__"])), sep="\n")
