//! Ops that write slices where indices say. An index out of range is an error, unless the op says otherwise.

use tensmith_ir::{DType, Dim, Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op, op_error};

use crate::gather::{indexed_slices, inside, slice_starts};
use crate::{BinaryKind, check};

op! {
    /// The input, with each slice that the last axis of `indices` names combined with its update, in order.
    Scatter, ScatterKind {
        Add = "core.scatter_add",
        Max = "core.scatter_max",
        Min = "core.scatter_min",
        Mul = "core.scatter_mul",
        /// The last update of a slice replaces it.
        Replace = "core.scatter_update",
    } { input: Value, indices: Value, updates: Value }
    infer: infer_scatter,
    eval: |cx, op| scatter(cx.tensor(op.input), cx.tensor(op.indices), cx.tensor(op.updates), op.kind.combiner()),
}

impl ScatterKind {
    /// The op that combines an element with its update, unless the update replaces it.
    pub fn combiner(self) -> Option<BinaryKind> {
        match self {
            Self::Add => Some(BinaryKind::Add),
            Self::Max => Some(BinaryKind::Maximum),
            Self::Min => Some(BinaryKind::Minimum),
            Self::Mul => Some(BinaryKind::Mul),
            Self::Replace => None,
        }
    }
}

fn infer_scatter(cx: &Infer, op: &Scatter) -> OpResult<TensorType> {
    check::common_element(cx, &[op.input, op.updates])?;
    check::same_shape(&indexed_slices(cx, &cx.shape(op.input)?, op.indices)?, &cx.shape(op.updates)?)?;
    cx.ty(op.input)
}

op! {
    /// Zeros of `shape`, with each update added to the slice that the last axis of `indices` names.
    ScatterNd = "tfl.scatter_nd" { indices: Value, updates: Value, shape: Value }
    infer: infer_scatter_nd,
    eval: |cx, op| scatter(&zeros(cx), cx.tensor(op.indices), cx.tensor(op.updates), Some(BinaryKind::Add)),
}

fn infer_scatter_nd(cx: &Infer, op: &ScatterNd) -> OpResult<TensorType> {
    let (updates, shape) = (check::numbers(cx, op.updates)?, cx.sizes(op.shape)?);
    check::same_shape(&indexed_slices(cx, &shape, op.indices)?, &updates.shape)?;
    Ok(updates.with_shape(shape))
}

op! {
    /// A tensor of `shape` that holds `values`, or one value, at `indices`, and `default` elsewhere.
    SparseToDense = "tfl.sparse_to_dense" { indices: Value, shape: Value, values: Value, default: Value }
    infer: infer_sparse_to_dense,
    eval: eval_sparse_to_dense,
}

fn infer_sparse_to_dense(cx: &Infer, op: &SparseToDense) -> OpResult<TensorType> {
    let (shape, indices) = (cx.sizes(op.shape)?, check::indices(cx, op.indices)?);
    ensure!(indices.rank() <= 2, "its indices have the shape {indices}");
    let size = |axis: usize| indices.get(axis).copied().unwrap_or(Dim::Fixed(1));
    check::unify("the rank", size(1), shape.rank().into())?;
    if cx.shape(op.values)?.rank() > 0 {
        check::same_shape(&cx.shape(op.values)?, &[size(0)].into())?;
    }
    check::single(cx, op.default)?;
    Ok(TensorType::new(check::common_element(cx, &[op.values, op.default])?, shape))
}

fn eval_sparse_to_dense(cx: &Eval, op: &SparseToDense) -> OpResult<Tensor> {
    let (shape, indices) = (cx.result_shape(), cx.tensor(op.indices));
    let count = indices.shape().first().copied().unwrap_or(1);
    let defaults = cx.tensor(op.default).reshaped(&[]).broadcast(&shape);
    scatter(&defaults, &indices.reshaped(&[count, shape.len()]), &cx.tensor(op.values).broadcast(&[count]), None)
}

op! {
    /// The input with `update` in place of the box at `begin`, which is moved as far as it must be to fit.
    UpdateSlice = "tfl.dynamic_update_slice" { input: Value, update: Value, begin: Value }
    infer: infer_update_slice,
    eval: eval_update_slice,
}

fn infer_update_slice(cx: &Infer, op: &UpdateSlice) -> OpResult<TensorType> {
    let (input, update) = (cx.ty(op.input)?, cx.shape(op.update)?);
    check::common_element(cx, &[op.input, op.update])?;
    check::sizes_of_len(cx, op.begin, update.rank())?;
    let fits = |(part, whole): (&Dim, &Dim)| part.fixed().zip(whole.fixed()).is_none_or(|(part, whole)| part <= whole);
    let all_fit = update.rank() == input.shape.rank() && update.iter().zip(input.shape.iter()).all(fits);
    ensure!(all_fit, "an update of shape {update} does not fit into {}", input.shape);
    Ok(input)
}

fn eval_update_slice(cx: &Eval, op: &UpdateSlice) -> OpResult<Tensor> {
    fn splice(whole: &Tensor, part: &Tensor, begin: &[i64], axis: usize) -> Tensor {
        let Some(&asked) = begin.get(axis) else { return part.clone() };
        let (size, len) = (whole.shape()[axis], part.shape()[axis]);
        let at = asked.clamp(0, (size - len) as i64) as usize;
        let middle = splice(&whole.sliced(axis, at, len, 1), part, begin, axis + 1);
        if len == size {
            return middle;
        }
        Tensor::concat(&[whole.sliced(axis, 0, at, 1), middle, whole.sliced(axis, at + len, size - at - len, 1)], axis)
    }
    Ok(splice(cx.tensor(op.input), cx.tensor(op.update), &cx.tensor(op.begin).to_i64s(), 0))
}

op! {
    /// Combines the slices that have the same id into one of `count` rows. A negative id drops its slice. A maximum or
    /// a minimum starts from the type's furthest finite number.
    Segment, SegmentKind {
        Max = "tfl.unsorted_segment_max",
        Min = "tfl.unsorted_segment_min",
        Product = "tfl.unsorted_segment_prod",
        Sum = "tfl.unsorted_segment_sum",
    } { input: Value, ids: Value, count: Value }
    infer: |cx, op| infer_segments(cx, op.input, op.ids, check::sizes::<1>(cx, op.count)?[0]),
    eval: |cx, op| eval_segments(cx, op.kind, op.input, op.ids),
}

op! {
    /// Sums the rows that have the same id. The ids rise, and the last one is the result's last row.
    SortedSegmentSum = "tfl.segment_sum" { input: Value, ids: Value }
    infer: |cx, op| {
        let count = cx.ints(op.ids).map(|ids| ids.last().map_or(0, |last| last.saturating_add(1)));
        infer_segments(cx, op.input, op.ids, count.map_or(Dim::Unknown, Dim::Fixed))
    },
    eval: |cx, op| eval_segments(cx, SegmentKind::Sum, op.input, op.ids),
}

impl SegmentKind {
    /// The scatter that combines slices in the same way.
    pub fn scatter_kind(self) -> ScatterKind {
        match self {
            Self::Max => ScatterKind::Max,
            Self::Min => ScatterKind::Min,
            Self::Product => ScatterKind::Mul,
            Self::Sum => ScatterKind::Add,
        }
    }

    /// The scalar that a segment without members is filled with.
    pub fn start(self, dtype: DType) -> OpResult<Tensor> {
        Ok(match self {
            Self::Max => crate::finite_extremes(dtype)?.0,
            Self::Min => crate::finite_extremes(dtype)?.1,
            Self::Product => Tensor::from_ints(dtype, &[], [1]),
            Self::Sum => Tensor::zeros(dtype, &[]),
        })
    }
}

fn infer_segments(cx: &Infer, input: Value, ids: Value, count: Dim) -> OpResult<TensorType> {
    let (input, ids) = (check::numbers(cx, input)?, check::indices(cx, ids)?);
    let fits = input.shape.get(..ids.rank()).is_some_and(|outer| Shape::from(outer).unify(&ids).is_some());
    ensure!(fits, "ids of shape {ids} do not fit the shape {}", input.shape);
    Ok(input.with_shape(input.shape.spliced(0..ids.rank(), [count])))
}

fn eval_segments(cx: &Eval, kind: SegmentKind, input: Value, ids: Value) -> OpResult<Tensor> {
    let (start, shape) = (kind.start(cx.result_dtype())?, cx.result_shape());
    let (run, mut moves) = (shape[1..].iter().product::<usize>(), Vec::new());
    for (slice, id) in cx.tensor(ids).to_i64s().into_iter().enumerate().filter(|&(_, id)| id >= 0) {
        let row = inside(id, shape[0])?;
        moves.extend((0..run).map(|at| (slice * run + at, row * run + at)));
    }
    combine(&start.broadcast(&shape), cx.tensor(input), moves, kind.scatter_kind().combiner())
}

fn zeros(cx: &Eval) -> Tensor {
    Tensor::zeros(cx.result_dtype(), &cx.result_shape())
}

fn scatter(base: &Tensor, indices: &Tensor, updates: &Tensor, combiner: Option<BinaryKind>) -> OpResult<Tensor> {
    let (starts, run) = slice_starts(base.shape(), indices)?;
    combine(base, updates, starts.into_iter().flat_map(|start| start..start + run).enumerate(), combiner)
}

/// `base`, after each move from an element of `updates` to one of its own.
pub(crate) fn combine(
    base: &Tensor,
    updates: &Tensor,
    moves: impl IntoIterator<Item = (usize, usize)>,
    combiner: Option<BinaryKind>,
) -> OpResult<Tensor> {
    fn fold<T: Copy>(
        mut base: Vec<T>,
        updates: &[T],
        moves: impl IntoIterator<Item = (usize, usize)>,
        step: impl Fn(T, T) -> T,
    ) -> Vec<T> {
        moves.into_iter().for_each(|(from, to)| base[to] = step(base[to], updates[from]));
        base
    }
    let (dtype, shape) = (base.dtype(), base.shape());
    let Some(kind) = combiner else {
        let mut sources: Vec<usize> = (0..base.count()).collect();
        moves.into_iter().for_each(|(from, to)| sources[to] = base.count() + from);
        let both = Tensor::concat(&[base, updates].map(|tensor| tensor.reshaped(&[tensor.count()])), 0);
        return Ok(both.take(sources, 1, shape));
    };
    match (kind.on_reals(), kind.on_ints()) {
        (Some(step), _) if dtype.is_float() => {
            Ok(Tensor::from_reals(dtype, shape, fold(base.to_reals(), &updates.to_reals(), moves, step)))
        }
        (_, Some(step)) if dtype.is_integer() || dtype == DType::Bool => {
            let step = |a, b| step(a, b).expect("it does not divide");
            Ok(Tensor::from_ints(dtype, shape, fold(base.to_ints(), &updates.to_ints(), moves, step)))
        }
        _ => Err(op_error!("it does not take {dtype}")),
    }
}
