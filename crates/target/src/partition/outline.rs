//! Groups placed ops into as few parts as their order allows, and makes a subgraph of each.

use tensmith_ir::{Attribute, Attributes, Location, Module, OpId, OpView, Outlined, Position, Values};
use tensmith_ops::{Composite, Yield, encode_options};

use super::{Placement, regions};
use crate::schedule::{Schedule, is_computed};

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
    let position = module.after(*ops.last().expect("a part has ops"));
    let Outlined { region: decomposition, inputs, outputs } = module.outline(ops, is_computed);
    module.insert(Position::End(decomposition), Yield { values: outputs.clone() }.write());
    let part = Composite { inputs, name: format!("tensmith.{device}").into(), decomposition };
    let no_options = encode_options(&Attributes::default()).expect("there is none to be unfit");
    let part = part.write().attribute("composite_attributes", Attribute::Bytes(no_options));
    let part = module.insert(position, part.results(module.types(&outputs)).at(location));
    let results = Values::from_slice(module[part].results());
    module.replace_uses_outside(decomposition, &outputs, &results);
}
