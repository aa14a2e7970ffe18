//! One of a model's files, which errors about its contents name.

use std::fmt::Display;
use std::io::ErrorKind;
use std::path::PathBuf;

use bytes::Bytes;
use tensmith_ir::{FileError, map_file};

use crate::ReadError;

/// A file whose contents stay mapped for as long as any slice of `bytes` lives.
pub struct MappedFile {
    pub path: PathBuf,
    pub bytes: Bytes,
}

impl MappedFile {
    /// Maps the file at `path`. If there is none, `missing` makes the error.
    pub fn open(path: PathBuf, missing: impl FnOnce(PathBuf) -> ReadError) -> Result<Self, ReadError> {
        match map_file(&path) {
            Err(FileError::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Err(missing(path)),
            mapped => Ok(Self { bytes: mapped?, path }),
        }
    }

    /// The error for contents that make no sense.
    pub fn damaged(&self, cause: impl Display) -> ReadError {
        ReadError::Damaged { path: self.path.clone(), cause: cause.to_string() }
    }
}
