//! Products of floats and quantized weights. LiteRT rounds each row of the floats to `int8`, on a scale of its own.

use tensmith_ir::{Attribute, DType, Eval, Op, OpId, OpResult, Tensor, Value, ensure};

use crate::{BatchMatMul, Conv2D, DepthwiseConv2D, FullyConnected, TransposeConv};

/// How a row's range is laid over the levels of an `int8`.
#[derive(Clone, Copy)]
pub(super) enum Levels {
    /// From -127 to 127, with zero in the middle.
    Symmetric,
    /// All 256, from the least element to the greatest.
    Asymmetric,
}

impl Levels {
    /// Those of an op that has the choice.
    pub fn chosen_by(op: &Op) -> Self {
        match op.attributes().get("asymmetric_quantize_inputs") {
            Some(Attribute::Bool(true)) => Self::Asymmetric,
            _ => Self::Symmetric,
        }
    }

    /// Moves each element to its level.
    pub fn round(self, row: &mut [f64]) {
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
        row.iter_mut().for_each(|x| *x = f64::from((*x as f32 * inverse).round()).max(lowest).min(highest) * scale);
    }
}

/// Rounds the input among the float `operands` of an op, if that is a hybrid product.
pub(super) fn round_input(cx: &Eval, op: OpId, operands: &mut [Tensor]) -> OpResult<()> {
    let module = cx.module();
    let quantized = |&operand: &Value| module.ty(operand).element()?.quantized();
    let Some(weights) = module[op].operands().get(1).and_then(quantized) else { return Ok(()) };
    let at = if module.is::<TransposeConv>(op) { 2 } else { 0 };
    let shape = operands[at].shape();
    // The input's axes, in an order that makes each row a run.
    let mut order: Vec<usize> = (0..shape.len()).collect();
    let image_len = shape.iter().skip(1).product();
    let (row_len, levels) = if module.is::<Conv2D>(op) && weights.scales.iter().all(|&scale| scale == weights.scales[0])
    {
        (image_len, Levels::Symmetric)
    } else if module.is::<Conv2D>(op) || module.is::<DepthwiseConv2D>(op) || module.is::<TransposeConv>(op) {
        (image_len, Levels::Asymmetric)
    } else if module.is::<FullyConnected>(op) {
        (operands[1].shape()[1], Levels::chosen_by(&module[op]))
    } else if let Some(BatchMatMul { transpose_lhs, .. }) = module.view(op) {
        order[shape.len() - 2..].rotate_left(transpose_lhs.into());
        (shape[order[shape.len() - 1]], Levels::chosen_by(&module[op]))
    } else {
        return Ok(());
    };
    ensure!(weights.storage != DType::U8, "tensmith cannot multiply floats by uint8 weights");
    let input = operands[at].permuted(&order);
    let mut values = input.to_reals();
    values.chunks_mut(usize::max(row_len, 1)).for_each(|row| levels.round(row));
    operands[at] = Tensor::from_reals(DType::F32, input.shape(), values).permuted(&order);
    Ok(())
}
