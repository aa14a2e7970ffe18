//! What terms compute: operators, functions, comparisons and reductions. Operands broadcast.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use tensmith_ir::{DType, OpResult};

use super::{Axis, Term};
use crate::*;

macro_rules! operators {
    ($($operator:ident $method:ident $kind:ident),+) => {$(
        impl<'f, Rhs: Into<Operand>> $operator<Rhs> for Term<'f> {
            type Output = Self;

            fn $method(self, rhs: Rhs) -> Self {
                self.binary(BinaryKind::$kind, rhs)
            }
        }

        impl<'f> $operator<Term<'f>> for f64 {
            type Output = Term<'f>;

            fn $method(self, rhs: Term<'f>) -> Term<'f> {
                rhs.number(self).binary(BinaryKind::$kind, rhs)
            }
        }
    )+};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);
operators!(BitAnd bitand LogicalAnd, BitOr bitor LogicalOr, BitXor bitxor BitwiseXor);

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(UnaryKind::Neg)
    }
}

impl Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(UnaryKind::LogicalNot)
    }
}

macro_rules! functions {
    (unary: $($unary:ident $unary_kind:ident),+; binary: $($binary:ident $binary_kind:ident),+) => {
        impl Term<'_> {
            $(#[doc = concat!("[`UnaryKind::", stringify!($unary_kind), "`]")]
            pub fn $unary(self) -> Self {
                self.unary(UnaryKind::$unary_kind)
            })+

            $(#[doc = concat!("[`BinaryKind::", stringify!($binary_kind), "`]")]
            pub fn $binary(self, rhs: impl Into<Operand>) -> Self {
                self.binary(BinaryKind::$binary_kind, rhs)
            })+
        }
    };
}

functions! {
    unary: abs Abs, ceil Ceil, cos Cos, exp Exp, expm1 Expm1, floor Floor, lgamma Lgamma, log Log, log1p Log1p,
        logistic Logistic, relu Relu, round Round, rsqrt Rsqrt, sign Sign, sin Sin, sqrt Sqrt, square Square, tanh Tanh;
    binary: atan2 Atan2, eq Equal, floor_div FloorDiv, floor_mod FloorMod, ge GreaterEqual, gt Greater, le LessEqual,
        lt Less, max Maximum, min Minimum, ne NotEqual, pow Pow, shift_right RightShift
}

impl Term<'_> {
    /// Any function of each element.
    pub fn unary(self, kind: UnaryKind) -> Self {
        self.graph.emit(Unary { kind, input: self.value })
    }

    /// Any function of each pair of elements.
    pub fn binary(self, kind: BinaryKind, rhs: impl Into<Operand>) -> Self {
        self.graph.build(|builder| builder.binary(kind, self.value, rhs))
    }

    /// Kept from `least` to `greatest`.
    pub fn clamp(self, least: impl Into<Operand>, greatest: impl Into<Operand>) -> Self {
        self.min(greatest).max(least)
    }

    /// The scaled exponential linear unit.
    pub fn selu(self) -> Self {
        self.unary(UnaryKind::Elu).binary(BinaryKind::Prelu, SELU_ALPHA) * SELU_SCALE
    }

    /// `x / (|x| + 1)`
    pub fn softsign(self) -> Self {
        self / (self.abs() + 1.0)
    }

    /// `on_true` where this holds, and `on_false` elsewhere. Two numbers give `float32`.
    pub fn select(self, on_true: impl Into<Operand>, on_false: impl Into<Operand>) -> Self {
        let (on_true, on_false) = (on_true.into(), on_false.into());
        let like = match (&on_true, &on_false) {
            (&Operand::Value(value), _) | (_, &Operand::Value(value)) => self.graph.term(value),
            _ => self.graph.real(0.0),
        };
        let (on_true, on_false) = (like.beside(on_true).value, like.beside(on_false).value);
        self.graph.emit(Select { condition: self.value, on_true, on_false })
    }

    /// Converted to another element type.
    pub fn cast(self, to: DType) -> Self {
        self.graph.build(|builder| builder.cast(self.value, to))
    }

    /// Converted to the element type of `other`.
    pub fn cast_like(self, other: Self) -> Self {
        self.graph.build(|builder| builder.cast(self.value, builder.facts().dtype(other.value)?))
    }

    /// Converted to `float32`.
    pub fn to_real(self) -> Self {
        self.cast(DType::F32)
    }

    /// Converted to `int32`, the type of sizes and indices.
    pub fn to_index(self) -> Self {
        self.cast(DType::I32)
    }

    /// The same bytes as elements of another type.
    pub fn bitcast(self, to: DType) -> Self {
        if self.dtype() == Ok(to) { self } else { self.graph.emit(Bitcast { input: self.value, to: to.into() }) }
    }

    /// How many bits of each integer are set, as `int32`. Each byte is looked up in a table.
    pub fn count_ones(self) -> OpResult<Self> {
        let table = self.graph.ints((0..=u8::MAX).map(|byte| byte.count_ones().into()));
        let by_byte = table.take(0, self.bitcast(DType::U8).to_index());
        Ok(if self.dtype()?.width() == 1 { by_byte } else { by_byte.sum(-1) })
    }

    /// The polynomial with these coefficients, from the constant one up, by Horner's rule.
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        let (&highest, lower) = coefficients.split_last().expect("a polynomial has a coefficient");
        lower.iter().rev().fold(self.number(highest), |sum, &coefficient| self * sum + coefficient)
    }

    /// The real and the imaginary part of complex numbers.
    pub fn parts(self) -> (Self, Self) {
        if let Some(Complex { real, imaginary }) = self.producer() {
            return (self.graph.term(real), self.graph.term(imaginary));
        }
        let part = |kind| self.graph.emit(ComplexPart { kind, input: self.value });
        (part(PartKind::Real), part(PartKind::Imaginary))
    }

    /// The complex numbers with these real parts, and `imaginary` ones of the same shape.
    pub fn with_imaginary(self, imaginary: Self) -> Self {
        self.graph.emit(Complex { real: self.value, imaginary: imaginary.value })
    }

    /// Applies a function that is linear over the reals: to complex numbers, part by part.
    pub fn map_parts(self, linear: impl Fn(Self) -> Self) -> OpResult<Self> {
        if !self.dtype()?.is_complex() {
            return Ok(linear(self));
        }
        let (real, imaginary) = self.parts();
        Ok(linear(real).with_imaginary(linear(imaginary)))
    }

    /// Combined along `axes`.
    pub fn reduce(self, kind: ReduceKind, axes: impl IntoIterator<Item = impl Axis>, keep_dims: bool) -> Self {
        let axes = self.graph.ints(axes.into_iter().map(|axis| axis.signed().into())).value;
        self.graph.emit(Reduce { kind, input: self.value, axes, keep_dims })
    }

    /// Summed along one axis, which goes.
    pub fn sum(self, axis: impl Axis) -> Self {
        self.reduce(ReduceKind::Sum, [axis], false)
    }

    /// The greatest along one axis, which goes.
    pub fn greatest(self, axis: impl Axis) -> Self {
        self.reduce(ReduceKind::Max, [axis], false)
    }

    /// The index of the first greatest or least along one axis, as an `int32` or an `int64`.
    pub fn arg_reduce(self, kind: ArgKind, axis: impl Axis, index: DType) -> Self {
        let axis = self.graph.int(axis.signed().into()).value;
        self.graph.emit(ArgReduce { kind, input: self.value, axis, index: index.into() })
    }

    /// The `int32` index of the first greatest along one axis.
    pub fn arg_max(self, axis: impl Axis) -> Self {
        self.arg_reduce(ArgKind::Max, axis, DType::I32)
    }

    /// [`Softmax`] along one axis.
    pub fn softmax(self, axis: impl Axis) -> Self {
        self.graph.emit(Softmax { input: self.move_axis(axis, -1).value, beta: 1.0 }).move_axis(-1, axis)
    }

    /// [`LogSoftmax`] along one axis.
    pub fn log_softmax(self, axis: impl Axis) -> Self {
        self.graph.emit(LogSoftmax { input: self.move_axis(axis, -1).value }).move_axis(-1, axis)
    }

    /// For each element, the sum of those ahead of it along one axis.
    pub fn sum_before(self, axis: impl Axis) -> Self {
        let axis = self.graph.int(axis.signed().into()).value;
        self.graph.emit(Cumsum { input: self.value, axis, exclusive: true, reverse: false })
    }

    /// The `k` greatest of each row in falling order, and their indices.
    pub fn top(self, k: Self) -> OpResult<(Self, Self)> {
        let results = self.graph.emit_all(TopK { input: self.value, k: k.value })?;
        Ok((results[0], results[1]))
    }

    /// The matrix product over the last two axes.
    pub fn matmul(self, rhs: Self) -> Self {
        self.graph.emit(BatchMatMul { lhs: self.value, rhs: rhs.value, transpose_lhs: false, transpose_rhs: false })
    }

    /// Combines the slices that have the same id into one of `count` rows. A negative id drops its slice.
    pub fn by_segment(self, kind: SegmentKind, ids: Self, count: Self) -> Self {
        self.graph.emit(Segment { kind, input: self.value, ids: ids.value, count: count.value })
    }

    /// With each slice that the last axis of `indices` names combined with its update.
    pub fn scatter(self, kind: ScatterKind, indices: Self, updates: Self) -> Self {
        self.graph.emit(Scatter { kind, input: self.value, indices: indices.value, updates: updates.value })
    }
}
