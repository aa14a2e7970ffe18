//! Runs a cluster once for each replica, in place of the ops that stand for its inputs and outputs on all of them.

use tensmith_ir::{Attribute, DType, Diagnostic, Module, OpId, Position, Region, Value, ValueMap, Values, op_error};

use super::{REPLICATE, RETURN};
use crate::dialect::named;

const INPUT: &str = "tf.TPUReplicatedInput";
const OUTPUT: &str = "tf.TPUReplicatedOutput";
/// With or without `V2`, these join and part a tensor that is spread over the cores of one replica.
const PARTITIONED_INPUT: &str = "tf.TPUPartitionedInput";
const PARTITIONED_OUTPUT: &str = "tf.TPUPartitionedOutput";

pub fn replicate(module: &mut Module, cluster: OpId, count: usize) -> Result<(), Diagnostic> {
    let captures = module.captures(module[cluster].regions()[0]);
    let joiners = Vec::from_iter(captures.iter().filter_map(|&value| made_by(module, value, PARTITIONED_INPUT)));
    let mut inputs = Vec::new();
    for value in captures.into_iter().chain(joiners.iter().flat_map(|&op| module[op].operands().iter().copied())) {
        inputs.extend(made_by(module, value, INPUT).filter(|op| !inputs.contains(op)));
    }
    inputs.sort_by_key(|&op| flag(module, op, "is_packed"));
    let edges = inputs.iter().map(|&op| (op, module[op].operands().len(), flag(module, op, "is_packed")));
    let outputs = module[cluster].results().iter().flat_map(|&result| read_by(module, result, OUTPUT));
    let mut edges = edges.chain(outputs.map(|op| (op, module[op].results().len(), false)));
    if let Some((op, found, _)) = edges.find(|&(_, found, is_packed)| found != if is_packed { 1 } else { count }) {
        return Err(module.diagnose(op, op_error!("it has {found} values, and there are {count} replicas")));
    }
    if count > 1 {
        return wrap_in_replicate(module, cluster, count, &inputs, &joiners);
    }
    let outputs = Vec::from_iter(module[cluster].results().iter().flat_map(|&result| read_by(module, result, OUTPUT)));
    for op in inputs.into_iter().chain(outputs) {
        parters(module, module[op].results()[0]);
        module.replace_uses(module[op].results()[0], module[op].operands()[0]);
    }
    Ok(())
}

fn wrap_in_replicate(
    module: &mut Module,
    cluster: OpId,
    count: usize,
    inputs: &[OpId],
    joiners: &[OpId],
) -> Result<(), Diagnostic> {
    let stand_ins = Vec::from_iter(inputs.iter().map(|&op| module[op].results()[0]));
    let (body, mut map) = (module.new_region(module.types(&stand_ins)), ValueMap::default());
    let segment = |is_packed| {
        let own = inputs.iter().filter(|&&op| flag(module, op, "is_packed") == is_packed);
        own.map(|&op| module[op].operands().len() as i64).sum()
    };
    let mirrored = (0..).zip(inputs).filter(|&(_, &op)| flag(module, op, "is_mirrored_variable"));
    let mirrored = Vec::from_iter(mirrored.map(|(at, _)| Attribute::Int(at, DType::I64)));
    let mut replicate = named(REPLICATE)
        .operands(inputs.iter().flat_map(|&op| module[op].operands().iter().copied()))
        .attribute("n", Attribute::Int(count as i64, DType::I32))
        .attribute("operandSegmentSizes", Attribute::Array(DType::I32, [segment(false), segment(true)].into()));
    if !mirrored.is_empty() {
        replicate.attributes.set("_mirrored_variable_indices", Attribute::List(mirrored.into()));
    }
    let replicate =
        module.insert(Position::Before(cluster), replicate.regions([body]).at(module[cluster].location().clone()));
    map.bind(&stand_ins, module.arguments(body));
    joiners.iter().for_each(|&op| _ = module.clone_op(op, Position::End(body), &mut map));
    module.move_op(cluster, Position::End(body));
    module.remap(body, &map);

    let mut given = Vec::new();
    // Gives a value from the body, and then what each replica has made of it.
    let mut give = |module: &mut Module, value: Value| {
        given.push(value);
        Values::from_iter((0..count).map(|_| module.add_result(replicate, module.ty(value).clone())))
    };
    for result in module[cluster].results().to_vec() {
        for output in read_by(module, result, OUTPUT) {
            let each = Vec::from_iter(module[output].results().to_vec().into_iter().map(|own| parters(module, own)));
            let Some(parters) = each.iter().map(|own| own.first().copied()).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let cores = module[parters[0]].results().len();
            if let Some(&odd) = parters.iter().find(|&&op| module[op].results().len() != cores) {
                return Err(module.diagnose(odd, op_error!("another replica's output has {cores} parts")));
            }
            map.bind(module[parters[0]].operands(), &[result]);
            let inner = module.clone_op(parters[0], Position::End(body), &mut map);
            let parts = Vec::from_iter(module[inner].results().to_vec().into_iter().map(|part| give(module, part)));
            for (replica, parter) in parters.into_iter().enumerate() {
                module.replace(parter, &Values::from_iter(parts.iter().map(|part| part[replica])));
            }
            if module.is_unused(output) {
                module.erase(output);
            }
        }
        if module.uses(result).iter().any(|at| module[at.op].parent() != Some(body)) {
            let each = give(module, result);
            read_by(module, result, OUTPUT).into_iter().for_each(|output| module.replace(output, &each));
            module.replace_uses_outside(body, &[result], &each[..1]);
        }
    }
    module.insert(Position::End(body), named(RETURN).operands(given));
    Ok(())
}

/// The ops that part an output among cores. TensorFlow puts an `Identity` between, which goes.
fn parters(module: &mut Module, output: Value) -> Vec<OpId> {
    for identity in read_by(module, output, "tf.Identity") {
        if matches!(*module[identity].results(), [own] if !read_by(module, own, PARTITIONED_OUTPUT).is_empty()) {
            module.replace(identity, &[output]);
        }
    }
    read_by(module, output, PARTITIONED_OUTPUT)
}

/// Erases the ops for inputs and outputs that nothing reads any more.
pub fn drop_unused_edges(module: &mut Module, region: Region) {
    for op in module.walk(region).into_iter().rev() {
        if [INPUT, OUTPUT, PARTITIONED_INPUT].iter().any(|name| is_kind(module, op, name)) && module.is_unused(op) {
            module.erase(op);
        }
    }
}

fn is_kind(module: &Module, op: OpId, name: &str) -> bool {
    module[op].name().trim_end_matches("V2") == name && module[op].regions().is_empty()
}

fn made_by(module: &Module, value: Value, name: &str) -> Option<OpId> {
    module.producer(value).filter(|&op| is_kind(module, op, name))
}

fn read_by(module: &Module, value: Value, name: &str) -> Vec<OpId> {
    let readers = module.uses(value).iter().map(|at| at.op);
    readers.filter(|&op| is_kind(module, op, name) && module[op].operands().len() == 1).collect()
}

fn flag(module: &Module, op: OpId, name: &str) -> bool {
    module[op].attributes().get(name) == Some(&Attribute::Bool(true))
}
