//! Non-maximum suppression, as LiteRT defines it.

use tensmith_ir::{DType, Dim, Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op};

use crate::check;

op! {
    /// Picks up to `limit` boxes, best first, whose scores are above `least_score`. A box is dropped once its
    /// intersection over union with a picked one reaches `overlap`.
    ///
    /// It gives their indices, filled up with zeros to `limit`, and their number.
    Suppress, SuppressKind {
        Hard = "tfl.non_max_suppression_v4",
        /// A lesser overlap lowers a score by a Gaussian, if `sigma` is positive. The scores are the second result.
        Soft = "tfl.non_max_suppression_v5",
    } { boxes: Value, scores: Value, limit: Value, overlap: Value, least_score: Value, sigma: Option<Value> }
    infer: infer_suppress,
    eval: eval_suppress,
}

fn infer_suppress(cx: &Infer, op: &Suppress) -> OpResult<Vec<TensorType>> {
    let ([count], [limit]) = (cx.dims(op.scores)?, check::sizes(cx, op.limit)?);
    check::same_shape(&cx.shape(op.boxes)?, &[count, Dim::Fixed(4)].into())?;
    let settings: Vec<Value> = [op.overlap, op.least_score].into_iter().chain(op.sigma).collect();
    for &operand in settings.iter().chain(&[op.boxes, op.scores]) {
        ensure!(cx.dtype(operand)? == DType::F32, "it takes only float32");
    }
    settings.into_iter().try_for_each(|setting| check::single(cx, setting))?;
    let scores = (op.kind == SuppressKind::Soft).then(|| TensorType::new(DType::F32, [limit]));
    let picked = TensorType::new(DType::I32, Shape::scalar());
    Ok([TensorType::new(DType::I32, [limit])].into_iter().chain(scores).chain([picked]).collect())
}

/// A box that may yet be picked.
struct Candidate {
    index: usize,
    score: f32,
}

fn eval_suppress(cx: &Eval, op: &Suppress) -> OpResult<Vec<Tensor>> {
    let setting = |operand| cx.tensor(operand).values::<f32>()[0];
    let (overlap, least_score, sigma) = (setting(op.overlap), setting(op.least_score), op.sigma.map_or(0.0, setting));
    let (corners, limit) = (cx.tensor(op.boxes).values::<f32>(), cx.result_shape()[0]);
    let (boxes, scores) = (corners.as_chunks().0, cx.tensor(op.scores).values::<f32>());
    let candidates = scores.iter().enumerate().map(|(index, &score)| Candidate { index, score });
    let mut left: Vec<Candidate> = candidates.filter(|candidate| candidate.score > least_score).collect();
    let mut picked = Vec::new();
    while picked.len() < limit && !left.is_empty() {
        let best =
            left.remove((0..left.len()).fold(0, |best, at| if left[at].score > left[best].score { at } else { best }));
        left.retain_mut(|other| {
            let shared = intersection_over_union(boxes[best.index], boxes[other.index]);
            if sigma > 0.0 {
                other.score *= libm::expf(-0.5 / sigma * shared * shared);
            }
            shared < overlap && other.score > least_score
        });
        picked.push(best);
    }
    let count = Tensor::scalar(picked.len() as i32);
    picked.resize_with(limit, || Candidate { index: 0, score: 0.0 });
    let indices = Tensor::vector(picked.iter().map(|pick| pick.index as i32));
    let scores = (op.kind == SuppressKind::Soft).then(|| Tensor::vector(picked.iter().map(|pick| pick.score)));
    Ok([indices].into_iter().chain(scores).chain([count]).collect())
}

/// A box is any two opposite corners. One without area overlaps nothing.
pub(crate) fn intersection_over_union(a: [f32; 4], b: [f32; 4]) -> f32 {
    let span = |of: [f32; 4], axis: usize| (of[axis].min(of[axis + 2]), of[axis].max(of[axis + 2]));
    let area = |of: [f32; 4]| (of[2] - of[0]).abs() * (of[3] - of[1]).abs();
    let common = |axis| (span(a, axis).1.min(span(b, axis).1) - span(a, axis).0.max(span(b, axis).0)).max(0.0);
    let shared = common(0) * common(1);
    if area(a) <= 0.0 || area(b) <= 0.0 { 0.0 } else { shared / (area(a) + area(b) - shared) }
}
