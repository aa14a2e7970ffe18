"""Calibration on a Dask cluster. A shard is a pure task, so one that is lost with its worker just runs again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dask.base import is_dask_collection
from distributed import as_completed

from tensmith._progress import Progress
from tensmith._samples import Held, are_paths, held
from tensmith._scratch import Scratch
from tensmith._sources import Export
from tensmith.calibration import gather
from tensmith.errors import UsageError

# More shards than workers even the load out, and lose less with a worker.
SHARDS_PER_WORKER = 4
# A shard of very few samples could be constant, which is refused.
LEAST_IN_A_SHARD = 8


def shards_of(samples: Any, client: Any) -> list[Any]:
    if isinstance(samples, list):
        if not samples:
            raise UsageError("there are no shards to calibrate on")
        return samples
    if hasattr(samples, "to_delayed"):
        return list(samples.rechunk(dict.fromkeys(range(1, samples.ndim), -1)).to_delayed().ravel())
    if are_paths(samples):
        raise UsageError("a worker reads a path whole; give a list with a path for each shard")
    arrays, are_calls = held(samples)
    series: dict[str, Any] = {}
    for name, array in arrays:
        if are_calls:
            series.setdefault(name, []).append(array)
        else:
            series[name] = array
    shortest = min(map(len, series.values()))
    count = max(1, min(SHARDS_PER_WORKER * len(client.nthreads()), shortest // LEAST_IN_A_SHARD))

    def shard(index: int) -> Held:
        parts = {name: own[len(own) * index // count : len(own) * (index + 1) // count] for name, own in series.items()}
        return Held([(name, one) for name, own in parts.items() for one in (own if are_calls else [own])], are_calls)

    return [shard(index) for index in range(count)]


def gather_all(
    client: Any, export: Export, shards: list[Any], options: Mapping[str, Any], progress: bool | None
) -> list[bytes]:
    """The statistics of each shard. The model goes to every worker, since they may share no files with us."""
    [files] = client.scatter([_files_of(export.path)], broadcast=True, hash=False)
    given = {**export.options, **options}
    shards = [client.compute(shard) if is_dask_collection(shard) else shard for shard in shards]
    futures = [client.submit(_gather_one, files, shard, given, pure=False) for shard in shards]
    found = []
    try:
        with Progress(progress) as shown:
            for future in as_completed(futures):
                found.append(future.result())
                shown.tick("calibrate shards", (len(found), len(futures)))
    finally:
        client.cancel(futures)
    return found


def _files_of(path: Path) -> dict[str, bytes]:
    """The contents of a model's files, by their paths within it."""
    path = path.parent if path.name == "saved_model.pb" else path
    files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}


def _gather_one(files: dict[str, bytes], shard: Any, options: Mapping[str, Any]) -> bytes:
    with Scratch() as scratch:
        model = scratch.path("model")
        for name, contents in files.items():
            (model / name).parent.mkdir(parents=True, exist_ok=True)
            (model / name).write_bytes(contents)
        return gather(Export(model), shard, options, progress=False)
