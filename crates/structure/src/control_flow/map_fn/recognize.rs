//! Proving that a `tf.While` is a map: that it fills lists item by item, and that no turn needs another.

use rustc_hash::FxHashSet;
use tensmith_ir::{Access, DType, ElementType, Function, Module, OpId, Value};

use crate::State;
use crate::control_flow::Construct;
use crate::dialect::is_constant;
use crate::symbols::Symbols;

/// What a loop's body does with one of the values that it carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    /// It passes it on.
    Invariant,
    /// It adds one, and the loop starts it at zero. All counters are thus equal.
    Counter,
    /// This op writes one item of a new list or `TensorArray`, at the counter in the slot `index`. No op reads it.
    List { write: OpId, index: usize },
}

/// A loop that takes one turn for each item of its lists, and of whose results only those are used.
pub struct Map {
    pub op: OpId,
    pub body: Function,
    pub slots: Vec<Slot>,
}

impl Map {
    pub fn of(module: &Module, symbols: &Symbols, state: &State, op: OpId) -> Option<Self> {
        Construct::with_functions(&module[op]).filter(|&construct| construct == Construct::While)?;
        let [condition, body] = ["cond", "body"].map(|name| symbols.named_by(module, op, name).ok());
        let (condition, body) = (condition?, body?);
        let (starts, arguments) = (module[op].operands(), module.arguments(body.body));
        let ends = [arguments, module.arguments(condition.body), module.yielded(body.body), module[op].results()];
        ends.iter().all(|values| values.len() == starts.len()).then_some(())?;

        let slots = (0..starts.len()).map(|at| slot(module, starts[at], body, at)).collect::<Option<_>>()?;
        let map = Self { op, body, slots };
        let is_list = |slot: &Slot| matches!(slot, Slot::List { .. });
        let mut others = module[op].results().iter().zip(&map.slots).filter(|(_, slot)| !is_list(slot));
        let is_map = others.all(|(&result, _)| module.uses(result).is_empty())
            && map.fills_its_lists(module)
            && map.runs_for_each_item(module, condition)?
            && map.has_independent_turns(module, state)
            && state.footprint(module, condition.op).is_empty();
        is_map.then_some(map)
    }

    /// The slot of each list, and the op that writes to it.
    pub fn lists(&self) -> impl Iterator<Item = (usize, OpId)> {
        let list =
            |(at, slot): (usize, &Slot)| if let Slot::List { write, .. } = *slot { Some((at, write)) } else { None };
        self.slots.iter().enumerate().filter_map(list)
    }

    /// The length of the first list.
    pub fn turns(&self, module: &Module) -> Option<Value> {
        length(module, module[self.op].operands()[self.lists().next()?.0])
    }

    /// Whether the lists are of one length, and each is written at a counter. An array's handle must go with its flow.
    fn fills_its_lists(&self, module: &Module) -> bool {
        let starts = module[self.op].operands();
        self.slots.iter().zip(starts).all(|(slot, &start)| {
            let Slot::List { write, index } = *slot else { return true };
            let handle = slot_of(module, self.body, module[write].operands()[0]);
            let is_own_handle =
                |at: usize| self.slots[at] == Slot::Invariant && giver(module, starts[at]) == giver(module, start);
            self.slots[index] == Slot::Counter
                && length(module, start).zip(self.turns(module)).is_some_and(|(own, turns)| equal(module, own, turns))
                && (module[write].name() == "tf.TensorListSetItem" || handle.is_some_and(is_own_handle))
        })
    }

    /// Whether the condition only holds counters below bounds, of which the least is the lists' length.
    fn runs_for_each_item(&self, module: &Module, condition: Function) -> Option<bool> {
        let (turns, &[test]) = (self.turns(module)?, module.yielded(condition.body)) else { return None };
        let (mut tests, mut seen, mut is_reached) = (vec![test], FxHashSet::default(), false);
        while let Some(test) = tests.pop() {
            let test = giver(module, test)?;
            match (module[test].name(), module[test].operands()) {
                _ if !seen.insert(test) => {}
                ("tf.LogicalAnd" | "tf.ToBool", parts) => tests.extend(parts),
                ("tf.Less", &[counter, bound]) => {
                    (self.slots[slot_of(module, condition, counter)?] == Slot::Counter).then_some(())?;
                    let bound = match slot_of(module, condition, bound) {
                        Some(at) => (self.slots[at] == Slot::Invariant).then(|| module[self.op].operands()[at])?,
                        None => bound,
                    };
                    is_reached |= equal(module, bound, turns);
                    (equal(module, bound, turns) || integer(module, bound)? > integer(module, turns)?).then_some(())?;
                }
                _ => return None,
            }
        }
        Some(is_reached)
    }

    /// Whether the body changes no state but its arrays, each by one op, and reads none of those.
    fn has_independent_turns(&self, module: &Module, state: &State) -> bool {
        let writes = FxHashSet::from_iter(self.lists().map(|(_, write)| write));
        let (mut written, mut read) = (FxHashSet::default(), FxHashSet::default());
        let is_harmless = module.ops(self.body.body).all(|op| {
            let footprint = state.footprint(module, op);
            let mut is_harmless = |(resource, access)| match access {
                Access::Read => {
                    read.insert(resource);
                    true
                }
                Access::Write => writes.contains(&op) && written.insert(resource),
            };
            !footprint.is_unbounded && footprint.accesses.into_iter().all(&mut is_harmless)
        });
        is_harmless && written.is_disjoint(&read)
    }
}

/// Fails if a turn may need what the one before has left in the slot `at`.
fn slot(module: &Module, start: Value, body: Function, at: usize) -> Option<Slot> {
    let (argument, result) = (module.arguments(body.body)[at], source(module, module.yielded(body.body)[at]));
    if result == argument {
        return Some(Slot::Invariant);
    }
    let (op, is_argument) = (module.producer(result)?, |value| source(module, value) == argument);
    match (module[op].name(), module[op].operands()) {
        ("tf.Add" | "tf.AddV2", &[lhs, rhs]) => {
            let steps = [(lhs, rhs), (rhs, lhs)]
                .into_iter()
                .any(|(own, by)| is_argument(own) && integer(module, by) == Some(1));
            let is_i32 = module.ty(argument).element().and_then(ElementType::plain) == Some(DType::I32);
            (steps && is_i32 && integer(module, start) == Some(0)).then_some(Slot::Counter)
        }
        ("tf.TensorListSetItem", &[list, index, _]) | ("tf.TensorArrayWriteV3", &[_, index, _, list]) => {
            let is_private = is_argument(list) && readers(module, argument) == 1 && readers(module, result) == 1;
            is_private.then_some(Slot::List { write: op, index: slot_of(module, body, index)? })
        }
        _ => None,
    }
}

/// What a `tf.Identity` passes on.
pub fn forwarded(module: &Module, op: OpId) -> Option<Value> {
    match (module[op].name(), module[op].operands(), module[op].results()) {
        ("tf.Identity", &[input], [_]) => Some(input),
        _ => None,
    }
}

/// A value before any identities.
fn source(module: &Module, value: Value) -> Value {
    std::iter::successors(Some(value), |&value| forwarded(module, module.producer(value)?)).last().unwrap_or(value)
}

fn giver(module: &Module, value: Value) -> Option<OpId> {
    module.producer(source(module, value))
}

/// How often a value is read, after any identities.
fn readers(module: &Module, value: Value) -> usize {
    let (mut pending, mut count) = (vec![value], 0);
    while let Some(value) = pending.pop() {
        for at in module.uses(value) {
            if forwarded(module, at.op).is_some() { pending.extend(module[at.op].results()) } else { count += 1 }
        }
    }
    count
}

/// Which argument of a function a value is.
fn slot_of(module: &Module, function: Function, value: Value) -> Option<usize> {
    let value = source(module, value);
    module.arguments(function.body).iter().position(|&argument| argument == value)
}

/// The length with which a list, or the array of a flow, was just made.
fn length(module: &Module, list: Value) -> Option<Value> {
    let maker = &module[giver(module, list)?];
    match (maker.name(), maker.operands()) {
        ("tf.TensorListReserve", &[_, length]) | ("tf.TensorArrayV3", &[length]) => Some(length),
        _ => None,
    }
}

/// The value of a constant integer scalar.
fn integer(module: &Module, value: Value) -> Option<i64> {
    let constant = Some(&module[giver(module, value)?]).filter(|op| is_constant(op))?;
    let tensor = constant.attributes().get("value")?.as_tensor()?;
    (tensor.shape().is_empty() && tensor.dtype().is_integer()).then(|| tensor.to_i64s()[0])
}

fn equal(module: &Module, a: Value, b: Value) -> bool {
    source(module, a) == source(module, b) || integer(module, a).is_some_and(|a| Some(a) == integer(module, b))
}
