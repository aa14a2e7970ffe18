//! Convolution and pooling of NDHWC volumes.

use tensmith_ir::{Dim, Eval, Infer, OpResult, Tensor, TensorType, Value, op};

use crate::convolution::{check_groups, convolve, infer_transposed, slide, spread};
use crate::matmul::{check_bias, finish_linear};
use crate::{Activation, Padding, PoolKind, Window, check, pool};

op! {
    /// Convolves with a filter of `[depth, height, width, inputs, outputs]`. Where the input has several times
    /// `inputs` channels, it and the outputs are split into that many groups.
    Conv3D = "tfl.conv_3d" {
        input: Value,
        filter: Value,
        bias: Option<Value>,
        stride as "stride_d stride_h stride_w": [i32; 3],
        dilation as "dilation_d_factor dilation_h_factor dilation_w_factor": [i32; 3] = [1; 3],
        padding: Padding,
        activation: Activation,
    }
    infer: infer_conv,
    eval: eval_conv,
}

impl Conv3D {
    /// How the filter slides along each axis.
    pub fn windows(&self, cx: &Infer) -> OpResult<[Window; 3]> {
        filter_windows(cx, self.filter, self.stride, self.dilation, self.padding)
    }
}

fn infer_conv(cx: &Infer, op: &Conv3D) -> OpResult<TensorType> {
    let ([.., channels], [_, _, _, inputs, outputs]) = (cx.dims::<5>(op.input)?, cx.dims(op.filter)?);
    check_groups(channels, inputs, outputs)?;
    let windows = op.windows(cx)?;
    slide(cx, op.input, &windows, check_bias(cx, op.bias, outputs)?)
}

fn eval_conv(cx: &Eval, op: &Conv3D) -> OpResult<Tensor> {
    let windows = op.windows(cx)?;
    let sums = convolve(cx.tensor(op.input), &cx.tensor(op.filter).permuted(&[4, 0, 1, 2, 3]), &windows);
    finish_linear(cx, sums, op.bias, op.activation)
}

op! {
    /// The transpose of the [`Conv3D`] with this filter that takes a tensor of `output_shape` to one like `input`.
    TransposeConv3D = "tfl.conv_3d_transpose" {
        output_shape: Value,
        filter: Value,
        input: Value,
        bias: Option<Value>,
        stride as "stride_d stride_h stride_w": [i32; 3],
        dilation as "dilation_d_factor dilation_h_factor dilation_w_factor": [i32; 3] = [1; 3],
        padding: Padding,
        activation: Activation,
    }
    infer: infer_transpose_conv,
    eval: eval_transpose_conv,
}

impl TransposeConv3D {
    /// How the filter slides along each axis.
    pub fn windows(&self, cx: &Infer) -> OpResult<[Window; 3]> {
        filter_windows(cx, self.filter, self.stride, self.dilation, self.padding)
    }
}

fn infer_transpose_conv(cx: &Infer, op: &TransposeConv3D) -> OpResult<TensorType> {
    let [_, _, _, outputs, inputs] = cx.dims(op.filter)?;
    let windows = op.windows(cx)?;
    infer_transposed(cx, op.input, op.output_shape, &windows, [inputs, check_bias(cx, op.bias, outputs)?])
}

fn eval_transpose_conv(cx: &Eval, op: &TransposeConv3D) -> OpResult<Tensor> {
    let windows = op.windows(cx)?;
    let filter = cx.tensor(op.filter).permuted(&[3, 0, 1, 2, 4]);
    finish_linear(cx, spread(cx.tensor(op.input), &filter, &windows, &cx.result_shape()), op.bias, op.activation)
}

fn filter_windows(
    cx: &Infer,
    filter: Value,
    stride: [i32; 3],
    dilation: [i32; 3],
    padding: Padding,
) -> OpResult<[Window; 3]> {
    check::reals(cx, filter)?;
    let [depth, height, width, _, _] = cx.dims(filter)?;
    Window::each([depth, height, width], stride, dilation, padding)
}

op! {
    /// Reduces each window of each channel. Padding is left out of an average, and never wins a maximum.
    Pool3D, Pool3DKind { Average = "core.average_pool_3d", Max = "core.max_pool_3d" } {
        input: Value,
        size as "filter_depth filter_height filter_width": [i32; 3],
        stride as "stride_d stride_h stride_w": [i32; 3],
        padding: Padding,
    }
    infer: |cx, op| slide(cx, op.input, &op.windows()?, cx.dims::<5>(op.input)?[4]),
    eval: |cx, op| Ok(pool::reduce_windows(op.kind.planar(), cx.tensor(op.input), &op.windows()?, &cx.result_shape())),
}

impl Pool3D {
    fn windows(&self) -> OpResult<[Window; 3]> {
        Window::each(self.size.map(|size| Dim::Fixed(size.into())), self.stride, [1; 3], self.padding)
    }
}

impl Pool3DKind {
    /// The pooling of images that reduces in the same way.
    pub fn planar(self) -> PoolKind {
        if self == Self::Max { PoolKind::Max } else { PoolKind::Average }
    }
}
