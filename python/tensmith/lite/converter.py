"""`TFLiteConverter`, as a map onto tensmith's own options."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from tensmith._command import type_name
from tensmith._flags import keywords_of
from tensmith._samples import Held, held
from tensmith._scratch import Scratch
from tensmith._sources import Export, using
from tensmith.conversion import Conversion, convert, inspect
from tensmith.errors import UnsupportedError, UsageError
from tensmith.lite.settings import OpsSet, Optimize, Settings, TargetSpec, members

if TYPE_CHECKING:
    from tensmith._options import ConvertOptions, StrPath

INT16 = OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
NO_DUMPS = "`tensmith opt` prints a model after any pass, and `tensmith_options` takes `report` and `timings`"
ONE_QUANTIZER = "leave it out, and choose the mode with `optimizations` and `target_spec`"


class Functions(NamedTuple):
    """Concrete functions, and the object that holds what they read."""

    concrete_functions: Sequence[Any]
    owner: Any


class TFLiteConverter(Settings):
    """Converts a model to a .tflite file. Make one with a `from_` method, change its settings, and call `convert`."""

    optimizations: Any
    representative_dataset: Any = None
    target_spec: TargetSpec
    inference_input_type: Any = "float32"
    inference_output_type: Any = "float32"
    allow_custom_ops: bool = False
    unfold_batchmatmul: bool = False
    legalize_custom_tensor_list_ops: bool = False
    _experimental_lower_tensor_list_ops: bool = True
    _experimental_disable_per_channel: bool = False
    _experimental_disable_per_channel_quantization_for_dense_layers: bool = False
    _experimental_full_integer_quantization_bias_type: Any = None
    _experimental_sparsify_model: bool = False

    tensmith_options: ConvertOptions
    """Keywords of `tensmith.convert`, which override what the other settings come to."""
    conversion: Conversion | None = None
    """The last result, with its summary and its accuracy."""

    # These choose among TensorFlow's own implementations, or allow what tensmith does wherever a model needs it.
    experimental_new_converter: bool = True
    experimental_new_quantizer: bool = True
    experimental_new_dynamic_range_quantizer: bool = True
    experimental_enable_resource_variables: bool = True
    experimental_lower_to_saved_model: bool = True
    exclude_conversion_metadata: bool = False
    canonicalizing_inf_as_min_max_float: bool = True
    _experimental_default_to_single_batch_in_tensor_list_ops: bool = False
    _experimental_enable_dynamic_update_slice: bool = False
    _experimental_allow_all_select_tf_ops: bool = False
    _experimental_variable_quantization: bool = False
    _experimental_low_bit_qat: bool = False
    _experimental_use_buffer_offset: bool = False

    _UNSUPPORTED: ClassVar = {
        "experimental_use_stablehlo_quantizer": (False, ONE_QUANTIZER),
        "experimental_stablehlo_quantizer_config": (None, ONE_QUANTIZER),
        "_experimental_calibrate_only": (False, "`tensmith.calibrate` gives the statistics alone"),
        "_experimental_preserve_assert_op": (False, "check the inputs in the app: LiteRT has no op for an assertion"),
        "serialize_debug_metadata": (False, "leave it out: each tensor has the name of its layer"),
        "inference_type": (None, "set `optimizations`, `inference_input_type` and `inference_output_type`"),
        "post_training_quantize": (False, "set `optimizations = [Optimize.DEFAULT]`"),
        **dict.fromkeys(("quantized_input_stats", "default_ranges_stats"), (None, "set `representative_dataset`")),
        **dict.fromkeys(("ir_dump_dir", "ir_dump_pass_regex", "ir_dump_func_regex"), (None, NO_DUMPS)),
        **dict.fromkeys(("print_ir_before", "print_ir_after", "print_ir_module_scope"), (None, NO_DUMPS)),
        **dict.fromkeys(("enable_timing", "elide_elementsattrs_if_larger"), (None, NO_DUMPS)),
    }

    _source: Any
    _opening: dict[str, Any]

    def __init__(self, funcs: Iterable[Any], trackable_obj: Any = None) -> None:
        super().__init__()
        self.optimizations, self.target_spec, self.tensmith_options = set(), TargetSpec(), {}
        self._source, self._opening = Functions(list(funcs), trackable_obj), {}

    @classmethod
    def from_concrete_functions(cls, funcs: Iterable[Any], trackable_obj: Any = None) -> TFLiteConverter:
        """One function becomes `serving_default`. Each of several becomes a signature with its own name."""
        funcs = list(funcs)
        if any(hasattr(function, "get_concrete_function") for function in funcs):
            raise UsageError("these must be concrete functions; call `get_concrete_function` on each `tf.function`")
        return cls(funcs, trackable_obj)

    @classmethod
    def from_saved_model(
        cls, saved_model_dir: StrPath, signature_keys: Iterable[str] | None = None, tags: Iterable[str] | None = None
    ) -> TFLiteConverter:
        """By default all signatures are kept."""
        return cls._of(
            Path(saved_model_dir),
            signature=signature_keys if isinstance(signature_keys, str) else list(signature_keys or ()),
            tags=tags if isinstance(tags, str) else sorted(tags or ()),
        )

    @classmethod
    def from_keras_model(cls, model: Any) -> TFLiteConverter:
        """A model of Keras 2 or 3, with the weights that it has when `convert` is called."""
        return cls._of(model)

    @classmethod
    def from_keras_model_file(
        cls, model_file: StrPath, input_shapes: Mapping[str, Sequence[int | None]] | None = None
    ) -> TFLiteConverter:
        """A .keras or .h5 file, as in `tf.compat.v1.lite`."""
        return cls._of(Path(model_file), input_shape=input_shapes)

    @classmethod
    def from_frozen_graph(
        cls,
        graph_def_file: StrPath,
        input_arrays: Sequence[str],
        output_arrays: Sequence[str],
        input_shapes: Mapping[str, Sequence[int | None]] | None = None,
    ) -> TFLiteConverter:
        """A GraphDef, as in `tf.compat.v1.lite`."""
        return cls._of(Path(graph_def_file), inputs=input_arrays, outputs=output_arrays, input_shape=input_shapes)

    @classmethod
    def from_session(cls, sess: Any, input_tensors: Sequence[Any], output_tensors: Sequence[Any]) -> TFLiteConverter:
        """A graph with the values that its variables have now, as in `tf.compat.v1.lite`."""
        import tensorflow as tf

        nodes = [tensor.op.name for tensor in output_tensors]
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(sess, sess.graph_def, nodes)
        inputs, outputs = ([it.name.removesuffix(":0") for it in each] for each in (input_tensors, output_tensors))
        return cls._of(frozen.SerializeToString(), inputs=inputs, outputs=outputs)

    @classmethod
    def experimental_from_jax(
        cls, serving_funcs: Sequence[Any], inputs: Sequence[Sequence[tuple[str, Any]]]
    ) -> TFLiteConverter:
        """One JAX function, with a name and an example for each of its arguments."""
        from tensmith import _jax

        if len(serving_funcs) != 1 or len(inputs) != 1:
            raise UsageError("give one function and one list of inputs; convert each function to a file of its own")
        return cls._of(
            _jax.serialized(
                _jax.with_names(serving_funcs[0], *(name for name, _ in inputs[0])), tuple(it for _, it in inputs[0])
            )
        )

    @classmethod
    def _of(cls, source: Any, **opening: Any) -> TFLiteConverter:
        converter = cls([])
        converter._source, converter._opening = source, opening
        return converter

    def convert(self) -> bytes:
        """The file, which has been checked against the model."""
        options = self._options()
        self.conversion = self._converted(options)
        _warn_of_order(self.conversion, options.get("calibration"))
        return bytes(self.conversion)

    def _converted(self, options: dict[str, Any]) -> Conversion:
        def work(export: Export) -> Conversion:
            opening: Any = {**export.options, **self._opening}
            given = opening | options
            if given.get("quantize") == "trained":
                given |= self._mode_without_samples(inspect(export.path, **opening | for_opening(options)))
            try:
                return convert(export.path, **given)
            except UnsupportedError as refusal:
                if given.get("sparse") and not refusal.ops:
                    warnings.warn(
                        "no weights would be smaller without their zeros, so all are stored whole", stacklevel=5
                    )
                    return convert(export.path, **given | {"sparse": False})
                # Scripts turn lowering off because TensorFlow's fails, so lists stay only where ours does too.
                if self._experimental_lower_tensor_list_ops or export.has_alternative:
                    raise
                return convert(export.path, **given | {"keep_tensor_lists": True})

        with Scratch() as scratch:
            return using(self._source, None, scratch, work)

    def _mode_without_samples(self, summary: dict[str, Any]) -> dict[str, Any]:
        is_trained = any("fake_quant" in op["name"] or op["name"] == "tfl.quantize" for op in summary["ops"])
        if not is_trained and (self._integers() or self._edge_types()):
            raise UsageError("integer ops and edges need a `representative_dataset`, or quantization-aware training")
        return {"quantize": (self._integers() or "int8") if is_trained else "dynamic"}

    def _options(self) -> dict[str, Any]:
        """The keywords that the settings come to. The mode `trained` is yet to be settled by the model."""
        ops, optimizations = self._ops(), members(Optimize, self.optimizations)
        dataset = getattr(self.representative_dataset, "input_gen", self.representative_dataset)
        mode = self._mode(optimizations, has_samples=dataset is not None)
        has_scales = mode not in (None, "f16")
        if self._edge_types() and not has_scales and "quantize" not in self.tensmith_options:
            raise UsageError("`inference_input_type` and `inference_output_type` must be float32 in a float model")
        bias = self._experimental_full_integer_quantization_bias_type
        if bias is not None and type_name(bias) not in (("int32", "int64") if INT16 in ops else ("int32",)):
            raise UsageError(f"a bias is int32, or in 16x8 also int64, but not {type_name(bias)}")
        use_of_samples = "calibration" if self.tensmith_options.get("quantize", mode) else "check_inputs"
        per_tensor = self._experimental_disable_per_channel
        per_tensor_dense = self._experimental_disable_per_channel_quantization_for_dense_layers
        options = {
            "quantize": mode,
            use_of_samples: None if dataset is None else held(dataset),
            "integer_only": self._integers() and not ops & {OpsSet.TFLITE_BUILTINS, OpsSet.SELECT_TF_OPS},
            "per_tensor": has_scales and per_tensor,
            "per_tensor_dense": has_scales and per_tensor_dense and not per_tensor,
            "int32_bias": INT16 in ops and bias is not None and type_name(bias) == "int32",
            "sparse": Optimize.EXPERIMENTAL_SPARSITY in optimizations or self._experimental_sparsify_model,
            "allow_flex": OpsSet.SELECT_TF_OPS in ops,
            "allow_custom": self.allow_custom_ops,
            "keep_tensor_lists": self.legalize_custom_tensor_list_ops,
            "unfold_batch_matmul": self.unfold_batchmatmul,
            "target": [backend.lower() for backend in self.target_spec.experimental_supported_backends or ()],
        }
        return {**options, **self._edge_types(), **self.tensmith_options}

    def _mode(self, optimizations: set[Optimize], has_samples: bool) -> str | None:
        types = set(map(type_name, self.target_spec.supported_types or ())) - {"float32"}
        if types - {"float16", "int8"} or len(types) > 1 or ("float16" in types and self._integers()):
            raise UsageError(f"`supported_types` can be float16, or int8 as integer ops need, but not {sorted(types)}")
        if not (optimizations - {Optimize.EXPERIMENTAL_SPARSITY} or self._integers() or types):
            return None
        if "float16" in types:
            return "f16"
        return (self._integers() or "int8") if has_samples else "trained"

    def _ops(self) -> set[OpsSet]:
        ops = members(OpsSet, self.target_spec.supported_ops) or {OpsSet.TFLITE_BUILTINS}
        if OpsSet.EXPERIMENTAL_STABLEHLO_OPS in ops or ops == {OpsSet.SELECT_TF_OPS}:
            raise UsageError("tensmith writes built-in ops wherever it can; put `TFLITE_BUILTINS` in `supported_ops`")
        return ops

    def _integers(self) -> str | None:
        """The mode that `supported_ops` asks for."""
        return "16x8" if INT16 in self._ops() else "int8" if OpsSet.TFLITE_BUILTINS_INT8 in self._ops() else None

    def _edge_types(self) -> dict[str, str]:
        given = {"input_type": self.inference_input_type, "output_type": self.inference_output_type}
        return {side: type_name(own) for side, own in given.items() if own is not None and type_name(own) != "float32"}


def _warn_of_order(conversion: Conversion, samples: Any) -> None:
    """TensorFlow's converter shuffles inputs. Where two are alike, nothing else shows that a script counts on that."""
    inputs = conversion.details["model"]["signatures"][0]["inputs"]
    are_alike = len({(own["dtype"], *own["shape"]) for own in inputs}) < len(inputs)
    if are_alike and isinstance(samples, Held) and samples.arrays[0][0] == "arr_0":
        order = ", ".join(own["name"] for own in inputs)
        warnings.warn(
            f"each list of samples feeds the inputs in their declared order ({order}), which TensorFlow's converter "
            "does not keep; yield dictionaries to be sure",
            stacklevel=3,
        )


def for_opening(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of some options that say how to open a model."""
    return {name: options[name] for name in options.keys() & keywords_of("inspect")}
