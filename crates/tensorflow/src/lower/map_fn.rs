//! `tf_mlrt.tf_map_fn`, as the loop that it came from. The runtime finds for itself that the turns are independent.

use tensmith_ir::{Attribute, OpId, OpResult, Region, Value, ensure, op_error};
use tensmith_ops::Emit;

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

    let zero = lowerer.builder(op, into).int(0);
    lowerer.count_up(op, [zero, turns], lists, into, |lowerer, index, lists, into| {
        let channels = lists.iter().flat_map(|&list| [list, list]);
        let inputs = Vec::from_iter(channels.chain([Lowered::Tensor(index); 2]).chain(invariants.iter().copied()));
        lowerer.call(op, body, &inputs, into);
        Ok(lowerer.read(&promised))
    })
}
