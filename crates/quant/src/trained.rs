//! The ranges that quantization-aware training leaves on activations.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, apply_rules};
use tensmith_ir::{DType, Module, Value, rule};
use tensmith_ops::{BinaryKind, Dequantize, Emit, FakeQuant, FixedFakeQuant, Quantize};

use crate::interval::Grid;

/// Turns each simulated rounding that `int8` can do into a real one, whose scale the quantizer then keeps.
pub fn keep_trained_ranges(module: &mut Module) {
    apply_rules(
        module,
        module.body(),
        &[&[rule!(keep_range, Rounding), rule!(keep_fixed_range, Rounding)]],
        &mut vec![],
    );
}

/// Whether a module rounds any activation itself, and so may need no calibration.
pub fn has_trained_ranges(module: &Module) -> bool {
    module.walk(module.body()).into_iter().any(|op| module.is::<Quantize>(op))
}

fn keep_range(rw: &mut Rewriter, op: FakeQuant) -> Rewrite {
    let bound = |bound| Some(Module::constant(rw, bound)?.splat()?.values::<f32>()[0]);
    let range = bound(op.min).zip(bound(op.max)).ok_or(Decline::Because("it has no one fixed range"))?;
    round(rw, op.input, range, op.levels())
}

fn keep_fixed_range(rw: &mut Rewriter, op: FixedFakeQuant) -> Rewrite {
    round(rw, op.input, (op.min, op.max), (0.0, ((1 << op.bits) - 1) as f32))
}

fn round(rw: &mut Rewriter, mut input: Value, (min, max): (f32, f32), (lowest, highest): (f32, f32)) -> Rewrite {
    let scale = (max - min) / (highest - lowest);
    rw.require(highest <= 255.0 && scale.is_normal() && scale > 0.0, "int8 does not have its levels")?;
    let zero = (lowest - min / scale).clamp(lowest, highest).round();
    // Kernels saturate at the ends of `int8`, so an end that lies within them takes an op.
    for (level, end, kind) in [(lowest, 0.0, BinaryKind::Maximum), (highest, 255.0, BinaryKind::Minimum)] {
        if level != end {
            input = rw.binary(kind, input, f64::from((level - zero) * scale))?;
        }
    }
    let to = Grid { storage: DType::I8, scale, zero_point: zero as i32 - 128 }.element();
    let input = rw.emit(Quantize { input, to })?;
    rw.replace_root_with(Dequantize { input })
}
