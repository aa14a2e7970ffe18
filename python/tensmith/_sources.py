"""Any source as files. A live model is exported by its own framework, which is imported already."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tensmith._scratch import Scratch
from tensmith.errors import FormatError, UnsupportedError, UsageError

T = TypeVar("T")


class Export(NamedTuple):
    """A file or a folder, and the options that make it stand for its source."""

    path: Path
    options: Mapping[str, Any] = {}
    has_alternative: bool = False


def using(source: Any, example: Any, scratch: Scratch, work: Callable[[Export], T]) -> T:
    """Does `work` on the first export of a source that tensmith takes."""
    exports = _exports(source, example, scratch)
    while True:
        export = next(exports)
        try:
            return work(export)
        except (FormatError, UnsupportedError):
            if not export.has_alternative:
                raise


def is_file_in_memory(source: Any) -> bool:
    return isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "__bytes__")


def _exports(source: Any, example: Any, scratch: Scratch) -> Iterator[Export]:
    packages = {own.__module__.partition(".")[0] for own in type(source).__mro__}
    if example is not None and (is_file_in_memory(source) or isinstance(source, str | os.PathLike)):
        raise UsageError("only a live model takes an `example`; fix a saved one's sizes with `input_shape`")
    if isinstance(source, str | os.PathLike):
        yield Export(Path(source))
    elif is_file_in_memory(source):
        yield Export(scratch.file("model", bytes(source)))
    elif packages & {"keras", "tf_keras"}:
        from tensmith import _keras

        yield from _keras.exports(source, example, scratch)
    elif "tensorflow" in packages or hasattr(source, "concrete_functions"):
        from tensmith import _tensorflow

        yield _tensorflow.export(source, example, scratch.path("model"))
    elif "jax" in packages or (callable(source) and "jax" in sys.modules):
        from tensmith import _jax

        yield Export(scratch.file("model", _jax.serialized(source, example)))
    else:
        kinds = "a path, bytes, a Keras model, a tf.function, a tf.Module or a JAX function"
        raise TypeError(f"a source is {kinds}, but not {source!r}")
