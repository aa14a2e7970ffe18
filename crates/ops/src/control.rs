//! Ops with regions. Those of branches and loops may read values from outside.

use tensmith_ir::{DType, Infer, OpResult, Region, Role, SmolStr, TensorType, Value, ensure, op, op_error};

use crate::check;

op! {
    /// Runs one of two regions, whose arguments are `inputs`.
    If = "tfl.if" { condition: Value, inputs: Vec<Value>, then: Region, otherwise: Region }
    infer: infer_if,
    facts: { role: Role::Branch, folds: false },
}

fn infer_if(cx: &Infer, op: &If) -> OpResult<Vec<TensorType>> {
    check_condition(cx, &[op.condition])?;
    let [then, otherwise] = [op.then, op.otherwise].map(|region| enter(cx, region, op.inputs.len()));
    join(cx, then?, otherwise?)
}

op! {
    /// Replaces the carried values, which start as `inputs`, by the body's results while the condition gives true.
    While = "tfl.while" { inputs: Vec<Value>, condition: Region, body: Region }
    infer: infer_while,
    facts: { role: Role::Loop, folds: false },
}

fn infer_while(cx: &Infer, op: &While) -> OpResult<Vec<TensorType>> {
    check_condition(cx, enter(cx, op.condition, op.inputs.len())?)?;
    join(cx, &op.inputs, enter(cx, op.body, op.inputs.len())?)
}

op! {
    /// An op that a runtime may know by its name, and otherwise runs as its decomposition, which reads nothing from
    /// outside but constants. Its `composite_attributes` and its `version` are for that runtime alone.
    Composite = "tfl.composite" { inputs: Vec<Value>, name: SmolStr, decomposition: Region }
    infer: infer_composite,
    facts: { folds: false },
}

fn infer_composite(cx: &Infer, op: &Composite) -> OpResult<Vec<TensorType>> {
    enter(cx, op.decomposition, op.inputs.len())?.iter().map(|&result| cx.ty(result)).collect()
}

op! {
    /// Ends the region of a branch, a loop or a composite.
    Yield = "tfl.yield" { values: Vec<Value> }
    infer: |_, _| Ok(Vec::new()),
    facts: { role: Role::Terminator, folds: false },
}

/// The results of a region that must take `count` arguments.
fn enter<'a>(cx: &Infer<'a>, region: Region, count: usize) -> OpResult<&'a [Value]> {
    let takes = cx.module().arguments(region).len();
    ensure!(takes == count, "it passes {count} values to a region that takes {takes}");
    Ok(cx.module().yielded(region))
}

fn check_condition(cx: &Infer, values: &[Value]) -> OpResult<()> {
    ensure!(values.len() == 1 && cx.dtype(values[0])? == DType::Bool, "its condition is not one boolean");
    check::single(cx, values[0])
}

/// The types of results that may come from either list.
fn join(cx: &Infer, a: &[Value], b: &[Value]) -> OpResult<Vec<TensorType>> {
    ensure!(a.len() == b.len(), "one path gives {} values, and the other {}", a.len(), b.len());
    let join = |(&a, &b)| {
        let (a, b) = (cx.ty(a)?, cx.ty(b)?);
        a.join(&b).ok_or_else(|| op_error!("one path gives {a}, and the other {b}"))
    };
    a.iter().zip(b).map(join).collect()
}
