//! Keeps LiteRT from going on with a shape from an earlier call.
//!
//! It sizes the tensors after a reshape anew only when an input of the model changes size. So where the target comes of
//! an input's values, they keep the sizes of the first call. After a slice whose bounds are computed, it always does.

use tensmith_ir::{Builder, Module, OpResult, OpView, TensorType};
use tensmith_ops::{Emit, Reshape, Slice, settled_by_sizes};

use crate::litert;

/// Has each such reshape read through a slice of all of it.
pub fn guard(module: &mut Module) -> OpResult<()> {
    let target = litert();
    let slice = target.support("tfl.slice").expect("LiteRT slices");
    let is_sliced = |ty: &&TensorType| {
        ty.element.storage().is_some_and(|dtype| slice.types.contains(&dtype)) && ty.shape.rank() <= slice.max_rank
    };
    let settled = settled_by_sizes(module);
    for op in module.walk(module.body()) {
        let Some(Reshape { shape, .. }) = module.view(op).filter(|it: &Reshape| !settled.contains(&it.shape)) else {
            continue;
        };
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
