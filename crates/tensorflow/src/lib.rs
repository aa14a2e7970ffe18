//! Reads TensorFlow models and lowers them to the core ops.
//!
//! [`read_saved_model`] and [`GraphDef`] give a module in the `tf` dialect, where each node is a generic op `tf.<Op>` with the
//! attributes that the file has. TensorFlow strips those that have their default values, and so they stay absent.

mod asset;
mod bundle;
mod dialect;
mod error;
mod file;
mod flat;
mod graph_def;
mod import;
mod lower;
mod mlir;
mod proto;
mod saved_model;
mod tensor;

pub use dialect::dialect;
pub use error::ReadError;
pub use graph_def::GraphDef;
pub use import::is_stateful;
pub use lower::{Escapes, lower, supported_ops};
pub use mlir::{adopt_mlir, unwrap_executors, unwrap_graphs};
pub use saved_model::{ReadOptions, read_saved_model};
