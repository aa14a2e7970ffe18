//! Convolutions and pooling along one, two or three axes, with filters as TensorFlow and Keras keep them.
//!
//! Core has no windows of one axis, so a sequence is taken as an image of one row.

use tensmith_ir::{OpResult, OpView, Value, op_error};

use super::Term;
use crate::*;

/// How a window moves over a batch that has its channels last. Each list has an entry for each spatial axis.
#[allow(missing_docs)]
pub struct Sweep {
    pub stride: Vec<i32>,
    pub dilation: Vec<i32>,
    pub padding: Padding,
}

impl Sweep {
    /// One that takes every place along `rank` axes.
    pub fn dense(rank: usize, padding: Padding) -> Self {
        Self { stride: vec![1; rank], dilation: vec![1; rank], padding }
    }

    /// The number of spatial axes.
    pub fn rank(&self) -> usize {
        self.stride.len()
    }

    /// Convolves with a filter of `[spatial axes..., inputs, outputs]`.
    pub fn convolve<'f>(&self, input: Term<'f>, filter: Term<'f>, bias: Option<Term<'f>>) -> Term<'f> {
        let (bias, padding, activation) = (bias.map(|bias| bias.value), self.padding, Activation::None);
        if self.rank() == 3 {
            let (stride, dilation, filter) = (widened(&self.stride), widened(&self.dilation), filter.value);
            return input.graph.emit(Conv3D {
                input: input.value,
                filter,
                bias,
                stride,
                dilation,
                padding,
                activation,
            });
        }
        let (stride, dilation) = (widened(&self.stride), widened(&self.dilation));
        let filter = self.planar(filter).move_axis(-1, 0).value;
        self.on_images(input, |input| Conv2D { input, filter, bias, stride, dilation, padding, activation })
    }

    /// Convolves each channel of sequences or images with a filter of `[spatial axes..., channels, multiplier]`.
    pub fn convolve_each_channel<'f>(
        &self,
        input: Term<'f>,
        filter: Term<'f>,
        bias: Option<Term<'f>>,
    ) -> OpResult<Term<'f>> {
        let multiplier = filter.size(-1).known_int().ok_or_else(|| op_error!("its depth multiplier is open"))? as i32;
        let (bias, padding, activation) = (bias.map(|bias| bias.value), self.padding, Activation::None);
        let (stride, dilation) = (widened(&self.stride), widened(&self.dilation));
        let filter = self.planar(filter).merge(2..4).expand(0).value;
        let convolution =
            |input| DepthwiseConv2D { input, filter, bias, stride, dilation, padding, multiplier, activation };
        Ok(self.on_images(input, convolution))
    }

    /// The transpose of the convolution with `filter` that takes a tensor of `sizes` to one like `input`.
    pub fn convolve_transposed<'f>(
        &self,
        input: Term<'f>,
        mut filter: Term<'f>,
        bias: Option<Term<'f>>,
        sizes: &[Term<'f>],
    ) -> Term<'f> {
        // LiteRT's op for images cannot dilate, so the filter gets the gaps.
        for (axis, &dilation) in self.dilation.iter().enumerate() {
            filter = filter.spread(axis, i64::from(dilation) - 1, 0.0);
        }
        let (graph, mut sizes) = (input.graph, sizes.to_vec());
        if self.rank() == 1 {
            sizes.insert(1, graph.int(1));
        }
        let output_shape = graph.vector(&sizes).value;
        let (bias, padding, activation) = (bias.map(|bias| bias.value), self.padding, Activation::None);
        if self.rank() == 3 {
            let (input, filter, stride, dilation) = (input.value, filter.value, widened(&self.stride), [1; 3]);
            let op = TransposeConv3D { output_shape, filter, input, bias, stride, dilation, padding, activation };
            return graph.emit(op);
        }
        let (filter, stride) = (self.planar(filter).move_axis(2, 0).value, widened(&self.stride));
        self.on_images(input, |input| TransposeConv { output_shape, filter, input, bias, stride, padding, activation })
    }

    /// Reduces each window of `sizes`, whose taps lie side by side.
    pub fn pool<'f>(&self, kind: Pool3DKind, input: Term<'f>, sizes: &[i32]) -> Term<'f> {
        let padding = self.padding;
        if self.rank() == 3 {
            let (size, stride) = (widened(sizes), widened(&self.stride));
            return input.graph.emit(Pool3D { kind, input: input.value, size, stride, padding });
        }
        let (kind, size, stride) = (kind.planar(), widened(sizes), widened(&self.stride));
        self.on_images(input, |input| Pool2D { kind, input, size, stride, padding, activation: Activation::None })
    }

    /// A filter with two spatial axes.
    fn planar<'f>(&self, filter: Term<'f>) -> Term<'f> {
        if self.rank() == 1 { filter.expand(0) } else { filter }
    }

    fn on_images<'f, V: OpView>(&self, input: Term<'f>, op: impl FnOnce(Value) -> V) -> Term<'f> {
        let graph = input.graph;
        if self.rank() == 1 { graph.emit(op(input.expand(1).value)).squeeze(1) } else { graph.emit(op(input.value)) }
    }
}

/// The last `N` entries of a list, behind as many ones as it takes.
fn widened<const N: usize>(entries: &[i32]) -> [i32; N] {
    std::array::from_fn(|axis| (axis + entries.len()).checked_sub(N).map_or(1, |index| entries[index]))
}
