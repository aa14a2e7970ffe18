//! Runs parts of a plan on several threads at once. Each has a lane: its own registers, arenas and part of the state.

use std::sync::{Mutex, PoisonError};

use tensmith_ir::{Diagnostic, Module, Tensor};
use tensmith_kernels::{Context, SingleThread};

use crate::execute::{Prepared, Run};
use crate::overlap::Task;

impl Run<'_, '_, '_> {
    /// Calls `job` for each task, with its number and a run that has its op's inputs and its resources. No two tasks
    /// may share one of those. Of several errors, that of the first task counts.
    pub fn in_lanes(
        &mut self,
        module: &Module,
        tasks: &[Task],
        job: impl Fn(&mut Run, usize) -> Result<Vec<Tensor>, Diagnostic> + Sync,
    ) -> Result<Vec<Vec<Tensor>>, Diagnostic> {
        let (Prepared { registers, lanes, .. }, turns_left) = (&mut *self.prepared, self.state.turns_left);
        lanes.resize_with(lanes.len().max(tasks.len()), || Prepared::new(module));
        let mut running = Vec::with_capacity(tasks.len());
        for (lane, task) in lanes.iter_mut().zip(tasks) {
            for input in module.inputs(task.op) {
                // A constant that is there already may have been made readable for the lane's nodes.
                if module.constant(input).is_none() || lane.registers.get(input).is_none() {
                    lane.registers.replace(input, registers.get(input).cloned());
                }
            }
            running.push(Mutex::new((lane, self.state.lend(&task.resources), Ok(Vec::new()))));
        }
        let (isa, model, custom_ops, repeats) = (self.cx.isa, self.model, self.custom_ops, self.repeats);
        self.cx.for_each_task(tasks.len(), &|index| {
            let (prepared, state, outcome) = &mut *running[index].lock().unwrap_or_else(PoisonError::into_inner);
            let (cx, observer, watcher, profiler) = (Context { isa, workers: &SingleThread }, None, None, None);
            *outcome =
                job(&mut Run { cx, state, model, custom_ops, prepared, repeats, observer, watcher, profiler }, index);
        });
        let mut outcomes = Vec::with_capacity(tasks.len());
        for (lane, task) in running.into_iter().zip(tasks) {
            let (_, state, outcome) = lane.into_inner().unwrap_or_else(PoisonError::into_inner);
            self.state.take_back(state, &task.resources, turns_left);
            outcomes.push(outcome);
        }
        outcomes.into_iter().collect()
    }
}
