//! Variables.

use tensmith_ir::{DType, ElementType, OpResult, Tensor, Value, Values, op_error};
use tensmith_ops::{AssignVariable, BinaryKind, Emit, Gather, GatherNd, ReadVariable, ShapeOf, VarHandle};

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
