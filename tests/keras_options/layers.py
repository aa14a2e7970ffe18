"""The options of layers, and how masks pass through them."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from keras_options.rows import each, keras2, keras3, row
from suites.kit import between, integers, ints, normal
from suites.layers.rows import AGAIN, IMAGE, ROWS, SEQUENCE, TOKENS, VOLUME, sentences

FIRST = {"data_format": "channels_first"}
OTHER_TOKENS = sentences(2, 3, 6)


def embed(L, ids):
    return L.Embedding(12, 4, mask_zero=True)(ids)


def summary(L, *sequences):
    """What shows whether each sequence still has its mask."""
    return [L.GRU(2)(sequence) for sequence in sequences]


def words(*tokens):
    return lambda: np.array(tokens, "S").reshape(2, -1)


# Activations.
keras3(
    "activations",
    lambda L, x: [
        L.Activation(name)(x)
        for name in dir(keras.activations)
        if name[0] != "_" and name not in ("get", "serialize", "deserialize", "threshold")
    ],
    between(-3.5, 3.5, *ROWS),
)
row(
    "activation_objects",
    lambda L, x: each(x, L.Dense(3, L.LeakyReLU(0.1)), L.Dense(3, L.ReLU(1.0)), L.Activation("hard_sigmoid")),
    ROWS,
)
keras2("tensorflow_activations", lambda L, x: each(x, *map(L.Activation, (tf.nn.relu6, tf.nn.leaky_relu))), ROWS)
row(
    "relu",
    lambda L, x: each(x, L.ReLU(negative_slope=0.2), L.ReLU(threshold=0.5), L.ReLU(6, 0.1), L.ReLU(np.inf)),
    between(-8, 8, *ROWS),
)
row("softmax", lambda L, x, keep: [L.Softmax([1, 2])(x), L.Softmax()(x, mask=keep > 0)], SEQUENCE, SEQUENCE)

# Convolution and pooling.
row(
    "transposed",
    lambda L, x: each(
        x,
        L.Conv2DTranspose(2, 3, 2, output_padding=1),
        L.Conv2DTranspose(2, 3, 2, "same", output_padding=0),
        L.Conv2DTranspose(2, 2, 3, use_bias=False),
    ),
    IMAGE,
)
keras2(
    "transposed_dilated",
    lambda L, x: each(
        x, L.Conv2DTranspose(2, 3, padding="same", dilation_rate=2), L.Conv2DTranspose(2, 2, dilation_rate=3)
    ),
    IMAGE,
)
row("transposed_any_size", lambda L, x: L.Conv2DTranspose(2, 3, 2)(x), IMAGE, then=[((1, 3, 5, 3),)])
row(
    "sequences",
    lambda L, x: each(
        x,
        L.Conv1D(6, 3, groups=2, padding="same"),
        L.Conv1D(2, 2, 2, "causal"),
        L.SeparableConv1D(3, 2, dilation_rate=2, use_bias=False),
        L.AveragePooling1D(4, 3, "same"),
        L.GlobalMaxPooling1D(keepdims=True),
    ),
    SEQUENCE,
    then=[((1, 9, 4),)],
)
keras3(
    "channels_first",
    lambda L, x: each(
        x,
        L.Conv2D(4, 2, activation="softmax", **FIRST),
        L.DepthwiseConv2D(2, depth_multiplier=2, **FIRST),
        L.MaxPooling2D(**FIRST),
        L.Resizing(4, 5, **FIRST),
        L.CenterCrop(4, 2, **FIRST),
    ),
    IMAGE,
)
row(
    "channels_first_shapes",
    lambda L, x: each(
        x,
        L.Flatten(**FIRST),
        L.GlobalAveragePooling2D(**FIRST),
        L.ZeroPadding2D((1, 2), **FIRST),
        L.Cropping2D(((1, 2), (0, 1)), **FIRST),
        L.UpSampling2D((3, 2), **FIRST),
    ),
    IMAGE,
)
row("volumes", lambda L, x: each(x, L.Conv3D(2, 2, dilation_rate=2), L.Conv3DTranspose(2, 3, 2, "same")), VOLUME)
keras3("adaptive", lambda L, x: each(x, L.AdaptiveAveragePooling2D((3, 4)), L.AdaptiveMaxPooling2D(5)), IMAGE)
keras2(
    "locally_connected",
    lambda L, x, image: [L.LocallyConnected1D(3, 2, 2)(x), L.LocallyConnected2D(2, (3, 2), (1, 2))(image)],
    SEQUENCE,
    IMAGE,
)

# Normalization and preprocessing.
row(
    "normalization",
    lambda L, x: each(
        x,
        L.LayerNormalization(axis=1),
        L.LayerNormalization(axis=[1, 3], scale=False),
        L.GroupNormalization(7, axis=1),
        L.BatchNormalization(axis=2, center=False, scale=False),
        L.BatchNormalization(renorm=True),
        L.UnitNormalization([1, 2]),
        L.Normalization(axis=None, mean=1.0, variance=4.0, invert=True),
        L.Normalization(axis=1),
        L.Rescaling([1.0, 2.0, 3.0], [0.5, 0.0, -1.0]),
    ),
    IMAGE,
)
keras3("spectral", lambda L, x: L.SpectralNormalization(L.Conv2D(2, 2))(x), IMAGE)
keras3("rms", lambda L, x: each(x, L.LayerNormalization(rms_scaling=True), L.RMSNormalization([1, 2])), SEQUENCE)
row(
    "resizing",
    lambda L, x: each(
        x,
        L.Resizing(4, 9, crop_to_aspect_ratio=True),
        L.Resizing(10, 3, "nearest"),
        L.Resizing(10, 5, "bicubic"),
        L.Resizing(5, 11, "lanczos3"),
        L.UpSampling2D(interpolation="lanczos5"),
        L.CenterCrop(9, 4),
        L.CenterCrop(2, 3),
    ),
    between(0, 255, *IMAGE),
)
keras3(
    "resizing_options",
    lambda L, x: each(
        x,
        L.Resizing(9, 4, pad_to_aspect_ratio=True, fill_value=2.0),
        L.Resizing(3, 4, antialias=True),
        L.Resizing(3, 4, "bicubic", antialias=True),
    ),
    IMAGE,
)
keras2("crops_any_size", lambda L, x: each(x, L.CenterCrop(6, 5), L.RandomCrop(3, 4)), IMAGE, then=[((2, 4, 9, 3),)])
row(
    "augmentation",
    lambda L, x: each(
        x,
        L.RandomFlip(),
        L.RandomRotation(0.2),
        L.RandomZoom(0.2),
        L.RandomContrast(0.2),
        L.RandomBrightness(0.2),
        L.RandomTranslation(0.1, 0.1),
    ),
    between(0, 255, *IMAGE),
    suffixes=[".keras"],
)
keras3(
    "more_augmentation",
    lambda L, x: each(
        x,
        *(layer() for layer in (L.AugMix, L.CutMix, L.MixUp, L.RandAugment, L.RandomColorJitter)),
        *(layer() for layer in (L.RandomElasticTransform, L.RandomErasing, L.RandomGaussianBlur, L.RandomGrayscale)),
        *(layer(0.5) for layer in (L.RandomColorDegeneration, L.RandomHue, L.RandomInvert, L.RandomSaturation)),
        *(layer(0.5) for layer in (L.RandomPerspective, L.RandomSharpness, L.RandomShear, L.Solarization)),
        L.RandomPosterization(3),
        L.Pipeline([L.RandomFlip(), L.Rescaling(2.0)]),
    ),
    between(0, 255, *IMAGE),
    suffixes=[".keras"],
)
row(
    "categories",
    lambda L, ids, x: [
        L.CategoryEncoding(6, "count")(ids),
        L.CategoryEncoding(6, "one_hot")(ids[:, :1]),
        L.Discretization([0.0, 1.0])(x),
        L.Discretization([0.0, 1.0], output_mode="multi_hot")(x),
    ],
    ints(0, 6, 3, 4),
    ROWS,
)
row(
    "integer_lookup",
    lambda L, ids: each(
        ids,
        L.IntegerLookup(vocabulary=[5, 2, 7]),
        L.IntegerLookup(vocabulary=[5, 2, 7], mask_token=0, num_oov_indices=3),
        L.IntegerLookup(vocabulary=[5, 2, 7], mask_token=0, invert=True),
        L.IntegerLookup(vocabulary=[5, 2, 7], mask_token=0, output_mode="count"),
        L.IntegerLookup(6, vocabulary=[5, 2], output_mode="multi_hot", pad_to_max_tokens=True),
    ),
    ints(0, 9, 3, 9, dtype=np.int64),
)


def adapted(layer, data):
    layer.adapt(data)
    return layer


row(
    "string_lookup",
    lambda L, text: each(text, L.StringLookup(vocabulary=["b", "a"]), L.StringLookup(vocabulary=["a"], mask_token="")),
    words("a", "b", "c", ""),
)
keras3(
    "adapted",
    lambda L, text, ids, x: [
        adapted(L.StringLookup(), ["b", "a", "b"])(text),
        adapted(L.IntegerLookup(mask_token=0), [3, 4, 4])(ids),
        adapted(L.Normalization(), normal(20, 8))(x),
        adapted(L.Discretization(num_bins=4), normal(20, 8))(x),
    ],
    words("a", "b", "c", ""),
    ints(0, 6, 3, 4),
    ROWS,
    suffixes=[".keras"],
)

# Merging and masks.
row(
    "merging",
    lambda L, a, b, rows: [L.Add()([a, rows]), L.Dot(2)([a, b]), L.Dot((2, 1))([a, rows]), L.Dot(-1)([rows, rows])],
    SEQUENCE,
    SEQUENCE,
    (2, 4),
)
row(
    "merged_masks",
    lambda L, a, b: (lambda merged: merged + summary(L, *merged))(
        each(
            [embed(L, a), embed(L, b)],
            L.Add(),
            L.Multiply(),
            L.Maximum(),
            L.Average(),
            L.Concatenate(),
            L.Concatenate(1),
        )
    ),
    TOKENS,
    OTHER_TOKENS,
)
row(
    "half_masked",
    lambda L, ids, x: summary(L, *each([embed(L, ids), x], L.Add(), L.Multiply(), L.Minimum(), L.Concatenate())),
    TOKENS,
    (3, 6, 4),
)
row(
    "masks_kept_or_lost",
    lambda L, ids: summary(
        L,
        *each(
            embed(L, ids),
            L.Dropout(0.1),
            L.BatchNormalization(),
            L.Rescaling(2.0),
            L.Identity(),
            L.Conv1D(2, 1),
            L.Reshape((6, 4)),
            L.TimeDistributed(L.Dense(2)),
            L.Bidirectional(L.GRU(2, return_sequences=True)),
            L.SimpleRNN(2, return_sequences=True),
            L.Masking(),
            lambda x: x * 2,
        ),
    ),
    TOKENS,
)
row(
    "masks_in_a_chain",
    lambda L, ids: [
        (keras if L is keras.layers else tf_keras).Sequential([L.Embedding(12, 4, mask_zero=True), layer, L.GRU(2)])(
            ids
        )
        for layer in (L.TimeDistributed(L.Dense(2)), L.Bidirectional(L.GRU(2, return_sequences=True)), L.Dense(2))
    ],
    TOKENS,
)

# Attention.
row(
    "attention_axes",
    lambda L, x: [L.MultiHeadAttention(2, 3, attention_axes=axes)(x, x) for axes in (None, (2,), (1,))],
    (2, 3, 4, 5),
)
row(
    "attention_arguments",
    lambda L, query, value, key, keep: L.MultiHeadAttention(2, 3, use_bias=False, output_shape=(2, 3))(
        query, value=value, key=key, attention_mask=keep, return_attention_scores=True
    ),
    SEQUENCE,
    (2, 3, 5),
    (2, 3, 2),
    lambda: integers(0, 2, 2, 6, 3) > 0,
)
row(
    "attention_masks",
    lambda L, a, b: (
        lambda x, y: [
            L.Attention(score_mode="concat", use_scale=True)([x, y], use_causal_mask=True),
            L.AdditiveAttention(use_scale=False)([x, y, y]),
            L.MultiHeadAttention(2, 3, dropout=0.1)(embed(L, a), embed(L, b)),
            L.MultiHeadAttention(2, 3)(embed(L, a), embed(L, b), use_causal_mask=True),
        ]
    )(embed(L, a), embed(L, b)),
    TOKENS,
    OTHER_TOKENS,
)
keras3(
    "attention_variants",
    lambda L, ids, x: [
        L.MultiHeadAttention(2, 3, use_gate=True, sliding_window=2)(x, x),
        L.GroupQueryAttention(3, 4, 1, use_gate=True)(x, x, use_causal_mask=True),
        (lambda y: L.GroupQueryAttention(3, 4, 2)(y, y))(embed(L, ids)),
    ],
    TOKENS,
    SEQUENCE,
)

# Recurrent layers.
row(
    "bidirectional",
    lambda L, x, h, g: [
        *L.Bidirectional(L.GRU(3, return_state=True, return_sequences=True), None)(x, initial_state=[h, g]),
        L.Bidirectional(L.SimpleRNN(2, "relu"), "ave")(x),
        L.Bidirectional(L.LSTM(2), "mul", backward_layer=L.GRU(2, go_backwards=True))(x),
    ],
    SEQUENCE,
    (2, 3),
    (2, 3),
)
row("stateful", lambda L, x: L.Bidirectional(L.LSTM(3, stateful=True))(x), SEQUENCE, then=AGAIN)
row(
    "masked_recurrence",
    lambda L, ids: tf.nest.flatten(
        each(
            embed(L, ids),
            L.LSTM(3, return_sequences=True, return_state=True, go_backwards=True),
            L.GRU(3, return_sequences=True, zero_output_for_mask=True, use_bias=False),
            L.RNN([L.SimpleRNNCell(2), L.LSTMCell(3)], return_sequences=True),
            L.SimpleRNN(2, unroll=True),
        )
    ),
    TOKENS,
)
row(
    "convolutional_recurrence",
    lambda L, x: [
        *L.ConvLSTM2D(2, 2, strides=2, return_sequences=True, return_state=True)(x),
        L.ConvLSTM1D(2, 2, go_backwards=True, dilation_rate=2)(L.Reshape((4, 10, 4))(x)),
    ],
    VOLUME,
    then=[((2, 4, 5, 4, 2),)],
)
keras2("time_major", lambda L, x: L.LSTM(3, time_major=True, return_sequences=True)(x), SEQUENCE)
row(
    "time_distributed",
    lambda L, x: each(x, L.TimeDistributed(L.LSTM(2)), L.TimeDistributed(L.Flatten())),
    IMAGE,
    then=[((1, 7, 8, 3),)],
)
