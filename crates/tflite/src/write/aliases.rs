//! Copies the results of regions that LiteRT would otherwise get wrong, without a word.
//!
//! A branch computes each result straight into its op's output, so of two outputs with one value only the last is
//! filled. A loop moves its body's results to the arguments one by one, so an argument that is passed on at another
//! position may be overwritten before it is read. Functions have neither fault.

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use tensmith_ir::{
    Builder, DType, Diagnostic, Dim, Module, OpResult, OpView, Origin, Role, Tensor, TensorType, Use, Value, op_error,
};
use tensmith_ops::{Reshape, ShapeOf};

/// `module`, with a tensor of its own for each such result.
pub fn separate(module: &Module) -> Result<Cow<'_, Module>, Diagnostic> {
    let mut separated = Cow::Borrowed(module);
    for at in aliased_results(module) {
        let value = module[at.op].operands()[at.operand as usize];
        let copy = copy(&mut Builder::before(separated.to_mut(), at.op), value);
        separated.to_mut().set_operand(at, copy.map_err(|cause| module.diagnose(at.op, cause))?);
    }
    Ok(separated)
}

fn aliased_results(module: &Module) -> Vec<Use> {
    let mut found = Vec::new();
    for owner in module.walk(module.body()) {
        let regions = match (module[owner].def().role, module[owner].regions()) {
            (Role::Branch, regions) | (Role::Loop, [_, regions @ ..]) => regions,
            _ => continue,
        };
        let is_loop = module[owner].def().role == Role::Loop;
        for (region, op) in regions.iter().filter_map(|&region| Some((region, module.terminator(region)?))) {
            let mut seen = FxHashSet::default();
            for (&value, operand) in module[op].operands().iter().zip(0..) {
                let is_aliased = match module.origin(value) {
                    Origin::Argument(_) => is_loop && module.arguments(region).get(operand as usize) != Some(&value),
                    Origin::Result(_) => !seen.insert(value),
                };
                found.extend(is_aliased.then_some(Use { op, operand }));
            }
        }
    }
    found
}

/// Reshapes `value` to its own shape. The ops are inserted as they are, so that nothing folds them away.
fn copy(builder: &mut Builder, value: Value) -> OpResult<Value> {
    let ty = builder.tensor_type(value).filter(|ty| ty.element.storage().is_some()).cloned();
    let ty = ty.ok_or_else(|| op_error!("LiteRT needs a copy of a {}, and cannot make one", builder.ty(value)))?;
    let shape = match ty.shape.fixed() {
        Some(sizes) => builder.constant(Tensor::vector(sizes.into_iter().map(|size| size as i32))),
        None => {
            let sizes = TensorType::new(DType::I32, [Dim::from(ty.shape.rank())]);
            let op = builder.insert(ShapeOf { input: value, index: DType::I32.into() }.write().results([sizes.into()]));
            builder[op].results()[0]
        }
    };
    let op = builder.insert(Reshape { input: value, shape }.write().results([ty.into()]));
    Ok(builder[op].results()[0])
}
