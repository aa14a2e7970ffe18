//! Questions that many rules ask.

use tensmith_ir::rewrite::{Decline, Rewriter};
use tensmith_ir::{DType, Module, OpId, OpResult, Shape, Tensor, Value};
use tensmith_ops::{Activation, Binary, BinaryKind, ExpandDims, Reshape, Squeeze, Unary, UnaryKind};

/// Questions on a [`Rewriter`]. Those that give a `Result` decline silently.
pub trait Matching {
    /// A value's shape.
    fn shape(&self, value: Value) -> Result<Shape, Decline>;
    /// Whether a value holds plain floats.
    fn is_float(&self, value: Value) -> bool;
    /// The tensor that a value must be a constant of.
    fn tensor(&self, value: Value) -> Result<Tensor, Decline>;
    /// The one real number in every element of a constant.
    fn number(&self, value: Value) -> Option<f64>;
    /// The op of `kind` with no activation that must define a value.
    fn binary_of(&self, kind: BinaryKind, value: Value) -> Result<Binary, Decline>;
    /// The operand of the op of `kind` that must define a value.
    fn unary_of(&self, kind: UnaryKind, value: Value) -> Result<Value, Decline>;
}

impl Matching for Rewriter<'_> {
    fn shape(&self, value: Value) -> Result<Shape, Decline> {
        self.tensor_type(value).map(|ty| ty.shape.clone()).ok_or(Decline::NoMatch)
    }

    fn is_float(&self, value: Value) -> bool {
        plain(self, value).is_some_and(DType::is_float)
    }

    fn tensor(&self, value: Value) -> Result<Tensor, Decline> {
        Module::constant(self, value).filter(|_| plain(self, value).is_some()).cloned().ok_or(Decline::NoMatch)
    }

    fn number(&self, value: Value) -> Option<f64> {
        plain(self, value).filter(|dtype| dtype.is_float() || dtype.is_integer())?;
        Some(Module::constant(self, value)?.splat()?.to_reals()[0])
    }

    fn binary_of(&self, kind: BinaryKind, value: Value) -> Result<Binary, Decline> {
        let op: Binary = self.producer(value)?;
        self.matches(op.kind == kind && op.activation == Activation::None).map(|()| op)
    }

    fn unary_of(&self, kind: UnaryKind, value: Value) -> Result<Value, Decline> {
        let op: Unary = self.producer(value)?;
        self.matches(op.kind == kind).map(|()| op.input)
    }
}

fn plain(module: &Module, value: Value) -> Option<DType> {
    module.ty(value).element()?.plain()
}

/// An op that keeps its input's elements in order, and changes only the shape.
#[derive(Clone, Copy)]
pub struct Regroup {
    op: OpId,
    pub input: Value,
}

impl Regroup {
    /// The one that must define a value.
    pub fn of(module: &Module, value: Value) -> Result<Self, Decline> {
        let regroups = |&op: &OpId| module.is::<Reshape>(op) || module.is::<Squeeze>(op) || module.is::<ExpandDims>(op);
        let op = module.producer(value).filter(regroups).ok_or(Decline::NoMatch)?;
        Ok(Self { op, input: module[op].operands()[0] })
    }

    /// The same op on another input of the same shape.
    pub fn emit_on(self, rw: &mut Rewriter, input: Value) -> OpResult<Value> {
        rw.emit_like(self.op, &[(0, input)]).map(|results| results[0])
    }
}
