//! Lookup tables.

use rustc_hash::FxHashMap;
use tensmith_ir::{Builder, DType, Dim, Effects, ElementType, Infer, OpResult, Tensor, TensorType, Value, ensure, op};

use crate::{BinaryKind, Emit, Gather, check};

op! {
    /// The handle of the table `id`, which is filled once and lasts from one run to the next.
    Hashtable = "tfl.hashtable" {
        id as "table_id": i32,
        key_dtype: DType,
        value_dtype: DType,
        /// Distinct keys that it starts with, each with its index as its value. LiteRT wants an import instead.
        initial_keys: Option<Tensor>,
    }
    infer: |_, _| Ok(TensorType::new(ElementType::Resource(None), [Dim::Fixed(1)])),
    facts: { folds: false },
}

op! {
    /// The value of each of `keys`, or `default` where the table lacks it.
    HashtableFind = "tfl.hashtable_find" { table: Value, keys: Value, default: Value }
    infer: |cx, op| check::single(cx, op.default).and(Ok(cx.ty(op.default)?.with_shape(cx.shape(op.keys)?))),
    facts: { effects: Effects::Reads },
}

op! {
    /// Fills a table, unless it has been filled.
    HashtableImport = "tfl.hashtable_import" { table: Value, keys: Value, values: Value }
    infer: infer_import,
    facts: { effects: Effects::Writes },
}

fn infer_import(cx: &Infer, op: &HashtableImport) -> OpResult<Vec<TensorType>> {
    check::unify("the number of entries", cx.shape(op.keys)?.count(), cx.shape(op.values)?.count()).map(|_| Vec::new())
}

op! {
    /// The number of a table's entries.
    HashtableSize = "tfl.hashtable_size" { table: Value }
    infer: |_, _| Ok(TensorType::new(DType::I64, [Dim::Fixed(1)])),
    facts: { effects: Effects::Reads },
}

/// The entries of a table that is in use.
#[derive(Clone, Debug)]
pub(crate) struct Entries {
    places: FxHashMap<Vec<u8>, usize>,
    values: Tensor,
}

impl Entries {
    /// Of equal keys, the first counts.
    pub fn new(keys: &Tensor, values: &Tensor) -> Self {
        let places = key_bytes(keys).into_iter().enumerate().rev().map(|(place, key)| (key, place)).collect();
        Self { places, values: values.reshaped(&[values.count()]) }
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn find(&self, keys: &Tensor, default: &Tensor) -> OpResult<Tensor> {
        ensure!(default.dtype() == self.values.dtype(), "its table holds {}", self.values.dtype());
        let places =
            key_bytes(keys).into_iter().map(|key| self.places.get(&key).copied().unwrap_or(self.values.count()));
        Ok(Tensor::concat(&[self.values.clone(), default.reshaped(&[1])], 0).take(places, 1, keys.shape()))
    }
}

fn key_bytes(keys: &Tensor) -> Vec<Vec<u8>> {
    match keys.dtype() {
        DType::String => keys.strings().into_iter().map(Into::into).collect(),
        dtype => keys.bytes().chunks(dtype.width()).map(Into::into).collect(),
    }
}

/// Where each distinct key first stands in a vector, in order.
pub fn distinct_keys(keys: &Tensor) -> Vec<usize> {
    let mut places: Vec<usize> = Entries::new(keys, keys).places.into_values().collect();
    places.sort_unstable();
    places
}

/// Emits the entry of the vector `values` for each of `queries` that is among `keys`, and `default` for any other.
///
/// Only strings need a table of the runtime's. Integers are found by bisection, which any target can run.
pub fn lookup(b: &mut Builder, keys: &Tensor, values: Tensor, queries: Value, default: Value) -> OpResult<Value> {
    let dtype = keys.dtype();
    ensure!(dtype == DType::String || dtype.is_integer(), "keys of type {dtype} are not supported");
    ensure!(b.facts().dtype(queries)? == dtype && keys.count() > 0, "its table is empty, or has keys of another type");
    let mut places = distinct_keys(keys);
    if dtype.is_integer() {
        let ints = keys.to_ints();
        places.sort_by_key(|&place| ints[place]);
    }
    let [keys, values] = [keys, &values].map(|column| column.take(places.iter().copied(), 1, &[places.len()]));
    let indices = if dtype == DType::String { find_strings(b, keys, queries)? } else { bisect(b, keys, queries)? };
    let parts = vec![b.constant(values), b.reshape(default, &[Dim::Fixed(1)])?];
    let input = b.concat(parts, 0)?;
    b.emit(Gather { input, indices, axis: 0, batch_dims: 0 })
}

/// The place of each query among `keys`, or the number of keys.
fn find_strings(b: &mut Builder, keys: Tensor, queries: Value) -> OpResult<Value> {
    let (default, id) = (b.constant(Tensor::scalar(keys.count() as i64)), b.op_bound() as i32);
    let table =
        b.emit(Hashtable { id, key_dtype: DType::String, value_dtype: DType::I64, initial_keys: Some(keys) })?;
    b.emit(HashtableFind { table, keys: queries, default })
}

/// The same for sorted integers.
fn bisect(b: &mut Builder, keys: Tensor, queries: Value) -> OpResult<Value> {
    let count = keys.count();
    let (input, mut place) = (b.constant(keys), b.int(0));
    let key_at = |b: &mut Builder, indices| b.emit(Gather { input, indices, axis: 0, batch_dims: 0 });
    for step in (0..count.next_power_of_two().ilog2()).rev() {
        let further = b.add(place, f64::from(1 << step))?;
        let further = b.binary(BinaryKind::Minimum, further, (count - 1) as f64)?;
        let key = key_at(b, further)?;
        let is_within = b.binary(BinaryKind::LessEqual, key, queries)?;
        place = b.select(is_within, further, place)?;
    }
    let (key, absent) = (key_at(b, place)?, b.int(count as i32));
    let is_found = b.binary(BinaryKind::Equal, key, queries)?;
    b.select(is_found, place, absent)
}
