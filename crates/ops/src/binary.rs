//! Elementwise ops of two operands, which broadcast.

use std::cmp::Ordering;

use num_complex::Complex64;
use tensmith_ir::{DType, Dim, Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op, op_error};

use crate::{Activation, check};

op! {
    /// A function of each pair of elements.
    Binary, BinaryKind {
        Add = "tfl.add",
        Atan2 = "tfl.atan2",
        BitwiseAnd = "core.bitwise_and",
        BitwiseOr = "core.bitwise_or",
        BitwiseXor = "tfl.bitwise_xor",
        /// Integers round toward zero.
        Div = "tfl.div",
        Equal = "tfl.equal",
        FloorDiv = "tfl.floor_div",
        FloorMod = "tfl.floor_mod",
        Greater = "tfl.greater",
        GreaterEqual = "tfl.greater_equal",
        LeftShift = "core.left_shift",
        Less = "tfl.less",
        LessEqual = "tfl.less_equal",
        LogicalAnd = "tfl.logical_and",
        LogicalOr = "tfl.logical_or",
        Maximum = "tfl.maximum",
        Minimum = "tfl.minimum",
        Mul = "tfl.mul",
        NotEqual = "tfl.not_equal",
        Pow = "tfl.pow",
        /// `lhs` where it is not negative, and `lhs * rhs` elsewhere.
        Prelu = "tfl.prelu",
        RightShift = "tfl.right_shift",
        SquaredDifference = "tfl.squared_difference",
        Sub = "tfl.sub",
        /// The remainder that has the sign of `lhs`.
        TruncateMod = "core.truncate_mod",
    } { lhs: Value, rhs: Value, activation: Activation }
    infer: infer_binary,
    sizes: binary_sizes,
    eval: eval_binary,
}

impl Binary {
    /// The op with no activation.
    pub fn new(kind: BinaryKind, lhs: Value, rhs: Value) -> Self {
        Self { kind, lhs, rhs, activation: Activation::None }
    }
}

impl BinaryKind {
    /// Whether it can apply an activation to its result.
    pub fn takes_activation(self) -> bool {
        matches!(self, Self::Add | Self::Sub | Self::Mul | Self::Div)
    }

    /// Whether it compares, and so gives booleans.
    pub fn compares(self) -> bool {
        self.comparison().is_some()
    }

    /// Whether its operands may be swapped.
    pub fn commutes(self) -> bool {
        use BinaryKind::*;
        matches!(self, Add | Mul | Maximum | Minimum | SquaredDifference | Equal | NotEqual | LogicalAnd | LogicalOr)
    }

    /// Whether it holds for an order of its operands, if it compares.
    #[inline(always)]
    pub fn comparison(self) -> Option<fn(Option<Ordering>) -> bool> {
        Some(match self {
            Self::Equal => |order| order.is_some_and(Ordering::is_eq),
            Self::NotEqual => |order| order.is_none_or(Ordering::is_ne),
            Self::Greater => |order| order.is_some_and(Ordering::is_gt),
            Self::GreaterEqual => |order| order.is_some_and(Ordering::is_ge),
            Self::Less => |order| order.is_some_and(Ordering::is_lt),
            Self::LessEqual => |order| order.is_some_and(Ordering::is_le),
            _ => return None,
        })
    }

    pub(crate) fn on_reals(self) -> Option<fn(f64, f64) -> f64> {
        Some(match self {
            Self::Add => |a, b| a + b,
            Self::Atan2 => libm::atan2,
            Self::Div => |a, b| a / b,
            Self::FloorMod => |a, b| if a % b * b.signum() < 0.0 { a % b + b } else { a % b },
            Self::Maximum => |a, b| if a.is_nan() || a > b { a } else { b },
            Self::Minimum => |a, b| if a.is_nan() || a < b { a } else { b },
            Self::Mul => |a, b| a * b,
            Self::Pow => libm::pow,
            Self::Prelu => |a, b| if a >= 0.0 { a } else { a * b },
            Self::SquaredDifference => |a, b| (a - b) * (a - b),
            Self::Sub => |a, b| a - b,
            Self::TruncateMod => |a, b| a % b,
            _ => return None,
        })
    }

    /// What it does to integers, before they wrap. The function gives `None` where the result is not defined.
    #[inline(always)]
    pub fn on_ints(self) -> Option<fn(i128, i128) -> Option<i128>> {
        Some(match self {
            Self::Add => |a, b| Some(a + b),
            Self::BitwiseAnd => |a, b| Some(a & b),
            Self::BitwiseOr => |a, b| Some(a | b),
            Self::BitwiseXor => |a, b| Some(a ^ b),
            Self::Div => i128::checked_div,
            Self::FloorDiv => floor_div,
            Self::FloorMod => |a, b| Some(a - floor_div(a, b)? * b),
            Self::LeftShift => |a, b| Some(a << b.clamp(0, 127)),
            Self::LogicalAnd => |a, b| Some((a != 0 && b != 0).into()),
            Self::LogicalOr => |a, b| Some((a != 0 || b != 0).into()),
            Self::Maximum => |a, b| Some(a.max(b)),
            Self::Minimum => |a, b| Some(a.min(b)),
            Self::Mul => |a, b| Some(a.wrapping_mul(b)),
            Self::Pow => |a, b| Some(a.wrapping_pow(b.try_into().ok()?)),
            Self::RightShift => |a, b| Some(a >> b.clamp(0, 127)),
            Self::SquaredDifference => |a, b| Some((a - b).wrapping_mul(a - b)),
            Self::Sub => |a, b| Some(a - b),
            Self::TruncateMod => i128::checked_rem,
            _ => return None,
        })
    }

    fn on_complexes(self) -> Option<fn(Complex64, Complex64) -> Complex64> {
        Some(match self {
            Self::Add => |a, b| a + b,
            Self::Div => |a, b| a / b,
            Self::Mul => |a, b| a * b,
            Self::Sub => |a, b| a - b,
            _ => return None,
        })
    }

    /// Applies it to two tensors of one shape.
    fn apply(self, lhs: &Tensor, rhs: &Tensor) -> OpResult<Tensor> {
        let (dtype, shape) = (lhs.dtype(), lhs.shape());
        let unfit = || op_error!("it does not take {dtype}");
        if let Some(holds) = self.comparison() {
            Ok(Tensor::from_bools(shape, order(lhs, rhs).into_iter().map(holds)))
        } else if dtype.is_float() && self == Self::FloorDiv {
            // The quotient is rounded first, as in TensorFlow: 1 // 0.1 is 10.
            crate::UnaryKind::Floor.apply(&Self::Div.apply(lhs, rhs)?)
        } else if dtype.is_float() {
            Ok(Tensor::from_reals(
                dtype,
                shape,
                zip::<_, _, Vec<_>>(lhs, rhs, Tensor::to_reals, self.on_reals().ok_or_else(unfit)?),
            ))
        } else if dtype.is_complex() {
            let f = self.on_complexes().ok_or_else(unfit)?;
            Ok(Tensor::from_complexes(dtype, shape, zip(lhs, rhs, Tensor::to_complexes, f)))
        } else {
            let ints: Option<Vec<_>> = zip(lhs, rhs, Tensor::to_ints, self.on_ints().ok_or_else(unfit)?);
            let undefined = || op_error!("it divides an integer by zero, or raises one to a negative power");
            Ok(Tensor::from_ints(dtype, shape, ints.ok_or_else(undefined)?))
        }
    }
}

#[inline(always)]
fn floor_div(a: i128, b: i128) -> Option<i128> {
    let quotient = a.checked_div(b)?;
    Some(quotient - i128::from(quotient * b != a && (a < 0) != (b < 0)))
}

fn order(lhs: &Tensor, rhs: &Tensor) -> Vec<Option<Ordering>> {
    match lhs.dtype() {
        DType::String => zip(lhs, rhs, Tensor::strings, |a, b| a.partial_cmp(&b)),
        dtype if dtype.is_complex() => zip(lhs, rhs, Tensor::to_complexes, |a, b| (a == b).then_some(Ordering::Equal)),
        dtype if dtype.is_float() => zip(lhs, rhs, Tensor::to_reals, |a, b| a.partial_cmp(&b)),
        _ => zip(lhs, rhs, Tensor::to_ints, |a, b| a.partial_cmp(&b)),
    }
}

fn zip<T, U, C>(lhs: &Tensor, rhs: &Tensor, widen: fn(&Tensor) -> Vec<T>, f: impl Fn(T, T) -> U) -> C
where
    C: FromIterator<U>,
{
    widen(lhs).into_iter().zip(widen(rhs)).map(|(a, b)| f(a, b)).collect()
}

fn infer_binary(cx: &Infer, op: &Binary) -> OpResult<TensorType> {
    ensure!(op.activation == Activation::None || op.kind.takes_activation(), "it takes no activation");
    let shape = check::broadcast(&cx.shape(op.lhs)?, &cx.shape(op.rhs)?)?;
    let element = check::common_element(cx, &[op.lhs, op.rhs])?;
    if op.kind.compares() {
        return Ok(TensorType::new(DType::Bool, shape));
    }
    check::numbers(cx, op.lhs)?;
    Ok(TensorType::new(element, shape))
}

fn binary_sizes(cx: &Infer, op: &Binary) -> Option<Shape> {
    let f = op.kind.on_ints().filter(|_| op.activation == Activation::None)?;
    let (lhs, rhs) = (cx.sizes(op.lhs).ok()?, cx.sizes(op.rhs).ok()?);
    let len = check::broadcast(&cx.shape(op.lhs).ok()?, &cx.shape(op.rhs).ok()?).ok()?.count().fixed()? as usize;
    let at = |sizes: &Shape, index: usize| sizes[index % sizes.rank()];
    let combine = |index| match (op.kind, at(&lhs, index), at(&rhs, index)) {
        (BinaryKind::Add, a, b) => a + b,
        (BinaryKind::Mul, a, b) => a * b,
        (_, Dim::Fixed(a), b) => b.map(|b| f(a.into(), b.into())?.try_into().ok()),
        _ => Dim::Unknown,
    };
    [&lhs, &rhs].iter().all(|sizes| [1, len].contains(&sizes.rank())).then(|| (0..len).map(combine).collect())
}

fn eval_binary(cx: &Eval, op: &Binary) -> OpResult<Tensor> {
    let (lhs, rhs, shape) = (cx.tensor(op.lhs), cx.tensor(op.rhs), cx.result_shape());
    // Scaling a weight by a channel's factor is left for whoever reads the weight.
    let scales_weight = op.kind == BinaryKind::Mul && lhs.dtype() == DType::F32 && lhs.count() >= 8 * rhs.count();
    op.activation.apply(if scales_weight && lhs.shape() == shape && lhs.strided().is_some() {
        lhs.scaled(rhs)
    } else {
        op.kind.apply(&lhs.broadcast(&shape), &rhs.broadcast(&shape))?
    })
}

op! {
    /// The sum of tensors of one shape.
    AddN = "tfl.add_n" { inputs: Vec<Value> }
    infer: infer_add_n,
    eval: eval_add_n,
}

fn infer_add_n(cx: &Infer, op: &AddN) -> OpResult<TensorType> {
    let element = check::common_element(cx, &op.inputs)?;
    let first = check::numbers(cx, op.inputs[0])?.shape;
    let shape = op.inputs.iter().try_fold(first, |shape, &input| check::same_shape(&shape, &cx.shape(input)?))?;
    Ok(TensorType::new(element, shape))
}

fn eval_add_n(cx: &Eval, op: &AddN) -> OpResult<Tensor> {
    let first = cx.tensor(op.inputs[0]).clone();
    op.inputs[1..].iter().try_fold(first, |sum, &input| BinaryKind::Add.apply(&sum, cx.tensor(input)))
}
