//! Elementwise ops of one operand.

use num_complex::Complex64;
use tensmith_ir::{OpResult, Tensor, Value, op, op_error};

use crate::check;

op! {
    /// A function of each element.
    Unary, UnaryKind {
        Abs = "tfl.abs",
        Acos = "core.acos",
        Acosh = "core.acosh",
        Asin = "core.asin",
        Asinh = "core.asinh",
        Atan = "core.atan",
        Atanh = "core.atanh",
        Ceil = "tfl.ceil",
        Cos = "tfl.cos",
        Cosh = "core.cosh",
        Elu = "tfl.elu",
        Erf = "core.erf",
        Erfc = "core.erfc",
        Exp = "tfl.exp",
        Expm1 = "core.expm1",
        Floor = "tfl.floor",
        HardSwish = "tfl.hard_swish",
        Lgamma = "core.lgamma",
        Log = "tfl.log",
        Log1p = "core.log1p",
        LogicalNot = "tfl.logical_not",
        Logistic = "tfl.logistic",
        Neg = "tfl.neg",
        Relu = "tfl.relu",
        Relu0To1 = "tfl.relu_0_to_1",
        Relu6 = "tfl.relu6",
        ReluN1To1 = "tfl.relu_n1_to_1",
        /// Halves go to the even neighbour.
        Round = "tfl.round",
        Rsqrt = "tfl.rsqrt",
        Sign = "tfl.sign",
        Sin = "tfl.sin",
        Sinh = "core.sinh",
        Softplus = "core.softplus",
        Sqrt = "tfl.sqrt",
        Square = "tfl.square",
        Tan = "core.tan",
        Tanh = "tfl.tanh",
        ZerosLike = "tfl.zeros_like",
    } { input: Value }
    infer: |cx, op| check::numbers(cx, op.input),
    eval: |cx, op| op.kind.apply(cx.tensor(op.input)),
}

impl UnaryKind {
    /// The range that it clamps to, if that is all it does.
    pub fn range(self) -> Option<(f64, f64)> {
        match self {
            Self::Relu => Some((0.0, f64::INFINITY)),
            Self::Relu0To1 => Some((0.0, 1.0)),
            Self::Relu6 => Some((0.0, 6.0)),
            Self::ReluN1To1 => Some((-1.0, 1.0)),
            _ => None,
        }
    }

    pub(crate) fn apply(self, input: &Tensor) -> OpResult<Tensor> {
        let (dtype, shape) = (input.dtype(), input.shape());
        let result = if dtype.is_float() {
            self.on_reals().map(|f| Tensor::from_reals(dtype, shape, input.to_reals().into_iter().map(f)))
        } else if dtype.is_complex() {
            let apply = |f| Tensor::from_complexes(dtype, shape, input.to_complexes().into_iter().map(f).collect());
            self.on_complexes().map(apply)
        } else {
            self.on_ints().map(|f| Tensor::from_ints(dtype, shape, input.to_ints().into_iter().map(f)))
        };
        result.ok_or_else(|| op_error!("it does not take {dtype}"))
    }

    pub(crate) fn on_reals(self) -> Option<fn(f64) -> f64> {
        Some(match self {
            Self::Abs => f64::abs,
            Self::Acos => libm::acos,
            Self::Acosh => libm::acosh,
            Self::Asin => libm::asin,
            Self::Asinh => libm::asinh,
            Self::Atan => libm::atan,
            Self::Atanh => libm::atanh,
            Self::Ceil => f64::ceil,
            Self::Cos => libm::cos,
            Self::Cosh => libm::cosh,
            Self::Elu => |x| if x < 0.0 { libm::expm1(x) } else { x },
            Self::Erf => libm::erf,
            Self::Erfc => libm::erfc,
            Self::Exp => libm::exp,
            Self::Expm1 => libm::expm1,
            Self::Floor => f64::floor,
            Self::HardSwish => |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
            Self::Lgamma => libm::lgamma,
            Self::Log => libm::log,
            Self::Log1p => libm::log1p,
            Self::LogicalNot => return None,
            Self::Logistic => |x| 1.0 / (1.0 + libm::exp(-x)),
            Self::Neg => |x| -x,
            Self::Relu => |x| x.clamp(0.0, f64::INFINITY),
            Self::Relu0To1 => |x| x.clamp(0.0, 1.0),
            Self::Relu6 => |x| x.clamp(0.0, 6.0),
            Self::ReluN1To1 => |x| x.clamp(-1.0, 1.0),
            Self::Round => f64::round_ties_even,
            Self::Rsqrt => |x| 1.0 / x.sqrt(),
            Self::Sign => |x| if x == 0.0 { x } else { x.signum() },
            Self::Sin => libm::sin,
            Self::Sinh => libm::sinh,
            Self::Softplus => |x| x.max(0.0) + libm::log1p(libm::exp(-x.abs())),
            Self::Sqrt => f64::sqrt,
            Self::Square => |x| x * x,
            Self::Tan => libm::tan,
            Self::Tanh => libm::tanh,
            Self::ZerosLike => |_| 0.0,
        })
    }

    fn on_ints(self) -> Option<fn(i128) -> i128> {
        Some(match self {
            Self::Abs => i128::abs,
            Self::Ceil | Self::Floor | Self::Round => |x| x,
            Self::LogicalNot => |x| (x == 0).into(),
            Self::Neg => |x| -x,
            Self::Relu => |x| x.max(0),
            Self::Relu0To1 => |x| x.clamp(0, 1),
            Self::Relu6 => |x| x.clamp(0, 6),
            Self::ReluN1To1 => |x| x.clamp(-1, 1),
            Self::Sign => i128::signum,
            Self::Square => |x| x.wrapping_mul(x),
            Self::ZerosLike => |_| 0,
            _ => return None,
        })
    }

    fn on_complexes(self) -> Option<fn(Complex64) -> Complex64> {
        Some(match self {
            Self::Neg => |x| -x,
            Self::Square => |x| x * x,
            Self::ZerosLike => |_| Complex64::ZERO,
            _ => return None,
        })
    }
}
