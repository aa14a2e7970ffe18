//! Discrete Fourier transforms. An input is first cut, or filled up with zeros, to the length of the transform.

use std::f64::consts::TAU;

use num_complex::Complex64;
use tensmith_ir::{DType, Dim, Eval, Infer, OpResult, Tensor, TensorType, Value, ensure, op};

use crate::check;
use crate::complex::{complex_of, part_of};

/// The longest transform.
const MAX_LENGTH: i64 = 1 << 24;

op! {
    /// The transform of each row. An inverse one divides by `length`.
    Fourier, FourierKind {
        Forward = "core.fft",
        Inverse = "core.ifft",
        /// From reals to the `length / 2 + 1` bins that determine the rest.
        FromReal = "core.rfft",
        /// From those bins to reals.
        ToReal = "core.irfft",
    } { input: Value, length: i32 }
    infer: infer_fourier,
    eval: eval_fourier,
}

fn infer_fourier(cx: &Infer, op: &Fourier) -> OpResult<TensorType> {
    let (shape, dtype, length) = (cx.shape(op.input)?, cx.dtype(op.input)?, Dim::Fixed(op.length.into()));
    check_length(length)?;
    let (dtype, len) = match op.kind {
        FourierKind::Forward | FourierKind::Inverse => (complex_of(part_of(dtype)?)?, length),
        FourierKind::FromReal => (complex_of(dtype)?, bins(length)),
        FourierKind::ToReal => (part_of(dtype)?, length),
    };
    Ok(TensorType::new(dtype, shape.with(check::axis(-1, shape.rank())?, len)))
}

fn eval_fourier(cx: &Eval, op: &Fourier) -> OpResult<Tensor> {
    let (shape, length) = (cx.result_shape(), op.length as usize);
    let transformed = transform_rows(cx.tensor(op.input), op.kind, length, shape[shape.len() - 1]);
    Ok(transformed.cast(cx.result_dtype()))
}

op! {
    /// The transform of each real matrix, at the two `lengths`. Rows keep the bins that determine the rest.
    RealFourier2D = "tfl.rfft2d" { input: Value, lengths: Value }
    infer: infer_real_2d,
    eval: eval_real_2d,
}

fn infer_real_2d(cx: &Infer, op: &RealFourier2D) -> OpResult<TensorType> {
    let (shape, [height, width]) = (cx.shape(op.input)?, check::sizes(cx, op.lengths)?);
    check_length(height).and(check_length(width))?;
    let matrix = check::axis(-2, shape.rank())?..shape.rank();
    Ok(TensorType::new(complex_of(cx.dtype(op.input)?)?, shape.spliced(matrix, [height, bins(width)])))
}

fn eval_real_2d(cx: &Eval, op: &RealFourier2D) -> OpResult<Tensor> {
    let (lengths, rank) = (cx.tensor(op.lengths).to_i64s(), cx.result_shape().len());
    let (height, width) = (lengths[0] as usize, lengths[1] as usize);
    let mut swapped: Vec<usize> = (0..rank).collect();
    swapped.swap(rank - 2, rank - 1);
    let rows = transform_rows(cx.tensor(op.input), FourierKind::FromReal, width, width / 2 + 1);
    let columns = transform_rows(&rows.permuted(&swapped), FourierKind::Forward, height, height);
    Ok(columns.permuted(&swapped).cast(cx.result_dtype()))
}

fn check_length(length: Dim) -> OpResult<()> {
    let fits = length.fixed().is_none_or(|length| (1..=MAX_LENGTH).contains(&length));
    ensure!(fits, "its length is {length}; the limit is 1 to {MAX_LENGTH}");
    Ok(())
}

fn bins(length: Dim) -> Dim {
    length.map(|length| Some(length / 2 + 1))
}

/// The first `kept` elements of each row's transform, as `complex128`.
fn transform_rows(input: &Tensor, kind: FourierKind, length: usize, kept: usize) -> Tensor {
    let (&given, outer) = input.shape().split_last().expect("the input has rows");
    let is_inverse = matches!(kind, FourierKind::Inverse | FourierKind::ToReal);
    let (turn, scale) = if is_inverse { (TAU, 1.0 / length as f64) } else { (-TAU, 1.0) };
    let angles = (0..length).map(|index| turn * index as f64 / length as f64);
    let roots: Vec<_> = angles.map(|angle| Complex64::new(libm::cos(angle), libm::sin(angle))).collect();
    let (values, mut results) = (input.to_complexes(), Vec::new());
    for row in 0..outer.iter().product() {
        let stored = |at: usize| if at < given { values[row * given + at] } else { Complex64::ZERO };
        let is_mirrored = |at: usize| kind == FourierKind::ToReal && at > length / 2;
        let row: Vec<_> =
            (0..length).map(|at| if is_mirrored(at) { stored(length - at).conj() } else { stored(at) }).collect();
        results.extend(transform(&row, &roots).into_iter().take(kept).map(|bin| bin * scale));
    }
    Tensor::from_complexes(DType::C128, &[outer, &[kept]].concat(), results)
}

/// Cooley and Tukey's recursion, on the least factor of the length. That length divides the number of `roots` of unity.
fn transform(row: &[Complex64], roots: &[Complex64]) -> Vec<Complex64> {
    let len = row.len();
    let Some(factor) = (2..=len).find(|&factor| len.is_multiple_of(factor)) else { return row.to_vec() };
    let part = |first| transform(&row[first..].iter().step_by(factor).copied().collect::<Vec<_>>(), roots);
    let parts: Vec<_> = (0..factor).map(part).collect();
    let root = |power: usize| roots[power % len * (roots.len() / len)];
    let bin =
        |bin: usize| parts.iter().enumerate().map(|(first, part)| part[bin % part.len()] * root(first * bin)).sum();
    (0..len).map(bin).collect()
}
