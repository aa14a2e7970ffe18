"""Small models of the kinds that people have reported TensorFlow's converter to get wrong or refuse."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from suites.kit import Case, case, integers, normal, uniform

# Keras starts biases at zero, which would hide a lost or misplaced one.
BIASED = {"bias_initializer": "random_normal"}


def stack(library, shape, *layers, batch=None, dtype="float32"):
    """Layers applied in turn to one input named x."""
    x = y = library.Input(shape, batch_size=batch, dtype=dtype, name="x")
    for layer in layers:
        y = layer(y)
    return library.Model(x, y)


# Rewrites and fusions.


@case
def one_element_affines_around_matmul():
    """Bad fusion: one-element scales and shifts folded into a matrix product."""
    weights = normal(5, 1)
    shift, gain, bias, late = (np.float32([v]) for v in (1.5, -2.5, 0.75, 3.0))
    return Case(lambda x: ((tf.matmul((x + shift) * gain, weights) + bias) * gain + late) * gain, {"x": normal(1, 5)})


@case
def square_matmul_scaled_by_column():
    """Bad fusion: a scale folded along the wrong axis of square weights."""
    weights, bias, gain = normal(7, 7), normal(7), normal(7)
    return Case(lambda x: tf.nn.bias_add(x @ weights, bias) * gain - gain, {"x": normal(3, 7)}, shapes={"x": (None, 7)})


@case
def unstack_joined_on_other_axis():
    """Bad rewrite: an unstack and a concat that move elements are taken for a reshape."""
    return Case(lambda x: tf.concat(tf.unstack(x, axis=0), axis=-1), {"x": normal(3, 4, 2)})


@case
def l2_normalize_whole_tensor():
    """Bad fusion: a norm over every axis becomes a norm over the last."""
    return Case(lambda x: tf.math.l2_normalize(x), {"x": normal(4, 5)})


@case
def bias_raises_rank():
    """Bad fusion: a bias of higher rank than the product loses its leading axis."""
    weights, bias = normal(6, 4), normal(1, 1, 4)
    return Case(lambda x: tf.matmul(x, weights) + bias, {"x": normal(5, 6)})


@case
def widening_product_before_matmul():
    """Bad fusion: a product that widens its operand is folded into the next matrix product."""
    row, weights = normal(1, 3), normal(3, 5)
    return Case(lambda x: tf.matmul(tf.matmul(x, row), weights), {"x": normal(2, 6, 1)})


@case
def addend_wider_than_matmul():
    """Bad fusion: a constant that broadcasts a one-column product is taken for its bias."""
    column, addend = normal(4, 1), normal(1, 1, 3)
    return Case(lambda x: tf.matmul(tf.nn.relu(x), column) + addend, {"x": uniform(-0.5, 2, 1, 4)})


@case
def divisor_holds_zero():
    """Bad rewrite: division by a constant zero gives a finite number in place of infinity."""
    divisor = np.float32([4, 0, -0.5, 0])
    return Case(lambda x: x / divisor, {"x": uniform(0.1, 0.9, 3, 4) * np.float32([1, 1, 1, -1])})


@case
def same_conv_stride_beyond_kernel():
    """Wrong result: a padded convolution whose stride is far larger than its kernel."""
    model = stack(keras, (16, 19, 4), keras.layers.Conv2D(6, 3, strides=10, padding="same", **BIASED))
    return Case(model, {"x": normal(1, 16, 19, 4)})


# Recurrent layers and tensor lists.


@case
def lstm_any_batch():
    """Tensor list: an LSTM whose batch size is left open."""
    layers = tf_keras.layers
    model = stack(tf_keras, (6, 5), layers.LSTM(8, **BIASED), layers.Dense(3, **BIASED))
    return Case(model, {"x": normal(1, 6, 5)}, shapes={"x": (None, 6, 5)}, then=[{"x": normal(4, 6, 5)}])


@case
def gru_any_length():
    """Tensor list: a GRU that returns a sequence whose length changes between calls."""
    model = stack(tf_keras, (None, 4), tf_keras.layers.GRU(6, return_sequences=True, **BIASED))
    later = [{"x": normal(1, steps, 4)} for steps in (9, 1)]
    return Case(model, {"x": normal(1, 3, 4)}, shapes={"x": (1, None, 4)}, then=later)


@case
def lstm_forgets_between_calls():
    """Leaked state: a stateless LSTM must start each call from zero."""
    layers = [tf_keras.layers.LSTM(7, return_sequences=True, **BIASED) for _ in range(2)]
    feed = {"x": normal(1, 5, 4)}
    return Case(stack(tf_keras, (5, 4), *layers, batch=1), feed, then=[feed, {"x": normal(1, 5, 4)}])


@case
def gru_remembers_between_calls():
    """Variables: a stateful GRU must carry its state from call to call."""
    model = stack(tf_keras, (2, 4), tf_keras.layers.GRU(6, stateful=True, **BIASED), batch=1)
    return Case(model, {"x": normal(1, 2, 4)}, then=[{"x": normal(1, 2, 4)} for _ in range(3)])


@case
def masked_bidirectional_lstm():
    """Tensor list: a padding mask that has to be reversed for the backward direction."""
    layers = tf_keras.layers
    embedding = layers.Embedding(12, 5, mask_zero=True, embeddings_initializer="he_normal")
    model = stack(tf_keras, (6,), embedding, layers.Bidirectional(layers.LSTM(4, **BIASED)), dtype="int32")
    return Case(model, {"x": np.int32([[3, 9, 1, 7, 0, 0], [11, 2, 0, 0, 0, 0]])})


@case
def decoder_grows_its_output():
    """Tensor list: a decoding loop appends to an array whose final size depends on the data."""
    scores = tf.constant(normal(9, 9))

    def decode(first, count):
        def step(i, token, tokens):
            token = tf.argmax(tf.gather(scores, (token + i) % 9), output_type=tf.int32)
            return i + 1, token, tokens.write(i, token)

        tokens = tf.TensorArray(tf.int32, size=0, dynamic_size=True, element_shape=())
        return tf.while_loop(lambda i, *_: i < count, step, (0, first, tokens))[2].stack()

    feeds = [{"first": integers(0, 9), "count": np.asarray(count, np.int32)} for count in (4, 7)]
    return Case(decode, feeds[0], then=feeds[1:])


# Keras 3.


@case
def keras3_image_classifier():
    """Keras 3: the weights of an ordinary classifier with dropout are not frozen."""
    layers = keras.layers
    model = stack(
        keras,
        (10, 10, 3),
        layers.Conv2D(8, 3, activation="relu", **BIASED),
        layers.MaxPooling2D(),
        layers.Dropout(0.3),
        layers.Flatten(),
        layers.Dense(10, activation="softmax", **BIASED),
    )
    return Case(model, {"x": normal(2, 10, 10, 3)}, shapes={"x": (None, 10, 10, 3)})


@case
def keras3_stacked_lstm():
    """Keras 3: stacked LSTMs arrive as plain loops, with nothing to mark them as LSTMs."""
    layers = [keras.layers.LSTM(16, return_sequences=more, **BIASED) for more in (True, False)]
    model = stack(keras, (8, 6), *layers, batch=1)
    return Case(model, {"x": normal(1, 8, 6)}, then=[{"x": normal(1, 8, 6)}])


# Ops that have no built-in of their own.


@case
def max_pool_3d():
    """Needs Flex: max pooling over volumes."""
    layers = keras.layers
    model = stack(keras, (6, 7, 8, 2), layers.Conv3D(4, 2, **BIASED), layers.MaxPooling3D(2, padding="same"))
    return Case(model, {"x": normal(1, 6, 7, 8, 2)})


@case
def spectral_mask_round_trip():
    """Needs Flex: the inverse of a short-time Fourier transform."""
    gain = uniform(0.2, 1, 17)

    def filtered(x):
        spectrum = tf.signal.stft(x, 32, 16)
        return tf.signal.inverse_stft(tf.complex(tf.math.real(spectrum) * gain, tf.math.imag(spectrum) * gain), 32, 16)

    return Case(filtered, {"x": normal(1, 128)})


@case
def bare_erf():
    """Needs Flex: the error function outside a GELU."""
    return Case(lambda x: tf.math.erf(x), {"x": uniform(-4, 4, 4, 32)})


@case
def crop_and_resize_boxes():
    """Needs Flex: regions cut from an image by boxes given at run time."""
    boxes = np.concatenate([uniform(0.05, 0.4, 3, 2), uniform(0.6, 0.95, 3, 2)], axis=1)
    return Case(
        lambda image, boxes: tf.image.crop_and_resize(image, boxes, [1, 0, 1], (4, 5)),
        {"image": normal(2, 9, 11, 3), "boxes": boxes},
    )


@case
def trained_in_mixed_float16():
    """Needs Flex: layers that compute in float16 between float32 ends."""
    layers, half = keras.layers, {"dtype": "mixed_float16", **BIASED}
    model = stack(
        keras,
        (6, 6, 3),
        layers.Conv2D(4, 3, activation="relu", **half),
        layers.Flatten(dtype="mixed_float16"),
        layers.Dense(5, **half),
        layers.Activation("linear", dtype="float32"),
    )
    # TensorFlow's own result is rounded to float16 at each step; computing in float32 must pass.
    return Case(model, {"x": normal(2, 6, 6, 3)}, tolerance=1e-2)


# Quantization.


@case
def gru_with_calibration():
    """Quantization: activations inside the loop of a GRU."""
    model = stack(tf_keras, (6, 12), tf_keras.layers.GRU(24, **BIASED), batch=1)
    return Case(model, {"x": normal(1, 6, 12)})


@case
def mask_constant_beyond_float16():
    """Quantization: a masking constant too large for float16 turns the result into NaN."""
    weights = normal(48, 32) / 7
    keep = np.float32(np.arange(32) < np.array([[32], [20], [7]]))
    return Case(lambda x, keep: tf.nn.softmax(x @ weights - (1 - keep) * 1e30), {"x": normal(3, 48), "keep": keep})


@case
def squared_difference_of_branches():
    """Quantization: 16-bit activations given to an op that has no kernel for them."""
    left, right = normal(40, 32) / 6, normal(40, 32) / 6
    return Case(lambda x: tf.math.squared_difference(x @ left, x @ right), {"x": normal(4, 40)})


@case
def log_pow_div_features():
    """Quantization: logarithm, power and division between quantized layers."""
    bands, head = uniform(0, 0.1, 48, 32), normal(32, 40) / 6

    def features(x):
        energy = x @ bands
        return (tf.math.log(energy) + tf.pow(energy, 0.3) / (energy + 1)) @ head

    return Case(features, {"x": uniform(0.1, 2, 4, 48)})


@case
def near_dead_channels_keep_bias():
    """Quantization: channels with vanishing weights, whose bias overflows its integer type."""
    kernel, bias = normal(3, 3, 8, 16) / 8, uniform(1, 2, 16)
    kernel[..., ::3] *= 1e-12
    return Case(lambda x: tf.nn.conv2d(x, kernel, 1, "SAME") + bias, {"x": normal(1, 6, 6, 8)})


@case
def boxes_and_scores_share_a_tensor():
    """Quantization: scores joined to pixel coordinates take their scale and collapse."""
    to_boxes, to_scores = normal(64, 4) / 8, normal(64, 20) / 8

    def detect(x):
        rows = tf.concat([tf.sigmoid(x @ to_boxes) * 512, tf.sigmoid(x @ to_scores)], axis=-1)
        return rows[:, :4], rows[:, 4:]

    return Case(detect, {"x": normal(12, 64)})


# Inputs and outputs.


@case
def twelve_like_outputs():
    """Shuffled outputs: a dozen of one shape, so that names in text order differ from their numbers' order."""
    x = keras.Input((5,), name="x")
    heads = [keras.layers.Dense(3, name=f"output_{i}", **BIASED)(x) for i in range(12)]
    return Case(keras.Model(x, heads), {"x": normal(2, 5)})


@case
def repeated_constant_outputs():
    """Shuffled outputs: two equal constants among the results."""
    same, other = normal(2, 2), normal(3)
    return Case(lambda x: (tf.constant(same), tf.constant(other), x * 2, tf.constant(same)), {"x": normal(2, 2)})


# Dynamic shapes.


@case
def dilated_conv_any_size():
    """Dynamic shape: a dilated convolution over images of changing size."""
    model = stack(tf_keras, (None, None, 3), tf_keras.layers.Conv2D(4, 3, dilation_rate=3, padding="same", **BIASED))
    later = [{"x": normal(2, 7, 11, 3)}]
    return Case(model, {"x": normal(1, 12, 9, 3)}, shapes={"x": (None, None, None, 3)}, then=later)


@case
def new_axes_on_dynamic_masks():
    """Dynamic shape: new axes sliced into boolean and integer masks of unknown size."""

    def masks(tokens):
        real = tokens > 0
        pairs = tf.logical_and(real[:, :, None], real[:, None, :])
        return pairs[:, :, :, None], tf.cast(pairs, tf.int32)[:, None, None, :, :]

    later = [{"tokens": integers(0, 3, 3, 7)}]
    return Case(masks, {"tokens": integers(0, 3, 2, 5)}, shapes={"tokens": (None, None)}, then=later)
