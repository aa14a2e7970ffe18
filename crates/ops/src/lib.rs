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
mod cast;
mod channel;
mod check;
mod complex;
mod control;
mod convolution;
mod cost;
mod create;
mod custom;
mod detection;
mod diagonal;
mod einsum;
mod emit;
mod fake_quant;
mod formula;
mod fourier;
mod gather;
mod interpreter;
mod join;
mod lookup;
mod lstm;
mod matmul;
mod movement;
mod normalize;
mod pad;
mod pool;
mod quantized;
mod reduce;
mod reshape;
mod resize;
mod scatter;
mod search;
mod select;
mod settled;
mod slice;
mod state;
mod suppress;
mod table;
mod unary;
mod volume;
mod window;

pub use activation::*;
pub use binary::*;
pub use blocks::*;
pub use cast::*;
pub use channel::*;
pub use check::axis;
pub use complex::*;
pub use control::*;
pub use convolution::*;
pub use cost::multiply_adds;
pub use create::*;
pub use custom::*;
pub use detection::*;
pub use diagonal::*;
pub use einsum::einsum;
pub use emit::{Emit, Operand};
pub use fake_quant::*;
pub use formula::{Axis, Graph, Resampling, Sweep, Term, formula, imaginary, special};
pub use fourier::*;
pub use gather::*;
pub use interpreter::{Executor, Interpreter, Resource, State, holds};
pub use join::*;
pub use lookup::*;
pub use lstm::*;
pub use matmul::*;
pub use movement::{Movement, Part};
pub use normalize::*;
pub use pad::*;
pub use pool::*;
pub use quantized::{
    Dequantize, Fixed, Levels, Multiplier, Quantize, Rounding, expressed, rounds_each_pixel, shift_rounding, stored,
    stored_range, tabulate,
};
pub use reduce::*;
pub use reshape::*;
pub use resize::*;
pub use scatter::*;
pub use search::*;
pub use select::*;
pub use settled::settled_by_sizes;
pub use slice::*;
pub use state::*;
pub use suppress::*;
pub use table::{all_ops, dialect};
pub use unary::*;
pub use volume::*;
pub use window::*;
