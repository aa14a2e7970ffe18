//! Ops that normalize along the last axis.

use tensmith_ir::{Eval, Infer, OpResult, Tensor, TensorType, Value, ensure, op};

use crate::check;
use crate::matmul::dot;

op! {
    /// `exp(beta * x)`, as a share of its row's sum.
    Softmax = "tfl.softmax" { input: Value, beta: f32 = 1.0 }
    infer: |cx, op| infer_rows(cx, op.input),
    eval: |cx, op| Ok(map_rows(cx, op.input, |row| softmax(row, op.beta.into()))),
}

fn softmax(row: &mut [f64], beta: f64) {
    row.iter_mut().for_each(|x| *x *= beta);
    log_softmax(row);
    row.iter_mut().for_each(|x| *x = libm::exp(*x));
}

op! {
    /// The logarithm of [`Softmax`].
    LogSoftmax = "tfl.log_softmax" { input: Value }
    infer: |cx, op| infer_rows(cx, op.input),
    eval: |cx, op| Ok(map_rows(cx, op.input, log_softmax)),
}

fn log_softmax(row: &mut [f64]) {
    let greatest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let log_sum = libm::log(row.iter().map(|x| libm::exp(x - greatest)).sum());
    row.iter_mut().for_each(|x| *x = *x - greatest - log_sum);
}

op! {
    /// Each row over its length, which counts as at least [`L2Normalize::LEAST_LENGTH`].
    L2Normalize = "tfl.l2_normalization" { input: Value }
    infer: |cx, op| infer_rows(cx, op.input),
    eval: |cx, op| Ok(map_rows(cx, op.input, l2_normalize)),
}

impl L2Normalize {
    /// What keeps a row of zeros from being divided by zero.
    pub const LEAST_LENGTH: f64 = 1e-6;
}

fn l2_normalize(row: &mut [f64]) {
    let length = dot(row, row).sqrt().max(L2Normalize::LEAST_LENGTH);
    row.iter_mut().for_each(|x| *x /= length);
}

op! {
    /// `x / (bias + alpha * s) ^ beta`, where `s` sums the squares within `radius` of `x` in its row.
    LocalResponseNorm = "tfl.local_response_normalization" {
        input: Value,
        radius: i32,
        bias: f32,
        alpha: f32,
        beta: f32,
    }
    infer: |cx, op| {
        ensure!(op.radius >= 0, "its radius is negative");
        infer_rows(cx, op.input)
    },
    eval: |cx, op| Ok(map_rows(cx, op.input, |row| local_response_norm(row, op))),
}

fn local_response_norm(row: &mut [f64], op: &LocalResponseNorm) {
    let (given, radius) = (row.to_vec(), op.radius as usize);
    for (at, x) in row.iter_mut().enumerate() {
        let near = &given[at.saturating_sub(radius)..given.len().min(at + radius + 1)];
        *x /= libm::pow(f64::from(op.bias) + f64::from(op.alpha) * dot(near, near), op.beta.into());
    }
}

fn infer_rows(cx: &Infer, input: Value) -> OpResult<TensorType> {
    ensure!(cx.shape(input)?.rank() > 0, "its input is a scalar");
    check::reals(cx, input)
}

fn map_rows(cx: &Eval, input: Value, f: impl Fn(&mut [f64])) -> Tensor {
    let input = cx.tensor(input);
    let mut values = input.to_reals();
    values.chunks_mut(input.shape()[input.shape().len() - 1].max(1)).for_each(f);
    Tensor::from_reals(input.dtype(), input.shape(), values)
}
