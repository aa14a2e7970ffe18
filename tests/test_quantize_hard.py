"""Models that plain int8 ruins, checked in the real LiteRT."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness import litert, tensmith
from harness.compare import sqnr
from harness.quantized import TYPES, Subject, matrix, normal, reasons


@pytest.fixture(autouse=True)
def seeded():
    tf_keras.utils.set_random_seed(3)


def rows(*shape):
    return lambda: {"x": normal(*shape)}


MASKS = {
    "scaled": lambda scores, keep: scores + (1 - keep) * -1e9,
    "subtracted": lambda scores, keep: scores - (1 - keep) * 1e4,
    "selected": lambda scores, keep: tf.where(keep > 0, scores, -np.inf),
}


@pytest.mark.parametrize("mode", ["int8", "16x8", "f16", "int8 --integer-only", "16x8 --integer-only"])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_masks(tmp_path, mask, mode):
    query, key, value = (matrix(64, 64) for _ in range(3))

    def attend(x, keep):
        scores = tf.matmul(x @ query, x @ key, transpose_b=True) / 8
        return tf.nn.softmax(MASKS[mask](scores, keep)) @ (x @ value)

    def draw():
        return {"x": normal(1, 12, 64), "keep": np.float32(np.arange(12) < np.random.randint(2, 13))[None, None]}

    subject = Subject(tmp_path, attend, draw)
    if mask == "selected" and "only" in mode:
        assert "tfl.greater: LiteRT has no integer kernel" in subject.refuse(*mode.split())
    else:
        subject.quantize(*mode.split())
        assert subject.sqnr() > 26


@pytest.mark.parametrize(("flags", "wide", "least_db"), [([], "FLOAT32", 24), (["--integer-only"], "INT16", 15)])
def test_layer_norm_with_outliers(tmp_path, flags, wide, least_db):
    first, second = matrix(64, 64), matrix(64, 64)
    shift, gain = normal(64) / 9, 1 + normal(64) / 9
    first[:, 7] *= 30
    second[7] /= 30

    def block(x):
        x = x @ first
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, shift, gain, 1e-6) @ second

    subject = Subject(tmp_path, block, rows(16, 64))
    assert "steep" in reasons(subject.quantize("int8", *flags))
    assert (subject.types("RSQRT"), subject.types("FULLY_CONNECTED")) == ({wide}, {"INT8"})
    assert subject.sqnr() > least_db


@pytest.mark.parametrize("flags", [[], ["--integer-only"]])
def test_scores_joined_to_boxes_keep_their_levels(tmp_path, flags):
    boxes, scores = matrix(32, 4), matrix(32, 20)
    subject = Subject(
        tmp_path, lambda x: tf.concat([tf.sigmoid(x @ boxes) * 640, tf.sigmoid(x @ scores)], -1), rows(9, 32)
    )
    assert "mixed_ranges" in reasons(subject.quantize("int8", *flags))
    found, wanted = (
        [{"y": step["y0"][:, 4:]} for step in steps]
        for steps in (litert.run(subject.file, subject.feeds), subject.expected)
    )
    assert sqnr(found, wanted) > 30


def test_channels_of_very_different_sizes_are_equalized(tmp_path):
    sizes = np.float32(np.geomspace(0.01, 1, 32))
    first, second = matrix(3, 3, 4, 32) * sizes, matrix(3, 3, 32, 16) / sizes[:, None]

    def chain(x):
        return tf.nn.conv2d(
            tf.nn.max_pool(tf.nn.relu(tf.nn.conv2d(x, first, 1, "SAME")), 2, 2, "SAME"), second, 1, "SAME"
        )

    subject = Subject(tmp_path, chain, rows(1, 12, 12, 4))
    assert not reasons(subject.quantize("int8"))
    assert subject.sqnr() > 30


@pytest.mark.parametrize("mode", ["int8", "16x8", "16x8 --int32-bias"])
def test_near_dead_channels_keep_their_bias(tmp_path, mode):
    kernel = matrix(3, 3, 8, 16)
    kernel[..., ::3] *= 1e-12
    kernel[..., 1] = 0
    subject = Subject(tmp_path, lambda x: tf.nn.conv2d(x, kernel, 1, "SAME") + 1.5, rows(1, 6, 6, 8))
    subject.quantize(*mode.split())
    assert subject.sqnr() > 38


def test_a_fused_lstm_has_a_fine_16_bit_cell_and_forgets_between_calls(tmp_path):
    layers = [tf_keras.layers.LSTM(24, return_sequences=more) for more in (True, False)]
    model = tf_keras.Sequential([tf_keras.Input((10, 8), 1), *layers])
    subject = Subject(tmp_path, model, rows(1, 10, 8), state=model)
    subject.quantize("int8", "--integer-only")
    for _, operands, _ in subject.operators("UNIDIRECTIONAL_SEQUENCE_LSTM"):
        assert [TYPES[operands[at].type] for at in (0, 1, 18, 19)] == ["INT8", "INT8", "INT8", "INT16"]
        assert operands[19].quantization.scale[0] <= 2**-12
    assert len(subject.operators("UNIDIRECTIONAL_SEQUENCE_LSTM")) == 2
    assert subject.sqnr() > 30
    subject.quantize("16x8")
    assert subject.types("FULLY_CONNECTED") == {"INT16"}
    assert subject.sqnr() > 38


@pytest.mark.parametrize("layer", [tf_keras.layers.GRU, lambda units: tf_keras.layers.LSTM(units, return_state=True)])
def test_a_looped_rnn_carries_16_bit_state(tmp_path, layer):
    x = tf_keras.Input((40, 8), 1)
    model = tf_keras.Model(x, layer(24)(x))
    subject = Subject(tmp_path, model, rows(1, 40, 8), state=model)
    assert reasons(subject.quantize("int8", "--integer-only")) == {"recurrent"}
    ((_, carried, _),) = subject.operators("WHILE")
    assert "INT16" in {TYPES[tensor.type] for tensor in carried}
    assert subject.types("FULLY_CONNECTED") == {"INT8"}
    assert subject.sqnr() > 30


def test_a_branch_that_no_sample_takes_stays_in_float(tmp_path):
    usual, rare = matrix(48, 48), matrix(48, 48)

    def choose(x, flag):
        return tf.cond(flag, lambda: tf.matmul(x, rare, name="rare"), lambda: x @ usual)

    subject = Subject(tmp_path, choose, lambda: {"x": normal(4, 48), "flag": np.array(False)})
    assert "no_range" in reasons(subject.quantize("int8"))
    assert subject.types("FULLY_CONNECTED") == {"INT8", "FLOAT32"}
    assert subject.sqnr() > 33
    x = normal(4, 48) * 100
    assert sqnr(litert.run(subject.file, [{"x": x, "flag": np.array(True)}]), [{"y0": x @ rare}]) > 33
    assert "rare" in subject.refuse("int8", "--integer-only")


def test_a_streaming_buffer_is_integer_and_a_running_sum_is_not(tmp_path):
    history, total, weights = tf.Variable(tf.zeros((3, 16))), tf.Variable(tf.zeros((1, 8))), matrix(64, 8)

    def step(x):
        window = tf.concat([history, x], 0)
        history.assign(window[1:])
        y = tf.reshape(window, [1, -1]) @ weights
        return y, total.assign_add(tf.abs(y))

    subject = Subject(tmp_path, step, rows(1, 16), samples=4 * 64, state=[history, total])
    assert "accumulates" in reasons(subject.quantize("int8"))
    assert subject.types("ASSIGN_VARIABLE", 1) == {"INT8", "FLOAT32"}
    assert subject.sqnr() > 30


def test_sizes_that_are_computed_in_floats_stay_exact(tmp_path):
    weights = matrix(32, 32)

    def crop(x, share):
        return (x @ weights)[: tf.cast(tf.round(share * 999.0) / 25, tf.int32)]

    def draw():
        return {"x": normal(40, 32), "share": np.float32(np.random.uniform(0.1, 1))}

    subject = Subject(tmp_path, crop, draw)
    assert "discrete" in reasons(subject.quantize("int8"))
    assert subject.sqnr() > 33


def test_signatures_share_their_weights_and_one_without_data_stays_dynamic(tmp_path, output):
    root, first, second = tf.Module(), tf.Variable(matrix(128, 256)), tf.Variable(matrix(256, 128))
    root.weights = first, second

    def layers(x):
        return {"y": tf.nn.relu(x @ first) @ second}

    shapes = {"one": ("x", 1), "four": ("xs", 4), "unfed": ("other", 2)}
    functions = {
        key: tf.function(layers, input_signature=[tf.TensorSpec((count, 128), name=name)], autograph=False)
        for key, (name, count) in shapes.items()
    }
    root.functions = functions
    tf.saved_model.save(root, str(tmp_path / "model"), signatures=functions)
    np.savez(tmp_path / "data.npz", x=normal(64, 1, 128), xs=3 * normal(32, 4, 128))
    report = tensmith.report(
        "convert", tmp_path / "model", "-o", output, "--quantize", "int8", "--calibration", tmp_path / "data.npz"
    )
    assert report["bytes"] < 2 * 2 * 128 * 256
    assert sorted(checked["status"] for checked in report["verification"]["functions"]) == [
        "measured",
        "measured",
        "unchecked",
    ]
    for key, (name, count) in shapes.items():
        x = normal(count, 128)
        assert sqnr(litert.run(output, [{name: x}], key), [{"y": layers(x)["y"].numpy()}]) > 22


def test_noise_is_refused_with_the_layers_at_fault(tmp_path):
    first, second = matrix(32, 32), matrix(32, 32)

    def cancelling(x):
        lifted = tf.add(x @ first, 300.0, name="lift")
        return tf.matmul(lifted, second - second.mean(0), name="drop")

    subject = Subject(tmp_path, cancelling, rows(8, 32))
    message = subject.refuse("int8", "--integer-only")
    assert all(part in message for part in ("output `y0`", "is noise", "drop", "--min-sqnr", "--allow-noisy"))
    subject.quantize("int8", "--integer-only", "--allow-noisy")
    assert subject.sqnr() < 10
    subject.quantize("int8", "--min-sqnr", 25)
    assert subject.sqnr() > 25


def test_noise_is_refused_beside_an_output_that_is_exempt(tmp_path):
    first, second = matrix(32, 32), matrix(32, 32)

    def cancelling(x):
        y = (x @ first + 400.0) @ (second - second.mean(0))
        return y, tf.argmax(y, -1)

    assert "output `y0`" in Subject(tmp_path, cancelling, rows(8, 32)).refuse("int8", "--integer-only")


@pytest.mark.parametrize("reduce", [tf.reduce_mean, tf.reduce_sum])
def test_a_long_sum_does_not_wrap_around(tmp_path, reduce):
    subject = Subject(tmp_path, lambda x: reduce(x, [1, 2]), lambda: {"x": 9 + normal(1, 512, 512, 1) / 9}, samples=4)
    subject.quantize("16x8")
    assert subject.sqnr() > 50


def test_a_wide_image_is_resized_in_place(tmp_path):
    subject = Subject(tmp_path, lambda x: tf.image.resize(x, (4, 700)) * 3, rows(1, 3, 301, 2), samples=4)
    subject.quantize("16x8")
    assert subject.sqnr() > 50


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.bool_])
def test_whole_numbers_are_cast_without_floats(tmp_path, dtype):
    weights = matrix(48, 16)

    def draw():
        return {"x": np.random.randint(0, 2 if dtype is np.bool_ else 256, (4, 48)).astype(dtype)}

    subject = Subject(tmp_path, lambda x: (tf.cast(x, tf.float32) / 255) @ weights, draw)
    subject.quantize("int8", "--integer-only")
    assert [TYPES[results[0].type] for *_, results in subject.operators("CAST")] == ["INT16"]
    assert subject.sqnr() > 33


def test_a_cast_that_would_wrap_around_is_refused(tmp_path):
    subject = Subject(
        tmp_path, lambda x: tf.cast(x, tf.float32) * 0.5, lambda: {"x": np.int32(np.random.randint(0, 99_999, 8))}
    )
    assert "tfl.cast" in subject.refuse("int8", "--integer-only")


@pytest.mark.parametrize("mode", ["dynamic", "int4"])
def test_a_table_that_holds_a_mask_keeps_its_small_values(tmp_path, mode):
    table = np.where(np.tri(64) > 0, normal(64, 64), np.float32(-1e9))
    subject = Subject(
        tmp_path, lambda at: tf.nn.softmax(tf.gather(table, at)), lambda: {"at": np.int32(np.random.randint(0, 64, 5))}
    )
    subject.quantize(mode)
    assert subject.sqnr() > 90


@pytest.mark.parametrize("mode", ["int8", "int8 --per-tensor", "16x8"])
def test_a_bias_that_masks_classes_leaves_the_others_their_levels(tmp_path, mode):
    weights, bias = matrix(32, 10), np.float32([-1e30, 0] * 5)
    subject = Subject(tmp_path, lambda x: tf.nn.softmax(x @ weights + bias), rows(8, 32))
    subject.quantize(*mode.split())
    assert subject.sqnr() > 28


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_weights_that_are_not_finite_are_refused(tmp_path, fault):
    weights = matrix(64, 64)
    weights[3, 5] = fault
    subject = Subject(tmp_path, lambda x: tf.matmul(x, weights, name="diverged"), rows(1, 64), samples=2)
    assert "diverged hold NaN or an infinity" in subject.refuse("dynamic")


def test_log_probabilities_are_not_cut_off(tmp_path):
    weights = 9 * matrix(32, 10)
    subject = Subject(tmp_path, lambda x: tf.nn.log_softmax(x @ weights), rows(8, 32))
    assert "saturates" in reasons(subject.quantize("int8"))
    assert subject.sqnr() > 33


def test_the_greatest_of_an_input_is_found_exactly(tmp_path):
    table, weights = normal(500, 32), matrix(32, 8)
    subject = Subject(tmp_path, lambda x: tf.gather(table, tf.argmax(tf.tanh(x), -1)) @ weights, rows(8, 500))
    assert "discrete" in reasons(subject.quantize("int8"))
    assert subject.sqnr() > 33


@pytest.mark.parametrize("padding", [(0, 1), (3, 3), (0, 0)])
def test_a_padded_image_is_read_in_pairs_of_pixels(tmp_path, padding):
    kernel, amounts = matrix(3, 3, 3, 8), [(0, 0), (2, 2), padding, (0, 0)]
    subject = Subject(tmp_path, lambda x: tf.nn.conv2d(tf.pad(x, amounts), kernel, 2, "VALID"), rows(1, 6, 128, 3))
    subject.quantize("int8")
    assert [operands[0].shape[3] for _, operands, _ in subject.operators("CONV_2D")] == [6]
    assert subject.sqnr() > 33


def test_dense_layers_alone_can_have_one_scale(tmp_path):
    kernel, weights = matrix(3, 3, 4, 8), matrix(8, 6)
    subject = Subject(
        tmp_path, lambda x: tf.reduce_max(tf.nn.conv2d(x, kernel, 1, "SAME"), [1, 2]) @ weights, rows(1, 6, 6, 4)
    )
    subject.quantize("int8", "--per-tensor-dense")
    products = [*subject.operators("CONV_2D"), *subject.operators("FULLY_CONNECTED")]
    assert [len(operands[1].quantization.scale) for _, operands, _ in products] == [8, 1]
