//! Maps a model's files into memory, and recognizes what stands in for them after a bad copy.

use std::fmt::Display;
use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;

use bytes::Bytes;
use memmap2::Mmap;

use crate::ReadError;

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

/// A file whose contents stay mapped for as long as any slice of `bytes` lives.
pub struct MappedFile {
    pub path: PathBuf,
    pub bytes: Bytes,
}

impl MappedFile {
    /// Maps the file at `path`. If there is none, `missing` makes the error.
    pub fn open(path: PathBuf, missing: impl FnOnce(PathBuf) -> ReadError) -> Result<Self, ReadError> {
        #[allow(unsafe_code)]
        // SAFETY: the mapping is read-only, and sound unless another process rewrites the model while it is being
        // converted. No reader of mapped files can rule that out.
        let mapping = File::open(&path).and_then(|file| unsafe { Mmap::map(&file) });
        match mapping {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Err(missing(path)),
            Err(cause) => Err(ReadError::Io { path, cause }),
            Ok(mapping) if mapping.is_empty() => Err(ReadError::Empty { path }),
            Ok(mapping) if mapping.starts_with(LFS_POINTER) => Err(ReadError::LfsPointer { path }),
            Ok(mapping) => Ok(Self { path, bytes: Bytes::from_owner(mapping) }),
        }
    }

    /// The error for contents that make no sense.
    pub fn damaged(&self, cause: impl Display) -> ReadError {
        ReadError::Damaged { path: self.path.clone(), cause: cause.to_string() }
    }
}
