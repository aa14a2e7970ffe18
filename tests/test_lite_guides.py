"""The flows of LiteRT's guides, with `lite` for `tf.lite`. Each file is also run in the real LiteRT."""

import csv
import io

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness import litert
from harness.compare import assert_agree, sqnr
from tensmith import lite
from test_qat import qat

IMAGES = np.random.default_rng(0).random((120, 12, 12), np.float32)
LABELS = IMAGES[:, 3:6, 3:6].sum(1).argmax(1)


def classifier(keras):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    body = [
        layers.Reshape((12, 12, 1)),
        layers.Conv2D(12, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
    ]
    return keras.Sequential([keras.Input((12, 12)), *body, layers.Dense(16, activation="relu"), layers.Dense(3)])


def fit(model, keras):
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(IMAGES, LABELS, epochs=2, verbose=0)
    return model


@pytest.fixture(scope="module")
def model():
    return fit(classifier(keras), keras)


def representative_data():
    for batch in tf.data.Dataset.from_tensor_slices(IMAGES).batch(1).take(100):
        yield [batch]


def predict(content, lite=lite):
    """The loop that each guide evaluates its model with."""
    interpreter = lite.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    (source,), (result,), found = interpreter.get_input_details(), interpreter.get_output_details(), []
    for image in IMAGES[100:]:
        scale, zero_point = source["quantization"]
        image = np.clip(np.round(image / scale + zero_point), 0, 255) if scale else image
        interpreter.set_tensor(source["index"], image[None].astype(source["dtype"]))
        interpreter.invoke()
        scale, zero_point = result["quantization"]
        found.append((np.float32(interpreter.get_tensor(result["index"])[0]) - zero_point) * (scale or 1))
    return np.array(found)


def check(content, model, least_db):
    from ai_edge_litert import interpreter as real

    for found in predict(content), predict(content, real):
        assert sqnr([{"y": found}], [{"y": np.array(model(IMAGES[100:]))}]) > least_db


def types(content):
    return {details["dtype"] for details in lite.Interpreter(model_content=content).get_tensor_details()}


def test_dynamic_range(model):
    converter = lite.TFLiteConverter.from_keras_model(model)
    plain = converter.convert()
    converter.optimizations = [lite.Optimize.DEFAULT]
    narrow = converter.convert()
    check(plain, model, 100)
    check(narrow, model, 35)
    assert len(narrow) < len(plain) / 2


def test_float16(model):
    converter = lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = [tf.float16]
    content = converter.convert()
    check(content, model, 60)
    assert np.float16 in types(content)


def test_full_integer_with_uint8_edges(model):
    converter = lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = representative_data
    check(converter.convert(), model, 30)
    converter.target_spec.supported_ops = [lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.uint8
    content = converter.convert()
    check(content, model, 30)
    assert types(content) == {np.uint8, np.int8, np.int32}


def test_16x8(model):
    converter = lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.target_spec.supported_ops = [lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8]
    converter.representative_dataset = lite.RepresentativeDataset(representative_data)
    content = converter.convert()
    check(content, model, 38)
    assert np.int16 in types(content)


def test_quantization_aware_training():
    aware = fit(qat.quantize_model(classifier(tf_keras)), tf_keras)
    converter = lite.TFLiteConverter.from_keras_model(aware)
    converter.optimizations = [lite.Optimize.DEFAULT]
    content = converter.convert()
    check(content, aware, 30)
    interpreter = lite.Interpreter(model_content=content)
    tensors = interpreter.get_tensor_details()
    products = [op for op in interpreter._get_ops_details() if op["op_name"] in ("CONV_2D", "FULLY_CONNECTED")]
    assert [tensors[op["inputs"][0]]["dtype"] for op in products] == [np.int8] * 3


class Codec(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
    def encode(self, x):
        return {"encoded": tf.cast(tf.round(x * 4), tf.int32)}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def decode(self, x):
        return {"decoded": tf.cast(x, tf.float32) / 4}


@pytest.mark.parametrize("source", ["saved_model", "concrete_functions"])
def test_signatures(source, tmp_path, output):
    codec = Codec()
    functions = {"encode": codec.encode.get_concrete_function(), "decode": codec.decode.get_concrete_function()}
    if source == "saved_model":
        tf.saved_model.save(codec, str(tmp_path / "codec"), signatures=functions)
        converter = lite.TFLiteConverter.from_saved_model(str(tmp_path / "codec"))
    else:
        converter = lite.TFLiteConverter.from_concrete_functions(list(functions.values()), codec)
    converter.target_spec.supported_ops = [lite.OpsSet.TFLITE_BUILTINS, lite.OpsSet.SELECT_TF_OPS]
    output.write_bytes(converter.convert())

    interpreter = lite.Interpreter(model_path=str(output))
    assert interpreter.get_signature_list() == {
        "decode": {"inputs": ["x"], "outputs": ["decoded"]},
        "encode": {"inputs": ["x"], "outputs": ["encoded"]},
    }
    encoded = interpreter.get_signature_runner("encode")(x=tf.constant([1.0, 2.3, 3.0]))
    decoded = interpreter.get_signature_runner("decode")(x=encoded["encoded"])
    assert decoded["decoded"].tolist() == [1.0, 2.25, 3.0]
    calls = [("encode", {"x": np.float32([1.0, 2.3, 3.0])}), ("decode", {"x": encoded["encoded"]})]
    assert_agree(litert.run_calls(output, calls), [encoded, decoded])


class Trainable(tf.Module):
    def __init__(self):
        tf_keras.utils.set_random_seed(0)
        layers = tf_keras.layers
        self.model = tf_keras.Sequential(
            [layers.Flatten(input_shape=(12, 12)), layers.Dense(16, activation="relu"), layers.Dense(3)]
        )
        self.model.compile(optimizer="sgd", loss=tf_keras.losses.CategoricalCrossentropy(from_logits=True))

    @tf.function(input_signature=[tf.TensorSpec([None, 12, 12]), tf.TensorSpec([None, 3])])
    def train(self, x, y):
        with tf.GradientTape() as tape:
            loss = self.model.loss(y, self.model(x))
        weights = self.model.trainable_variables
        self.model.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return {"loss": loss}

    @tf.function(input_signature=[tf.TensorSpec([None, 12, 12])])
    def infer(self, x):
        return {"logits": self.model(x)}

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def save(self, checkpoint_path):
        names, values = zip(*((weight.name, weight.read_value()) for weight in self.model.weights), strict=True)
        tf.raw_ops.Save(filename=checkpoint_path, tensor_names=names, data=list(values))
        return {"checkpoint_path": checkpoint_path}

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def restore(self, checkpoint_path):
        restored = {}
        for weight in self.model.weights:
            restored[weight.name] = tf.raw_ops.Restore(
                file_pattern=checkpoint_path, tensor_name=weight.name, dt=tf.float32
            )
            weight.assign(restored[weight.name])
        return restored


def test_on_device_training(tmp_path, output):
    module, keys = Trainable(), ("train", "infer", "save", "restore")
    signatures = {key: getattr(module, key).get_concrete_function() for key in keys}
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=signatures)
    converter = lite.TFLiteConverter.from_saved_model(str(tmp_path / "model"))
    converter.target_spec.supported_ops = [lite.OpsSet.TFLITE_BUILTINS, lite.OpsSet.SELECT_TF_OPS]
    converter.experimental_enable_resource_variables = True
    content = converter.convert()

    batch = {"x": IMAGES[:32], "y": np.eye(3, dtype=np.float32)[LABELS[:32]]}
    calls = [("train", batch)] * 5 + [("infer", {"x": IMAGES[100:]})]
    expected = [getattr(module, key)(**feed) for key, feed in calls]
    interpreter, another = lite.Interpreter(model_content=content), lite.Interpreter(model_content=content)
    assert_agree([interpreter.get_signature_runner(key)(**feed) for key, feed in calls], expected)

    interpreter.reset_all_variables()
    path = np.array(str(tmp_path / "model.ckpt"), dtype=np.bytes_)
    interpreter.get_signature_runner("save")(checkpoint_path=path)
    another.get_signature_runner("restore")(checkpoint_path=path)
    assert_agree([another.get_signature_runner("infer")(x=IMAGES[100:])], expected[-1:])

    # LiteRT's wheel has no Flex delegate, which the other two signatures need.
    output.write_bytes(lite.TFLiteConverter.from_saved_model(str(tmp_path / "model"), keys[:2]).convert())
    assert_agree(litert.run_calls(output, calls), expected)


def test_quantization_debugger(model):
    converter = lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = representative_data
    options = lite.experimental.QuantizationDebugOptions(
        layer_debug_metrics={"mean_abs_error": lambda diff: np.mean(np.abs(diff))},
        layer_direct_compare_metrics={
            "correlation": lambda f, q, s, zp: np.corrcoef(f.ravel(), (np.float32(q.ravel()) - zp) * s)[0, 1]
        },
        model_debug_metrics={"argmax_accuracy": lambda f, q: np.mean(np.argmax(f) == np.argmax(q))},
    )
    debugger = lite.experimental.QuantizationDebugger(
        converter=converter, debug_dataset=representative_data, debug_options=options
    )
    debugger.run()
    debugger.layer_statistics_dump(dump := io.StringIO())
    rows = list(csv.DictReader(io.StringIO(dump.getvalue())))
    assert [row["op_name"] for row in rows].count("FULLY_CONNECTED") == 2
    for row in rows:
        # Rounding alone gives 0.29 of a step.
        assert float(row["mean_squared_error"]) ** 0.5 / float(row["scale"]) < 1.5
        assert 0 <= float(row["mean_abs_error"]) <= float(row["max_abs_error"])
        assert float(row["correlation"]) > 0.99
    assert debugger.model_statistics["argmax_accuracy"] > 0.9

    def input_types(content):
        interpreter = lite.Interpreter(model_content=content)
        tensors, wanted = interpreter.get_tensor_details(), ("CONV_2D", "FULLY_CONNECTED")
        return [tensors[op["inputs"][0]]["dtype"] for op in interpreter._get_ops_details() if op["op_name"] in wanted]

    debugger.options = lite.experimental.QuantizationDebugOptions(
        denylisted_nodes=[rows[-1]["tensor_name"]], denylisted_ops=["CONV_2D"]
    )
    selective = debugger.get_nondebug_quantized_model()
    assert input_types(selective) == [np.float32, np.int8, np.float32]
    check(selective, model, 30)
