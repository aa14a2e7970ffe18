//! Discrete Fourier transforms. An input is first cut, or filled up with zeros, to the length of the transform.

use num_complex::Complex64;
use rustfft::{FftDirection, FftPlannerScalar};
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
    if height == 1 && rows.shape()[rank - 2] == 1 {
        return Ok(rows.cast(cx.result_dtype()));
    }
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
    let (direction, scale) = match kind {
        FourierKind::Inverse | FourierKind::ToReal => (FftDirection::Inverse, 1.0 / length as f64),
        FourierKind::Forward | FourierKind::FromReal => (FftDirection::Forward, 1.0),
    };
    let (plan, rows) = (FftPlannerScalar::new().plan_fft(length, direction), outer.iter().product());
    let [mut row, mut scratch] = [length, plan.get_inplace_scratch_len()].map(|len| vec![Complex64::ZERO; len]);
    let (values, mut results) = (input.to_complexes(), Vec::with_capacity(rows * kept));
    for first in (0..rows).map(|row| row * given) {
        let stored = |at: usize| if at < given { values[first + at] } else { Complex64::ZERO };
        for (at, x) in row.iter_mut().enumerate() {
            *x = if kind == FourierKind::ToReal && at > length / 2 { stored(length - at).conj() } else { stored(at) };
        }
        plan.process_with_scratch(&mut row, &mut scratch);
        results.extend(row[..kept].iter().map(|bin| bin * scale));
    }
    Tensor::from_complexes(DType::C128, &[outer, &[kept]].concat(), results)
}
