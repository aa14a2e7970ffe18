//! Attention: with heads and projections, and on the inputs as they are.

use tensmith_ir::{DType, OpResult, ensure, op_error};
use tensmith_ops::Term;

use super::activation::{MASKED_SCORE, softmax};
use super::dense::project;
use super::reshaping::repeat;
use crate::lower::call::Call;
use crate::lower::operands::{FIRST, masked};
use crate::lower::table::{Row, rows};
use crate::model::Flow;

/// With a letter for each axis of the queries and of the keys, an equation has room for this many.
const MOST_AXES: usize = 12;

pub const ROWS: &[Row] = rows! {
    "GroupedQueryAttention" | "GroupQueryAttention" | "MultiHeadAttention" => with_heads,
    "Attention" => |c| plain(c, multiplicative),
    "AdditiveAttention" => |c| plain(c, additive),
};

/// For each query and each key, how many steps the key is behind the query.
fn lags<'f>(query: Term<'f>, key: Term<'f>, axis: i32) -> Term<'f> {
    (query.size(axis).iota().expand(1) - key.size(axis).iota()).expand(0)
}

/// The shares that a softmax over `axes` gives the scores that a mask keeps. A row of which it keeps none has even
/// shares, unless `clears_masked`.
fn shares<'f>(scores: Term<'f>, axes: &[usize], mask: Option<Term<'f>>, clears_masked: bool) -> Term<'f> {
    let Some(mask) = mask else { return softmax(scores, axes) };
    let shares = softmax(mask.select(scores, MASKED_SCORE), axes);
    if clears_masked { mask.select(shares, 0.0) } else { shares }
}

/// The attention's output, and its shares if the call asks for them.
fn outputs(c: &Call, output: Flow, shares: Term) -> OpResult<Vec<Flow>> {
    let shares = c.flag("return_attention_scores")?.then(|| masked(shares, None));
    Ok([output].into_iter().chain(shares).collect())
}

fn with_heads(c: &Call) -> OpResult<Vec<Flow>> {
    c.ignore(&["num_heads", "key_dim", "value_dim", "head_dim", "num_query_heads", "num_key_value_heads", "use_bias"]);
    c.ignore(&["output_shape", "query_shape", "key_shape", "value_shape", "flash_attention", "softmax_robust_masking"]);
    let query = c.flow("0|query")?;
    let value = c.flow("1|value")?;
    let key = if c.has("2|key") { c.flow("2|key")? } else { value.clone() };
    let output_mask = c.mask_on(&query);
    let mask = attention_mask(c, &query, &value, &key)?;

    let queries = projection(c, "query_dense", c.term(&query), 1)?;
    let rank = queries.rank()?;
    ensure!((4..=MOST_AXES).contains(&rank), "it cannot take a query with {} axes", rank - 1);
    let (depth, heads) = (fixed_size(queries, -1)?, fixed_size(queries, -2)?);
    let for_each_head = |part, flow| {
        let groups = projection(c, part, c.term(flow), 1)?;
        repeat(groups, rank - 2, heads / fixed_size(groups, -2)?)
    };
    let keys = for_each_head("key_dense", &key)?;
    let values = for_each_head("value_dense", &value)?;

    let attended = attended_axes(c, rank)?;
    let [query_axes, key_axes, score_axes] = labels(rank, &attended);
    let scaled = queries * (depth as f64).sqrt().recip();
    let scores = c.graph.einsum(&format!("{query_axes},{key_axes}->{score_axes}"), &[scaled, keys]);
    let score_rank = score_axes.len();
    let heads_axis = -2 * attended.len() as i32 - 1;
    let widen = |mask| Ok((Term::rank(mask)?..score_rank).fold(mask, |mask, _| mask.expand(heads_axis)));
    // Keras 3 has a fused path, which leaves out the clearing that its `Softmax` layer does.
    let is_fused = c.get_or("dropout", 0.0)? == 0.0 && !c.flag("return_attention_scores")? && rank == 4;
    let over_keys: Vec<usize> = (score_rank - attended.len()..score_rank).collect();
    let shares = shares(scores, &over_keys, mask.map(widen).transpose()?, !c.is_keras2() && !is_fused);

    let mut mixed = c.graph.einsum(&format!("{score_axes},{key_axes}->{query_axes}"), &[shares, values]);
    if c.flag("use_gate")? {
        mixed = mixed * projection(c, "gate_dense", c.term(&query), 1)?.logistic();
    }
    outputs(c, masked(projection(c, "output_dense", mixed, 2)?, output_mask), shares)
}

fn fixed_size(x: Term, axis: i32) -> OpResult<usize> {
    let size = x.shape()?[x.axis(axis)?].fixed().filter(|&size| size > 0);
    size.map(|size| size as usize).ok_or_else(|| op_error!("its heads are empty"))
}

/// Contracts the last `count` axes of `x` with the first of a part's kernel, and adds its bias.
fn projection<'f>(c: &Call<'f>, part: &str, x: Term<'f>, count: usize) -> OpResult<Term<'f>> {
    let kernel = c.weight_in(Some(part), "kernel").ok_or_else(|| op_error!("the file has no `{part}` for it"))?;
    let (rank, sizes) = (x.rank()?, kernel.sizes()?);
    ensure!(rank > count && sizes.len() > count, "its `{part}` does not fit its input");
    let matrix = kernel.merge(count..sizes.len()).merge(0..count);
    let bias = c.weight_in(Some(part), "bias").map(Term::flatten);
    let product = project(x.to_real().merge(rank - count..rank), matrix, bias)?;
    Ok(if sizes.len() == count + 1 {
        product
    } else {
        product.regroup(rank - count..rank - count + 1, &sizes[count..])
    })
}

/// The axes that attention spans, in projections that have `rank` axes.
fn attended_axes(c: &Call, rank: usize) -> OpResult<Vec<usize>> {
    let Some(named) = c.get::<Option<Vec<i32>>>("attention_axes")? else { return Ok((1..rank - 2).collect()) };
    let axes: Vec<usize> = named.into_iter().map(|axis| tensmith_ops::axis(axis, rank - 1)).collect::<OpResult<_>>()?;
    let are_distinct = (0..rank).filter(|axis| axes.contains(axis)).count() == axes.len();
    ensure!(!axes.is_empty() && are_distinct, "{}", c.unsupported("attention_axes"));
    Ok(axes)
}

/// The letters of the axes of the queries, the keys and the scores.
fn labels(rank: usize, attended: &[usize]) -> [String; 3] {
    let of_query = |axis: usize| char::from(b'a' + axis as u8);
    let of_key = |axis: usize| of_query(if attended.contains(&axis) { rank + axis } else { axis });
    let batch = (0..rank - 1).filter(|axis| !attended.contains(axis));
    let scores = batch.chain(attended.iter().copied()).map(of_query).chain(attended.iter().copied().map(of_key));
    [(0..rank).map(of_query).collect(), (0..rank).map(of_key).collect(), scores.collect()]
}

/// Which keys each query may attend to, if not all.
fn attention_mask<'f>(c: &Call<'f>, query: &Flow, value: &Flow, key: &Flow) -> OpResult<Option<Term<'f>>> {
    let mut query_mask = c.mask("query_mask", query)?;
    let key_masks = [c.mask("value_mask", value)?, c.mask("key_mask", key)?];
    if c.layer.class == "MultiHeadAttention" && !c.is_keras2() {
        // Here Keras 3 heeds only the mask on the query itself, and takes the masks off its inputs for good.
        query_mask = c.mask_on(query);
        [query, value, key].into_iter().for_each(|flow| flow.mask.set(None));
    }
    let mut masks: Vec<Term> = query_mask.map(|mask| mask.expand(-1)).into_iter().collect();
    masks.extend(key_masks.into_iter().flatten().map(|mask| mask.expand(-2)));
    let lags = || lags(c.term(query), c.term(value), 1);
    masks.extend(c.flag("use_causal_mask")?.then(|| lags().ge(0.0)));
    masks.extend(c.get::<Option<f64>>("sliding_window")?.map(|window| lags().abs().lt(window)));
    masks.extend(c.optional_tensor("attention_mask")?.map(|mask| mask.cast(DType::Bool)));
    Ok(masks.into_iter().reduce(|all, mask| all & mask))
}

/// From queries and keys to scores.
type Scoring = for<'f> fn(&Call<'f>, Term<'f>, Term<'f>) -> OpResult<Term<'f>>;

fn plain(c: &Call, score: Scoring) -> OpResult<Vec<Flow>> {
    c.ignore(&["dropout"]);
    let flows = c.flows(FIRST)?;
    let (query, value, key) = match &flows[..] {
        [query, value] => (query, value, value),
        [query, value, key] => (query, value, key),
        _ => return Err(op_error!("it takes two or three inputs")),
    };
    let [queries, values, keys] = [query, value, key].map(|flow| c.term(flow).to_real());
    let scores = score(c, queries, keys)?;

    let is_causal = c.flag("causal")? | c.flag("use_causal_mask")?;
    let value_mask = c.mask_at("mask", 1, value)?.map(|mask| mask.expand(-2));
    let mask = value_mask.into_iter().chain(is_causal.then(|| lags(queries, keys, -2).ge(0.0))).reduce(|a, b| a & b);
    let shares = shares(scores, &[scores.axis(-1)?], mask, !c.is_keras2());

    let (mixed, query_mask) = (shares.matmul(values), c.mask_at("mask", 0, query)?);
    outputs(c, masked(query_mask.map_or(mixed, |mask| mask.expand(-1).select(mixed, 0.0)), query_mask), shares)
}

fn scaled<'f>(c: &Call<'f>, x: Term<'f>) -> Term<'f> {
    c.ignore(&["use_scale"]);
    c.weight_in(None, "scale").map_or(x, |scale| x * scale)
}

fn multiplicative<'f>(c: &Call<'f>, queries: Term<'f>, keys: Term<'f>) -> OpResult<Term<'f>> {
    if c.choice("score_mode", &[("dot", true), ("concat", false)])? {
        return Ok(scaled(c, queries.matmul(keys.transposed())));
    }
    Ok(scaled(c, queries.expand(-2) + keys.expand(-3)).tanh().sum(-1) * c.weight("concat_score_weight")?)
}

fn additive<'f>(c: &Call<'f>, queries: Term<'f>, keys: Term<'f>) -> OpResult<Term<'f>> {
    c.choice("score_mode", &[("dot", ())])?;
    Ok(scaled(c, (queries.expand(-2) + keys.expand(-3)).tanh()).sum(-1))
}
