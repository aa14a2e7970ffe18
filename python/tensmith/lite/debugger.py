"""`QuantizationDebugger`, which measures the error that each quantized layer adds."""

from __future__ import annotations

import csv
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from tensmith import _native
from tensmith._samples import held, named
from tensmith._scratch import Scratch
from tensmith.errors import UsageError
from tensmith.lite.converter import TFLiteConverter, for_opening
from tensmith.lite.interpreter import Array, Interpreter

if TYPE_CHECKING:
    from tensmith._options import StrPath

# Of the differences between a layer's quantized results and its float ones.
LAYER_METRICS: dict[str, Callable[[Array], Any]] = {
    "num_elements": np.size,
    "stddev": np.std,
    "mean_error": np.mean,
    "max_abs_error": lambda differences: np.max(np.abs(differences)),
    "mean_squared_error": lambda differences: np.mean(differences**2),
}


@dataclass
class QuantizationDebugOptions:
    """More to measure, and what to leave in float."""

    layer_debug_metrics: Mapping[str, Callable[[Array], float]] | None = None
    """Functions of a layer's differences."""
    model_debug_metrics: Mapping[str, Callable[[list[Array], list[Array]], float]] | None = None
    """Functions of the float model's outputs and the quantized one's."""
    layer_direct_compare_metrics: Mapping[str, Callable[[Array, Array, float, int], float]] | None = None
    """Functions of a layer's float results, its stored ones, their scale and their zero point."""
    denylisted_ops: Iterable[str] | None = None
    denylisted_nodes: Iterable[str] | None = None
    fully_quantize: bool = False
    """Whether the inputs and outputs are integers too."""

    def __post_init__(self) -> None:
        names = [*LAYER_METRICS, *(self.layer_debug_metrics or ()), *(self.layer_direct_compare_metrics or ())]
        if len(set(names)) < len(names):
            raise UsageError(f"each metric needs a name of its own, but they are named {names}")


class QuantizationDebugger:
    """Measures the model that a converter quantizes, or a quantized file beside its float one.

    Each layer is fed the float model's values, so its figures are of the error that it adds, as means over the calls.
    """

    def __init__(
        self,
        quant_debug_model_path: StrPath | None = None,
        quant_debug_model_content: bytes | None = None,
        float_model_path: StrPath | None = None,
        float_model_content: bytes | None = None,
        debug_dataset: Callable[[], Iterable[Any]] | None = None,
        debug_options: QuantizationDebugOptions | None = None,
        converter: TFLiteConverter | None = None,
    ) -> None:
        self._dataset, self._converter = debug_dataset, converter
        self._quantized = _contents(quant_debug_model_path, quant_debug_model_content)
        self._float = _contents(float_model_path, float_model_content)
        self.layer_statistics: dict[str, dict[str, float]] | None = None
        self.model_statistics: dict[str, float] | None = None
        if converter is not None:
            if converter.representative_dataset is None or not converter.optimizations:
                raise UsageError("the converter needs `optimizations` and a `representative_dataset`")
            self._settings = converter._options()
            self._float = self._float or bytes(converter._converted(for_opening(self._settings)))
        elif not (self._quantized and self._float):
            raise UsageError("give a `converter`, or both the quantized model and the float one to measure it against")
        self.options = debug_options or QuantizationDebugOptions()

    @property
    def options(self) -> QuantizationDebugOptions:
        """Setting them quantizes the model again."""
        return self._options

    @options.setter
    def options(self, options: QuantizationDebugOptions) -> None:
        self._options = options
        rules = [("op", op) for op in options.denylisted_ops or ()]
        # The tensors within a layer have its name, a semicolon and a number.
        rules += [("layer", node.partition(";")[0]) for node in options.denylisted_nodes or ()]
        if self._converter is None:
            if rules or options.fully_quantize:
                raise UsageError("only a `converter` can quantize the model in another way")
            return
        # A model that is being debugged may well be noise.
        given: dict[str, Any] = {**self._settings, "allow_noisy": True, "input_type": None, "output_type": None}
        if options.fully_quantize:
            own = "int16" if given["quantize"] == "16x8" else "int8"
            given |= {side: self._settings.get(side, own) for side in ("input_type", "output_type")}
        with Scratch() as scratch:
            if rules:
                if given.get("recipe"):
                    raise UsageError("a recipe and a denylist both choose modes by layer; put the rules in the recipe")
                recipe = scratch.file("denylist.toml", _recipe(given["quantize"], rules).encode())
                given |= {"recipe": recipe, "integer_only": False}
            self._quantized = bytes(self._converter._converted(given))

    def run(self) -> None:
        """Fills `layer_statistics`, and with `model_debug_metrics` also `model_statistics`."""
        if self._dataset is None:
            raise UsageError("there is nothing to run on; give a `debug_dataset`")
        of_differences = {**LAYER_METRICS, **(self.options.layer_debug_metrics or {})}
        figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

        def measure(layer: str, expected: Array, stored: Array, scale: float, zero_point: int) -> None:
            differences = (stored.astype(np.float32) - zero_point) * np.float32(scale) - expected
            for name, metric in of_differences.items():
                figures[layer][name].append(metric(differences))
            for name, direct in (self.options.layer_direct_compare_metrics or {}).items():
                figures[layer][name].append(direct(expected, stored, scale, zero_point))

        _native.compare_layers((self._float, self._quantized), held(self._dataset), measure)
        self.layer_statistics = {layer: _means(own) for layer, own in figures.items()}
        if metrics := self.options.model_debug_metrics:
            models = [Interpreter(model_content=content) for content in (self._float, self._quantized)]
            pairs = ([_outputs(model, call) for model in models] for call in self._dataset())
            rows = [{name: metric(*pair) for name, metric in metrics.items()} for pair in pairs]
            self.model_statistics = _means({name: [row[name] for row in rows] for name in metrics})

    def layer_statistics_dump(self, file: IO[str]) -> None:
        """Writes `layer_statistics` as CSV."""
        if self.layer_statistics is None:
            raise UsageError("there are no statistics yet; call `run`")
        model = Interpreter(model_content=self._quantized)
        givers = {int(index): op["op_name"] for op in model._get_ops_details() for index in op["outputs"]}
        tensors = {own["name"]: own for own in model.get_tensor_details()}
        metrics = [*LAYER_METRICS, *(self.options.layer_debug_metrics or ())]
        metrics += self.options.layer_direct_compare_metrics or ()
        writer = csv.writer(file)
        writer.writerow(["op_name", "tensor_idx", *metrics, "scale", "zero_point", "tensor_name"])
        for layer, figures in self.layer_statistics.items():
            index, grid = tensors[layer]["index"], tensors[layer]["quantization"]
            writer.writerow([givers[index], index, *(figures[name] for name in metrics), *grid, layer])

    def get_nondebug_quantized_model(self) -> bytes:
        """The quantized file, with what the options leave in float."""
        return self._quantized

    def get_debug_quantized_model(self) -> bytes:
        """The same file: tensmith needs no ops in a model to measure it."""
        return self._quantized


def _contents(path: StrPath | None, content: bytes | None) -> bytes:
    return (content or b"") if path is None else Path(path).read_bytes()


def _recipe(mode: str, rules: list[tuple[str, str]]) -> str:
    each = (f'[[rule]]\n{key} = {json.dumps(name, ensure_ascii=False)}\nmode = "float"\n' for key, name in rules)
    return f'version = 1\nmode = "{mode}"\n' + "".join(each)


def _means(figures: Mapping[str, list[float]]) -> dict[str, float]:
    return {name: float(np.nanmean(values)) for name, values in figures.items()}


def _outputs(model: Interpreter, call: Any) -> list[Array]:
    """The real numbers that a model gives for those of a call."""
    runner, given = model.get_signature_runner(model._key), {it.split("/")[-1]: array for it, array in named(call)}
    inputs = {}
    for at, (name, index) in enumerate(model._indices(model._key, "inputs").items()):
        array, details = given.get(name, given.get(f"arr_{at}")), model._details(index)
        scale, zero_point = details["quantization"]
        if scale:
            limits = np.iinfo(details["dtype"])
            array = np.clip(np.round(array / scale) + zero_point, limits.min, limits.max).astype(details["dtype"])
        inputs[name] = np.asarray(array)
    pairs = zip(runner(**inputs).values(), (own["quantization"] for own in model.get_output_details()), strict=True)
    return [(stored.astype(np.float32) - zero) * scale if scale else stored for stored, (scale, zero) in pairs]
