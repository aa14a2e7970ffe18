//! Matrix products, and the convolutions that are matrix products in disguise.
//!
//! An operation is a list of [`Product`]s (`product`): one for each group, matrix of a batch, or phase of a transposed
//! convolution. Each is cut into blocks whose weights fit in the second-level cache (`blocks`). Those are packed into
//! panels (`pack`), ahead of time or just before use, and multiplied a register tile at a time (`tile`). The input is
//! never copied: a tile reads its rows through pointers (`rows`).
//!
//! Quantized numbers go through the same tiles, but for weights of four bits (`integer`).
//!
//! Every output is its bias plus its terms in order. So no blocking, packing or threading changes a bit of it.

mod blocks;
mod integer;
mod pack;
mod peak;
mod product;
mod rows;
#[cfg(test)]
mod tests;
mod tile;
mod winograd;

use tensmith_lean::{divide, span, volume};

use self::blocks::{Operands, Partition};
pub use self::integer::{
    Bias, Finish, Form, Input, IntegerPacking, IntegerProduct, Integers, Levels, NibbleProduct, Output,
};
pub use self::peak::Factors;
use self::product::Product;
pub use self::winograd::Winograd;
use crate::context::{Shared, split};
use crate::{Axis, Clamp, Context, Isa, Window};

/// The shape of a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    /// The input, and the window over it.
    pub window: Window,
    /// The channels of the output.
    pub filters: usize,
    /// Into how many independent groups the channels of both sides fall.
    pub groups: usize,
    /// The filter's strides, in elements, by output channel, row, column and input channel.
    pub filter_strides: [usize; 4],
}

/// The shape of a batch of products of an input, `rows` by `depth`, with weights, `depth` by `columns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatMul {
    /// The number of products, along two axes so that either operand can repeat along either.
    pub batch: [usize; 2],
    /// The rows of the input and of the output.
    pub rows: usize,
    /// The length of each sum.
    pub depth: usize,
    /// The columns of the weights and of the output.
    pub columns: usize,
    /// The input's strides, in elements, by the batch axes, row and depth.
    pub input_strides: [usize; 4],
    /// The weights' strides, in elements, by the batch axes, depth and column.
    pub weight_strides: [usize; 4],
}

/// An operation that runs as matrix products. Its output is contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gemm {
    /// A convolution. Padding is read as zeros.
    Conv(Conv),
    /// A transposed convolution of one group, undilated. Its axes have another meaning: tap `t` of input `i` adds to
    /// output `i * stride + t - padding`.
    TransposeConv(Conv),
    /// Plain matrix products.
    MatMul(MatMul),
}

/// The weights of a [`Gemm`].
#[derive(Clone, Copy, Debug)]
pub enum Weights<'a> {
    /// Floats at the operation's strides, aligned or not. They are packed a block at a time, on the stack.
    Strided(&'a [u8]),
    /// What [`Gemm::pack`] wrote for this operation and instruction set.
    Packed(Isa, &'a [f32]),
}

/// What happens to each sum before it is stored.
#[derive(Clone, Copy, Debug)]
pub struct Epilogue<'a> {
    /// Added to each column.
    pub bias: Option<&'a [f32]>,
    /// Added elementwise.
    pub residual: Option<&'a [f32]>,
    /// Applied last.
    pub clamp: Clamp,
}

impl Epilogue<'_> {
    /// Nothing.
    pub const NONE: Self = Epilogue { bias: None, residual: None, clamp: Clamp::NONE };
}

impl Gemm {
    /// Runs the operation.
    pub fn run(&self, cx: Context, input: &[f32], weights: Weights, epilogue: Epilogue, output: &mut [f32]) {
        self.check(cx.isa, input, weights, epilogue, output);
        if output.is_empty() {
            return;
        }
        let (output, products) = (Shared(output.as_mut_ptr()), self.product_count());
        let partition = Partition::new(cx, &self.product(0), products, matches!(weights, Weights::Packed(..)));
        let packed_stride = self.packed_stride(cx.isa);
        cx.for_each_task(products * partition.len(), &|task| {
            let (index, piece) = divide(task, partition.len());
            let weights = match weights {
                Weights::Packed(isa, panels) => Weights::Packed(isa, &panels[index * packed_stride..]),
                strided => strided,
            };
            let product = self.product(index);
            let (rows, columns) = partition.piece(piece, &product);
            let operands = Operands { isa: cx.isa, product, input, weights, epilogue, output };
            // SAFETY: The lengths were checked above. Products have disjoint outputs, and so have their pieces.
            unsafe { operands.multiply(rows, columns) };
        });
    }

    /// How many floats the weights take when packed.
    pub fn packed_len(&self, isa: Isa) -> usize {
        self.check_shape();
        volume(&[self.product_count(), self.packed_stride(isa)])
    }

    /// The operation without the sizes that packing ignores. Two that agree in this can share packed weights.
    pub fn packing(&self) -> Gemm {
        match *self {
            Gemm::Conv(conv) => Gemm::Conv(Conv { window: conv.window.without_image(), ..conv }),
            Gemm::TransposeConv(conv @ Conv { window, .. }) => {
                let phases = |axis: Axis| Axis { input: 0, output: axis.output.min(axis.stride), ..axis };
                let window = Window { batch: 0, y: phases(window.y), x: phases(window.x), ..window };
                Gemm::TransposeConv(Conv { window, ..conv })
            }
            Gemm::MatMul(matmul) => Gemm::MatMul(MatMul { rows: 0, input_strides: [0; 4], ..matmul }),
        }
    }

    /// Packs strided weights ahead of time, for repeated runs. It is best if `panels` starts on a cache line.
    pub fn pack(&self, cx: Context, weights: &[u8], panels: &mut [f32]) {
        assert_eq!(panels.len(), self.packed_len(cx.isa), "packed length");
        self.check_strided(weights);
        let (stride, cost, panels) = (self.packed_stride(cx.isa), 2 * panels.len(), Shared(panels.as_mut_ptr()));
        for index in 0..self.product_count() {
            let (product, panel_width) = (self.product(index), cx.isa.widths().panel);
            cx.for_each_range(product.columns.div_ceil(panel_width), cost, &|range| {
                let columns = range.start * panel_width..product.columns.min(range.end * panel_width);
                for columns in split(columns, 16 * panel_width) {
                    // SAFETY: The lengths were checked above, and each range of columns has its own panels.
                    unsafe {
                        let to = panels.get().add(index * stride + columns.start * product.depth());
                        pack::pack(cx.isa, &product, weights, 0..product.depth(), columns, to);
                    }
                }
            });
        }
    }

    fn check(&self, isa: Isa, input: &[f32], weights: Weights, epilogue: Epilogue, output: &[f32]) {
        self.check_shape();
        let output_dims = self.output_dims();
        assert!(input.len() >= self.input_len(), "input length");
        assert_eq!(output.len(), volume(&output_dims), "output length");
        assert!(epilogue.bias.is_none_or(|bias| bias.len() == output_dims[3]), "bias length");
        assert!(epilogue.residual.is_none_or(|residual| residual.len() == output.len()), "residual length");
        match weights {
            Weights::Strided(bytes) => self.check_strided(bytes),
            Weights::Packed(made_for, panels) => {
                assert!(made_for == isa && panels.len() == self.packed_len(isa), "packing")
            }
        }
    }

    fn check_shape(&self) {
        let (Gemm::Conv(conv) | Gemm::TransposeConv(conv)) = self else { return };
        let Conv { window: Window { y, x, channels, .. }, filters, groups, .. } = *conv;
        assert!(y.is_valid() && x.is_valid(), "window");
        assert!(groups > 0 && channels % groups == 0 && filters % groups == 0, "groups");
        let is_plain = groups == 1 && y.dilation == 1 && x.dilation == 1;
        assert!(is_plain || matches!(self, Gemm::Conv(_)), "transposed convolution");
    }

    fn check_strided(&self, weights: &[u8]) {
        let len = match *self {
            Gemm::Conv(conv) | Gemm::TransposeConv(conv) => {
                let Window { y, x, channels, .. } = conv.window;
                span(&[conv.filters, y.taps, x.taps, channels / conv.groups], &conv.filter_strides)
            }
            Gemm::MatMul(MatMul { batch, depth, columns, weight_strides, .. }) => {
                span(&[batch[0], batch[1], depth, columns], &weight_strides)
            }
        };
        assert!(weights.len() / size_of::<f32>() >= len, "weights length");
    }

    /// The elements that the input must have.
    fn input_len(&self) -> usize {
        match *self {
            Gemm::Conv(Conv { window, .. }) | Gemm::TransposeConv(Conv { window, .. }) => {
                volume(&[window.batch, window.y.input, window.x.input, window.channels])
            }
            Gemm::MatMul(MatMul { batch, rows, depth, input_strides, .. }) => {
                span(&[batch[0], batch[1], rows, depth], &input_strides)
            }
        }
    }

    #[inline]
    fn output_dims(&self) -> [usize; 4] {
        match *self {
            Gemm::Conv(Conv { window, filters, .. }) | Gemm::TransposeConv(Conv { window, filters, .. }) => {
                [window.batch, window.y.output, window.x.output, filters]
            }
            Gemm::MatMul(matmul) => [matmul.batch[0], matmul.batch[1], matmul.rows, matmul.columns],
        }
    }

    /// The room that each product has among the packed weights: enough for the deepest.
    fn packed_stride(&self, isa: Isa) -> usize {
        let ((depth, columns), lanes) = (self.deepest(), isa.widths().vector);
        volume(&[volume(&depth), columns.next_multiple_of(lanes)])
    }

    /// The most taps and channels that a product has, and the columns of each.
    #[inline]
    fn deepest(&self) -> ([usize; 3], usize) {
        match *self {
            Gemm::Conv(Conv { window: Window { y, x, channels, .. }, filters, groups, .. }) => {
                ([y.taps, x.taps, channels / groups], filters / groups)
            }
            Gemm::TransposeConv(Conv { window: Window { y, x, channels, .. }, filters, .. }) => {
                ([y.taps.div_ceil(y.stride), x.taps.div_ceil(x.stride), channels], filters)
            }
            Gemm::MatMul(matmul) => ([1, 1, matmul.depth], matmul.columns),
        }
    }

    #[inline]
    fn product_count(&self) -> usize {
        match *self {
            Gemm::Conv(conv) => conv.groups,
            Gemm::TransposeConv(Conv { window: Window { y, x, .. }, .. }) => {
                volume(&[y.stride.min(y.output), x.stride.min(x.output)])
            }
            Gemm::MatMul(matmul) => volume(&matmul.batch),
        }
    }

    #[inline(always)]
    fn product(&self, index: usize) -> Product {
        match self {
            Gemm::Conv(conv) => Product::group(conv, index),
            Gemm::TransposeConv(conv) => {
                let x_phases = conv.window.x.stride.min(conv.window.x.output);
                Product::phase(conv, [index / x_phases, index % x_phases])
            }
            Gemm::MatMul(matmul) => Product::matrix(matmul, index),
        }
    }
}
