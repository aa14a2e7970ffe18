//! Copying and moving ops and regions within a module.

use rustc_hash::FxHashMap;

use crate::{Module, NewOp, OpId, Position, Region, Value};

/// Which values stand in for which. A value with no entry stands for itself.
#[derive(Clone, Debug, Default)]
pub struct ValueMap(FxHashMap<Value, Value>);

impl ValueMap {
    /// Lets each of `new` stand in for the value at its place in `old`.
    pub fn bind(&mut self, old: &[Value], new: &[Value]) {
        self.0.extend(old.iter().copied().zip(new.iter().copied()));
    }

    /// What stands in for a value.
    pub fn get(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }
}

impl Module {
    /// Copies an op and its regions. The copy reads its operands through `map`, which learns its results.
    pub fn clone_op(&mut self, op: OpId, position: Position, map: &mut ValueMap) -> OpId {
        let regions = self[op].regions().to_vec().into_iter().map(|region| self.clone_region(region, map)).collect();
        let original = &self[op];
        let copy = NewOp {
            name: original.op_name().clone(),
            operands: original.operands().iter().map(|&value| map.get(value)).collect(),
            results: original.results().iter().map(|&value| self.ty(value).clone()).collect(),
            attributes: original.attributes().clone(),
            regions,
            location: original.location().clone(),
        };
        let copy = self.insert(position, copy);
        map.bind(self[op].results(), self[copy].results());
        copy
    }

    /// Puts the ops of `region` in place of `op`, which gives first what the region's last op takes. Its other
    /// results only order ops, which their new order does now, so whatever reads one stops doing so.
    pub fn dissolve(&mut self, op: OpId, region: Region) {
        let mut inner: Vec<OpId> = self.ops(region).collect();
        let yielded = inner.pop().map_or(Vec::new(), |end| self[end].operands().to_vec());
        inner.into_iter().for_each(|inner| self.move_op(inner, Position::Before(op)));
        for (index, result) in self[op].results().to_vec().into_iter().enumerate() {
            match yielded.get(index) {
                Some(&value) => self.replace_uses(result, value),
                None => self.drop_uses(result),
            }
        }
        self.erase(op);
    }

    /// Takes a value from the operands of all that read it.
    pub fn drop_uses(&mut self, value: Value) {
        while let Some(&at) = self.uses(value).first() {
            self.set_operands(at.op, self[at.op].operands().to_vec().into_iter().filter(|&own| own != value));
        }
    }

    /// Copies a region, for a new op to own.
    pub fn clone_region(&mut self, region: Region, map: &mut ValueMap) -> Region {
        let types: Vec<_> = self.arguments(region).iter().map(|&value| self.ty(value).clone()).collect();
        let copy = self.new_region(types);
        map.bind(self.arguments(region), self.arguments(copy));
        for op in self.ops(region).collect::<Vec<_>>() {
            self.clone_op(op, Position::End(copy), map);
        }
        copy
    }
}
