//! Reads and writes .tflite files.
//!
//! Both directions go by one table of LiteRT's builtin operators. [`read`] borrows the weights from the file's bytes.
//! [`lay_out`] decides where everything goes without touching the weights, and its [`ModelFile`] then streams them.

mod builtins;
mod elements;
mod error;
mod metadata;
mod mlir;
mod names;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod write;

pub use builtins::{Release, is_builtin};
pub use error::{ReadError, WriteError};
pub use metadata::{Description, EdgeDescription, Labels, Metadata, Pixels, metadata_entry};
pub use mlir::adopt_mlir;
pub use read::{Contents, OperatorEntry, SubgraphEntry, TensorEntry, is_tflite, read, read_with_contents};
pub use write::{ModelFile, WriteOptions, first_release, lay_out};
