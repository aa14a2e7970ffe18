//! What the lowering of one op works with.

use std::ops::{Deref, DerefMut};

use tensmith_ir::view::AttributeValue;
use tensmith_ir::{Attribute, Builder, DType, Op, OpResult, Shape, Value, Values, op_error};
use tensmith_ops::{Emit, Term, formula};

use super::call::{Attrs, Call};

/// A `tf` op with its operands lowered, and a [`Builder`] for what it becomes.
pub struct Node<'a> {
    source: &'a Op,
    pub operands: Vec<Value>,
    builder: Builder<'a>,
}

impl<'a> Node<'a> {
    pub fn new(source: &'a Op, operands: Vec<Value>, builder: Builder<'a>) -> Self {
        Self { source, operands, builder }
    }

    /// The operands, of which there must be `N`.
    pub fn inputs<const N: usize>(&self) -> OpResult<[Value; N]> {
        self.operands[..].try_into().map_err(|_| op_error!("it has {} operands, not {N}", self.operands.len()))
    }

    /// The one operand.
    pub fn input(&self) -> OpResult<Value> {
        self.inputs().map(|[input]| input)
    }

    pub fn attrs(&self) -> Attrs<'a> {
        Attrs(self.source)
    }

    /// An attribute as it is stored.
    pub fn raw_attr(&self, name: &str) -> Option<&'a Attribute> {
        self.source.attributes().get(name)
    }

    pub fn attr<A: AttributeValue>(&self, name: &str) -> OpResult<A> {
        self.attrs().attr(name)
    }

    pub fn attr_or<A: AttributeValue>(&self, name: &str, default: A) -> OpResult<A> {
        self.attrs().attr_or(name, default)
    }

    pub fn optional<A: AttributeValue>(&self, name: &str) -> OpResult<Option<A>> {
        self.attrs().optional(name)
    }

    /// Lowers the op to an expression of its `N` operands.
    pub fn apply<const N: usize>(&mut self, write: impl FnOnce([Term; N]) -> OpResult<Term>) -> OpResult<Value> {
        let inputs = self.inputs()?;
        self.compute(inputs, write)
    }

    /// Lowers the op to an expression of its operands and attributes.
    pub fn formula(&mut self, write: impl FnOnce(Call) -> OpResult<Term>) -> OpResult<Value> {
        Ok(self.formulas(|call| Ok(vec![write(call)?]))?[0])
    }

    /// Lowers the op to an expression for each result.
    pub fn formulas(&mut self, write: impl FnOnce(Call) -> OpResult<Vec<Term>>) -> OpResult<Values> {
        let (attrs, values) = (self.attrs(), &self.operands);
        formula(&mut self.builder, |graph| {
            Ok(write(Call { attrs, graph, values })?.into_iter().map(|result| graph.term(result.value)).collect())
        })
    }

    pub fn shape(&self, value: Value) -> OpResult<Shape> {
        self.facts().shape(value)
    }

    pub fn rank(&self, value: Value) -> OpResult<usize> {
        Ok(self.shape(value)?.rank())
    }

    pub fn dtype(&self, value: Value) -> OpResult<DType> {
        self.facts().dtype(value)
    }

    /// The integers of an operand that must be constant, which is called `what`.
    pub fn known_ints(&self, value: Value, what: &str) -> OpResult<Vec<i64>> {
        self.facts().ints(value).ok_or_else(|| op_error!("its {what} must be constant"))
    }

    /// The one integer of an operand that must be constant, which is called `what`.
    pub fn known_int(&self, value: Value, what: &str) -> OpResult<i32> {
        let known = self.facts().int(value).and_then(|int| int.try_into().ok());
        known.ok_or_else(|| op_error!("its {what} must be one constant integer"))
    }
}

impl<'a> Deref for Node<'a> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        &self.builder
    }
}

impl DerefMut for Node<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

/// What a lowering may give.
pub trait Outputs {
    fn into_values(self) -> Values;
}

impl Outputs for Value {
    fn into_values(self) -> Values {
        Values::from_slice(&[self])
    }
}

impl Outputs for Values {
    fn into_values(self) -> Values {
        self
    }
}
