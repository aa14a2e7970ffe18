"""Temporary files."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory


class Scratch:
    """A folder that lasts for a `with` block. It is made only if it is used."""

    def __init__(self) -> None:
        self._root: TemporaryDirectory[str] | None = None
        self._count = 0

    def __enter__(self) -> "Scratch":
        return self

    def __exit__(self, *_: object) -> None:
        if self._root:
            self._root.cleanup()

    def path(self, name: str) -> Path:
        """A path that ends in `name`, in a new folder."""
        from tempfile import TemporaryDirectory

        # Windows cannot delete a file that a model still maps.
        self._root = self._root or TemporaryDirectory(prefix="tensmith-", ignore_cleanup_errors=True)
        self._count += 1
        (folder := Path(self._root.name, str(self._count))).mkdir()
        return folder / name

    def file(self, name: str, contents: bytes) -> Path:
        (path := self.path(name)).write_bytes(contents)
        return path
