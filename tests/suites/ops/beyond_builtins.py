"""Ops that have no built-in of their own in LiteRT."""

import numpy as np
import tensorflow as tf

from suites.kit import between, ints
from suites.ops.rows import (
    CUBE,
    IMAGE,
    VOLUME,
    WIDE,
    M,
    boxes,
    complexes,
    count,
    dyn,
    i32,
    image,
    linalg,
    nn,
    op,
    w,
)


def appended(x, n):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    return count(n, lambda i, a: a.write(i, x * tf.cast(i, tf.float32)), array).stack()


# TensorFlow's own converter refuses these without its Flex runtime, or writes a file that cannot run, yet
# built-ins can express each of them.
UNIT = between(-0.95, 0.95, *M)
op("beyond_erf", lambda x: (tf.math.erf(x), tf.math.erfc(x)), between(-4, 4, 4, 16))
op("beyond_tan", lambda x: tf.tan(x), UNIT)
op("beyond_atan", lambda x: tf.atan(x), WIDE)
op("beyond_asin_acos", lambda x: (tf.asin(x), tf.acos(x)), UNIT)
op("beyond_sinh_cosh", lambda x: (tf.sinh(x), tf.cosh(x)), M)
op("beyond_inverse_hyperbolic", lambda x: (tf.asinh(x * 5), tf.acosh(x + 2), tf.atanh(x)), UNIT)
op("beyond_truncate_mod", lambda x, y: tf.truncatemod(x, y), i32([7, -7, 7, -7]), i32([3, 3, -3, -3]))
op(
    "beyond_max_pool_explicit_padding",
    lambda x: nn.max_pool2d(x, 3, 2, [[0, 0], [1, 1], [2, 0], [0, 0]]),
    between(-4, -1, *IMAGE),
)
op(
    "beyond_max_pool_of_integers",
    lambda x: (nn.max_pool2d(x, [3, 2], 2, "SAME"), nn.max_pool1d(tf.cast(x[0], tf.int64) * 1024, 2, 2, "VALID")),
    i32((np.arange(60) * 37 % 61 - 2**30).reshape(1, 5, 4, 3)),
)
op("beyond_max_pool3d", lambda x: nn.max_pool3d(x, [2, 3, 2], 2, "SAME"), VOLUME)
op("beyond_avg_pool3d", lambda x: nn.avg_pool3d(x, [3, 2, 3], [2, 2, 1], "SAME"), VOLUME)
op("beyond_dilation2d", lambda x: nn.dilation2d(x, w(2, 3, 3), [1, 1, 1, 1], "SAME", "NHWC", [1, 1, 1, 1]), IMAGE)
op(
    "beyond_extract_patches",
    lambda x: image.extract_patches(x, [1, 3, 2, 1], [1, 2, 2, 1], [1, 1, 2, 1], "SAME"),
    IMAGE,
)
op("beyond_crop_and_resize", lambda x, b, i: image.crop_and_resize(x, b, i, [3, 4]), IMAGE, boxes(3), i32([1, 0, 1]))
op("beyond_resize_bicubic", lambda x: image.resize(x, [9, 5], "bicubic"), IMAGE, tolerance=2e-3)
op("beyond_roll", lambda x, shift: tf.roll(x, shift, [1, 2]), CUBE, i32([-1, 7]))
op("beyond_diag_part", lambda x: (linalg.diag_part(x), linalg.trace(x)), CUBE)
op("beyond_cumprod", lambda x: (tf.math.cumprod(x, 1), tf.math.cumprod(x, -1, exclusive=True, reverse=True)), CUBE)
op("beyond_tensor_scatter_sub", lambda x, i, u: tf.tensor_scatter_nd_sub(x, i, u), M, i32([[2], [0], [2]]), M)
op("beyond_searchsorted", lambda x: tf.searchsorted([[-1.0, 0.0, 0.5, 2.0]] * 3, x), M)
op("beyond_cross", lambda x, y: linalg.cross(x, y), (4, 3), (4, 3))
op("beyond_in_top_k", lambda x, i: tf.math.in_top_k(i, x, 3), (6, 8), ints(0, 8, 6))
op("beyond_irfft", lambda z: tf.signal.irfft(z), complexes(2, 5))
op("beyond_stft_any_length", lambda x: tf.abs(tf.signal.stft(x, 12, 4, 12)), (2, 40))
dyn("beyond_array_dynamic_size", appended, [(3,), i32(4)], [(3,), i32(2)])
dyn("beyond_array_dynamic_element", lambda x: tf.map_fn(lambda row: row * 2, x), [(3, 2, 4)], [(3, 5, 4)])
