//! Freezing: a variable that no function of the module can change is its initial value.

use rustc_hash::FxHashSet;
use tensmith_ir::{Builder, Diagnostic, Module, OpId, SmolStr};
use tensmith_ops::{ReadVariable, VarHandle};

pub fn run(module: &mut Module) -> Result<(), Diagnostic> {
    let ops = module.walk(module.body()).into_iter();
    let handles: Vec<(OpId, VarHandle)> = ops.filter_map(|op| Some((op, module.view(op)?))).collect();
    // A handle that goes anywhere but to a read, as into a loop, may be assigned there.
    let may_change = |op| readers(module, op).into_iter().any(|reader| !module.is::<ReadVariable>(reader));
    let changing: FxHashSet<SmolStr> =
        handles.iter().filter(|(op, _)| may_change(*op)).map(|(_, handle)| handle.name.clone()).collect();
    for (op, handle) in handles {
        let Some(value) = handle.initial_value.filter(|_| !changing.contains(&handle.name)) else { continue };
        let constant = Builder::before(module, op).constant(value);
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
