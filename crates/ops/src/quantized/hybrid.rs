//! Products of floats and quantized weights. LiteRT rounds each row of the floats to `int8`, on a scale of its own.

use tensmith_ir::{Attribute, DType, Dim, Eval, Infer, Module, OpId, OpResult, QuantType, Tensor, ensure};

use crate::{BatchMatMul, Conv2D, DepthwiseConv2D, FullyConnected, Rounding, TransposeConv};

/// How a row's range is laid over the levels of an `int8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Levels {
    /// From -127 to 127, with zero in the middle.
    Symmetric,
    /// All 256, from the least element to the greatest.
    Asymmetric,
}

impl Levels {
    /// Those to which an op that has quantized weights rounds its floats.
    pub fn of(module: &Module, op: OpId) -> Self {
        let has_one_scale = |weights: &QuantType| weights.scales.iter().all(|&scale| scale == weights.scales[0]);
        let is_asymmetric = if module.is::<Conv2D>(op) {
            !weights_of(module, op).is_some_and(has_one_scale)
        } else {
            let chosen = module[op].attributes().get("asymmetric_quantize_inputs");
            module.is::<DepthwiseConv2D>(op) || module.is::<TransposeConv>(op) || chosen == Some(&Attribute::Bool(true))
        };
        if is_asymmetric { Self::Asymmetric } else { Self::Symmetric }
    }

    /// Moves each element to its level.
    pub(super) fn round(self, row: &mut [f64]) {
        let (least, greatest) = row.iter().fold((0f64, 0f64), |(least, greatest), &x| (least.min(x), greatest.max(x)));
        if least == greatest {
            return;
        }
        let (scale, lowest, highest) = match self {
            Self::Symmetric => (greatest.max(-least) / 127.0, -127.0, 127.0),
            Self::Asymmetric => {
                let scale = (greatest - least) / 255.0;
                let zero_point = (-128.0 - least / scale).round();
                (scale, -128.0 - zero_point, 127.0 - zero_point)
            }
        };
        let inverse = 1.0 / scale as f32;
        row.iter_mut()
            .for_each(|x| *x = f64::from((*x as f32 * inverse).round_ties_even()).max(lowest).min(highest) * scale);
    }
}

/// Whether XNNPACK takes a hybrid op for a fully-connected one, whose rows are the pixels of a convolution.
pub fn rounds_each_pixel(cx: &Infer, op: OpId) -> bool {
    let Some(Conv2D { input, filter, stride: [1, 1], .. }) = cx.module().view(op) else { return false };
    let is_pointwise =
        |([.., channels], [_, taps @ .., depth]): ([Dim; 4], [Dim; 4])| taps == [Dim::Fixed(1); 2] && depth == channels;
    Levels::of(cx.module(), op) == Levels::Asymmetric
        && cx.dims(input).ok().zip(cx.dims(filter).ok()).is_some_and(is_pointwise)
}

fn weights_of(module: &Module, op: OpId) -> Option<&QuantType> {
    module.ty(*module[op].operands().get(1)?).element()?.quantized()
}

/// Rounds the input among the float `operands` of an op, if that is a hybrid product.
pub(super) fn round_input(cx: &Eval, op: OpId, rounding: Rounding, operands: &mut [Tensor]) -> OpResult<()> {
    let module = cx.module();
    let Some(weights) = weights_of(module, op) else { return Ok(()) };
    let at = if module.is::<TransposeConv>(op) { 2 } else { 0 };
    let shape = operands[at].shape();
    // The input's axes, in an order that makes each row a run.
    let mut order: Vec<usize> = (0..shape.len()).collect();
    let row_len = if rounding == Rounding::Float && rounds_each_pixel(cx, op) {
        shape[3]
    } else if module.is::<Conv2D>(op) || module.is::<DepthwiseConv2D>(op) || module.is::<TransposeConv>(op) {
        shape.iter().skip(1).product()
    } else if module.is::<FullyConnected>(op) {
        operands[1].shape()[1]
    } else if let Some(BatchMatMul { transpose_lhs, .. }) = module.view(op) {
        order[shape.len() - 2..].rotate_left(transpose_lhs.into());
        shape[order[shape.len() - 1]]
    } else {
        return Ok(());
    };
    ensure!(weights.storage != DType::U8, "tensmith cannot multiply floats by uint8 weights");
    let (input, levels) = (operands[at].permuted(&order), Levels::of(module, op));
    let mut values = input.to_reals();
    values.chunks_mut(usize::max(row_len, 1)).for_each(|row| levels.round(row));
    operands[at] = Tensor::from_reals(DType::F32, input.shape(), values).permuted(&order);
    Ok(())
}
