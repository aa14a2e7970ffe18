//! One number for each distinct constant.

use rustc_hash::FxHashMap;

use crate::Tensor;

/// A constant's place in a [`ConstantPool`]. Places count up from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConstantId(pub usize);

/// The distinct constants of a module, so that equal ones are stored once.
///
/// Large weights are told apart by a few sampled elements, and are read whole only when those agree.
#[derive(Debug, Default)]
pub struct ConstantPool {
    ids: FxHashMap<Tensor, ConstantId>,
    constants: Vec<Tensor>,
}

impl ConstantPool {
    /// The place of the constant with this type, shape and content.
    pub fn intern(&mut self, constant: &Tensor) -> ConstantId {
        *self.ids.entry(constant.clone()).or_insert_with(|| {
            self.constants.push(constant.clone());
            ConstantId(self.constants.len() - 1)
        })
    }

    /// The constants, by place.
    pub fn constants(&self) -> &[Tensor] {
        &self.constants
    }
}
