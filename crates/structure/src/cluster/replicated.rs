//! Clusters of the ops that are compiled for a TPU, one for each replicated computation.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tensmith_ir::{Attribute, Attributes, Diagnostic, Module, NewOp, OpId, Region, SmolStr, op_error};

use super::enclose::enclose;
use super::{CLUSTER, DEVICE_TYPE, LAUNCH, REPLICATION, replicas};
use crate::State;
use crate::dialect::{named, text};

pub const METADATA: &str = "tf.TPUReplicateMetadata";

/// The attributes of each computation, by its name.
type Metadata = FxHashMap<SmolStr, Attributes>;

pub fn form_replicated(module: &mut Module) -> Result<(), Diagnostic> {
    let state = State::of(module);
    for function in Vec::from_iter(module.functions()) {
        let mut metadata = Metadata::default();
        for op in module.walk(function.body) {
            check_marks(module, op)?;
            if module[op].name() == METADATA && module.is_unused(op) {
                let name = text(&module[op], REPLICATION).unwrap_or_default();
                if metadata.insert(name.into(), module[op].attributes().clone()).is_some() {
                    return Err(module.diagnose(op, op_error!("`{name}` has been described already")));
                }
                module.erase(op);
            }
        }
        form(module, &state, function.body, &metadata)?;
        replicas::drop_unused_edges(module, function.body);
    }
    Ok(())
}

fn check_marks(module: &Module, op: OpId) -> Result<(), Diagnostic> {
    let cause = match (text(&module[op], REPLICATION), text(&module[op], DEVICE_TYPE)) {
        (Some(""), _) => op_error!("its `{REPLICATION}` is empty"),
        (Some(_), None) if module[op].name() != METADATA => op_error!("it has `{REPLICATION}`, but no `{DEVICE_TYPE}`"),
        (_, Some(kind)) if !["", "CPU", "GPU", "TPU"].contains(&kind) => op_error!("there is no device type `{kind}`"),
        _ => return Ok(()),
    };
    Err(module.diagnose(op, cause))
}

/// The name of the computation that an op is in. That of the ops which are not replicated is empty.
fn computation(module: &Module, op: OpId) -> Option<&str> {
    let unreplicated = (text(&module[op], DEVICE_TYPE) == Some("TPU")).then_some("");
    text(&module[op], REPLICATION).or(unreplicated).filter(|_| module[op].name() != CLUSTER)
}

fn form(module: &mut Module, state: &State, region: Region, metadata: &Metadata) -> Result<(), Diagnostic> {
    for op in Vec::from_iter(module.ops(region)) {
        // A constant that others read too can stand outside, where it holds no one up.
        let mut readers = module[op].results().iter().flat_map(|&result| module.uses(result));
        let home = |inner| computation(module, module.ancestor_in(region, inner)?);
        if module[op].name() == "tf.Const" && readers.any(|at| home(at.op) != computation(module, op)) {
            unmark(module, op);
        } else if computation(module, op).is_none() && module[op].name() != CLUSTER {
            module[op].regions().to_vec().into_iter().try_for_each(|inner| form(module, state, inner, metadata))?;
        }
    }
    let (order, mut members) = (state.order(module, region), BTreeMap::<&str, Vec<usize>>::new());
    for (at, name) in order.ops.iter().enumerate().filter_map(|(at, &op)| Some((at, computation(module, op)?))) {
        members.entry(name).or_default().push(at);
    }
    let describe = |(name, places): (&str, Vec<usize>)| {
        let fault = |cause| module.diagnose(order.ops[places[0]], cause);
        let (mut attributes, replicas) = match metadata.get(name) {
            _ if name.is_empty() => (Attributes::from_iter([(DEVICE_TYPE, Attribute::String("TPU".into()))]), Some(1)),
            Some(own) => (own.clone(), own.get("num_replicas").and_then(Attribute::as_int)),
            None => return Err(fault(op_error!("no `{METADATA}` describes `{name}`"))),
        };
        let replicas = replicas.and_then(|count| u16::try_from(count).ok()).filter(|&count| count > 0);
        let replicas =
            replicas.ok_or_else(|| fault(op_error!("`{name}` needs a `num_replicas` from 1 to {}", u16::MAX)))?;
        ["name", "num_replicas"].into_iter().for_each(|key| _ = attributes.remove(key));
        Ok(((places, NewOp { attributes, ..named(CLUSTER) }), usize::from(replicas)))
    };
    let (groups, counts): (Vec<_>, Vec<_>) = members.into_iter().map(describe).collect::<Result<_, _>>()?;
    for (cluster, count) in enclose(module, &order, groups)?.into_iter().zip(counts) {
        module.walk(module[cluster].regions()[0]).into_iter().for_each(|op| unmark(module, op));
        replicas::replicate(module, cluster, count)?;
    }
    Ok(())
}

/// Takes off what the cluster now says. Which of a replica's cores an op is on stays.
fn unmark(module: &mut Module, op: OpId) {
    let keeps_device = module[op].name() == LAUNCH
        || text(&module[op], "device").is_some_and(|name| name.contains("TPU_REPLICATED_CORE"));
    for key in [REPLICATION, DEVICE_TYPE].into_iter().chain((!keeps_device).then_some("device")) {
        module.attributes_mut(op).remove(key);
    }
}
