//! What the lowering of one op works with.

use std::ops::{Deref, DerefMut};

use tensmith_ir::view::AttributeValue;
use tensmith_ir::{Builder, DType, Op, OpResult, Shape, SmolStr, Value, Values, op_error};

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

    /// An attribute that has no default.
    pub fn attr<A: AttributeValue>(&self, name: &str) -> OpResult<A> {
        self.optional(name)?.ok_or_else(|| op_error!("it has no `{name}`"))
    }

    /// An attribute with its default, which a file leaves out.
    pub fn attr_or<A: AttributeValue>(&self, name: &str, default: A) -> OpResult<A> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// An attribute that may be absent.
    pub fn optional<A: AttributeValue>(&self, name: &str) -> OpResult<Option<A>> {
        let parse =
            |found| A::from_attribute(found).ok_or_else(|| op_error!("this value of `{name}` is not supported"));
        self.source.attributes().get(name).map(parse).transpose()
    }

    /// An attribute as it is stored.
    pub fn raw_attr(&self, name: &str) -> Option<&'a tensmith_ir::Attribute> {
        self.source.attributes().get(name)
    }

    /// Whether `data_format` puts the channels ahead of the spatial axes.
    pub fn is_channels_first(&self) -> OpResult<bool> {
        match self.attr_or("data_format", SmolStr::new_static("NHWC"))?.as_str() {
            "NHWC" | "NDHWC" => Ok(false),
            "NCHW" | "NCDHW" => Ok(true),
            other => Err(op_error!("the data format {other} is not supported")),
        }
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
