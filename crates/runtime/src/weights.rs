//! The packed weights of a model, which all plans of a session and of its forks share.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rustc_hash::FxHashMap;
use tensmith_ir::{OpResult, Value};
use tensmith_kernels::{Gemm, IntegerPacking, NibbleProduct};

use crate::buffer::Buffer;
use crate::memory::whole_lines;

/// All that the layout of packed weights depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    Floats(Gemm),
    Integers(IntegerPacking),
    Nibbles(NibbleProduct),
}

/// A constant in one packing.
pub(crate) type Key = (Value, Packing);

/// Where some packed weights lie, if any plan still has them.
type Entry = (Weak<Buffer>, Range<usize>);

pub(crate) struct PackedWeights {
    /// Values from here on were made by one plan, and mean something else in another.
    value_bound: usize,
    /// The plans own the weights, so those of a shape that is no longer run are freed.
    entries: Mutex<FxHashMap<Key, Entry>>,
}

/// A share in some packed weights.
#[derive(Clone)]
pub(crate) struct Packed(Arc<Buffer>, Range<usize>);

impl PackedWeights {
    pub fn new(value_bound: usize) -> Self {
        Self { value_bound, entries: Mutex::default() }
    }

    /// Gives the weights of each key, which take so many words. Those that no plan has yet, `pack` is asked to write,
    /// by their number. They lie in one buffer and in order: so they get huge pages, and each kernel fetches the next's.
    pub fn get(&self, wanted: &[(Key, usize)], mut pack: impl FnMut(usize, &mut [f32])) -> OpResult<Vec<Packed>> {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let known = |key| entries.get(key).and_then(|(buffer, range)| Some(Packed(buffer.upgrade()?, range.clone())));
        let mut shares: FxHashMap<Key, Packed> =
            wanted.iter().filter_map(|(key, _)| Some((*key, known(key)?))).collect();
        let (mut missing, mut end) = (FxHashMap::default(), 0_usize);
        for (number, &(key, len)) in wanted.iter().enumerate().filter(|(_, (key, _))| !shares.contains_key(key)) {
            missing.entry(key).or_insert_with(|| {
                let start = end;
                end += whole_lines(len);
                (number, start..start + len)
            });
        }
        if !missing.is_empty() {
            let mut buffer = Buffer::zeroed(end)?;
            missing.values().for_each(|(number, range)| pack(*number, &mut buffer.floats_mut()[range.clone()]));
            let buffer = Arc::new(buffer);
            for (key, (_, range)) in missing {
                if key.0.index() < self.value_bound {
                    entries.insert(key, (Arc::downgrade(&buffer), range.clone()));
                }
                shares.insert(key, Packed(buffer.clone(), range));
            }
        }
        Ok(wanted.iter().map(|(key, _)| shares[key].clone()).collect())
    }
}

impl Packed {
    pub fn words(&self) -> &[f32] {
        &self.0.floats()[self.1.clone()]
    }
}

#[cfg(test)]
mod tests {
    use tensmith_ir::{Module, Type};

    use super::*;
    use crate::lower::dense_product;

    #[test]
    fn weights_are_packed_once_while_any_plan_has_them() {
        let mut module = Module::default();
        let region = module.new_region([Type::UNKNOWN, Type::UNKNOWN]);
        let (&[shared, own], mut packings) = (module.arguments(region), 0) else { unreachable!() };
        let weights = PackedWeights::new(own.index());
        let mut get = |value, rows| {
            let key = (value, Packing::Floats(dense_product(rows, 2, 2).packing()));
            (weights.get(&[(key, 4); 2], |_, _| packings += 1).unwrap(), packings)
        };
        let held = [get(shared, 1), get(shared, 5), get(own, 1), get(own, 1)];
        assert_eq!(held.map(|(_, packings)| packings), [1, 1, 2, 3]);
        assert_eq!(get(shared, 1).1, 4);
    }
}
