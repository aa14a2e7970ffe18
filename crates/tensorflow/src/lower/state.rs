//! Variables.

use rustc_hash::FxHashMap;
use tensmith_ir::{
    DType, Diagnostic, ElementType, Module, OpId, OpResult, Region, SmolStr, Tensor, TensorType, Type, Value, Values,
    ensure, op_error,
};
use tensmith_ops::{
    AssignVariable, BinaryKind, BroadcastTo, Emit, Gather, GatherNd, ReadVariable, Scatter, ScatterKind, ShapeOf,
    VarHandle,
};

use super::node::Node;
use super::table::Lowering::Structural;
use super::table::{Row, rows};
use super::{Lowered, Lowerer};

pub const HANDLE: &[Row] = &[(&["VarHandleOp"], Structural(handle))];

pub const ROWS: &[Row] = rows! {
    "ReadVariableOp" => read,
    "VarIsInitializedOp" => |n| Ok(n.builder().constant(Tensor::from_bools(&[], [true]))),
    "VariableShape" => shape,
    "ResourceGather" => gather,
    "ResourceGatherNd" => gather_nd,
    "AssignVariableOp" => assign,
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

/// The types of the variables that do not keep the shape of their saved values, by name.
pub type HeldTypes = FxHashMap<SmolStr, TensorType>;

fn handle(lowerer: &mut Lowerer, op: OpId, _: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let held_types = lowerer.held_types;
    let mut n = lowerer.node(op, Vec::new(), into);
    let value: Tensor = n.optional("initial_value")?.ok_or_else(|| op_error!("the variable has no saved value"))?;
    let name: SmolStr = n.attr("shared_name")?;
    let resource = ElementType::Resource(Some(held_types.get(&name).cloned().unwrap_or(value.ty()).into()));
    Ok(vec![Lowered::Tensor(n.emit(VarHandle { name, initial_value: Some(value), resource })?)])
}

/// Opens each size of a variable that an assignment in `core` may change, and says whether there was any.
pub fn widen_held_types(core: &Module, held_types: &mut HeldTypes) -> Result<bool, Diagnostic> {
    let mut has_changed = false;
    for op in core.walk(core.body()) {
        let Some(AssignVariable { handle, value }) = core.view(op) else { continue };
        let Some(VarHandle { name, resource: ElementType::Resource(Some(held)), .. }) =
            core.producer(handle).and_then(|op| core.view(op))
        else {
            return Err(core.diagnose(op, op_error!("which variable it assigns is decided only when the model runs")));
        };
        let (known, assigned) = (held_types.get(&name).unwrap_or(&held), core.tensor_type(value));
        let widened = assigned.and_then(|assigned| known.join(assigned));
        let widened =
            widened.ok_or_else(|| core.diagnose(op, op_error!("it changes the rank or the type of `{name}`")))?;
        if widened != *known {
            held_types.insert(name, widened);
            has_changed = true;
        }
    }
    Ok(has_changed)
}

fn assign(n: &mut Node) -> OpResult<Values> {
    let [handle, value] = n.inputs()?;
    let module = n.builder().module_mut();
    // An op that is left to the app, such as one that restores a checkpoint, may not say what shape it gives.
    if let (Type::Unranked(_), Some(ElementType::Resource(Some(held)))) =
        (module.ty(value), module.ty(handle).element())
    {
        module.set_type(value, TensorType::clone(held));
    }
    n.emit_all(AssignVariable { handle, value })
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
