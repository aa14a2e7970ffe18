//! Decompositions: rules that express one core op in others. None leads back to the op that it starts from.

mod complex;
mod compound;
mod elementwise;
mod fourier;
mod indexing;
mod integer;
mod linear;
mod older;
mod simpler;
mod special;

use tensmith_ir::rewrite::{Rewrite, Rewriter, Rule};

pub use self::simpler::strided_slice;

const RULES: &[&[Rule]] = &[
    complex::RULES,
    integer::RULES,
    elementwise::RULES,
    special::RULES,
    fourier::RULES,
    indexing::RULES,
    linear::RULES,
    older::RULES,
];

/// Applies the first decomposition that fits the root.
pub fn apply(rw: &mut Rewriter) -> Rewrite {
    crate::repair::apply_first(rw, RULES.iter().copied().flatten())
}

/// Like [`apply`], for a root that the target has in no form at all.
pub fn apply_to_absent(rw: &mut Rewriter) -> Rewrite {
    crate::repair::apply_first(rw, compound::RULES.iter().chain(RULES.iter().copied().flatten()))
}

/// The same for a device, which seldom has the gathers that a layer can always be written in.
pub fn apply_for_device(rw: &mut Rewriter) -> Rewrite {
    crate::repair::apply_first(rw, simpler::RULES.iter().chain(RULES.iter().copied().flatten()))
}
