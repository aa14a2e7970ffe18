//! Keeps XNNPACK from crashing on `v * v`, where `v` is a variable.
//!
//! It drops a read that one op alone takes, and then points only one of that op's operands at the variable.

use tensmith_ir::{Module, OpResult, ValueMap};
use tensmith_ops::ReadVariable;

/// Has no op take one read twice. Its other readers do not count, since XNNPACK may drop those first.
pub fn guard(module: &mut Module) -> OpResult<()> {
    for read in module.walk(module.body()).into_iter().filter(|&op| module.is::<ReadVariable>(op)).collect::<Vec<_>>() {
        let value = module[read].results()[0];
        for at in module.uses(value).to_vec() {
            if module[at.op].operands()[..at.operand as usize].contains(&value) {
                let again = module.clone_op(read, module.after(read), &mut ValueMap::default());
                module.set_operand(at, module[again].results()[0]);
            }
        }
    }
    Ok(())
}
