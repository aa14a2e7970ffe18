//! Which function lowers which class. Each family of layers or functions lists its own rows.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tensmith_ir::OpResult;
use tensmith_ops::Term;

use super::call::Call;
use super::{functions, layers, network};
use crate::model::Flow;

/// Some [classes](crate::model::Layer::class), and how they are lowered.
pub type Row = (&'static [&'static str], Lowering);

pub type Lowering = fn(&Call) -> OpResult<Vec<Flow>>;

/// Rows: `"Class" | "Other" => |call| ...`, each giving any kind of [`Outputs`].
macro_rules! rows {
    ($($($class:literal)|+ => $lower:expr,)+) => {
        &[$((&[$($class),+], |call| $crate::lower::table::outputs(call, $lower))),+]
    };
}
pub(super) use rows;

pub fn outputs<'f, T: Outputs>(call: &Call<'f>, lower: impl FnOnce(&Call<'f>) -> OpResult<T>) -> OpResult<Vec<Flow>> {
    lower(call).map(T::into_flows)
}

/// What a lowering may give. A bare term has no mask.
pub trait Outputs {
    fn into_flows(self) -> Vec<Flow>;
}

impl Outputs for Flow {
    fn into_flows(self) -> Vec<Flow> {
        vec![self]
    }
}

impl Outputs for Term<'_> {
    fn into_flows(self) -> Vec<Flow> {
        vec![Flow::new(self.value, None)]
    }
}

impl<T: Outputs> Outputs for Vec<T> {
    fn into_flows(self) -> Vec<Flow> {
        self.into_iter().flat_map(T::into_flows).collect()
    }
}

pub fn find(class: &str) -> Option<Lowering> {
    static BY_CLASS: LazyLock<FxHashMap<&str, Lowering>> = LazyLock::new(|| {
        let rows = [&[network::ROWS], layers::FAMILIES, functions::FAMILIES].concat().into_iter().flatten();
        rows.flat_map(|&(classes, lowering)| classes.iter().map(move |&class| (class, lowering))).collect()
    });
    BY_CLASS.get(class).copied()
}
