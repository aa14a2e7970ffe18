//! Common subexpression elimination: of equal pure ops, the first serves all that can see it.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use tensmith_ir::{Diagnostic, Effects, Module, OpId, Region, Role, Values};

pub fn run(module: &mut Module) -> Result<(), Diagnostic> {
    merge_in(module, module.body(), &mut FxHashMap::default());
    Ok(())
}

/// `visible` holds the ops ahead of the region, by the hash of their key.
fn merge_in(module: &mut Module, region: Region, visible: &mut FxHashMap<u64, Vec<OpId>>) {
    let mut own = Vec::new();
    for op in module.ops(region).collect::<Vec<_>>() {
        for nested in module[op].regions().to_vec() {
            let may_capture = matches!(module[op].def().role, Role::Branch | Role::Loop);
            let mut nothing = FxHashMap::default();
            merge_in(module, nested, if may_capture { visible } else { &mut nothing });
        }
        let def = module[op].def();
        if def.effects != Effects::Pure || def.role == Role::Terminator || !module[op].regions().is_empty() {
            continue;
        }
        // The zero biases of a quantized model differ only in their types.
        let hash = FxBuildHasher.hash_one((key(module, op), module[op].results().first().map(|&it| module.ty(it))));
        let alike = visible.entry(hash).or_default();
        let types = |op: OpId| module[op].results().iter().map(|&result| module.ty(result));
        match alike.iter().find(|&&other| key(module, other) == key(module, op) && types(other).eq(types(op))) {
            Some(&first) => module.replace(op, &Values::from_slice(module[first].results())),
            None => {
                alike.push(op);
                own.push(hash);
            }
        }
    }
    for hash in own {
        visible.entry(hash).or_default().pop();
    }
}

fn key(module: &Module, op: OpId) -> impl Eq + Hash {
    (module[op].name(), module[op].operands(), module[op].attributes())
}
