//! Clusters of the ops that name one device.

use rustc_hash::FxHashMap;
use tensmith_ir::{Attribute, Diagnostic, Module, Region};

use super::LAUNCH;
use super::enclose::enclose;
use crate::State;
use crate::dialect::{named, text};

pub fn form_by_device(module: &mut Module) -> Result<(), Diagnostic> {
    let state = State::of(module);
    let owners = module.walk(module.body()).into_iter();
    let owners = owners.filter(|&op| matches!(module[op].name(), "func.func" | "tf_executor.island"));
    let regions = Vec::from_iter(owners.flat_map(|op| module[op].regions().to_vec()));
    regions.into_iter().try_for_each(|region| form(module, &state, region))
}

/// An op joins its device's last cluster unless it follows another op that has come since that began. So clusters depend
/// only on what began earlier, and never on each other.
fn form(module: &mut Module, state: &State, region: Region) -> Result<(), Diagnostic> {
    let order = state.order(module, region);
    let (mut clusters, mut latest) = (Vec::<(Vec<usize>, &str)>::new(), FxHashMap::<&str, usize>::default());
    let mut homes = vec![None; order.ops.len()];
    for (at, op) in order.ops.iter().map(|&op| &module[op]).enumerate() {
        let Some(device) = text(op, "device").filter(|name| !name.is_empty() && op.name().starts_with("tf.")) else {
            continue;
        };
        let can_join = |&cluster: &usize| {
            order.before(at).all(|earlier| earlier < clusters[cluster].0[0] || homes[earlier] == Some(cluster))
        };
        let cluster = latest.get(device).copied().filter(can_join).unwrap_or(clusters.len());
        clusters.resize_with(clusters.len().max(cluster + 1), || (Vec::new(), device));
        clusters[cluster].0.push(at);
        latest.insert(device, cluster);
        homes[at] = Some(cluster);
    }
    let launch =
        |(places, device): (_, &str)| (places, named(LAUNCH).attribute("device", Attribute::String(device.into())));
    let launches = clusters.into_iter().map(launch).collect();
    for (&op, _) in order.ops.iter().zip(homes).filter(|(_, home)| home.is_some()) {
        module.attributes_mut(op).remove("device");
    }
    enclose(module, &order, launches).map(drop)
}
