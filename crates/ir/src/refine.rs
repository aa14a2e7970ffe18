//! Shape inference and constant folding, in one sweep, since each feeds the other.

use crate::context::{fold, held_sizes};
use crate::{Builder, Diagnostic, Infer, Module, OpId, OpResult, Region, Role, TensorType, Value, ValueMap, Values};

/// Makes the types in a region as exact as its arguments' types allow, and puts constants in place of the ops whose
/// results are known. Ops with no typed view keep their declared types.
///
/// # Errors
///
/// Names the first op of the region itself that its operands do not fit. An op in a branch or a loop may never run,
/// so it is left as it is.
pub fn refine_types(module: &mut Module, region: Region) -> Result<(), Diagnostic> {
    for op in module.ops(region).collect::<Vec<_>>() {
        refine_op(module, op).map_err(|cause| module.diagnose(op, cause))?;
    }
    Ok(())
}

/// What a nested region is refined for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Keep,
    /// Only its results' types count. Refining the inside of its loops too would double the work at each level.
    Trial,
}

/// Refines one op's types, and gives the constants that took its place if it folded.
pub(crate) fn refine_op(module: &mut Module, op: OpId) -> OpResult<Option<Values>> {
    refine_for(module, op, Purpose::Keep)
}

fn refine_for(module: &mut Module, op: OpId, purpose: Purpose) -> OpResult<Option<Values>> {
    let def = module[op].def();
    if def.role == Role::Branch {
        refine_branch(module, op, purpose);
    } else if def.role == Role::Loop
        && let Some(carried) = settle(module, op)
    {
        if purpose == Purpose::Trial {
            narrow(module, Values::from_slice(module[op].results()), &carried);
            return Ok(None);
        }
        module[op].regions().to_vec().into_iter().for_each(|region| enter(module, region, &carried, purpose));
    }
    let Some(semantics) = &def.semantics else { return Ok(None) };
    let types = module.infer(op, &[])?;
    let sizes = held_sizes(&types, || (semantics.sizes)(&Infer::new(module), op));
    let eval = |cx: &crate::Eval| (semantics.eval)(cx, op);
    if let Some(constants) = fold(module, def, module[op].operands(), &types, sizes.as_ref(), eval) {
        let mut builder = Builder::before(module, op);
        let values: Values = constants.into_iter().map(|value| builder.constant(value)).collect();
        module.replace(op, &values);
        return Ok(Some(values));
    }
    for (result, ty) in Values::from_slice(module[op].results()).into_iter().zip(types) {
        module.set_type(result, ty);
        module.set_sizes(result, sizes.clone());
    }
    Ok(None)
}

fn refine_branch(module: &mut Module, op: OpId, purpose: Purpose) {
    let Some(inputs) = types_of(module, module[op].operands().get(1..).unwrap_or_default()) else { return };
    for region in module[op].regions().to_vec() {
        enter(module, region, &inputs, purpose);
    }
}

/// The types that a loop carries. It starts from the operands' types, and widens each until the body gives it back.
fn settle(module: &mut Module, op: OpId) -> Option<Vec<TensorType>> {
    let &[_, body] = module[op].regions() else { return None };
    let mut carried = types_of(module, module[op].operands())?;
    loop {
        // A guess that proves wrong must not be folded into the real body.
        let trial = module.clone_region(body, &mut ValueMap::default());
        enter(module, trial, &carried, Purpose::Trial);
        let next = types_of(module, module.yielded(trial));
        module.clear(trial);
        let widened = carried.iter().zip(&next?).map(|(ty, next)| ty.join(next)).collect::<Option<Vec<_>>>()?;
        if widened == carried {
            return Some(carried);
        }
        carried = widened;
    }
}

/// Refines a nested region whose arguments are known to have `types`.
fn enter(module: &mut Module, region: Region, types: &[TensorType], purpose: Purpose) {
    narrow(module, Values::from_slice(module.arguments(region)), types);
    for op in module.ops(region).collect::<Vec<_>>() {
        refine_for(module, op, purpose).ok();
    }
}

fn narrow(module: &mut Module, values: Values, types: &[TensorType]) {
    for (value, ty) in values.into_iter().zip(types) {
        if let Some(refined) = module.ty(value).refined_by(ty) {
            module.set_type(value, refined);
        }
    }
}

fn types_of(module: &Module, values: &[Value]) -> Option<Vec<TensorType>> {
    values.iter().map(|&value| module.tensor_type(value).cloned()).collect()
}
