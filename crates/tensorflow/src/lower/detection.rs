//! Non-maximum suppression.
//!
//! LiteRT drops a box whose overlap reaches the threshold, and picks any of those with equal scores. TensorFlow drops
//! one whose overlap exceeds it, and picks the first. So the threshold is nudged, and ranks stand in for scores.

use tensmith_ir::OpResult;
use tensmith_ops::{Suppress, SuppressKind, Term};

use super::call::{Call, unrolled_size};
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "NonMaxSuppression" | "NonMaxSuppressionV2" | "NonMaxSuppressionV3" | "NonMaxSuppressionV4" => |n| n.formulas(hard),
    "NonMaxSuppressionV5" => |n| n.formulas(soft),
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

/// The indices of the picked boxes, filled up with zeros to the limit, and their number.
fn pick<'f>(boxes: Term<'f>, scores: Term<'f>, limits: Limits<'f>) -> OpResult<(Term<'f>, Term<'f>)> {
    let (graph, count) = (boxes.graph, scores.size(0));
    let (sorted, order) = scores.top(count)?;
    let found = graph.emit_all(Suppress {
        kind: SuppressKind::Hard,
        boxes: boxes.take(0, order).value,
        scores: sorted.gt(limits.score).select((count - count.iota()).to_real(), 0.0).value,
        limit: limits.count.value,
        overlap: just_above(limits.overlap).value,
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

fn soft(call: Call) -> OpResult<Vec<Term>> {
    let [boxes, scores, count, overlap, score, sigma] = call.inputs()?;
    if sigma.known() == sigma.zero().known() {
        let (indices, found) = pick(boxes, scores, Limits { count, overlap, score })?;
        return trimmed(call, &[indices, scores_of(scores, indices, found, 0.0)], found);
    }
    let found = call.graph.emit_all(Suppress {
        kind: SuppressKind::Soft,
        boxes: boxes.value,
        scores: scores.value,
        limit: count.value,
        // Where scores are lowered, no overlap is too much.
        overlap: sigma.gt(0.0).select(2.0, just_above(overlap)).value,
        least_score: score.value,
        sigma: Some(sigma.value),
    })?;
    trimmed(call, &found[..2], found[2])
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
