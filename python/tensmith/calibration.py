"""Calibration on its own, in one process or on a cluster."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensmith import _native
from tensmith._command import check_keywords, execute
from tensmith._scratch import Scratch
from tensmith._sources import Export, using

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tensmith._options import CalibrateOptions, Samples, StrPath


class Statistics:
    """What calibration found, for `convert(statistics=...)`. It holds no samples, and shards merge in any order."""

    def __init__(self, first: bytes, *others: bytes) -> None:
        """Merges the contents of files of statistics."""
        self._json, self.samples = _native.merge_statistics(first, others)

    @classmethod
    def load(cls, path: StrPath) -> Statistics:
        """Reads what `save` or `tensmith calibrate` wrote."""
        return cls(Path(path).read_bytes())

    def save(self, path: StrPath) -> None:
        """Writes them as JSON."""
        _native.write_atomically(path, self._json)

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(self._json, other._json)

    def __bytes__(self) -> bytes:
        return self._json

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Statistics) and self._json == other._json

    def __repr__(self) -> str:
        return f"<tensmith.Statistics of {self.samples} samples>"


def calibrate(
    source: Any,
    calibration: Samples,
    *,
    example: Any = None,
    client: Any = None,
    progress: bool | None = None,
    **options: Unpack[CalibrateOptions],
) -> Statistics:
    """Runs a model on typical inputs. It takes sources, samples and options as `convert` does.

    With a Dask `client`, the samples are split into shards that run on its workers. A list is taken as the shards
    themselves: each is samples of any kind, or a future or a delayed call that gives them. A path is read by a worker.
    """
    from tensmith._samples import are_paths, held

    check_keywords("calibrate", options)
    samples = calibration if client is not None or are_paths(calibration) else held(calibration)
    with Scratch() as scratch:
        given = {**options, "statistics": saved_statistics(options.get("statistics"), scratch)}
        if client is None:
            return Statistics(using(source, example, scratch, lambda it: gather(it, samples, given, progress)))
        from tensmith import _cluster

        shards, earlier = _cluster.shards_of(samples, client), [Path(it).read_bytes() for it in given.pop("statistics")]
        found = using(source, example, scratch, lambda it: _cluster.gather_all(client, it, shards, given, progress))
        return Statistics(*found, *earlier)


def gather(export: Export, samples: Any, options: Mapping[str, Any], progress: bool | None) -> bytes:
    """The statistics of some samples, as JSON."""
    from tensmith._samples import take

    with Scratch() as scratch:
        output = scratch.path("statistics.json")
        given = {**export.options, **options, "calibration": samples, "output": output}
        in_memory = take(given, "calibration")
        execute("calibrate", [export.path], given, progress, in_memory)
        return output.read_bytes()


def saved_statistics(statistics: Any, scratch: Scratch) -> Any:
    """The paths of some statistics, of which those in memory are saved."""
    each = [] if statistics is None else statistics if isinstance(statistics, list | tuple) else [statistics]
    return [scratch.file("statistics.json", bytes(one)) if isinstance(one, Statistics) else one for one in each]
