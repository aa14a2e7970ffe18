//! The lowerings of functions that a model calls on its tensors: `keras.ops` in Keras 3, and TensorFlow's in Keras 2.
//! Most come in both, under names that differ, and share a row.

mod arrays;
mod indexing;
mod math;
mod neural;
mod nodes;
mod promotion;

use super::table::Row;

pub const FAMILIES: &[&[Row]] = &[arrays::ROWS, indexing::ROWS, math::ROWS, neural::ROWS, nodes::ROWS];

/// The names that a second operand goes by.
const SECOND: &str = "1|x2|y|b";
