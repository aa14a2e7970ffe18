"""Live Keras models as files, with the names that TensorFlow's converter gives their inputs and outputs."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tensmith._sources import Export

PACKAGES = ("keras.", "tf_keras.")


def exports(model: Any, example: Any, folder: Path) -> Iterator[Export]:
    """First the model's own file, if that says all there is to it: saving it takes a tenth of the time of tracing."""
    is_keras_2 = not hasattr(model, "stateless_call")
    if example is None and _is_described_by_its_config(model):
        model.save(str(folder / "model.keras"))
        yield Export(folder / "model.keras", _names(model, is_keras_2), has_alternative=True)

    import tensorflow as tf

    from tensmith import _tensorflow

    path, options = str(folder / "model"), dict[str, Any](signature=_tensorflow.DEFAULT_KEY)
    if is_keras_2 and example is not None:
        yield _tensorflow.export(tf.function(lambda inputs: model(inputs, training=False)), (example,), folder)
        return
    if is_keras_2:
        tf.saved_model.save(model, path)
    elif example is None and not getattr(model, "inputs", None):
        model.export(path, format="tf_saved_model", verbose=False)
        if [type(shape[0]) for shape in model._build_shapes_dict.values()] in ([int], [type(None)]):
            options["input_name"] = "args_0"
    else:
        import keras

        if example is None:
            inputs = model.inputs[0] if len(model.inputs) == 1 and not _takes_a_dict(model) else model.input
            specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype, x.name), inputs)
        else:
            specs = _tensorflow.specs_of(example)
        archive = keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint(_tensorflow.DEFAULT_KEY, partial(model.__call__, training=False), [specs])
        archive.write_out(path, verbose=False)
    yield Export(Path(path), options)


def _is_described_by_its_config(model: Any) -> bool:
    """A file holds no code, and no recurrent state. And tensmith would roll an unrolled layer of it up again."""

    def is_plain(layer: Any) -> bool:
        is_special = getattr(layer, "stateful", False) or getattr(layer, "unroll", False)
        return type(layer).__module__.startswith(PACKAGES) and type(layer).__name__ != "Lambda" and not is_special

    return bool(getattr(model, "inputs", None)) and all(map(is_plain, model._flatten_layers()))


def _takes_a_dict(model: Any) -> bool:
    return isinstance(getattr(model, "_inputs_struct", None), Mapping)


def _names(model: Any, is_keras_2: bool) -> dict[str, list[str]]:
    if is_keras_2:
        return {"input_name": model.input_names, "output_name": model.output_names}
    has_keys = isinstance(getattr(model, "_outputs_struct", None), Mapping)
    outputs = [] if has_keys else [f"output_{at}" for at in range(len(model.outputs))]
    return {"input_name": [x.name for x in model.inputs], "output_name": outputs}
