//! When two tensors count as the same.

use tensmith_ir::{DType, Tensor};
use tensmith_quant::SMALLEST_MASK;

/// The greatest error that passes, as a share of the expected tensor's greatest magnitude.
pub const TOLERANCE: f64 = 1e-4;

/// Why results show nothing.
pub const NOTHING_FINITE: &str = "its results are empty or not finite";

/// The error of `found`, or how it differs if that is too much. The expected magnitude counts as at least `floor`.
///
/// Integers, booleans and strings must be equal. Where the expected value is NaN, any will do: runtimes differ in what
/// they make of one.
pub fn error(expected: &Tensor, found: &Tensor, floor: f64) -> Result<f64, String> {
    let dtype = expected.dtype();
    if (dtype, expected.shape()) != (found.dtype(), found.shape()) {
        return Err(format!("it gives {}, where the source gives {}", found.ty(), expected.ty()));
    }
    if !dtype.is_float() && !dtype.is_complex() {
        return if expected == found { Ok(0.0) } else { Err(format!("its {dtype} values differ")) };
    }
    let error = greatest_error(expected, found, peak(expected).max(floor).max(SMALLEST));
    let limit = match dtype {
        DType::F16 => 4.0 * 2f64.powi(-10),
        DType::BF16 => 4.0 * 2f64.powi(-7),
        _ => TOLERANCE,
    };
    if error <= limit {
        Ok(error)
    } else {
        Err(format!("its error is {error:.1e} of the peak value, and the limit {limit:.0e}"))
    }
}

/// As a share of `scale`, or of the expected value where that is greater, as a mask is.
fn greatest_error(expected: &Tensor, found: &Tensor, scale: f64) -> f64 {
    if expected.dtype() == DType::F32 && scale < SMALLEST_MASK {
        let (expected, found) = (expected.values::<f32>(), found.values::<f32>());
        let gap = greatest(expected.iter().zip(found.iter()).map(|(a, b)| a - b));
        if gap.is_finite() && greatest(expected.iter().copied()) <= scale {
            return gap / scale;
        }
    }
    let error = |(a, b): (f64, f64)| match (a - b).abs() / scale.max(a.abs()) {
        _ if a == b || a.is_nan() => 0.0,
        error if error.is_nan() => f64::INFINITY,
        error => error,
    };
    expected.to_parts().into_iter().zip(found.to_parts()).map(error).fold(0.0, f64::max)
}

/// The greatest magnitude, or NaN if there is one. Magnitudes are ordered as their bits are, and integers vectorize.
fn greatest(values: impl Iterator<Item = f32>) -> f64 {
    f32::from_bits(values.map(|value| value.abs().to_bits() as i32).fold(0, i32::max) as u32).into()
}

/// Below this, `float32` has lost too many digits to compare.
const SMALLEST: f64 = 1e-32;

/// The peak of a tensor of floats or complex numbers, and 0 for any other.
pub fn peak(tensor: &Tensor) -> f64 {
    let plain = (tensor.dtype() == DType::F32).then(|| greatest(tensor.values::<f32>().iter().copied()));
    match plain.filter(|&peak| peak < SMALLEST_MASK) {
        Some(peak) => peak,
        None if tensor.dtype().is_float() || tensor.dtype().is_complex() => peak_of(&tensor.to_parts()),
        None => 0.0,
    }
}

/// The share of the elements that are not NaN or infinite, and 0 if there are none.
pub fn finite_share(tensors: &[Tensor]) -> f64 {
    let floats = tensors.iter().filter(|tensor| tensor.dtype().is_float());
    let others = floats.flat_map(Tensor::to_reals).filter(|x| !x.is_finite()).count();
    let all: usize = tensors.iter().map(Tensor::count).sum();
    (all - others) as f64 / all.max(1) as f64
}

/// Whether any of some results has floats that vary. Zeros and booleans may agree however wrong the layers before are.
pub fn is_telling(results: &[Tensor]) -> bool {
    results.iter().any(|result| {
        result.dtype().is_float() && result.splat().is_none_or(|only| result.count() == 1 && only.to_reals() != [0.0])
    })
}

/// The greatest finite magnitude, but for masks: huge values with nothing near them, which would hide any error in the rest.
fn peak_of(values: &[f64]) -> f64 {
    let greatest_below = |limit: f64| values.iter().map(|x| x.abs()).filter(|&x| x < limit).fold(0.0, f64::max);
    let peak = greatest_below(f64::INFINITY);
    let rest = if peak >= SMALLEST_MASK { greatest_below(peak / 2.0) } else { peak };
    if rest < peak / 100.0 { rest } else { peak }
}
