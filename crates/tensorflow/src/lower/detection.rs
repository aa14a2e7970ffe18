//! Non-maximum suppression.
//!
//! LiteRT drops a box whose overlap reaches the threshold, and picks any of those with equal scores. TensorFlow drops
//! one whose overlap exceeds it, and picks the first. So the threshold is nudged, and ranks stand in for scores.

use tensmith_ir::OpResult;
use tensmith_ops::{ReduceKind, Suppress, SuppressKind, Term};

use super::call::{Call, unrolled_size};
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "NonMaxSuppression" | "NonMaxSuppressionV2" | "NonMaxSuppressionV3" | "NonMaxSuppressionV4" => |n| n.formulas(hard),
    "NonMaxSuppressionV5" => |n| n.formulas(soft),
    "NonMaxSuppressionWithOverlaps" => |n| n.formula(with_overlaps),
    "CombinedNonMaxSuppression" => |n| n.formulas(combined),
};

/// The most images, and the most classes, that are suppressed one by one.
const MAX_UNROLLED: usize = 2048;

/// What decides which boxes are picked.
#[derive(Clone, Copy)]
struct Limits<'f> {
    count: Term<'f>,
    overlap: Term<'f>,
    score: Term<'f>,
}

fn just_above(threshold: Term) -> Term {
    threshold * (1.0 + f64::from(f32::EPSILON)) + f64::from(f32::MIN_POSITIVE)
}

/// LiteRT picks a box again unless it suppresses itself. So those that suppress nothing, having no area or because the
/// threshold is 1, make way for squares that lie apart from all others.
fn set_apart<'f>(boxes: Term<'f>, overlap: Term<'f>) -> Term<'f> {
    let area = (boxes.slice(1, 2.0, 2.0) - boxes.slice(1, 0.0, 2.0)).reduce(ReduceKind::Product, [1], true).abs();
    let side = boxes.abs().flatten().pad(0, 1.0, 0.0, 1.0).greatest(0);
    let squares = ((boxes.positions(0).to_real() + 1.0) * 2.0 + boxes.graph.reals([0.0, 0.0, 1.0, 1.0])) * side;
    (area.gt(0.0) & overlap.lt(1.0)).select(boxes, squares)
}

/// The indices of the picked boxes, filled up with zeros to the limit, and their number.
fn pick<'f>(boxes: Term<'f>, scores: Term<'f>, limits: Limits<'f>) -> OpResult<(Term<'f>, Term<'f>)> {
    let (graph, count) = (boxes.graph, scores.size(0));
    let (sorted, order) = scores.top(count)?;
    let found = graph.emit_all(Suppress {
        kind: SuppressKind::Hard,
        boxes: set_apart(boxes.take(0, order), limits.overlap).value,
        scores: sorted.gt(limits.score).select((count - count.iota()).to_real(), 0.0).value,
        limit: limits.count.value,
        overlap: just_above(limits.overlap).min(1.0).value,
        least_score: graph.real(0.0).value,
        sigma: None,
    })?;
    let places = limits.count.iota().lt(found[1]).select(found[0] + 1.0, 0.0);
    Ok((order.pad(0, 1.0, 0.0, 0.0).take(0, places), found[1]))
}

/// The lists and then their length. Unless the op is to pad them, they are cut to that.
fn trimmed<'f>(call: Call, lists: &[Term<'f>], count: Term<'f>) -> OpResult<Vec<Term<'f>>> {
    let is_padded = call.flag("pad_to_max_output_size")?;
    Ok(lists.iter().map(|&list| if is_padded { list } else { list.slice(0, 0.0, count) }).chain([count]).collect())
}

fn hard(call: Call) -> OpResult<Vec<Term>> {
    let [boxes, scores, count] = call.leading()?;
    let overlap = call.operand(3).unwrap_or(call.graph.real(call.real_or("iou_threshold", 0.5)?));
    let score = call.operand(4).unwrap_or(call.graph.real(f32::MIN.into()));
    let (indices, count) = pick(boxes, scores, Limits { count, overlap, score })?;
    trimmed(call, &[indices], count)
}

fn soft<'f>(call: Call<'f>) -> OpResult<Vec<Term<'f>>> {
    let [boxes, scores, count, overlap, score, sigma] = call.inputs()?;
    if sigma.known() == sigma.zero().known() {
        let (indices, found) = pick(boxes, scores, Limits { count, overlap, score })?;
        return trimmed(call, &[indices, scores_of(scores, indices, found, 0.0)], found);
    }
    let [top, left, bottom, right] = [(0.0, 2.0), (1.0, 3.0), (2.0, 0.0), (3.0, 1.0)].map(|(own, opposite)| {
        let (a, b) = (boxes.at(1, own), boxes.at(1, opposite));
        if own < opposite { a.min(b) } else { a.max(b) }
    });
    let area = (bottom - top) * (right - left);
    let weights = |picked: Term<'f>| {
        let common = |low: Term<'f>, high: Term<'f>| (high.min(high.at(0, picked)) - low.max(low.at(0, picked))).relu();
        let shared = common(top, bottom) * common(left, right);
        let ratio = shared.gt(0.0).select(shared / (area + area.at(0, picked) - shared), 0.0);
        sigma.gt(0.0).select((ratio.square() * (-0.5 / sigma)).exp(), ratio.le(overlap).to_real())
    };
    let [indices, scores, found] = pick_in_turn(scores, count, score, weights)?;
    trimmed(call, &[indices, scores], found)
}

fn with_overlaps(call: Call) -> OpResult<Term> {
    let [overlaps, scores, count, threshold, score] = call.inputs()?;
    let [indices, _, found] =
        pick_in_turn(scores, count, score, |picked| overlaps.at(1, picked).le(threshold).to_real())?;
    Ok(indices.slice(0, 0.0, found))
}

/// A loop that picks the best box, and multiplies the others' scores by the `weights` for it, of which zero drops one.
/// It gives the indices and the scores, filled up with zeros to `limit`, and their number.
///
/// LiteRT's own kernel cannot do this: it either drops a box's duplicates, or picks the box again.
fn pick_in_turn<'f>(
    scores: Term<'f>,
    limit: Term<'f>,
    least: Term<'f>,
    weights: impl Fn(Term<'f>) -> Term<'f>,
) -> OpResult<[Term<'f>; 3]> {
    let (graph, slots) = (scores.graph, limit.iota());
    let start = [scores, slots * 0.0, slots.to_real() * 0.0, graph.int(0)];
    let goes_on = |[left, _, _, found]: [Term<'f>; 4]| found.lt(limit) & left.gt(least).to_index().sum(0).gt(0.0);
    let [_, indices, scores, found] = graph.repeat(start, goes_on, |[left, indices, scores, found]| {
        let (best, is_next) = (left.arg_max(0), slots.eq(found));
        let weights = weights(best);
        let stays = left.positions(0).ne(best) & weights.gt(0.0) & left.gt(least);
        let scores = is_next.select(left.at(0, best), scores);
        [stays.select(left * weights, f64::NEG_INFINITY), is_next.select(best, indices), scores, found + 1.0]
    })?;
    Ok([indices, scores, found])
}

/// The scores of the first `count` of `indices`, and `fill` for the rest.
fn scores_of<'f>(scores: Term<'f>, indices: Term<'f>, count: Term<'f>, fill: f64) -> Term<'f> {
    scores.pad(0, 1.0, 0.0, fill).take(0, indices.positions(0).lt(count).select(indices + 1.0, 0.0))
}

fn combined(call: Call) -> OpResult<Vec<Term>> {
    let [boxes, scores, per_class, total, overlap, score] = call.inputs()?;
    let (graph, batch) = (call.graph, unrolled_size(scores, 0, "batch size", MAX_UNROLLED)?);
    let classes = unrolled_size(scores, 2, "number of classes", MAX_UNROLLED / batch)?;
    let limits = Limits { count: per_class.min(scores.size(1)), overlap, score };
    let total = if call.flag("pad_per_class")? { total.min(per_class * classes as f64) } else { total };
    let boxes = if call.attr_or("clip_boxes", true)? { [boxes, boxes.clamp(0.0, 1.0)] } else { [boxes; 2] };
    let mut results: [Vec<Term>; 4] = Default::default();
    for image in 0..batch {
        let ([boxes, clipped], scores) = (boxes.map(|boxes| boxes.at(0, image as f64)), scores.at(0, image as f64));
        let (mut sources, mut picked_scores) = (Vec::new(), Vec::new());
        for class in 0..classes {
            // The classes may share their boxes.
            let (own, scores) = ((boxes.size(1) - 1.0).min(class as f64), scores.at(1, class as f64));
            let (indices, count) = pick(boxes.at(1, own), scores, limits)?;
            sources.push(indices * boxes.size(1) + own);
            picked_scores.push(scores_of(scores, indices, count, f64::NEG_INFINITY));
        }
        let (best, places) = graph.concat(&picked_scores, 0).pad(0, 0.0, total, f64::NEG_INFINITY).top(total)?;
        let is_found = best.gt(f64::NEG_INFINITY);
        let places = is_found.select(places, 0.0);
        let corners = clipped.merge(0..2).take(0, graph.concat(&sources, 0).take(0, places));
        results[0].push(is_found.expand(1).select(corners, 0.0));
        results[1].push(is_found.select(best, 0.0));
        results[2].push((places / limits.count).to_real());
        results[3].push(is_found.to_index().sum(0));
    }
    Ok(results.iter().map(|images| graph.stack(images, 0)).collect())
}
