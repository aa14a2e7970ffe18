//! What dialect-independent code may know about an op: its role, its effects, and how to infer and evaluate it.

use std::any::TypeId;

use smol_str::SmolStr;

use crate::view::Types;
use crate::{Eval, Infer, OpId, OpResult, Shape, Tensor};

/// The facts about one kind of op.
#[derive(Debug)]
pub struct OpDef {
    /// The name, with its dialect: `tfl.add`.
    pub name: &'static str,
    /// How it takes part in control flow.
    pub role: Role,
    /// What running it does besides giving results, apart from what its regions do.
    pub effects: Effects,
    /// Whether it is evaluated while compiling when its operands are constant.
    pub folds: bool,
    /// Its typed view and logic, for an op declared with [`op!`](crate::op).
    pub semantics: Option<Semantics>,
}

/// An op's typed view, behind plain functions.
#[derive(Debug)]
pub struct Semantics {
    /// The type of the view.
    pub view: TypeId,
    /// Which member of the view's family this op is.
    pub kind: usize,
    /// The view's fields, in order.
    pub fields: &'static [FieldDef],
    /// Checks the op, and gives its result types.
    pub infer: fn(&Infer, OpId) -> OpResult<Types>,
    /// What is known of the elements of an integer result that holds sizes.
    pub sizes: fn(&Infer, OpId) -> Option<Shape>,
    /// Computes the results from the operands alone.
    pub eval: fn(&Eval, OpId) -> OpResult<Vec<Tensor>>,
}

/// One field of a view, as it is declared. Builders for other languages are made from these.
#[derive(Debug)]
pub struct FieldDef {
    /// Its name in the view.
    pub name: &'static str,
    /// Its name as an attribute.
    pub key: &'static str,
    /// Its Rust type.
    pub ty: &'static str,
    /// Whether it may be left out.
    pub has_default: bool,
}

/// How an op takes part in control flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It computes results from operands.
    Plain,
    /// It gives the tensor in its `value` attribute.
    Constant,
    /// It ends a region, and its operands are the region's results.
    Terminator,
    /// It names its one region, which uses no value from outside.
    Function,
    /// It passes its operands to a function, and gives that function's results.
    Call {
        /// The attribute that names the function.
        callee: &'static str,
    },
    /// Its first operand chooses one region to run, whose arguments are the other operands.
    Branch,
    /// It runs its second region for as long as the first gives true. Both take the carried values, which start as the
    /// operands, are replaced by the second region's results, and end as the op's results.
    Loop,
}

/// What running an op does besides giving results, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effects {
    /// Nothing: it may be merged, moved and removed.
    Pure,
    /// It reads the state behind its resource operands.
    Reads,
    /// It draws random numbers, so that no two runs agree.
    Random,
    /// It changes the state behind its resource operands.
    Writes,
    /// Anything.
    Unknown,
}

impl Effects {
    /// Whether an op may be removed when its results are unused.
    pub fn is_removable(self) -> bool {
        self < Self::Writes
    }
}

impl OpDef {
    /// The definition of every op that no dialect describes.
    pub const FOREIGN: &Self = &Self::new("", Role::Plain, Effects::Unknown);

    /// An op with no typed view.
    pub const fn new(name: &'static str, role: Role, effects: Effects) -> Self {
        Self { name, role, effects, folds: true, semantics: None }
    }
}

/// Finds the definitions of a set of ops by name.
pub type Dialect = fn(&str) -> Option<&'static OpDef>;

/// An op's name with its definition.
#[derive(Clone, Debug)]
pub struct OpName {
    pub(crate) name: SmolStr,
    pub(crate) def: &'static OpDef,
}

impl OpName {
    /// An op of that name, defined by the first of `dialects` that knows it, and otherwise foreign.
    pub fn resolve(name: impl Into<SmolStr>, dialects: &[Dialect]) -> Self {
        let name = name.into();
        let def = crate::builtin::dialect(&name).or_else(|| dialects.iter().find_map(|dialect| dialect(&name)));
        Self { name, def: def.unwrap_or(OpDef::FOREIGN) }
    }
}

impl From<&'static OpDef> for OpName {
    fn from(def: &'static OpDef) -> Self {
        Self { name: SmolStr::new_static(def.name), def }
    }
}
