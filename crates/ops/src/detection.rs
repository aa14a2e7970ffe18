//! The last step of an SSD detector, which every LiteRT has as a custom op.

use tensmith_ir::{DType, Dim, Eval, Infer, OpResult, Tensor, TensorType, Value, ensure, op};

use crate::check;
use crate::suppress::intersection_over_union;

op! {
    /// Decodes one image's boxes against their anchors, and suppresses overlaps.
    ///
    /// It gives the corners, classes and scores of the detections, filled up with zeros, and their number.
    Detect = "tfl.detection_postprocess" {
        /// `[1, anchors, 4]`: the offsets of y and x, and the logarithms of height and width.
        boxes: Value,
        /// `[1, anchors, classes]`, perhaps with the background first.
        scores: Value,
        /// `[anchors, 4]`: y, x, height and width.
        anchors: Value,
        max_detections: i32,
        max_classes_per_detection: i32,
        detections_per_class: i32 = 100,
        /// Whether each class is suppressed on its own, rather than each box by its best class.
        use_regular_nms: bool = false,
        nms_score_threshold: f32,
        nms_iou_threshold: f32,
        num_classes: i32,
        y_scale: f32,
        x_scale: f32,
        h_scale: f32,
        w_scale: f32,
    }
    infer: infer_detect,
    eval: eval_detect,
}

impl Detect {
    /// Its name as a custom op, and as a TensorFlow op or composite.
    pub const CODE: &str = "TFLite_Detection_PostProcess";
}

fn infer_detect(cx: &Infer, op: &Detect) -> OpResult<Vec<TensorType>> {
    let ([images, count, corners], [_, _, columns]) = (cx.dims(op.boxes)?, cx.dims(op.scores)?);
    check::unify("the number of images, which must be 1", images, Dim::Fixed(1))?;
    check::same_shape(&check::reals(cx, op.scores)?.shape, &[images, count, columns].into())?;
    check::same_shape(&check::reals(cx, op.anchors)?.shape, &[count, Dim::Fixed(4)].into())?;
    check::reals(cx, op.boxes)?;
    let has_classes = columns.fixed().is_none_or(|columns| (0..=1).contains(&(columns - i64::from(op.num_classes))));
    ensure!(has_classes && op.num_classes > 0, "its scores have {columns} columns for {} classes", op.num_classes);
    ensure!(corners.fixed().is_none_or(|corners| corners >= 4), "a box needs four numbers");
    let limits = [op.max_detections, op.max_classes_per_detection, op.detections_per_class];
    ensure!(limits.iter().all(|limit| (1..1 << 15).contains(limit)), "its limits must be from 1 to 32767");
    let (one, rows) = (Dim::Fixed(1), Dim::Fixed((op.max_detections * op.max_classes_per_detection).into()));
    let shapes: [&[Dim]; 4] = [&[one, rows, Dim::Fixed(4)], &[one, rows], &[one, rows], &[one]];
    Ok(shapes.map(|shape| TensorType::new(DType::F32, shape)).into())
}

#[derive(Clone, Copy)]
struct Detection {
    anchor: usize,
    class: usize,
    score: f32,
}

fn eval_detect(cx: &Eval, op: &Detect) -> OpResult<Vec<Tensor>> {
    let boxes = decode(op, cx.tensor(op.boxes), &cx.tensor(op.anchors).to_reals());
    let (scores, columns) = (cx.tensor(op.scores).to_reals(), cx.tensor(op.scores).shape()[2]);
    // The classes are the last columns, so that any background is passed over.
    let first_class = columns - op.num_classes as usize;
    let scored = |anchor: usize, class: usize| Detection {
        anchor,
        class,
        score: scores[anchor * columns + first_class + class] as f32,
    };
    let (mut rows, count) =
        if op.use_regular_nms { class_by_class(op, &boxes, scored) } else { by_best_class(op, &boxes, scored) };
    let len = (op.max_detections * op.max_classes_per_detection) as usize;
    rows.resize(len, None);
    let column = |field: fn(Detection) -> f32| {
        Tensor::from_vec(&[1, len], rows.iter().map(|row| row.map_or(0.0, field)).collect())
    };
    let corners = rows.iter().flat_map(|row| row.map_or([0.0; 4], |found| boxes[found.anchor])).collect();
    Ok(vec![
        Tensor::from_vec(&[1, len, 4], corners),
        column(|found| found.class as f32),
        column(|found| found.score),
        Tensor::vector([count as f32]),
    ])
}

/// The first rows of the results, of which some may be blank, and the number of detections.
type Rows = (Vec<Option<Detection>>, usize);

/// The best of what is left when each class is suppressed on its own.
fn class_by_class(op: &Detect, boxes: &[[f32; 4]], scored: impl Fn(usize, usize) -> Detection) -> Rows {
    let of_class = |class| (0..boxes.len()).map(|anchor| scored(anchor, class)).collect();
    let left =
        (0..op.num_classes as usize).flat_map(|class| suppress(op, boxes, of_class(class), op.detections_per_class));
    let mut best = best_first(left.collect());
    best.truncate(op.max_detections as usize);
    (best.iter().copied().map(Some).collect(), best.len())
}

/// Suppresses each box by its best class, and gives each that is left the same number of rows for its best ones.
fn by_best_class(op: &Detect, boxes: &[[f32; 4]], scored: impl Fn(usize, usize) -> Detection) -> Rows {
    let ranked = |anchor| best_first((0..op.num_classes as usize).map(|class| scored(anchor, class)).collect());
    let picked = suppress(op, boxes, (0..boxes.len()).map(|anchor| ranked(anchor)[0]).collect(), op.max_detections);
    let rows = |pick: &Detection| {
        let classes = ranked(pick.anchor).into_iter().map(Some);
        classes.chain(std::iter::repeat(None)).take(op.max_classes_per_detection as usize)
    };
    (picked.iter().flat_map(rows).collect(), picked.len())
}

/// Each anchor's box as its top, left, bottom and right.
fn decode(op: &Detect, boxes: &Tensor, anchors: &[f64]) -> Vec<[f32; 4]> {
    let scales = [op.y_scale, op.x_scale, op.h_scale, op.w_scale].map(f64::from);
    let corners = |(code, anchor): (&[f64], &[f64])| {
        let centre = |axis: usize| (code[axis] / scales[axis] * anchor[axis + 2] + anchor[axis]) as f32;
        let half = |axis: usize| (0.5 * libm::exp(code[axis + 2] / scales[axis + 2]) * anchor[axis + 2]) as f32;
        [centre(0) - half(0), centre(1) - half(1), centre(0) + half(0), centre(1) + half(1)]
    };
    boxes.to_reals().chunks(boxes.shape()[2]).zip(anchors.chunks(4)).map(corners).collect()
}

fn best_first(mut detections: Vec<Detection>) -> Vec<Detection> {
    detections.sort_by(|a, b| b.score.total_cmp(&a.score));
    detections
}

fn suppress(op: &Detect, boxes: &[[f32; 4]], mut candidates: Vec<Detection>, limit: i32) -> Vec<Detection> {
    candidates.retain(|candidate| candidate.score >= op.nms_score_threshold);
    let mut picked: Vec<Detection> = Vec::new();
    for candidate in best_first(candidates) {
        let overlaps = |other: &Detection| {
            intersection_over_union(boxes[other.anchor], boxes[candidate.anchor]) > op.nms_iou_threshold
        };
        if picked.len() < limit as usize && !picked.iter().any(overlaps) {
            picked.push(candidate);
        }
    }
    picked
}
