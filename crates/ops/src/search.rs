//! Ops that find elements: where they are true, which are distinct, and between which boundaries they lie.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Dim, Eval, Infer, OpResult, Tensor, TensorType, Value, ensure, op};

use crate::check;

op! {
    /// A row of `int64` indices for each element that is not zero.
    Where = "tfl.where" { condition: Value }
    infer: |cx, op| {
        let rank = check::numbers(cx, op.condition)?.shape.rank();
        Ok(TensorType::new(DType::I64, [Dim::Unknown, rank.into()]))
    },
    eval: eval_where,
}

fn eval_where(cx: &Eval, op: &Where) -> OpResult<Tensor> {
    let (holds, shape) = (cx.tensor(op.condition).to_bools(), cx.tensor(op.condition).shape());
    let found: Vec<usize> = (0..holds.len()).filter(|&at| holds[at]).collect();
    let mut indices = vec![0; found.len() * shape.len()];
    for (row, mut rest) in indices.chunks_mut(shape.len().max(1)).zip(found.iter().copied()) {
        row.iter_mut().zip(shape).rev().for_each(|(index, size)| (*index, rest) = ((rest % size) as i64, rest / size));
    }
    Ok(Tensor::from_vec(&[found.len(), shape.len()], indices))
}

op! {
    /// The distinct elements of a vector in the order in which they first occur, and each element's place among them.
    Unique = "tfl.unique" { input: Value, index as "idx_out_type": DType = DType::I32 }
    infer: infer_unique,
    eval: eval_unique,
}

fn infer_unique(cx: &Infer, op: &Unique) -> OpResult<Vec<TensorType>> {
    let places = check::index_type(&op.index.into(), cx.dims::<1>(op.input)?)?;
    ensure!(!cx.dtype(op.input)?.is_complex(), "it does not take complex numbers");
    Ok(vec![cx.ty(op.input)?.with_shape([Dim::Unknown]), places])
}

fn eval_unique(cx: &Eval, op: &Unique) -> OpResult<Vec<Tensor>> {
    let input = cx.tensor(op.input);
    let (firsts, places) = match input.dtype() {
        DType::String => group(input.strings()),
        // The two zeros are equal, and no NaN equals another.
        dtype if dtype.is_float() => {
            let key = |(at, x): (usize, f64)| ((x + 0.0).to_bits(), x.is_nan().then_some(at));
            group(input.to_reals().into_iter().enumerate().map(key))
        }
        _ => group(input.to_ints()),
    };
    let count = firsts.len();
    Ok(vec![input.take(firsts, 1, &[count]), Tensor::from_ints(op.index, input.shape(), places)])
}

/// Where each distinct key first occurs, and which of them each key is.
fn group<Key: Hash + Eq>(keys: impl IntoIterator<Item = Key>) -> (Vec<usize>, Vec<i128>) {
    let (mut seen, mut firsts, mut places) = (FxHashMap::default(), Vec::new(), Vec::new());
    for (at, key) in keys.into_iter().enumerate() {
        let place = *seen.entry(key).or_insert(firsts.len());
        firsts.extend((place == firsts.len()).then_some(at));
        places.push(place as i128);
    }
    (firsts, places)
}

op! {
    /// For each element, as `int32`, how many of the rising `boundaries` are not above it.
    Bucketize = "tfl.bucketize" { input: Value, boundaries: Vec<f32> }
    infer: infer_bucketize,
    eval: eval_bucketize,
}

fn infer_bucketize(cx: &Infer, op: &Bucketize) -> OpResult<TensorType> {
    ensure!(op.boundaries.is_sorted(), "its boundaries are not sorted");
    Ok(TensorType::new(DType::I32, check::numbers(cx, op.input)?.shape))
}

fn eval_bucketize(cx: &Eval, op: &Bucketize) -> OpResult<Tensor> {
    let input = cx.tensor(op.input);
    // An integer is compared as a `float32`, as in TensorFlow and LiteRT.
    let numbers = if input.dtype().is_float() { input.to_reals() } else { input.cast(DType::F32).to_reals() };
    let bucket = |x: f64| op.boundaries.partition_point(|&boundary| x.is_nan() || f64::from(boundary) <= x) as i32;
    Ok(Tensor::from_vec(input.shape(), numbers.into_iter().map(bucket).collect()))
}
