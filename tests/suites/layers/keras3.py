"""Keras 3: the common layers and their options."""

import keras
from keras import layers as L
from keras import ops

from suites.kit import between, ints, normal
from suites.layers.rows import AGAIN, IMAGE, ROWS, SEQUENCE, TOKENS, VOLUME, chain, nested, net

ACTIVATIONS = [
    "relu",
    "relu6",
    "elu",
    "gelu",
    "silu",
    "mish",
    "softplus",
    "softsign",
    "sigmoid",
    "tanh",
    "hard_sigmoid",
    "hard_silu",
    "leaky_relu",
    "exponential",
    "log_softmax",
]

# Dense layers and activations.
net(
    "dense_stack",
    lambda x: chain(L.Dense(96, "relu"), L.Dropout(0.5), L.Dense(48, use_bias=False), L.Dense(10, "softmax"))(x),
    (4, 64),
)
net("dense_dynamic_batch", lambda x: L.Dense(5, "tanh")(x), SEQUENCE, then=[((3, 6, 4),)])
net("dense_einsum", lambda x: L.EinsumDense("abc,cde->abde", (6, 2, 3), "relu", bias_axes="de")(x), SEQUENCE)
net("dense_embedding", lambda ids: chain(L.Embedding(256, 32), L.Flatten(), L.Dense(4))(ids), ints(0, 256, 2, 5))
net(
    "activation_names",
    lambda x: L.Concatenate()([L.Activation(name)(x) for name in ACTIVATIONS]),
    between(-3.5, 3.5, *ROWS),
)
net(
    "activation_layers",
    lambda x: L.Concatenate()(
        [f(x) for f in (L.ReLU(1.5, 0.1, 0.5), L.ReLU(6.0), L.LeakyReLU(0.3), L.ELU(0.7), L.Softmax(1))]
    ),
    SEQUENCE,
)
net("activation_prelu", lambda x: L.PReLU(shared_axes=[1, 2])(L.Conv2D(4, 3)(x)), IMAGE)
net("activation_selu", lambda x: L.Dense(6, "selu")(x), ROWS)
net(
    "inactive_at_inference",
    lambda x: chain(
        L.SpatialDropout2D(0.5),
        L.GaussianNoise(1.0),
        L.GaussianDropout(0.5),
        L.RandomFlip(),
        L.ActivityRegularization(0.1),
        L.Identity(),
        L.Dense(2),
    )(x),
    IMAGE,
)

# Convolution and pooling.
net(
    "conv2d_batch_norm_relu",
    lambda x: chain(L.Conv2D(32, 3, 2, "same"), L.BatchNormalization(), L.ReLU())(x),
    (1, 7, 8, 32),
)
net(
    "conv2d_relu_batch_norm",
    lambda x: chain(L.Conv2D(4, 3, activation="relu"), L.BatchNormalization(), L.Conv2D(3, 3, padding="same"))(x),
    IMAGE,
)
net(
    "conv2d_dilated_grouped",
    lambda x: chain(
        L.Conv2D(4, (3, 2), padding="same", dilation_rate=(2, 3)), L.Conv2D(6, 3, groups=2, use_bias=False)
    )(x),
    IMAGE,
)
net(
    "conv2d_dynamic_size",
    lambda x: chain(L.Conv2D(4, 3, 2, "same"), L.MaxPooling2D(padding="same"), L.GlobalAveragePooling2D(), L.Dense(3))(
        x
    ),
    IMAGE,
    then=[((1, 10, 5, 3),)],
)
net(
    "conv1d_causal",
    lambda x: chain(L.Conv1D(5, 3, padding="causal", dilation_rate=2, activation="relu"), L.Conv1D(3, 2, 2))(x),
    SEQUENCE,
)
net(
    "conv3d",
    lambda x: chain(
        L.Conv3D(3, 2, (1, 2, 1), "same", activation="relu"), L.Conv3DTranspose(2, 2, 2), L.GlobalMaxPooling3D()
    )(x),
    VOLUME,
)
net(
    "conv_depthwise_separable",
    lambda x: chain(
        L.DepthwiseConv2D(3, 2, "same", depth_multiplier=2),
        L.BatchNormalization(),
        L.ReLU(6.0),
        L.SeparableConv2D(5, 3, padding="same"),
    )(x),
    IMAGE,
)
net(
    "conv_depthwise_separable_1d",
    lambda x: chain(L.DepthwiseConv1D(3, padding="same"), L.SeparableConv1D(5, 2, 2, depth_multiplier=2))(x),
    SEQUENCE,
)
net(
    "conv2d_transpose",
    lambda x: chain(
        L.Conv2DTranspose(4, 3, 2, "same"), L.BatchNormalization(), L.ReLU(), L.Conv2DTranspose(2, (2, 3), (3, 1))
    )(x),
    (1, 3, 4, 3),
)
net("conv1d_transpose_dynamic_batch", lambda x: L.Conv1DTranspose(3, 4, 2, "same")(x), SEQUENCE, then=[((1, 6, 4),)])
net(
    "pool2d",
    lambda x: chain(L.AveragePooling2D(3, 2, "same"), L.MaxPooling2D((2, 1)), L.GlobalMaxPooling2D(keepdims=True))(x),
    IMAGE,
)
net(
    "pool1d",
    lambda x: chain(L.MaxPooling1D(3, 1, "same"), L.AveragePooling1D(2), L.GlobalAveragePooling1D())(x),
    SEQUENCE,
)
net("pool3d", lambda x: chain(L.MaxPooling3D(2, 1), L.AveragePooling3D(2, padding="same"))(x), VOLUME)

# Normalisation.
net(
    "norm_batch_options",
    lambda x: chain(
        L.BatchNormalization(axis=1, epsilon=0.1, scale=False), L.Dense(6), L.BatchNormalization(center=False)
    )(x),
    (2, 6, 6),
)
net(
    "norm_layer",
    lambda x: chain(L.LayerNormalization(), L.LayerNormalization(axis=[1, 2], epsilon=0.1, center=False))(x),
    SEQUENCE,
)
net("norm_group", lambda x: chain(L.GroupNormalization(2), L.GroupNormalization(-1))(x), (2, 3, 4, 6))
net("norm_rms_unit", lambda x: chain(L.RMSNormalization(), L.UnitNormalization(axis=1))(x), SEQUENCE)

# Reshaping and preprocessing.
net(
    "shape_reshape_permute",
    lambda x: chain(L.Permute((3, 1, 2)), L.Reshape((-1, 4)), L.Flatten(), L.RepeatVector(2))(x),
    IMAGE,
    then=[((1, 7, 8, 3),)],
)
net(
    "shape_pad_crop_upsample_2d",
    lambda x: chain(
        L.ZeroPadding2D(((1, 0), (2, 1))),
        L.Cropping2D(((0, 3), (1, 4))),
        L.UpSampling2D((2, 1)),
        L.UpSampling2D((1, 3), interpolation="bilinear"),
    )(x),
    IMAGE,
)
net(
    "shape_pad_crop_upsample_1d_3d",
    lambda x: chain(
        L.ZeroPadding1D((2, 1)),
        L.Cropping1D((1, 2)),
        L.UpSampling1D(2),
        L.Reshape((2, 3, 2, 4)),
        L.ZeroPadding3D(1),
        L.Cropping3D((1, 0, 1)),
        L.UpSampling3D((1, 1, 2)),
    )(x),
    SEQUENCE,
)
net(
    "pre_image",
    lambda x: chain(
        L.Resizing(9, 6),
        L.CenterCrop(4, 5),
        L.Rescaling(1 / 127.5, -1),
        L.Normalization(mean=[0.1, -0.2, 0.3], variance=[0.5, 1.5, 2.0]),
    )(x),
    between(0, 255, *IMAGE),
)
net("pre_category_encoding", lambda ids: L.Dense(3)(L.CategoryEncoding(6, "multi_hot")(ids)), ints(0, 6, 3, 4))
net("pre_discretization", lambda x: L.Embedding(4, 3)(L.Discretization([-1.0, 0.0, 0.5])(x)), ROWS)


def shared_tower(left, right):
    tower = keras.Sequential([keras.Input((8,)), L.Dense(5), L.BatchNormalization(), L.ReLU()])
    return L.Subtract()([tower(left), tower(right)])


def transformer(x):
    x = L.LayerNormalization()(x + L.MultiHeadAttention(4, 8)(x, x))
    return L.LayerNormalization()(x + L.Dense(32)(L.Dense(96, "gelu")(x)))


# Graph structure.
net(
    "graph_merges",
    lambda a, b: L.Concatenate(1)(
        [f()([a, b]) for f in (L.Add, L.Subtract, L.Multiply, L.Average, L.Maximum, L.Minimum)]
    ),
    SEQUENCE,
    SEQUENCE,
)
net("graph_dot", lambda a, b: L.Dot((2, 1), normalize=True)([a, b]), SEQUENCE, (2, 4, 3))
net(
    "graph_inputs_out_of_order",
    lambda z, ids, a: L.Dense(3)(L.Concatenate()([a, L.Flatten()(L.Embedding(9, 2)(ids)), z])),
    ROWS,
    ints(0, 9, 3, 2),
    ROWS,
)
net("graph_shared_sequential", shared_tower, ROWS, ROWS)
net("graph_nested_model", lambda x: nested(x), ROWS)
net(
    "graph_keras_ops",
    lambda x: ops.concatenate(
        [ops.mean(x * 2 - 1, axis=1), ops.transpose(x, (0, 2, 1))[:, :, -1], ops.max(ops.abs(x), axis=1)], axis=-1
    ),
    SEQUENCE,
)
net("graph_time_distributed", lambda x: L.TimeDistributed(L.Conv1D(3, 2, activation="relu"))(x), (2, 3, 5, 4))

# Attention and masks.
net("attention_transformer_block", transformer, (1, 6, 32))
net(
    "attention_cross",
    lambda query, memory: L.MultiHeadAttention(2, 3, value_dim=5, output_shape=7)(query, memory),
    SEQUENCE,
    (2, 3, 5),
)
net(
    "attention_causal_dynamic_length",
    lambda x: L.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True),
    SEQUENCE,
    then=[((2, 3, 4),)],
)
net("attention_grouped_query", lambda x: L.GroupQueryAttention(3, 4, 2)(x, x), SEQUENCE)
net(
    "attention_dot_and_additive",
    lambda query, memory: L.Add()(
        [L.Attention(use_scale=True)([query, memory]), L.AdditiveAttention()([query, memory])]
    ),
    SEQUENCE,
    (2, 3, 4),
)
net(
    "mask_attention",
    lambda ids: (lambda x: L.GlobalAveragePooling1D()(L.MultiHeadAttention(2, 3)(x, x)))(
        L.Embedding(12, 4, mask_zero=True)(ids)
    ),
    TOKENS,
)
net(
    "mask_masking_layer",
    lambda x: chain(L.Masking(), L.Dense(3), L.GlobalAveragePooling1D())(x),
    lambda: normal(3, 6, 4) * (TOKENS() > 0)[..., None],
)

# Recurrent layers. A stateful one carries its state from each step to the next.
net("rnn_lstm", lambda x: L.LSTM(32)(x), (1, 5, 32))
net(
    "rnn_lstm_stacked_backwards",
    lambda x: chain(
        L.LSTM(5, return_sequences=True, go_backwards=True), L.LSTM(3, "relu", "hard_sigmoid", use_bias=False)
    )(x),
    SEQUENCE,
)
net(
    "rnn_lstm_states",
    lambda x, h, c: L.Concatenate()(L.LSTM(3, return_state=True)(x, initial_state=[h, c])),
    SEQUENCE,
    (2, 3),
    (2, 3),
)
net("rnn_lstm_unrolled", lambda x: L.LSTM(5, unroll=True, return_sequences=True)(x), SEQUENCE)
net("rnn_lstm_dynamic_batch", lambda x: L.LSTM(5, return_sequences=True)(x), SEQUENCE, then=[((3, 6, 4),)])
net("rnn_lstm_stateful", lambda x: L.LSTM(5, stateful=True)(x), SEQUENCE, then=AGAIN)
net("rnn_gru", lambda x: chain(L.GRU(5, return_sequences=True), L.GRU(3, reset_after=False))(x), SEQUENCE)
net("rnn_gru_dynamic_length", lambda x: L.GRU(5)(x), SEQUENCE, then=[((2, 3, 4),)])
net(
    "rnn_simple_and_cells",
    lambda x: chain(L.SimpleRNN(5, return_sequences=True), L.RNN([L.GRUCell(4), L.LSTMCell(3)]))(x),
    SEQUENCE,
)
net(
    "rnn_bidirectional",
    lambda x: chain(L.Bidirectional(L.LSTM(3, return_sequences=True)), L.Bidirectional(L.GRU(3), "sum"))(x),
    SEQUENCE,
)
net(
    "rnn_masked_bidirectional",
    lambda ids: chain(L.Embedding(12, 4, mask_zero=True), L.Bidirectional(L.LSTM(3, return_sequences=True)))(ids),
    TOKENS,
)
net("rnn_masked_last_state", lambda ids: chain(L.Embedding(12, 4, mask_zero=True), L.GRU(3))(ids), TOKENS)
net("rnn_conv_lstm", lambda x: L.ConvLSTM2D(2, 2, padding="same")(x), (1, 3, 4, 4, 2))
