//! Convolutions of NHWC images.

use tensmith_ir::{Dim, Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op};

use crate::matmul::{check_bias, dot, finish_linear};
use crate::window::patches;
use crate::{Activation, Padding, Window, check};

op! {
    /// Convolves with a filter of `[outputs, height, width, depth]`. Where the input has several times `depth`
    /// channels, it and the outputs are split into that many groups.
    Conv2D = "tfl.conv_2d" {
        input: Value,
        filter: Value,
        bias: Option<Value>,
        stride as "stride_h stride_w": [i32; 2],
        dilation as "dilation_h_factor dilation_w_factor": [i32; 2] = [1, 1],
        padding: Padding,
        activation: Activation,
    }
    infer: infer_conv,
    eval: eval_conv,
}

impl Conv2D {
    /// The window along the height and the width.
    pub fn windows(&self, cx: &Infer) -> OpResult<[Window; 2]> {
        filter_windows(cx, self.filter, self.stride, self.dilation, self.padding)
    }
}

fn infer_conv(cx: &Infer, op: &Conv2D) -> OpResult<TensorType> {
    let ([.., channels], [outputs, _, _, depth]) = (cx.dims::<4>(op.input)?, cx.dims(op.filter)?);
    check_groups(channels, depth, outputs)?;
    slide(cx, op.input, &op.windows(cx)?, check_bias(cx, op.bias, outputs)?)
}

/// Checks that a filter that takes `depth` channels splits an input of `channels`, and its own `outputs`, evenly.
pub(crate) fn check_groups(channels: Dim, depth: Dim, outputs: Dim) -> OpResult<()> {
    if let (Dim::Fixed(channels), Dim::Fixed(depth), Dim::Fixed(outputs)) = (channels, depth, outputs) {
        let splits = depth > 0 && channels > 0 && channels % depth == 0 && outputs % (channels / depth) == 0;
        ensure!(splits, "its input has {channels} channels, but its filter takes {depth} and gives {outputs}");
    }
    Ok(())
}

fn eval_conv(cx: &Eval, op: &Conv2D) -> OpResult<Tensor> {
    let sums = convolve(cx.tensor(op.input), cx.tensor(op.filter), &op.windows(cx)?);
    finish_linear(cx, sums, op.bias, op.activation)
}

/// The sums of a convolution with a filter of `[outputs, ..., depth]`.
pub(crate) fn convolve(input: &Tensor, filter: &Tensor, windows: &[Window]) -> Vec<f64> {
    let last = windows.len() + 1;
    let (channels, outputs, depth) = (input.shape()[last], filter.shape()[0], filter.shape()[last]);
    let (pixels, weights, mut sums) = (input.to_reals(), filter.to_reals(), Vec::new());
    for patch in patches(windows, input.shape()) {
        sums.extend((0..outputs).map(|output| {
            let pixels = &pixels[output / (outputs * depth / channels) * depth..];
            let weights = &weights[output * weights.len() / outputs..];
            patch.iter().map(|(tap, at)| dot(&pixels[at * channels..][..depth], &weights[tap * depth..])).sum::<f64>()
        }));
    }
    sums
}

op! {
    /// Convolves each channel with `multiplier` filters of its own, held as `[1, height, width, outputs]`.
    DepthwiseConv2D = "tfl.depthwise_conv_2d" {
        input: Value,
        filter: Value,
        bias: Option<Value>,
        stride as "stride_h stride_w": [i32; 2],
        dilation as "dilation_h_factor dilation_w_factor": [i32; 2] = [1, 1],
        padding: Padding,
        /// For the file alone: like LiteRT, inference and evaluation take it from the shapes.
        multiplier as "depth_multiplier": i32,
        activation: Activation,
    }
    infer: infer_depthwise,
    eval: eval_depthwise,
}

impl DepthwiseConv2D {
    /// The window along the height and the width.
    pub fn windows(&self, cx: &Infer) -> OpResult<[Window; 2]> {
        filter_windows(cx, self.filter, self.stride, self.dilation, self.padding)
    }
}

fn infer_depthwise(cx: &Infer, op: &DepthwiseConv2D) -> OpResult<TensorType> {
    let ([.., channels], [one, _, _, outputs]) = (cx.dims::<4>(op.input)?, cx.dims(op.filter)?);
    check::unify("the filter's first axis", one, Dim::Fixed(1))?;
    if let (Dim::Fixed(channels), Dim::Fixed(outputs)) = (channels, outputs) {
        ensure!(channels > 0 && outputs % channels == 0, "its input has {channels} channels, but its filter {outputs}");
    }
    slide(cx, op.input, &op.windows(cx)?, check_bias(cx, op.bias, outputs)?)
}

fn eval_depthwise(cx: &Eval, op: &DepthwiseConv2D) -> OpResult<Tensor> {
    let (input, filter) = (cx.tensor(op.input), cx.tensor(op.filter));
    let (channels, outputs) = (input.shape()[3], filter.shape()[3]);
    let (pixels, weights, mut sums) = (input.to_reals(), filter.to_reals(), Vec::new());
    for patch in patches(&op.windows(cx)?, input.shape()) {
        sums.extend((0..outputs).map(|output| {
            let channel = output / (outputs / channels);
            patch.iter().map(|(tap, at)| pixels[at * channels + channel] * weights[tap * outputs + output]).sum::<f64>()
        }));
    }
    finish_linear(cx, sums, op.bias, op.activation)
}

op! {
    /// The transpose of the [`Conv2D`] that takes a tensor of `output_shape` to one like `input`. The filter is
    /// `[outputs, height, width, depth]`, where `depth` is the input's.
    TransposeConv = "tfl.transpose_conv" {
        output_shape: Value,
        filter: Value,
        input: Value,
        bias: Option<Value>,
        stride as "stride_h stride_w": [i32; 2],
        padding: Padding,
        activation: Activation,
    }
    infer: infer_transpose_conv,
    eval: eval_transpose_conv,
}

impl TransposeConv {
    /// The window along the result's height and width.
    pub fn windows(&self, cx: &Infer) -> OpResult<[Window; 2]> {
        filter_windows(cx, self.filter, self.stride, [1, 1], self.padding)
    }
}

fn infer_transpose_conv(cx: &Infer, op: &TransposeConv) -> OpResult<TensorType> {
    let [outputs, _, _, depth] = cx.dims(op.filter)?;
    infer_transposed(cx, op.input, op.output_shape, &op.windows(cx)?, [depth, check_bias(cx, op.bias, outputs)?])
}

/// The type of a transposed convolution whose filter takes `depth` channels, and gives `outputs`.
pub(crate) fn infer_transposed(
    cx: &Infer,
    input: Value,
    output_shape: Value,
    windows: &[Window],
    [depth, outputs]: [Dim; 2],
) -> OpResult<TensorType> {
    let (input, last) = (check::reals(cx, input)?, windows.len() + 1);
    let asked = check::sizes_of_len(cx, output_shape, last + 1)?;
    let batch = check::same_shape(&input.shape, &slid(&asked, windows, depth))?[0];
    let outputs = check::unify("the result's channels", outputs, asked[last])?;
    Ok(input.with_shape(asked.with(0, batch).with(last, outputs)))
}

fn eval_transpose_conv(cx: &Eval, op: &TransposeConv) -> OpResult<Tensor> {
    let sums = spread(cx.tensor(op.input), cx.tensor(op.filter), &op.windows(cx)?, &cx.result_shape());
    finish_linear(cx, sums, op.bias, op.activation)
}

/// The sums of a transposed convolution to `shape`, with a filter of `[outputs, ..., depth]`.
pub(crate) fn spread(input: &Tensor, filter: &Tensor, windows: &[Window], shape: &[usize]) -> Vec<f64> {
    let (outputs, depth) = (filter.shape()[0], filter.shape()[windows.len() + 1]);
    let (pixels, weights) = (input.to_reals(), filter.to_reals());
    let mut sums = vec![0.0; shape.iter().product()];
    for (index, patch) in patches(windows, shape).enumerate() {
        for ((tap, at), output) in patch.into_iter().flat_map(|tap| (0..outputs).map(move |output| (tap, output))) {
            let weights = &weights[output * weights.len() / outputs + tap * depth..];
            sums[at * outputs + output] += dot(&pixels[index * depth..][..depth], weights);
        }
    }
    sums
}

fn filter_windows(
    cx: &Infer,
    filter: Value,
    stride: [i32; 2],
    dilation: [i32; 2],
    padding: Padding,
) -> OpResult<[Window; 2]> {
    check::reals(cx, filter)?;
    let [_, height, width, _] = cx.dims(filter)?;
    Window::each([height, width], stride, dilation, padding)
}

/// The type that sliding `windows` over a batch of images or volumes gives.
pub(crate) fn slide(cx: &Infer, input: Value, windows: &[Window], channels: Dim) -> OpResult<TensorType> {
    let input = check::reals(cx, input)?;
    Ok(input.with_shape(slid(&input.shape, windows, channels)))
}

fn slid(shape: &Shape, windows: &[Window], channels: Dim) -> Shape {
    let places = windows.iter().zip(&shape[1..]).map(|(window, &size)| window.outputs(size));
    shape.spliced(1..shape.rank(), places.chain([channels]))
}
