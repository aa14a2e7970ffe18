"""Graphs that are built op by op, and of which any tensor can be fed or fetched."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from tensmith import _native
from tensmith._scratch import Scratch
from tensmith.errors import UsageError, _suggestion
from tensmith.model import open_session, thread_count

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray
    from typing_extensions import Unpack

    from tensmith._options import OpenOptions, StrPath


class Tensor:
    """A value in a session's graph. `+`, `-`, `*`, `/` and `@` add ops, as the functions of `tensmith.ops` do."""

    # NumPy then leaves `array + tensor` to this class.
    __array_ufunc__ = None

    def __init__(self, session: Session, value: _native.Value, name: str) -> None:
        self.session, self._value, self.name = session, value, name
        self.dtype, sizes = session._native.type_of(value)
        self.shape = None if sizes is None else tuple(sizes)
        """`None` stands for an open size."""

    def __repr__(self) -> str:
        return f"<tensmith.Tensor {self.name}: {self.dtype} {self.shape}>"

    def _with(self, op: str, lhs: Tensor | ArrayLike, rhs: Tensor | ArrayLike) -> Tensor:
        from tensmith import ops

        result: Tensor = getattr(ops, op)(lhs, rhs)
        return result

    def __add__(self, other: Tensor | ArrayLike) -> Tensor:
        return self._with("add", self, other)

    def __radd__(self, other: ArrayLike) -> Tensor:
        return self._with("add", other, self)

    def __sub__(self, other: Tensor | ArrayLike) -> Tensor:
        return self._with("sub", self, other)

    def __rsub__(self, other: ArrayLike) -> Tensor:
        return self._with("sub", other, self)

    def __mul__(self, other: Tensor | ArrayLike) -> Tensor:
        return self._with("mul", self, other)

    def __rmul__(self, other: ArrayLike) -> Tensor:
        return self._with("mul", other, self)

    def __truediv__(self, other: Tensor | ArrayLike) -> Tensor:
        return self._with("div", self, other)

    def __rtruediv__(self, other: ArrayLike) -> Tensor:
        return self._with("div", other, self)

    def __matmul__(self, other: Tensor | ArrayLike) -> Tensor:
        return self._with("batch_matmul", self, other)

    def __rmatmul__(self, other: ArrayLike) -> Tensor:
        return self._with("batch_matmul", other, self)


class Target:
    """An op that a run does for its effect."""

    def __init__(self, session: Session, op: _native.Target) -> None:
        self.session, self._op = session, op


class Variable:
    """State that lasts from run to run. Within one, reads and assignments go in the order in which they were added."""

    def __init__(self, handle: Tensor, initial: NDArray[Any]) -> None:
        self._handle, self.dtype, self.shape = handle, initial.dtype.name, initial.shape

    def read(self, name: str | None = None) -> Tensor:
        """Adds an op that gives what it holds."""
        return self._handle.session._emit("tfl.read_variable", {"handle": self._handle._value}, name)[0][0]

    def assign(self, value: Tensor | ArrayLike) -> Target:
        """Adds an op that changes what it holds."""
        session = self._handle.session
        value = value if isinstance(value, Tensor) else session.constant(_array(value, self.dtype))
        if (value.dtype, value.shape) != (self.dtype, self.shape):
            raise UsageError(f"`{self._handle.name}` is {self.dtype} {self.shape}, so it cannot hold {value!r}")
        fields = {"handle": self._handle._value, "value": session._value(value)}
        return session._emit("tfl.assign_variable", fields, None)[1][0]


class Session:
    """A graph with the state of its variables. It starts empty, or as one signature of any source that `load` takes."""

    def __init__(
        self, source: Any = None, *, threads: int | None = None, example: Any = None, **options: Unpack[OpenOptions]
    ) -> None:
        if source is None and (options or example is not None):
            raise UsageError("an empty session has nothing to open; give a source, or leave the options out")
        if source is None:
            self._native = _native.Session(None, [], thread_count(threads), True)
        else:
            self._native = open_session(source, example, options, threads, repeats=True)
        self._tensors = {name: Tensor(self, value, name) for name, value in self._native.tensors()}

    @property
    def tensors(self) -> dict[str, Tensor]:
        """Every tensor that has a name."""
        return dict(self._tensors)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._tensors:
            raise KeyError(f"the graph has no tensor `{name}`.{_suggestion(name, self._tensors)}")
        return self._tensors[name]

    @property
    def effects(self) -> list[Target]:
        """All ops that change state. With these as its targets, a run does what a call of the model does."""
        return [Target(self, op) for op in self._native.effects()]

    def input(self, name: str, shape: Sequence[int | None], dtype: DTypeLike = "float32") -> Tensor:
        """Adds a tensor that runs must feed. A size of `None` or -1 is open."""
        import numpy as np

        sizes = [None if size == -1 else size for size in shape]
        return self._added(self._native.input(self._new_name(name, ""), np.dtype(dtype), sizes), name)

    def constant(self, value: ArrayLike, name: str | None = None) -> Tensor:
        """Adds a copy of an array. Python's own numbers become `float32` or `int32`."""
        name = self._new_name(name, "constant")
        return self._added(self._native.constant(name, _array(value, None)), name)

    def variable(self, name: str, initial: ArrayLike) -> Variable:
        """Adds a variable."""
        array = _array(initial, None)
        return Variable(Tensor(self, self._native.variable(name, array), name), array)

    @overload
    def run(  # type: ignore[overload-overlap]
        self, fetches: Tensor | str, feeds: Mapping[Any, ArrayLike] = ..., targets: Iterable[Target] = ...
    ) -> NDArray[Any]: ...
    @overload
    def run(
        self, fetches: Iterable[Tensor | str], feeds: Mapping[Any, ArrayLike] = ..., targets: Iterable[Target] = ...
    ) -> list[NDArray[Any]]: ...
    def run(self, fetches: Any, feeds: Mapping[Any, ArrayLike] = {}, targets: Iterable[Target] = ()) -> Any:
        """Computes one tensor or several, and does the targets. Only the ops that those need are run.

        Tensors go by themselves or by name. Any may be fed, and then stands in for what would compute it.
        """
        if isinstance(fetches, Tensor | str):
            return self.run([fetches], feeds, targets)[0]
        fed = [(self._value(tensor), array) for tensor, array in feeds.items()]
        return self._native.run(fed, [*map(self._value, fetches)], [self._own(it)._op for it in targets])

    def reset_state(self) -> None:
        """Puts variables back as they were before the first run."""
        self._native.reset_state()

    def export(
        self,
        inputs: Iterable[Tensor | str],
        outputs: Mapping[str, Tensor | str],
        targets: Iterable[Target] = (),
        path: StrPath | None = None,
    ) -> bytes:
        """A checked .tflite file of a part of the graph, whose variables start as they are now."""
        with Scratch() as scratch:
            path, named = path or scratch.path("model.tflite"), [(key, self._value(it)) for key, it in outputs.items()]
            self._native.export(path, [*map(self._value, inputs)], named, [self._own(it)._op for it in targets])
            with open(path, "rb") as file:
                return file.read()

    def _emit(self, op: str, fields: dict[str, Any], name: str | None) -> tuple[list[Tensor], list[Target]]:
        name = self._new_name(name, op.partition(".")[2])
        values, effects = self._native.emit(name, op, fields)
        results = [self._added(value, f"{name}:{at}" if at else name) for at, value in enumerate(values)]
        return results, [Target(self, effect) for effect in effects]

    def _operand(self, given: Tensor | ArrayLike, dtype: str | None) -> _native.Value:
        return self._value(given if isinstance(given, Tensor) else self.constant(_array(given, dtype)))

    def _value(self, tensor: Tensor | str) -> _native.Value:
        value: _native.Value = self._own(self[tensor] if isinstance(tensor, str) else tensor)._value
        return value

    def _own(self, part: Any) -> Any:
        if getattr(part, "session", None) is not self:
            raise UsageError(f"{part!r} is no part of this session")
        return part

    def _new_name(self, name: str | None, stem: str) -> str:
        if name in self._tensors:
            raise UsageError(f"the graph has a tensor `{name}` already; give this one another name")
        return name or f"{stem}_{len(self._tensors)}"

    def _added(self, value: _native.Value, name: str) -> Tensor:
        self._tensors[name] = Tensor(self, value, name)
        return self._tensors[name]


def _array(value: ArrayLike, dtype: str | None) -> NDArray[Any]:
    """An array keeps its type. Python's own numbers take `dtype` if it holds their kind, and else one of 32 bits."""
    import numpy as np

    array = np.asarray(value)
    if hasattr(value, "dtype") or array.dtype.kind not in "if":
        return array
    fits = dtype in np.sctypeDict and np.dtype(dtype).kind in ("iufc" if array.dtype.kind == "i" else "fc")
    return np.array(value, dtype if fits else f"{array.dtype.kind}4")
