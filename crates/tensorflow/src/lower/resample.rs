//! Resizing, cropping and warping images.

use tensmith_ir::{DType, OpResult, ensure, op_error};
use tensmith_ops::{Resampling, Resize, ResizeKind, Term};

use super::call::Call;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "ResizeBilinear" => |n| n.formula(|call| resize(call, ResizeKind::Bilinear)),
    "ResizeNearestNeighbor" => |n| n.formula(|call| resize(call, ResizeKind::Nearest)),
    "ResizeBicubic" => |n| n.formula(|call| axis_by_axis(call, bicubic)),
    "ResizeArea" => |n| n.formula(|call| axis_by_axis(call, area)),
    "ScaleAndTranslate" => |n| n.formula(|call| axis_by_axis(call, scale_and_translate)),
    "CropAndResize" => |n| n.formula(crop_and_resize),
    "ImageProjectiveTransformV2" | "ImageProjectiveTransformV3" => |n| n.formula(project),
};

fn resize(call: Call, kind: ResizeKind) -> OpResult<Term> {
    let [images, size] = call.inputs()?;
    let input = if kind == ResizeKind::Bilinear { images.to_real() } else { images }.value;
    let (align_corners, half_pixel_centers) = (call.flag("align_corners")?, call.flag("half_pixel_centers")?);
    Ok(call.graph.emit(Resize { kind, input, size: size.value, align_corners, half_pixel_centers }))
}

/// Resamples one axis of images to a new size.
type Resampler<'f> = fn(Call<'f>, Term<'f>, usize, Term<'f>) -> OpResult<Term<'f>>;

fn axis_by_axis<'f>(call: Call<'f>, resample: Resampler<'f>) -> OpResult<Term<'f>> {
    let [images, size] = call.leading()?;
    ensure!(images.rank()? == 4, "its input is not a batch of images");
    [1, 2]
        .into_iter()
        .try_fold(images.to_real(), |images, axis| resample(call, images, axis, size.at(0, axis as f64 - 1.0)))
}

/// How many old pixels a new one spans.
fn scale<'f>(call: Call, old: Term<'f>, new: Term<'f>) -> OpResult<Term<'f>> {
    let (old, new) = (old.to_real(), new.to_real());
    Ok(if call.flag("align_corners")? { new.gt(1.0).select((old - 1.0) / (new - 1.0), old / new) } else { old / new })
}

fn bicubic<'f>(call: Call<'f>, images: Term<'f>, axis: usize, new: Term<'f>) -> OpResult<Term<'f>> {
    let span = scale(call, images.size(axis), new)?;
    Ok(Resampling { images, axis, new, span }.bicubic(call.flag("half_pixel_centers")?))
}

fn area<'f>(call: Call<'f>, images: Term<'f>, axis: usize, new: Term<'f>) -> OpResult<Term<'f>> {
    Ok(Resampling { images, axis, new, span: scale(call, images.size(axis), new)? }.area())
}

fn scale_and_translate<'f>(call: Call<'f>, images: Term<'f>, axis: usize, new: Term<'f>) -> OpResult<Term<'f>> {
    let [_, _, scales, shifts] = call.inputs()?;
    let [scale, shift] = [scales, shifts].map(|pair| pair.at(0, axis as f64 - 1.0));
    let kernel = call.text_or("kernel_type", "lanczos3")?.to_lowercase();
    Resampling { images, axis, new, span: 1.0 / scale }.filtered(&kernel, shift, call.attr_or("antialias", true)?)
}

fn is_within<'f>(at: Term<'f>, size: Term<'f>) -> Term<'f> {
    at.ge(0.0) & at.le(size.to_real() - 1.0)
}

/// The pixels of each `image` at real coordinates, all of which broadcast. Past the edge, pixels are `fill`.
fn sample<'f>(images: Term<'f>, [image, y, x]: [Term<'f>; 3], method: &str, fill: Term<'f>) -> OpResult<Term<'f>> {
    let ([_, height, width, _], pixels) = (images.dims()?, images.merge(0..3));
    let read = |y: Term<'f>, x: Term<'f>| {
        let [row, column] = [(y, height), (x, width)].map(|(at, size)| is_within(at, size).select(at, 0.0).to_index());
        let found = pixels.take(0, (image * height + row) * width + column);
        (is_within(y, height) & is_within(x, width)).expand(-1).select(found, fill)
    };
    let blend = |at: Term<'f>, read: &dyn Fn(Term<'f>) -> Term<'f>| {
        let (first, second) = (read(at.floor()), read(at.ceil()));
        first + (second - first) * (at - at.floor()).expand(-1)
    };
    let nearest = |at: Term<'f>| (at.abs() + 0.5).floor() * at.sign();
    match method.to_lowercase().as_str() {
        "nearest" => Ok(read(nearest(y), nearest(x))),
        "bilinear" => Ok(blend(y, &|y| blend(x, &|x| read(y, x)))),
        _ => Err(op_error!("the method {method} is not supported")),
    }
}

fn crop_and_resize(call: Call) -> OpResult<Term> {
    let [images, boxes, image, size] = call.inputs()?;
    let [y, x] = [0, 1].map(|axis: i32| {
        let (first, last) = (boxes.slice(1, f64::from(axis), 1.0), boxes.slice(1, f64::from(axis + 2), 1.0));
        let (count, extent) = (size.at(0, f64::from(axis)), images.size(axis + 1).to_real() - 1.0);
        let spread = first * extent + count.iota().to_real() * ((last - first) * extent / (count.to_real() - 1.0));
        count.gt(1.0).select(spread, (first + last) * 0.5 * extent).expand(2 - axis)
    });
    let fill = call.graph.real(call.real_or("extrapolation_value", 0.0)?);
    let method = call.text_or("method", "bilinear")?;
    let sampled = sample(images.to_real(), [image.before_ones(2), y, x], &method, fill.zero())?;
    Ok((is_within(y, images.size(1)) & is_within(x, images.size(2))).expand(-1).select(sampled, fill))
}

fn project(call: Call) -> OpResult<Term> {
    let [images, transforms, size] = call.leading()?;
    ensure!(images.dtype()? != DType::F64, "it is not supported for float64; cast to float32 first");
    let fill = call.operand(3).unwrap_or_else(|| call.graph.real(0.0));
    let (y, x) = (size.at(0, 0.0).iota().to_real().expand(1), size.at(0, 1.0).iota().to_real());
    let entry = |index: f64| transforms.at(1, index).before_ones(2);
    let depth = entry(6.0) * x + entry(7.0) * y + 1.0;
    let mode = call.text_or("fill_mode", "CONSTANT")?;
    let source = |first: f64, axis: usize| {
        let at = (entry(first) * x + entry(first + 1.0) * y + entry(first + 2.0)) / depth;
        folded(at, images.size(axis).to_real(), &mode)
    };
    let coordinates = [images.size(0).iota().before_ones(2), source(3.0, 1)?, source(0.0, 2)?];
    let sampled = sample(images.to_real(), coordinates, &call.text_or("interpolation", "")?, fill)?;
    Ok(depth.eq(0.0).expand(-1).select(fill, sampled).cast_like(images))
}

/// A coordinate, brought onto an axis of size `len` as `mode` says.
fn folded<'f>(at: Term<'f>, len: Term<'f>, mode: &str) -> OpResult<Term<'f>> {
    let last = len - 1.0;
    let folded = match mode {
        "CONSTANT" => return Ok(at),
        "NEAREST" => at,
        "REFLECT" => {
            let wrapped = at.floor_mod(len * 2.0);
            wrapped.min(len + last - wrapped)
        }
        // TensorFlow counts turns of one pixel less than it then moves by.
        "WRAP" => {
            let turns = (at.abs() / last.max(1.0)).floor();
            at.lt(0.0).select(at + len * (turns + 1.0), at.gt(last).select(at - len * turns, at))
        }
        _ => return Err(op_error!("the fill mode {mode} is not supported")),
    };
    Ok(folded.clamp(0.0, last))
}
