"""The long tail of `tf.raw_ops`: what inference graphs and small training signatures hold now and then."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2

from suites.kit import between, ints
from suites.ops.rows import (
    CUBE,
    IMAGE,
    INF,
    VOLUME,
    WIDE,
    M,
    boxes,
    compiled,
    complexes,
    dyn,
    f32,
    i32,
    i64,
    image,
    linalg,
    longs,
    nn,
    op,
    positive,
    raw,
    w,
)

math, bitwise, signal, random = tf.math, tf.bitwise, tf.signal, tf.random


def gradients(function):
    """The gradients of a weighted sum of a function's result, by both of its arguments."""

    def differentiate(x, y):
        result = function(x, y)
        found = tf.gradients(tf.reduce_sum(tf.sin(result)), [x, y])
        return [tf.convert_to_tensor(gradient) for gradient in found if gradient is not None]

    return differentiate


# Special functions.
op(
    "raw_gamma",
    lambda x, y: (math.lgamma(x), math.digamma(x), math.lgamma(y), math.digamma(y)),
    positive(*M),
    f32([-3.5, -0.3, 0.01, 30]),
)
op("raw_zeta", lambda x: (math.zeta(x + 1, x), math.polygamma(f32([[0], [1], [3]]), x)), positive(*M))
op(
    "raw_quantiles",
    lambda x, p: (math.erfinv(x), math.ndtri(p)),
    f32([-0.9999, -0.3, 0, 1e-6, 0.6, 1]),
    f32([0, 1e-20, 0.01, 0.5, 0.9]),
)
op("raw_bessel", lambda x: (math.bessel_i0e(x * 3), math.bessel_i1e(x * 3), math.bessel_i0(x), math.bessel_i1(x)), WIDE)
op("raw_near_zero", lambda x: [f(x * 1e-6) for f in (math.expm1, math.log1p, tf.sinh, tf.asinh, tf.atanh, tf.asin)], M)
op(
    "raw_extremes",
    lambda x: [f(x) for f in (math.expm1, math.log1p, tf.sinh, tf.cosh, tf.asinh, tf.atan)],
    f32([-INF, -1, 0, 1e30, INF]),
)

# Integers.
for dtype in (np.int8, np.uint16, np.int32, np.uint32, np.int64):
    span = np.iinfo(dtype)
    op(
        f"raw_bitwise_{dtype.__name__}",
        lambda x, y, n: (
            x & y,
            x | y,
            x ^ y,
            ~x,
            bitwise.left_shift(x, n),
            bitwise.right_shift(x, n),
            raw.PopulationCount(x=x),
        ),
        ints(span.min, span.max, *M, dtype=dtype),
        ints(span.min, span.max, 8, dtype=dtype),
        ints(0, 70, *M, dtype=dtype),
    )
op(
    "raw_int64_division",
    lambda x, y: (x // y, x // -7, raw.Div(x=x, y=y), tf.truncatemod(x, y), abs(x), tf.argmax(x), (x % 9) ** (y % 19)),
    longs(-(2**63) + 1, 2**63, *M),
    longs(1, 2**20, 8),
)

# Complex numbers and spectra.
op(
    "raw_complex_arithmetic",
    lambda z, u: (
        z + u,
        z - u,
        z / u,
        -z,
        math.conj(z),
        math.angle(z),
        tf.exp(z),
        tf.sqrt(z),
        math.log(z),
        tf.matmul(z, u, adjoint_b=True),
        tf.reduce_sum(z, 0),
        tf.transpose(z)[1:],
    ),
    complexes(*M),
    complexes(*M),
)
op(
    "raw_fft",
    lambda z: (
        signal.fft(z),
        signal.ifft(z),
        signal.fft2d(z),
        signal.ifft3d(z),
        signal.irfft2d(z),
        signal.irfft(z, [7]),
    ),
    complexes(2, 3, 8),
)
op("raw_rfft", lambda x: (signal.rfft2d(x), signal.rfft3d(x), signal.dct(x), signal.idct(x)), CUBE)

# Scans, searches and scatters.
op(
    "raw_searches",
    lambda x: (
        math.cumulative_logsumexp(x, 1, reverse=True),
        raw.NthElement(input=x, n=2),
        math.reduce_euclidean_norm(x, 1),
        tf.histogram_fixed_width(x, [-1.0, 1.0], 5),
    ),
    M,
)
dyn("raw_open_scan", lambda x: (math.cumprod(x, 1), tf.roll(x, 2, 1), linalg.band_part(x, 1, 0)), [(2, 5)], [(3, 9)])
op(
    "raw_scatter_extremes",
    lambda x, i, u: (
        tf.tensor_scatter_nd_max(x, i, u),
        tf.tensor_scatter_nd_min(x, i, u),
        tf.tensor_scatter_nd_update(x, i, u),
    ),
    M,
    i64([[2], [0], [2]]),
    M,
)
op(
    "raw_slice_update",
    lambda x, u: raw.TensorStridedSliceUpdate(input=x, begin=[0, 7], end=[3, 0], strides=[2, -3], value=u),
    M,
    (2, 3),
)
op(
    "raw_segments",
    lambda x, i: (
        math.segment_max(x, i),
        math.segment_min(x, i),
        math.segment_mean(x, i),
        math.segment_prod(x, i),
        tf.sparse.segment_sqrt_n(x, [4, 0, 1, 1, 2], i),
    ),
    (5, 3),
    i32([0, 0, 2, 3, 3]),
)
op(
    "raw_counts",
    lambda i, x: (
        math.bincount(i, maxlength=4),
        math.bincount(i, x, axis=-1),
        math.bincount(tf.cast(i, tf.int64), axis=-1, dtype=tf.int64),
        tf.unravel_index(i[0], [2, 3]),
    ),
    ints(0, 6, *M),
    M,
)
op(
    "raw_sets",
    lambda i: (
        *tf.unique_with_counts(i),
        *raw.ListDiff(x=i, y=[1, 9]),
        *tf.dynamic_partition(i, i % 2, 2),
        math.invert_permutation(tf.argsort(i)),
        *raw.UniqueV2(x=tf.reshape(i, [4, 2]), axis=[0]),
    ),
    i32([4, 1, 4, 1, 9, -2, 1, 9]),
)


def sparse_ops(x, table):
    sparse = tf.sparse.from_dense(x)
    ids = sparse.with_values(tf.cast(sparse.values, tf.int64))
    moved = tf.sparse.transpose(tf.sparse.reshape(sparse, [2, -1]))
    return (
        tf.sparse.sparse_dense_matmul(sparse, table),
        tf.sparse.to_dense(moved),
        nn.safe_embedding_lookup_sparse(table, ids),
    )


op("raw_sparse", sparse_ops, f32([[0, 2, 0, 1], [0, 0, 0, 0], [3, 0, 0, 0]]), (4, 2))

# Matrices.
op(
    "raw_bands",
    lambda x, d: (
        linalg.diag_part(x, k=(-2, 1), padding_value=9),
        linalg.diag_part(x, k=2),
        linalg.set_diag(x, d, k=(-1, 1), align="LEFT_RIGHT"),
        linalg.diag(d, k=(0, 2)),
        linalg.diag(d, k=-1, num_rows=6),
        linalg.tensor_diag_part(linalg.tensor_diag(d[0])),
    ),
    CUBE,
    (3, 3, 4),
)
op(
    "raw_elimination",
    lambda a, b: (linalg.inv(a), linalg.solve(a, b, adjoint=True), linalg.det(a), *linalg.slogdet(a)),
    (2, 4, 4),
    (2, 4, 3),
)
op(
    "raw_triangles",
    lambda a, b: linalg.cholesky_solve(linalg.cholesky(a @ linalg.matrix_transpose(a) + tf.eye(4)), b),
    (2, 4, 4),
    (2, 4, 3),
)


def resized(method):
    return lambda x: image.resize(x, [3, 11], method, antialias=True)


# Images.
for method in ("area", "lanczos3", "gaussian", "mitchellcubic", "bilinear", "bicubic"):
    dyn(
        f"raw_resize_{method}",
        resized(method),
        [IMAGE],
        [(1, 9, 5, 3)],
    )
op(
    "raw_resize_legacy",
    lambda x: [
        f(images=x, size=[9, 5], align_corners=align)
        for f in (raw.ResizeBicubic, raw.ResizeArea)
        for align in (False, True)
    ],
    IMAGE,
)
op(
    "raw_crops",
    lambda x, b: (
        image.crop_and_resize(x, b * 1.5 - 0.2, [1, 0, 1], [1, 4], "nearest", 7),
        image.crop_and_resize(x, b * 1.5, [1, 0, 1], [3, 2]),
    ),
    IMAGE,
    boxes(3),
)
op(
    "raw_colors",
    lambda x: (
        image.rgb_to_hsv(x),
        image.hsv_to_rgb(x),
        image.adjust_hue(x, -0.3),
        image.adjust_saturation(x, 1.7),
        image.adjust_contrast(x, 2),
    ),
    between(0, 1, *IMAGE),
)
op(
    "raw_projective",
    lambda x, t: [
        raw.ImageProjectiveTransformV3(
            images=x, transforms=t, output_shape=[9, 6], fill_value=2.0, interpolation=method, fill_mode=mode
        )
        for method in ("NEAREST", "BILINEAR")
        for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
    ],
    IMAGE,
    f32([[1.71, 0.33, -3.13, -0.41, 1.57, -1.23, 0.01, 0.02]]),
)
op(
    "raw_pool_indices",
    lambda x: (
        *nn.max_pool_with_argmax(x, 3, 2, "SAME"),
        nn.max_pool_with_argmax(x, 2, 2, "VALID", include_batch_in_index=True)[1],
    ),
    IMAGE,
)
op(
    "raw_volumes",
    lambda x: (
        tf.extract_volume_patches(x, [1, 2, 2, 3, 1], [1, 2, 1, 2, 1], "SAME"),
        compiled(lambda y: nn.conv3d(y, w(2, 2, 2, 1, 4), [1] * 5, "SAME"), x),
    ),
    VOLUME,
)
op(
    "raw_dilated_deconv",
    lambda x: compiled(lambda y: nn.conv2d_transpose(y, w(3, 2, 4, 3), [2, 7, 8, 4], 1, "SAME", dilations=2), x),
    IMAGE,
)
DEGENERATE = f32([[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 2, 2], [0, 0, 1, 2], [5, 5, 6, 6], [7, 7, 8, 8]])
op(
    "raw_nms_ties",
    lambda b, s: (
        image.non_max_suppression(b, s, 9, 0.5),
        image.non_max_suppression(b, s, 9, 0.0),
        *image.non_max_suppression_with_scores(b, s, 9, 0.3, 0.01, 0.5),
    ),
    DEGENERATE,
    f32([0.9, 0.9, 0.8, 0.7, 0.7, 0.7]),
)
op("raw_nms_overlaps", lambda o, s: image.non_max_suppression_overlaps(o, s, 4, 0.6), between(0, 1, 6, 6), (6,))
op(
    "raw_nms_combined",
    lambda b, s: image.combined_non_max_suppression(tf.reshape(b * 1.2, [2, 6, 1, 4]), s, 3, 12, 0.4, 0.3),
    boxes(12),
    between(0, 1, 2, 6, 3),
)

# Gradients.
op(
    "raw_conv_gradients",
    gradients(lambda x, k: nn.relu(nn.bias_add(nn.conv2d(x, k, 2, "SAME"), k[0, 0, 0]))),
    IMAGE,
    (3, 2, 3, 4),
)
op(
    "raw_depthwise_gradients",
    gradients(lambda x, k: nn.depthwise_conv2d(x, k, [1, 2, 2, 1], "SAME")),
    IMAGE,
    (3, 2, 3, 2),
)
op(
    "raw_pool_gradients",
    gradients(lambda x, y: tf.concat([nn.max_pool2d(x, 3, 2, "SAME"), nn.avg_pool2d(y, 3, 2, "SAME")], -1)),
    IMAGE,
    IMAGE,
)
op(
    "raw_activation_gradients",
    gradients(lambda x, y: nn.elu(x) * nn.selu(y) + nn.softplus(x) + nn.softsign(y) + nn.relu6(x) + nn.leaky_relu(x)),
    M,
    (8,),
)
op("raw_batch_norm_gradients", gradients(lambda x, y: tf.compat.v1.nn.fused_batch_norm(x, y, y)[0]), IMAGE, (3,))
dyn(
    "raw_loss_gradients",
    gradients(lambda x, y: nn.sparse_softmax_cross_entropy_with_logits(tf.argmax(x, 1), x * y)),
    [M, (8,)],
    [(1, 8), (8,)],
)
dyn("raw_broadcast_gradients", gradients(lambda x, y: x * y), [M, M], [(2, 8), (1, 8)])

# Stateless random numbers are TensorFlow's own.
op(
    "raw_stateless",
    lambda seed: (
        random.stateless_uniform(M, seed),
        random.stateless_normal([7], seed),
        random.stateless_uniform([5], seed, -3, 90, tf.int32),
        random.split(seed),
    ),
    i32([7, -3]),
)

# Precision and quantization.
op(
    "raw_half",
    lambda x: tf.nn.softmax(tf.matmul(x, x, transpose_b=True))[1:],
    lambda: between(-1, 1, *M)().astype(np.float16),
    tolerance=4e-3,
)
op(
    "raw_round_trips",
    lambda x: (
        tf.quantization.quantize_and_dequantize_v2(x, 0, 0, num_bits=4),
        raw.QuantizeAndDequantizeV3(input=x, input_min=[-1.0] * 3, input_max=[1.0, 2, 3], num_bits=6, axis=0),
    ),
    M,
)
op(
    "raw_dequantize_modes",
    lambda x: [
        tf.quantization.dequantize(tf.bitcast(x, tf.qint8), -1.1, 2.0, mode)
        for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED")
    ],
    ints(-128, 128, *M, dtype=np.int8),
)

DOT = xla_data_pb2.DotDimensionNumbers(
    lhs_contracting_dimensions=[2], rhs_contracting_dimensions=[2], lhs_batch_dimensions=[1], rhs_batch_dimensions=[1]
)
op(
    "raw_xla",
    lambda x, at: (
        xla.dot_general(x, x, DOT),
        xla.pad(x, 2.0, [1, -1, 0], [0, 2, -1], [1, 0, 2]),
        xla.dynamic_slice(x, at, [2, 2, 2]),
        xla.sort(x),
    ),
    CUBE,
    i32([2, -1, 1]),
)


def speech_features(sound):
    power = raw.AudioSpectrogram(input=sound, window_size=400, stride=160, magnitude_squared=True)
    return power, raw.Mfcc(spectrogram=power, sample_rate=16000)


dyn("raw_speech_features", speech_features, [(800, 2)], [(1000, 2)])
