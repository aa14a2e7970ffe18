//! Reductions, scans and searches along axes.

use std::cmp::Reverse;

use tensmith_ir::{DType, Dim, ElementType, Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op};

use crate::{BinaryKind, check};

op! {
    /// Combines the elements along `axes`, which may repeat and count from the end.
    Reduce, ReduceKind {
        All = "tfl.reduce_all",
        Any = "tfl.reduce_any",
        Max = "tfl.reduce_max",
        /// Integers round toward zero.
        Mean = "tfl.mean",
        Min = "tfl.reduce_min",
        Product = "tfl.reduce_prod",
        Sum = "tfl.sum",
    } { input: Value, axes: Value, keep_dims: bool = false }
    infer: infer_reduce,
    sizes: reduce_sizes,
    eval: eval_reduce,
}

impl Reduce {
    /// For each axis of the input, whether it is reduced, if `axes` is known.
    pub fn reduced(&self, cx: &Infer) -> OpResult<Option<Vec<bool>>> {
        let mut reduced = vec![false; cx.shape(self.input)?.rank()];
        let Some(axes) = cx.ints(self.axes) else { return Ok(None) };
        for axis in axes {
            let axis = check::axis(axis, reduced.len())?;
            reduced[axis] = true;
        }
        Ok(Some(reduced))
    }
}

impl ReduceKind {
    /// The op that combines two elements, and what no elements give.
    fn step(self) -> (BinaryKind, f64) {
        match self {
            Self::All => (BinaryKind::LogicalAnd, 1.0),
            Self::Any => (BinaryKind::LogicalOr, 0.0),
            Self::Max => (BinaryKind::Maximum, f64::NEG_INFINITY),
            Self::Min => (BinaryKind::Minimum, f64::INFINITY),
            Self::Product => (BinaryKind::Mul, 1.0),
            Self::Mean | Self::Sum => (BinaryKind::Add, 0.0),
        }
    }
}

fn infer_reduce(cx: &Infer, op: &Reduce) -> OpResult<TensorType> {
    let input = check::numbers(cx, op.input)?;
    check::indices(cx, op.axes)?;
    let dtype = cx.dtype(op.input)?;
    let is_logical = matches!(op.kind, ReduceKind::All | ReduceKind::Any);
    ensure!(is_logical == (dtype == DType::Bool) && !dtype.is_complex(), "it does not take {dtype}");
    let kept =
        |(&size, reduced): (&Dim, bool)| if reduced { op.keep_dims.then_some(Dim::Fixed(1)) } else { Some(size) };
    Ok(input.with_shape(match op.reduced(cx)? {
        Some(reduced) => input.shape.iter().zip(reduced).filter_map(kept).collect(),
        None if op.keep_dims => Shape::unknown(input.shape.rank()),
        None => Shape::unknown(input.shape.rank().saturating_sub(cx.sizes(op.axes)?.rank())),
    }))
}

fn reduce_sizes(cx: &Infer, op: &Reduce) -> Option<Shape> {
    let is_count = op.kind == ReduceKind::Product && op.reduced(cx).ok()?? == [true];
    is_count.then_some([cx.sizes(op.input).ok()?.count()].into())
}

fn eval_reduce(cx: &Eval, op: &Reduce) -> OpResult<Tensor> {
    let (reduced, shape) = (op.reduced(cx)?.expect("the axes are actual"), cx.result_shape());
    let (rows, len) = moved_last(cx.tensor(op.input), |axis| reduced[axis]);
    let (dtype, (step, empty)) = (rows.dtype(), op.kind.step());
    let spans = (0..shape.iter().product()).map(|row: usize| row * len..(row + 1) * len);
    let divisor = if op.kind == ReduceKind::Mean { len } else { 1 };
    Ok(if dtype.is_float() {
        let (values, step) = (rows.to_reals(), step.on_reals().expect("it is arithmetic"));
        Tensor::from_reals(
            dtype,
            &shape,
            spans.map(|row| values[row].iter().copied().fold(empty, step) / divisor as f64),
        )
    } else {
        let (values, step) = (rows.to_ints(), step.on_ints().expect("it is arithmetic or logical"));
        let (least, greatest) = dtype.integer_range().unwrap_or((0, 1));
        let total = |row: &[i128]| row.iter().copied().try_fold((empty as i128).clamp(least, greatest), step);
        Tensor::from_ints(dtype, &shape, spans.map(|row| total(&values[row]).unwrap_or(0) / divisor.max(1) as i128))
    })
}

/// A tensor with the `chosen` axes moved to the end, and the number of elements that they span.
fn moved_last(input: &Tensor, chosen: impl Fn(usize) -> bool) -> (Tensor, usize) {
    let (last, first): (Vec<_>, Vec<_>) = (0..input.shape().len()).partition(|&axis| chosen(axis));
    (input.permuted(&[first, last.clone()].concat()), last.iter().map(|&axis| input.shape()[axis]).product())
}

op! {
    /// The index of the first greatest or least element along `axis`.
    ArgReduce, ArgKind { Max = "tfl.arg_max", Min = "tfl.arg_min" } { input: Value, axis: Value, index: ElementType }
    infer: infer_arg_reduce,
    eval: eval_arg_reduce,
}

fn infer_arg_reduce(cx: &Infer, op: &ArgReduce) -> OpResult<TensorType> {
    let shape = check::numbers(cx, op.input)?.shape;
    let Some(axis) = check::axis_operand(cx, op.axis, shape.rank())? else {
        return check::index_type(&op.index, Shape::unknown(shape.rank().saturating_sub(1)));
    };
    ensure!(shape[axis] != Dim::Fixed(0), "the axis that it searches is empty");
    check::index_type(&op.index, shape.spliced(axis..axis + 1, []))
}

fn eval_arg_reduce(cx: &Eval, op: &ArgReduce) -> OpResult<Tensor> {
    let input = cx.tensor(op.input);
    let searched = check::axis_operand(cx, op.axis, input.shape().len())?;
    let (rows, len) = moved_last(input, |axis| Some(axis) == searched);
    let (ranks, flip) = (ranks(&rows), if op.kind == ArgKind::Max { 0 } else { -1 });
    let first_best = |row: &[i64]| {
        let best = row.iter().fold(i64::MIN, |best, rank| best.max(rank ^ flip)) ^ flip;
        row.iter().take_while(|&&rank| rank != best).count() as i128
    };
    Ok(Tensor::from_ints(cx.result_dtype(), &cx.result_shape(), ranks.chunks(len).map(first_best)))
}

/// For each element, an integer that orders as it does. NaN is below every number.
fn ranks(tensor: &Tensor) -> Vec<i64> {
    let of_real = |x: f64| {
        let magnitude = x.abs().to_bits() as i64;
        if x.is_nan() {
            i64::MIN
        } else if x < 0.0 {
            -magnitude
        } else {
            magnitude
        }
    };
    match tensor.dtype() {
        dtype if dtype.is_float() => tensor.to_reals().into_iter().map(of_real).collect(),
        DType::U64 => tensor.to_i64s().into_iter().map(|bits| bits ^ i64::MIN).collect(),
        _ => tensor.to_i64s(),
    }
}

op! {
    /// The `k` greatest elements of each row in falling order, and their `int32` indices. Equals keep their order.
    TopK = "tfl.topk_v2" { input: Value, k: Value }
    infer: infer_top_k,
    eval: eval_top_k,
}

fn infer_top_k(cx: &Infer, op: &TopK) -> OpResult<Vec<TensorType>> {
    let (input, [k]) = (check::numbers(cx, op.input)?, check::sizes(cx, op.k)?);
    let last = check::axis(-1, input.shape.rank())?;
    ensure!(
        k.fixed().zip(input.shape[last].fixed()).is_none_or(|(k, len)| k <= len),
        "its rows have fewer than {k} elements"
    );
    let shape = input.shape.with(last, k);
    Ok(vec![input.with_shape(shape.clone()), TensorType::new(DType::I32, shape)])
}

fn eval_top_k(cx: &Eval, op: &TopK) -> OpResult<Vec<Tensor>> {
    let (input, shape) = (cx.tensor(op.input), cx.result_shape());
    let (len, k) = (input.shape()[shape.len() - 1].max(1), shape[shape.len() - 1]);
    let mut top = Vec::new();
    for (row, first) in ranks(input).chunks(len).zip((0..).step_by(len)).filter(|_| k > 0) {
        // The candidates are cut back to the best `k` whenever there are twice as many, which raises the bar.
        let (mut kept, mut bar) = (Vec::new(), None);
        for (at, &rank) in (first..).zip(row) {
            if Some(rank) > bar {
                kept.push((Reverse(rank), at));
                if kept.len() == 2 * k {
                    bar = Some(kept.select_nth_unstable(k - 1).1.0.0);
                    kept.truncate(k);
                }
            }
        }
        kept.sort_unstable();
        top.extend(kept[..k].iter().map(|&(_, at)| at));
    }
    let top = || top.iter().copied();
    Ok(vec![input.take(top(), 1, &shape), Tensor::from_vec(&shape, top().map(|at| (at % len) as i32).collect())])
}

op! {
    /// The running sum along `axis`.
    Cumsum = "tfl.cumsum" {
        input: Value,
        axis: Value,
        /// Whether each sum leaves out its own element.
        exclusive: bool = false,
        reverse: bool = false,
    }
    infer: infer_cumsum,
    eval: eval_cumsum,
}

fn infer_cumsum(cx: &Infer, op: &Cumsum) -> OpResult<TensorType> {
    check::axis_operand(cx, op.axis, cx.shape(op.input)?.rank())?;
    ensure!(!cx.dtype(op.input)?.is_complex(), "it does not take complex numbers");
    check::numbers(cx, op.input)
}

fn eval_cumsum(cx: &Eval, op: &Cumsum) -> OpResult<Tensor> {
    fn scan<T: Copy + Default + std::ops::AddAssign>(
        mut values: Vec<T>,
        len: usize,
        step: usize,
        op: &Cumsum,
    ) -> Vec<T> {
        for first in (0..values.len()).step_by((len * step).max(1)).flat_map(|block| block..block + step) {
            let mut sum = T::default();
            for index in 0..len {
                let value = &mut values[first + step * if op.reverse { len - 1 - index } else { index }];
                let before = sum;
                sum += *value;
                *value = if op.exclusive { before } else { sum };
            }
        }
        values
    }
    let input = cx.tensor(op.input);
    let (dtype, shape) = (input.dtype(), input.shape());
    let axis = check::axis_operand(cx, op.axis, shape.len())?.expect("the axis is actual");
    let (len, step) = (shape[axis], shape[axis + 1..].iter().product());
    Ok(if dtype.is_float() {
        Tensor::from_reals(dtype, shape, scan(input.to_reals(), len, step, op))
    } else {
        Tensor::from_ints(dtype, shape, scan(input.to_ints(), len, step, op))
    })
}
