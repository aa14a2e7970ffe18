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

/// An anchor, a class and its score.
type Detection = (usize, usize, f32);

fn eval_detect(cx: &Eval, op: &Detect) -> OpResult<Vec<Tensor>> {
    let boxes = decode(op, cx.tensor(op.boxes), &cx.tensor(op.anchors).to_reals());
    let (scores, classes) = (cx.tensor(op.scores).to_reals(), op.num_classes as usize);
    let columns = cx.tensor(op.scores).shape()[2];
    let scored = |anchor: usize, class: usize| (anchor, class, scores[(anchor + 1) * columns - classes + class] as f32);
    let rows = (op.max_detections * op.max_classes_per_detection) as usize;
    let (found, count) = if op.use_regular_nms {
        let of_class = |class| (0..boxes.len()).map(|anchor| scored(anchor, class)).collect();
        let all = (0..classes).flat_map(|class| suppress(op, &boxes, of_class(class), op.detections_per_class));
        let best: Vec<_> = best_first(all.collect()).into_iter().take(op.max_detections as usize).map(Some).collect();
        (best.clone(), best.len())
    } else {
        let ranked = |anchor| best_first((0..classes).map(|class| scored(anchor, class)).collect());
        let picked =
            suppress(op, &boxes, (0..boxes.len()).map(|anchor| ranked(anchor)[0]).collect(), op.max_detections);
        let each = |&(anchor, ..): &Detection| ranked(anchor).into_iter().map(Some).chain(std::iter::repeat(None));
        (picked.iter().flat_map(|pick| each(pick).take(op.max_classes_per_detection as usize)).collect(), picked.len())
    };
    let found = || found.iter().copied().chain(std::iter::repeat(None)).take(rows);
    let column =
        |field: fn(Detection) -> f32| Tensor::from_vec(&[1, rows], found().map(|row| row.map_or(0.0, field)).collect());
    let corners = found().flat_map(|row| row.map_or([0.0; 4], |(anchor, ..)| boxes[anchor])).collect();
    Ok(vec![
        Tensor::from_vec(&[1, rows, 4], corners),
        column(|row| row.1 as f32),
        column(|row| row.2),
        Tensor::vector([count as f32]),
    ])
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
    detections.sort_by(|a, b| b.2.total_cmp(&a.2));
    detections
}

fn suppress(op: &Detect, boxes: &[[f32; 4]], mut candidates: Vec<Detection>, limit: i32) -> Vec<Detection> {
    candidates.retain(|&(.., score)| score >= op.nms_score_threshold);
    let mut picked: Vec<Detection> = Vec::new();
    for candidate in best_first(candidates) {
        let overlaps =
            |other: &Detection| intersection_over_union(boxes[other.0], boxes[candidate.0]) > op.nms_iou_threshold;
        if picked.len() < limit as usize && !picked.iter().any(overlaps) {
            picked.push(candidate);
        }
    }
    picked
}
