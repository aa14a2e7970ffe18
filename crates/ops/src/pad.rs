//! Padding. An `amounts` operand has a row for each axis: how much goes before, and how much after.

use tensmith_ir::view::AttributeValue;
use tensmith_ir::{Attribute, Dim, Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op};

use crate::check;

op! {
    /// Surrounds the input with zeros, or with `value`.
    Pad, PadKind { Zeros = "tfl.pad", Value = "tfl.padv2" } { input: Value, amounts: Value, value: Option<Value> }
    infer: infer_pad,
    eval: eval_pad,
}

fn infer_pad(cx: &Infer, op: &Pad) -> OpResult<TensorType> {
    if let Some(value) = op.value {
        check::single(cx, value)?;
        check::common_element(cx, &[op.input, value])?;
    }
    let input = cx.ty(op.input)?;
    Ok(input.with_shape(padded(cx, &input.shape, op.amounts)?))
}

fn eval_pad(cx: &Eval, op: &Pad) -> OpResult<Tensor> {
    let input = cx.tensor(op.input);
    let value = op.value.map_or(Tensor::zeros(input.dtype(), &[]), |value| cx.tensor(value).reshaped(&[]));
    Ok(pad(input, &cx.tensor(op.amounts).to_i64s(), &value))
}

/// The shape that `amounts` pad `shape` to.
pub(crate) fn padded(cx: &Infer, shape: &[Dim], amounts: Value) -> OpResult<Shape> {
    let amounts = check::sizes_of_len(cx, amounts, 2 * shape.len())?;
    let is_valid = |amount: &Dim| amount.fixed().is_none_or(|amount| (0..=i32::MAX.into()).contains(&amount));
    ensure!(amounts.iter().all(is_valid), "cannot pad by {amounts}");
    Ok(shape.iter().zip(amounts.chunks(2)).map(|(&size, amount)| amount[0] + size + amount[1]).collect())
}

/// Surrounds `input` with the scalar `value`.
pub(crate) fn pad(input: &Tensor, amounts: &[i64], value: &Tensor) -> Tensor {
    extend(input, amounts, |inner, axis, len, _| {
        value.broadcast(&[&inner.shape()[..axis], &[len], &inner.shape()[axis + 1..]].concat())
    })
}

/// Adds to each end of each axis what `border` makes of the tensor so far, the axis, the amount and the end.
fn extend(input: &Tensor, amounts: &[i64], border: impl Fn(&Tensor, usize, usize, bool) -> Tensor) -> Tensor {
    let grown = amounts.chunks(2).enumerate().filter(|(_, amount)| *amount != [0, 0]);
    grown.fold(input.clone(), |inner, (axis, amount)| {
        let [before, after] = [false, true].map(|end| border(&inner, axis, amount[usize::from(end)] as usize, end));
        Tensor::concat(&[before, inner, after], axis)
    })
}

/// Whether a mirror repeats the element at the edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mirror {
    /// It does not: `c b | a b c`.
    Reflect,
    /// It does: `b a | a b c`.
    Symmetric,
}

impl AttributeValue for Mirror {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        match attribute.as_str()? {
            "REFLECT" => Some(Self::Reflect),
            "SYMMETRIC" => Some(Self::Symmetric),
            _ => None,
        }
    }

    fn to_attribute(&self) -> Attribute {
        Attribute::String(if *self == Self::Reflect { "REFLECT" } else { "SYMMETRIC" }.into())
    }
}

op! {
    /// Surrounds the input with its own mirror image.
    MirrorPad = "tfl.mirror_pad" { input: Value, amounts: Value, mode: Mirror }
    infer: |cx, op| Ok(cx.ty(op.input)?.with_shape(padded(cx, &cx.shape(op.input)?, op.amounts)?)),
    eval: eval_mirror_pad,
}

fn eval_mirror_pad(cx: &Eval, op: &MirrorPad) -> OpResult<Tensor> {
    let (input, amounts) = (cx.tensor(op.input), cx.tensor(op.amounts).to_i64s());
    let skipped = usize::from(op.mode == Mirror::Reflect);
    let fits = |(index, &amount): (usize, &i64)| amount == 0 || amount as usize + skipped <= input.shape()[index / 2];
    ensure!(amounts.iter().enumerate().all(fits), "cannot mirror {:?} by {amounts:?}", input.shape());
    Ok(extend(input, &amounts, |inner, axis, len, after| {
        let past_first = if after { inner.shape()[axis] - skipped } else { len + skipped };
        inner.sliced(axis, past_first.saturating_sub(1), len, -1)
    }))
}
