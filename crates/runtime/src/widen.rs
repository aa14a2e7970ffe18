//! Makes floats of narrow weights. It gives the reference evaluator's bits, much sooner.

use bytemuck::cast_slice_mut;
use half::f16;
use half::slice::HalfFloatSliceExt;
use tensmith_ir::{DType, ElementType, Tensor};

/// The numbers that a tensor stands for, if it has `f16`, or bytes with `f32` scales that fit it.
pub(crate) fn widened(tensor: &Tensor, element: &ElementType) -> Option<Tensor> {
    let filled =
        |fill: &dyn Fn(&mut [f32])| Tensor::weights(DType::F32, tensor.shape(), |bytes| fill(cast_slice_mut(bytes)));
    let Some(quant) = element.quantized() else {
        return (tensor.dtype() == DType::F16)
            .then(|| filled(&|floats| tensor.values::<f16>().convert_to_f32_slice(floats)));
    };
    let fits = matches!(tensor.dtype(), DType::I4 | DType::I8 | DType::U8)
        && quant.scales.iter().all(|&scale| f64::from(scale as f32) == scale)
        && quant.zero_points.iter().all(|&zero_point| i16::try_from(zero_point).is_ok());
    let (run, bytes) = (quant.run_length(tensor.shape()).filter(|_| fits)?.max(1), tensor.bytes());
    // Flipping the top bit of a signed byte adds 128.
    let flip = if tensor.dtype() == DType::U8 { 0 } else { 0x80 };
    Some(filled(&|floats| {
        let parameters = quant.scales.iter().zip(&quant.zero_points).cycle();
        for ((floats, bytes), (&scale, &zero_point)) in floats.chunks_mut(run).zip(bytes.chunks(run)).zip(parameters) {
            let (scale, zero) = (scale as f32, zero_point as f32 + f32::from(flip));
            floats.iter_mut().zip(bytes).for_each(|(to, byte)| *to = (f32::from(byte ^ flip) - zero) * scale);
        }
    }))
}

#[cfg(test)]
mod tests {
    use tensmith_ir::{Blocks, QuantType};
    use tensmith_ops::expressed;

    use super::*;

    #[test]
    fn it_agrees_with_the_reference() {
        let scales = |count: u8| (1..=count).map(|at| (0.013 * f32::from(at)).into()).collect();
        let quants = [
            QuantType::new(DType::U8, None, scales(1), vec![200]),
            QuantType::new(DType::I8, Some(1), scales(8), (-4..4).collect()),
            QuantType::blockwise(DType::I4, Blocks { size: 4, per_row: 2 }, scales(6)),
        ];
        for element in quants.map(|quant| ElementType::Quantized(quant.into())).into_iter().chain([DType::F16.into()]) {
            let narrow = Tensor::from_ints(element.storage().unwrap(), &[3, 8], (0..24).map(|at| at * 37));
            let expected = expressed(&narrow, &element).unwrap().cast(DType::F32);
            assert_eq!(widened(&narrow, &element), Some(expected));
        }
    }
}
