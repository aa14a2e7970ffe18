//! Sorting, which is always stable: by core's `TopK` where one key decides the order, and otherwise by a network.

use tensmith_ir::{OpResult, Tensor, op_error};
use tensmith_ops::Term;

use super::body::Body;
use super::elementwise::comparable;
use super::table::{Row, rows};
use crate::attributes::Attrs;

pub const ROWS: &[Row] = rows! {
    "sort" => Many(|call| sorted(Body::of(call, 0)?, &call.terms()?, call.get_or("dimension", -1)?)),
    "top_k" | "topk" => Many(|call| top(call.input()?, call.graph.int(call.get("k")?))),
    "@stablehlo.dynamic_top_k" => Many(|call| call.inputs().and_then(|[x, k]| top(x, k.to_index()))),
    "@ApproxTopK" => Many(|call| {
        let ([keys, indices, _, _], axis) = (call.inputs()?, call.nested("mhlo.backend_config").get("reduction_dim")?);
        let k = call.result_type()?.as_tensor().and_then(|ty| ty.shape.get(keys.axis(axis).ok()?)?.fixed());
        let k = k.ok_or_else(|| op_error!("the number of its results must be fixed"))?;
        Ok(sorted(Body::of(call, 0)?, &[keys, indices], axis)?.into_iter().map(|x| x.slice(axis, 0.0, k as f64)).collect())
    }),
};

/// The longest axis that a network sorts.
const MAX_NETWORK: i64 = 1 << 16;

fn top<'f>(x: Term<'f>, k: Term<'f>) -> OpResult<Vec<Term<'f>>> {
    x.top(k).map(|(values, indices)| vec![values, indices])
}

fn sorted<'f>(precedes: Body<'f>, inputs: &[Term<'f>], axis: i32) -> OpResult<Vec<Term<'f>>> {
    let rows: Vec<Term> = inputs.iter().map(|x| x.move_axis(axis, -1)).collect();
    let last = rows.first().ok_or_else(|| op_error!("it has no operands"))?.axis(-1)?;
    let len = rows[0].size(last);
    let order = match key(precedes, &rows)? {
        Some((key, true)) => key.top(len)?.1,
        // Falling from the end of the row is rising from its start, with equals in their order.
        Some((key, false)) => (len - 1.0 - key.reverse(last).top(len)?.1).reverse(last),
        None => order_by_network(precedes, &rows)?,
    };
    Ok(rows.into_iter().map(|x| x.take_batched(last, order, last).move_axis(-1, axis)).collect())
}

/// The two sides of the region's arguments, which alternate.
fn paired<'f>(firsts: &[Term<'f>], seconds: &[Term<'f>]) -> Vec<Term<'f>> {
    firsts.iter().zip(seconds).flat_map(|(&first, &second)| [first, second]).collect()
}

/// What a region compares, and whether greater ones go first, if it computes the same from either side.
fn key<'f>(precedes: Body<'f>, rows: &[Term<'f>]) -> OpResult<Option<(Term<'f>, bool)>> {
    let source = precedes.source();
    let comparison = precedes.results().first().and_then(|&result| source.producer(result)).map(|op| &source[op]);
    let Some((&[left, right], attrs)) = comparison.map(|op| (op.operands(), Attrs(op.attributes()))) else {
        return Ok(None);
    };
    let spelt = |value, side: usize| {
        precedes
            .spelt(value, &|index| if index % 2 == side { format!("{}", index / 2) } else { format!("other {side}") })
    };
    let falls = match attrs.member("comparison_direction") {
        Ok(direction @ ("GT" | "LT")) if spelt(left, 0).is_some() && spelt(left, 0) == spelt(right, 1) => {
            direction == "GT"
        }
        _ => return Ok(None),
    };
    let key = precedes.evaluate(&paired(rows, rows), &[left])?[0];
    Ok(Some((comparable(key, attrs.member("compare_type") == Ok("TOTALORDER"))?, falls)))
}

/// Batcher's bitonic network, in the form in which every pair rises. So an element whose partner is past the end stays.
fn order_by_network<'f>(precedes: Body<'f>, rows: &[Term<'f>]) -> OpResult<Term<'f>> {
    let (graph, last) = (rows[0].graph, rows[0].axis(-1)?);
    let len = rows[0].size(last).known_int().filter(|&len| len <= MAX_NETWORK);
    let len = len
        .ok_or_else(|| op_error!("to sort by several keys, the axis must be fixed and at most {MAX_NETWORK} long"))?
        as i32;
    let rounds = (len as u32).next_power_of_two().ilog2();
    let flips: Vec<i32> = (1..=rounds)
        .flat_map(|round| [(1 << round) - 1].into_iter().chain((0..round - 1).rev().map(|bit| 1 << bit)))
        .collect();
    let partners = flips.iter().flat_map(|flip| (0..len).map(move |at| if at ^ flip < len { at ^ flip } else { at }));
    let partners = graph.constant(Tensor::from_vec(&[flips.len(), len as usize], partners.collect()));
    let places = graph.int(len.into()).iota();
    let start = places.broadcast_to(rows[0].shape_vector());
    let order = graph.repeat_times(graph.int(flips.len() as i64), &[start], |stage, order| {
        let partner = partners.at(0, stage);
        let (own, other) = (order[0], order[0].take(last, partner));
        let [owns, others] =
            [own, other].map(|order| rows.iter().map(|x| x.take_batched(last, order, last)).collect::<Vec<_>>());
        let other_is_first =
            precedes.holds(&paired(&others, &owns))? | (!precedes.holds(&paired(&owns, &others))? & other.lt(own));
        Ok(vec![other_is_first.eq(places.lt(partner)).select(other, own)])
    })?;
    Ok(order[0])
}
