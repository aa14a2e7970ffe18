//! Groups placed ops into as few parts as their order allows, and makes a subgraph of each.

use rustc_hash::FxHashSet;
use tensmith_ir::{Attribute, Attributes, Location, Module, OpId, OpView, Position, Value, ValueMap};
use tensmith_ops::{Composite, Yield, encode_options};

use super::{Placement, regions};
use crate::order::{Schedule, reads};

impl Placement<'_> {
    /// How many parts each device has.
    pub fn parts(&self, module: &Module) -> Vec<usize> {
        let mut counts = vec![0; self.devices.len()];
        for region in regions(module) {
            let groups = self.groups(&Schedule::of(module, region));
            groups.into_iter().filter_map(|(site, _)| site).for_each(|device| counts[device] += 1);
        }
        counts
    }

    /// Makes each part a composite op with its device's name. A runtime that does not know that name runs its ops.
    pub fn outline(&self, module: &mut Module) {
        let mut count = 0;
        for region in regions(module) {
            let schedule = Schedule::of(module, region);
            let groups = self.groups(&schedule);
            schedule.apply(module, region, &Vec::from_iter(groups.iter().flat_map(|(_, places)| places).copied()));
            for (device, places) in groups.into_iter().filter_map(|(site, places)| Some((site?, places))) {
                count += 1;
                let (ops, name) =
                    (Vec::from_iter(places.iter().map(|&at| schedule.ops[at])), &self.devices[device].name);
                outline(module, &ops, name, Location::named(format!("part {count}")));
            }
        }
    }

    /// The places of the ops in groups, each on one site, in an order in which they can run. An op's stage is how
    /// often the site changes on the way to it, so a group needs only earlier stages.
    fn groups(&self, Schedule { ops, after }: &Schedule) -> Vec<(Option<usize>, Vec<usize>)> {
        let (site, mut stages) = (|at: usize| self.chosen.get(&ops[at]).copied(), Vec::<usize>::new());
        for (at, earlier) in after.iter().enumerate() {
            stages.push(earlier.iter().map(|&it| stages[it] + usize::from(site(it) != site(at))).max().unwrap_or(0));
        }
        // An op that reads only inputs and constants joins its first reader, if that is on its own site.
        let mut first_readers = vec![None; ops.len()];
        for (at, earlier) in after.iter().enumerate().rev() {
            if let Some((stage, true)) = first_readers[at].filter(|_| earlier.is_empty()) {
                stages[at] = stage;
            }
            for &it in earlier {
                let reader = (stages[at], site(it) == site(at));
                first_readers[it] = Some(first_readers[it].map_or(reader, |other| reader.min(other)));
            }
        }
        let mut order = Vec::from_iter(0..ops.len());
        order.sort_by_key(|&at| (stages[at], site(at)));
        order.chunk_by(|&a, &b| site(a) == site(b)).map(|group| (site(group[0]), group.to_vec())).collect()
    }
}

/// The ops stand side by side. Their constants stay outside, and each subgraph of the file gets its own tensor of them.
fn outline(module: &mut Module, ops: &[OpId], device: &str, location: Location) {
    let (members, mut seen) = (FxHashSet::from_iter(ops), FxHashSet::default());
    let is_inner = |value: Value| module.producer(value).is_some_and(|op| members.contains(&op));
    let inputs =
        Vec::from_iter(ops.iter().flat_map(|&op| reads(module, op)).filter(|&it| !is_inner(it) && seen.insert(it)));
    let results = ops.iter().flat_map(|&op| module[op].results()).copied();
    let outputs = Vec::from_iter(results.filter(|&it| module.uses(it).iter().any(|at| !members.contains(&at.op))));
    let types = |values: &[Value]| Vec::from_iter(values.iter().map(|&value| module.ty(value).clone()));
    let (input_types, output_types) = (types(&inputs), types(&outputs));

    let (decomposition, mut map) = (module.new_region(input_types), ValueMap::default());
    map.bind(&inputs, module.arguments(decomposition));
    ops.iter().for_each(|&op| _ = module.clone_op(op, Position::End(decomposition), &mut map));
    module.insert(
        Position::End(decomposition),
        Yield { values: outputs.iter().map(|&it| map.get(it)).collect() }.write(),
    );
    let part = Composite { inputs, name: format!("tensmith.{device}").into(), decomposition };
    let no_options = encode_options(&Attributes::default()).expect("there is none to be unfit");
    let part = part.write().attribute("composite_attributes", Attribute::Bytes(no_options));
    let part = module.insert(Position::Before(ops[0]), part.results(output_types).at(location));
    outputs.into_iter().zip(module[part].results().to_vec()).for_each(|(old, new)| module.replace_uses(old, new));
    ops.iter().rev().for_each(|&op| module.erase(op));
}
