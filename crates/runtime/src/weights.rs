//! The packed weights of a model, which all plans of a session and of its forks share.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use rustc_hash::FxHashMap;
use tensmith_ir::{OpResult, Value};
use tensmith_kernels::{Gemm, IntegerProduct};

use crate::buffer::Buffer;

type Slot = OnceLock<OpResult<Buffer>>;

/// All that the layout of packed weights depends on.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    Floats(Gemm),
    Integers(IntegerProduct),
}

pub(crate) struct PackedWeights {
    /// Values from here on were made by one plan, and mean something else in another.
    value_bound: usize,
    /// The plans own the weights, so those of a shape that is no longer run are freed.
    slots: Mutex<FxHashMap<(Value, Packing), Weak<Slot>>>,
}

/// A share in some packed weights.
pub(crate) struct Packed(Arc<Slot>);

impl PackedWeights {
    pub fn new(value_bound: usize) -> Self {
        Self { value_bound, slots: Mutex::default() }
    }

    /// A constant in one packing. Only the first to ask has to `pack` it, and others wait for that.
    pub fn get(&self, constant: Value, packing: Packing, pack: impl FnOnce() -> OpResult<Buffer>) -> OpResult<Packed> {
        let mut slot = Arc::default();
        if constant.index() < self.value_bound {
            let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
            let shared = slots.entry((constant, packing)).or_default();
            slot = shared.upgrade().unwrap_or(slot);
            *shared = Arc::downgrade(&slot);
        }
        slot.get_or_init(pack).as_ref().map_err(Clone::clone)?;
        Ok(Packed(slot))
    }
}

impl Packed {
    pub fn words(&self) -> &[f32] {
        self.0.get().and_then(|packed| packed.as_ref().ok()).expect("a share is given only in what was packed").floats()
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
            let packing = Packing::Floats(dense_product(rows, 2, 2).packing());
            (weights.get(value, packing, || Buffer::zeroed(4).inspect(|_| packings += 1)).unwrap(), packings)
        };
        let held = [get(shared, 1), get(shared, 5), get(own, 1), get(own, 1)];
        assert_eq!(held.map(|(_, packings)| packings), [1, 1, 2, 3]);
        assert_eq!(get(shared, 1).1, 4);
    }
}
