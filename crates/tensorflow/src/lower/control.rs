//! Branches and loops, whose functions become regions, and the ops that only pass values on.
//!
//! A region reads all that does not change from outside, so that constants and variables are known for what they are.

use tensmith_ir::{
    Attribute, Builder, DType, Function, OpId, OpResult, Position, Region, TensorType, Value, ensure, op_error,
};
use tensmith_ops::{BinaryKind, Emit, If, While, Yield};

use super::table::Lowering::Structural;
use super::table::Row;
use super::{Lowered, Lowerer};

/// How deep branches and loops may nest.
const MAX_NESTING: usize = 24;

pub const ROWS: &[Row] = &[
    (
        &["CheckNumerics", "CheckNumericsV2", "DeepCopy", "EnsureShape", "GuaranteeConst", "Identity", "IdentityN"],
        Structural(|_, _, operands, _| Ok(operands.to_vec())),
    ),
    (
        &["PlaceholderWithDefault", "PreventGradient", "Print", "Snapshot", "StopGradient"],
        Structural(|_, _, operands, _| Ok(operands.to_vec())),
    ),
    // Checks and logs have no place in a deployed model, and TensorFlow's converter drops them too.
    (&["Assert", "DisableCopyOnRead", "NoOp", "PrintV2"], Structural(|_, _, _, _| Ok(Vec::new()))),
    (&["If", "StatelessIf"], Structural(lower_if)),
    (&["Case", "StatelessCase"], Structural(lower_case)),
    (&["While", "StatelessWhile"], Structural(lower_while)),
];

impl Lowerer<'_> {
    fn callee(&self, op: OpId, name: Option<&Attribute>, inputs: usize) -> OpResult<Function> {
        ensure!(self.callers.len() < MAX_NESTING, "branches and loops nest more than {MAX_NESTING} deep");
        let callee = name.and_then(Attribute::as_str).and_then(|name| self.functions.get(name));
        let fits = |callee: &&Function| self.source.arguments(callee.body).len() == inputs;
        callee.filter(fits).copied().ok_or_else(|| op_error!("a function of {} is missing", self.source[op].name()))
    }

    /// Lowers a function of `op` to the end of `into`.
    fn call(&mut self, op: OpId, callee: Function, inputs: &[Lowered], into: Region) -> Vec<Lowered> {
        self.callers.push(self.location(op));
        let results = self.region(callee.body, inputs, into);
        self.callers.pop();
        results
    }

    /// A condition as one boolean. One that is missing decides what runs, and so is always needed.
    fn condition(&mut self, op: OpId, given: Option<&Lowered>, into: Region) -> OpResult<Result<Value, usize>> {
        let value = match given.ok_or_else(|| op_error!("it has no condition"))? {
            Lowered::Tensor(value) => *value,
            Lowered::Missing(gap) => {
                self.fatal.push(*gap);
                return Ok(Err(*gap));
            }
        };
        let mut builder = self.builder(op, into);
        // Any tensor but a scalar counts as true unless it is empty.
        let rank = builder.facts().shape(value)?.rank();
        let value = if rank == 0 { value } else { builder.size_of(value, 0..rank)? };
        builder.cast(value, DType::Bool).map(Ok)
    }

    fn end_region(&mut self, region: Region, values: Vec<Value>) -> OpResult<()> {
        Builder::new(&mut self.core, Position::End(region)).emit_all(Yield { values }).map(drop)
    }

    /// Emits a branch between what `then` and `otherwise` lower, or just the one that a constant condition picks.
    fn branch(
        &mut self,
        op: OpId,
        condition: Value,
        into: Region,
        mut side: impl FnMut(&mut Self, bool, Region) -> OpResult<Vec<Lowered>>,
    ) -> OpResult<Vec<Lowered>> {
        if let Some(decided) = self.core.constant(condition) {
            return side(self, decided.to_bools() == [true], into);
        }
        let (then, otherwise) = (self.core.new_region([]), self.core.new_region([]));
        let pairs = side(self, true, then)?.into_iter().zip(side(self, false, otherwise)?);
        let (mut results, mut differing, mut firsts, mut seconds) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (index, (first, second)) in pairs.enumerate() {
            results.push(if matches!(second, Lowered::Missing(_)) { second } else { first });
            if let (Lowered::Tensor(first), Lowered::Tensor(second), true) = (first, second, first != second) {
                differing.push(index);
                firsts.push(first);
                seconds.push(second);
            }
        }
        self.end_region(then, firsts)?;
        self.end_region(otherwise, seconds)?;
        let chosen = self.builder(op, into).emit_all(If { condition, inputs: Vec::new(), then, otherwise })?;
        differing.into_iter().zip(chosen).for_each(|(index, value)| results[index] = Lowered::Tensor(value));
        Ok(results)
    }

    /// Runs the branch at `index`, or the last if there is none. Core has only `If`, so the range is halved each time.
    fn choose(
        &mut self,
        op: OpId,
        (index, first): (Value, usize),
        branches: &[Function],
        inputs: &[Lowered],
        into: Region,
    ) -> OpResult<Vec<Lowered>> {
        if let [only] = *branches {
            return Ok(self.call(op, only, inputs, into));
        }
        let (low, high) = branches.split_at(branches.len() / 2);
        let mut builder = self.builder(op, into);
        let is_below = builder.binary(BinaryKind::Less, index, (first + low.len()) as f64)?;
        let is_valid = builder.binary(BinaryKind::GreaterEqual, index, 0.0)?;
        let is_low = builder.binary(BinaryKind::LogicalAnd, is_below, is_valid)?;
        self.branch(op, is_low, into, |lowerer, is_low, into| match is_low {
            true => lowerer.choose(op, (index, first), low, inputs, into),
            false => lowerer.choose(op, (index, first + low.len()), high, inputs, into),
        })
    }
}

fn lower_if(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let source = &lowerer.source[op];
    let condition = match lowerer.condition(op, operands.first(), into)? {
        Ok(condition) => condition,
        Err(gap) => return Ok(vec![Lowered::Missing(gap); source.results().len()]),
    };
    lowerer.branch(op, condition, into, |lowerer, holds, into| {
        let name = source.attributes().get(if holds { "then_branch" } else { "else_branch" });
        Ok(lowerer.call(op, lowerer.callee(op, name, operands.len() - 1)?, &operands[1..], into))
    })
}

fn lower_case(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let names = lowerer.source[op].attributes().get("branches").and_then(Attribute::as_list).unwrap_or_default();
    let ([Lowered::Tensor(index), inputs @ ..], [_, ..]) = (operands, names) else {
        return Err(op_error!("it has no index or no branches"));
    };
    let branches: Vec<_> =
        names.iter().map(|name| lowerer.callee(op, Some(name), inputs.len())).collect::<OpResult<_>>()?;
    lowerer.choose(op, (*index, 0), &branches, inputs, into)
}

/// What is assumed of a loop's value while its body is lowered.
#[derive(Clone, PartialEq)]
enum Slot {
    /// It is this in every turn.
    Fixed(Lowered),
    /// It changes, within this type.
    Carried(TensorType),
}

/// Lowers the body on trial until what is assumed of each value holds after a turn too.
fn lower_while(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let attributes = lowerer.source[op].attributes();
    let [test, step] = ["cond", "body"].map(|name| lowerer.callee(op, attributes.get(name), operands.len()));
    let (test, step) = (test?, step?);
    let mut slots = first_guess(lowerer, operands);
    let mut is_first = true;
    let (body, next) = loop {
        let fatal = lowerer.fatal.len();
        let (body, inputs) = enter(lowerer, &slots);
        let next = lowerer.call(op, step, &inputs, body);
        ensure!(next.len() == slots.len(), "its body gives {} values for {}", next.len(), slots.len());
        let revise = |index: usize| revised(lowerer, operands[index], inputs[index], next[index]);
        let mut revised: Vec<Slot> = (0..slots.len()).map(revise).collect::<OpResult<_>>()?;
        // What the first trial could not lower may only have lacked a value that is now known to be fixed.
        if std::mem::take(&mut is_first) {
            let is_missing = |slot: &Slot| matches!(slot, Slot::Fixed(Lowered::Missing(_)));
            let retried = revised.iter().zip(&slots).map(|(new, old)| if is_missing(new) { old } else { new }.clone());
            if let Some(retried) = Some(retried.collect()).filter(|retried| *retried != slots) {
                revised = retried;
            }
        }
        if revised == slots {
            break (body, next);
        }
        slots = revised;
        lowerer.core.clear(body);
        lowerer.fatal.truncate(fatal);
    };
    let (condition, inputs) = enter(lowerer, &slots);
    let holds = lowerer.call(op, test, &inputs, condition);
    let holds = match lowerer.condition(op, holds.first(), condition)? {
        Ok(holds) => holds,
        Err(gap) => return Ok(vec![Lowered::Missing(gap); slots.len()]),
    };
    let carried = |lowerer: &Lowerer, values: &[Lowered]| {
        let carried = values.iter().zip(&slots).filter(|(_, slot)| matches!(slot, Slot::Carried(_)));
        lowerer.tensors(&carried.map(|(&value, _)| value).collect::<Vec<_>>()).expect("a carried value is a tensor")
    };
    lowerer.end_region(condition, vec![holds])?;
    lowerer.end_region(body, carried(lowerer, &next))?;
    let inputs = carried(lowerer, operands);
    let results = lowerer.builder(op, into).emit_all(While { inputs, condition, body })?;
    Ok(fill(&slots, &results))
}

fn first_guess(lowerer: &Lowerer, operands: &[Lowered]) -> Vec<Slot> {
    let guess = |&operand: &Lowered| match operand {
        Lowered::Tensor(value) => lowerer.core.tensor_type(value).cloned().map_or(Slot::Fixed(operand), Slot::Carried),
        Lowered::Missing(_) => Slot::Fixed(operand),
    };
    operands.iter().map(guess).collect()
}

/// What to assume of a value that starts as `start`, now that a turn has made `next` of `current`.
fn revised(lowerer: &Lowerer, start: Lowered, current: Lowered, next: Lowered) -> OpResult<Slot> {
    match (current, next) {
        (Lowered::Missing(_), _) => Ok(Slot::Fixed(current)),
        (_, Lowered::Missing(_)) => Ok(Slot::Fixed(next)),
        _ if next == current => Ok(Slot::Fixed(start)),
        (Lowered::Tensor(current), Lowered::Tensor(next)) => {
            let [assumed, found] = [current, next].map(|value| lowerer.core.tensor_type(value).expect("it has a rank"));
            assumed.join(found).map(Slot::Carried).ok_or_else(|| op_error!("one turn makes {found} of {assumed}"))
        }
    }
}

/// A new region that takes the carried values, and all of the loop's values as it sees them.
fn enter(lowerer: &mut Lowerer, slots: &[Slot]) -> (Region, Vec<Lowered>) {
    let types =
        slots.iter().filter_map(|slot| if let Slot::Carried(ty) = slot { Some(ty.clone().into()) } else { None });
    let region = lowerer.core.new_region(types);
    (region, fill(slots, lowerer.core.arguments(region)))
}

fn fill(slots: &[Slot], carried: &[Value]) -> Vec<Lowered> {
    let mut carried = carried.iter().copied().map(Lowered::Tensor);
    let value = |slot: &Slot| if let Slot::Fixed(fixed) = slot { Some(*fixed) } else { carried.next() };
    slots.iter().filter_map(value).collect()
}
