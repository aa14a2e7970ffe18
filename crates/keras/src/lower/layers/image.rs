//! Layers that bring images to a size.

use smol_str::SmolStr;
use tensmith_ir::{OpResult, ensure};
use tensmith_ops::{Resampling, Resize, ResizeKind, Term};

use super::spatial::Space;
use crate::lower::call::Call;
use crate::lower::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Resizing" | "ops.Resize" | "tf.image.resize" => |c| to_size(c, resizing),
    "CenterCrop" => |c| to_size(c, centre_crop),
    "RandomCrop" => random_crop,
};

/// A height and a width.
type Size<'f> = [Term<'f>; 2];

/// Resamples a batch of images that have their channels last, by a method of `tf.image.resize`.
pub fn interpolate<'f>(images: Term<'f>, size: Size<'f>, method: &str, antialias: bool) -> OpResult<Term<'f>> {
    let along = |images: Term<'f>, (axis, new): (usize, Term<'f>)| {
        let span = images.size(axis).to_real() / new.to_real();
        let resampling = Resampling { images, axis, new, span };
        match method {
            "area" => Ok(resampling.area()),
            "bicubic" if !antialias => Ok(resampling.bicubic(true)),
            "bicubic" => resampling.filtered("keyscubic", span.zero(), antialias),
            "bilinear" => resampling.filtered("triangle", span.zero(), antialias),
            kernel => resampling.filtered(kernel, span.zero(), antialias),
        }
    };
    match method {
        "nearest" => Ok(resize(images, ResizeKind::Nearest, size)),
        "bilinear" if !antialias => Ok(resize(images, ResizeKind::Bilinear, size)),
        _ => (1..).zip(size).try_fold(images.to_real(), along),
    }
}

fn resize<'f>(images: Term<'f>, kind: ResizeKind, size: Size<'f>) -> Term<'f> {
    let input = if kind == ResizeKind::Bilinear { images.to_real() } else { images }.value;
    let size = images.graph.vector(&size).value;
    images.graph.emit(Resize { kind, input, size, align_corners: false, half_pixel_centers: true })
}

/// Gives `change` a batch of images with their channels last, and the size that the layer asks for.
fn to_size<'f>(c: &Call<'f>, change: fn(&Call<'f>, Term<'f>, Size<'f>) -> OpResult<Term<'f>>) -> OpResult<Term<'f>> {
    let x = if c.layer.is_function() { c.input()? } else { c.real_input()? };
    let is_batch = x.rank()? == 4;
    ensure!(is_batch || x.rank()? == 3, "its input is not an image, or a batch of them");
    let size = match c.optional_tensor("size")? {
        Some(size) => size.entries()?.try_into().map_err(|_| c.unsupported("size"))?,
        None => [c.graph.int(c.get("height")?), c.graph.int(c.get("width")?)],
    };
    let space = Space::of(c, 4)?;
    let changed = space.leave(change(c, space.enter(if is_batch { x } else { x.expand(0) }), size)?);
    Ok(if is_batch { changed } else { changed.squeeze(0) })
}

fn resizing<'f>(c: &Call<'f>, mut images: Term<'f>, size: Size<'f>) -> OpResult<Term<'f>> {
    c.require("preserve_aspect_ratio", false)?;
    c.choice("fill_mode", &[("constant", ())])?;
    let (pads, fill) = (c.flag("pad_to_aspect_ratio")?, c.get_or("fill_value", 0.0)?);
    if c.flag("crop_to_aspect_ratio")? {
        images = crop_to_aspect(images, size);
    } else if pads {
        for (axis, wanted) in (1..3usize).zip(in_aspect(images, size)) {
            let margin = (wanted - images.size(axis)).max(0.0).floor_div(2.0);
            images = images.pad(axis, margin, margin, fill);
        }
    }
    let method = c.get_or("interpolation|method", SmolStr::from("bilinear"))?;
    interpolate(images, size, &method, c.flag("antialias")?)
}

/// The height that goes with the images' width in the aspect of `size`, and the width that goes with their height.
fn in_aspect<'f>(images: Term<'f>, [height, width]: Size<'f>) -> Size<'f> {
    [(images.size(2) * height).floor_div(width), (images.size(1) * width).floor_div(height)]
}

fn crop_to_aspect<'f>(images: Term<'f>, size: Size<'f>) -> Term<'f> {
    let [height, width] = in_aspect(images, size);
    middle(images, [height.clamp(1.0, images.size(1)), width.clamp(1.0, images.size(2))])
}

fn middle<'f>(images: Term<'f>, [height, width]: Size<'f>) -> Term<'f> {
    let (first, all) = (images.graph.int(0), images.graph.int(-1));
    let (top, left) = ((images.size(1) - height).floor_div(2.0), (images.size(2) - width).floor_div(2.0));
    images.crop(&[first, top, left, first], &[all, height, width, all])
}

/// Images that are too small are cropped to the aspect and enlarged.
fn centre_crop<'f>(_: &Call<'f>, images: Term<'f>, size: Size<'f>) -> OpResult<Term<'f>> {
    let fits = images.size(1).ge(size[0]) & images.size(2).ge(size[1]);
    if fits.known_bool() == Some(true) {
        return Ok(middle(images, size));
    }
    // Resizing to the same size changes nothing, so one form serves where only the run can tell.
    let [height, width] = in_aspect(images, size);
    let height = fits.select(size[0], height.clamp(1.0, images.size(1)));
    let width = fits.select(size[1], width.clamp(1.0, images.size(2)));
    Ok(resize(middle(images, [height, width]), ResizeKind::Bilinear, size))
}

/// Outside training, Keras 2 crops to the aspect and resizes. Keras 3 does nothing, which is only sure to be what its
/// earlier releases do if the images already have the size.
fn random_crop<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    to_size(c, |c, images, size| {
        if c.is_keras2() {
            return Ok(resize(crop_to_aspect(images, size), ResizeKind::Bilinear, size));
        }
        let has_size = (images.size(1).eq(size[0]) & images.size(2).eq(size[1])).known_bool();
        ensure!(
            has_size == Some(true),
            "what it does at inference depends on the release of Keras; put a `CenterCrop` in its place"
        );
        Ok(images)
    })
}
