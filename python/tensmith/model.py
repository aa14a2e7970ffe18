"""Running a model on tensmith's own runtime."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tensmith import _native
from tensmith._command import arguments_of, check_keywords
from tensmith._scratch import Scratch
from tensmith._sources import Export, is_file_in_memory, using
from tensmith.errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Unpack

    from tensmith._options import OpenOptions

MOST_THREADS = 1024


class Model:
    """A model that is ready to run. Threads may share one, and then take turns; forks run side by side."""

    def __init__(self, session: _native.Session, key: str | None = None) -> None:
        self._session, self._key = session, key

    def run(self, /, *inputs: ArrayLike, **named: ArrayLike) -> dict[str, NDArray[Any]]:
        """Calls `serving_default`, or else the first signature. Variables keep their values from call to call."""
        return self._session.call(self._key, inputs, named)

    __call__ = run

    def __getitem__(self, key: str) -> Model:
        """The model that calls this signature instead, with the same state."""
        if key not in self.signatures:
            raise KeyError(f"the model has no signature `{key}`; it has {list(self.signatures)}")
        return Model(self._session, key)

    @property
    def signatures(self) -> dict[str, dict[str, Any]]:
        """For each key, the `inputs` and `outputs` in order, each with its `name`, `dtype` and `shape`."""
        return {own["key"]: own for own in json.loads(self._session.summary())["signatures"]}

    def fork(self) -> Model:
        """Another for another thread, with fresh state. The two share their weights."""
        return Model(self._session.fork(), self._key)

    def reset_state(self) -> None:
        """Puts variables and recurrent state back as they were before the first call."""
        self._session.reset_state()

    def register(self, name: str, kernel: Callable[[bytes, list[NDArray[Any]]], Iterable[ArrayLike]]) -> None:
        """Gives the custom ops of this name a kernel, from an op's options and operands to its results."""
        self._session.register(name, kernel)


def load(source: Any, *, threads: int | None = None, example: Any = None, **options: Unpack[OpenOptions]) -> Model:
    """Opens any source that `convert` takes, or its result. By default it runs on one thread for each core."""
    return Model(open_session(source, example, options, threads, repeats=True))


def run(source: Any, /, *inputs: ArrayLike, **named: ArrayLike) -> dict[str, NDArray[Any]]:
    """Opens a model and calls it once, which is sooner done than with `load`."""
    return open_session(source, None, {}, None, repeats=False).call(None, inputs, named)


def thread_count(threads: int | None) -> int:
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise UsageError(f"a model runs on 1 to {MOST_THREADS} threads, but not on {threads}")
    return threads or _native.cores()


def open_session(
    source: Any, example: Any, options: Mapping[str, Any], threads: int | None, repeats: bool
) -> _native.Session:
    check_keywords("inspect", options)
    count = thread_count(threads)
    if example is None and isinstance(source, str | os.PathLike):
        return _native.Session(source, arguments_of("inspect", options), count, repeats)
    if example is None and is_file_in_memory(source):
        return _native.Session(bytes(source), arguments_of("inspect", options), count, repeats)

    def opened(export: Export) -> _native.Session:
        return _native.Session(export.path, arguments_of("inspect", {**export.options, **options}), count, repeats)

    with Scratch() as scratch:
        return using(source, example, scratch, opened)
