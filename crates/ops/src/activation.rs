//! Activations: those that another op applies to its result, and those with parameters.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use tensmith_ir::view::{Field, Reader};
use tensmith_ir::{Eval, NewOp, OpResult, SmolStr, Tensor, Value, op, op_error};

use crate::{UnaryKind, check};

/// What a scaled exponential linear unit multiplies by, so as to keep a variance of 1.
pub const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
/// What it also multiplies negative results by, so as to keep a mean of 0.
pub const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

/// What an op applies to its own result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Activation {
    None,
    Relu,
    ReluN1To1,
    Relu6,
    Tanh,
}

impl Activation {
    /// The attribute that holds it.
    pub const KEY: &str = "fused_activation_function";

    const ALL: [Self; 5] = [Self::None, Self::Relu, Self::ReluN1To1, Self::Relu6, Self::Tanh];

    /// How its attribute spells it.
    pub fn name(self) -> &'static str {
        ["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH"][self as usize]
    }

    /// The op that does the same alone.
    pub fn unary(self) -> Option<UnaryKind> {
        match self {
            Self::None => None,
            Self::Relu => Some(UnaryKind::Relu),
            Self::ReluN1To1 => Some(UnaryKind::ReluN1To1),
            Self::Relu6 => Some(UnaryKind::Relu6),
            Self::Tanh => Some(UnaryKind::Tanh),
        }
    }

    /// The range that it clamps to, if that is all it does.
    pub fn range(self) -> Option<(f64, f64)> {
        self.unary().map_or(Some((f64::NEG_INFINITY, f64::INFINITY)), UnaryKind::range)
    }

    /// The activation that clamps as `kind` does.
    pub fn clamping_like(kind: UnaryKind) -> Option<Self> {
        Self::ALL.into_iter().find(|activation| activation.unary() == Some(kind) && kind.range().is_some())
    }

    pub(crate) fn apply(self, result: Tensor) -> OpResult<Tensor> {
        self.unary().map_or(Ok(result.clone()), |kind| kind.apply(&result))
    }
}

/// No attribute means no activation.
impl Field for Activation {
    fn read(_: &'static str, reader: &mut Reader) -> OpResult<Option<Self>> {
        let name = reader.field(Self::KEY, Some(SmolStr::new_static("NONE")))?;
        let found = Self::ALL.into_iter().find(|activation| activation.name() == name);
        found.map(Some).ok_or_else(|| op_error!("it has the unknown activation {name}"))
    }

    fn write(&self, _: &'static str, op: &mut NewOp) {
        if *self != Self::None {
            SmolStr::new_static(self.name()).write(Self::KEY, op);
        }
    }
}

op! {
    /// `x` times the normal distribution's share below `x`, or the `tanh` approximation of that.
    Gelu = "tfl.gelu" { input: Value, approximate: bool = false }
    infer: |cx, op| check::reals(cx, op.input),
    eval: |cx, op| Ok(map_reals(cx, op.input, if op.approximate { gelu_by_tanh } else { gelu })),
}

fn gelu(x: f64) -> f64 {
    0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)
}

fn gelu_by_tanh(x: f64) -> f64 {
    0.5 * x * (1.0 + libm::tanh(FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)))
}

op! {
    /// `x` where it is positive, and `alpha * x` elsewhere.
    LeakyRelu = "tfl.leaky_relu" { input: Value, alpha: f32 }
    infer: |cx, op| check::reals(cx, op.input),
    eval: |cx, op| Ok(map_reals(cx, op.input, |x| if x > 0.0 { x } else { x * f64::from(op.alpha) })),
}

fn map_reals(cx: &Eval, input: Value, f: impl Fn(f64) -> f64) -> Tensor {
    let input = cx.tensor(input);
    Tensor::from_reals(input.dtype(), input.shape(), input.to_reals().into_iter().map(f))
}
