//! `LogicalNot`. Before TensorFlow runs a graph, it merges the op into a comparison that nothing else reads, so that
//! `~(x >= y)` is `x < y`. The two differ for NaN, and a file has to give what TensorFlow gives.

use tensmith_ir::{Module, OpId, OpResult, Region, Value};
use tensmith_ops::{Binary, BinaryKind, UnaryKind};

use super::table::Lowering::Structural;
use super::table::Row;
use super::{Lowered, Lowerer, math, tensors};

pub const ROWS: &[Row] = &[(&["LogicalNot"], Structural(negate))];

fn negate(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    if let [missing @ Lowered::Missing(_)] = operands {
        return Ok(vec![*missing]);
    }
    let inputs = tensors(operands)?;
    let merged = match (lowerer.source[op].operands(), &inputs[..]) {
        (&[read], &[lowered]) if has_one_reader(lowerer.source, read) => opposite(&lowerer.core, lowered),
        _ => None,
    };
    let mut node = lowerer.node(op, inputs, into);
    let result = match merged {
        Some(comparison) => node.emit(comparison),
        None => math::unary(&mut node, UnaryKind::LogicalNot),
    };
    Ok(vec![Lowered::Tensor(result?)])
}

/// Whether a comparison is read once, counting the readers of equal ops, which TensorFlow merges first.
fn has_one_reader(source: &Module, value: Value) -> bool {
    let identity = |op: OpId| (source[op].name(), source[op].operands());
    source.producer(value).is_some_and(|comparison| match identity(comparison) {
        ("tf.Less" | "tf.LessEqual" | "tf.Greater" | "tf.GreaterEqual", &[lhs, _]) => {
            let is_twin = |op| op != comparison && identity(op) == identity(comparison);
            source.uses(value).len() == 1 && !source.uses(lhs).iter().any(|at| is_twin(at.op))
        }
        _ => false,
    })
}

fn opposite(core: &Module, value: Value) -> Option<Binary> {
    let comparison: Binary = core.view(core.producer(value)?)?;
    let kind = match comparison.kind {
        BinaryKind::Less => BinaryKind::GreaterEqual,
        BinaryKind::LessEqual => BinaryKind::Greater,
        BinaryKind::Greater => BinaryKind::LessEqual,
        BinaryKind::GreaterEqual => BinaryKind::Less,
        _ => return None,
    };
    Some(Binary { kind, ..comparison })
}
