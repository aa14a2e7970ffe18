//! Copies the results of regions that LiteRT would otherwise get wrong, without a word.
//!
//! A branch or a composite computes each result straight into its op's output. So of two outputs with one value only the
//! last is filled, and none is whose value is computed just once, as soon as sizes are known. A loop moves its body's
//! results to the arguments one by one, so an argument that is passed on at another position may be overwritten before it
//! is read. Functions have none of these faults.

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use tensmith_ir::{
    Builder, DType, Diagnostic, Dim, Module, OpResult, OpView, Origin, Position, Role, Tensor, TensorType, Use, Value,
    ValueMap, op_error,
};
use tensmith_ops::{Composite, Reshape, Select, ShapeOf, settled_by_sizes};

/// How a result gets a tensor of its own.
enum Copying {
    /// A reshaped constant would be computed just once.
    Constant,
    Reshape,
    /// Unlike a reshape, it is computed in every call, and unlike a transpose it takes a scalar.
    Select,
}

/// `module`, with a tensor of its own for each such result.
pub fn separate(module: &Module) -> Result<Cow<'_, Module>, Diagnostic> {
    let mut separated = Cow::Borrowed(module);
    for (at, copying) in aliased_results(module) {
        let copy = copy(separated.to_mut(), at, copying).map_err(|cause| module.diagnose(at.op, cause))?;
        separated.to_mut().set_operand(at, copy);
    }
    Ok(separated)
}

fn aliased_results(module: &Module) -> Vec<(Use, Copying)> {
    let (mut found, settled) = (Vec::new(), std::cell::LazyCell::new(|| settled_by_sizes(module)));
    for owner in module.walk(module.body()) {
        let regions = match (module[owner].def().role, module[owner].regions()) {
            (Role::Branch, regions) | (Role::Loop, [_, regions @ ..]) => regions,
            (_, regions) if module.is::<Composite>(owner) => regions,
            _ => continue,
        };
        let is_loop = module[owner].def().role == Role::Loop;
        for (region, op) in regions.iter().filter_map(|&region| Some((region, module.terminator(region)?))) {
            let mut seen = FxHashSet::default();
            for (&value, operand) in module[op].operands().iter().zip(0..) {
                let is_moved = || is_loop && module.arguments(region).get(operand as usize) != Some(&value);
                let is_repeated = !seen.insert(value);
                let copying = match module.origin(value) {
                    Origin::Argument(_) => is_moved().then_some(Copying::Reshape),
                    _ if module.constant(value).is_some() => is_repeated.then_some(Copying::Constant),
                    _ if !is_loop && settled.contains(&value) => Some(Copying::Select),
                    Origin::Result(_) => is_repeated.then_some(Copying::Reshape),
                };
                found.extend(copying.map(|copying| (Use { op, operand }, copying)));
            }
        }
    }
    found
}

/// The ops are inserted as they are, so that nothing folds them away.
fn copy(module: &mut Module, at: Use, copying: Copying) -> OpResult<Value> {
    use DType::{Bool, F32, I8, I16, I32, I64, U8};
    let input = module[at.op].operands()[at.operand as usize];
    let ty = module.tensor_type(input).cloned();
    let op = match (copying, ty.as_ref().and_then(|ty| ty.element.storage()).zip(ty), module.producer(input)) {
        (Copying::Constant, _, Some(op)) => module.clone_op(op, Position::Before(at.op), &mut ValueMap::default()),
        (Copying::Reshape, Some((_, ty)), _) => {
            let b = &mut Builder::before(module, at.op);
            let shape = shape_of(b, input, &ty);
            b.insert(Reshape { input, shape }.write().results([ty.into()]))
        }
        (Copying::Select, Some((Bool | F32 | I8 | I16 | I32 | I64 | U8, ty)), _) if ty.shape.rank() <= 5 => {
            let b = &mut Builder::before(module, at.op);
            let condition = b.constant(Tensor::from_bools(&[], [true]));
            b.insert(Select { condition, on_true: input, on_false: input }.write().results([ty.into()]))
        }
        _ => return Err(op_error!("LiteRT needs a copy of a {}, and cannot make one", module.ty(input))),
    };
    Ok(module[op].results()[0])
}

fn shape_of(builder: &mut Builder, input: Value, ty: &TensorType) -> Value {
    if let Some(sizes) = ty.shape.fixed() {
        return builder.constant(Tensor::vector(sizes.into_iter().map(|size| size as i32)));
    }
    let sizes = TensorType::new(DType::I32, [Dim::from(ty.shape.rank())]);
    let op = builder.insert(ShapeOf { input, index: DType::I32.into() }.write().results([sizes.into()]));
    builder[op].results()[0]
}
