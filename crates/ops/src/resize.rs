//! Resizing of NHWC images.

use tensmith_ir::{Eval, Infer, OpResult, Tensor, TensorType, Value, ensure, op};

use crate::check;

op! {
    /// Resamples images to `size`, a height and a width.
    Resize, ResizeKind { Bilinear = "tfl.resize_bilinear", Nearest = "tfl.resize_nearest_neighbor" } {
        input: Value,
        size: Value,
        /// Whether the corner pixels' centres map onto each other.
        align_corners: bool = false,
        /// Whether a pixel is sampled at its centre, not at its top left corner.
        half_pixel_centers: bool = false,
    }
    infer: infer_resize,
    eval: eval_resize,
}

fn infer_resize(cx: &Infer, op: &Resize) -> OpResult<TensorType> {
    let ([batch, rows, columns, channels], [height, width]) = (cx.dims(op.input)?, check::sizes(cx, op.size)?);
    ensure!([rows, columns, height, width].iter().all(|size| size.fixed() != Some(0)), "an image is empty");
    Ok(check::numbers(cx, op.input)?.with_shape([batch, height, width, channels]))
}

impl Resize {
    /// For each of `to` new indices, the two of `from` old ones that it blends, and the second's share.
    ///
    /// The arithmetic is in `f32`, as in TensorFlow and LiteRT: wider numbers would pick other neighbours.
    pub fn sources(&self, from: usize, to: usize) -> Vec<(usize, usize, f32)> {
        let scale =
            if self.align_corners && to > 1 { (from - 1) as f32 / (to - 1) as f32 } else { from as f32 / to as f32 };
        let half = if self.half_pixel_centers { 0.5 } else { 0.0 };
        let inside = |at: f32| (at as usize).min(from - 1);
        let source = |index: usize| match ((index as f32 + half) * scale, self.kind) {
            (at, ResizeKind::Bilinear) => {
                (inside(at - half), inside((at - half).ceil()), at - half - (at - half).floor())
            }
            (at, ResizeKind::Nearest) if self.align_corners => (inside(at.round()), inside(at.round()), 0.0),
            (at, ResizeKind::Nearest) => (inside(at), inside(at), 0.0),
        };
        (0..to).map(source).collect()
    }
}

fn eval_resize(cx: &Eval, op: &Resize) -> OpResult<Tensor> {
    let (input, shape) = (cx.tensor(op.input), cx.result_shape());
    let &[batch, height, width, channels] = input.shape() else { unreachable!("the input is a batch of images") };
    let (rows, columns) = (op.sources(height, shape[1]), op.sources(width, shape[2]));
    let start = |image: usize, y: usize, x: usize| ((image * height + y) * width + x) * channels;
    let pixels = (0..batch).flat_map(|image| rows.iter().map(move |&row| (image, row)));
    let pixels = pixels.flat_map(|(image, row)| columns.iter().map(move |&column| (image, row, column)));
    if op.kind == ResizeKind::Nearest {
        return Ok(input.take(pixels.map(|(image, row, column)| start(image, row.0, column.0)), channels, &shape));
    }
    let (values, mut blended) = (input.to_reals(), Vec::new());
    let blend = |a: f64, b: f64, share: f32| a + (b - a) * f64::from(share);
    for (image, (top, bottom, down), (left, right, across)) in pixels {
        blended.extend((0..channels).map(|channel| {
            let row =
                |y| blend(values[start(image, y, left) + channel], values[start(image, y, right) + channel], across);
            blend(row(top), row(bottom), down)
        }));
    }
    Ok(Tensor::from_reals(input.dtype(), &shape, blended))
}
