//! Questions about a module that have the same answer in every dialect.

use rustc_hash::FxHashSet;

use crate::{
    Diagnostic, Effects, ElementType, Module, OpError, OpId, OpView, Origin, Region, Role, Tensor, TensorType, Type,
    Value,
};

impl Module {
    /// The ops that were made since [`op_bound`](Self::op_bound) was `bound`, and are still there.
    pub fn ops_since(&self, bound: usize) -> impl Iterator<Item = OpId> {
        (bound..self.op_bound()).map(OpId::new).filter(|&op| self[op].parent().is_some())
    }

    /// Every op in a region, at any depth, each ahead of those in its own regions.
    pub fn walk(&self, region: Region) -> Vec<OpId> {
        let mut found = Vec::new();
        self.walk_into(region, &mut found);
        found
    }

    fn walk_into(&self, region: Region, found: &mut Vec<OpId>) {
        for op in self.ops(region) {
            found.push(op);
            for &nested in self[op].regions() {
                self.walk_into(nested, found);
            }
        }
    }

    /// The op that defines a value, unless it is an argument.
    pub fn producer(&self, value: Value) -> Option<OpId> {
        match self.origin(value) {
            Origin::Result(op) => Some(op),
            Origin::Argument(_) => None,
        }
    }

    /// The region that defines a value.
    pub fn home(&self, value: Value) -> Option<Region> {
        match self.origin(value) {
            Origin::Result(op) => self[op].parent(),
            Origin::Argument(region) => Some(region),
        }
    }

    /// The op whose region holds an op.
    pub fn parent_op(&self, op: OpId) -> Option<OpId> {
        self.owner(self[op].parent()?)
    }

    /// The op of `region` that is `op`, or holds it at any depth.
    pub fn ancestor_in(&self, region: Region, op: OpId) -> Option<OpId> {
        std::iter::successors(Some(op), |&op| self.parent_op(op)).find(|&op| self[op].parent() == Some(region))
    }

    /// The types of some values.
    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value).clone()).collect()
    }

    /// An op as a `V`, if it is a well-formed one.
    pub fn view<V: OpView>(&self, op: OpId) -> Option<V> {
        self.is::<V>(op).then(|| V::read(self, op).ok())?
    }

    /// Whether an op belongs to the view `V`.
    pub fn is<V: OpView>(&self, op: OpId) -> bool {
        self[op].def().semantics.as_ref().is_some_and(|semantics| semantics.view == std::any::TypeId::of::<V>())
    }

    /// The type of a value that is a tensor of known rank.
    pub fn tensor_type(&self, value: Value) -> Option<&TensorType> {
        self.ty(value).as_tensor()
    }

    /// What a value's elements are, which is unknown if it has none.
    pub fn element_type(&self, value: Value) -> &ElementType {
        self.ty(value).element().unwrap_or(&ElementType::Unknown)
    }

    /// The tensor that a value is, if a constant op defines it.
    pub fn constant(&self, value: Value) -> Option<&Tensor> {
        let op = &self[self.producer(value)?];
        (op.def().role == Role::Constant).then(|| op.attributes().get("value")?.as_tensor())?
    }

    /// The op that ends a region.
    pub fn terminator(&self, region: Region) -> Option<OpId> {
        self.last_op(region).filter(|&op| self[op].def().role == Role::Terminator)
    }

    /// The values that a region gives.
    pub fn yielded(&self, region: Region) -> &[Value] {
        self.terminator(region).map_or(&[], |op| self[op].operands())
    }

    /// The values that a region's ops read from outside it, in the order of their first use.
    pub fn captures(&self, region: Region) -> Vec<Value> {
        let mut seen: FxHashSet<Value> = self.arguments(region).iter().copied().collect();
        let mut captures = Vec::new();
        for op in self.walk(region) {
            captures.extend(self[op].operands().iter().filter(|&&value| seen.insert(value)));
            seen.extend(self[op].results());
            seen.extend(self[op].regions().iter().flat_map(|&nested| self.arguments(nested)));
        }
        captures
    }

    /// An op's operands, and then what its regions capture. A value may come more than once.
    pub fn inputs(&self, op: OpId) -> impl Iterator<Item = Value> {
        self[op].operands().iter().copied().chain(self[op].regions().iter().flat_map(|&region| self.captures(region)))
    }

    /// The name of the function that an op calls, if it is a call.
    pub fn callee(&self, op: OpId) -> Option<&str> {
        let Role::Call { callee } = self[op].def().role else { return None };
        self[op].attributes().get(callee)?.as_str()
    }

    /// The most that running an op may do, its regions included.
    pub fn effects(&self, op: OpId) -> Effects {
        let nested = self[op].regions().iter().flat_map(|&region| self.ops(region));
        nested.map(|op| self.effects(op)).fold(self[op].def().effects, Effects::max)
    }

    /// Whether an op reads or gives a quantized tensor. Such an op also rescales and rounds, so few identities hold.
    pub fn is_quantized(&self, op: OpId) -> bool {
        let mut values = self[op].operands().iter().chain(self[op].results());
        values.any(|&value| self.element_type(value).quantized().is_some())
    }

    /// Whether nothing reads any of an op's results.
    pub fn is_unused(&self, op: OpId) -> bool {
        self[op].results().iter().all(|&result| self.uses(result).is_empty())
    }

    /// Whether erasing an op would change nothing.
    pub fn is_dead(&self, op: OpId) -> bool {
        self.is_unused(op) && self[op].def().role != Role::Terminator && self.effects(op).is_removable()
    }

    /// Blames an op.
    pub fn diagnose(&self, op: OpId, cause: OpError) -> Diagnostic {
        Diagnostic { op: self[op].name().into(), location: self[op].location().clone(), cause }
    }
}
