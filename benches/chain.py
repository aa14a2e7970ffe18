"""Shows that conversion time grows in step with a model's length, on chains of 5,000 and 50,000 ops."""

import statistics
from pathlib import Path
from typing import Any

from measure import MODELS, TENSMITH, process

ROUNDS = 5


def chain(ops: int) -> Path:
    """A SavedModel that repeats a matrix product, a bias, a scale, a transpose and an activation."""
    folder = MODELS / f"chain_{ops}"
    if not folder.exists():
        import numpy as np
        import tensorflow as tf

        random = np.random.default_rng(0)

        def serve(x: Any) -> Any:
            for _ in range(ops // 5):
                weights = random.standard_normal((10, 8), np.float32) / 4
                x = tf.tanh(tf.transpose((x @ weights[:8] + weights[8]) * weights[9]))
            return x

        root = tf.Module()
        root.serve = tf.function(serve, input_signature=[tf.TensorSpec((8, 8))], autograph=False)
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(root, str(folder), signatures=root.serve, options=options)
    return folder


def main() -> None:
    models = [chain(5_000), chain(50_000)]
    output = MODELS / "chain.tflite"
    rounds = [[process(TENSMITH, "convert", model, "-o", output).seconds for model in models] for _ in range(ROUNDS)]
    short, long = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"5,000 ops: {short:.3f} s; 50,000 ops: {long:.3f} s; {long / short:.1f} times as long")


if __name__ == "__main__":
    main()
