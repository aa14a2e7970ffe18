"""The values that a converter's settings take."""

import enum
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from tensmith.errors import UsageError, _suggestion


class Optimize(enum.Enum):
    """The first three all quantize, as far as the other settings allow."""

    DEFAULT = "DEFAULT"
    OPTIMIZE_FOR_SIZE = "OPTIMIZE_FOR_SIZE"
    OPTIMIZE_FOR_LATENCY = "OPTIMIZE_FOR_LATENCY"
    EXPERIMENTAL_SPARSITY = "EXPERIMENTAL_SPARSITY"


class OpsSet(enum.Enum):
    """The ops that a file may have."""

    TFLITE_BUILTINS = "TFLITE_BUILTINS"
    SELECT_TF_OPS = "SELECT_TF_OPS"
    TFLITE_BUILTINS_INT8 = "TFLITE_BUILTINS_INT8"
    EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8 = (
        "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
    )
    EXPERIMENTAL_STABLEHLO_OPS = "EXPERIMENTAL_STABLEHLO_OPS"


class RepresentativeDataset:
    """A function that yields the inputs of one call at a time."""

    def __init__(self, input_gen: Callable[[], Iterable[Any]]) -> None:
        self.input_gen = input_gen


class Settings:
    """Takes no attribute but those that its class declares, so that a misspelt one is not passed over."""

    _UNSUPPORTED: ClassVar[dict[str, tuple[Any, str]]] = {}
    """The settings that can only keep their default, each with that and with what to do instead."""

    def __setattr__(self, name: str, value: Any) -> None:
        declared = {own for holder in type(self).__mro__ for own in getattr(holder, "__annotations__", ())}
        if name in self._UNSUPPORTED:
            default, advice = self._UNSUPPORTED[name]
            if value != default and (value or default):
                raise UsageError(f"tensmith does not support `{name} = {value!r}`; {advice}")
        elif name not in declared:
            nearest = _suggestion(name, declared | self._UNSUPPORTED.keys())
            raise AttributeError(f"{type(self).__name__} has no setting `{name}`.{nearest}")
        super().__setattr__(name, value)

    def __init__(self) -> None:
        vars(self).update({name: default for name, (default, _) in self._UNSUPPORTED.items()})


class TargetSpec(Settings):
    """What the device takes."""

    supported_ops: Any
    supported_types: Any
    experimental_supported_backends: Any

    _UNSUPPORTED: ClassVar = {
        "experimental_select_user_tf_ops": ((), "set `allow_custom_ops`, and register kernels for your own ops"),
    }

    def __init__(
        self,
        supported_ops: Iterable[OpsSet] | None = None,
        supported_types: Iterable[Any] | None = None,
        experimental_select_user_tf_ops: Iterable[str] | None = None,
        experimental_supported_backends: Iterable[str] | None = None,
    ) -> None:
        super().__init__()
        self.supported_ops = {OpsSet.TFLITE_BUILTINS} if supported_ops is None else supported_ops
        self.supported_types = set() if supported_types is None else supported_types
        self.experimental_select_user_tf_ops = experimental_select_user_tf_ops or ()
        self.experimental_supported_backends = experimental_supported_backends or ()


def members(kind: type[enum.Enum], given: Any) -> set[Any]:
    """The members of one of the enumerations, from ours, from TensorFlow's own, or from their names."""
    each = [given] if isinstance(given, str | enum.Enum) else given or ()
    names = [str(getattr(one, "name", one)) for one in each]
    for name in set(names) - kind.__members__.keys():
        raise UsageError(f"`{name}` is no `{kind.__name__}`.{_suggestion(name, kind.__members__)}")
    return {kind[name] for name in names}
