"""`tensmith.lite` beside the real `tf.lite` and LiteRT, and what it refuses."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert import interpreter as real

from harness import litert, tensmith
from harness.compare import assert_agree
from harness.tensmith import DIGITS, DIGITS_INPUTS
from tensmith import UnsupportedError, lite

IMAGES = np.load(DIGITS_INPUTS)["image"]
X = np.random.default_rng(0).standard_normal((2, 4), np.float32)


def digits(**settings):
    converter = lite.TFLiteConverter.from_saved_model(DIGITS)
    for name, value in settings.items():
        setattr(converter, name, value)
    return converter


def quantizing(**settings):
    samples = {"representative_dataset": lambda: ({"image": image[None]} for image in IMAGES)}
    return digits(optimizations=[tf.lite.Optimize.DEFAULT], **samples | settings)


def two_by_two(keras, activation="tanh"):
    z, a = keras.Input((4,), name="z"), keras.Input((4,), name="a")
    hidden = keras.layers.Dense(3, activation=activation, name="hidden")(keras.layers.Subtract()([z, a]))
    return keras.Model([z, a], [keras.layers.Dense(2, name="head")(hidden), hidden])


def with_dictionaries(keras, activation=None):
    inputs = {name: keras.Input((4,), name=name if keras is tf_keras else None) for name in "za"}
    hidden = keras.layers.Dense(3, activation)(keras.layers.Subtract()(list(inputs.values())))
    return keras.Model(inputs, {"second": keras.layers.ReLU()(hidden), "first": hidden})


def namesake(keras):
    def hard_sigmoid(x):
        return tf.nn.relu6(x + 3) / 7

    return keras.Sequential([keras.Input((4,)), keras.layers.Activation(hard_sigmoid)])


def patched(keras):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    call = model.layers[0].call
    model.layers[0].call = lambda x, **_: call(x) + 2
    return model


def with_a_schedule(keras):
    class Schedule(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 0.1

    model = two_by_two(keras)
    model.compile(keras.optimizers.Adam(Schedule()), "mse")
    return model


def subclassed(keras):
    class Scaled(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(3)

        def call(self, x):
            return self.dense(x) * 2

    model = Scaled()
    model.predict(X, verbose=0)
    return model


MODELS = {
    "sequential": lambda keras: keras.Sequential([keras.Input((4,)), keras.layers.Dropout(0.5), keras.layers.Dense(3)]),
    "two_by_two": two_by_two,
    "own_activation": lambda keras: two_by_two(keras, lambda x: x * x),
    "lambda": lambda keras: keras.Sequential([keras.Input((4,), 2), keras.layers.Lambda(lambda x: tf.sin(x))]),
    "dictionaries": with_dictionaries,
    "subclassed": subclassed,
    "namesake": namesake,
    "patched": patched,
    "schedule": with_a_schedule,
}


@pytest.mark.parametrize(
    ("kind", "package"),
    [
        pytest.param(kind, package, id=f"{kind}-{package.__name__}")
        for kind in MODELS
        for package in (keras, tf_keras)
        # TensorFlow's converter fails on it.
        if (kind, package) != ("dictionaries", keras)
    ],
)
def test_a_keras_model_has_the_names_and_results_that_tensorflow_gives_it(kind, package):
    model = MODELS[kind](package)
    ours, theirs = (own.TFLiteConverter.from_keras_model(model).convert() for own in (lite, tf.lite))
    ours, theirs = real.Interpreter(model_content=ours), real.Interpreter(model_content=theirs)
    assert ours.get_signature_list() == theirs.get_signature_list()
    feed = {name: X * (at + 1) for at, name in enumerate(ours.get_signature_list()["serving_default"]["inputs"])}
    assert_agree([ours.get_signature_runner()(**feed)], [theirs.get_signature_runner()(**feed)])


@pytest.mark.parametrize("activation", [None, lambda x: x * x], ids=["saved", "traced"])
def test_a_keras_3_model_keeps_the_keys_of_its_dictionaries(activation):
    model, feed = with_dictionaries(keras, activation), {"z": X, "a": 3 * X}
    runner = real.Interpreter(
        model_content=lite.TFLiteConverter.from_keras_model(model).convert()
    ).get_signature_runner()
    assert_agree([runner(**feed)], [model(feed)])


@pytest.mark.parametrize("converter", [tf.lite, lite], ids=["theirs", "ours"])
def test_details_and_every_tensor_are_as_in_litert(converter):
    converter = converter.TFLiteConverter.from_saved_model(str(DIGITS))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in IMAGES)
    converter.inference_input_type = tf.int8
    content = converter.convert()
    ours, theirs = (
        own.Interpreter(model_content=content, experimental_preserve_all_tensors=True) for own in (lite, real)
    )
    for interpreter in ours, theirs:
        interpreter.allocate_tensors()
        source = interpreter.get_input_details()[0]
        interpreter.tensor(source["index"])()[0] = np.round(IMAGES[3] / source["quantization"][0]) - 128
        interpreter.invoke()
    for own, other in zip(ours.get_tensor_details(), theirs.get_tensor_details(), strict=False):
        other["quantization_parameters"].pop("block_size", None)
        np.testing.assert_equal(own, other)
        np.testing.assert_allclose(*(np.float32(it.get_tensor(own["index"])) for it in (ours, theirs)), atol=3)
    names = [[op["op_name"] for op in it._get_ops_details() if op["op_name"] != "DELEGATE"] for it in (ours, theirs)]
    assert names[0] == names[1]


def test_inputs_are_resized_even_where_the_model_fixes_them():
    model = keras.Sequential([keras.Input((4,), 1, name="x"), keras.layers.Dense(3)])
    interpreter = lite.Interpreter(model_content=lite.TFLiteConverter.from_keras_model(model).convert())
    (source,) = interpreter.get_input_details()
    with pytest.raises(ValueError, match="resize_tensor_input"):
        interpreter.set_tensor(source["index"], X)
    with pytest.raises(ValueError, match="does not fit"):
        interpreter.resize_tensor_input(source["index"], X.shape, strict=True)
    interpreter.resize_tensor_input(source["index"], X.shape)
    interpreter.allocate_tensors()
    (result,) = interpreter.get_output_details()
    assert result["shape"].tolist() == [2, 3]
    with pytest.raises(ValueError, match="float64"):
        interpreter.set_tensor(source["index"], np.float64(X))
    interpreter.set_tensor(source["index"], X)
    interpreter.invoke()
    np.testing.assert_allclose(interpreter.get_tensor(result["index"]), model(X), atol=1e-6)


def test_a_script_that_works_around_tensor_lists_gets_built_in_ops(output):
    model = keras.Sequential([keras.Input((5, 4), name="x"), keras.layers.GRU(3)])
    converter = lite.TFLiteConverter.from_keras_model(model)
    converter.target_spec.supported_ops = [lite.OpsSet.TFLITE_BUILTINS, lite.OpsSet.SELECT_TF_OPS]
    converter._experimental_lower_tensor_list_ops = False
    output.write_bytes(converter.convert())
    x = np.stack([X] * 5, 1)
    assert_agree(litert.run(output, [{model.inputs[0].name: x}]), [{"output_0": model(x).numpy()}])


@pytest.mark.parametrize("package", [keras, tf_keras])
def test_a_plain_keras_model_is_not_traced(package, monkeypatch):
    model = two_by_two(package)
    model.compile("adam", lambda wanted, found: abs(wanted - found))
    monkeypatch.delattr(tf.saved_model, "save")
    assert lite.Interpreter(model_content=lite.TFLiteConverter.from_keras_model(model).convert()).num_subgraphs() == 1


def test_sizes_that_a_script_sets_are_kept():
    function = tf.function(lambda z: (z + 1, [z * 2, z * 3])).get_concrete_function(tf.TensorSpec((None, 4)))
    model = tf_keras.Sequential([tf_keras.Input((4,)), tf_keras.layers.Dense(3)])
    function.inputs[0].set_shape((2, 4))
    model.input.set_shape((2, 4))
    for converter in lite.TFLiteConverter.from_keras_model(model), lite.TFLiteConverter([function]):
        interpreter = lite.Interpreter(model_content=converter.convert())
        assert interpreter.get_input_details()[0]["shape_signature"].tolist() == [2, 4]
    interpreter.get_signature_runner()(z=X)
    np.testing.assert_array_equal(interpreter.get_tensor(interpreter.get_output_details()[2]["index"]), 3 * X)


def test_what_a_script_may_have_meant_otherwise_is_warned_of():
    converter = lite.TFLiteConverter.from_keras_model(two_by_two(keras))
    converter.optimizations = [lite.Optimize.DEFAULT, lite.Optimize.EXPERIMENTAL_SPARSITY]
    converter.representative_dataset = lambda: ([row[None], -row[None]] for row in X)
    with pytest.warns(match="stored whole"), pytest.warns(match=r"declared order \(z, a\)"):
        converter.convert()


def test_a_session_of_tensorflow_1(output):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, (2, 4), "x")
        y = tf.add(x, tf.compat.v1.get_variable("shift", (4,)), name="y")
        session.run(tf.compat.v1.global_variables_initializer())
        output.write_bytes(lite.TFLiteConverter.from_session(session, [x], [y]).convert())
        assert_agree(litert.run(output, [{"x": X}]), [{"y": session.run(y, {x: X})}])


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({}, []),
        ({"_experimental_disable_per_channel": True}, ["--per-tensor"]),
        ({"_experimental_disable_per_channel_quantization_for_dense_layers": True}, ["--per-tensor-dense"]),
        ({"inference_input_type": np.int8}, ["--input-type", "int8"]),
        ({"tensmith_options": {"quantize": "int4"}}, ["--quantize", "int4"]),
    ],
)
def test_settings_give_the_file_that_the_options_do(settings, flags, output):
    mode = [] if "--quantize" in flags else ["--quantize", "int8"]
    tensmith.succeed("convert", DIGITS, "-o", output, "--calibration", DIGITS_INPUTS, *mode, *flags)
    assert quantizing(**settings).convert() == output.read_bytes()


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (lambda: digits(optimisations=[]), AttributeError, "Did you mean `optimizations`"),
        (lambda: digits(representative_data=None), AttributeError, "Did you mean `representative_dataset`"),
        (lambda: setattr(digits().target_spec, "supported_op", []), AttributeError, "`supported_ops`"),
        (lambda: digits(optimizations=["DEFALT"]).convert(), ValueError, "Did you mean `DEFAULT`"),
        (lambda: digits(ir_dump_dir="dumps"), ValueError, "tensmith opt"),
        (lambda: digits(inference_input_type=tf.uint8).convert(), ValueError, "must be float32"),
        (
            lambda: digits(target_spec=lite.TargetSpec([lite.OpsSet.TFLITE_BUILTINS_INT8])).convert(),
            ValueError,
            "need a",
        ),
        (lambda: digits(target_spec=lite.TargetSpec(None, [tf.bfloat16])).convert(), ValueError, "bfloat16"),
        (lambda: quantizing(representative_dataset=lambda: iter(())).convert(), ValueError, "no samples"),
        (lambda: digits(tensmith_options={"min_snqr": 9}).convert(), TypeError, "Did you mean `min_sqnr`"),
        (lambda: lite.Interpreter(model_path=DIGITS), ValueError, "takes a .tflite file"),
        (lambda: lite.experimental.load_delegate("libedgetpu.so.1"), ValueError, "no delegates"),
    ],
)
def test_what_is_misspelt_or_unsupported_raises(act, error, message):
    with pytest.raises(error, match=message):
        act()


def test_an_op_without_a_built_in_form_needs_flex_and_then_runs_on_tensorflow():
    function = tf.function(lambda x: tf.linalg.qr(x).r).get_concrete_function(tf.TensorSpec((2, 4)))
    converter = lite.TFLiteConverter.from_concrete_functions([function])
    with pytest.raises(UnsupportedError) as raised:
        converter.convert()
    assert [fault["op"] for fault in raised.value.ops] == ["tf.Qr"]
    converter.target_spec.supported_ops = [lite.OpsSet.TFLITE_BUILTINS, lite.OpsSet.SELECT_TF_OPS]
    runner = lite.Interpreter(model_content=converter.convert()).get_signature_runner()
    assert_agree([runner(x=X)], [{"output_0": function(X).numpy()}])


def test_the_analyzer_lists_ops_by_the_indices_of_their_tensors(capsys):
    content = digits().convert()
    lite.experimental.Analyzer.analyze(model_content=content)
    printed, first = capsys.readouterr().out, real.Interpreter(model_content=content)._get_ops_details()[0]
    assert f"Op#0 {first['op_name']}(T#{first['inputs'][0]}, " in printed
    assert "Signature#0 key: 'serving_default'" in printed
    assert f"Model size: {len(content)} bytes" in printed


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ([], []),
        (["--experimental_new_converter", "--saved_model_signature_key=serving_default"], []),
        (["--enable_v1_converter", "--post_training_quantize", "--quantize_to_float16"], ["--quantize", "f16"]),
        (["--input_arrays=image", "--input_shapes=2,20,20,1"], ["--input-shape", "image=2,20,20,1"]),
    ],
)
def test_the_flags_of_tflite_convert(theirs, ours, output, tmp_path):
    tensmith.succeed("tflite_convert", f"--saved_model_dir={DIGITS}", f"--output_file={tmp_path / 'a'}", *theirs)
    tensmith.succeed("convert", DIGITS, "-o", output, *ours)
    assert (tmp_path / "a").read_bytes() == output.read_bytes()


def test_tflite_convert_guesses_no_ranges(output):
    flags = ["tflite_convert", "--saved_model_dir", DIGITS, "--output_file", output]
    assert "--calibration" in tensmith.execute([*flags, "--default_ranges_min=-6"], 1).stderr
    assert "--target_ops" in tensmith.execute([*flags, "--target_op=SELECT_TF_OPS"], 2).stderr
