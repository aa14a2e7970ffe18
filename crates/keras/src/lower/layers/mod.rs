//! The lowerings of Keras's layers, by family.

pub mod activation;
mod attention;
mod categorical;
pub mod cells;
mod convolution;
mod dense;
mod image;
mod inactive;
mod merging;
pub mod normalization;
mod pooling;
mod recurrent;
pub mod reshaping;
mod spatial;
mod wrappers;

use super::table::Row;

pub const FAMILIES: &[&[Row]] = &[
    activation::ROWS,
    attention::ROWS,
    categorical::ROWS,
    convolution::ROWS,
    dense::ROWS,
    image::ROWS,
    inactive::ROWS,
    merging::ROWS,
    normalization::ROWS,
    pooling::ROWS,
    recurrent::ROWS,
    reshaping::ROWS,
    wrappers::ROWS,
];
