//! Dead code elimination.

use tensmith_ir::{Diagnostic, Module};

pub fn run(module: &mut Module) -> Result<(), Diagnostic> {
    // Backwards, each op comes after all that read it.
    for op in module.walk(module.body()).into_iter().rev() {
        if module.is_dead(op) {
            module.erase(op);
        }
    }
    Ok(())
}
