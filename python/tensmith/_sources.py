"""Any source as files. A live model is exported by its own framework, which is imported already."""

import os
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tensmith.errors import FormatError, UnsupportedError, UsageError

T = TypeVar("T")


class Export(NamedTuple):
    """A file or a folder, and the options that make it stand for its source."""

    path: Path
    options: Mapping[str, Any] = {}
    has_alternative: bool = False


def using(source: Any, example: Any, scratch: Path, work: Callable[[Export], T]) -> T:
    """Does `work` on the first export of a source that tensmith takes."""
    folder = next(path for path in (scratch / str(index) for index in count()) if not path.exists())
    folder.mkdir()
    exports = _exports(source, example, folder)
    while True:
        export = next(exports)
        try:
            return work(export)
        except (FormatError, UnsupportedError):
            if not export.has_alternative:
                raise


def packages_of(source: Any) -> set[str]:
    """The packages that define an object's class and the classes that it derives from."""
    return {own.__module__.partition(".")[0] for own in type(source).__mro__}


def _exports(source: Any, example: Any, folder: Path) -> Iterator[Export]:
    is_held = isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "__bytes__")
    if example is not None and (is_held or isinstance(source, str | os.PathLike)):
        raise UsageError("only a live model takes an `example`; fix a saved one's sizes with `input_shape`")
    if isinstance(source, str | os.PathLike):
        yield Export(Path(source))
    elif is_held:
        (folder / "model").write_bytes(bytes(source))
        yield Export(folder / "model")
    elif packages_of(source) & {"keras", "tf_keras"}:
        from tensmith import _keras

        yield from _keras.exports(source, example, folder)
    elif "tensorflow" in packages_of(source) or hasattr(source, "concrete_functions"):
        from tensmith import _tensorflow

        yield _tensorflow.export(source, example, folder)
    else:
        raise TypeError(f"a source is a path, bytes, a Keras model, a tf.function or a tf.Module, but not {source!r}")
