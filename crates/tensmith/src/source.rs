//! Recognizes a model's format from its content, and reads it as it is.

use std::fmt;
use std::path::Path;

use serde::Serialize;
use tensmith_ir::{Dialect, Module, map_file};
use tensmith_tensorflow::{ReadOptions, read_saved_model};

use crate::{Error, Result};

const DIALECTS: &[Dialect] = &[tensmith_ops::dialect, tensmith_tensorflow::dialect];
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
const HDF5_MAGIC: &[u8] = b"\x89HDF";

/// A kind of model file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Format {
    SavedModel,
    Tflite,
    Mlir,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["SavedModel", "LiteRT model", "MLIR text"][*self as usize])
    }
}

/// Reads a model in its own dialect. `options` reach only a SavedModel.
pub(crate) fn read(path: &Path, options: &ReadOptions) -> Result<(Format, Module)> {
    if path.is_dir() {
        return Ok((Format::SavedModel, read_saved_model(path, options)?));
    }
    let bytes = map_file(path)?;
    let unknown = |cause: &str| Err(Error::Format { path: path.into(), cause: cause.into() });
    if tensmith_tflite::is_tflite(&bytes) {
        let module = tensmith_tflite::read(bytes).map_err(|cause| Error::Tflite { path: path.into(), cause })?;
        Ok((Format::Tflite, module))
    } else if let Some(folder) = path.parent().filter(|_| path.ends_with("saved_model.pb")) {
        Ok((Format::SavedModel, read_saved_model(folder, options)?))
    } else if bytes.starts_with(ZIP_MAGIC) || bytes.starts_with(HDF5_MAGIC) {
        unknown(
            "archives and Keras files are not read; unpack it, or save a SavedModel with `model.export(\"folder\")`",
        )
    } else if let Some(text) = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')) {
        let module = tensmith_ir::text::parse(text.trim_start_matches('\u{feff}'), DIALECTS);
        Ok((Format::Mlir, module.map_err(|cause| Error::Syntax { path: path.into(), cause })?))
    } else {
        unknown("this is not a SavedModel, a .tflite file or MLIR text")
    }
}
