//! Rules that make a graph smaller or more regular, whatever it will run on.

mod arithmetic;
mod clamp;
mod convolution;
mod gated;
mod polynomial;
pub mod shapes;

use tensmith_ir::rewrite::Rule;

pub const RULES: &[&[Rule]] = &[arithmetic::RULES, clamp::RULES, convolution::RULES, gated::RULES, shapes::RULES];
