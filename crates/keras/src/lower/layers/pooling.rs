//! Pooling: by windows, to a given size, and over whole axes.

use tensmith_ir::{OpResult, ensure, op_error};
use tensmith_ops::{Pool3DKind, ReduceKind, Sweep, Term};

use super::spatial::{Space, padding};
use crate::lower::call::Call;
use crate::lower::operands::FIRST;
use crate::lower::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "AveragePooling1D" | "AveragePooling2D" | "AveragePooling3D" | "ops.AveragePool" => |c| {
        windowed(c, Pool3DKind::Average)
    },
    "MaxPooling1D" | "MaxPooling2D" | "MaxPooling3D" | "ops.MaxPool" => |c| windowed(c, Pool3DKind::Max),
    "AdaptiveAveragePooling1D" | "AdaptiveAveragePooling2D" | "AdaptiveAveragePooling3D" => |c| {
        adaptive(c, ReduceKind::Mean)
    },
    "AdaptiveMaxPooling1D" | "AdaptiveMaxPooling2D" | "AdaptiveMaxPooling3D" => |c| adaptive(c, ReduceKind::Max),
    "GlobalAveragePooling1D" => average_of_steps,
    "GlobalAveragePooling2D" | "GlobalAveragePooling3D" => |c| global(c, ReduceKind::Mean),
    "GlobalMaxPooling1D" | "GlobalMaxPooling2D" | "GlobalMaxPooling3D" => |c| global(c, ReduceKind::Max),
};

fn windowed<'f>(c: &Call<'f>, kind: Pool3DKind) -> OpResult<Term<'f>> {
    let x = c.real_input()?;
    let space = Space::of(c, x.rank()?)?;
    let sizes = c.per_axis("pool_size", space.rank)?.ok_or_else(|| c.unsupported("pool_size"))?;
    let stride = c.per_axis("strides", space.rank)?.unwrap_or_else(|| sizes.clone());
    let sweep = Sweep { stride, ..Sweep::dense(space.rank, padding(c)?) };
    Ok(space.leave(sweep.pool(kind, space.enter(x), &sizes)))
}

/// One axis at a time, by windows that cover it evenly and may overlap.
fn adaptive<'f>(c: &Call<'f>, kind: ReduceKind) -> OpResult<Term<'f>> {
    let mut x = c.real_input()?;
    let space = Space::of(c, x.rank()?)?;
    let counts: Vec<i64> = c.per_axis("output_size", space.rank)?.ok_or_else(|| c.unsupported("output_size"))?;
    for (axis, count) in space.axes().zip(counts) {
        let size = x.shape()?[axis].fixed().ok_or_else(|| op_error!("the sizes of its input must be fixed"))?;
        ensure!((1..=size).contains(&count), "{}", c.unsupported("output_size"));
        let window = |index: i64| {
            let (start, end) = (index * size / count, ((index + 1) * size + count - 1) / count);
            x.slice(axis, start as f64, (end - start) as f64).reduce(kind, [axis], true)
        };
        x = if size % count == 0 {
            x.regroup(axis..axis + 1, &[c.graph.int(count), c.graph.int(size / count)]).reduce(kind, [axis + 1], false)
        } else {
            c.graph.concat(&(0..count).map(window).collect::<Vec<_>>(), axis)
        };
    }
    Ok(x)
}

fn global<'f>(c: &Call<'f>, kind: ReduceKind) -> OpResult<Term<'f>> {
    let x = c.real_input()?;
    Ok(x.reduce(kind, Space::of(c, x.rank()?)?.axes(), c.flag("keepdims")?))
}

/// The one kind of pooling that leaves out what is masked.
fn average_of_steps<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let Some(mask) = c.mask("mask", &c.flow(FIRST)?)? else { return global(c, ReduceKind::Mean) };
    let x = c.real_input()?;
    let (space, keep_dims) = (Space::of(c, x.rank()?)?, c.flag("keepdims")?);
    let mask = mask.expand(if space.channels_first { 1 } else { 2 });
    let total = |term: Term<'f>| term.reduce(ReduceKind::Sum, space.axes(), keep_dims);
    Ok(total(mask.select(x, 0.0)) / total(mask.to_real()))
}
