//! Rules that make a graph smaller or more regular, whatever it will run on.

mod arithmetic;
mod clamp;
mod convolution;
mod counters;
mod exponential;
mod gated;
mod piecewise;
mod polynomial;
pub mod shapes;
mod statistics;

use tensmith_ir::rewrite::Rule;

pub const RULES: &[&[Rule]] = &[
    arithmetic::RULES,
    clamp::RULES,
    convolution::RULES,
    counters::RULES,
    exponential::RULES,
    gated::RULES,
    piecewise::RULES,
    shapes::RULES,
    statistics::RULES,
];
