"""Samples as people have them, as paths for a command or as arrays for it to borrow."""

import os
from collections.abc import Iterable, Iterator, Mapping
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensmith.errors import UsageError

ALIGNMENT = 64
# What `tf.data` gives as the length of a dataset that repeats for ever.
ENDLESS = -1


class Held(NamedTuple):
    """Arrays by name. Those under one name follow each other."""

    arrays: list[tuple[str, NDArray[Any]]]
    are_calls: bool


def take(options: dict[str, Any], name: str) -> Held | None:
    """Takes an option's samples out of `options`, unless they are paths."""
    return None if options.get(name) is None or are_paths(options[name]) else held(options.pop(name))


def are_paths(samples: Any) -> bool:
    each = samples.values() if isinstance(samples, Mapping) else samples if isinstance(samples, list) else [samples]
    return bool(each) and all(isinstance(one, str | os.PathLike) for one in each)


def held(samples: Any) -> Held:
    """An array, a tuple or a dictionary has all the samples of each input. Anything else yields one call at a time."""
    if isinstance(samples, Held):
        return samples
    if isinstance(samples, Mapping | tuple) or hasattr(samples, "__array__"):
        return Held(named(samples), False)
    if callable(samples):
        samples = samples()
    if hasattr(samples, "as_numpy_iterator"):
        if samples.cardinality() == ENDLESS:
            raise UsageError("the dataset never ends; take some of it, as in `dataset.take(200)`")
        samples = samples.as_numpy_iterator()
    if not isinstance(samples, Iterable):
        raise TypeError(f"samples are a path, an array, a dictionary of arrays or an iterable, but not {samples!r}")
    pairs = (pair for call in samples for pair in named(call))
    arrays = list(pairs) if isinstance(samples, list) else _spooled(pairs)
    if not arrays:
        raise UsageError("there are no samples: the data yields nothing, as a generator does that was used before")
    return Held(arrays, True)


def named(call: Any) -> list[tuple[str, NDArray[Any]]]:
    """The inputs of a call: one array, several in order, a dictionary, or a signature's key and a dictionary."""
    match call:
        case [str(key), Mapping() as inputs]:
            return [(f"{key}/{name}", array) for name, array in named(inputs)]
        case Mapping():
            return [(str(name), np.asarray(array)) for name, array in call.items()]
        case [*inputs]:
            return [(f"arr_{at}", np.asarray(array)) for at, array in enumerate(inputs)]
    return [("arr_0", np.asarray(call))]


def _spooled(pairs: Iterator[tuple[str, NDArray[Any]]]) -> list[tuple[str, NDArray[Any]]]:
    """The arrays, mapped from a temporary file: there may be more than memory holds, and a generator may reuse one."""
    arrays, places = [], {}
    with TemporaryFile() as file:
        for name, array in pairs:
            if array.dtype.hasobject or not array.nbytes:
                arrays.append((name, array.copy()))
                continue
            places[len(arrays)] = file.seek(-file.tell() % ALIGNMENT, os.SEEK_CUR)
            file.write(array.ravel().view(np.uint8).data)
            arrays.append((name, np.broadcast_to(np.empty((), array.dtype), array.shape)))
        file.flush()
        mapped = np.memmap(file, mode="r") if places else None
    for at, place in places.items():
        name, blank = arrays[at]
        arrays[at] = name, np.ndarray(blank.shape, blank.dtype, mapped, place)
    return arrays
