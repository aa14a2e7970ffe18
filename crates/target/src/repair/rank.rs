//! Running an op on fewer axes.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Dim, OpResult, rule};
use tensmith_ops::*;

use super::{broadcast_shape, replace_by};

pub const RULES: &[Rule] = &[
    rule!(flatten_binary, Exact),
    rule!(flatten_select, Exact),
    rule!(merge_batch_axes, Exact),
    rule!(transpose_axis_by_axis, Exact),
    rule!(broadcast_by_tiling, Exact),
    rule!(reduce_rows, Exact),
    rule!(join_middle_axis, Exact),
    rule!(squeeze_by_reshape, Exact),
    rule!(reverse_axis_by_axis, Exact),
    rule!(pad_axis_by_axis, Exact),
    rule!(slice_axis_by_axis, Exact),
    rule!(cut_axis_by_axis, Exact),
];

fn flatten_binary(rw: &mut Rewriter, _: Binary) -> Rewrite {
    flatten(rw)
}

fn flatten_select(rw: &mut Rewriter, _: Select) -> Rewrite {
    flatten(rw)
}

/// Runs an elementwise op on flat operands, which are broadcast beforehand.
fn flatten(rw: &mut Rewriter) -> Rewrite {
    let root = rw.root();
    let (operands, whole) = (rw[root].operands().to_vec(), rw.facts().shape(rw.result())?);
    let (shape, mut changes) = (broadcast_shape(rw, &operands)?, Vec::new());
    for (index, input) in operands.into_iter().enumerate() {
        let own = rw.facts().shape(input)?;
        let is_ready = own.count() == Dim::Fixed(1) || own.padded_to(whole.rank()).same(&whole);
        let full = if is_ready { input } else { rw.emit(BroadcastTo { input, shape })? };
        changes.push((index, rw.reshape(full, &[Dim::Unknown])?));
    }
    let input = rw.emit_like(root, &changes)?[0];
    rw.replace_root_with(Reshape { input, shape })
}

fn merge_batch_axes(rw: &mut Rewriter, op: BatchMatMul) -> Rewrite {
    replace_by(rw, [op.lhs, op.rhs], |[lhs, rhs]| {
        let graph = lhs.graph;
        let (lhs_sizes, rhs_sizes) = (lhs.sizes()?, rhs.sizes()?);
        let [lhs_batch, rhs_batch] =
            [&lhs_sizes, &rhs_sizes].map(|sizes| graph.vector(&sizes[..sizes.len() - 2]).value);
        let batch = graph.emit(BroadcastShapes { lhs: lhs_batch, rhs: rhs_batch }).entries()?;
        let [lhs, rhs] = [(lhs, lhs_sizes), (rhs, rhs_sizes)].map(|(matrices, sizes)| {
            let full = graph.vector(&[&batch, &sizes[sizes.len() - 2..]].concat());
            matrices.broadcast_to(full).merge(0..batch.len()).value
        });
        Ok(graph.emit(BatchMatMul { lhs, rhs, ..op }).regroup(0..1, &batch))
    })
}

/// Brings each run of axes that stay together to its place, by swapping two of four merged axes.
fn transpose_axis_by_axis(rw: &mut Rewriter, op: Transpose) -> Rewrite {
    let order = op.permutation(&rw.facts())?.ok_or(Decline::Because("its order is not constant"))?;
    replace_by(rw, [op.input], |[input]| {
        let (sizes, mut moved) = (input.sizes()?, input);
        let span = |axes: &[usize]| axes.iter().fold(input.graph.int(1), |count, &axis| count * sizes[axis]);
        let mut current: Vec<usize> = (0..order.len()).collect();
        while let Some(place) = (0..order.len()).find(|&place| current[place] != order[place]) {
            let start = current.iter().position(|&axis| axis == order[place]).expect("it is a permutation");
            let end = start + current[start..].iter().zip(&order[place..]).take_while(|(a, b)| a == b).count();
            let groups = [&current[..place], &current[place..start], &current[start..end], &current[end..]];
            moved = moved.reshape(&groups.map(span)).transpose(&[0, 2, 1, 3]);
            current[place..end].rotate_left(start - place);
        }
        Ok(moved.reshape(&order.iter().map(|&axis| sizes[axis]).collect::<Vec<_>>()))
    })
}

fn broadcast_by_tiling(rw: &mut Rewriter, op: BroadcastTo) -> Rewrite {
    replace_by(rw, [op.input, op.shape], |[input, shape]| {
        let (graph, own) = (input.graph, input.sizes()?);
        let sizes = [vec![graph.int(1); shape.entries()?.len() - own.len()], own].concat();
        let multiples = graph.vector(&sizes).eq(1.0).select(shape.to_index(), 1.0);
        Ok(graph.emit(Tile { input: input.reshape(&sizes).value, multiples: multiples.value }))
    })
}

fn reduce_rows(rw: &mut Rewriter, op: Reduce) -> Rewrite {
    let is_reduced = op.reduced(&rw.facts())?.ok_or(Decline::Because("its axes are not constant"))?;
    let (reduced, kept): (Vec<usize>, Vec<usize>) = (0..is_reduced.len()).partition(|&axis| is_reduced[axis]);
    replace_by(rw, [op.input], |[input]| {
        let size = |axis: usize| {
            if is_reduced[axis] { op.keep_dims.then(|| input.graph.int(1)) } else { Some(input.size(axis)) }
        };
        let rows =
            input.transpose(&[&kept[..], &reduced].concat()).merge(kept.len()..is_reduced.len()).merge(0..kept.len());
        Ok(rows.reduce(op.kind, [1], false).reshape(&(0..is_reduced.len()).filter_map(size).collect::<Vec<_>>()))
    })
}

fn join_middle_axis(rw: &mut Rewriter, op: Concat) -> Rewrite {
    replace_by(rw, [op.inputs[0]], |[first]| {
        let (graph, axis) = (first.graph, first.axis(op.axis)?);
        on_axis(first, axis, |rows| {
            let like_first =
                |&part| graph.term(part).reshape(&[rows.size(0), graph.term(part).size(axis), rows.size(2)]);
            graph.concat(&op.inputs.iter().map(like_first).collect::<Vec<_>>(), 1)
        })
    })
}

fn squeeze_by_reshape(rw: &mut Rewriter, op: Squeeze) -> Rewrite {
    replace_by(rw, [op.input], |[input]| {
        let (shape, mut kept) = (input.shape()?, Vec::new());
        for (axis, size) in (0..).zip(shape.iter()) {
            let is_named = op.axes.contains(&axis) || op.axes.contains(&(axis - shape.rank() as i64));
            let is_dropped = if op.axes.is_empty() { *size == Dim::Fixed(1) } else { is_named };
            kept.extend((!is_dropped).then(|| input.size(axis as usize)));
        }
        Ok(input.reshape(&kept))
    })
}

/// Lets `change` work on one axis as the middle one of three.
fn on_axis<'f>(input: Term<'f>, axis: usize, change: impl FnOnce(Term<'f>) -> Term<'f>) -> OpResult<Term<'f>> {
    let mut sizes = input.sizes()?;
    let changed = change(input.reshape(&[input.count(0..axis), sizes[axis], input.count(axis + 1..sizes.len())]));
    sizes[axis] = changed.size(1);
    Ok(changed.reshape(&sizes))
}

fn reverse_axis_by_axis(rw: &mut Rewriter, op: Reverse) -> Rewrite {
    let axes = rw.facts().ints(op.axes).ok_or(Decline::NoMatch)?;
    replace_by(rw, [op.input], |[input]| {
        let rank = input.rank()?;
        axes.into_iter().try_fold(input, |input, named| on_axis(input, axis(named, rank)?, |rows| rows.reverse(1)))
    })
}

fn is_int(term: Term, int: i64) -> bool {
    term.known().is_some_and(|known| known.to_i64s() == [int])
}

fn pad_axis_by_axis(rw: &mut Rewriter, op: Pad) -> Rewrite {
    replace_by(rw, [op.input, op.amounts], |[mut input, amounts]| {
        let fill = op.value.map_or_else(|| input.zero(), |value| input.graph.term(value));
        for (axis, &[before, after]) in amounts.entries()?.as_chunks().0.iter().enumerate() {
            if !is_int(before, 0) || !is_int(after, 0) {
                input = on_axis(input, axis, |rows| rows.pad(1, before, after, fill))?;
            }
        }
        Ok(input)
    })
}

fn slice_axis_by_axis(rw: &mut Rewriter, op: Slice) -> Rewrite {
    replace_by(rw, [op.input, op.begin, op.size], |[mut input, begin, size]| {
        let shape = input.shape()?;
        for (axis, (begin, len)) in begin.entries()?.into_iter().zip(size.entries()?).enumerate() {
            if !is_int(begin, 0) || !is_int(len, shape[axis].fixed().unwrap_or(-1)) {
                input = on_axis(input, axis, |rows| rows.slice(1, begin, len))?;
            }
        }
        Ok(input)
    })
}

/// For a slice that has an entry for each axis. The last axis goes first, so that dropping one moves no other.
fn cut_axis_by_axis(rw: &mut Rewriter, op: StridedSlice) -> Rewrite {
    let cuts = op.cuts(&rw.facts())?;
    replace_by(rw, [op.input, op.begin, op.end, op.strides], |[mut input, begin, end, strides]| {
        let (graph, shape) = (input.graph, input.shape()?);
        for (axis, cut) in cuts.into_iter().enumerate().rev() {
            if let Cut::Index(_) = cut {
                let index = begin.at(0, axis as f64);
                input = input.at(axis, index.lt(0.0).select(index + input.size(axis), index));
            } else if !cut.keeps_all(shape[axis]) {
                let [begin, end, strides] =
                    [begin, end, strides].map(|bounds| bounds.slice(0, axis as f64, 1.0).pad(0, 1.0, 1.0, 1.0).value);
                let mask = |own: i32| 0b101 | (own >> axis & 1) << 1;
                let (begin_mask, end_mask) = (mask(op.begin_mask), mask(op.end_mask));
                input = on_axis(input, axis, |rows| {
                    let plain = StridedSlice::new(rows.value, begin, end, strides);
                    graph.emit(StridedSlice { begin_mask, end_mask, offset: op.offset, ..plain })
                })?;
            }
        }
        Ok(input)
    })
}
