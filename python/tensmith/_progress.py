"""A line that shows how far long work has come."""

import sys
import time

# Quick work shows nothing.
QUIET_SECONDS = 0.5
WIDTH = 30


class Progress:
    """By default it shows only in a terminal or a notebook."""

    def __init__(self, is_shown: bool | None) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._is_shown = is_watched if is_shown is None else is_shown
        self._start, self._line = time.monotonic(), ""

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def tick(self, stage: str, count: tuple[int, int] | None) -> None:
        seconds = time.monotonic() - self._start
        if self._is_shown and seconds > QUIET_SECONDS:
            bar = "" if count is None else f" [{'#' * (WIDTH * count[0] // count[1]):<{WIDTH}}] {count[0]}/{count[1]}"
            self._draw(f"tensmith: {stage}{bar} {seconds:.0f} s")

    def _draw(self, line: str) -> None:
        if line != self._line:
            print(f"\r{line:<{len(self._line)}}", end="\r", file=sys.stderr, flush=True)
            self._line = line
