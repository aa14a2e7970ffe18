"""Shapes, slices, gathers and sizes that change between calls."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2

from suites.kit import ints
from suites.ops.rows import (
    CUBE,
    INF,
    M,
    batch_norm,
    bools,
    dyn,
    f32,
    i32,
    i64,
    image,
    layer_norm,
    linalg,
    longs,
    nn,
    op,
    raw,
    w,
)

WINDOW = xla_data_pb2.GatherDimensionNumbers(offset_dims=[0, 1], start_index_map=[0, 1], index_vector_dim=0)

# Shapes and layout.
op(
    "array_identities",
    lambda x: (x, tf.stop_gradient(x), *tf.identity_n([x, -x]), raw.Snapshot(input=x), raw.PreventGradient(input=x)),
    M,
)
op(
    "array_checks",
    lambda x: tf.ensure_shape(tf.debugging.check_numerics(tf.compat.v1.placeholder_with_default(x, M), "x"), M) + 1,
    M,
)
op("array_constant_output_unused_input", lambda x, y: (w(2, 3) @ w(3, 2), x + 1), M, M)
op("array_shape", lambda x: (tf.shape(x), tf.shape(x, tf.int64), tf.rank(x), tf.size(x), *tf.shape_n([x, x[0]])), CUBE)
op(
    "array_reshape",
    lambda x: (tf.reshape(x, [-1, 6]), tf.reshape(x[:1, :1, :1], []), tf.reshape(x, i64([5, 1, 2, 1, 2, 3]))),
    CUBE,
)
op(
    "array_squeeze_expand",
    lambda x: (tf.squeeze(x), tf.squeeze(x, -2), tf.expand_dims(x, -1), tf.expand_dims(x, -5)),
    (1, 3, 1, 2),
)
op(
    "array_transpose",
    lambda x: (tf.transpose(x), tf.transpose(tf.transpose(x, [1, 2, 0]), [1, 2, 0]), tf.transpose(x, i64([0, 2, 1]))),
    CUBE,
)
op("array_transpose_rank7", lambda x: tf.transpose(x, [6, 0, 4, 2, 5, 1, 3]), (2, 3, 2, 2, 3, 2, 2))
op("array_concat", lambda x, y: (tf.concat([x, y, w(3, 1)], -1), tf.concat([x, x], 0)), M, (3, 2))
op("array_concat_empty", lambda x, y: (tf.concat([y, x, y], 0), tf.concat([tf.reshape(y, [3, 0]), x], 1)), M, (0, 8))
op("array_stack_unstack", lambda x, y: (tf.stack([x, y, x], -2), *tf.unstack(x, axis=-2), tf.stack([y], 2)), M, M)
op("array_split", lambda x: (*tf.split(x, 2, -2), *tf.split(x, [1, -1, 2], 2)), CUBE)
op("array_split_empty_part", lambda x: tf.concat(tf.split(x, [3, 0, 5], 1)[::-1], 1), M)
op("array_tile", lambda x: (tf.tile(x, [2, 1, 3]), tf.tile(x, i64([1, 2, 1]))), (2, 3, 1))
op(
    "array_broadcast_to",
    lambda x, y: (tf.broadcast_to(x, [2, 3, 4]), tf.broadcast_to(y, [2, 1, 2, 2, 3, 2])),
    (3, 1),
    ints(0, 9, 3, 1),
)
op("array_broadcast_args", lambda x, y: tf.broadcast_dynamic_shape(x, y), i32([2, 1, 4]), i32([3, 1]))
op(
    "array_broadcast_gradient_args",
    lambda x: tf.reduce_sum(x, raw.BroadcastGradientArgs(s0=tf.shape(x), s1=[4, 1]).r1),
    CUBE,
)
op("array_reverse", lambda x: (tf.reverse(x, [-1]), tf.reverse(x, [0, 1])), CUBE)
op("array_reverse_axes_apart", lambda x: tf.reverse(x, [0, 2]), CUBE)
op(
    "array_reverse_sequence",
    lambda x, n: tf.reverse_sequence(x, n, seq_axis=0, batch_axis=1),
    (5, 4, 2),
    i32([5, 0, 1, 3]),
)
op(
    "array_pad",
    lambda x: (tf.pad(x, [[1, 0], [0, 0], [2, 3]]), tf.pad(x, i64([[0, 1], [1, 1], [0, 0]]), constant_values=-2.5)),
    CUBE,
)
op(
    "array_pad_rank5",
    lambda x, value: tf.pad(x, [[0, 1], [1, 0], [0, 0], [2, 0], [0, 1]], constant_values=value),
    ints(0, 9, 1, 2, 2, 1, 2),
    i32(-7),
)
op("array_mirror_pad", lambda x: (tf.pad(x, [[2, 1], [0, 3]], "REFLECT"), tf.pad(x, [[3, 1], [2, 0]], "SYMMETRIC")), M)
op("array_space_depth", lambda x: (nn.space_to_depth(x, 2), nn.depth_to_space(x, 3)), (1, 2, 4, 18))
op(
    "array_space_batch",
    lambda x: (tf.space_to_batch(x, [2, 3], [[1, 0], [0, 2]]), tf.batch_to_space(x, [2, 2], [[0, 1], [2, 1]])),
    (4, 3, 4, 2),
)
op(
    "array_space_batch_rank3",
    lambda x: (tf.space_to_batch(x, [3], [[1, 1]]), tf.batch_to_space(x, [3], [[2, 0]])),
    CUBE,
)
op(
    "array_bitcast",
    lambda x, y: (tf.bitcast(x, tf.int32), tf.bitcast(x, tf.uint8), tf.bitcast(y, tf.int32)),
    M,
    ints(0, 256, 3, 4, dtype=np.uint8),
)
for label, values in {
    "bool": bools(3, 4),
    "int64": longs(0, 2**40, 3, 4),
    "uint8": ints(0, 256, 3, 4, dtype=np.uint8),
}.items():
    op(
        f"array_moves_{label}",
        lambda x: (
            tf.transpose(x),
            tf.concat([x, x], 1),
            x[1:, ::-2],
            tf.gather(x, [2, 0]),
            tf.tile(x, [2, 1]),
            tf.stack([x, x]),
        ),
        values,
    )

# Slicing.
op(
    "array_slice",
    lambda x, at: (tf.slice(x, [1, 0, 2], [-1, 2, -1]), tf.slice(x, at, [2, -1, 1])),
    CUBE,
    i32([1, 2, 3]),
)
op("array_strided_backwards", lambda x: (x[::-1], x[:, 3:0:-2], x[-1:-4:-1, :, -2::-3]), CUBE)
op("array_strided_out_of_range", lambda x: (x[-99:99, 1:99:2], x[:, 99:-99:-1], tf.concat([x[:, 3:1], x], 1)), CUBE)
op("array_strided_shrink", lambda x: (x[-1], x[:, -2, 1:], x[2, -1, 0]), CUBE)
op(
    "array_strided_ellipsis_new_axis",
    lambda x: (x[..., 1], x[None, ..., None, ::2], x[1, None, ..., -1], x[:, :, :, ..., None]),
    CUBE,
)
op(
    "array_strided_raw_masks",
    lambda x: tf.strided_slice(x, [2, 1, 3], [1, 2, 0], [1, 1, -1], begin_mask=1, end_mask=5, shrink_axis_mask=2),
    CUBE,
)
op("array_strided_rank6", lambda x: x[:, 1:, ::2, 0, ::-1, :2], (2, 3, 3, 2, 2, 3))
op("array_strided_index_input", lambda x, i: (x[i], x[:, i:], x[..., :i]), CUBE, i32(1), then=[(CUBE, i32(-1))])
op("array_strided_int64_index", lambda x, i: x[i], CUBE, i64(2))
op(
    "array_strided_end_past_int32",
    lambda x, i: tf.strided_slice(x, i64([0, 1]), tf.stack([i, 2**63 - 1])),
    CUBE,
    i64(2),
)

# Gathering, scattering and selecting.
op(
    "array_gather",
    lambda x, i: (tf.gather(x, i), tf.gather(x, i, axis=-1), tf.gather(x, 2, axis=1), raw.Gather(params=x, indices=i)),
    CUBE,
    ints(0, 3, 2, 2),
)
op(
    "array_gather_batch_dims",
    lambda x, i: (
        tf.gather(x, i, batch_dims=1),
        tf.gather(x, i, axis=2, batch_dims=1),
        tf.gather(x, i, axis=2, batch_dims=-1),
    ),
    CUBE,
    longs(0, 4, 3, 4, 2),
)
op(
    "array_gather_constant_indices",
    lambda x: (tf.gather(x, [0, 1, 2]), tf.gather(x, [1, 2], axis=1), tf.gather(x, [0, 2, 1])),
    CUBE,
)
op(
    "array_gather_nd",
    lambda x, i: (tf.gather_nd(x, i), tf.gather_nd(x, [2, 1, 0]), tf.gather_nd(x, i, batch_dims=1)),
    CUBE,
    ints(0, 3, 3, 2, 2),
)
op("array_scatter_nd_duplicates", lambda i, x: tf.scatter_nd(i, x, [4, 8]), i32([[3], [0], [3]]), M)
op(
    "array_tensor_scatter_update",
    lambda x, i, u: tf.tensor_scatter_nd_update(x, i, u),
    CUBE,
    i32([[0, 1], [2, 3]]),
    (2, 5),
)
op(
    "array_tensor_scatter_update_infinite",
    lambda x, i, u: tf.tensor_scatter_nd_update(x, i, u),
    f32([-INF, 1, -INF, 2]),
    i32([[0], [3]]),
    (2,),
)
op("array_tensor_scatter_add", lambda x, i, u: tf.tensor_scatter_nd_add(x, i, u), M, i32([[2], [0], [2]]), M)
op("array_dynamic_update_slice", lambda x, u, at: xla.dynamic_update_slice(x, u, at), M, (2, 3), i32([1, 4]))
op("array_xla_gather", lambda x, at: xla.gather(x, at, WINDOW, [2, 3]), M, i32([1, 4]))
op(
    "array_sparse_to_dense",
    lambda i, v: raw.SparseToDense(sparse_indices=i, output_shape=[3, 4], sparse_values=v, default_value=-1.0),
    i32([[0, 1], [1, 3], [2, 0]]),
    (3,),
)
op(
    "array_one_hot",
    lambda i: (tf.one_hot(i, 4), tf.one_hot(i, 3, 5, -2, axis=0), tf.one_hot(i, 4, 0.9, 0.1, axis=1)),
    i32([[0, 3, -1], [2, 7, 1]]),
)
op("array_select_broadcast", lambda c, x, y: (tf.where(c, x, y), tf.where(c, x, 0.0)), bools(3, 1, 5), CUBE, (4, 1))
op("array_select_rows", lambda c, x, y: tf.compat.v1.where(c, x, y), np.array([True, False, True]), (3, 3), (3, 3))
op("array_select_hides_nan", lambda x: tf.where(x > 0, tf.math.log(x), x), M)
op(
    "array_where",
    lambda x: (tf.where(x > 0), tf.shape(tf.where(x > 99)), tf.boolean_mask(x, x[:, 0] > x[:, 1])),
    (6, 3),
)
op("array_unique", lambda x: (*tf.unique(x), tf.unique(x, tf.int64).idx), i32([4, 1, 4, 9, -2, 1, 9]))
op("array_range", lambda a, b: (tf.range(a, b, -3), tf.range(tf.cast(b, tf.float32), 2.0, 0.75)), i32(8), i32(-3))
op("array_fill", lambda size, x: (tf.fill(size, x), tf.zeros_like(size), tf.ones_like(x)), i32([2, 3]), ())
op("array_sequence_mask", lambda n: (tf.sequence_mask(n, 5), tf.sequence_mask(n, dtype=tf.float32)), i32([0, 3, 2]))
op("array_diag", lambda x, d: (linalg.diag(d), linalg.set_diag(x, d), x + tf.eye(4, 5)), CUBE, (3, 4))
op("array_band_part", lambda x: (linalg.band_part(x, -1, 0), linalg.band_part(x, 1, 2)), CUBE)
op("array_meshgrid", lambda x, y: tf.meshgrid(x, y), (3,), (4,))
op("array_dynamic_stitch", lambda x, y: tf.dynamic_stitch([[0, 3], [2, 1, 4]], [x, y]), (2, 3), (3, 3))


# Dynamic sizes: one file serves each shape, so no size may be frozen at conversion.


BATCHES, SIZES, LENGTHS = (
    ([(2, 5, 6, 3)], [(1, 5, 6, 3)], [(3, 5, 6, 3)]),
    ([(1, 7, 8, 3)], [(1, 10, 5, 3)]),
    ([(2, 3, 4)], [(3, 6, 4)], [(1, 1, 4)]),
)
dyn(
    "dyn_batch_classifier",
    lambda x: nn.softmax(
        tf.reshape(nn.max_pool2d(nn.conv2d(x, w(3, 3, 3, 2), 1, "SAME"), 2, 2, "VALID"), [tf.shape(x)[0], -1])
        @ w(12, 4)
    ),
    *BATCHES,
)
dyn(
    "dyn_batch_deconv",
    lambda x: nn.conv2d_transpose(x, w(3, 3, 2, 3), [tf.shape(x)[0], 10, 12, 2], 2, "SAME") + w(2),
    *BATCHES,
)
dyn("dyn_batch_norm", lambda x: batch_norm(x, 3, is_training=False), *BATCHES)
dyn("dyn_batch_class_token", lambda x: tf.concat([tf.tile(w(1, 1, 6, 3), [tf.shape(x)[0], 1, 1, 1]), x], 1), *BATCHES)
dyn("dyn_spatial_conv_same_stride", lambda x: nn.relu(nn.conv2d(x, w(3, 3, 3, 4), 2, "SAME") + w(4)), *SIZES)
dyn(
    "dyn_spatial_depthwise_pool",
    lambda x: nn.avg_pool2d(nn.depthwise_conv2d(x, w(3, 3, 3, 2), [1, 2, 2, 1], "SAME"), 3, 2, "SAME"),
    *SIZES,
)
dyn("dyn_spatial_atrous", lambda x: nn.atrous_conv2d(x, w(3, 3, 3, 2), 2, "SAME"), *SIZES)
dyn("dyn_spatial_resize", lambda x: (image.resize(x, tf.shape(x)[1:3] * 2), image.resize(x, [3, 3], "nearest")), *SIZES)
dyn(
    "dyn_spatial_squeeze_excite",
    lambda x: x * tf.sigmoid(nn.conv2d(tf.reduce_mean(x, [1, 2], True), w(1, 1, 3, 3), 1, "SAME")),
    *SIZES,
)
dyn(
    "dyn_spatial_pad_to_multiple",
    lambda x: nn.space_to_depth(tf.pad(x, [[0, 0], [0, -tf.shape(x)[1] % 4], [0, -tf.shape(x)[2] % 4], [0, 0]]), 4),
    *SIZES,
)
dyn("dyn_dense", lambda x: (x @ w(4, 5) + w(5), tf.tensordot(x, w(4, 2), 1)), *LENGTHS)
dyn(
    "dyn_einsum",
    lambda x: tf.einsum(
        "bqhd,bkhd->bhqk", tf.einsum("btc,chd->bthd", x, w(4, 2, 3)), tf.einsum("btc,chd->bthd", x, w(4, 2, 3))
    ),
    *LENGTHS,
)
dyn(
    "dyn_causal_attention",
    lambda x: (
        nn.softmax(
            tf.where(
                tf.range(tf.shape(x)[1])[:, None] >= tf.range(tf.shape(x)[1]), tf.matmul(x, x, transpose_b=True), -1e9
            )
        )
        @ x
    ),
    *LENGTHS,
)
dyn("dyn_layer_norm", layer_norm, *LENGTHS)
dyn("dyn_position_table", lambda x: x + w(8, 4)[: tf.shape(x)[1]], *LENGTHS)
dyn(
    "dyn_shape_arithmetic",
    lambda x: (
        tf.shape(x),
        tf.size(x),
        tf.reshape(x, [tf.reduce_prod(tf.shape(x)[:2]), 2, 2]),
        x / tf.cast(tf.shape(x)[1], tf.float32),
    ),
    *LENGTHS,
)
dyn("dyn_slices", lambda x: (x[:, -1], x[:, ::-1], x[..., 1:3], *tf.split(x, 2, -1)), *LENGTHS)
dyn("dyn_slice_new_axis", lambda x: x[..., None, 1:3], *LENGTHS)
dyn(
    "dyn_like",
    lambda x: (tf.zeros_like(x), tf.ones_like(x), tf.broadcast_to(w(4), tf.shape(x)), tf.eye(tf.shape(x)[1])),
    *LENGTHS,
)
dyn("dyn_broadcast_either_way", lambda x, y: (x * y, tf.where(x > y, x, y)), [(1, 3), (4, 3)], [(2, 3), (1, 3)])
dyn(
    "dyn_gather",
    lambda x, i: (tf.gather(x, i, batch_dims=1), tf.gather(w(9, 2), i)),
    [(2, 5, 3), ints(0, 4, 2, 3)],
    [(3, 4, 3), ints(0, 4, 3, 1)],
)
dyn("dyn_reshape_input", lambda x, shape: tf.reshape(x, shape), [M, i32([4, 6])], [M, i32([-1, 2])])
dyn(
    "dyn_filter_then_top_k",
    lambda x: nn.top_k(x[x > 0], tf.minimum(3, tf.size(x[x > 0]))),
    [f32([1, -1, 3, 2, 5])],
    [f32([-1, 4, -2])],
)
dyn("dyn_empty_batch", lambda x: tf.concat([tf.abs(x), w(1, 3)], 0), [(2, 3)], [(0, 3)], [(1, 3)])
