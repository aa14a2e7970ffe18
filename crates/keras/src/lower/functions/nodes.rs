//! The single graph nodes in which TensorFlow 2.3 and older record a function of Keras tensors.

use tensmith_ir::{OpResult, op_error};
use tensmith_ops::{Reduce, ReduceKind, Term, Transpose, UnaryKind};

use crate::lower::call::Call;
use crate::lower::operands::FIRST;
use crate::lower::table::{Row, rows};
use crate::model::{FromItem, Item};

pub const ROWS: &[Row] = rows! {
    "TensorFlowOpLayer" => node,
};

/// Of these ops, only the reductions have an attribute that their operands do not imply.
fn node<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let definition = c.item("node_def");
    let op = definition["op"].as_text().unwrap_or_default();
    let keep_dims = bool::from_item(&definition["attr"]["keep_dims"]["b"]).unwrap_or(false);
    let reduce = |kind, x: Term, axes: Term| c.graph.emit(Reduce { kind, input: x.value, axes: axes.value, keep_dims });
    Ok(match (op, &operands(c)?[..]) {
        ("Add" | "AddV2", &[x, y]) => x + y,
        ("Sub", &[x, y]) => x - y,
        ("Mul", &[x, y]) => x * y,
        ("RealDiv", &[x, y]) => x / y,
        ("Maximum", &[x, y]) => x.max(y),
        ("Minimum", &[x, y]) => x.min(y),
        ("Pow", &[x, y]) => x.pow(y),
        ("Abs", &[x]) => x.abs(),
        ("Exp", &[x]) => x.exp(),
        ("Log", &[x]) => x.log(),
        ("Neg", &[x]) => -x,
        ("Relu", &[x]) => x.relu(),
        ("Relu6", &[x]) => x.unary(UnaryKind::Relu6),
        ("Sigmoid", &[x]) => x.logistic(),
        ("Sqrt", &[x]) => x.sqrt(),
        ("Square", &[x]) => x.square(),
        ("Tanh", &[x]) => x.tanh(),
        ("Max", &[x, axes]) => reduce(ReduceKind::Max, x, axes),
        ("Mean", &[x, axes]) => reduce(ReduceKind::Mean, x, axes),
        ("Sum", &[x, axes]) => reduce(ReduceKind::Sum, x, axes),
        ("Reshape", &[x, shape]) => x.reshape_to(shape),
        ("Transpose", &[x, order]) => c.graph.emit(Transpose { input: x.value, order: order.value }),
        _ => return Err(op_error!("its op `{op}` is not supported in a Keras file")),
    })
}

/// The tensors that the layer is called with, and its constants at their places among them.
fn operands<'f>(c: &Call<'f>) -> OpResult<Vec<Term<'f>>> {
    let mut tensors = c.flows(FIRST)?.into_iter().map(|flow| c.graph.term(flow.value));
    let operand = |place: usize| match &c.item("constants")[&place.to_string()] {
        Item::None => tensors.next().map(Ok),
        constant => Some(c.literal("constants", constant, None)),
    };
    (0..).map_while(operand).collect()
}
