//! The kernels that compute on quantized tensors, and what each asks of their scales.

/// How a target runs an op on quantized tensors, in place of each of its `float32` ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntegerKernel {
    /// How the scales of its tensors are tied.
    pub scaling: Scaling,
    /// Whether it takes `int16` as well as `int8`.
    pub takes_int16: bool,
    /// The most axes that a tensor may have, where that is fewer than for floats.
    pub max_rank: usize,
    /// Whether it adds many elements up in 32 bits.
    pub sums_in_32_bits: bool,
}

/// How the scales of an op's tensors are tied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scaling {
    /// Not at all: it looks its results up in a table.
    Free,
    /// Its result's scale is not far below its operands', since it rescales them in fixed point.
    Rescales,
    /// Its result's scale is not far below the product of its operands'.
    Multiplies,
    /// All are the same, and it only picks among its operands' elements, so it rounds nothing.
    Moves,
    /// All are the same, and it rounds.
    Averages,
    /// Its result always spans this range.
    Fixed(f32, f32),
    /// It casts whole numbers, so its result's scale is 1.
    Counts,
    /// It multiplies an input by its second operand, the weights, and adds a bias.
    #[allow(missing_docs)]
    Product { input: usize, bias: usize, output_axis: usize },
    /// It is a fused LSTM.
    Recurrent,
}

impl IntegerKernel {
    /// One for `int8` and `int16`.
    pub const fn both(scaling: Scaling) -> Self {
        Self { scaling, takes_int16: true, max_rank: usize::MAX, sums_in_32_bits: false }
    }

    pub(crate) const fn int8(scaling: Scaling) -> Self {
        Self { takes_int16: false, ..Self::both(scaling) }
    }

    const fn summing(self) -> Self {
        Self { sums_in_32_bits: true, ..self }
    }

    const fn up_to(self, max_rank: usize) -> Self {
        Self { max_rank, ..self }
    }
}

pub(crate) const LITERT: &[(&str, IntegerKernel)] = {
    use Scaling::*;
    const fn both(scaling: Scaling) -> IntegerKernel {
        IntegerKernel::both(scaling)
    }
    const fn int8(scaling: Scaling) -> IntegerKernel {
        IntegerKernel::int8(scaling)
    }
    &[
        ("conv_2d fully_connected", both(Product { input: 0, bias: 2, output_axis: 0 })),
        ("depthwise_conv_2d", both(Product { input: 0, bias: 2, output_axis: 3 })),
        ("transpose_conv", both(Product { input: 2, bias: 3, output_axis: 0 })),
        ("lstm unidirectional_sequence_lstm", int8(Recurrent)),
        ("batch_matmul mul", both(Multiplies)),
        ("prelu", int8(Multiplies).up_to(4)),
        ("abs add leaky_relu relu relu6 sub", both(Rescales)),
        ("mean sum", both(Rescales).summing()),
        ("cast", both(Counts)),
        ("relu_0_to_1 relu_n1_to_1", int8(Rescales)),
        ("exp gelu log", both(Free)),
        ("rsqrt sqrt", both(Free).up_to(5)),
        ("elu", int8(Free)),
        ("logistic softmax", both(Fixed(0.0, 1.0))),
        ("tanh", both(Fixed(-1.0, 1.0))),
        ("l2_normalization", int8(Fixed(-1.0, 1.0))),
        ("log_softmax", int8(Fixed(-15.9375, 0.0625))),
        ("average_pool_2d", both(Averages).summing()),
        // The `int16` kernel finds its pixels with ten bits, and drifts off them along a wide image.
        ("resize_bilinear", int8(Averages)),
        ("max_pool_2d maximum minimum reduce_max reduce_min topk_v2", both(Moves)),
        ("broadcast_to expand_dims fill reshape reverse_v2 shape squeeze transpose", both(Moves)),
        ("concatenation pack split split_v unpack", both(Moves)),
        ("dynamic_update_slice gather gather_nd select select_v2 slice strided_slice", both(Moves)),
        ("batch_to_space_nd mirror_pad pad padv2 resize_nearest_neighbor space_to_batch_nd", both(Moves)),
        ("arg_max arg_min depth_to_space space_to_depth tile", int8(Moves)),
    ]
};
