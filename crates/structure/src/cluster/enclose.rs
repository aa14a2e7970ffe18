//! Wraps groups of a region's ops, each in one new op.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tensmith_ir::{Diagnostic, Module, NewOp, OpId, Order, Outlined, Position, Values, op_error};

use super::RETURN;
use crate::dialect::named;

/// Puts each group of places in `order` into the region of its wrapper, and gives those ops. A wrapper stands where its
/// group's last op did, and the ops between that depend on the group move after it.
///
/// # Errors
///
/// Names an op that would have to run both ahead of a group and after it.
pub fn enclose(module: &mut Module, order: &Order, groups: Vec<(Vec<usize>, NewOp)>) -> Result<Vec<OpId>, Diagnostic> {
    let Some(region) = order.ops.first().and_then(|&op| module[op].parent()) else { return Ok(Vec::new()) };
    let mut leaders = Vec::from_iter(0..order.ops.len());
    for (places, _) in &groups {
        places.iter().for_each(|&at| leaders[at] = places[places.len() - 1]);
    }
    let cycle = op_error!("it must run after some ops of a cluster and ahead of others; put it in the cluster too");
    let schedule = schedule(order, &leaders).map_err(|at| module.diagnose(order.ops[at], cycle))?;
    schedule.into_iter().for_each(|at| module.move_op(order.ops[at], Position::End(region)));
    let wrap = |(places, wrapper): (Vec<usize>, NewOp)| {
        wrap(module, &Vec::from_iter(places.iter().map(|&at| order.ops[at])), wrapper)
    };
    Ok(groups.into_iter().map(wrap).collect())
}

/// Puts ops that stand side by side into the region of `wrapper`.
pub fn wrap(module: &mut Module, ops: &[OpId], wrapper: NewOp) -> OpId {
    let (position, location) = (module.after(ops[ops.len() - 1]), module[ops[0]].location().clone());
    let Outlined { region, outputs, .. } = module.outline(ops, |_, _| false);
    module.insert(Position::End(region), named(RETURN).operands(outputs.iter().copied()));
    let wrapper = module.insert(position, wrapper.regions([region]).results(module.types(&outputs)).at(location));
    module.replace_uses_outside(region, &outputs, &Values::from_slice(module[wrapper].results()));
    wrapper
}

/// All places, with those of one leader side by side, and otherwise in their own order as far as can be. Or else a place
/// that is on a cycle, or behind one.
fn schedule(order: &Order, leaders: &[usize]) -> Result<Vec<usize>, usize> {
    let count = leaders.len();
    let (mut members, mut followers, mut waits) = (vec![Vec::new(); count], vec![Vec::new(); count], vec![0; count]);
    for (at, &leader) in leaders.iter().enumerate() {
        members[leader].push(at);
        for earlier in order.before(at).map(|earlier| leaders[earlier]).filter(|&earlier| earlier != leader) {
            followers[earlier].push(leader);
            waits[leader] += 1;
        }
    }
    let (mut ready, mut places) =
        (BinaryHeap::from_iter((0..count).filter(|&at| waits[at] == 0).map(Reverse)), Vec::new());
    while let Some(Reverse(leader)) = ready.pop() {
        places.append(&mut members[leader]);
        for &follower in &followers[leader] {
            waits[follower] -= 1;
            ready.extend((waits[follower] == 0).then_some(Reverse(follower)));
        }
    }
    waits.iter().position(|&waits| waits > 0).map_or(Ok(places), Err)
}
