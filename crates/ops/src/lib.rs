//! The core op set, which every front end lowers to: each op's typed view, shape inference and reference evaluation.
//!
//! Core is a superset of LiteRT's ops. Where LiteRT has an op, the core one has its `tfl.*` name, attributes and NHWC
//! layout, but takes any rank and element type. The others are named `core.*`, and a target decomposes them.
//!
//! The reference evaluator computes in `f64` and `i128` and rounds once for each op. It is simple and slow, and gives
//! the same bits on every CPU.

mod activation;
mod binary;
mod blocks;
mod check;
mod control;
mod convolution;
mod cost;
mod create;
mod einsum;
mod emit;
mod gather;
mod interpreter;
mod join;
mod matmul;
mod normalize;
mod pad;
mod pool;
mod reduce;
mod reshape;
mod resize;
mod select;
mod slice;
mod state;
mod table;
mod unary;
mod window;

pub use activation::*;
pub use binary::*;
pub use blocks::*;
pub use check::axis;
pub use control::*;
pub use convolution::*;
pub use cost::multiply_adds;
pub use create::*;
pub use einsum::einsum;
pub use emit::{Emit, Operand};
pub use gather::*;
pub use interpreter::{Executor, Interpreter, State};
pub use join::*;
pub use matmul::*;
pub use normalize::*;
pub use pad::*;
pub use pool::*;
pub use reduce::*;
pub use reshape::*;
pub use resize::*;
pub use select::*;
pub use slice::*;
pub use state::*;
pub use table::{all_ops, dialect};
pub use unary::*;
pub use window::*;
