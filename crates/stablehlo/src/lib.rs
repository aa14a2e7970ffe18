//! Reads StableHLO and JAX's exports, lowers them to the core ops, and raises core ops to StableHLO.
//!
//! Text, bytecode and an export all give the same module: generic `stablehlo.*` ops, with their attributes as upstream
//! spells them.

mod attributes;
mod bytecode;
mod dialect;
mod error;
mod export;
mod lower;
mod raise;
mod signature;

pub use attributes::{ConvAxes, DotAxes, IndexAxes};
pub use bytecode::{is_bytecode, read_bytecode};
pub use dialect::{dialect, is_hlo};
pub use error::ReadError;
pub use export::{is_export, read_export};
pub use lower::{Window, call, convolve, dot, gather, lower, padded, supported_ops};
pub use raise::raise;
pub use signature::{choose_platform, host_checksum, name_entry_point, set_host_checksum};
