//! Shares the turns of a loop among the threads, if they are independent, as those of `tf.map_fn` are.
//!
//! Each thread runs a stretch of the turns on its own copy of the lists, and the rows that each has written are joined.

use tensmith_ir::{Diagnostic, Module, OpId, Tensor};

use super::counted::{Counted, Slot, integer};
use crate::execute::Run;
use crate::overlap::Task;

/// With fewer turns than this for each thread, one turn more or less is too uneven a share.
const MIN_UNEVEN_SHARE: u64 = 4;

impl Counted {
    /// Whether to share so many turns from this start on. A row that is out of range is left to the plain way.
    pub(super) fn is_worth_sharing(&self, start: &[Tensor], turns: u64, threads: u64) -> bool {
        let has_rows = |(slot, list): (&Slot, &Tensor)| match *slot {
            Slot::List(counter) => integer(&start[counter])
                .and_then(|first| u64::try_from(first).ok()?.checked_add(turns))
                .is_some_and(|end| list.shape().first().is_some_and(|&rows| end <= rows as u64)),
            _ => true,
        };
        let is_even = turns >= threads && (turns.is_multiple_of(threads) || turns / threads >= MIN_UNEVEN_SHARE);
        let is_independent = self.is_pure && !self.slots.contains(&Slot::Recurrent);
        is_independent && threads > 1 && is_even && self.slots.iter().zip(start).all(has_rows)
    }
}

impl Run<'_, '_, '_> {
    pub(super) fn share_turns(
        &mut self,
        module: &Module,
        op: OpId,
        counted: &Counted,
        start: &[Tensor],
        turns: u64,
    ) -> Result<Vec<Tensor>, Diagnostic> {
        let threads = self.cx.workers.count();
        let first_turn = |lane: usize| (u128::from(turns) * lane as u128 / threads as u128) as u64;
        let count_at =
            |slot: usize, lane| i128::from(integer(&start[slot]).unwrap_or(0)) + i128::from(first_turn(lane));
        let tasks: Vec<Task> = (0..threads).map(|_| Task { op, resources: Vec::new() }).collect();
        let ends = self.in_lanes(module, &tasks, |run, lane| {
            let advanced = |(slot, tensor): (usize, &Tensor)| match counted.slots[slot] {
                Slot::Counter => Tensor::from_ints(tensor.dtype(), tensor.shape(), [count_at(slot, lane)]),
                _ => tensor.clone(),
            };
            let turns = first_turn(lane)..first_turn(lane + 1);
            run.run_turns(module, op, start.iter().enumerate().map(advanced).collect(), Some(turns))
        })?;
        let join = |(slot, kind): (usize, &Slot)| {
            let Slot::List(counter) = *kind else { return ends[threads - 1][slot].clone() };
            let boundary = |lane: usize| match lane {
                0 => 0,
                _ if lane == threads => start[slot].shape()[0],
                _ => count_at(counter, lane) as usize,
            };
            let part = |lane: usize| ends[lane][slot].sliced(0, boundary(lane), boundary(lane + 1) - boundary(lane), 1);
            Tensor::concat(&(0..threads).map(part).collect::<Vec<_>>(), 0)
        };
        Ok(counted.slots.iter().enumerate().map(join).collect())
    }
}
