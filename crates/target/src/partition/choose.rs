//! Chooses a device for each op of a region, by the cost of the ops and of the tensors that pass between devices.
//!
//! Each op starts on its cheapest device. Then whole islands, and single ops, move for as long as that lowers the cost.
//! An op alone cannot leave an island that is not worth its transfers, since that only adds more of them.

use rustc_hash::FxHashMap;
use tensmith_ir::{Module, OpId, Region, Value};

use super::{Offers, work};
use crate::Device;
use crate::schedule::{Schedule, bytes, reads};

/// A bound on the time for a large graph. Few need more than three.
const MOST_ROUNDS: usize = 16;

/// The index of a device, or `None` for the host.
type Site = Option<usize>;

struct Search<'a> {
    module: &'a Module,
    devices: &'a [Device],
    offers: &'a Offers,
    chosen: FxHashMap<OpId, usize>,
}

/// The devices of the ops that are not best left on the host.
pub fn cheapest(module: &Module, region: Region, devices: &[Device], offers: &Offers) -> FxHashMap<OpId, usize> {
    let (schedule, mut search) =
        (Schedule::of(module, region), Search { module, devices, offers, chosen: FxHashMap::default() });
    let sites = Vec::from_iter([None].into_iter().chain((0..devices.len()).map(Some)));
    for &op in &schedule.ops {
        let best = sites.iter().min_by(|&&a, &&b| search.op_cost(op, a).total_cmp(&search.op_cost(op, b)));
        search.put(op, *best.expect("the host is one"));
    }
    for _ in 0..MOST_ROUNDS {
        let groups = search.islands(&schedule).into_iter().chain(schedule.ops.iter().map(|&op| vec![op]));
        let mut has_moved = false;
        for group in groups {
            for &site in &sites {
                has_moved |= search.try_move(&group, site);
            }
        }
        if !has_moved {
            break;
        }
    }
    search.chosen
}

impl Search<'_> {
    fn site(&self, op: OpId) -> Site {
        self.chosen.get(&op).copied()
    }

    fn put(&mut self, op: OpId, site: Site) {
        match site {
            Some(device) => self.chosen.insert(op, device),
            None => self.chosen.remove(&op),
        };
    }

    fn op_cost(&self, op: OpId, site: Site) -> f64 {
        let on_device = |device: usize| self.offers.get(&op).and_then(|costs| costs[device]).unwrap_or(f64::INFINITY);
        site.map_or_else(|| work(self.module, op), on_device)
    }

    /// A tensor passes through the host, once for each other site that reads it.
    fn transfer_cost(&self, value: Value) -> f64 {
        let home = self.module.producer(value).and_then(|op| self.site(op));
        let mut sites = Vec::from_iter(self.module.uses(value).iter().map(|at| self.site(at.op)).chain([home]));
        sites.sort_unstable();
        sites.dedup();
        let crossing = sites.iter().flatten().filter(|_| sites.len() > 1).map(|&device| self.devices[device].costs);
        crossing.map(|costs| costs.transfer + costs.byte * bytes(self.module, value)).sum()
    }

    fn try_move(&mut self, group: &[OpId], site: Site) -> bool {
        let touched =
            group.iter().flat_map(|&op| [reads(self.module, op), self.module[op].results().to_vec()].concat());
        let mut values = Vec::from_iter(touched);
        values.sort_unstable();
        values.dedup();
        let cost = |search: &Self| {
            let of_ops: f64 = group.iter().map(|&op| search.op_cost(op, search.site(op))).sum();
            of_ops + values.iter().map(|&value| search.transfer_cost(value)).sum::<f64>()
        };
        let (before, old) = (cost(self), Vec::from_iter(group.iter().map(|&op| self.site(op))));
        group.iter().for_each(|&op| self.put(op, site));
        let gains = cost(self) < before;
        group.iter().zip(old).filter(|_| !gains).for_each(|(&op, site)| self.put(op, site));
        gains
    }

    /// The sets of connected ops on one site.
    fn islands(&self, schedule: &Schedule) -> Vec<Vec<OpId>> {
        let (ops, followers) = (&schedule.ops, schedule.followers());
        let mut is_taken = vec![false; ops.len()];
        let island = |first: usize| {
            let (mut members, mut pending) = (Vec::new(), vec![first]);
            while let Some(at) = pending.pop() {
                if self.site(ops[at]) == self.site(ops[first]) && !std::mem::replace(&mut is_taken[at], true) {
                    members.push(ops[at]);
                    pending.extend(schedule.after[at].iter().chain(&followers[at]));
                }
            }
            members
        };
        (0..ops.len()).map(island).filter(|members| members.len() > 1).collect()
    }
}
