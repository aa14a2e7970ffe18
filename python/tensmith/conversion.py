"""Conversion to a .tflite file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensmith import _native
from tensmith._command import check_keywords, execute
from tensmith._flags import keywords_of
from tensmith._scratch import Scratch
from tensmith._sources import Export, using
from tensmith.calibration import calibrate, saved_statistics
from tensmith.errors import FileError, UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tensmith._options import ConvertOptions, InspectOptions, StrPath


class Conversion:
    """A converted model. It prints as the command's summary, and `bytes` of it are the file."""

    def __init__(self, file: Path | bytes, summary: str, details: dict[str, Any]) -> None:
        self._file, self._summary = file, summary
        self._stamp = _stamp(file) if isinstance(file, Path) else None
        self.details = details
        """All that `tensmith convert --json` tells: `model`, `quantization`, `fit`, `verification` and more."""

    @property
    def sqnr(self) -> dict[str, dict[str, float]]:
        """For each signature of a quantized model, the SQNR in dB of each output that was measured."""
        return {
            key: {output["name"]: output["sqnr_db"] for output in checked["outputs"] if output["sqnr_db"] is not None}
            for checked in self.details["verification"]["functions"]
            if "outputs" in checked
            for key in checked["signatures"]
        }

    def save(self, path: StrPath) -> None:
        """Writes the file, whole or not at all."""
        _native.write_atomically(path, bytes(self))

    def __bytes__(self) -> bytes:
        if isinstance(self._file, bytes):
            return self._file
        if _stamp(self._file) != self._stamp:
            raise FileError(f"{self._file} has been written again since this conversion")
        return self._file.read_bytes()

    def __repr__(self) -> str:
        return self._summary

    def _repr_html_(self) -> str:
        from tensmith._html import preformatted, table

        rows = [
            (own["key"], side[:-1], edge["name"], edge["dtype"], str(edge["shape"]).replace("None", "?"))
            for own in self.details["model"]["signatures"]
            for side in ("inputs", "outputs")
            for edge in own[side]
        ]
        return preformatted(self._summary) + table(("Signature", "", "Name", "Type", "Shape"), rows)


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def convert(
    source: Any,
    output: StrPath | None = None,
    *,
    example: Any = None,
    client: Any = None,
    progress: bool | None = None,
    **options: Unpack[ConvertOptions],
) -> Conversion:
    """Converts a model, and checks the result against it.

    Args:
        source: A path, the bytes of a file, a Keras model, a `tf.function` or a `tf.Module`.
        output: Where to write the file, which is left as it was unless all goes well. Without it, the result holds it.
        example: Arguments to trace a live model with, if it does not say what it takes.
        client: A Dask client to calibrate on. See `calibrate`.
        progress: Whether to show it. By default it shows in a terminal or a notebook.
        options: Those of `tensmith convert`, such as `quantize="int8"`. `calibration` and `check_inputs` also take an
            array, a dictionary of arrays, a `tf.data.Dataset`, or a generator of one call's inputs at a time.
    """
    from tensmith._samples import take

    given: dict[str, Any] = dict(options)
    check_keywords("convert", given)
    if client is not None:
        if given.get("calibration") is None:
            raise UsageError("a `client` only calibrates; give `calibration`")
        shared: Any = {name: given[name] for name in given.keys() & keywords_of("calibrate")}
        given["statistics"] = calibrate(source, example=example, client=client, progress=progress, **shared)
        # The images are read on the workers, unless some are also checked on here.
        images = () if given.get("check_inputs") is not None else ("resize", "image_size", "mean", "scale", "bgr")
        given = {name: value for name, value in given.items() if name not in ("calibration", *images)}
    calibration, check_inputs = take(given, "calibration"), take(given, "check_inputs")
    with Scratch() as scratch:
        path = scratch.path("model.tflite") if output is None else Path(output)
        given |= {"output": path, "statistics": saved_statistics(given.get("statistics"), scratch)}

        def work(export: Export) -> tuple[str, Any]:
            return execute("convert", [export.path], {**export.options, **given}, progress, calibration, check_inputs)

        summary, details = using(source, example, scratch, work)
        if output is None:
            return Conversion(path.read_bytes(), summary.replace(f"Wrote {path}", "Converted", 1), details)
    return Conversion(path.absolute(), summary, details)


def inspect(source: Any, *, example: Any = None, **options: Unpack[InspectOptions]) -> dict[str, Any]:
    """A model's `format`, `signatures`, `ops`, `parameters` and `weight_bytes`, and its `fit` to a `target`."""
    check_keywords("inspect", options)
    with Scratch() as scratch:
        return dict(
            using(source, example, scratch, lambda it: execute("inspect", [it.path], {**it.options, **options})[1])
        )
