//! What a file carries for the app rather than the runtime: named buffers, and a zip archive after the model.

mod archive;
mod describe;

use bytes::Bytes;

pub(crate) use self::archive::archive;
pub use self::describe::{Description, EdgeDescription, Labels, Pixels};
use tensmith_ir::flatbuffer::FlatBuffer;

use crate::ReadError;
use crate::read::{buffer_bytes, item};
use crate::schema::{metadata, model};

/// The entry that Android Studio and MediaPipe read.
const DESCRIPTION: &str = "TFLITE_METADATA";

/// The entries that are about one file's own tensors, operators or making, and so would be untrue of another.
const OF_ONE_FILE: &[&str] = &[
    "CONVERSION_METADATA",
    "OfflineMemoryAllocation",
    "buffer_location",
    "debug_metadata",
    "keep_stablehlo_constant",
    "min_runtime_version",
    "model_control_dependencies",
    "reduced_precision_support",
];

/// A file's metadata.
#[derive(Clone, Debug, Default)]
pub struct Metadata {
    /// Buffers by name.
    pub entries: Vec<(String, Bytes)>,
    /// The associated files by name.
    pub files: Vec<(String, Bytes)>,
}

impl Metadata {
    /// That of a .tflite file which holds for a conversion of it too.
    pub fn read(bytes: &Bytes) -> Result<Self, ReadError> {
        let mut found = Self { entries: entries(bytes)?, files: Vec::new() };
        found.entries.retain(|(name, _)| !OF_ONE_FILE.contains(&name.as_str()));
        if found.describes_edges() {
            found.files = archive::files(bytes)?;
        }
        Ok(found)
    }

    /// Whether it describes the inputs and outputs of the first subgraph, which it does by position.
    pub fn describes_edges(&self) -> bool {
        self.entries.iter().any(|(name, _)| name == DESCRIPTION)
    }

    /// Adds a description, whose files must be among [`files`](Self::files).
    pub fn describe(&mut self, description: &Description) {
        self.entries.push((DESCRIPTION.into(), description.encode().into()));
    }
}

/// The entry of a file's metadata that has this name.
pub fn metadata_entry(bytes: &Bytes, name: &str) -> Result<Option<Bytes>, ReadError> {
    Ok(entries(bytes)?.into_iter().find(|(own, _)| own == name).map(|(_, contents)| contents))
}

fn entries(bytes: &Bytes) -> Result<Vec<(String, Bytes)>, ReadError> {
    let (file, mut found) = (FlatBuffer::new(bytes), Vec::new());
    let buffers = file.root()?.tables(model::BUFFERS)?;
    for entry in file.root()?.tables(model::METADATA)? {
        let buffer = *item(&buffers, entry.scalar(metadata::BUFFER, 0)?, "buffer")?;
        found.push((entry.string(metadata::NAME)?, bytes.slice_ref(buffer_bytes(&file, buffer)?)));
    }
    Ok(found)
}
