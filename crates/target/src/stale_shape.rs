//! Keeps LiteRT from going on with a shape from an earlier call.
//!
//! It sizes the tensors after a reshape anew only when an input of the model changes size. So where the target comes of
//! an input's values, they keep the sizes of the first call. After a slice whose bounds are computed, it always does.

use rustc_hash::FxHashSet;
use tensmith_ir::{Builder, Effects, Module, OpId, OpResult, OpView, TensorType, Value};
use tensmith_ops::{Emit, Reshape, ShapeOf, Slice};

use crate::litert;

/// Has each such reshape read through a slice of all of it.
pub fn guard(module: &mut Module) -> OpResult<()> {
    let target = litert();
    let slice = target.support("tfl.slice").expect("LiteRT slices");
    let is_sliced = |ty: &&TensorType| {
        ty.element.storage().is_some_and(|dtype| slice.types.contains(&dtype)) && ty.shape.rank() <= slice.max_rank
    };
    for (op, shape) in reshapes_by_values(module) {
        let input = module[op].results()[0];
        let Some(ty) = module.tensor_type(input).filter(|ty| !ty.shape.is_fixed()).filter(is_sliced).cloned() else {
            continue;
        };
        let (readers, position) = (module.uses(input).to_vec(), module.after(op));
        let mut b = Builder::before(module, op);
        b.position = position;
        // Zeros, but computed ones.
        let begin = b.sub(shape, shape)?;
        let size = b.ints(vec![-1; ty.shape.rank()]);
        let whole = b.insert(Slice { input, begin, size }.write().results([ty.into()]));
        readers.into_iter().for_each(|at| module.set_operand(at, module[whole].results()[0]));
    }
    Ok(())
}

/// The reshapes whose targets do not follow from constants and sizes alone, each with its target.
fn reshapes_by_values(module: &Module) -> Vec<(OpId, Value)> {
    let (mut of_sizes, mut found) = (FxHashSet::<Value>::default(), Vec::new());
    for op in module.walk(module.body()) {
        let is_plain = module[op].regions().is_empty() && module.effects(op) == Effects::Pure;
        if module.is::<ShapeOf>(op)
            || (is_plain && module[op].operands().iter().all(|operand| of_sizes.contains(operand)))
        {
            of_sizes.extend(module[op].results());
        } else if let Some(Reshape { shape, .. }) = module.view(op)
            && !of_sizes.contains(&shape)
        {
            found.push((op, shape));
        }
    }
    found
}
