//! Subscripts, slices and gathers.

use tensmith_ir::{DType, OpResult, ensure};
use tensmith_ops::{GatherNd, StridedSlice, Term};

use crate::lower::call::Call;
use crate::lower::table::{Row, rows};
use crate::model::Item;

const SUBSCRIPT: &str = "1|key|slice_spec";
const INDICES: &str = "1|indices";

pub const ROWS: &[Row] = rows! {
    "ops.GetItem" | "tf.getitem" => subscript,
    "ops.Slice" | "tf.slice" => |c| {
        let [begin, size] = ["1|start_indices|begin", "shape|size"].map(|key| c.tensor(key)?.entries());
        Ok(c.input()?.crop(&begin?, &size?))
    },
    "ops.Take" => take,
    "tf.gather" => |c| {
        let batch = c.get_or("batch_dims", 0)?;
        Ok(c.input()?.take_batched(c.get_or("axis", batch as i32)?, c.tensor(INDICES)?, batch))
    },
    "tf.gather_nd" => |c| {
        c.require("batch_dims", 0)?;
        Ok(c.graph.emit(GatherNd { input: c.input()?.value, indices: c.tensor(INDICES)?.value }))
    },
};

/// `x[...]`, with integers, slices, `None` and an ellipsis.
fn subscript<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = c.input()?;
    let entries = if c.has(SUBSCRIPT) { c.item(SUBSCRIPT).entries() } else { &[Item::None] };
    ensure!(entries.len() < i32::BITS as usize, "{}", c.unsupported(SUBSCRIPT));
    let scalar = |item: &Item, default| {
        let term = if *item == Item::None { c.graph.int(default) } else { c.literal(SUBSCRIPT, item, None)? };
        ensure!(term.rank()? == 0 && term.dtype()? != DType::Bool, "a subscript that is an array is not supported");
        Ok(term.to_index())
    };

    let bounds = |entry: &Item| match entry {
        Item::Dict(slice) if !slice.contains_key("start") => Err(c.unsupported(SUBSCRIPT)),
        index if is_index(index) => scalar(index, 0).map(|index| [index, index + 1.0, c.graph.int(1)]),
        _ => Ok([scalar(&entry["start"], 0)?, scalar(&entry["stop"], 0)?, scalar(&entry["step"], 1)?]),
    };
    let bounds: Vec<[Term; 3]> = entries.iter().map(bounds).collect::<OpResult<_>>()?;
    let column = |index: usize| c.graph.vector(&bounds.iter().map(|bounds| bounds[index]).collect::<Vec<_>>()).value;
    let mask =
        |holds: fn(&Item) -> bool| entries.iter().rev().fold(0, |mask, entry| mask << 1 | i32::from(holds(entry)));
    Ok(c.graph.emit(StridedSlice {
        begin_mask: mask(|entry| matches!(entry, Item::Dict(_)) && entry["start"] == Item::None),
        end_mask: mask(|entry| matches!(entry, Item::Dict(_)) && entry["stop"] == Item::None),
        ellipsis_mask: mask(|entry| *entry == Item::Ellipsis),
        new_axis_mask: mask(|entry| *entry == Item::None),
        shrink_axis_mask: mask(is_index),
        ..StridedSlice::new(x.value, column(0), column(1), column(2))
    }))
}

fn is_index(entry: &Item) -> bool {
    !matches!(entry, Item::None | Item::Ellipsis | Item::Dict(_))
}

/// An index may count from the end.
fn take<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = if c.has("axis") { c.input()? } else { c.input()?.flatten() };
    let (axis, indices) = (c.get_or("axis", 0)?, c.tensor(INDICES)?.to_index());
    Ok(x.take(axis, indices.lt(0.0).select(indices + x.size(axis), indices)))
}
