//! Every Fourier transform from that of real rows: a fast one where the length is a power of two, and otherwise a
//! matrix product.

use std::f64::consts::TAU;

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, Tensor, rule};
use tensmith_ops::{Activation, Fourier, FourierKind, FullyConnected, RealFourier2D, Term};

use crate::repair::replace_by;

/// The longest transform that is stored as a matrix, which then takes 64 MB.
const MAX_DENSE_LENGTH: usize = 4096;

pub const RULES: &[Rule] = &[rule!(by_real_transform, Rounding), rule!(rows_then_columns, Rounding)];

fn by_real_transform(rw: &mut Rewriter, op: Fourier) -> Rewrite {
    let length = op.length as usize;
    rw.require(matches!(rw.facts().dtype(op.input)?, DType::F32 | DType::C64), "it has no float64 transforms")?;
    let is_practical = length.is_power_of_two() || length <= MAX_DENSE_LENGTH;
    rw.require(is_practical, "a length above 4096 must be a power of two; pad the signal to one")?;
    replace_by(rw, [op.input], |[input]| {
        Ok(match op.kind {
            FourierKind::FromReal if is_fast(length) => fast(input, length),
            FourierKind::FromReal => {
                let (real, imaginary) = half_spectrum(input, length);
                real.with_imaginary(imaginary)
            }
            FourierKind::Forward => {
                let (real, imaginary) = complex_spectrum(input.parts(), length);
                real.with_imaginary(imaginary)
            }
            // Swapping the parts before and after turns a transform into its inverse.
            FourierKind::Inverse => {
                let (real, imaginary) = input.parts();
                let (imaginary, real) = complex_spectrum((imaginary, real), length);
                (real / length as f64).with_imaginary(imaginary / length as f64)
            }
            // The difference of a spectrum's parts is the Hartley transform, which is real and its own inverse.
            FourierKind::ToReal => {
                let ((real, imaginary), bins) = (input.parts(), length / 2 + 1);
                let (real, imaginary) = mirrored((real.resized(-1, bins), imaginary.resized(-1, bins)), length);
                let (real, imaginary) = mirrored(half_spectrum(real - imaginary, length), length);
                (real - imaginary) / length as f64
            }
        })
    })
}

fn rows_then_columns(rw: &mut Rewriter, op: RealFourier2D) -> Rewrite {
    let lengths = rw.facts().ints(op.lengths).ok_or(Decline::Because("its lengths are not constant"))?;
    replace_by(rw, [op.input], |[input]| {
        let graph = input.graph;
        let rows = graph.emit(Fourier { kind: FourierKind::FromReal, input: op.input, length: lengths[1] as i32 });
        let columns = Fourier { kind: FourierKind::Forward, input: rows.transposed().value, length: lengths[0] as i32 };
        Ok(graph.emit(columns).transposed())
    })
}

/// Whether the fast transform takes rows of this length.
fn is_fast(length: usize) -> bool {
    length.is_power_of_two() && length > 1
}

fn fast(rows: Term, length: usize) -> Term {
    let lengths = rows.graph.ints([1, length as i64]).value;
    rows.graph.emit(RealFourier2D { input: rows.expand(-2).value, lengths }).squeeze(-2)
}

/// The parts of the first `length / 2 + 1` bins of real rows.
fn half_spectrum(rows: Term, length: usize) -> (Term, Term) {
    if is_fast(length) {
        return fast(rows, length).parts();
    }
    let (input, bins) = (rows.resized(-1, length).value, length / 2 + 1);
    let project = |wave: fn(f64) -> f64| {
        let angles = (0..bins * length).map(|at| -TAU * (at / length * (at % length) % length) as f64 / length as f64);
        let weights = rows.graph.constant(Tensor::from_reals(DType::F32, &[bins, length], angles.map(wave))).value;
        rows.graph.emit(FullyConnected { input, weights, bias: None, keep_dims: true, activation: Activation::None })
    };
    (project(libm::cos), project(libm::sin))
}

/// All bins of a real row's spectrum, from the first half. A bin that is its own mirror image has no imaginary part.
fn mirrored<'f>((real, imaginary): (Term<'f>, Term<'f>), length: usize) -> (Term<'f>, Term<'f>) {
    let sources = real.graph.ints((0..length).map(|bin| bin.min(length - bin) as i64));
    let sign = |bin: usize| if bin == 0 { 0.0 } else { f64::from(length.cmp(&(2 * bin)) as i8) };
    (real.take(-1, sources), imaginary.take(-1, sources) * real.graph.reals((0..length).map(sign)))
}

fn complex_spectrum<'f>((real, imaginary): (Term<'f>, Term<'f>), length: usize) -> (Term<'f>, Term<'f>) {
    let [(a, b), (c, d)] = [real, imaginary].map(|part| mirrored(half_spectrum(part, length), length));
    (a - d, b + c)
}
