//! Variables.

use tensmith_ir::{DType, ElementType, OpResult, Tensor, Value, Values, ensure, op_error};
use tensmith_ops::{
    AssignVariable, BinaryKind, BroadcastTo, Emit, Gather, GatherNd, ReadVariable, Scatter, ScatterKind, ShapeOf,
    VarHandle,
};

use super::node::Node;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "VarHandleOp" => handle,
    "ReadVariableOp" => read,
    "VarIsInitializedOp" => |n| Ok(n.builder().constant(Tensor::from_bools(&[], [true]))),
    "VariableShape" => shape,
    "ResourceGather" => gather,
    "ResourceGatherNd" => gather_nd,
    "AssignVariableOp" => |n| n.inputs().and_then(|[handle, value]| n.emit_all(AssignVariable { handle, value })),
    "AssignAddVariableOp" => |n| update(n, BinaryKind::Add),
    "AssignSubVariableOp" => |n| update(n, BinaryKind::Sub),
    "ResourceScatterAdd" => |n| scatter_rows(n, ScatterKind::Add, None),
    "ResourceScatterDiv" => |n| scatter_rows(n, ScatterKind::Mul, Some(BinaryKind::Div)),
    "ResourceScatterMax" => |n| scatter_rows(n, ScatterKind::Max, None),
    "ResourceScatterMin" => |n| scatter_rows(n, ScatterKind::Min, None),
    "ResourceScatterMul" => |n| scatter_rows(n, ScatterKind::Mul, None),
    "ResourceScatterSub" => |n| scatter_rows(n, ScatterKind::Add, Some(BinaryKind::Sub)),
    "ResourceScatterUpdate" => |n| scatter_rows(n, ScatterKind::Replace, None),
    "ResourceScatterNdAdd" => |n| scatter(n, ScatterKind::Add, None),
    "ResourceScatterNdMax" => |n| scatter(n, ScatterKind::Max, None),
    "ResourceScatterNdMin" => |n| scatter(n, ScatterKind::Min, None),
    "ResourceScatterNdSub" => |n| scatter(n, ScatterKind::Add, Some(BinaryKind::Sub)),
    "ResourceScatterNdUpdate" => |n| scatter(n, ScatterKind::Replace, None),
};

fn handle(n: &mut Node) -> OpResult<Value> {
    let value: Tensor = n.optional("initial_value")?.ok_or_else(|| op_error!("the variable has no saved value"))?;
    let (name, resource) = (n.attr("shared_name")?, ElementType::Resource(Some(value.ty().into())));
    n.emit(VarHandle { name, initial_value: Some(value), resource })
}

/// What the variable holds that is the op's first operand.
pub fn read(n: &mut Node) -> OpResult<Value> {
    let handle = *n.operands.first().ok_or_else(|| op_error!("it has no operands"))?;
    n.emit(ReadVariable { handle })
}

fn shape(n: &mut Node) -> OpResult<Value> {
    let (input, index) = (read(n)?, n.attr_or("out_type", DType::I32)?);
    n.emit(ShapeOf { input, index: index.into() })
}

fn gather(n: &mut Node) -> OpResult<Value> {
    let ([_, indices], input, batch_dims) = (n.inputs()?, read(n)?, n.attr_or("batch_dims", 0)?);
    n.emit(Gather { input, indices, axis: batch_dims, batch_dims })
}

fn gather_nd(n: &mut Node) -> OpResult<Value> {
    let ([_, indices], input) = (n.inputs()?, read(n)?);
    n.emit(GatherNd { input, indices })
}

fn update(n: &mut Node, kind: BinaryKind) -> OpResult<Values> {
    let ([handle, change], old) = (n.inputs()?, read(n)?);
    let value = n.binary(kind, old, change)?;
    n.emit_all(AssignVariable { handle, value })
}

/// Scatters along the first axis. One scalar may serve as every update.
fn scatter_rows(n: &mut Node, kind: ScatterKind, inverse: Option<BinaryKind>) -> OpResult<Values> {
    let [handle, rows, mut updates] = n.inputs()?;
    let indices = n.expand_dims(rows, -1)?;
    if n.rank(updates)? == 0 {
        let input = read(n)?;
        let shape = n.emit(GatherNd { input, indices }).and_then(|old| n.shape_of(old))?;
        updates = n.emit(BroadcastTo { input: updates, shape })?;
    }
    n.operands = vec![handle, indices, updates];
    scatter(n, kind, inverse)
}

/// With an `inverse`, the updates are first negated, or replaced by their reciprocals.
fn scatter(n: &mut Node, kind: ScatterKind, inverse: Option<BinaryKind>) -> OpResult<Values> {
    let ([handle, indices, updates], input) = (n.inputs()?, read(n)?);
    let divides = inverse == Some(BinaryKind::Div);
    ensure!(!divides || n.dtype(updates)?.is_float(), "it divides only floats");
    let updates = inverse.map_or(Ok(updates), |inverse| n.binary(inverse, f64::from(divides), updates))?;
    let value = n.emit(Scatter { kind, input, indices, updates })?;
    n.emit_all(AssignVariable { handle, value })
}
