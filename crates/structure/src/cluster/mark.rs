//! Marks the ops of each cluster that only a host can run.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use tensmith_ir::{Attribute, DType, Diagnostic, ElementType, Module, OpId, Region, Type, Value, op_error};

use super::{CLUSTER, OUTSIDE, all_named};

/// How the names of ops begin that XLA compiles, besides those that tensmith lowers.
const COMPILED: &[&str] = &[
    "AllToAll",
    "ApproxTopK",
    "BroadcastGradientArgs",
    "Collective",
    "CrossReplicaSum",
    "Infeed",
    "Outfeed",
    "RecvTPUEmbedding",
    "SendTPUEmbedding",
    "Stack",
    "Xla",
    "Yield",
    "_Xla",
];
/// What the names of ops hold that tensmith lowers, but XLA does not compile.
const UNCOMPILED: &[&str] = &["AudioSpectrogram", "Dataset", "Iterator", "Mfcc", "Print", "Table"];

pub fn mark_for_host(module: &mut Module) -> Result<(), Diagnostic> {
    for cluster in all_named(module, CLUSTER) {
        let may_fall_back = module[cluster].attributes().get("allow_soft_placement") == Some(&Attribute::Bool(true));
        let (body, mut uncompiled) = (module[cluster].regions()[0], Vec::new());
        find_uncompiled(module, body, &mut uncompiled);
        if let Some(&op) = uncompiled.first().filter(|_| !may_fall_back) {
            let cause = op_error!("XLA cannot compile it; give its cluster `allow_soft_placement = true`");
            return Err(module.diagnose(op, cause));
        }
        for (number, op) in uncompiled.into_iter().enumerate() {
            module.attributes_mut(op).set(OUTSIDE, Attribute::String(format!("auto{number}").into()));
        }
        follow_variants(module, body);
    }
    Ok(())
}

fn find_uncompiled(module: &Module, region: Region, found: &mut Vec<OpId>) {
    for op in module.ops(region).filter(|&op| !is_marked(module, op) && module.last_op(region) != Some(op)) {
        if is_compiled(module, op) {
            module[op].regions().iter().for_each(|&inner| find_uncompiled(module, inner, found));
        } else {
            found.push(op);
        }
    }
}

fn is_compiled(module: &Module, op: OpId) -> bool {
    static LOWERED: LazyLock<FxHashSet<&str>> = LazyLock::new(|| tensmith_tensorflow::supported_ops().collect());
    let Some(kind) = module[op].name().strip_prefix("tf.") else { return true };
    let is_known =
        LOWERED.contains(kind) || kind.ends_with("Call") || COMPILED.iter().any(|start| kind.starts_with(start));
    let mut values = module[op].operands().iter().chain(module[op].results());
    // XLA drops an assertion, with its message.
    let has_strings = kind != "Assert" && values.any(|&value| holds_strings(module.ty(value)));
    is_known && !has_strings && !UNCOMPILED.iter().any(|part| kind.contains(part))
}

fn holds_strings(ty: &Type) -> bool {
    match ty.element() {
        Some(ElementType::Resource(Some(held))) => held.element.plain() == Some(DType::String),
        Some(ElementType::Opaque(spelt)) => spelt.contains("!tf_type.string"),
        element => element.and_then(ElementType::plain) == Some(DType::String),
    }
}

/// A variant, such as a tensor list, cannot be sent. So whatever makes or reads one of the host's is the host's too.
fn follow_variants(module: &mut Module, body: Region) {
    let mut pending = marked_ops(module, body);
    let mut on_host =
        FxHashSet::from_iter(pending.iter().flat_map(|&op| module[op].regions()).flat_map(|&own| module.walk(own)));
    on_host.extend(&pending);
    while let Some(op) = pending.pop() {
        let is_variant = |value: &Value| matches!(module.ty(*value).element(), Some(ElementType::Opaque(spelt)) if spelt.starts_with("!tf_type.variant"));
        let makers = module.inputs(op).filter(is_variant).filter_map(|value| module.producer(value));
        let readers = module[op].results().iter().copied().filter(is_variant).flat_map(|value| module.uses(value));
        let is_inner = |&other: &OpId| module.ancestor_in(body, other).is_some() && module.next_op(other).is_some();
        let others = Vec::from_iter(makers.chain(readers.map(|at| at.op)).filter(is_inner));
        let mark = module[op].attributes().get(OUTSIDE).cloned().expect("only marked ops are pending");
        for other in others.into_iter().filter(|&other| on_host.insert(other)) {
            module.attributes_mut(other).set(OUTSIDE, mark.clone());
            pending.push(other);
        }
    }
}

fn is_marked(module: &Module, op: OpId) -> bool {
    module[op].attributes().get(OUTSIDE).is_some()
}

/// The marked ops of a region, at any depth, but for those within others.
pub fn marked_ops(module: &Module, region: Region) -> Vec<OpId> {
    let within = |op: OpId| module[op].regions().iter().flat_map(|&inner| marked_ops(module, inner)).collect();
    module.ops(region).flat_map(|op| if is_marked(module, op) { vec![op] } else { within(op) }).collect()
}
