//! The two containers that Keras saves a model in.

mod archive;
mod hdf5;
mod legacy;
mod zip;

use std::path::Path;

use bytes::Bytes;

use crate::model::{Item, Layer};
use crate::{ReadError, Version};
use archive::{Archive, Members};
use hdf5::Hdf5;

/// The member of a `.keras` file that has the weights.
pub const WEIGHTS: &str = "model.weights.h5";

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
const HDF5_MAGIC: &[u8] = b"\x89HDF";

/// Whether these bytes begin like a container that Keras uses: a zip archive or an HDF5 file.
pub fn is_container(bytes: &[u8]) -> bool {
    bytes.starts_with(ZIP_MAGIC) || bytes.starts_with(HDF5_MAGIC)
}

/// An open Keras file.
pub struct ModelFile {
    pub version: Version,
    /// The model's class and config.
    pub description: Item,
    weights: Weights,
}

enum Weights {
    Archive(Archive),
    Legacy(Hdf5),
}

impl ModelFile {
    pub fn open(bytes: Bytes) -> Result<Self, ReadError> {
        if bytes.starts_with(ZIP_MAGIC) {
            archive::open(Members::Zip(zip::Zip::open(bytes)?))
        } else {
            legacy::open(bytes)
        }
    }

    pub fn open_folder(folder: &Path) -> Result<Self, ReadError> {
        archive::open(Members::Folder(folder.into()))
    }

    /// Gives each layer of the model what was saved for it.
    pub fn load_weights(&self, model: &Layer) -> Result<(), ReadError> {
        match &self.weights {
            Weights::Archive(archive) => archive.load(model, "", self.version),
            Weights::Legacy(file) => legacy::load(file, model, self.version),
        }
    }
}

fn parse_version(version: &str) -> Result<Version, ReadError> {
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    match numbers[..] {
        [2, ..] => Ok(Version::Keras2),
        [3, minor, ..] => Ok(Version::Keras3 { minor }),
        _ => Err(ReadError::UnknownVersion { version: version.into() }),
    }
}

/// `len` bytes from `start` on, if there are that many.
fn span(bytes: &Bytes, start: u64, len: u64) -> Option<Bytes> {
    let end = start.checked_add(len).filter(|&end| end <= bytes.len() as u64)?;
    Some(bytes.slice(start as usize..end as usize))
}
