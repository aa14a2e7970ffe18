//! A `tf.data` pipeline over tensors of the graph, and its reduction as a loop.

use tensmith_ir::{Attribute, DType, OpId, OpResult, Region, Value, ensure, op_error};
use tensmith_ops::{BinaryKind, Emit, Gather, Range, holds};

use super::table::Lowering::Structural;
use super::table::Row;
use super::{Lowered, Lowerer, gaps_among, tensors};

pub const ROWS: &[Row] = &[
    (&["TensorSliceDataset"], Structural(|lowerer, op, operands, into| slices(lowerer, op, tensors(operands)?, into))),
    (&["TensorDataset"], Structural(single)),
    (&["RangeDataset"], Structural(range)),
    (&["TakeDataset"], Structural(|lowerer, op, operands, into| cut(lowerer, op, operands, into, true))),
    (&["SkipDataset"], Structural(|lowerer, op, operands, into| cut(lowerer, op, operands, into, false))),
    (&["BatchDataset", "BatchDatasetV2"], Structural(batch)),
    (&["MapDataset"], Structural(|lowerer, op, operands, _| map(lowerer, op, operands, 0))),
    (
        &["ParallelMapDataset", "ParallelMapDatasetV2"],
        Structural(|lowerer, op, operands, _| map(lowerer, op, operands, 1)),
    ),
    (&["CacheDatasetV2", "OptionsDataset", "PrefetchDataset"], Structural(|_, _, operands, _| Ok(operands.to_vec()))),
    (&["ReduceDataset"], Structural(reduce)),
];

/// Any larger batch holds all rows too, and would overflow an index.
const MAX_BATCH: f64 = (1 << 30) as f64;

/// Elements `first..end` of some tensors, each then put through some functions. The bounds are `int32` scalars.
#[derive(Clone)]
pub struct Dataset {
    columns: Vec<Value>,
    /// How many rows make an element, if they are batched, and how many rows there are.
    batch: Option<(Value, Value)>,
    first: Value,
    end: Value,
    /// Each map's op, and what its function captures.
    maps: Vec<(OpId, Vec<Lowered>)>,
}

impl Lowerer<'_> {
    fn dataset(&self, operands: &[Lowered]) -> OpResult<Dataset> {
        match operands.first() {
            Some(&Lowered::Dataset(index)) if gaps_among(operands).is_empty() => Ok(self.datasets[index].clone()),
            _ => Err(op_error!("it needs a dataset that is made in the graph, from tensors or a range")),
        }
    }

    fn add_dataset(&mut self, dataset: Dataset) -> OpResult<Vec<Lowered>> {
        self.datasets.push(dataset);
        Ok(vec![Lowered::Dataset(self.datasets.len() - 1)])
    }

    /// Lowers the function `f` of an op.
    fn call_own(&mut self, op: OpId, inputs: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
        let callee = self.callee(self.source[op].attributes().get("f"), inputs.len())?;
        Ok(self.call(op, callee, inputs, into))
    }

    fn element(&mut self, op: OpId, dataset: &Dataset, index: Value, into: Region) -> OpResult<Vec<Lowered>> {
        let (mut b, mut indices) = (self.builder(op, into), index);
        if let Some((size, rows)) = dataset.batch {
            let (start, step) = (b.mul(index, size)?, b.int(1));
            let limit = b.add(start, size).and_then(|limit| b.binary(BinaryKind::Minimum, limit, rows))?;
            indices = b.emit(Range { start, limit, step })?;
        }
        let row = |&input: &Value| b.emit(Gather { input, indices, axis: 0, batch_dims: 0 }).map(Lowered::Tensor);
        let rows: Vec<Lowered> = dataset.columns.iter().map(row).collect::<OpResult<_>>()?;
        dataset
            .maps
            .iter()
            .try_fold(rows, |element, (map, captured)| self.call_own(*map, &[&element[..], captured].concat(), into))
    }
}

fn slices(lowerer: &mut Lowerer, op: OpId, columns: Vec<Value>, into: Region) -> OpResult<Vec<Lowered>> {
    let mut b = lowerer.builder(op, into);
    let column = columns.first().copied().filter(|&column| b.facts().shape(column).is_ok_and(|shape| shape.rank() > 0));
    let (first, end) = (b.int(0), b.size_of(column.ok_or_else(|| op_error!("it has nothing to slice"))?, [0])?);
    lowerer.add_dataset(Dataset { columns, batch: None, first, end, maps: Vec::new() })
}

fn single(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let mut b = lowerer.builder(op, into);
    let columns = tensors(operands)?.into_iter().map(|tensor| b.expand_dims(tensor, 0)).collect::<OpResult<_>>()?;
    slices(lowerer, op, columns, into)
}

fn range(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let mut n = lowerer.node(op, tensors(operands)?, into);
    let [start, limit, step] = n.inputs()?;
    let (numbers, types): (_, Vec<DType>) = (n.emit(Range { start, limit, step })?, n.attr("output_types")?);
    let columns = types.into_iter().map(|dtype| n.cast(numbers, dtype)).collect::<OpResult<_>>()?;
    slices(lowerer, op, columns, into)
}

/// Keeps or drops so many first elements. A negative count means all.
fn cut(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region, keeps: bool) -> OpResult<Vec<Lowered>> {
    let (dataset, mut n) = (lowerer.dataset(operands)?, lowerer.node(op, tensors(&operands[1..])?, into));
    let inputs = [n.input()?, dataset.first, dataset.end];
    let place = n.compute(inputs, |[count, first, end]| {
        // The count is an `int64`, and may be too large for an index.
        let within = count.min((end - first).cast_like(count)).to_index();
        Ok(count.lt(0.0).select(end, first + within))
    })?;
    lowerer.add_dataset(if keeps { Dataset { end: place, ..dataset } } else { Dataset { first: place, ..dataset } })
}

fn batch(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let (dataset, mut n) = (lowerer.dataset(operands)?, lowerer.node(op, tensors(&operands[1..])?, into));
    let is_plain = dataset.batch.is_none() && dataset.maps.is_empty() && n.facts().int(dataset.first) == Some(0);
    ensure!(is_plain, "only a dataset that is not yet mapped, batched or skipped into can be batched");
    let (&size, drops_rest) = n.operands.split_first().ok_or_else(|| op_error!("it has no batch size"))?;
    let drops_rest = drops_rest.first().map_or(Some(false), |&drops| holds(&[n.facts().constant(drops)?.clone()]).ok());
    let drops_rest = drops_rest.ok_or_else(|| op_error!("`drop_remainder` must be one constant boolean"))?;
    let size = n.compute([size], |[size]| Ok(size.min(MAX_BATCH).to_index()))?;
    let end =
        n.compute([dataset.end, size], |[rows, size]| Ok(if drops_rest { rows } else { rows + (size - 1.0) } / size))?;
    lowerer.add_dataset(Dataset { batch: Some((size, dataset.end)), end, ..dataset })
}

/// The last `options` operands say how to run the function, and not what it captures.
fn map(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], options: usize) -> OpResult<Vec<Lowered>> {
    let mut dataset = lowerer.dataset(operands)?;
    dataset.maps.push((op, operands.get(1..operands.len() - options).unwrap_or_default().to_vec()));
    lowerer.add_dataset(dataset)
}

fn reduce(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let dataset = lowerer.dataset(operands)?;
    let carried = lowerer.source[op].attributes().get("Tstate").and_then(Attribute::as_list).map_or(0, <[_]>::len);
    let (state, captured) =
        operands[1..].split_at_checked(carried).ok_or_else(|| op_error!("it has too few operands"))?;
    lowerer.count_up(op, [dataset.first, dataset.end], state, into, |lowerer, index, state, into| {
        let element = lowerer.element(op, &dataset, index, into)?;
        lowerer.call_own(op, &[state, &element, captured].concat(), into)
    })
}
