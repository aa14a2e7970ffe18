//! Runs a loop. Between turns, what it carries lies where the body reads it: in the body's arena, or else in a tensor.

mod counted;
mod hoist;
mod lstm;
mod parallel;

use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice;
use tensmith_ir::{DType, Diagnostic, Module, OpId, OpResult, Region, Tensor, Value, op_error};
use tensmith_ops::holds;

use self::counted::Counted;
pub(crate) use self::hoist::hoist;
use self::lstm::LstmLoop;
use crate::execute::{Prepared, Run};
use crate::registers::check_type;
use crate::schedule::Schedule;

/// What is known of a loop that counts its turns.
pub(crate) struct KnownLoop {
    counted: Counted,
    lstm: Option<LstmLoop>,
}

/// One run of a loop.
struct Loop<'a> {
    module: &'a Module,
    op: OpId,
    regions: [Region; 2],
    /// The body's.
    results: &'a [Value],
    body: &'a mut Schedule,
    /// The values that are not resident in the body's arena.
    carried: Vec<Option<Tensor>>,
}

impl Run<'_, '_, '_> {
    /// Gives the results, and the name of what computed them.
    pub fn run_loop(
        &mut self,
        module: &Module,
        op: OpId,
        start: Vec<Tensor>,
    ) -> Result<(Vec<Tensor>, &'static str), Diagnostic> {
        let Prepared { registers, loops, .. } = &mut *self.prepared;
        let study = || {
            // A watcher is shown every value, the condition's too.
            let counted = Counted::of(module, op).filter(|_| self.watcher.is_none())?;
            let lstm = LstmLoop::of(self.cx, module, op, &counted, &self.model.weights);
            Some(Arc::new(KnownLoop { counted, lstm }))
        };
        let known = loops.entry(op).or_insert_with(study).clone();
        let bound = |value| module.constant(value).or_else(|| registers.get(value));
        let turns = known.as_ref().and_then(|known| known.counted.turns(bound, |slot| start.get(slot)));
        if let (Some(KnownLoop { counted, lstm }), Some(turns)) = (known.as_deref(), turns) {
            self.state.foresee_turns(turns).map_err(|cause| module.diagnose(op, cause))?;
            if let Some(lstm) = lstm
                && let Some(inputs) = lstm.inputs(registers, &counted.slots, &start, turns)
            {
                let results = (module, module.yielded(module[op].regions()[1]));
                let ends = (0..turns)
                    .try_for_each(|turn| self.state.count_turn(turn))
                    .and_then(|()| lstm.run(self.cx, results, &counted.slots, &start, inputs));
                return Ok((ends.map_err(|cause| module.diagnose(op, cause))?, "lstm"));
            }
            if counted.is_worth_sharing(&start, turns, self.cx.workers.count() as u64) {
                return Ok((self.share_turns(module, op, counted, &start, turns)?, "map"));
            }
        }
        Ok((self.run_turns(module, op, start, turns.map(|turns| 0..turns))?, "loop"))
    }

    /// Runs these `turns`, or else asks the condition before each.
    fn run_turns(
        &mut self,
        module: &Module,
        op: OpId,
        start: Vec<Tensor>,
        turns: Option<Range<u64>>,
    ) -> Result<Vec<Tensor>, Diagnostic> {
        let carries = |regions: &[Region; 2]| {
            let ends = [module.arguments(regions[0]), module.arguments(regions[1]), module.yielded(regions[1])];
            ends.iter().all(|values| values.len() == start.len())
        };
        let Some(regions) = module[op].regions().try_into().ok().filter(carries) else {
            return Err(module.diagnose(op, op_error!("its regions do not carry {} values", start.len())));
        };
        let repeats = std::mem::replace(&mut self.repeats, true);
        let results = self.with_schedule(module, regions[1], |run, body| {
            let this = Loop { module, op, regions, results: module.yielded(regions[1]), body, carried: Vec::new() };
            match turns {
                Some(turns) => this.run(run, start, turns, None),
                None => {
                    run.with_schedule(module, regions[0], |run, test| this.run(run, start, 0..u64::MAX, Some(test)))
                }
            }
        });
        self.repeats = repeats;
        results
    }
}

impl Loop<'_> {
    fn run(
        mut self,
        run: &mut Run,
        start: Vec<Tensor>,
        turns: Range<u64>,
        mut condition: Option<&mut Schedule>,
    ) -> Result<Vec<Tensor>, Diagnostic> {
        let (module, op) = (self.module, self.op);
        let blame = |cause| module.diagnose(op, cause);
        self.start(start).map_err(blame)?;
        for turn in turns {
            if let Some(condition) = &mut condition {
                self.enter_condition(run, condition).map_err(blame)?;
                run.run_steps(module, condition, None)?;
                if !self.goes_on(run, condition).map_err(blame)? {
                    break;
                }
            }
            run.state.count_turn(turn).map_err(blame)?;
            self.enter_body(run).map_err(blame)?;
            run.run_steps(module, self.body, None)?;
            self.carry(run).map_err(blame)?;
        }
        Ok((0..self.carried.len()).map(|index| self.tensor(index)).collect())
    }

    fn start(&mut self, operands: Vec<Tensor>) -> OpResult<()> {
        for (tensor, resident) in operands.into_iter().zip(&self.body.ends.arguments) {
            if let Some(resident) = resident {
                check_type(self.module.ty(resident.value), &tensor)?;
                tensor.write_bytes(self.body.arena.bytes_mut(resident.value));
            }
            self.carried.push(resident.is_none().then_some(tensor));
        }
        Ok(())
    }

    /// A carried value, wherever it lies.
    fn tensor(&self, index: usize) -> Tensor {
        match &self.body.ends.arguments[index] {
            Some(resident) => self.body.arena.export(resident.value, resident.dtype, &resident.shape),
            None => self.carried[index].clone().expect("it is not resident"),
        }
    }

    fn enter_condition(&mut self, run: &mut Run, condition: &mut Schedule) -> OpResult<()> {
        for (index, &argument) in self.module.arguments(self.regions[0]).iter().enumerate() {
            self.show(run, index, argument);
            match (&condition.ends.arguments[index], &self.body.ends.arguments[index]) {
                _ if self.module.uses(argument).is_empty() => {}
                (Some(to), Some(from)) if to.is_like(from) => {
                    condition.arena.bytes_mut(argument).copy_from_slice(self.body.arena.bytes(from.value));
                }
                (Some(_), _) => {
                    let tensor = self.tensor(index);
                    check_type(self.module.ty(argument), &tensor)?;
                    tensor.write_bytes(condition.arena.bytes_mut(argument));
                }
                (None, _) => run.prepared.registers.set(self.module, argument, self.tensor(index))?,
            }
        }
        Ok(())
    }

    fn goes_on(&self, run: &Run, condition: &Schedule) -> OpResult<bool> {
        match &condition.ends.results[..] {
            [Some(only)] if only.dtype == DType::Bool && only.byte_len() == 1 => {
                Ok(condition.arena.bytes(only.value)[0] != 0)
            }
            [Some(only)] => holds(&[condition.arena.export(only.value, only.dtype, &only.shape)]),
            _ => holds(&run.prepared.registers.read(self.module, self.module.yielded(self.regions[0]))?),
        }
    }

    fn enter_body(&mut self, run: &mut Run) -> OpResult<()> {
        for (index, &argument) in self.module.arguments(self.regions[1]).iter().enumerate() {
            self.show(run, index, argument);
            if let Some(tensor) = self.carried[index].take() {
                run.prepared.registers.set(self.module, argument, tensor)?;
            }
        }
        Ok(())
    }

    /// Makes the body's results the carried values. One that has overwritten its argument is there already.
    fn carry(&mut self, run: &Run) -> OpResult<()> {
        let Schedule { arena, ends, .. } = &mut *self.body;
        let pairs = ends.results.iter().flatten().zip(ends.arguments.iter().flatten());
        arena.move_all(pairs.map(|(result, argument)| (result.value, argument.value)));
        for (index, &result) in self.results.iter().enumerate() {
            if ends.results[index].is_none() {
                run.state
                    .check_carried(self.carried[index].insert(run.prepared.registers.tensor(self.module, result)?))?;
            }
        }
        Ok(())
    }

    /// Shows a carried value to the watcher, as a region's argument.
    fn show(&self, run: &mut Run, index: usize, argument: Value) {
        let Some(watcher) = &mut run.watcher else { return };
        match (&self.body.ends.arguments[index], &self.carried[index]) {
            (Some(resident), _) if resident.dtype == DType::F32 => {
                watcher(argument, &resident.shape, cast_slice(self.body.arena.bytes(resident.value)));
            }
            (_, Some(tensor)) if tensor.dtype() == DType::F32 => watcher(argument, tensor.shape(), &tensor.values()),
            _ => {}
        }
    }
}
