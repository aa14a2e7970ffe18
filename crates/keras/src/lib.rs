//! Reads `.keras` and `.h5` files of Keras 2 and 3, and lowers them to the core ops.
//!
//! A file holds a description in JSON and weights in HDF5. The description is parsed into a tree of layers, which is
//! surveyed for what cannot be converted, given its weights, and then called on symbolic inputs as Keras would call
//! it. Weights stay in the mapped file. No code from a file is ever run, and no option is passed over unread.

mod error;
mod file;
mod lower;
mod model;

use std::path::Path;

use bytes::Bytes;
use tensmith_ir::Module;

pub use error::{Obstacle, ReadError};
pub use file::{WEIGHTS, is_container};

use file::ModelFile;
use model::Layer;

/// The model in a Keras file, as core ops with the signature `serving_default`.
pub fn read(bytes: Bytes) -> Result<Module, ReadError> {
    lower_file(ModelFile::open(bytes)?)
}

/// The same for the folder that a `.keras` file unpacks to, which Keras also saves with `zipped=False`.
pub fn read_folder(folder: &Path) -> Result<Module, ReadError> {
    lower_file(ModelFile::open_folder(folder)?)
}

fn lower_file(file: ModelFile) -> Result<Module, ReadError> {
    let model = Layer::parse_model(&file.description, file.version)?;
    lower::survey(&model)?;
    file.load_weights(&model)?;
    lower::lower(&model, file.version)
}

/// The version of Keras that wrote a file. Versions differ in what some layers compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Version {
    Keras2,
    Keras3 { minor: u32 },
}
