//! The scales of quantized tensors, as kernels take them.

use tensmith_ir::{DType, OpResult, QuantType, Value, ensure, op_error};
use tensmith_lean::{Bounds, Grid, Multiplier};
use tensmith_ops::{self as ops, Activation};

use super::Lowering;

/// The one scale and zero point of a tensor.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Steps {
    pub scale: f64,
    pub zero_point: i32,
}

impl<'m> Lowering<'m> {
    pub(super) fn is_quantized(&self, value: Value) -> bool {
        self.quant(value).is_ok()
    }

    pub(super) fn quant(&self, value: Value) -> OpResult<&'m QuantType> {
        let quant = self.module.ty(value).element().and_then(|element| element.quantized());
        quant.ok_or_else(|| op_error!("a tensor of {} has no scale", self.dtype(value)))
    }

    pub(super) fn steps(&self, value: Value) -> OpResult<Steps> {
        let quant = self.quant(value)?;
        let (&[scale], &[zero_point]) = (&quant.scales[..], &quant.zero_points[..]) else {
            return Err(op_error!("a tensor has several scales, which only weights may"));
        };
        let is_stored =
            quant.storage.integer_range().is_some_and(|(least, most)| (least..=most).contains(&zero_point.into()));
        ensure!((scale as f32).is_normal() && scale > 0.0 && is_stored, "a scale or a zero point is out of range");
        ensure!(quant.storage != DType::I16 || zero_point == 0, "an int16 tensor has a zero point");
        Ok(Steps { scale, zero_point: zero_point as i32 })
    }

    /// That of a result, within the real `bounds` of its activation.
    pub(super) fn grid(&self, result: Value, bounds: (f64, f64)) -> OpResult<Grid> {
        let (zero_point, (least, most)) =
            (self.steps(result)?.zero_point, ops::stored_range(bounds, self.quant(result)?));
        Ok(Grid { zero_point, least: least as i32 - zero_point, most: most as i32 - zero_point })
    }

    /// Refuses operands that are not of the result's type.
    pub(super) fn require_one_type(&self, operands: &[Value]) -> OpResult<()> {
        let kind = |value| (self.dtype(value), self.is_quantized(value));
        ensure!(
            operands.iter().all(|&operand| kind(operand) == kind(self.result())),
            "its operands and its result differ in type"
        );
        Ok(())
    }

    /// Refuses operands whose stored numbers would mean something else in a result.
    pub(super) fn require_one_scale(&self, operands: &[Value]) -> OpResult<()> {
        self.require_one_type(operands)?;
        if self.is_quantized(self.result()) {
            let own = self.steps(self.result())?;
            for &value in operands.iter().chain(self.module[self.op].results()) {
                ensure!(
                    self.steps(value)? == own,
                    "its operands and its result differ in scale; compile the float model, with `--quantize`"
                );
            }
        }
        Ok(())
    }
}

/// No activation.
pub(super) const UNBOUNDED: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);

/// What an activation clamps to.
pub(super) fn range(activation: Activation) -> OpResult<(f64, f64)> {
    activation.range().ok_or_else(|| op_error!("its activation is no clamp"))
}

pub(super) fn bounds((least, most): (f64, f64)) -> Bounds {
    let finite = |bound: f64| bound.is_finite().then_some(bound as f32);
    Bounds(finite(least), finite(most))
}

/// A float that can be written as a literal.
pub(super) fn finite(real: f32) -> OpResult<f32> {
    ensure!(real.is_finite(), "an attribute is {real}");
    Ok(real)
}

/// The nearest to `real`.
pub(super) fn multiplier(real: f64) -> Multiplier {
    of_parts(ops::Multiplier::new(real).parts())
}

pub(super) fn of_parts((mantissa, exponent): (i32, i32)) -> Multiplier {
    Multiplier { mantissa, left: exponent.max(0) as u16, right: (-exponent).max(0) as u16 }
}

/// TFLite Micro works some scales out in `f32`.
pub(super) fn single(real: f64) -> f64 {
    f64::from(real as f32)
}
