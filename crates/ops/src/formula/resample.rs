//! The ways to resample images that core has no op for, one axis at a time, with TensorFlow's arithmetic.

use std::f64::consts::PI;

use tensmith_ir::{OpResult, op_error};

use super::Term;

/// A change of the size of one axis.
#[derive(Clone, Copy)]
pub struct Resampling<'f> {
    /// NHWC, in `float32`.
    pub images: Term<'f>,
    /// The height's axis or the width's.
    pub axis: usize,
    /// Its new size.
    pub new: Term<'f>,
    /// How many old pixels a new one spans.
    pub span: Term<'f>,
}

impl<'f> Resampling<'f> {
    /// From the four nearest pixels, which are sampled at their centres or at their top left corners.
    pub fn bicubic(self, is_centred: bool) -> Term<'f> {
        /// TensorFlow looks its weights up in a table of this many steps to a pixel.
        const STEPS: f64 = 1024.0;
        let Self { images, axis, new, span } = self;
        let half = if is_centred { 0.5 } else { 0.0 };
        let centre = ((new.iota().to_real() + half) * span - half).expand(1);
        let offsets = images.graph.reals([-1.0, 0.0, 1.0, 2.0]);
        let distance = (((centre - centre.floor()) * STEPS).round() / STEPS - offsets).abs();
        let taps = (centre.floor() + offsets).to_index();
        let sources = taps.clamp(0.0, images.size(axis) - 1.0);
        let weights = match is_centred {
            true => normalized(sources.eq(taps).select(cubic(distance, -0.5), 0.0)),
            false => cubic(distance, -0.75),
        };
        (images.take(axis, sources) * weights.before_ones(3 - axis)).sum(axis + 1)
    }

    /// As the mean of the pixels that each new one covers. The last pixel stands for all that is past it.
    pub fn area(self) -> Term<'f> {
        let Self { images, axis, new, span } = self;
        let old = images.size(axis);
        let (index, starts) = (new.iota().to_real().expand(1), old.iota().to_real());
        let ends = old.iota().eq(old - 1.0).select(f64::from(f32::MAX), starts + 1.0);
        mix(images, axis, (ends.min((index + 1.0) * span) - starts.max(index * span)).relu() / span)
    }

    /// With the kernel of that name, moved by `shift` new pixels. To antialias, the kernel widens with the span.
    pub fn filtered(self, name: &str, shift: Term<'f>, antialias: bool) -> OpResult<Term<'f>> {
        let Self { images, axis, new, span } = self;
        let old = images.size(axis);
        let centre = ((new.iota().to_real() + 0.5) * span - span * shift).expand(1);
        let width = if antialias { span.max(1.0) } else { span.number(1.0) };
        let distance = ((old.iota().to_real() + 0.5 - centre) * (1.0 / width)).abs();
        let weights = normalized(kernel(name, distance)?);
        Ok(mix(images, axis, (centre.ge(0.0) & centre.le(old.to_real())).select(weights, 0.0)))
    }
}

/// Each new index of an axis as a sum of the old ones, with `weights` of `[new, old]`.
fn mix<'f>(images: Term<'f>, axis: usize, weights: Term<'f>) -> Term<'f> {
    images.move_axis(axis, -1).matmul(weights.transposed()).move_axis(-1, axis)
}

/// Each row as shares of its sum, unless that is about zero.
fn normalized(weights: Term) -> Term {
    let total = weights.sum(-1).expand(-1);
    total.abs().ge(1000.0 * f64::from(f32::MIN_POSITIVE)).select(weights / total, 0.0)
}

/// Keys's cubic kernel with the slope `a` at 1.
fn cubic(distance: Term, a: f64) -> Term {
    let (near, far) = ([1.0, 0.0, -(a + 3.0), a + 2.0], [-4.0 * a, 8.0 * a, -5.0 * a, a]);
    distance.lt(1.0).select(distance.polynomial(&near), distance.lt(2.0).select(distance.polynomial(&far), 0.0))
}

fn kernel<'f>(name: &str, x: Term<'f>) -> OpResult<Term<'f>> {
    let lanczos = |radius: f64| {
        let wave = (x * PI).sin() * (x * (PI / radius)).sin() * radius / (x * PI).square();
        x.gt(radius).select(0.0, x.le(1e-3).select(1.0, wave))
    };
    Ok(match name {
        "lanczos1" => lanczos(1.0),
        "lanczos3" => lanczos(3.0),
        "lanczos5" => lanczos(5.0),
        "gaussian" => x.lt(1.5).select((x.square() * -2.0).exp(), 0.0),
        "box" => ((0.5 - x).sign() + 1.0) * 0.5,
        "triangle" => (1.0 - x).relu(),
        "keyscubic" => cubic(x, -0.5),
        "mitchellcubic" => {
            let (near, far) = ([8.0 / 9.0, 0.0, -2.0, 7.0 / 6.0], [16.0 / 9.0, -10.0 / 3.0, 2.0, -7.0 / 18.0]);
            x.lt(1.0).select(x.polynomial(&near), x.lt(2.0).select(x.polynomial(&far), 0.0))
        }
        _ => return Err(op_error!("the kernel {name} is not supported")),
    })
}
