"""The types of the keywords, for editors and type checkers. `tensmith convert --help` says what each does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from tensmith.calibration import Statistics

StrPath: TypeAlias = str | PathLike[str]
Names: TypeAlias = str | Sequence[str]
Samples: TypeAlias = "StrPath | ArrayLike | Mapping[str, Any] | Iterable[Any] | Callable[[], Iterable[Any]]"


class SourceOptions(TypedDict, total=False):
    signature: Names
    tags: Names
    input_name: Names
    output_name: Names
    input_shape: Mapping[str, Sequence[int | None]] | Names


class OpenOptions(SourceOptions, total=False):
    inputs: Names
    outputs: Names
    allow_flex: bool
    allow_custom: bool
    keep_tensor_lists: bool


class InspectOptions(OpenOptions, total=False):
    target: StrPath | Sequence[StrPath]


class ImageOptions(TypedDict, total=False):
    resize: Literal["stretch", "crop"]
    image_size: tuple[int, int]
    mean: float | Sequence[float]
    scale: float | Sequence[float]
    bgr: bool


class CompareOptions(SourceOptions, ImageOptions, total=False):
    pass


class SampleOptions(ImageOptions, total=False):
    quantize: Literal["dynamic", "f16", "int8", "16x8", "int4"] | None
    statistics: Statistics | StrPath | Sequence[Statistics | StrPath]


class QuantizeOptions(SampleOptions, total=False):
    calibration: Samples | None
    check_inputs: Samples | None
    no_verify: bool
    effort: Literal["normal", "high"]
    min_sqnr: float
    recipe: StrPath
    save_recipe: StrPath
    io_type: DTypeLike
    input_type: DTypeLike
    output_type: DTypeLike
    integer_only: bool
    per_tensor: bool
    per_tensor_dense: bool
    int32_bias: bool
    block_size: int
    allow_noisy: bool


class CompileOptions(OpenOptions, QuantizeOptions, total=False):
    name: str


class CalibrateOptions(InspectOptions, SampleOptions, total=False):
    max_runtime_version: str
    unfold_batch_matmul: bool


class ConvertOptions(CalibrateOptions, QuantizeOptions, total=False):
    order_like: StrPath
    partition: bool
    host_fallback: bool
    max_arena: int
    c_source: StrPath
    sparse: bool
    report: StrPath
    timings: bool
    labels: StrPath | Mapping[str, StrPath]
    normalization: str | Mapping[str, str]
    attach: StrPath | Sequence[StrPath]
    drop_metadata: bool
