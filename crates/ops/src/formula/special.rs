//! Special functions that are no core ops, by series and recurrences that are as exact as `float32`.

use std::f64::consts::{PI, TAU};

use crate::{Term, UnaryKind};

/// The asymptotic series, six steps up, and the reflection below zero.
pub fn digamma(x: Term) -> Term {
    let z = x.lt(0.0).select(1.0 - x, x);
    let (steps, far) = ((1.0 / (z.expand(-1) + x.graph.reals((0..6).map(f64::from)))).sum(-1), z + 6.0);
    let series = (1.0 / far.square()).polynomial(&[0.0, 1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0]);
    let (positive, fraction) = (far.log() - 0.5 / far - series - steps, x - x.round());
    let reflected = positive - PI / (fraction * PI).unary(UnaryKind::Tan);
    x.gt(0.0).select(positive, fraction.eq(0.0).select(f64::NAN, reflected))
}

/// Hurwitz's function: sixteen terms, and the rest by Euler and Maclaurin's formula.
pub fn zeta<'f>(s: Term<'f>, q: Term<'f>) -> Term<'f> {
    let (first, far) = ((q.expand(-1) + s.graph.reals((0..16).map(f64::from))).pow(-s.expand(-1)).sum(-1), q + 16.0);
    let (mut rest, mut factor) = (far / (s - 1.0) + 0.5, s / far);
    for (order, divisor) in [(1.0, 12.0), (3.0, -720.0), (5.0, 30240.0), (7.0, -1209600.0)] {
        rest = rest + factor / divisor;
        factor = factor * (s + order) * (s + (order + 1.0)) / far.square();
    }
    s.lt(1.0).select(f64::NAN, first + rest * far.pow(-s))
}

/// The derivative of that order of [`digamma`].
pub fn polygamma<'f>(order: Term<'f>, x: Term<'f>) -> Term<'f> {
    let sign = order.floor_mod(2.0) * 2.0 - 1.0;
    order.eq(0.0).select(digamma(x), sign * (order + 1.0).lgamma().exp() * zeta(order + 1.0, x))
}

/// Winitzki's estimate, and Newton's steps from there. `tail` is `1 - |x|`, which the caller may know more exactly.
pub fn inverse_erf<'f>(x: Term<'f>, tail: Term<'f>) -> Term<'f> {
    const SHAPE: f64 = 0.147;
    let (magnitude, is_central) = (x.abs(), tail.gt(0.5));
    let log = is_central.select((-x.square()).log1p(), (tail * (2.0 - tail)).log());
    let middle = log * 0.5 + 2.0 / (PI * SHAPE);
    let mut root = ((middle.square() - log / SHAPE).sqrt() - middle).relu().sqrt();
    for _ in 0..3 {
        let complement = root.unary(UnaryKind::Erfc);
        // In the tail, the logarithms are nearly straight where the values are not.
        let missing = is_central.select(magnitude - root.unary(UnaryKind::Erf), complement * (complement / tail).log());
        root = root + missing * root.square().exp() * (PI.sqrt() / 2.0);
    }
    tail.eq(0.0).select(f64::INFINITY, root) * x.sign()
}

/// `exp(-x)` times the modified function of the first kind, by its power series or, past 10, its asymptotic one.
pub fn scaled_bessel(order: f64, x: Term) -> Term {
    let series = |terms: i32, ratio: &dyn Fn(f64) -> f64| -> Vec<f64> {
        (0..terms).map(|last| (1..=last).map(|k| ratio(k.into())).product()).collect()
    };
    let half = x.min(10.0) * 0.5;
    let near = half.square().polynomial(&series(17, &|k| 1.0 / (k * (k + order)))) * half.pow(order) * (-x).exp();
    let far = (1.0 / x).polynomial(&series(8, &|k| ((2.0 * k - 1.0).powi(2) - 4.0 * order) / (8.0 * k)));
    x.gt(10.0).select(far * (x * TAU).rsqrt(), near)
}
