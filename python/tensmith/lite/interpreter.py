"""`Interpreter`, on tensmith's own runtime. Tensors have the indices that they have in LiteRT."""

from __future__ import annotations

import enum
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tensmith.errors import Error, FileError, FormatError, UsageError
from tensmith.lite import _flex
from tensmith.model import open_session

if TYPE_CHECKING:
    from tensmith._native import TensorEntry
    from tensmith._options import StrPath

Array = NDArray[Any]
Side = Literal["inputs", "outputs"]
SIDES: tuple[Side, Side] = ("inputs", "outputs")
NO_DELEGATES = "tensmith's runtime has no delegates; run the file in LiteRT to use one"
NUMPY_NAMES = {"string": "bytes", "int4": "int8", "bfloat16": "float32", "other": "object"}


class OpResolverType(enum.Enum):
    """LiteRT's sets of kernels. tensmith has one set, which serves for each."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter:
    """Runs a .tflite file, by the indices of its tensors or by its signatures."""

    def __init__(
        self,
        model_path: StrPath | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Any] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
    ) -> None:
        """The last two are settings of delegates, of which there are none."""
        if (model_path is None) == (model_content is None):
            raise UsageError("give either `model_path` or `model_content`")
        if experimental_delegates:
            raise UsageError(NO_DELEGATES)
        if getattr(experimental_op_resolver_type, "name", None) not in OpResolverType.__members__:
            raise UsageError(f"{experimental_op_resolver_type!r} is no `OpResolverType`")
        source, threads = model_content if model_path is None else model_path, 1 if num_threads is None else num_threads
        try:
            self._session = open_session(source, None, {}, None if threads == -1 else threads, repeats=True)
        except FileError as cause:
            # Scripts expect LiteRT's ValueError.
            raise UsageError(str(cause)) from None
        self._subgraphs = self._session.subgraphs() or []
        if not self._subgraphs or not self._subgraphs[0]["signatures"]:
            raise FormatError("an interpreter takes a .tflite file that can be called; `tensmith.load` takes any model")
        for name in {op[0] for own in self._subgraphs for op in own["operators"] if op[0].startswith(_flex.PREFIX)}:
            self._session.register(name, _flex.kernel)
        self._edges = {
            own["key"]: {side: [edge["name"] for edge in own[side]] for side in SIDES}
            for own in json.loads(self._session.summary())["signatures"]
        }
        self._key, self._preserves_all = self._subgraphs[0]["signatures"][0], experimental_preserve_all_tensors
        self._input_names, self._output_names = (self._names(self._key, side) for side in SIDES)
        self._inputs = {name: self._zeros(index) for index, name in self._input_names.items()}
        # What the last call gave. With none, the outputs' shapes are the file's, unless an input has been resized.
        self._outputs: dict[str, Array] = {}
        self._preserved: dict[int, Array] = {}
        self._is_resized = self._has_open_sizes = False

    def allocate_tensors(self) -> None:
        """Nothing is left to do here: the first call for each set of input shapes plans its memory."""

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies an array of the input's type and shape to it."""
        name, array = self._input_names.get(tensor_index), np.asarray(value)
        if name is None:
            raise UsageError(f"tensor {tensor_index} is no input; `tensmith.Session` can feed any tensor")
        held = self._inputs[name]
        if array.shape == held.shape and array.dtype == held.dtype:
            held[...] = array
        elif array.shape == held.shape and held.dtype.kind in "SUO" and array.dtype.kind in "SUO":
            self._inputs[name] = array.copy()
        else:
            raise UsageError(
                f"Cannot set tensor: input `{name}` is {held.dtype} {list(held.shape)}, but the array is {array.dtype} "
                f"{list(array.shape)}; cast or reshape it, or call `resize_tensor_input`"
            )

    def invoke(self) -> None:
        """Runs the first subgraph."""
        if not self._preserves_all:
            self._outputs = self._session.call(self._key, (), self._inputs)
            return
        values = {index: self._entry(index)["value"] for index in range(self._subgraphs[0]["tensors"])}
        known = {index: value for index, value in values.items() if value and not self._entry(index)["stored_bytes"]}
        self._session.select(self._key)
        feeds = [(known[index], self._inputs[name]) for index, name in self._input_names.items()]
        known |= {index: value for index in self._output_names if (value := values[index])}
        results = self._session.run(feeds, list(known.values()), self._session.effects())
        self._preserved = dict(zip(known, results, strict=True))
        self._outputs = {name: self._preserved[index] for index, name in self._output_names.items()}

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of an input, an output or a constant, or with `experimental_preserve_all_tensors` of any tensor."""
        return _as_in_litert(self._held(tensor_index, subgraph_index)).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives the tensor itself, so that an input can be written in place."""
        return lambda: self._held(tensor_index, 0)

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int], strict: bool = False) -> None:
        """Gives an input another shape. With `strict`, only its open sizes may change."""
        name, shape = self._input_names.get(input_index), tuple(map(int, tensor_size))
        if name is None:
            raise UsageError(f"tensor {input_index} is no input")
        if not _fits(shape, self._entry(input_index)):
            if strict or len(shape) != len(self._entry(input_index)["sizes"]):
                raise UsageError(f"input `{name}` is {self._entry(input_index)['sizes']}, which {shape} does not fit")
            self._open_sizes()
        if shape != self._inputs[name].shape:
            self._inputs[name] = np.zeros(shape, self._inputs[name].dtype)
            self._outputs, self._preserved, self._is_resized = {}, {}, True

    def reset_all_variables(self) -> None:
        """Clears the state of fused recurrent ops. As in LiteRT, variables keep their values."""
        self._session.reset_recurrent_state()

    def get_input_details(self) -> list[dict[str, Any]]:
        """For each input its `name`, `index`, `shape`, `shape_signature`, `dtype` and quantization."""
        return [self._details(index) for index in self._subgraphs[0]["inputs"]]

    def get_output_details(self) -> list[dict[str, Any]]:
        """The same for each output."""
        return [self._details(index) for index in self._subgraphs[0]["outputs"]]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        """The same for each tensor."""
        return [self._details(index, subgraph_index) for index in range(self._subgraphs[subgraph_index]["tensors"])]

    def num_subgraphs(self) -> int:
        """Those of loops and branches count too."""
        return len(self._subgraphs)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each signature's inputs and outputs, sorted."""
        return {key: {side: sorted(own[side]) for side in SIDES} for key, own in sorted(self._edges.items())}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """A function that calls this signature, or the only one."""
        if signature_key not in self._edges and (signature_key is not None or len(self._edges) > 1):
            raise UsageError(f"the model's signatures are {sorted(self._edges)}; name one of them")
        return SignatureRunner(self, signature_key or self._key)

    def _get_ops_details(self) -> list[dict[str, Any]]:
        # It is private in LiteRT too, but scripts have no other way to list the ops.
        return [
            {"index": at, "op_name": name, "inputs": np.array(inputs, np.int32), "outputs": np.array(outputs, np.int32)}
            for at, (name, inputs, outputs) in enumerate(self._subgraphs[0]["operators"])
        ]

    def _subgraph_of(self, key: str) -> int:
        return next(at for at, subgraph in enumerate(self._subgraphs) if key in subgraph["signatures"])

    def _indices(self, key: str, side: Side) -> dict[str, int]:
        subgraph = self._subgraphs[self._subgraph_of(key)]
        return dict(zip(self._edges[key][side], subgraph[side], strict=True))

    def _names(self, key: str, side: Side) -> dict[int, str]:
        return {index: name for name, index in self._indices(key, side).items()}

    def _open_sizes(self) -> None:
        if not self._has_open_sizes:
            self._session.open_sizes()
            self._has_open_sizes = True

    def _entry(self, index: int, subgraph: int = 0) -> TensorEntry:
        entry = self._session.tensor_entry(subgraph, index) if min(index, subgraph) >= 0 else None
        if entry is None:
            raise UsageError(f"subgraph {subgraph} has no tensor {index}")
        return entry

    def _zeros(self, index: int) -> Array:
        return np.zeros(self._entry(index)["shape"], _dtype(self._entry(index)))

    def _live(self, index: int) -> Array | None:
        if index in self._input_names:
            return self._inputs[self._input_names[index]]
        if index not in self._output_names:
            return self._preserved.get(index)
        if self._is_resized and not self._outputs:
            # Only a call tells the new shapes for sure, and zeros need not be valid inputs.
            with suppress(Error):
                self._outputs = self._session.fork().call(self._key, (), self._inputs)
        return self._outputs.get(self._output_names[index])

    def _held(self, index: int, subgraph: int) -> Array:
        live = None if subgraph else self._live(index)
        if live is not None:
            return live
        entry = self._entry(index, subgraph)
        stored = self._session.stored(entry["value"]) if entry["value"] else None
        if stored is not None:
            return stored
        if not subgraph and index in self._output_names:
            return self._zeros(index)
        raise UsageError(f"tensor {index} has no value; call `invoke`, with `experimental_preserve_all_tensors=True`")

    def _details(self, index: int, subgraph: int = 0) -> dict[str, Any]:
        entry, live = self._entry(index, subgraph), None if subgraph else self._live(index)
        scales, zero_points = entry["scales"], entry["zero_points"]
        return {
            "name": entry["name"],
            "index": index,
            "shape": np.array(entry["shape"] if live is None else live.shape, np.int32),
            "shape_signature": np.array([-1 if size is None else size for size in entry["sizes"]], np.int32),
            "dtype": _dtype(entry).type,
            "quantization": (scales[0], zero_points[0]) if len(scales) == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(scales, np.float32),
                "zero_points": np.array(zero_points, np.int32),
                "quantized_dimension": entry["axis"],
            },
            "sparsity_parameters": {},
        }


class SignatureRunner:
    """Calls one signature, with an array for each input by name. Inputs are resized to fit."""

    def __init__(self, interpreter: Interpreter, signature_key: str) -> None:
        self._interpreter, self._key = interpreter, signature_key
        self._subgraph, self._call = interpreter._subgraph_of(signature_key), interpreter._session.call

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Array]:
        outputs = self._resized_call(inputs)
        if self._subgraph == 0:
            self._interpreter._outputs = outputs
        return {name: _as_in_litert(array) for name, array in outputs.items()}

    def _resized_call(self, inputs: dict[str, ArrayLike]) -> dict[str, Array]:
        try:
            return self._call(self._key, (), inputs)
        except UsageError:
            owner, indices = self._interpreter, self._interpreter._indices(self._key, "inputs")
            entries = {name: owner._entry(index, self._subgraph) for name, index in indices.items() if name in inputs}
            if owner._has_open_sizes or all(_fits(np.shape(inputs[name]), own) for name, own in entries.items()):
                raise
        owner._open_sizes()
        return self._call(self._key, (), inputs)

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        """What `Interpreter.get_input_details` tells, by name."""
        return self._details("inputs")

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        """The same for each output."""
        return self._details("outputs")

    def _details(self, side: Side) -> dict[str, dict[str, Any]]:
        indices = self._interpreter._indices(self._key, side)
        return {name: self._interpreter._details(index, self._subgraph) for name, index in sorted(indices.items())}


def _as_in_litert(array: Array) -> Array:
    return array.astype(np.bytes_) if array.dtype.hasobject else array


def _dtype(entry: TensorEntry) -> np.dtype[Any]:
    return np.dtype(NUMPY_NAMES.get(entry["dtype"], entry["dtype"]))


def _fits(shape: Sequence[int], entry: TensorEntry) -> bool:
    sizes = entry["sizes"]
    return len(shape) == len(sizes) and all(own in (None, size) for own, size in zip(sizes, shape, strict=True))
