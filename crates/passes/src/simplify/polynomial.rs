//! Reads elementwise arithmetic as a polynomial, so that a formula is recognized however it is bracketed.

use tensmith_ir::Value;
use tensmith_ir::rewrite::Rewriter;
use tensmith_ops::{Activation, Binary, BinaryKind, Unary, UnaryKind};

use crate::matching::Matching;

/// How many ops deep a formula may be.
const MAX_DEPTH: usize = 6;
/// How far a coefficient may be from the true one: constants are written with seven digits or more.
const TOLERANCE: f64 = 1e-6;

/// A polynomial in a value `x` and a function of it, the gate. Entry `[i][j]` multiplies `gate^i * x^j`.
#[derive(Clone, Copy, Default)]
pub struct Polynomial(pub [[f64; 4]; 2]);

impl Polynomial {
    /// A value as a polynomial, if it is made of nothing but `x`, `gate` and numbers that do not widen `x`.
    pub fn of(rw: &Rewriter, value: Value, x: Value, gate: Value) -> Option<Self> {
        Self::read(rw, value, [x, gate], MAX_DEPTH)
    }

    /// Whether the two have the same coefficients, but for the rounding of constants.
    pub fn is_close_to(self, other: Self) -> bool {
        self.terms().zip(other.terms()).all(|((.., a), (.., b))| (a - b).abs() <= TOLERANCE * b.abs())
    }

    fn read(rw: &Rewriter, value: Value, [x, gate]: [Value; 2], depth: usize) -> Option<Self> {
        if value == x || value == gate {
            return Self::term(usize::from(value == gate), usize::from(value == x), 1.0);
        }
        if let Some(number) = rw.number(value) {
            return Self::term(0, 0, number)
                .filter(|_| rw.shape(value).is_ok_and(|own| rw.shape(x).is_ok_and(|x| own.fits_in(&x))));
        }
        let read = |operand| Self::read(rw, operand, [x, gate], depth.checked_sub(1)?);
        let number = |number| Self::term(0, 0, number);
        match (rw.producer(value), rw.producer(value)) {
            (Ok(Unary { kind: UnaryKind::Neg, input }), _) => read(input)?.times(number(-1.0)?),
            (Ok(Unary { kind: UnaryKind::Square, input }), _) => read(input).and_then(|base| base.times(base)),
            (_, Ok(Binary { kind, lhs, rhs, activation: Activation::None })) => match (kind, read(lhs)?, read(rhs)?) {
                (BinaryKind::Add, lhs, rhs) => lhs.plus(rhs),
                (BinaryKind::Sub, lhs, rhs) => lhs.plus(rhs.times(number(-1.0)?)?),
                (BinaryKind::Mul, lhs, rhs) => lhs.times(rhs),
                (BinaryKind::Div, lhs, _) => lhs.times(number(1.0 / rw.number(rhs)?)?),
                (BinaryKind::Pow, base, _) if rw.number(rhs) == Some(3.0) => base.times(base)?.times(base),
                _ => None,
            },
            _ => None,
        }
    }

    fn term(gates: usize, xs: usize, coefficient: f64) -> Option<Self> {
        let mut term = Self::default();
        *term.0.get_mut(gates)?.get_mut(xs)? = coefficient;
        Some(term)
    }

    fn terms(self) -> impl Iterator<Item = (usize, usize, f64)> {
        (0..8).map(move |at| (at / 4, at % 4, self.0[at / 4][at % 4]))
    }

    fn plus(mut self, other: Self) -> Option<Self> {
        other.terms().for_each(|(i, j, coefficient)| self.0[i][j] += coefficient);
        self.terms().all(|(.., coefficient)| coefficient.is_finite()).then_some(self)
    }

    /// The product, unless its degree is too high.
    fn times(self, other: Self) -> Option<Self> {
        let pairs = self.terms().flat_map(|a| other.terms().map(move |b| (a.0 + b.0, a.1 + b.1, a.2 * b.2)));
        pairs
            .filter(|term| term.2 != 0.0)
            .try_fold(Self::default(), |sum, (i, j, product)| sum.plus(Self::term(i, j, product)?))
    }
}
