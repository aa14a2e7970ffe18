//! `tf_mlrt.tf_map_fn`, as the loop that it came from. The runtime finds for itself that the turns are independent.

use tensmith_ir::{Attribute, DType, OpId, OpResult, Region, Tensor, Value, ensure, op_error};
use tensmith_ops::{BinaryKind, Emit};

use super::table::Lowering::{self, Structural};
use super::{Lowered, Lowerer, gaps_among};

/// The lowering of an op of `tf_mlrt`. A future stands for the list that it will give.
pub fn find(kind: &str) -> Option<Lowering> {
    Some(Structural(match kind {
        "tf_map_fn" => lower_map,
        "tf_await" => super::control::pass_on,
        "tf_promise" => |_, _, _, _| Ok(Vec::new()),
        _ => return None,
    }))
}

fn lower_map(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let (source, gaps) = (lowerer.source, gaps_among(operands));
    let count = source[op].results().len();
    if !gaps.is_empty() {
        return Ok(vec![Lowered::Missing(lowerer.gap(op, None, gaps)); count]);
    }
    let declared = source[op].attributes().get("num_tensor_list_or_flow_in").and_then(Attribute::as_int);
    ensure!(declared == Some(count as i64) && operands.len() > count, "it does not give as many lists as it takes");
    let (turns, (lists, invariants)) = (operands[0].tensor()?, operands[1..].split_at(count));
    let body = lowerer.callee(source[op].attributes().get("body_fn"), 2 * count + 2 + invariants.len())?;
    let promised = |channel: &[Value]| match source.uses(channel[1]) {
        [only] if source[only.op].name() == "tf_mlrt.tf_promise" && source[only.op].parent() == Some(body.body) => {
            source[only.op].operands().get(1).copied()
        }
        _ => None,
    };
    let promised: Option<Vec<Value>> = source.arguments(body.body).chunks(2).take(count).map(promised).collect();
    let promised = promised.ok_or_else(|| op_error!("its function does not keep each promise once"))?;

    let zero = Lowered::Tensor(lowerer.builder(op, into).constant(Tensor::from_ints(DType::I32, &[], [0])));
    let mut ends = lowerer.repeat(
        op,
        &[&[zero], lists].concat(),
        into,
        |lowerer, values, into| {
            Ok(vec![Lowered::Tensor(lowerer.builder(op, into).binary(BinaryKind::Less, values[0].tensor()?, turns)?)])
        },
        |lowerer, values, into| {
            let channels = values[1..].iter().flat_map(|&list| [list, list]);
            let inputs = Vec::from_iter(channels.chain([values[0]; 2]).chain(invariants.iter().copied()));
            lowerer.call(op, body, &inputs, into);
            let next = lowerer.builder(op, into).binary(BinaryKind::Add, values[0].tensor()?, 1.0)?;
            Ok([vec![Lowered::Tensor(next)], lowerer.read(&promised)].concat())
        },
    )?;
    Ok(ends.split_off(1))
}
