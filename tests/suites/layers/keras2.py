"""Keras 2, whose layers trace to other ops than those of Keras 3."""

import tf_keras
from tf_keras import layers as L2

from suites.kit import between
from suites.layers.rows import AGAIN, IMAGE, ROWS, SEQUENCE, TOKENS, chain, nested, net


def k2_shared(left, right):
    tower = tf_keras.Sequential([L2.Dense(5), L2.BatchNormalization(), L2.ReLU()])
    return L2.Dot(1)([tower(left), tower(right)])


net("k2_dense", lambda x: chain(L2.Dense(96, "relu"), L2.Dropout(0.5), L2.Dense(10, "softmax"))(x), (2, 3, 64))
net(
    "k2_conv_batch_norm",
    lambda x: chain(
        L2.ZeroPadding2D(((0, 1), (0, 1))),
        L2.Conv2D(8, 3, 2),
        L2.BatchNormalization(),
        L2.ReLU(6.0),
        L2.DepthwiseConv2D(3, padding="same"),
        L2.BatchNormalization(),
        L2.GlobalAveragePooling2D(),
    )(x),
    IMAGE,
)
net(
    "k2_conv_dilated",
    lambda x: chain(
        L2.SeparableConv2D(4, 3, padding="same", dilation_rate=2),
        L2.Reshape((56, 4)),
        L2.Conv1D(3, 3, padding="causal", dilation_rate=4),
    )(x),
    IMAGE,
)
net(
    "k2_decoder_dynamic_batch",
    lambda x: chain(
        L2.Conv2DTranspose(3, 3, 2, "same"),
        L2.LeakyReLU(),
        L2.UpSampling2D(interpolation="bilinear"),
        L2.AveragePooling2D(3),
        L2.Flatten(),
    )(x),
    (2, 3, 3, 2),
    then=[((1, 3, 3, 2),)],
)
net(
    "k2_activations",
    lambda x: L2.Concatenate()(
        [
            f(x)
            for f in (
                L2.Activation("hard_sigmoid"),
                L2.Activation("swish"),
                L2.Activation("gelu"),
                L2.PReLU(),
                L2.ThresholdedReLU(0.5),
                L2.ELU(0.7),
            )
        ]
    ),
    between(-3.5, 3.5, *ROWS),
)
net(
    "k2_layer_norm",
    lambda x: chain(L2.LayerNormalization(), L2.Dense(4), L2.LayerNormalization(epsilon=1e-6))(x),
    SEQUENCE,
)
net(
    "k2_preprocessing",
    lambda x: chain(
        L2.Resizing(5, 5, "nearest"),
        L2.Rescaling(1 / 255),
        L2.Normalization(mean=[0.4, 0.5, 0.6], variance=[0.1, 0.2, 0.3]),
    )(x),
    between(0, 255, *IMAGE),
)
net("k2_operators", lambda x: L2.Dense(3)((x * 2 + 1)[:, 1:, ::2] / 3), SEQUENCE)
net("k2_nested_model", lambda x: nested(x, tf_keras), ROWS)
net("k2_shared_sequential", k2_shared, ROWS, ROWS)
net("k2_attention", lambda x: L2.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True), SEQUENCE)
net("k2_lstm", lambda x: L2.LSTM(32, return_sequences=True)(x), (1, 5, 32))
net("k2_lstm_dynamic_batch", lambda x: L2.LSTM(5)(x), SEQUENCE, then=[((3, 6, 4),)])
net("k2_lstm_called_twice", lambda x: L2.Bidirectional(L2.LSTM(3))(x), SEQUENCE, then=AGAIN)
net("k2_gru_stateful", lambda x: L2.GRU(5, stateful=True)(x), SEQUENCE, then=AGAIN)
net("k2_lstm_masked", lambda ids: chain(L2.Embedding(12, 4, mask_zero=True), L2.LSTM(3))(ids), TOKENS)
