//! Freezing: a variable that no function of the module can change is its initial value.

use rustc_hash::FxHashMap;
use tensmith_ir::{Builder, Diagnostic, Module, OpId};
use tensmith_ops::{ReadVariable, VarHandle};

pub fn run(module: &mut Module) -> Result<(), Diagnostic> {
    let ops = module.walk(module.body()).into_iter();
    let handles: Vec<(OpId, VarHandle)> = ops.filter_map(|op| Some((op, module.view(op)?))).collect();
    // A handle that goes anywhere but to a read, as into a loop, may be assigned there.
    let may_change = |op| readers(module, op).into_iter().any(|reader| !module.is::<ReadVariable>(reader));
    let mut frozen: FxHashMap<_, _> =
        handles.iter().filter_map(|(_, handle)| Some((&handle.name, handle.initial_value.as_ref()?))).collect();
    for (_, handle) in handles.iter().filter(|(op, _)| may_change(*op)) {
        frozen.remove(&handle.name);
    }
    for &(op, ref handle) in &handles {
        let Some(&value) = frozen.get(&handle.name) else { continue };
        let constant = Builder::before(module, op).constant(value.clone());
        for read in readers(module, op) {
            module.replace(read, &[constant]);
        }
        module.erase(op);
    }
    Ok(())
}

fn readers(module: &Module, handle: OpId) -> Vec<OpId> {
    module[handle].results().iter().flat_map(|&result| module.uses(result)).map(|at| at.op).collect()
}
