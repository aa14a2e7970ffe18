//! Ops on `float16` and `bfloat16` compute in `float32`.
//!
//! Each result is cast to the type that TensorFlow gives it, so outputs, variables and loops keep theirs. The next op
//! reads past that cast, which is then dead. A cast that the model itself asks for rounds all the same.

use tensmith_ir::{Builder, DType, Module, OpResult, Value, Values};
use tensmith_ops::{Cast, Emit};

use super::node::Node;

/// The ops whose results from some index on are `float32`, or of a type that they name, whatever their operands are.
const OWN_RESULT_TYPES: &[(&[&str], usize)] = &[
    (&["Bitcast", "Cast", "SparseMatMul"], 0),
    (&["CropAndResize", "ResizeArea", "ResizeBicubic", "ResizeBilinear", "ScaleAndTranslate"], 0),
    (&["FusedBatchNormGradV2", "FusedBatchNormGradV3", "FusedBatchNormV2", "FusedBatchNormV3"], 1),
];

/// Lowers an op with its half-precision operands widened.
pub fn widened(n: &mut Node, lower: fn(&mut Node) -> OpResult<Values>) -> OpResult<Values> {
    let mut half = None;
    for index in 0..n.operands.len() {
        let operand = n.operands[index];
        if let Some(dtype) = n.ty(operand).element().and_then(|element| element.plain()).filter(|&own| own.is_half()) {
            half = Some(dtype);
            n.operands[index] = unrounded(n, operand)?;
        }
    }
    let mut results = lower(n)?;
    let Some(half) = half else { return Ok(results) };
    let own = OWN_RESULT_TYPES.iter().find(|(names, _)| names.contains(&n.attrs().name()));
    for result in results.iter_mut().take(own.map_or(usize::MAX, |&(_, first)| first)) {
        if n.dtype(*result)? == DType::F32 {
            *result = n.cast(*result, half)?;
        }
    }
    Ok(results)
}

fn unrounded(b: &mut Builder, half: Value) -> OpResult<Value> {
    let cast = Module::producer(b, half).and_then(|op| b.view::<Cast>(op));
    match cast.filter(|cast| b.facts().dtype(cast.input) == Ok(DType::F32)) {
        Some(cast) => Ok(cast.input),
        None => b.cast(half, DType::F32),
    }
}

/// A cast whose rounding the next op does not read past.
pub fn rounding_cast(b: &mut Builder, input: Value, to: DType) -> OpResult<Value> {
    let rounded = b.cast(input, to)?;
    if !to.is_half() {
        return Ok(rounded);
    }
    let wide = b.cast(rounded, DType::F32)?;
    b.cast(wide, to)
}
