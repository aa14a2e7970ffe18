//! Pooling of NHWC images.

use tensmith_ir::{Dim, Eval, OpResult, Tensor, Value, op};

use crate::convolution::slide;
use crate::window::patches;
use crate::{Activation, Padding, Window};

op! {
    /// Reduces each window of each channel. Padding is left out of an average, and never wins a maximum.
    Pool2D, PoolKind {
        Average = "tfl.average_pool_2d",
        Max = "tfl.max_pool_2d",
        RootMeanSquare = "tfl.l2_pool_2d",
    } {
        input: Value,
        size as "filter_height filter_width": [i32; 2],
        stride as "stride_h stride_w": [i32; 2],
        padding: Padding,
        activation: Activation,
    }
    infer: |cx, op| slide(cx, op.input, &op.windows()?, cx.dims::<4>(op.input)?[3]),
    eval: eval_pool,
}

impl Pool2D {
    /// The window along the height and the width.
    pub fn windows(&self) -> OpResult<[Window; 2]> {
        Window::each(self.size.map(|size| Dim::Fixed(size.into())), self.stride, [1, 1], self.padding)
    }
}

fn eval_pool(cx: &Eval, op: &Pool2D) -> OpResult<Tensor> {
    op.activation.apply(reduce_windows(op.kind, cx.tensor(op.input), &op.windows()?, &cx.result_shape()))
}

/// Pools images or volumes into a tensor of `shape`.
pub(crate) fn reduce_windows(kind: PoolKind, input: &Tensor, windows: &[Window], shape: &[usize]) -> Tensor {
    let (pixels, channels, mut pooled) = (input.to_reals(), shape[shape.len() - 1], Vec::new());
    for patch in patches(windows, input.shape()) {
        pooled.extend((0..channels).map(|channel| {
            let values = patch.iter().map(|(_, at)| pixels[at * channels + channel]);
            match kind {
                PoolKind::Average => values.sum::<f64>() / patch.len() as f64,
                PoolKind::Max => values.fold(f64::NEG_INFINITY, f64::max),
                PoolKind::RootMeanSquare => (values.map(|x| x * x).sum::<f64>() / patch.len() as f64).sqrt(),
            }
        }));
    }
    Tensor::from_reals(input.dtype(), shape, pooled)
}
