"""Fake quantization."""

import numpy as np
import tensorflow as tf

from suites.kit import integers, normal
from suites.ops.rows import IMAGE, M, nn, op, positive, w


def fake(x, low, high, **options):
    return tf.quantization.fake_quant_with_min_max_vars(x, float(low), float(high), **options)


def fake_weight(*shape, per_channel=False):
    kernel = 0.5 * normal(*shape)
    if per_channel:
        top = np.abs(kernel).reshape(-1, shape[-1]).max(0)
        return tf.quantization.fake_quant_with_min_max_vars_per_channel(kernel, -top, top, narrow_range=True)
    return fake(kernel, -np.abs(kernel).max(), np.abs(kernel).max(), narrow_range=True)


def qat(name, function, *inputs, tolerance=0.025, **options):
    """Integer kernels may land a step or two away from the simulation, hence the tolerance."""
    op(name, function, *inputs, tolerance=tolerance, **options)


# Fake quantization. On its own it is exact: ranges are nudged so that zero is a level, and values clamp to them.
op("qat_args", lambda x: tf.quantization.fake_quant_with_min_max_args(x, -1.1, 2.3), M)
op("qat_vars_narrow", lambda x: fake(x, -0.7, 1.9, narrow_range=True), M)
op("qat_range_without_zero", lambda x: fake(x, 0.5, 2), positive(*M))
op("qat_4_bits", lambda x: fake(x, -1, 1.5, num_bits=4), M)
op("qat_16_bits", lambda x: fake(x, -1, 1.5, num_bits=16), M)
op(
    "qat_per_channel_activation",
    lambda x: tf.quantization.fake_quant_with_min_max_vars_per_channel(x, [-1.1, -0.5, 0.0], [1.0, 2.0, 0.7]),
    (6, 3),
)
op(
    "qat_quantize_and_dequantize",
    lambda x: tf.quantization.quantize_and_dequantize_v2(x, -1.5, 1.5, range_given=True),
    M,
)
op(
    "qat_dequantize_weights",
    lambda x: x @ tf.quantization.dequantize(tf.constant(integers(0, 256, 8, 2, dtype=np.uint8), tf.quint8), -1.0, 1.5),
    M,
)
qat(
    "qat_conv",
    lambda x: fake(nn.relu6(nn.conv2d(fake(x, -3, 3.1), fake_weight(3, 3, 3, 4), 1, "SAME") + w(4)), 0, 6),
    IMAGE,
)
qat(
    "qat_conv_per_channel",
    lambda x: fake(nn.conv2d(fake(x, -3, 3.1), fake_weight(3, 3, 3, 4, per_channel=True), 2, "SAME") + w(4), -5, 6),
    IMAGE,
)
qat(
    "qat_depthwise",
    lambda x: fake(
        nn.depthwise_conv2d(fake(x, -3, 3.1), fake_weight(3, 3, 3, 2), [1, 1, 1, 1], "SAME") + w(6), -4, 4.1
    ),
    IMAGE,
)
qat("qat_dense", lambda x: fake(nn.relu(fake(x, -3, 3.1) @ fake_weight(8, 6) + w(6)), 0, 3), M)
qat("qat_weights_only", lambda x: x @ fake_weight(8, 6, per_channel=True), M)
qat(
    "qat_ranges_in_variables",
    lambda v, x: tf.quantization.fake_quant_with_min_max_vars(fake(x, -3, 3.1) @ fake_weight(8, 6), *v),
    M,
    state=lambda: [tf.Variable(-2.0), tf.Variable(2.5)],
)
qat(
    "qat_add_concat",
    lambda x, y: fake(tf.concat([fake(fake(x, -2, 2.1) + fake(y, -1, 3), -3, 4), fake(y, -1, 3)], 1), -3, 4),
    M,
    M,
)
qat(
    "qat_pool_reshape",
    lambda x: fake(tf.reshape(nn.max_pool2d(fake(x, -2, 2.1), 2, 2, "VALID"), [2, -1]), -2, 2.1),
    IMAGE,
)
