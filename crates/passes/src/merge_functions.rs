//! Lets one function serve all signatures that compute the same thing under the same names.
//!
//! Keras exports every model twice. Merged, it is optimized, checked and stored once, and a runtime prepares it once.

use tensmith_ir::{Diagnostic, Function, Module, OpId, Region, Value, ValueMap};

pub fn run(module: &mut Module) -> Result<(), Diagnostic> {
    let mut kept: Vec<Function> = Vec::new();
    for function in module.functions().collect::<Vec<_>>() {
        let Some(own) = function.signature(module) else { continue };
        let is_twin = |&other: &Function| {
            other
                .signature(module)
                .is_some_and(|other| (other.inputs, other.outputs) == (own.inputs.clone(), own.outputs.clone()))
                && regions_agree(module, function.body, other.body, &mut ValueMap::default())
        };
        match kept.iter().copied().find(is_twin) {
            Some(twin) => {
                twin.set_signatures(module, &[twin.signatures(module), function.signatures(module)].concat());
                module.erase(function.op);
            }
            None => kept.push(function),
        }
    }
    Ok(())
}

/// Whether `b` is `a` but for the names of values, which `map` gathers.
fn regions_agree(module: &Module, a: Region, b: Region, map: &mut ValueMap) -> bool {
    values_agree(module, module.arguments(a), module.arguments(b), map)
        && module.ops(a).count() == module.ops(b).count()
        && module.ops(a).zip(module.ops(b)).all(|(a, b)| ops_agree(module, a, b, map))
}

fn ops_agree(module: &Module, a: OpId, b: OpId, map: &mut ValueMap) -> bool {
    let (a, b) = (&module[a], &module[b]);
    (a.name(), a.attributes(), a.regions().len()) == (b.name(), b.attributes(), b.regions().len())
        && a.operands().iter().map(|&operand| map.get(operand)).eq(b.operands().iter().copied())
        && a.regions().iter().zip(b.regions()).all(|(&a, &b)| regions_agree(module, a, b, map))
        && values_agree(module, a.results(), b.results(), map)
}

fn values_agree(module: &Module, a: &[Value], b: &[Value], map: &mut ValueMap) -> bool {
    map.bind(a, b);
    a.iter().map(|&value| module.ty(value)).eq(b.iter().map(|&value| module.ty(value)))
}
