//! Loops. The file does not say which of a loop's values change, or how their shapes do, so the body is lowered on
//! trial until what is assumed of each value holds after a turn too.

use tensmith_ir::{Function, OpId, OpResult, Region, TensorType, Value, ensure, op_error};
use tensmith_ops::{BinaryKind, Emit, While};

use super::table::Lowering::Structural;
use super::table::Row;
use super::{Lowered, Lowerer, gaps_among};

/// The most trials that one loop may take. Each but the last widens what is assumed.
const MAX_TRIALS: usize = 64;

pub const ROWS: &[Row] = &[(&["While", "StatelessWhile", "WhileRegion"], Structural(lower_while))];

/// What is assumed of one of a loop's values.
#[derive(Clone, PartialEq)]
struct Slot {
    /// What it starts as.
    start: Lowered,
    /// The type within which it changes, unless it is `start` in every turn.
    carried: Option<TensorType>,
}

fn lower_while(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let [test, step] = [(0, "cond"), (1, "body")].map(|(region, name)| lowerer.body(op, region, name, operands.len()));
    let (test, step): (Function, Function) = (test?, step?);
    let passed = lowerer.source.yielded(test.body).get(1..).unwrap_or_default();
    let is_plain = passed.is_empty() || passed == lowerer.source.arguments(test.body);
    ensure!(is_plain, "its condition changes the values that it passes on");
    lowerer.repeat(
        op,
        operands,
        into,
        |lowerer, values, into| Ok(lowerer.call(op, test, values, into)),
        |lowerer, values, into| Ok(lowerer.call(op, step, values, into)),
    )
}

impl Lowerer<'_> {
    /// Emits a loop over values that begin as `starts`. `test` and `step` lower its two regions.
    fn repeat(
        &mut self,
        op: OpId,
        starts: &[Lowered],
        into: Region,
        test: impl FnOnce(&mut Self, &[Lowered], Region) -> OpResult<Vec<Lowered>>,
        mut step: impl FnMut(&mut Self, &[Lowered], Region) -> OpResult<Vec<Lowered>>,
    ) -> OpResult<Vec<Lowered>> {
        let mut slots: Vec<Slot> =
            starts.iter().map(|&start| Slot { start, carried: self.carried_type(start) }).collect();
        let mut trials = 0..MAX_TRIALS;
        let (body, next) = loop {
            ensure!(trials.next().is_some(), "the shapes of its values do not settle");
            let fatal = self.fatal.len();
            let (body, current) = self.enter(&slots);
            let next = step(self, &current, body)?;
            ensure!(next.len() == slots.len(), "its body gives {} values for {}", next.len(), slots.len());
            let revise = |index: usize| self.revised(op, &slots[index], current[index], next[index], into);
            let mut revised: Vec<Slot> = (0..slots.len()).map(revise).collect::<OpResult<_>>()?;
            // A value may be missing only for want of what this trial has found out, so it is given up on last.
            if revised == slots {
                for (slot, &next) in revised.iter_mut().zip(&next).filter(|(slot, _)| !is_missing(slot.start)) {
                    if is_missing(next) {
                        *slot = Slot { start: next, carried: None };
                    }
                }
            }
            if revised == slots {
                break (body, next);
            }
            slots = revised;
            self.core.clear(body);
            self.fatal.truncate(fatal);
        };
        let (condition, current) = self.enter(&slots);
        let holds = test(self, &current, condition)?;
        let holds = self.condition(op, holds.first(), condition)?;
        self.end_region(condition, vec![holds])?;

        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for (slot, &next) in slots.iter().zip(&next).filter(|(slot, _)| slot.carried.is_some()) {
            inputs.push(slot.start.carrier()?);
            outputs.push(self.formed_like(op, next, slot.start, body)?.carrier()?);
        }
        self.end_region(body, outputs)?;
        let results = self.builder(op, into).emit_all(While { inputs, condition, body })?;
        let with_causes = |(result, next): (Lowered, Lowered)| match is_missing(result) {
            true => Lowered::Missing(self.gap(op, None, gaps_among(&[result, next]))),
            false => result,
        };
        Ok(fill(&slots, &results).into_iter().zip(next).map(with_causes).collect())
    }

    /// Emits a loop in which `step` is given each index from `first` up to `end`, and the values that it last gave.
    pub(super) fn count_up(
        &mut self,
        op: OpId,
        [first, end]: [Value; 2],
        starts: &[Lowered],
        into: Region,
        mut step: impl FnMut(&mut Self, Value, &[Lowered], Region) -> OpResult<Vec<Lowered>>,
    ) -> OpResult<Vec<Lowered>> {
        let test = |lowerer: &mut Self, values: &[Lowered], into| {
            let goes_on = lowerer.builder(op, into).binary(BinaryKind::Less, values[0].tensor()?, end)?;
            Ok(vec![Lowered::Tensor(goes_on)])
        };
        let counting_step = |lowerer: &mut Self, values: &[Lowered], into| {
            let index = values[0].tensor()?;
            let others = step(lowerer, index, &values[1..], into)?;
            let next = lowerer.builder(op, into).add(index, 1.0)?;
            Ok([vec![Lowered::Tensor(next)], others].concat())
        };
        let starts = [&[Lowered::Tensor(first)], starts].concat();
        Ok(self.repeat(op, &starts, into, test, counting_step)?.split_off(1))
    }

    fn carried_type(&self, value: Lowered) -> Option<TensorType> {
        self.core.tensor_type(value.carrier().ok()?).cloned()
    }

    /// What to assume of a value, now that a turn has made `next` of `current`.
    fn revised(&mut self, op: OpId, slot: &Slot, current: Lowered, next: Lowered, into: Region) -> OpResult<Slot> {
        if is_missing(current) || is_missing(next) {
            return Ok(slot.clone());
        } else if next == current {
            return Ok(Slot { carried: None, ..*slot });
        }
        let start = self.formed_like(op, slot.start, next, into)?;
        let is_blank = |value: Lowered| matches!(value, Lowered::List(list) if list.is_blank());
        let mut types = [start, current, next].into_iter().filter(|&value| is_blank(value) == is_blank(start));
        let first = self.carried_type(start).ok_or_else(|| op_error!("one of its values is not a tensor"))?;
        let carried = types.try_fold(first, |assumed, value| {
            let found = self.carried_type(value).expect("it is of the same kind");
            assumed.join(&found).ok_or_else(|| op_error!("one turn makes {found} of {assumed}"))
        })?;
        Ok(Slot { start, carried: Some(carried) })
    }

    /// A new region that takes the carried values, and all of the loop's values as it sees them.
    fn enter(&mut self, slots: &[Slot]) -> (Region, Vec<Lowered>) {
        let region = self.core.new_region(slots.iter().filter_map(|slot| slot.carried.clone().map(Into::into)));
        (region, fill(slots, self.core.arguments(region)))
    }
}

fn is_missing(value: Lowered) -> bool {
    matches!(value, Lowered::Missing(_))
}

/// A loop's values, with `carried` for those that change.
fn fill(slots: &[Slot], carried: &[Value]) -> Vec<Lowered> {
    let mut carried = carried.iter();
    let value = |slot: &Slot| {
        slot.carried.as_ref().and_then(|_| carried.next()).map_or(slot.start, |&value| slot.start.carried_by(value))
    };
    slots.iter().map(value).collect()
}
