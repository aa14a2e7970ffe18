//! Questions that many rules ask.

use tensmith_ir::rewrite::{Decline, Rewriter};
use tensmith_ir::{DType, Module, OpId, OpResult, Shape, Tensor, Value};
use tensmith_ops::{
    Activation, Binary, BinaryKind, ExpandDims, Reduce, ReduceKind, Reshape, Squeeze, Transpose, Unary, UnaryKind,
};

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
    /// The `x` of the `x != x` that must define a value.
    fn nan_test_of(&self, value: Value) -> Result<Value, Decline>;
    /// The input of the reduction of `kind` that must define a value and keep its axes, and which those are.
    fn reduction_of(&self, kind: ReduceKind, value: Value) -> Result<(Value, Vec<usize>), Decline>;
    /// Whether a value is a constant of just that number, which does not widen `other`.
    fn is_just(&self, value: Value, number: f64, other: Value) -> bool;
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

    fn nan_test_of(&self, value: Value) -> Result<Value, Decline> {
        let test = self.binary_of(BinaryKind::NotEqual, value)?;
        self.matches(test.lhs == test.rhs).map(|()| test.lhs)
    }

    fn reduction_of(&self, kind: ReduceKind, value: Value) -> Result<(Value, Vec<usize>), Decline> {
        let op: Reduce = self.producer(value)?;
        let reduced = op.reduced(&self.facts())?.filter(|_| op.kind == kind && op.keep_dims).ok_or(Decline::NoMatch)?;
        Ok((op.input, (0..reduced.len()).filter(|&axis| reduced[axis]).collect()))
    }

    fn is_just(&self, value: Value, number: f64, other: Value) -> bool {
        self.number(value) == Some(number)
            && self.shape(value).is_ok_and(|own| self.shape(other).is_ok_and(|other| own.fits_in(&other)))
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

/// A value as the elements of another, which any number of reshapes and transposes have moved.
pub struct Moved {
    pub source: Value,
    /// Those ops, the last one first.
    ops: Vec<OpId>,
}

impl Moved {
    pub fn of(module: &Module, value: Value) -> Self {
        let mover = |value| {
            module.producer(value).filter(|&op| module.is::<Transpose>(op) || Regroup::of(module, value).is_ok())
        };
        let ops: Vec<OpId> = std::iter::successors(mover(value), |&op| mover(module[op].operands()[0])).collect();
        Self { source: ops.last().map_or(value, |&op| module[op].operands()[0]), ops }
    }

    /// Whether nothing else reads the source, or any step on the way.
    pub fn is_private(&self, module: &Module) -> bool {
        self.ops.iter().all(|&op| module.uses(module[op].operands()[0]).len() == 1)
    }

    /// The same moves of another source of the same shape.
    pub fn emit_on(&self, rw: &mut Rewriter, source: Value) -> OpResult<Value> {
        self.ops.iter().rev().try_fold(source, |input, &op| Ok(rw.emit_like(op, &[(0, input)])?[0]))
    }
}
