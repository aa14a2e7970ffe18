"""Elementwise arithmetic, reductions and matrix products."""

import numpy as np
import tensorflow as tf

from suites.kit import between, ints
from suites.ops.rows import (
    CUBE,
    INF,
    NAN,
    WIDE,
    M,
    bools,
    compiled,
    complexes,
    f32,
    i32,
    linalg,
    longs,
    nn,
    op,
    positive,
    raw,
    w,
)

# Elementwise arithmetic.
op("math_add", lambda x, y: x + y, (2, 3, 4), (3, 1))
op("math_sub_from_constant", lambda x: (w(8) - x, x - w(8)), M)
op("math_mul", lambda x, y: x * y, (4, 1, 5), (3, 1))
op("math_div", lambda x, y: (x / y, 2 / y, x / 3), M, positive(8))
op("math_add_n", lambda x, y, z: tf.add_n([x, y, z, x]), M, M, M)
op(
    "math_old_op_versions",
    lambda x, y: (
        raw.Add(x=x, y=y),
        raw.BatchMatMul(x=x, y=y, adj_y=True),
        raw.MatrixDiag(diagonal=x),
        raw.MatrixSetDiag(input=x, diagonal=y[..., 0]),
    ),
    (2, 3, 3),
    (2, 3, 3),
)
op("math_min_max", lambda x, y: (tf.maximum(x, y), tf.minimum(x, y)), M, (8,))
op("math_squared_difference", lambda x, y: tf.math.squared_difference(x, y), M, (3, 1))
op("math_pow", lambda x, y: (x**y, y**2, y**3, x**0.5, x**-1), positive(*M), M)
op("math_scalars", lambda x, y: (x * y + 1, tf.maximum(x, y), tf.reduce_sum(x), x < y), (), ())
op("math_empty", lambda x, y: (tf.reduce_sum(x + y, 0), tf.reduce_prod(x)), (0, 3), (3,))
op("math_neutral_operand_broadcasts", lambda x: (x + tf.zeros([2, 3]), x * tf.ones([1, 1, 3])), (3,))
op(
    "math_broadcast_rank5",
    lambda x, y: (x + y, x - y, x * y, x / y, tf.maximum(x, y)),
    (2, 1, 3, 1, 2),
    positive(3, 1, 4, 2),
)
op("math_broadcast_rank7", lambda x, y: (x + y, x * y, tf.minimum(x, y)), (2, 2, 1, 1, 2, 3, 2), (3, 2, 2, 1, 1))
op(
    "math_broadcast_rank6_rare_ops",
    lambda x, y: (y**x, x > y, x // y, tf.math.squared_difference(x, y)),
    (2, 1, 1, 2, 2, 1),
    positive(2, 3, 2, 2, 3),
)
op(
    "math_int32",
    lambda x, y: (x + y, x - y, x * y, -x, tf.abs(x), tf.maximum(x, y), tf.sign(x), tf.square(x)),
    ints(-99, 99, *M),
    ints(-99, 99, 8),
)
op("math_int32_relu", lambda x, y: nn.relu(x + y), ints(-9, 9, *M), ints(-9, 9, 8))
op("math_int32_pow", lambda x, y: x**y, ints(-4, 5, *M), ints(0, 5, 8))
op(
    "math_int64",
    lambda x, y: (x + y, x - y, x * y, -x, tf.minimum(x, y), x < y),
    longs(-(2**40), 2**40, *M),
    longs(-99, 99, 8),
)
op(
    "math_floor_div_mod_int",
    lambda x, y: (x // y, x % y),
    i32([7, -7, 7, -7, 6, -6, 0]),
    i32([2, 2, -2, -2, -3, 3, -5]),
)
op(
    "math_floor_div_mod_float",
    lambda x, y: (x // y, x % y),
    f32([7.5, -7.5, 7.5, -7.5, 6, 0]),
    f32([2, 2, -2, -2, -3, 5]),
)
op("math_floor_mod_int64", lambda x: x % -7, longs(-(2**40), 2**40, 8))
op("math_truncating_div", lambda x, y: raw.Div(x=x, y=y), i32([7, -7, 7, -7]), i32([2, 2, -2, -2]))
op(
    "math_divide_no_nan",
    lambda x, y: (tf.math.divide_no_nan(x, y), tf.math.multiply_no_nan(x, y)),
    f32([1, 0, -3, INF]),
    f32([0, 0, 2, 0]),
)
op(
    "math_xlogy",
    lambda x, y: (tf.math.xlogy(x, y), tf.math.xdivy(x, y), tf.math.xlog1py(x, y)),
    f32([0, 2, -3]),
    f32([0, 3, 0.5]),
)
op("math_abs_neg", lambda x: (tf.abs(x), -x), M)
op("math_exp", lambda x: tf.exp(x), between(-2, 2, *M))
op("math_expm1", lambda x: tf.math.expm1(x), M)
op("math_rsqrt", lambda x: tf.math.rsqrt(x), positive(*M))
op(
    "math_log_sqrt",
    lambda x: (tf.math.log(x), tf.math.log1p(x), tf.sqrt(x), tf.math.reciprocal(x), tf.square(x)),
    positive(*M),
)
op("math_sin_cos", lambda x: (tf.sin(x), tf.cos(x)), WIDE)
op("math_atan2", lambda y, x: tf.atan2(y, x), f32([1, 1, -1, -1, 0, 0, 2]), f32([2, -2, 2, -2, 1, -1, 0]))
op(
    "math_rounding",
    lambda x: (tf.round(x), tf.floor(x), tf.math.ceil(x), tf.sign(x)),
    f32([-2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 2.6, -3.2]),
)
op("math_rint", lambda x: tf.math.rint(x), f32([-1.5, -0.5, 0.5, 1.5, 2.5, 2.6]))
op(
    "math_non_finite",
    lambda x: (tf.math.is_nan(x), tf.math.is_finite(x), tf.math.is_inf(x)),
    f32([1, NAN, INF, -INF, 0]),
)
op("math_infinity_passes_through", lambda x, y: (x + y, x * y), f32([1, INF, -INF]), f32([2, 3, 4]))
op(
    "math_clip",
    lambda x, top: (tf.clip_by_value(x, 0, 1), tf.clip_by_value(x, -0.5, top), tf.clip_by_norm(x, 1.0, 1)),
    M,
    positive(8),
)
op("math_compare", lambda x, y: (x < y, x <= y, x > y, x >= y, x == y, x != y), ints(0, 3, *M), ints(0, 3, 8))
op(
    "math_compare_nan",
    lambda x, y: (x < y, ~(x < y), ~(x >= y), x == y, x != y),
    f32([1, 2, NAN, 3]),
    f32([1, 3, 0, NAN]),
)
op("math_logical", lambda x, y: (x & y, x | y, ~x, x ^ y, x == y), bools(*M), bools(8))
op(
    "math_bitwise",
    lambda x, y: (tf.bitwise.bitwise_xor(x, y), tf.bitwise.right_shift(x, y)),
    ints(-999, 999, *M),
    ints(0, 8, 8),
)
op(
    "math_cast_from_float",
    lambda x: [tf.cast(x, t) for t in (tf.int32, tf.int64, tf.bool, tf.int16)],
    f32([-2.7, -0.5, 0, 0.5, 2.7]),
)
op(
    "math_cast_round_trip",
    lambda x: (tf.cast(tf.cast(x, tf.int32), tf.float32), tf.cast(tf.cast(x, tf.bool), tf.float32)),
    WIDE,
)
op(
    "math_cast_integers",
    lambda x: [tf.cast(x, t) for t in (tf.uint8, tf.int8, tf.int64, tf.float32, tf.bool)],
    i32([-300, -1, 0, 127, 300]),
)
op("math_cast_half", lambda x: tf.cast(tf.cast(x, tf.float16), tf.float32) - x, M)
op("math_bucketize", lambda x: raw.Bucketize(input=x, boundaries=[-1.0, 0.0, 2.5]), f32([-2, -1, 0, 1, 2.5, 3]))
op("math_complex_parts", lambda z: (tf.math.real(z), tf.math.imag(z), tf.abs(z), z * z), complexes(*M))
op("math_rfft", lambda x: (tf.signal.rfft(x), tf.signal.rfft(x, [4]), tf.signal.rfft(x, [16])), M)
op("math_rfft2d", lambda x: tf.signal.rfft2d(x, [4, 8]), (2, 3, 8))
op("math_stft", lambda x: tf.abs(tf.signal.stft(x, 12, 4, 16)), (2, 40))

# Reductions and scans.
op("math_sum", lambda x: tf.reduce_sum(x, [0, -1], keepdims=True), CUBE)
op("math_mean", lambda x: (tf.reduce_mean(x, -2), tf.reduce_mean(x, [0, 2], keepdims=True)), CUBE)
op("math_reduce_min_max", lambda x: (tf.reduce_max(x, 1), tf.reduce_min(x, -1, keepdims=True)), CUBE)
op(
    "math_reduce_all_or_no_axes",
    lambda x: (tf.reduce_prod(x, 1), tf.reduce_max(x), tf.reduce_sum(x, []), tf.reduce_mean(x, keepdims=True)),
    CUBE,
)
op(
    "math_reduce_integers",
    lambda x, y: (tf.reduce_mean(x, 1), tf.reduce_prod(x, 0), tf.reduce_sum(y, -1), tf.reduce_max(y)),
    ints(-9, 9, *M),
    longs(0, 2**40, *M),
)
op("math_reduce_axis_input", lambda x, axis: tf.reduce_sum(x, axis), CUBE, i32([1]), then=[(CUBE, i32([-1]))])
op(
    "math_any_all",
    lambda x: (tf.reduce_any(x, 0), tf.reduce_all(x, -1, keepdims=True), tf.math.count_nonzero(x, 1)),
    bools(2, 5, 2),
)
op(
    "math_statistics",
    lambda x: (tf.reduce_logsumexp(x, 1), tf.math.reduce_std(x, -1), tf.norm(x, axis=0), nn.l2_loss(x)),
    CUBE,
)
op("math_arg_min_max", lambda x: (tf.argmax(x, 1), tf.argmin(x, -1, tf.int32), tf.argmax(x)), CUBE)
op(
    "math_cumsum",
    lambda x: [tf.cumsum(x, -2, exclusive, reverse) for exclusive in (False, True) for reverse in (False, True)],
    CUBE,
)
op("math_top_k", lambda x: nn.top_k(x, 3), CUBE)
op("math_top_k_ties", lambda x, k: nn.top_k(x, k), i32([[1, 3, 3, 0, 3], [2, 2, 2, 2, 2]]), i32(4))
op("math_approx_top_k", lambda x: compiled(lambda y: tf.math.approx_max_k(y, 2), x), M)
op("math_sort", lambda x: (tf.sort(x, 1), tf.argsort(x, direction="DESCENDING")), CUBE)
op("math_segment_sum", lambda x, ids: tf.math.segment_sum(x, ids), (5, 3), i32([0, 0, 1, 2, 2]))
op(
    "math_unsorted_segment",
    lambda x, ids: [
        getattr(tf.math, f"unsorted_segment_{f}")(x, ids, 3) for f in ("sum", "prod", "max", "min", "mean")
    ],
    (6, 2),
    i32([2, 0, 2, 1, 0, 2]),
)
op(
    "math_unsorted_segment_gaps",
    lambda x, ids: (tf.math.unsorted_segment_sum(x, ids, 4), tf.math.unsorted_segment_prod(x, ids, 4)),
    (2, 2, 3),
    i32([[3, -1], [0, 3]]),
)

# Matrix products.
op("math_matmul", lambda x, y: x @ y, (3, 8), (8, 5))
op(
    "math_matmul_transposed",
    lambda x, y: (tf.matmul(x, y, True, True), tf.matmul(x, w(4, 3), True), tf.matmul(x, w(5, 3), False, True)),
    (4, 3),
    (5, 4),
)
op("math_matmul_constant_left", lambda x: w(5, 3) @ x + w(8), M)
op("math_batch_matmul", lambda x, y: tf.matmul(x, y, adjoint_b=True), (2, 3, 8), (2, 5, 8))
op("math_batch_matmul_broadcast", lambda x, y: tf.matmul(x, y, adjoint_a=True), (2, 1, 2, 4, 3), (3, 1, 4, 5))
op("math_batch_matmul_constant", lambda x: x @ w(3, 5, 2) + w(2), CUBE)
op(
    "math_batch_matmul_int8",
    lambda x, y: tf.matmul(x, y, output_type=tf.int32),
    ints(-99, 99, 2, 3, 4, dtype=np.int8),
    ints(-99, 99, 2, 4, 2, dtype=np.int8),
)
op("math_tensordot", lambda x, y: (tf.tensordot(x, y, [[0, 2], [1, 0]]), linalg.matvec(x, y[:, 0])), CUBE, (5, 3))
op("math_einsum_heads", lambda q, k: tf.einsum("bqhd,bkhd->bhqk", q, k), (2, 3, 2, 4), (2, 5, 2, 4))
op("math_einsum_ellipsis", lambda x: tf.einsum("...c,cde->...ed", x, w(5, 2, 3)), CUBE)
op(
    "math_einsum_outer_dot",
    lambda x, y: (tf.einsum("bi,bj->bij", x, y), tf.einsum("bi,bi->b", x, y), tf.einsum("ij,kj", x, y)),
    M,
    M,
)
op("math_einsum_unary", lambda x: (tf.einsum("ijk->kij", x), tf.einsum("ijk->j", x)), CUBE)
