"""JAX functions that stand for each family of StableHLO ops, by name: a function and its arguments."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn
from jax.scipy import special

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return np.float32(RANDOM.normal(size=shape))


def ints(low, high, *shape, dtype=np.int32):
    return RANDOM.integers(low, high, shape, dtype)


MATRIX, IMAGES, SEQUENCES = floats(4, 6), floats(2, 7, 8, 4), floats(2, 5, 4)
TABLE, KERNEL, SQUARE = floats(9, 3), floats(3, 3, 4, 6), floats(4, 4)
ODD = np.float32([[np.nan, 1, -np.inf, 0], [2, np.inf, -0.0, np.nan], [3, 3, -1, 0]])
NHWC = ("NHWC", "HWIO", "NHWC")


def convolutions(x):
    conv = lax.conv_general_dilated
    return [
        conv(x, KERNEL, (2, 1), [(1, 0), (-1, 2)], rhs_dilation=(1, 2), dimension_numbers=NHWC),
        conv(x, KERNEL[:, :, :2], (1, 1), "SAME", dimension_numbers=NHWC, feature_group_count=2),
        conv(x.transpose(0, 3, 1, 2), KERNEL.transpose(3, 2, 0, 1), (1, 1), "SAME"),
        conv(x[:, 0], KERNEL[0], (2,), "SAME", dimension_numbers=("NWC", "WIO", "NWC")),
        conv(x[..., None], KERNEL[:, :, :2, None], (1, 2, 1), "VALID", dimension_numbers=("NDHWC", "DHWIO", "NDHWC")),
        *(lax.conv_transpose(x, KERNEL, (2, 3), padding) for padding in ("SAME", "VALID", [(0, 3), (1, 0)])),
    ]


def pools(x):
    window, strides = (1, 3, 2, 1), (1, 2, 2, 1)
    return [
        lax.reduce_window(x, -jnp.inf, lax.max, window, strides, [(0, 0), (1, 1), (1, 0), (0, 0)]),
        lax.reduce_window(x, 0.0, lax.add, window, strides, "SAME") / 6,
        lax.reduce_window(x, jnp.inf, lax.min, (1, 2, 2, 3), (1, 1, 2, 1), "SAME"),
        lax.reduce_window(x, 1.0, lax.mul, window, strides, "VALID", window_dilation=(1, 2, 1, 1)),
        jnp.cumsum(x, 1),
        lax.cummax(x, 2, reverse=True),
    ]


def gradients(x):
    def loss(x, kernel):
        y = lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=NHWC, feature_group_count=2)
        return lax.reduce_window(jnp.tanh(y), -jnp.inf, lax.max, (1, 2, 2, 1), (1, 1, 1, 1), "SAME").sum()

    return list(jax.grad(loss, (0, 1))(x, KERNEL[:, :, :2]))


def gru(x):
    def step(hidden, row):
        gate = nn.sigmoid(row @ SQUARE + hidden)
        hidden = gate * hidden + (1 - gate) * jnp.tanh(row)
        return hidden, hidden

    return list(lax.scan(step, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1), reverse=True))


def activations(x):
    names = "celu elu gelu hard_swish hard_tanh leaky_relu log_sigmoid log_softmax mish relu6 selu silu softplus"
    return [getattr(nn, name)(x * 3) for name in names.split()] + [nn.gelu(x, False), nn.softmax(x, 0), nn.glu(x)]


def special_functions(x):
    unit = jnp.tanh(x)
    exact = [jnp.arcsin(unit), jnp.arctanh(unit), special.erfinv(unit), jnp.cbrt(x), jnp.sinh(x), special.erf(x)]
    return [*exact, special.gammaln(x * x), lax.round(x * 2), jnp.logaddexp(x, unit), lax.reduce_precision(x, 5, 3)]


def bits(a, b):
    shifts = [lax.shift_left(a, b), lax.shift_right_logical(a, b), lax.shift_right_arithmetic(a, b)]
    return [*shifts, a & ~b, a | b, lax.population_count(a), lax.clz(a), a // 7, a % 7, (a % 5) ** 3]


def updates(x, at):
    rows = x[:3]
    changed = [x.at[at].add(rows), x.at[at].max(rows), x.at[at, 1:3].mul(2.0), x.at[at[0], at[1]].set(9.0)]
    return [*changed, x.at[at].apply(jnp.sin), lax.dynamic_update_slice(x, rows[:2, :2], at[:2])]


def halves(x):
    weights = SQUARE.astype(jnp.bfloat16)
    return jnp.dot(x.astype(jnp.bfloat16), weights, preferred_element_type=jnp.float32)


def composite(x):
    return lax.composite(lambda x, gain: jnp.tanh(x) * gain, "mine.squash")(x, gain=2.0)


# Each also converts with its first axis open.
BATCHED = {
    "activations": (activations, MATRIX),
    "attention": (lambda q: nn.dot_product_attention(q, q[:, :, :2], q[:, :, :2], is_causal=True), IMAGES),
    "convolutions": (convolutions, IMAGES),
    "pools": (pools, IMAGES),
    "scan": (gru, SEQUENCES),
    "shapes": (lambda x: [x.reshape(-1, 2), x[1:, ::2], jnp.tile(x, (2, 1)), jnp.pad(x, 1), x.T, x[::-1]], MATRIX),
    "along_the_batch": (lambda x: [x.mean(0), x.argmin(0), jnp.cumsum(x, 0), jnp.arange(x.shape[0]), x @ x.T], MATRIX),
    "lookups": (
        lambda at: [jnp.take(TABLE, at, 0), jnp.asarray(TABLE)[at, 1:], nn.one_hot(at, 5)],
        ints(-12, 12, 4, 3),
    ),
    "sorts": (
        lambda x: [jnp.sort(x), jnp.argsort(-x), *lax.top_k(x, 2), jnp.take_along_axis(x, x.argsort(), 1)],
        MATRIX,
    ),
}

FIXED = {
    "special_functions": (special_functions, MATRIX),
    "gradients": (gradients, IMAGES),
    "bits": (bits, ints(-(2**31), 2**31 - 1, 40), ints(-3, 40, 40)),
    "bytes": (bits, ints(0, 255, 40, dtype=np.uint8), ints(0, 12, 40, dtype=np.uint8)),
    "nans": (lambda x: [jnp.maximum(x, x[::-1]), x.argmax(1), x.argsort(), jnp.isfinite(x), 1 / x[2]], ODD),
    "updates": (updates, MATRIX, np.int32([2, 7, 0])),
    "several_keys": (
        lambda a, b: [*lax.sort((a, b), num_keys=2), jnp.lexsort((a, b))],
        ints(0, 3, 2, 11),
        ints(0, 4, 2, 11),
    ),
    "own_reduction": (lambda a: lax.reduce(a, 0, lax.bitwise_xor, (0, 2)), ints(0, 99, 3, 2, 5)),
    "branches": (
        lambda x, n: [lax.switch(n, [jnp.sin, jnp.cos, jnp.exp], x), lax.cond(n > 3, abs, jnp.tanh, x)],
        MATRIX,
        np.int32(1),
    ),
    "loop": (lambda x: lax.while_loop(lambda x: abs(x).sum() < 500, lambda x: x * 1.5, x), MATRIX),
    "fourier": (lambda x: [abs(jnp.fft.rfft(x)), jnp.fft.irfft2(jnp.fft.rfft2(x) * 1j).real], floats(4, 8)),
    "weights_on_the_left": (lambda x: [SQUARE @ x, jnp.einsum("ij,kl,jm->mlik", SQUARE, x, x)], MATRIX),
    "integer_convolution": (lambda x: lax.conv(x, np.int32(KERNEL.T * 3), (1, 2), "SAME"), ints(-9, 9, 2, 4, 5, 5)),
    "random_bits": (lambda seed: jax.random.uniform(jax.random.wrap_key_data(seed), (5,)), np.uint32([7, 9])),
    "halves": (halves, SEQUENCES),
    "composite": (composite, MATRIX),
}
