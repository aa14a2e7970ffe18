//! Rules that fold cheap ops into the convolutions and matrix products beside them.

mod activation;
mod affine;
mod linear;
pub mod lstm;
mod window;

use tensmith_ir::rewrite::Rule;

use crate::simplify::shapes;

/// Fusing moves reshapes, which may then merge.
pub const RULES: &[&[Rule]] = &[affine::RULES, activation::RULES, window::RULES, shapes::RULES];
