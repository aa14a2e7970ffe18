//! SIMD and portable kernels on plain slices of floats and of quantized integers. Images are NHWC.
//!
//! Every kernel takes a [`Context`], which says what instructions to use and on which threads. A result in floats
//! depends on the instruction set, in its last bits, but no result depends on the threads. Nothing here allocates.
//!
//! # Panics
//!
//! The API is safe: a kernel checks the lengths of its slices against the shapes given, and panics if they disagree.

#![no_std]
#![allow(unsafe_code)]

#[cfg(any(feature = "std", test))]
extern crate std;

mod binary;
mod context;
mod copy;
mod format;
mod formula;
mod gemm;
mod isa;
mod lookup;
mod lstm;
#[cfg(all(test, target_arch = "x86_64", target_os = "linux"))]
mod machine_code;
#[cfg(feature = "std")]
mod pool;
mod reduce;
mod resize;
mod scratch;
mod sliding;
mod softmax;
#[cfg(test)]
mod testing;
mod unary;
mod vector;
mod window;

pub use binary::{Binary, Broadcast};
pub use context::{Context, SingleThread, Source, Workers};
pub use copy::{Placement, StridedCopy};
pub use format::{Format, Storage};
pub use formula::{Formula, Term};
pub use gemm::{
    Bias, Conv, Epilogue, Factors, Finish, Form, Gemm, Input, IntegerPacking, IntegerProduct, Integers, Levels, MatMul,
    NibbleProduct, Output, Weights, Winograd,
};
pub use isa::{Isa, IsaError};
pub use lookup::look_up;
pub use lstm::LstmCell;
#[cfg(feature = "std")]
pub use pool::ThreadPool;
pub use reduce::Reduction;
pub use resize::{Blend, Resize};
pub use softmax::softmax;
use tensmith_lean::math;
pub use tensmith_lean::{Axis, MAX_RANK, Nest};
pub use unary::{Clamp, Unary};
pub use window::Window;
