//! Interleaves a host's ops with its device's, in an order in which the two could run. Each receive becomes what was sent.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tensmith_ir::{Diagnostic, Module, OpId, Position, Region, Values, op_error};
use tensmith_ops::{Transfer, has_transfers};

/// Moves the ops of `host` into `device`. Each region keeps its last op, which gives its results.
///
/// # Errors
///
/// Names an op at which the pair would wait for ever, or would not agree.
pub fn join(module: &mut Module, [device, host]: [Region; 2]) -> Result<(), Diagnostic> {
    let Some(end) = module.last_op(device) else { return Ok(()) };
    let mut sides = [device, host].map(|region| VecDeque::from_iter(module.ops(region)));
    sides.iter_mut().for_each(|ops| _ = ops.pop_back());
    let mut channels = Channels::default();
    while let Some(&first) = sides.iter().find_map(VecDeque::front) {
        let left = sides.each_ref().map(VecDeque::len);
        for ops in &mut sides {
            while ops.front().map_or(Ok(false), |&op| step(module, op, end, &mut channels))? {
                ops.pop_front();
            }
        }
        if left == sides.each_ref().map(VecDeque::len) {
            let pair = sides[0].pop_front().zip(sides[1].pop_front());
            let stuck = module.diagnose(first, op_error!("the device and its host would wait here for ever"));
            merge(module, pair.filter(|&(own, mirror)| mirrors(module, own, mirror)).ok_or(stuck)?)?;
            module.move_op(first, Position::Before(end));
        }
    }
    match channels.into_values().flatten().min() {
        Some(unheard) => Err(module.diagnose(unheard, op_error!("nothing receives what it sends"))),
        None => Ok(()),
    }
}

/// The sends that wait in each channel.
type Channels = FxHashMap<i64, VecDeque<OpId>>;

/// Puts an op ahead of `end`, unless it must wait for the other side.
fn step(module: &mut Module, op: OpId, end: OpId, channels: &mut Channels) -> Result<bool, Diagnostic> {
    match Transfer::of(&module[op]) {
        Some(Transfer::Send(channel)) => channels.entry(channel).or_default().push_back(op),
        Some(Transfer::Receive(channel)) => {
            let Some(send) = channels.get_mut(&channel).and_then(VecDeque::pop_front) else { return Ok(false) };
            let sent = Values::from_slice(module[send].operands());
            if !sent
                .iter()
                .map(|&own| module.ty(own).element())
                .eq(module[op].results().iter().map(|&own| module.ty(own).element()))
            {
                return Err(module.diagnose(op, op_error!("it is sent values of other types than it receives")));
            }
            module.replace(op, &sent);
            module.erase(send);
        }
        None if has_transfers(module, op) => return Ok(false),
        None => module.move_op(op, Position::Before(end)),
    }
    Ok(true)
}

/// Whether the host's op is the same branch or loop as the device's, and carries no values of its own.
fn mirrors(module: &Module, own: OpId, mirror: OpId) -> bool {
    let (own, mirror) = (&module[own], &module[mirror]);
    let is_alike = own.name() == mirror.name() && own.regions().len() == mirror.regions().len();
    let is_bare =
        mirror.results().is_empty() && mirror.regions().iter().all(|&inner| module.arguments(inner).is_empty());
    is_alike && is_bare && !own.regions().is_empty() && own.operands().starts_with(mirror.operands())
}

fn merge(module: &mut Module, (own, mirror): (OpId, OpId)) -> Result<(), Diagnostic> {
    for (device, host) in module[own].regions().to_vec().into_iter().zip(module[mirror].regions().to_vec()) {
        join(module, [device, host])?;
        if !module.yielded(device).starts_with(module.yielded(host)) {
            return Err(module.diagnose(own, op_error!("the device and its host may not go the same way here")));
        }
    }
    module.erase(mirror);
    Ok(())
}
