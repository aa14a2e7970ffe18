//! Which function lowers which op. Each family of ops lists its own rows.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tensmith_ir::{Op, OpId, OpResult, Region, Role, Values};

use super::*;

/// The ops that steer, or that keep state. They see their operands as they are.
const FAMILIES: &[&[Row]] = &[
    control::ROWS,
    custom::ROWS,
    dataset::ROWS,
    list_ops::ROWS,
    lookup::ROWS,
    loops::ROWS,
    negation::ROWS,
    optimizer::ROWS,
    state::HANDLE,
    state::ROWS,
    xla::MODULE,
];

/// The ops that compute tensors from tensors, for which half precision is widened.
const COMPUTING: &[&[Row]] = &[
    array::ROWS,
    audio::ROWS,
    color::ROWS,
    complex::ROWS,
    convolution::ROWS,
    detection::ROWS,
    diagonal::ROWS,
    gradient::ROWS,
    linalg::ROWS,
    math::ROWS,
    nn::ROWS,
    patches::ROWS,
    quantize::ROWS,
    random::ROWS,
    reduce::ROWS,
    resample::ROWS,
    scatter::ROWS,
    sparse::ROWS,
    special::ROWS,
    xla::ROWS,
];

/// The names of some ops without `tf.`, and how they are lowered.
pub type Row = (&'static [&'static str], Lowering);

#[derive(Clone, Copy)]
pub enum Lowering {
    /// From tensors to tensors.
    Plain(fn(&mut Node) -> OpResult<Values>),
    /// The same, with half precision computed in `float32`.
    Widened(fn(&mut Node) -> OpResult<Values>),
    /// With tensor lists among the operands or the results.
    Listed(fn(&mut Node, &[Lowered]) -> OpResult<Vec<Lowered>>),
    /// With the whole lowerer, into a region, and from operands that may be missing.
    Structural(LowerStructure),
}

type LowerStructure = fn(&mut Lowerer, OpId, &[Lowered], Region) -> OpResult<Vec<Lowered>>;

/// Rows of plain lowerings: `"Name" | "Other" => |node| ...`, each giving one value or several.
macro_rules! rows {
    ($($($name:literal)|+ => $lower:expr,)+) => {
        &[$((
            &[$($name),+],
            $crate::lower::table::Lowering::Plain(|node| {
                let lower: fn(&mut $crate::lower::node::Node) -> tensmith_ir::OpResult<_> = $lower;
                lower(node).map($crate::lower::node::Outputs::into_values)
            }),
        )),+]
    };
}
pub(super) use rows;

/// The name of every TensorFlow op that can be lowered.
pub fn supported_ops() -> impl Iterator<Item = &'static str> {
    by_name(FAMILIES).chain(by_name(COMPUTING)).map(|(name, _)| name)
}

fn by_name(families: &'static [&[Row]]) -> impl Iterator<Item = (&'static str, Lowering)> {
    families.iter().copied().flatten().flat_map(|&(names, lowering)| names.iter().map(move |&name| (name, lowering)))
}

pub fn find(op: &Op) -> Option<Lowering> {
    static BY_NAME: LazyLock<FxHashMap<&str, Lowering>> = LazyLock::new(|| {
        let widened = by_name(COMPUTING).map(|(name, lowering)| match lowering {
            Lowering::Plain(lower) => (name, Lowering::Widened(lower)),
            other => (name, other),
        });
        by_name(FAMILIES).chain(widened).collect()
    });
    if op.def().role == Role::Constant || tensmith_ops::dialect(op.name()).is_some() {
        return Some(Lowering::Structural(control::keep));
    }
    match op.name().split_once('.')? {
        ("tf", kind) => BY_NAME.get(kind).copied(),
        ("tf_mlrt", kind) => super::map_fn::find(kind),
        _ => None,
    }
}
