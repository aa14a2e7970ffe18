"""What a suite needs in order to describe its cases."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Feed = dict[str, np.ndarray]


@dataclass
class Case:
    """A model and the inputs on which its converted form must agree with TensorFlow."""

    # A Keras model (keras or tf_keras), or any callable of tensors. A tf.Module keeps its variables and tables.
    model: Any
    # By name, in the order of the model's arguments.
    inputs: Feed
    # Signature shapes, with None for a dynamic size; an input not named here keeps the shape of its array.
    shapes: dict[str, tuple[int | None, ...]] = field(default_factory=dict)
    # More inputs, fed in order to the same interpreter: other shapes, or later steps of a stateful model.
    then: list[Feed] = field(default_factory=list)
    # Largest error allowed, as a share of the expected output's largest magnitude.
    tolerance: float = 1e-4


CASES: dict[str, Callable[[], Case]] = {}


def case(make: Callable[[], Case]) -> Callable[[], Case]:
    """Registers a case under its function's name."""
    add(make.__name__, make)
    return make


def add(name: str, make: Callable[[], Case]) -> None:
    """Registers a case made in a loop."""
    if name in CASES:
        raise ValueError(f"two cases are named {name}")
    CASES[name] = make


def normal(*shape: int) -> np.ndarray:
    """Seeded anew for each case."""
    return np.asarray(np.random.standard_normal(shape), np.float32)


def uniform(low: float, high: float, *shape: int) -> np.ndarray:
    return np.asarray(np.random.uniform(low, high, shape), np.float32)


def integers(low: int, high: int, *shape: int, dtype: Any = np.int32) -> np.ndarray:
    return np.asarray(np.random.randint(low, high, shape), dtype)


def between(low, high, *shape):
    return lambda: uniform(low, high, *shape)


def ints(low, high, *shape, dtype=np.int32):
    return lambda: integers(low, high, *shape, dtype=dtype)


def draw_steps(names, steps):
    """A feed for each step, and the signature's shapes, in which a size that differs between steps is open."""

    def draw(wanted):
        return normal(*wanted) if isinstance(wanted, tuple) else wanted() if callable(wanted) else wanted

    def shape(name):
        axes = zip(*(feed[name].shape for feed in feeds), strict=True)
        return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in axes)

    feeds = [dict(zip(names, map(draw, step), strict=True)) for step in steps]
    return feeds, {name: shape(name) for name in names}


def unsettle(model):
    """Moves biases, scales and statistics off their initial zeros and ones, which would hide wrong folding."""
    for weight in model.weights:
        value = np.asarray(weight.numpy())
        if value.dtype.kind != "f" or not value.ndim:
            continue
        if "variance" in weight.name or "gamma" in weight.name or (value == 1).all():
            weight.assign(uniform(0.5, 2, *value.shape))
        elif "embeddings" in weight.name or "bias" in weight.name or not value.any():
            weight.assign(0.4 * normal(*value.shape))
    # These compute with a copy of their statistics.
    for layer in getattr(model, "layers", []):
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()
    return model
