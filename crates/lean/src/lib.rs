//! Kernels for microcontrollers: no dependencies, no allocation, little stack, and weights that are read where they lie.
//! Integers round as in TFLite Micro.
//!
//! A compiled model carries the module `kernels` as [`SOURCES`], so nothing in it may name `crate`.

#![no_std]

mod kernels;

pub use kernels::*;

macro_rules! sources {
    ($($module:literal),*) => {
        &[
            ("build.rs", include_str!("../build.rs")),
            $((concat!("src/kernels/", $module, ".rs"), include_str!(concat!("kernels/", $module, ".rs")))),*
        ]
    };
}

/// The files that a crate needs for a module `kernels` of its own: each one's path, and its text.
pub const SOURCES: &[(&str, &str)] = sources![
    "arithmetic",
    "binary",
    "convolution",
    "depthwise",
    "dot",
    "element",
    "fixed_point",
    "lstm",
    "math",
    "memory",
    "mod",
    "movement",
    "reduce",
    "resize",
    "shape",
    "softmax",
    "unary",
    "window"
];
