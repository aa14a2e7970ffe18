//! Functions that make, join, cut and rearrange tensors.

use tensmith_ir::{DType, OpResult, ensure};
use tensmith_ops::{DepthShuffle, DepthShuffleKind, Mirror, MirrorPad, SplitV, Squeeze, Term, Tile, Unpack};

use crate::lower::call::Call;
use crate::lower::layers::reshaping::repeat;
use crate::lower::operands::FIRST;
use crate::lower::table::{Row, rows};
use crate::model::Item;

const LIST: &str = "0|xs|x";

pub const ROWS: &[Row] = rows! {
    "ops.Copy" | "ops.StopGradient" | "tf.identity" | "tf.stop_gradient" => |c| c.input(),
    "ops.ConvertToTensor" | "tf.convert_to_tensor" => |c| {
        c.require("sparse", false)?;
        typed(c, c.input()?)
    },
    "ops.ZerosLike" | "tf.zeros_like" => |c| filled_like(c, 0.0),
    "ops.OnesLike" | "tf.ones_like" => |c| filled_like(c, 1.0),
    "tf.shape" => |c| Ok(c.input()?.shape_vector().cast(c.get_or("out_type", DType::I32)?)),

    "ops.Reshape" | "tf.reshape" => |c| Ok(c.input()?.reshape_to(sizes(c, "newshape|shape")?)),
    "ops.Ravel" => |c| Ok(c.input()?.flatten()),
    "ops.ExpandDims" | "tf.expand_dims" => |c| Ok(c.input()?.expand(c.get::<i32>("axis")?)),
    "ops.Squeeze" | "tf.squeeze" => |c| {
        Ok(c.graph.emit(Squeeze { input: c.input()?.value, axes: c.get_or("axis", Vec::new())? }))
    },
    "ops.Transpose" | "tf.transpose" => transpose,
    "ops.Swapaxes" => swap_axes,
    "ops.Moveaxis" => |c| Ok(c.input()?.move_axis(only(c, "source")?, only(c, "destination")?)),
    "ops.Flip" | "tf.reverse" => |c| {
        let x = c.input()?;
        Ok(super::math::reduced_axes(c, x)?.into_iter().fold(x, Term::reverse))
    },
    "ops.Roll" | "tf.roll" => roll,
    "ops.DepthToSpace" | "tf.depth_to_space" => |c| shuffle(c, DepthShuffleKind::ToSpace),
    "ops.SpaceToDepth" | "tf.space_to_depth" => |c| shuffle(c, DepthShuffleKind::ToDepth),

    "ops.BroadcastTo" | "tf.broadcast_to" => |c| Ok(c.input()?.broadcast_to(sizes(c, "shape")?)),
    "ops.Tile" | "tf.tile" => tile,
    "ops.Repeat" | "tf.repeat" => |c| {
        let x = if c.has("axis") { c.input()? } else { c.input()?.flatten() };
        repeat(x, x.axis(c.get_or("axis", 0)?)?, c.get("repeats")?)
    },
    "ops.Pad" | "tf.pad" => pad,

    "ops.Concatenate" | "tf.concat" => |c| Ok(c.graph.concat(&c.operand_list(LIST)?, c.get::<i32>("axis")?)),
    "ops.Stack" | "tf.stack" => |c| Ok(c.graph.stack(&c.operand_list(LIST)?, c.get_or("axis", 0)?)),
    "ops.Split" | "tf.split" => split,
    "ops.Unstack" | "tf.unstack" => unstack,
};

fn sizes<'f>(c: &Call<'f>, key: &'f str) -> OpResult<Term<'f>> {
    Ok(c.tensor(key)?.to_index().flatten())
}

/// An integer, which may stand alone in a list.
fn only<'f>(c: &Call<'f>, key: &'f str) -> OpResult<i32> {
    let [only] = c.get::<Vec<i32>>(key)?[..] else { return Err(c.unsupported(key)) };
    Ok(only)
}

/// In the type that the call names, if it names one.
fn typed<'f>(c: &Call<'f>, x: Term<'f>) -> OpResult<Term<'f>> {
    Ok(x.cast(c.get_or("dtype", x.dtype()?)?))
}

fn filled_like<'f>(c: &Call<'f>, number: f64) -> OpResult<Term<'f>> {
    let x = c.input()?;
    Ok(typed(c, x.number(number))?.fill(x.shape_vector()))
}

fn transpose<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    c.require("conjugate", false)?;
    let x = c.input()?;
    let order = c.get_or("axes|perm", (0..x.rank()? as i32).rev().collect::<Vec<_>>())?;
    Ok(x.transpose(&order.into_iter().map(|axis| x.axis(axis)).collect::<OpResult<Vec<_>>>()?))
}

fn swap_axes<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = c.input()?;
    let mut order: Vec<usize> = (0..x.rank()?).collect();
    order.swap(x.axis(only(c, "axis1")?)?, x.axis(only(c, "axis2")?)?);
    Ok(x.transpose(&order))
}

fn roll<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let axes: Vec<i32> = c.get("axis")?;
    let shifts: Vec<f64> = c.per_axis("shift", axes.len())?.ok_or_else(|| c.unsupported("shift"))?;
    Ok(axes.into_iter().zip(shifts).fold(c.input()?, |x, (axis, shift)| {
        let cut = x.size(axis).number(-shift).floor_mod(x.size(axis));
        c.graph.concat(&[x.slice(axis, cut, -1.0), x.slice(axis, 0.0, cut)], axis)
    }))
}

fn shuffle<'f>(c: &Call<'f>, kind: DepthShuffleKind) -> OpResult<Term<'f>> {
    c.choice("data_format", &[("channels_last", ()), ("NHWC", ())])?;
    Ok(c.graph.emit(DepthShuffle { kind, input: c.input()?.value, block: c.get("block_size")? }))
}

/// The input and the multiples each get ones in front, until they are as many.
fn tile<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let (x, given) = (c.input()?, sizes(c, "repeats|multiples")?.entries()?);
    let ones = vec![c.graph.int(1); x.rank()?.saturating_sub(given.len())];
    let input = (x.rank()?..given.len()).fold(x, |x, _| x.expand(0)).value;
    Ok(c.graph.emit(Tile { input, multiples: c.graph.vector(&[ones, given].concat()).value }))
}

fn pad<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = c.input()?;
    let amounts = c.tensor("pad_width|paddings")?.to_index().broadcast_to(c.graph.ints([x.rank()? as i64, 2]));
    let fill = c.optional_tensor("1|constant_values")?.map(|fill| fill.cast_like(x));
    let modes = [("constant", None), ("reflect", Some(Mirror::Reflect)), ("symmetric", Some(Mirror::Symmetric))];
    if let Some(mode) = c.choice("mode", &modes)? {
        return Ok(c.graph.emit(MirrorPad { input: x.value, amounts: amounts.value, mode }));
    }
    Ok(x.pad_by(amounts, fill.unwrap_or_else(|| x.zero())))
}

/// Into a number of equal parts, or by a list: of sizes in TensorFlow, and of the places to cut in Keras.
fn split<'f>(c: &Call<'f>) -> OpResult<Vec<Term<'f>>> {
    const PARTS: &str = "indices_or_sections|num_or_size_splits";
    let (x, axis) = (c.tensor(FIRST)?, c.get_or("axis", 0)?);
    if let Item::Int(_) = c.item(PARTS) {
        return x.split(axis, c.get(PARTS)?);
    }
    let mut sizes: Vec<i32> = c.get(PARTS)?;
    if !c.is_keras2() {
        let cuts = [vec![0], sizes].concat();
        ensure!(cuts.is_sorted(), "{}", c.unsupported(PARTS));
        sizes = cuts.windows(2).map(|pair| pair[1] - pair[0]).chain([-1]).collect();
    }
    let (count, axis) = (sizes.len() as i32, c.graph.int(axis.into()).value);
    c.graph.emit_all(SplitV {
        input: x.value,
        sizes: c.graph.ints(sizes.into_iter().map(i64::from)).value,
        axis,
        count,
    })
}

fn unstack<'f>(c: &Call<'f>) -> OpResult<Vec<Term<'f>>> {
    let x = c.input()?;
    let axis = x.axis(c.get_or("axis", 0)?)?;
    let size = x.shape()?[axis].fixed().and_then(|size| size.try_into().ok());
    let count = c.get::<Option<i32>>("num")?.or(size).ok_or_else(|| c.unsupported("num"))?;
    c.graph.emit_all(Unpack { input: x.value, axis: axis as i32, count })
}
