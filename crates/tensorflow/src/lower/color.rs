//! The colours of images, whose last axis is red, green and blue, or hue, saturation and value.

use tensmith_ops::{ReduceKind, Term};

use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "RGBToHSV" => |n| n.apply(|[rgb]| {
        let (hue, chroma, value) = hue_chroma_value(rgb);
        Ok(rgb.graph.concat(&[hue, saturation(chroma, value), value], -1))
    }),
    "HSVToRGB" => |n| n.apply(|[hsv]| {
        let [hue, saturation, value] = channels(hsv);
        Ok(to_rgb(hue, saturation * value, value))
    }),
    "AdjustHue" => |n| n.apply(|[rgb, turn]| {
        let (hue, chroma, value) = hue_chroma_value(rgb);
        Ok(to_rgb((hue + turn).floor_mod(1.0), chroma, value))
    }),
    "AdjustSaturation" => |n| n.apply(|[rgb, factor]| {
        let (hue, chroma, value) = hue_chroma_value(rgb);
        Ok(to_rgb(hue, (saturation(chroma, value) * factor).clamp(0.0, 1.0) * value, value))
    }),
    "AdjustContrastv2" => |n| n.apply(|[images, factor]| {
        let mean = images.reduce(ReduceKind::Mean, [-3, -2], true);
        Ok((images - mean) * factor + mean)
    }),
};

fn channels(pixels: Term) -> [Term; 3] {
    [0.0, 1.0, 2.0].map(|channel| pixels.slice(-1, channel, 1.0))
}

/// Hue runs from 0 to 1. Chroma is the greatest channel, which is the value, less the least.
fn hue_chroma_value(rgb: Term) -> (Term, Term, Term) {
    let [red, green, blue] = channels(rgb);
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    let unless_red = green.eq(value).select((blue - red) / chroma + 2.0, (red - green) / chroma + 4.0);
    let hue = chroma.gt(0.0).select(red.eq(value).select((green - blue) / chroma, unless_red) / 6.0, 0.0);
    (hue.lt(0.0).select(hue + 1.0, hue), chroma, value)
}

fn saturation<'f>(chroma: Term<'f>, value: Term<'f>) -> Term<'f> {
    value.gt(0.0).select(chroma / value, 0.0)
}

/// Each channel's share of the chroma is a trapezoid over the hue.
fn to_rgb<'f>(hue: Term<'f>, chroma: Term<'f>, value: Term<'f>) -> Term<'f> {
    let list = |numbers: [f64; 3]| hue.graph.reals(numbers).cast_like(hue);
    let share = (hue * 6.0 - list([3.0, 2.0, 4.0])).abs() * list([1.0, -1.0, -1.0]) + list([-1.0, 2.0, 2.0]);
    value - chroma + chroma * share.clamp(0.0, 1.0)
}
