//! tensmith's kernels for microcontrollers, under the Apache License 2.0. Images are NHWC.
//!
//! A [`Kernel`] is plain data: sizes, scales, and the [`Span`]s of its tensors. Its `Debug` form is the expression that
//! makes it, which is how a model is written out as source.
//!
//! # Panics
//!
//! Every access is checked, so a kernel whose spans do not fit its sizes panics.

#[cfg(target_endian = "big")]
compile_error!("a model's constants are little-endian");

mod arithmetic;
mod binary;
mod convolution;
mod depthwise;
mod dot;
mod element;
mod fixed_point;
mod lstm;
pub mod math;
mod memory;
mod movement;
mod reduce;
mod resize;
mod shape;
mod softmax;
mod unary;
mod window;

pub use self::arithmetic::Arithmetic;
pub use self::binary::*;
pub use self::convolution::*;
pub use self::depthwise::*;
pub use self::dot::{QUAD, Quad};
pub use self::element::*;
pub use self::fixed_point::*;
pub use self::lstm::*;
pub use self::memory::*;
pub use self::movement::*;
pub use self::reduce::*;
pub use self::resize::*;
pub use self::shape::*;
pub use self::softmax::*;
pub use self::unary::*;
pub use self::window::*;

/// One step of a model.
pub trait Kernel: core::fmt::Debug {
    /// Reads its operands and writes its result.
    fn run(&self, memory: &mut Memory);
}
