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

    let mut slice = StridedSlice::new(x.value, x.value, x.value, x.value);
    let (mut begins, mut ends, mut steps) = (Vec::new(), Vec::new(), Vec::new());
    for (place, entry) in entries.iter().enumerate() {
        let bit = 1 << place;
        let mut begin = scalar(&entry["start"], 0)?;
        let mut end = scalar(&entry["stop"], 0)?;
        match entry {
            Item::None => slice.new_axis_mask |= bit,
            Item::Ellipsis => slice.ellipsis_mask |= bit,
            Item::Dict(bounds) => {
                ensure!(bounds.contains_key("start"), "{}", c.unsupported(SUBSCRIPT));
                slice.begin_mask |= if entry["start"] == Item::None { bit } else { 0 };
                slice.end_mask |= if entry["stop"] == Item::None { bit } else { 0 };
            }
            index => {
                slice.shrink_axis_mask |= bit;
                begin = scalar(index, 0)?;
                end = begin + 1.0;
            }
        }
        begins.push(begin);
        ends.push(end);
        steps.push(scalar(&entry["step"], 1)?);
    }
    let [begin, end, strides] = [begins, ends, steps].map(|bounds| c.graph.vector(&bounds).value);
    Ok(c.graph.emit(StridedSlice { begin, end, strides, ..slice }))
}

/// An index may count from the end.
fn take<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = if c.has("axis") { c.input()? } else { c.input()?.flatten() };
    let (axis, indices) = (c.get_or("axis", 0)?, c.tensor(INDICES)?.to_index());
    Ok(x.take(axis, indices.lt(0.0).select(indices + x.size(axis), indices)))
}
