//! Sharing a model's ops out among delegates and LiteRT's own kernels, which are the host.
//!
//! Each op gets an offer from each device that takes it, as it is or rewritten. `choose` settles among those by cost,
//! and `outline` makes a subgraph of each part.

mod choose;
mod outline;

use rustc_hash::FxHashMap;
use tensmith_ir::{Effects, Module, OpId, Region};
use tensmith_ops::{Lstm, LstmOperands, multiply_adds};

use crate::legalize::legalize_op;
use crate::schedule::{computes, elements};
use crate::table::Delegates;
use crate::{Device, Repair, Target};

/// The cost of an op on each device that takes it.
type Offers = FxHashMap<OpId, Vec<Option<f64>>>;

/// Where each op runs.
pub struct Placement<'d> {
    devices: &'d [Device],
    tables: &'d [Target],
    /// Of the ops that are not on the host.
    chosen: FxHashMap<OpId, usize>,
}

/// Rewrites each op into the form that its delegate takes.
pub(crate) fn adapt(module: &mut Module, target: &Target, repairs: &mut Vec<Repair>) {
    if target.delegates.devices.is_empty() {
        return;
    }
    let Placement { chosen, .. } = Placement::settle(module, target, true);
    for op in module.walk(module.body()) {
        if let Some(&device) = chosen.get(&op) {
            legalize_op(module, &target.delegates.tables[device], op, repairs);
        }
    }
}

impl<'d> Placement<'d> {
    /// Places the ops, as they are, on a target and its delegates.
    pub fn new(module: &Module, target: &'d Target) -> Self {
        Self::settle(module, target, false)
    }

    fn settle(module: &Module, target: &'d Target, may_rewrite: bool) -> Self {
        let Delegates { devices, tables, by_cost } = &target.delegates;
        let ops = Vec::from_iter(module.walk(module.body()).into_iter().filter(|&op| may_leave_host(module, op)));
        let mut offers = Offers::from_iter(ops.iter().map(|&op| (op, Vec::new())));
        for (device, table) in devices.iter().zip(tables) {
            let mut trial = may_rewrite.then(|| module.clone());
            for &op in &ops {
                let cost = match (table.misfit(module, op), &mut trial) {
                    (None, _) => Some(cost_on(device, module, op)),
                    (_, Some(trial)) => cost_rewritten(device, table, trial, op),
                    (_, None) => None,
                };
                offers.entry(op).or_default().push(cost);
            }
        }
        let chosen = match by_cost {
            true => regions(module)
                .into_iter()
                .flat_map(|region| choose::cheapest(module, region, devices, &offers))
                .collect(),
            false => {
                offers.iter().filter_map(|(&op, costs)| Some((op, costs.iter().position(Option::is_some)?))).collect()
            }
        };
        Self { devices, tables, chosen }
    }

    /// Each op that computes, with the index of its device, unless it is on the host.
    pub fn ops(&self, module: &Module) -> Vec<(OpId, Option<usize>)> {
        let ops = module.walk(module.body()).into_iter().filter(|&op| computes(module, op));
        ops.map(|op| (op, self.chosen.get(&op).copied())).collect()
    }

    /// Why an op is on the host.
    pub fn why_left(&self, module: &Module, op: OpId) -> String {
        let refusal = |table: &Target| Some(format!("{} {}", table.name, table.misfit(module, op)?));
        match self.tables.iter().map(refusal).collect::<Option<Vec<_>>>() {
            Some(refusals) => refusals.join(", and "),
            None if may_leave_host(module, op) => {
                "it is cheaper there, with the tensors that would have to move".into()
            }
            None => "it has to do with control flow or with state".into(),
        }
    }
}

fn regions(module: &Module) -> Vec<Region> {
    module.walk(module.body()).into_iter().flat_map(|op| module[op].regions().to_vec()).collect()
}

/// Control flow and state stay on the host. An LSTM's state is written in place, so it and what resets it stay too.
fn may_leave_host(module: &Module, op: OpId) -> bool {
    let mut uses = module[op].results().iter().flat_map(|&result| module.uses(result));
    let gives_state = uses.any(|at| module.is::<Lstm>(at.op) && LstmOperands::STATE.contains(&(at.operand as usize)));
    let mut values = module[op].operands().iter().chain(module[op].results());
    let is_plain = module[op].regions().is_empty() && module.effects(op) == Effects::Pure;
    let has_tensors = values.all(|&value| module.ty(value).element().is_none_or(|element| element.storage().is_some()));
    computes(module, op) && is_plain && has_tensors && !gives_state && !module.is_unused(op)
}

/// The cost of an op on the host.
fn work(module: &Module, op: OpId) -> f64 {
    multiply_adds(module, op) as f64 + module[op].results().iter().map(|&result| elements(module, result)).sum::<f64>()
}

fn cost_on(device: &Device, module: &Module, op: OpId) -> f64 {
    work(module, op) * device.row(module[op].name()).and_then(|row| row.work).unwrap_or(device.costs.work)
}

/// The cost of what a device would take in an op's place.
fn cost_rewritten(device: &Device, table: &Target, trial: &mut Module, op: OpId) -> Option<f64> {
    let (first_new, faults) = (trial.op_bound(), legalize_op(trial, table, op, &mut Vec::new()));
    let new = trial.ops_since(first_new).filter(|&op| computes(trial, op));
    faults.is_empty().then(|| new.map(|op| cost_on(device, trial, op)).sum())
}
