"""Convolution, pooling, dense layers, normalization, activations and images."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2

from suites.kit import between, ints
from suites.ops.rows import (
    IMAGE,
    NCHW,
    VOLUME,
    WIDE,
    batch_norm,
    boxes,
    compiled,
    f32,
    image,
    layer_norm,
    nn,
    op,
    raw,
    w,
)

NHWC_HWIO = xla_data_pb2.ConvolutionDimensionNumbers(
    input_batch_dimension=0,
    input_spatial_dimensions=[1, 2],
    input_feature_dimension=3,
    kernel_spatial_dimensions=[0, 1],
    kernel_input_feature_dimension=2,
    kernel_output_feature_dimension=3,
    output_batch_dimension=0,
    output_spatial_dimensions=[1, 2],
    output_feature_dimension=3,
)

# Convolution. Where SAME padding is uneven, the extra row and column go after the image.
op("nn_conv_valid", lambda x: nn.conv2d(x, w(3, 3, 32, 32), 1, "VALID"), (1, 6, 6, 32))
op("nn_conv_same_stride", lambda x: nn.conv2d(x, w(3, 3, 3, 4), 2, "SAME"), IMAGE)
op("nn_conv_same_even_kernel", lambda x: nn.conv2d(x, w(2, 4, 3, 5), [3, 2], "SAME"), IMAGE)
op("nn_conv_stride_over_kernel", lambda x: nn.conv2d(x, w(1, 1, 3, 4), 3, "SAME"), IMAGE)
op("nn_conv_dilated", lambda x: nn.conv2d(x, w(3, 2, 3, 4), 1, "SAME", dilations=[2, 3]), IMAGE)
op("nn_conv_dilated_stride", lambda x: nn.conv2d(x, w(3, 3, 3, 4), 2, "SAME", dilations=2), IMAGE)
op("nn_conv_atrous", lambda x: nn.bias_add(nn.atrous_conv2d(x, w(3, 3, 3, 4), 2, "SAME"), w(4)), IMAGE)
op("nn_conv_explicit_padding", lambda x: nn.conv2d(x, w(3, 3, 3, 4), 2, [[0, 0], [2, 0], [1, 3], [0, 0]]), IMAGE)
op(
    "nn_conv_after_pad",
    lambda x: nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), w(3, 3, 3, 4), 2, "VALID"),
    (1, 8, 8, 3),
)
op("nn_conv_grouped", lambda x: nn.conv2d(x, w(3, 3, 2, 6), 1, "SAME") + w(6), (1, 5, 5, 6))
op("nn_conv_nchw", lambda x: compiled(lambda y: nn.conv2d(y, w(3, 3, 3, 4), 2, "SAME", "NCHW"), x), NCHW)
op("nn_conv_filter_input", lambda x, k: nn.conv2d(x, k, 1, "SAME"), IMAGE, (3, 2, 3, 4))
op(
    "nn_conv_bias_relu6",
    lambda x: nn.relu6(nn.bias_add(nn.conv2d(x, w(3, 3, 24, 40), 2, "SAME"), w(40))),
    (1, 6, 6, 24),
)
op("nn_conv_scale_shift", lambda x: nn.relu((nn.conv2d(x, w(3, 3, 3, 4), 1, "SAME") + w(4)) * w(4) - w(4)), IMAGE)
op(
    "nn_conv_uneven_channels",
    lambda x: nn.conv2d(x, w(3, 3, 32, 32) * np.logspace(-2, 0, 32), 1, "SAME"),
    (1, 4, 4, 32),
)
op("nn_conv_zero_channel", lambda x: nn.conv2d(x, w(3, 3, 3, 4) * [1, 0, 1, 1], 1, "SAME") + w(4), IMAGE)
op(
    "nn_conv_shared_filter",
    lambda k, x: nn.conv2d(nn.conv2d(x, k, 1, "SAME") * w(3), k, 2, "SAME"),
    IMAGE,
    state=lambda: tf.Variable(w(3, 3, 3, 3)),
)
op(
    "nn_conv_residual",
    lambda x: nn.relu(
        x + nn.conv2d(nn.relu(nn.conv2d(x, w(1, 1, 16, 48), 1, "SAME")), w(3, 3, 48, 16) / 16, 1, "SAME")
    ),
    (1, 5, 5, 16),
)
op("nn_conv1d", lambda x: nn.conv1d(x, w(5, 32, 48), 2, "SAME") + w(48), (2, 10, 32))
op("nn_conv1d_dilated", lambda x: nn.convolution(x, w(3, 4, 5), padding="VALID", dilations=3), (2, 11, 4))
op(
    "nn_depthwise",
    lambda x: nn.relu(nn.depthwise_conv2d(x, w(7, 7, 128, 1), [1, 1, 1, 1], "SAME") + w(128)),
    (1, 5, 5, 128),
)
op("nn_depthwise_multiplier", lambda x: nn.depthwise_conv2d(x, w(3, 3, 3, 2), [1, 2, 2, 1], "SAME") * w(6), IMAGE)
op(
    "nn_depthwise_dilated",
    lambda x: nn.depthwise_conv2d(x, w(3, 3, 3, 1), [1, 1, 1, 1], "SAME", dilations=[2, 3]),
    IMAGE,
)
op(
    "nn_depthwise_explicit_padding",
    lambda x: nn.depthwise_conv2d(x, w(2, 3, 3, 1), [1, 1, 1, 1], [[0, 0], [1, 0], [0, 2], [0, 0]]),
    IMAGE,
)
op(
    "nn_separable",
    lambda x: nn.separable_conv2d(x, w(3, 3, 32, 2), w(1, 1, 64, 96), [1, 2, 2, 1], "SAME"),
    (1, 5, 6, 32),
)
op(
    "nn_deconv_same",
    lambda x: nn.relu(nn.conv2d_transpose(x, w(3, 3, 24, 32), [1, 6, 8, 24], 2, "SAME") + w(24)),
    (1, 3, 4, 32),
)
op("nn_deconv_same_odd_output", lambda x: nn.conv2d_transpose(x, w(4, 3, 2, 3), [2, 5, 7, 2], 2, "SAME"), (2, 3, 4, 3))
op(
    "nn_deconv_valid_spare_rows",
    lambda x: nn.conv2d_transpose(x, w(3, 2, 2, 3), [1, 8, 13, 2], [2, 3], "VALID"),
    (1, 3, 4, 3),
)
op(
    "nn_deconv_explicit_padding",
    lambda x: nn.conv2d_transpose(x, w(3, 3, 2, 3), [1, 6, 7, 2], 2, [[0, 0], [1, 0], [1, 1], [0, 0]]),
    (1, 3, 4, 3),
)
op("nn_conv3d", lambda x: nn.relu(nn.conv3d(x, w(2, 3, 3, 2, 3), [1, 2, 1, 2, 1], "SAME") + w(3)), VOLUME)
op("nn_conv3d_dilated", lambda x: nn.convolution(x, w(2, 2, 2, 2, 3), padding="VALID", dilations=[2, 3, 1]), VOLUME)
op(
    "nn_deconv3d",
    lambda x: nn.conv3d_transpose(x, w(3, 2, 3, 3, 2), [1, 4, 3, 5, 3], [2, 1, 2], "SAME"),
    (1, 2, 3, 3, 2),
)
op(
    "nn_xla_conv",
    lambda x: xla.conv(x, w(3, 3, 3, 4), [2, 1], [[1, 1], [0, 2]], [1, 1], [1, 2], NHWC_HWIO, use_v2=True),
    IMAGE,
)

# Pooling. Padding is left out of an average and never wins a maximum.
op("nn_max_pool_same_negative", lambda x: nn.max_pool2d(x, 3, 2, "SAME"), between(-4, -1, *IMAGE))
op("nn_max_pool_valid", lambda x: nn.relu(nn.max_pool2d(x, [2, 3], [3, 1], "VALID")), IMAGE)
op("nn_avg_pool_same", lambda x: nn.avg_pool2d(x, [3, 4], [2, 3], "SAME"), IMAGE)
op(
    "nn_pool_after_zero_pad",
    lambda x: [
        pool(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 1, "VALID") for pool in (nn.avg_pool2d, nn.max_pool2d)
    ],
    between(-4, -1, *IMAGE),
)
op("nn_pool1d", lambda x: (nn.avg_pool1d(x, 3, 2, "SAME"), nn.max_pool1d(x, 2, 2, "VALID")), (2, 9, 3))
op(
    "nn_pool_nchw",
    lambda x: compiled(lambda y: (nn.max_pool2d(y, 2, 2, "SAME", "NCHW"), nn.avg_pool2d(y, 3, 2, "SAME", "NCHW")), x),
    NCHW,
)
op("nn_pool_dilated", lambda x: nn.pool(x, [2, 2], "MAX", dilations=[2, 2]), IMAGE)
op("nn_global_average", lambda x: tf.reduce_mean(x, [1, 2]), IMAGE)


def attention(x):
    q, k, v = (tf.einsum("btc,chd->bhtd", x, w(48, 4, 12) / 4) for _ in range(3))
    return tf.einsum("bhtd,hdc->btc", nn.softmax(tf.matmul(q, k, transpose_b=True) / 12**0.5) @ v, w(4, 12, 48))


# Dense layers and normalisation.
op("nn_dense", lambda x: nn.relu(nn.bias_add(x @ w(96, 80), w(80))), (4, 96))
op("nn_dense_rank3", lambda x: x @ w(64, 96) + w(96), (2, 3, 64))
op(
    "nn_dense_variables",
    lambda v, x: tf.tanh(x @ v[0] + v[1]),
    (3, 5),
    state=lambda: [tf.Variable(w(5, 4)), tf.Variable(w(4))],
)
op("nn_dense_after_flatten", lambda x: tf.reshape(x, [2, -1]) @ w(168, 5), IMAGE)
op("nn_dense_scaled_input", lambda x: (x * w(5) + w(5)) @ w(5, 4) + w(3, 4), (3, 5))
op("nn_embedding", lambda ids: nn.embedding_lookup(w(256, 32), ids), ints(0, 256, 2, 7))
op("nn_attention", attention, (1, 6, 48))
op("nn_bias_add_nchw", lambda x: nn.bias_add(x, w(3), "NCHW"), (2, 3, 4, 3))
op("nn_batch_norm", lambda x: batch_norm(x, 3, epsilon=0.1, is_training=False), IMAGE)
op(
    "nn_batch_norm_after_conv",
    lambda x: nn.relu(batch_norm(nn.conv2d(x, w(3, 3, 3, 4), 1, "SAME") + w(4), 4, is_training=False)),
    IMAGE,
)
op("nn_batch_norm_training", lambda x: batch_norm(x, 3, is_training=True), IMAGE)
op("nn_batch_norm_nchw", lambda x: batch_norm(x, 3, data_format="NCHW", is_training=False), (2, 3, 4, 3))
op("nn_layer_norm", layer_norm, (2, 5, 16))
op("nn_l2_normalize", lambda x: nn.l2_normalize(x, -1), (4, 16))
op(
    "nn_l2_normalize_other_axes",
    lambda x: (nn.l2_normalize(x, 1), nn.l2_normalize(x), nn.l2_normalize(x, -1, epsilon=4.0)),
    (2, 3, 4),
)
op("nn_lrn", lambda x: nn.local_response_normalization(x, 2, 1.5, 0.3, 0.75), (1, 3, 3, 8))

# Activations.
for label, activation in {
    "relu": lambda x: nn.relu(x),
    "relu6": lambda x: nn.relu6(x),
    "relu_n1_to_1": lambda x: tf.clip_by_value(x / 4, -1, 1),
    "leaky_relu": lambda x: nn.leaky_relu(x, 0.15),
    "prelu": lambda x: nn.relu(x) - w(16) * nn.relu(-x),
    "elu": lambda x: nn.elu(x),
    "sigmoid": lambda x: tf.sigmoid(x),
    "tanh": lambda x: tf.tanh(x),
    "swish": lambda x: nn.silu(x),
    "hard_swish": lambda x: x * nn.relu6(x + 3) * (1 / 6),
    "gelu": lambda x: nn.gelu(x),
    "softmax": lambda x: nn.softmax(x),
    "log_softmax": lambda x: nn.log_softmax(x / 2),
}.items():
    op(f"nn_{label}", activation, WIDE)
op("nn_gelu_tanh", lambda x: nn.gelu(x, approximate=True), between(-3, 1, 4, 16))
op("nn_selu", lambda x: nn.selu(x), WIDE)
op("nn_leaky_relu_steep", lambda x: (nn.leaky_relu(x, 1.5), nn.leaky_relu(x, -0.5), tf.maximum(x, 1.5 * x)), WIDE)
op("nn_softplus_softsign", lambda x: (nn.softplus(x), nn.softsign(x)), WIDE)
op("nn_softplus_large", lambda x: nn.softplus(x), f32([-100, -20, 0, 20, 100]))
op("nn_softmax_inner_axis", lambda x: (nn.softmax(x, 1), nn.log_softmax(x, 0)), (3, 4, 5))
op("nn_softmax_large", lambda x: (nn.softmax(x), nn.log_softmax(x)), between(995, 1000, 2, 6))
op(
    "nn_activation_gradients",
    lambda y, dy: (raw.SigmoidGrad(y=y, dy=dy), raw.TanhGrad(y=y, dy=dy)),
    between(0, 1, 2, 5),
    (2, 5),
)
op("nn_cross_entropy", lambda x, y: nn.sigmoid_cross_entropy_with_logits(y, x), (3, 5), between(0, 1, 3, 5))
op("nn_softmax_cross_entropy", lambda x, y: nn.softmax_cross_entropy_with_logits(nn.softmax(y), x), (3, 5), (3, 5))


def resizing(resize, flags):
    return lambda x: resize(images=x, size=[12, 3], **flags)


# Images and detection.
for label, flags in {
    "legacy": {},
    "align_corners": {"align_corners": True},
    "half_pixel": {"half_pixel_centers": True},
}.items():
    for kind, resize in {"bilinear": raw.ResizeBilinear, "nearest": raw.ResizeNearestNeighbor}.items():
        op(
            f"nn_resize_{kind}_{label}",
            resizing(resize, flags),
            (1, 5, 7, 2),
        )
op("nn_resize_uint8", lambda x: image.resize(x, [6, 7]), ints(0, 256, 1, 4, 5, 3, dtype=np.uint8))
op("nn_upsample_by_repeat", lambda x: tf.repeat(tf.repeat(x, 2, 1), 3, 2), (1, 3, 2, 4))
op(
    "nn_nms_v4",
    lambda b, s: raw.NonMaxSuppressionV4(
        boxes=b, scores=s, max_output_size=10, iou_threshold=0.4, score_threshold=0.2, pad_to_max_output_size=True
    ),
    boxes(12),
    between(0, 1, 12),
)
op(
    "nn_nms_v5_soft",
    lambda b, s: raw.NonMaxSuppressionV5(
        boxes=b,
        scores=s,
        max_output_size=10,
        iou_threshold=1.0,
        score_threshold=0.2,
        soft_nms_sigma=0.5,
        pad_to_max_output_size=True,
    ),
    boxes(12),
    between(0, 1, 12),
)
op("nn_nms_v3", lambda b, s: image.non_max_suppression(b, s, 10, 0.4), boxes(12), between(0, 1, 12))
