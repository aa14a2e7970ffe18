//! The packed weights of a model, which all plans of a session and of its forks share.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use tensmith_ir::{OpResult, Value};
use tensmith_kernels::{Gemm, IntegerProduct};

use crate::buffer::Buffer;

type Slot = Arc<OnceLock<OpResult<Arc<Buffer>>>>;

/// All that the layout of packed weights depends on.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    Floats(Gemm),
    Integers(IntegerProduct),
}

pub(crate) struct PackedWeights {
    /// Values from here on were made by one plan, and mean something else in another.
    value_bound: usize,
    slots: Mutex<FxHashMap<(Value, Packing), Slot>>,
}

impl PackedWeights {
    pub fn new(value_bound: usize) -> Self {
        Self { value_bound, slots: Mutex::default() }
    }

    /// A constant in one packing. Only the first to ask has to `pack` it, and others wait for that.
    pub fn get(
        &self,
        constant: Value,
        packing: Packing,
        pack: impl FnOnce() -> OpResult<Buffer>,
    ) -> OpResult<Arc<Buffer>> {
        if constant.index() >= self.value_bound {
            return pack().map(Arc::new);
        }
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = slots.entry((constant, packing)).or_default().clone();
        drop(slots);
        slot.get_or_init(|| pack().map(Arc::new)).clone()
    }
}
