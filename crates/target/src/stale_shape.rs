//! Keeps LiteRT from going on with a shape from an earlier call.
//!
//! It sizes the tensors after a reshape anew only when an input of the model changes size. So where the target comes of
//! an input's values, they keep the sizes of the first call. After a slice whose bounds are computed, it always does.

use rustc_hash::FxHashSet;
use tensmith_ir::{Builder, Effects, Module, OpResult, OpView, Position, Value};
use tensmith_ops::{Emit, Reshape, ShapeOf, Slice};

use crate::{Support, litert};

/// Has each such reshape read through a slice of all of it.
pub fn guard(module: &mut Module) -> OpResult<()> {
    let mut of_sizes = FxHashSet::<Value>::default();
    for op in module.walk(module.body()) {
        let follows_from_sizes = module[op].operands().iter().all(|operand| of_sizes.contains(operand));
        if module.is::<ShapeOf>(op)
            || (follows_from_sizes && module[op].regions().is_empty() && module.effects(op) == Effects::Pure)
        {
            of_sizes.extend(module[op].results());
        }
        let Some(Reshape { shape, .. }) = module.view(op).filter(|it: &Reshape| !of_sizes.contains(&it.shape)) else {
            continue;
        };
        let input = module[op].results()[0];
        let open = module.tensor_type(input).filter(|ty| !ty.shape.is_fixed());
        let (Some(ty), Some(next)) = (open.cloned(), module.next_op(op)) else { continue };
        let (readers, mut b) = (module.uses(input).to_vec(), Builder::before(module, op));
        b.position = Position::Before(next);
        let takes = |support: &Support| support.types.iter().any(|&dtype| Some(dtype) == ty.element.storage());
        if litert().support("tfl.slice").is_none_or(|support| !takes(support) || ty.shape.rank() > support.max_rank) {
            continue;
        }
        let (begin, size) = (b.sub(shape, shape)?, b.ints(vec![-1; ty.shape.rank()]));
        let whole = b.insert(Slice { input, begin, size }.write().results([ty.into()]));
        readers.into_iter().for_each(|at| module.set_operand(at, module[whole].results()[0]));
    }
    Ok(())
}
