//! Maps the files that weights are borrowed from, and recognizes what stands in for them after a bad copy.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use memmap2::Mmap;

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

/// Why a file has no contents to read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum FileError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is empty; copy or export it again", path.display())]
    Empty { path: PathBuf },
    #[error("{} is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`", path.display())]
    LfsPointer { path: PathBuf },
}

/// The contents of a file, which stay mapped for as long as any slice of them lives.
pub fn map_file(path: &Path) -> Result<Bytes, FileError> {
    #[allow(unsafe_code)]
    // SAFETY: the mapping is read-only, and sound unless another process rewrites the file while it is in use. No
    // reader of mapped files can rule that out.
    let mapping = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
    let path = path.to_owned();
    match mapping {
        Err(cause) => Err(FileError::Io { path, cause }),
        Ok(mapping) if mapping.is_empty() => Err(FileError::Empty { path }),
        Ok(mapping) if mapping.starts_with(LFS_POINTER) => Err(FileError::LfsPointer { path }),
        Ok(mapping) => Ok(Bytes::from_owner(mapping)),
    }
}

/// The most that an archive of so many bytes may unpack to. Trained weights hardly shrink at all.
pub fn max_unpacked(size: usize) -> u64 {
    (size as u64).saturating_mul(64).saturating_add(256 << 20)
}
