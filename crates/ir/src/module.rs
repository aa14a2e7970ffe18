//! The storage of a program, and the edits that keep its use lists and op order whole. Each edit of one op takes
//! time in proportion to that op alone.

use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::{Attribute, Attributes, Location, OpDef, OpId, OpName, Region, Shape, Type, Value, builtin};

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

/// A program: a tree of ops and regions under one `builtin.module` op.
///
/// Handles are never reused. Cloning shares the constants' bytes, and keeps every handle valid.
#[derive(Clone, Debug)]
pub struct Module {
    ops: Vec<Op>,
    values: Vec<ValueData>,
    regions: Vec<RegionData>,
    /// Of the few arguments that have one.
    argument_locations: FxHashMap<Value, Location>,
}

/// One op, as `module[id]` gives it.
#[derive(Clone, Debug)]
pub struct Op {
    name: OpName,
    operands: Values,
    /// For each operand, where this use stands in the operand's use list.
    use_slots: SmallVec<[u32; 4]>,
    results: Values,
    attributes: Attributes,
    regions: SmallVec<[Region; 2]>,
    location: Location,
    parent: Option<Region>,
    previous: Option<OpId>,
    next: Option<OpId>,
}

#[derive(Clone, Debug)]
struct ValueData {
    ty: Type,
    origin: Origin,
    uses: SmallVec<[Use; 2]>,
    sizes: Option<Arc<Shape>>,
}

#[derive(Clone, Debug, Default)]
struct RegionData {
    arguments: Values,
    owner: Option<OpId>,
    first: Option<OpId>,
    last: Option<OpId>,
}

/// What defines a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A result of this op.
    Result(OpId),
    /// An argument of this region.
    Argument(Region),
}

/// One operand of one op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    /// The op that reads the value.
    pub op: OpId,
    /// Which of its operands the value is.
    pub operand: u32,
}

/// A place for an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// Just ahead of this op.
    Before(OpId),
    /// After all ops of this region.
    End(Region),
}

/// The parts of an op that is yet to be inserted.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct NewOp {
    pub name: OpName,
    pub operands: Values,
    pub results: SmallVec<[Type; 1]>,
    pub attributes: Attributes,
    /// Made by [`Module::new_region`], and not owned by another op.
    pub regions: SmallVec<[Region; 2]>,
    pub location: Location,
}

impl NewOp {
    /// An op with nothing but a name.
    pub fn new(name: impl Into<OpName>) -> Self {
        Self {
            name: name.into(),
            operands: Values::new(),
            results: SmallVec::new(),
            attributes: Attributes::default(),
            regions: SmallVec::new(),
            location: Location::Unknown,
        }
    }

    /// Sets the operands.
    pub fn operands(self, operands: impl IntoIterator<Item = Value>) -> Self {
        Self { operands: operands.into_iter().collect(), ..self }
    }

    /// Sets the result types.
    pub fn results(self, results: impl IntoIterator<Item = Type>) -> Self {
        Self { results: results.into_iter().collect(), ..self }
    }

    /// Sets the regions.
    pub fn regions(self, regions: impl IntoIterator<Item = Region>) -> Self {
        Self { regions: regions.into_iter().collect(), ..self }
    }

    /// Adds an attribute.
    pub fn attribute(mut self, name: impl Into<SmolStr>, attribute: Attribute) -> Self {
        self.attributes.set(name, attribute);
        self
    }

    /// Sets the location.
    pub fn at(self, location: Location) -> Self {
        Self { location, ..self }
    }
}

impl Op {
    /// The name, with its dialect.
    pub fn name(&self) -> &str {
        &self.name.name
    }

    /// The name with its definition, to make a like op with.
    pub fn op_name(&self) -> &OpName {
        &self.name
    }

    /// What generic code may know about it.
    pub fn def(&self) -> &'static OpDef {
        self.name.def
    }

    /// Whether that is `def`.
    pub fn is(&self, def: &OpDef) -> bool {
        std::ptr::eq(self.def(), def)
    }

    /// The values that it reads.
    pub fn operands(&self) -> &[Value] {
        &self.operands
    }

    /// The values that it defines.
    pub fn results(&self) -> &[Value] {
        &self.results
    }

    /// Its compile-time parameters.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The regions that it owns.
    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    /// Where it came from.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The region that holds it. The root and erased ops have none.
    pub fn parent(&self) -> Option<Region> {
        self.parent
    }
}

impl Index<OpId> for Module {
    type Output = Op;

    fn index(&self, op: OpId) -> &Op {
        &self.ops[op.index()]
    }
}

impl Default for Module {
    fn default() -> Self {
        let mut module =
            Self { ops: Vec::new(), values: Vec::new(), regions: Vec::new(), argument_locations: FxHashMap::default() };
        let body = module.new_region([]);
        module.create(NewOp::new(&builtin::MODULE).regions([body]));
        module
    }
}

/// Reading.
impl Module {
    /// The `builtin.module` op that holds everything.
    pub fn root(&self) -> OpId {
        OpId::new(0)
    }

    /// The root's region, which holds the functions.
    pub fn body(&self) -> Region {
        Region::new(0)
    }

    /// One more than the greatest [`OpId::index`].
    pub fn op_bound(&self) -> usize {
        self.ops.len()
    }

    /// One more than the greatest [`Value::index`].
    pub fn value_bound(&self) -> usize {
        self.values.len()
    }

    /// A region's own ops, in order.
    pub fn ops(&self, region: Region) -> impl Iterator<Item = OpId> {
        std::iter::successors(self.regions[region.index()].first, |&op| self[op].next)
    }

    /// The op after one, in its region.
    pub fn next_op(&self, op: OpId) -> Option<OpId> {
        self[op].next
    }

    /// The place just after an op.
    pub fn after(&self, op: OpId) -> Position {
        self[op].next.map_or_else(|| Position::End(self[op].parent.expect("the op is in a region")), Position::Before)
    }

    /// The place ahead of all ops of a region.
    pub fn start(&self, region: Region) -> Position {
        self.ops(region).next().map_or(Position::End(region), Position::Before)
    }

    /// A region's last op.
    pub fn last_op(&self, region: Region) -> Option<OpId> {
        self.regions[region.index()].last
    }

    /// A region's arguments.
    pub fn arguments(&self, region: Region) -> &[Value] {
        &self.regions[region.index()].arguments
    }

    /// The op that owns a region.
    pub fn owner(&self, region: Region) -> Option<OpId> {
        self.regions[region.index()].owner
    }

    /// A value's type.
    pub fn ty(&self, value: Value) -> &Type {
        &self.values[value.index()].ty
    }

    /// What defines a value.
    pub fn origin(&self, value: Value) -> Origin {
        self.values[value.index()].origin
    }

    /// Every read of a value, in an order that depends only on the edits made.
    pub fn uses(&self, value: Value) -> &[Use] {
        &self.values[value.index()].uses
    }

    /// Where an argument came from, if the source says.
    pub fn argument_location(&self, argument: Value) -> Option<&Location> {
        self.argument_locations.get(&argument)
    }

    pub(crate) fn sizes(&self, value: Value) -> Option<&Shape> {
        self.values[value.index()].sizes.as_deref()
    }
}

/// Editing.
impl Module {
    /// An empty region, for a new op to own.
    pub fn new_region(&mut self, arguments: impl IntoIterator<Item = Type>) -> Region {
        let region = Region::new(self.regions.len());
        self.regions.push(RegionData::default());
        for ty in arguments {
            self.add_argument(region, ty);
        }
        region
    }

    /// Gives a region one more argument.
    pub fn add_argument(&mut self, region: Region, ty: Type) -> Value {
        let value = self.new_value(ty, Origin::Argument(region));
        self.regions[region.index()].arguments.push(value);
        value
    }

    /// Takes an unused argument from a region.
    pub fn remove_argument(&mut self, region: Region, index: usize) {
        let argument = self.regions[region.index()].arguments.remove(index);
        assert!(self.uses(argument).is_empty(), "the argument is still used");
    }

    /// Gives an op one more result.
    pub fn add_result(&mut self, op: OpId, ty: Type) -> Value {
        let value = self.new_value(ty, Origin::Result(op));
        self.ops[op.index()].results.push(value);
        value
    }

    /// Takes an unused result from an op.
    pub fn remove_result(&mut self, op: OpId, index: usize) {
        let result = self.ops[op.index()].results.remove(index);
        assert!(self.uses(result).is_empty(), "the result is still used");
    }

    /// Makes an op exactly as described. [`Builder`](crate::Builder) also infers and folds.
    pub fn insert(&mut self, position: Position, op: NewOp) -> OpId {
        let op = self.create(op);
        self.link(op, position);
        op
    }

    /// Moves an op.
    pub fn move_op(&mut self, op: OpId, position: Position) {
        self.unlink(op);
        self.link(op, position);
    }

    /// Removes an op whose results are unused, with all that is in its regions.
    pub fn erase(&mut self, op: OpId) {
        assert!(self.is_unused(op), "{} is still used", self[op].name());
        for region in self[op].regions.clone() {
            self.clear(region);
        }
        self.discard(op);
    }

    /// Removes all ops of a region.
    pub fn clear(&mut self, region: Region) {
        for op in self.walk(region) {
            self.discard(op);
        }
    }

    /// Makes one operand read another value.
    pub fn set_operand(&mut self, at: Use, value: Value) {
        self.forget_use(at);
        let slot = self.record_use(value, at);
        let op = &mut self.ops[at.op.index()];
        op.operands[at.operand as usize] = value;
        op.use_slots[at.operand as usize] = slot;
    }

    /// Replaces all of an op's operands.
    pub fn set_operands(&mut self, op: OpId, operands: impl IntoIterator<Item = Value>) {
        for operand in 0..self[op].operands.len() as u32 {
            self.forget_use(Use { op, operand });
        }
        let operands: Values = operands.into_iter().collect();
        let slots = (0..).zip(&operands).map(|(operand, &value)| self.record_use(value, Use { op, operand })).collect();
        let op = &mut self.ops[op.index()];
        (op.operands, op.use_slots) = (operands, slots);
    }

    /// Makes every reader of `old` read `new`.
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        while let Some(&at) = self.uses(old).last().filter(|_| old != new) {
            self.set_operand(at, new);
        }
    }

    /// Puts `values` in place of an op's results, and erases the op.
    pub fn replace(&mut self, op: OpId, values: &[Value]) {
        assert_eq!(self[op].results.len(), values.len(), "{} needs one value for each result", self[op].name());
        for (old, &new) in self[op].results.clone().into_iter().zip(values) {
            self.replace_uses(old, new);
        }
        self.erase(op);
    }

    /// Changes a value's type.
    pub fn set_type(&mut self, value: Value, ty: impl Into<Type>) {
        self.values[value.index()].ty = ty.into();
    }

    /// Changes an op's location.
    pub fn set_location(&mut self, op: OpId, location: Location) {
        self.ops[op.index()].location = location;
    }

    /// Notes where an argument came from.
    pub fn set_argument_location(&mut self, argument: Value, location: Location) {
        self.argument_locations.insert(argument, location);
    }

    /// An op's attributes, to change.
    pub fn attributes_mut(&mut self, op: OpId) -> &mut Attributes {
        &mut self.ops[op.index()].attributes
    }

    pub(crate) fn set_sizes(&mut self, value: Value, sizes: Option<Shape>) {
        self.values[value.index()].sizes = sizes.map(Arc::new);
    }

    fn create(&mut self, new: NewOp) -> OpId {
        let op = OpId::new(self.ops.len());
        for region in &new.regions {
            self.regions[region.index()].owner = Some(op);
        }
        let results = new.results.into_iter().map(|ty| self.new_value(ty, Origin::Result(op))).collect();
        self.ops.push(Op {
            name: new.name,
            operands: Values::new(),
            use_slots: SmallVec::new(),
            results,
            attributes: new.attributes,
            regions: new.regions,
            location: new.location,
            parent: None,
            previous: None,
            next: None,
        });
        self.set_operands(op, new.operands);
        op
    }

    fn discard(&mut self, op: OpId) {
        self.unlink(op);
        self.set_operands(op, []);
        // A folded weight is freed with the last op that holds it.
        self.ops[op.index()].attributes = Attributes::default();
    }

    fn new_value(&mut self, ty: Type, origin: Origin) -> Value {
        self.values.push(ValueData { ty, origin, uses: SmallVec::new(), sizes: None });
        Value::new(self.values.len() - 1)
    }

    fn record_use(&mut self, value: Value, at: Use) -> u32 {
        let uses = &mut self.values[value.index()].uses;
        uses.push(at);
        uses.len() as u32 - 1
    }

    fn forget_use(&mut self, at: Use) {
        let op = &self.ops[at.op.index()];
        let (value, slot) = (op.operands[at.operand as usize], op.use_slots[at.operand as usize]);
        let uses = &mut self.values[value.index()].uses;
        uses.swap_remove(slot as usize);
        if let Some(moved) = uses.get(slot as usize) {
            self.ops[moved.op.index()].use_slots[moved.operand as usize] = slot;
        }
    }

    fn link(&mut self, op: OpId, position: Position) {
        let (region, previous, next) = match position {
            Position::Before(next) => {
                (self[next].parent.expect("the op is in a region"), self[next].previous, Some(next))
            }
            Position::End(region) => (region, self.last_op(region), None),
        };
        self.ops[op.index()].parent = Some(region);
        self.join(region, previous, Some(op));
        self.join(region, Some(op), next);
    }

    fn unlink(&mut self, op: OpId) {
        if let Some(region) = self.ops[op.index()].parent.take() {
            self.join(region, self[op].previous, self[op].next);
        }
    }

    /// Makes `second` follow `first`, where `None` is the region's edge.
    fn join(&mut self, region: Region, first: Option<OpId>, second: Option<OpId>) {
        let region = &mut self.regions[region.index()];
        *first.map_or(&mut region.first, |op| &mut self.ops[op.index()].next) = second;
        *second.map_or(&mut region.last, |op| &mut self.ops[op.index()].previous) = first;
    }
}
