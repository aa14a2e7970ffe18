//! Which values do not depend on the elements of any input.

use rustc_hash::FxHashSet;
use tensmith_ir::{Effects, Module, Value};

use crate::ShapeOf;

/// Constants, shapes, and all that is computed from those alone. A runtime may compute them as soon as it knows sizes.
pub fn settled_by_sizes(module: &Module) -> FxHashSet<Value> {
    let mut settled = FxHashSet::default();
    for op in module.walk(module.body()) {
        let reads_no_other = module[op].operands().iter().all(|operand| settled.contains(operand));
        if module.is::<ShapeOf>(op)
            || (reads_no_other && module[op].regions().is_empty() && module.effects(op) == Effects::Pure)
        {
            settled.extend(module[op].results());
        }
    }
    settled
}
