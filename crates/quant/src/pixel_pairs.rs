//! XNNPACK's `int8` kernels for x86 and for recent Arm cores take eight channels at a time, so a convolution of a colour
//! image wastes most of its work. One of stride 2 can read each two pixels of a row as one, with the same results.

use tensmith_ir::{Attribute, Builder, DType, Dim, Infer, Module, OpId, Tensor, TensorType, Use, builtin};
use tensmith_ops::{Conv2D, Emit, Pad, Window};

use crate::product::places;

/// A narrower image is more likely bound for a microcontroller, where the added zeros only cost time.
const LEAST_WIDTH: i64 = 128;

pub fn pair_pixels(module: &mut Module) {
    for op in module.walk(module.body()) {
        pair_in(module, op);
    }
}

fn pair_in(module: &mut Module, op: OpId) -> Option<()> {
    let (conv, facts) = (module.view::<Conv2D>(op)?, Infer::new(module));
    let ([batch, height, width, channels], [_, across]) = (facts.dims(conv.input).ok()?, conv.windows(&facts).ok()?);
    let (filter, element, width) = (module.constant(conv.filter)?, facts.element(conv.filter).ok()?, width.fixed()?);
    let &[outputs, rows, taps, depth] = filter.shape() else { return None };
    let is_int8 = [conv.input, conv.filter].iter().all(|&value| facts.dtype(value) == Ok(DType::I8));
    let is_image = depth <= 4 && channels == depth.into() && width >= LEAST_WIDTH && height.fixed().is_some();
    // An odd width that comes of padding gets one more column, which only zeros multiply.
    let pad =
        module.producer(conv.input).filter(|_| module.uses(conv.input).len() == 1 && across.overhang(width) == (0, 0));
    let (widened, half) = (if width % 2 == 1 { Some(one_column_more(module, pad?)?) } else { None }, (width + 1) / 2);

    // Zeros ahead of the taps and after them make whole pairs.
    let (overhang, before) = (across.overhang(width).0, across.overhang(width).0 as usize % 2);
    let pairs = (before + taps).div_ceil(2);
    let paired = Window { size: pairs as i64, stride: 1, ..across };
    let lines_up =
        2 * paired.overhang(half).0 == overhang + before as i64 && places(paired, half) == places(across, width);
    (is_int8 && is_image && (across.stride, across.dilation) == (2, 1) && pairs < taps && lines_up).then_some(())?;

    let zeros = |count| Tensor::zeros(DType::I8, &[outputs, rows, count, depth]);
    let filter = Tensor::concat(&[zeros(before), filter.clone(), zeros(2 * pairs - before - taps)], 2);
    let filter = filter.reshaped(&[outputs, rows, pairs, 2 * depth]);
    if let Some((pad, amounts)) = pad.zip(widened) {
        let amounts = Builder::before(module, pad).constant(amounts);
        module.set_operand(Use { op: pad, operand: 1 }, amounts);
        let ty = module.tensor_type(conv.input)?.with_shape([batch, height, Dim::Fixed(2 * half), channels]);
        module.set_type(conv.input, ty);
    }
    let mut builder = Builder::before(module, op);
    let input = builder.reshape(conv.input, &[batch, height, Dim::Fixed(half), (2 * depth).into()]).ok()?;
    let ty = TensorType::new(element, filter.shape());
    let filter = builder.insert(builtin::constant(filter, ty));
    module.set_operand(Use { op, operand: 0 }, input);
    module.set_operand(Use { op, operand: 1 }, module[filter].results()[0]);
    module.attributes_mut(op).set("stride_w", Attribute::Int(1, DType::I32));
    Some(())
}

/// The amounts with which a pad of an image would add one more column.
fn one_column_more(module: &Module, pad: OpId) -> Option<Tensor> {
    let amounts = module.constant(module.view::<Pad>(pad)?.amounts)?;
    let wider = amounts.to_reals().into_iter().enumerate().map(|(at, amount)| amount + f64::from(at == 5));
    Some(Tensor::from_reals(amounts.dtype(), amounts.shape(), wider))
}
