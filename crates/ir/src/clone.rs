//! Copying and moving ops and regions within a module.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Module, NewOp, OpId, Position, Region, Use, Value};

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

/// Ops that [`Module::outline`] has moved into a region of their own.
#[derive(Clone, Debug)]
pub struct Outlined {
    /// It has no owner and no terminator yet.
    pub region: Region,
    /// What its arguments stand for, in the order of their first use.
    pub inputs: Vec<Value>,
    /// The results that are read outside it, in order. See [`Module::replace_uses_outside`].
    pub outputs: Vec<Value>,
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
        let yielded = self.splice(region, Position::Before(op));
        for (index, result) in self[op].results().to_vec().into_iter().enumerate() {
            match yielded.get(index) {
                Some(&value) => self.replace_uses(result, value),
                None => self.drop_uses(result),
            }
        }
        self.erase(op);
    }

    /// Moves all ops of a region but the last, and gives what that one takes.
    pub fn splice(&mut self, region: Region, position: Position) -> Vec<Value> {
        let mut inner: Vec<OpId> = self.ops(region).collect();
        let yielded = inner.pop().map_or(Vec::new(), |end| self[end].operands().to_vec());
        inner.into_iter().for_each(|inner| self.move_op(inner, position));
        yielded
    }

    /// Moves `ops`, in that order, into a new region. Of the values that they read from outside, those that
    /// `is_passed` become its arguments, and the others are captured.
    pub fn outline(&mut self, ops: &[OpId], is_passed: impl Fn(&Self, Value) -> bool) -> Outlined {
        let region = self.new_region([]);
        ops.iter().for_each(|&op| self.move_op(op, Position::End(region)));
        let inputs = Vec::from_iter(self.captures(region).into_iter().filter(|&value| is_passed(self, value)));
        self.pass_as_arguments(region, &inputs);
        let inner = FxHashSet::from_iter(self.walk(region));
        let results = ops.iter().flat_map(|&op| self[op].results()).copied();
        let outputs = results.filter(|&result| self.uses(result).iter().any(|at| !inner.contains(&at.op))).collect();
        Outlined { region, inputs, outputs }
    }

    /// Gives a region one more argument for each of `values`, which its ops read in their place.
    pub fn pass_as_arguments(&mut self, region: Region, values: &[Value]) {
        let mut map = ValueMap::default();
        for &value in values {
            let argument = self.add_argument(region, self.ty(value).clone());
            map.bind(&[value], &[argument]);
        }
        self.remap(region, &map);
    }

    /// Makes the ops of a region, at any depth, read their operands through `map`.
    pub fn remap(&mut self, region: Region, map: &ValueMap) {
        for op in self.walk(region) {
            for (operand, old) in (0..).zip(self[op].operands().to_vec()).filter(|&(_, old)| map.get(old) != old) {
                self.set_operand(Use { op, operand }, map.get(old));
            }
        }
    }

    /// Makes all that is not in `region` read each of `new` for the value at its place in `old`.
    pub fn replace_uses_outside(&mut self, region: Region, old: &[Value], new: &[Value]) {
        for (&old, &new) in old.iter().zip(new) {
            let outside = self.uses(old).iter().filter(|at| self.ancestor_in(region, at.op).is_none());
            Vec::from_iter(outside.copied()).into_iter().for_each(|at| self.set_operand(at, new));
        }
    }

    /// Takes a value from the operands of all that read it.
    pub fn drop_uses(&mut self, value: Value) {
        while let Some(&at) = self.uses(value).first() {
            self.set_operands(at.op, self[at.op].operands().to_vec().into_iter().filter(|&own| own != value));
        }
    }

    /// Copies a region, for a new op to own.
    pub fn clone_region(&mut self, region: Region, map: &mut ValueMap) -> Region {
        let copy = self.new_region(self.types(self.arguments(region)));
        map.bind(self.arguments(region), self.arguments(copy));
        for op in self.ops(region).collect::<Vec<_>>() {
            self.clone_op(op, Position::End(copy), map);
        }
        copy
    }
}
