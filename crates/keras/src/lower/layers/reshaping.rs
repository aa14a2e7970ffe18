//! Layers that only move elements.

use smol_str::SmolStr;
use tensmith_ir::{OpResult, ensure};
use tensmith_ops::{Emit, Term, Tile};

use super::image::interpolate;
use super::spatial::{Space, is_channels_first};
use crate::lower::call::Call;
use crate::lower::table::{Row, rows};
use crate::model::Item;

pub const ROWS: &[Row] = rows! {
    "Flatten" => flatten,
    "Reshape" => reshape,
    "Permute" => |c| Ok(c.input()?.transpose(&[vec![0], c.get("dims")?].concat())),
    "RepeatVector" => |c| repeat(c.input()?.expand(1), 1, c.get("n")?),
    "Cropping1D" | "Cropping2D" | "Cropping3D" => crop,
    "ZeroPadding1D" | "ZeroPadding2D" | "ZeroPadding3D" => pad,
    "UpSampling1D" | "UpSampling3D" => repeat_along_space,
    "UpSampling2D" => upsample_images,
};

/// With each slice along an axis `count` times in a row.
pub fn repeat(x: Term<'_>, axis: usize, count: usize) -> OpResult<Term<'_>> {
    if count == 1 {
        return Ok(x);
    }
    let multiples = x.graph.ints((0..=x.rank()?).map(|other| if other == axis + 1 { count as i64 } else { 1 }));
    Ok(x.graph.emit(Tile { input: x.expand(axis + 1).value, multiples: multiples.value }).merge(axis..axis + 2))
}

/// With the batch axis as it is, and `sizes` behind it, of which one may be -1.
fn reshape_samples<'f>(x: Term<'f>, sizes: &[i64]) -> OpResult<Term<'f>> {
    let given = sizes.iter().filter(|&&size| size != -1).try_fold(1i64, |count, &size| count.checked_mul(size));
    let given = given.filter(|&count| count > 0 && sizes.iter().all(|&size| size >= -1));
    let rest = x.count(1..x.rank()?).floor_div(given.unwrap_or(1) as f64);
    let size = |&size: &i64| if size == -1 { rest } else { x.graph.int(size) };
    let sizes: Vec<Term> = sizes.iter().map(size).collect();
    // Where only the batch is open, the shape can be a constant.
    let is_constant = given.is_some() && sizes.iter().all(|size| size.known().is_some());
    let batch = if is_constant && x.size(0).known().is_none() { x.graph.int(-1) } else { x.size(0) };
    Ok(x.reshape(&[vec![batch], sizes].concat()))
}

fn reshape<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    reshape_samples(c.input()?, &c.get::<Vec<i64>>("target_shape")?)
}

fn flatten<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = c.input()?;
    reshape_samples(if is_channels_first(c)? && x.rank()? > 1 { x.move_axis(1, -1) } else { x }, &[-1])
}

/// The amounts before and after each spatial axis.
fn margins<'f>(c: &Call<'f>, key: &'f str, space: Space) -> OpResult<Vec<[i64; 2]>> {
    let is_one_pair = space.rank == 1 && matches!(c.item(key).entries(), [Item::Int(_), Item::Int(_)]);
    let pairs: Option<Vec<Vec<usize>>> =
        if is_one_pair { Some(vec![c.get(key)?]) } else { c.per_axis(key, space.rank)? };
    let pair = |amounts: Vec<usize>| match amounts[..] {
        [both] => Some([both as i64; 2]),
        [before, after] => Some([before as i64, after as i64]),
        _ => None,
    };
    pairs.and_then(|pairs| pairs.into_iter().map(pair).collect()).ok_or_else(|| c.unsupported(key))
}

fn crop<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = c.input()?;
    let space = Space::of(c, x.rank()?)?;
    let mut begins = vec![c.graph.int(0); x.rank()?];
    let mut sizes = vec![c.graph.int(-1); x.rank()?];
    for (axis, [before, after]) in space.axes().zip(margins(c, "cropping", space)?) {
        ensure!(x.shape()?[axis].fixed().is_none_or(|size| size >= before + after), "it crops more than there is");
        begins[axis] = c.graph.int(before);
        if after > 0 {
            sizes[axis] = x.size(axis) - (before + after) as f64;
        }
    }
    Ok(x.crop(&begins, &sizes))
}

fn pad<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = c.input()?;
    let space = Space::of(c, x.rank()?)?;
    let mut amounts = vec![[0; 2]; x.rank()?];
    amounts[space.axes()].copy_from_slice(&margins(c, "padding", space)?);
    Ok(c.graph.build(|builder| builder.pad(x.value, &amounts, None)))
}

fn factors(c: &Call, space: Space) -> OpResult<Vec<usize>> {
    c.per_axis("size", space.rank)?.ok_or_else(|| c.unsupported("size"))
}

fn repeat_along_space<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = c.input()?;
    let space = Space::of(c, x.rank()?)?;
    space.axes().zip(factors(c, space)?).try_fold(x, |x, (axis, factor)| repeat(x, axis, factor))
}

fn upsample_images<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = c.input()?;
    let space = Space::of(c, x.rank()?)?;
    let sizes: Vec<Term> =
        space.axes().zip(factors(c, space)?).map(|(axis, factor)| x.size(axis) * factor as f64).collect();
    let method = c.get_or("interpolation", SmolStr::from("nearest"))?;
    Ok(space.leave(interpolate(space.enter(x), [sizes[0], sizes[1]], &method, false)?))
}
