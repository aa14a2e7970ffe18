//! Makes one sequence of ops of what runs on several devices, so that it can be converted and run on one.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Attribute, Builder, Diagnostic, Module, OpId, Position, SmolStr, ValueMap, Values, op_error};
use tensmith_ops::{receive, send};

use super::extract::{HOST_COMPUTE, ORDINAL, PROGRAM_KEY, RECEIVE_AT_HOST, SEND_FROM_HOST, SEND_TO_HOST};
use super::replicated::METADATA;
use super::{CLUSTER, LAUNCH, PARALLEL, REPLICATE, all_named, form_replicated};
use crate::dialect::text;

/// The most ops that replicas may come to. Each level of them multiplies.
const MAX_OPS: usize = 1 << 22;

/// Interleaves each cluster with its host, and runs replicas one after another.
///
/// # Errors
///
/// Names an op whose parts do not fit together.
pub fn dissolve_clusters(module: &mut Module) -> Result<(), Diagnostic> {
    if module.walk(module.body()).into_iter().any(|op| module[op].name() == METADATA) {
        form_replicated(module)?;
    }
    all_named(module, PARALLEL).into_iter().try_for_each(|op| interleave(module, op))?;
    all_named(module, REPLICATE).into_iter().try_for_each(|op| unroll(module, op))
}

fn interleave(module: &mut Module, parallel: OpId) -> Result<(), Diagnostic> {
    let sides = module[parallel].regions().to_vec();
    for op in Vec::from_iter(sides.iter().flat_map(|&side| module.ops(side))) {
        if let ([CLUSTER | LAUNCH], &[body]) = ([module[op].name()], module[op].regions())
            && module.arguments(body).is_empty()
        {
            module.dissolve(op, body);
        }
    }
    number_channels(module, &Vec::from_iter(sides.iter().flat_map(|&side| module.walk(side))));
    let (&device, hosts) = sides.split_last().expect("it has regions");
    hosts.iter().try_for_each(|&host| tensmith_passes::host::join(module, [device, host]))?;
    let results = Values::from_iter(
        sides.iter().flat_map(|&side| module.last_op(side)).flat_map(|end| module[end].operands().to_vec()),
    );
    if results.len() != module[parallel].results().len() || sides.iter().any(|&side| !module.arguments(side).is_empty())
    {
        return Err(module.diagnose(parallel, op_error!("its regions do not fit its results")));
    }
    module.splice(device, Position::Before(parallel));
    module.replace(parallel, &results);
    Ok(())
}

/// Puts core's transfers in place of TensorFlow's. A host computation leaves out the half that the host has no op for.
fn number_channels(module: &mut Module, ops: &[OpId]) {
    let at_host = FxHashSet::from_iter(ops.iter().filter_map(|&op| Some(SmolStr::from(text(&module[op], "key")?))));
    let mut channels = FxHashMap::<SmolStr, i64>::default();
    for &op in ops {
        let (operands, results) = (module[op].operands(), module[op].results());
        let is_address =
            |value| module.producer(value).is_some_and(|op| [PROGRAM_KEY, ORDINAL].contains(&module[op].name()));
        let sent = Values::from_iter(operands.iter().copied().filter(|&value| !is_address(value)));
        let keys = match module[op].name().trim_end_matches("V2") {
            HOST_COMPUTE => [("send_key", sent.len()), ("recv_key", results.len())]
                .map(|(key, count)| text(&module[op], key).filter(|&key| count > 0 || at_host.contains(key))),
            SEND_TO_HOST | SEND_FROM_HOST if results.is_empty() => [text(&module[op], "key"), None],
            RECEIVE_AT_HOST => [None, text(&module[op], "key")],
            _ => continue,
        };
        let [to, from] = keys.map(|key| {
            let count = channels.len() as i64;
            key.map(|key| *channels.entry(key.into()).or_insert(count))
        });
        let (types, mut builder) = (module.types(results), Builder::before(module, op));
        to.map(|channel| builder.insert(send(channel, sent)));
        let received = from.map(|channel| builder.insert(receive(channel, types)));
        let received = received.map_or(Values::new(), |op| module[op].results().into());
        if received.len() == module[op].results().len() {
            module.replace(op, &received);
        }
    }
    for &op in ops {
        if [PROGRAM_KEY, ORDINAL].contains(&module[op].name()) && module.is_unused(op) {
            module.erase(op);
        }
    }
}

fn unroll(module: &mut Module, replicate: OpId) -> Result<(), Diagnostic> {
    let (op, body) = (&module[replicate], module[replicate].regions()[0]);
    let number = |int: i64| usize::try_from(int).ok();
    let count = op.attributes().get("n").and_then(Attribute::as_int).and_then(number).filter(|&count| count > 0);
    let segments = op.attributes().get("operandSegmentSizes").and_then(Attribute::as_ints).unwrap_or_default();
    let operands = op.operands().to_vec();
    let inputs = segments.first().and_then(|&replicated| operands.split_at_checked(number(replicated)?));
    let given = module.last_op(body).map(|end| module[end].operands().len());
    let fits = |&(count, (replicated, packed)): &(usize, (&[_], &[_]))| {
        let takes =
            replicated.len() % count == 0 && replicated.len() / count + packed.len() == module.arguments(body).len();
        takes && given.and_then(|given| given.checked_mul(count)) == Some(op.results().len())
    };
    let Some((count, (replicated, packed))) = count.zip(inputs).filter(fits) else {
        return Err(module.diagnose(replicate, op_error!("its operands or results do not fit its replicas")));
    };
    if module.walk(body).len().saturating_mul(count) > MAX_OPS {
        return Err(module.diagnose(replicate, op_error!("its replicas are past the limit of {MAX_OPS} ops")));
    }
    let mut results = module[replicate].results().to_vec();
    for replica in 0..count {
        let inputs =
            Values::from_iter(replicated.chunks(count).map(|each| each[replica]).chain(packed.iter().copied()));
        let (copy, mut map) = (module.new_region([]), ValueMap::default());
        map.bind(module.arguments(body), &inputs);
        Vec::from_iter(module.ops(body))
            .into_iter()
            .for_each(|op| _ = module.clone_op(op, Position::End(copy), &mut map));
        for (index, value) in module.splice(copy, Position::Before(replicate)).into_iter().enumerate() {
            results[index * count + replica] = value;
        }
        module.clear(copy);
    }
    module.replace(replicate, &results);
    Ok(())
}
