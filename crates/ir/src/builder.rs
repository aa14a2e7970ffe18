//! Making ops from typed views, with their types inferred and their constants folded.

use std::ops::Deref;

use crate::context::{check_results, fold, held_sizes};
use crate::refine::refine_op;
use crate::{Infer, Location, Module, NewOp, OpId, OpResult, OpView, Position, Tensor, Type, Value, Values, builtin};

/// Inserts ops at one position, all with one location.
pub struct Builder<'m> {
    module: &'m mut Module,
    /// Where the next op goes.
    pub position: Position,
    /// Where the next op came from.
    pub location: Location,
}

impl<'m> Builder<'m> {
    /// A builder whose ops have no location yet.
    pub fn new(module: &'m mut Module, position: Position) -> Self {
        Self { module, position, location: Location::Unknown }
    }

    /// A builder of ops that go ahead of `op`, and take its location.
    pub fn before(module: &'m mut Module, op: OpId) -> Self {
        Self { location: module[op].location().clone(), position: Position::Before(op), module }
    }

    /// The module, for edits of other kinds.
    pub fn module_mut(&mut self) -> &mut Module {
        self.module
    }

    /// What is known of values.
    pub fn facts(&self) -> Infer<'_> {
        Infer::new(self.module)
    }

    /// Inserts an op as it is, but for its location.
    pub fn insert(&mut self, op: NewOp) -> OpId {
        self.module.insert(self.position, op.at(self.location.clone()))
    }

    /// Inserts a constant.
    pub fn constant(&mut self, value: Tensor) -> Value {
        let ty = value.ty();
        let op = self.insert(builtin::constant(value, ty));
        self.module[op].results()[0]
    }

    /// Inserts an op that has one result, or the constant that it comes to.
    pub fn emit(&mut self, view: impl OpView) -> OpResult<Value> {
        Ok(self.emit_all(view)?[0])
    }

    /// Inserts an op, or the constants that it comes to.
    pub fn emit_all(&mut self, view: impl OpView) -> OpResult<Values> {
        let facts = self.facts();
        let types = check_results(view.infer(&facts)?)?;
        let sizes = held_sizes(&types, || view.sizes(&facts));
        let op = view.write();
        if let Some(constants) = fold(self, op.name.def, &op.operands, &types, sizes.as_ref(), |cx| view.eval(cx)) {
            return Ok(constants.into_iter().map(|value| self.constant(value)).collect());
        }
        let op = self.insert(op.results(types.into_iter().map(Type::from)));
        let results = Values::from_slice(self.module[op].results());
        if sizes.is_some() {
            self.module.set_sizes(results[0], sizes);
        }
        Ok(results)
    }

    /// Inserts an op like `op`, but for the operands at some indices, or the constants that it comes to.
    pub fn emit_like(&mut self, op: OpId, changes: &[(usize, Value)]) -> OpResult<Values> {
        let original = &self.module[op];
        let mut copy = NewOp::new(original.op_name().clone()).operands(original.operands().iter().copied());
        copy.attributes = original.attributes().clone();
        changes.iter().for_each(|&(index, value)| copy.operands[index] = value);
        // A result keeps its element type, which the op may name there, unless an operand's has changed.
        let element = |value| self.module.ty(value).element();
        let is_retyped = changes.iter().any(|&(index, value)| element(value) != element(original.operands()[index]));
        let declared = |&result| element(result).filter(|_| !is_retyped).cloned().map_or(Type::UNKNOWN, Type::Unranked);
        let copy = copy.results(original.results().iter().map(declared));
        self.emit_generic(copy)
    }

    /// Inserts an op whose results are declared, though their types may be open, or the constants that it comes to.
    pub fn emit_generic(&mut self, op: NewOp) -> OpResult<Values> {
        let op = self.insert(op);
        Ok(refine_op(self.module, op)?.unwrap_or_else(|| Values::from_slice(self.module[op].results())))
    }
}

impl Deref for Builder<'_> {
    type Target = Module;

    fn deref(&self) -> &Module {
        self.module
    }
}
