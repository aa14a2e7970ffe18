//! Repairs that serve whole families of ops: computing in another type, on fewer axes, and with plainer slices.

pub mod cuts;
pub mod rank;
pub mod types;
pub mod variables;

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Dim, Effects, Module, OpResult, Role, Tensor, Value};
use tensmith_ops::{BroadcastShapes, Emit, Term};

/// Replaces the root's one result by an expression of `inputs`.
pub fn replace_by<const N: usize>(
    rw: &mut Rewriter,
    inputs: [Value; N],
    write: impl FnOnce([Term; N]) -> OpResult<Term>,
) -> Rewrite {
    let result = rw.compute(inputs, write)?;
    rw.replace_root(result)
}

/// The shape that operands broadcast to, as an `int32` vector.
pub fn broadcast_shape(rw: &mut Rewriter, operands: &[Value]) -> OpResult<Value> {
    let mut shape = None;
    for &operand in operands {
        if rw.facts().shape(operand)?.rank() > 0 {
            let rhs = rw.shape_of(operand)?;
            shape = Some(shape.map_or(Ok(rhs), |lhs| rw.emit(BroadcastShapes { lhs, rhs }))?);
        }
    }
    Ok(shape.unwrap_or_else(|| rw.ints([])))
}

/// Applies the first of `rules` that matches the root.
pub fn apply_first<'r>(rw: &mut Rewriter, rules: impl IntoIterator<Item = &'r Rule>) -> Rewrite {
    let view = rw[rw.root()].def().semantics.as_ref().ok_or(Decline::NoMatch)?.view;
    let mut outcomes = rules.into_iter().filter(|rule| rule.root == view).map(|rule| (rule.apply)(rw));
    outcomes.find(|outcome| *outcome != Err(Decline::NoMatch)).unwrap_or(Err(Decline::NoMatch))
}

/// Many kernels fail on an empty tensor. So an op that gives only such becomes constants, and one that reads one folds
/// if it can.
pub fn fold_empty_tensors(rw: &mut Rewriter) -> Rewrite {
    let root = &rw[rw.root()];
    let def = root.def();
    rw.matches(def.role == Role::Plain && def.effects == Effects::Pure && def.semantics.is_some())?;
    rw.matches(root.regions().is_empty() && !rw.is_quantized(rw.root()))?;
    let empty = |&value: &Value| {
        let ty = rw.tensor_type(value).filter(|ty| ty.shape.count() == Dim::Fixed(0))?;
        Some(Tensor::zeros(ty.element.plain()?, &ty.shape.fixed()?))
    };
    if let Some(results) = root.results().iter().map(empty).collect::<Option<Vec<_>>>() {
        return Ok(results.into_iter().map(|result| rw.builder().constant(result)).collect());
    }
    let computed = root.operands().iter().enumerate().filter(|&(_, &operand)| Module::constant(rw, operand).is_none());
    let operands: Vec<_> = computed.filter_map(|(index, operand)| Some((index, empty(operand)?))).collect();
    rw.matches(!operands.is_empty())?;
    let changes: Vec<_> = operands.into_iter().map(|(index, tensor)| (index, rw.builder().constant(tensor))).collect();
    let root = rw.root();
    Ok(rw.emit_like(root, &changes)?)
}
