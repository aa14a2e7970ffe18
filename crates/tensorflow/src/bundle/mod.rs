//! Reads variables from a checkpoint: an index, and shards of raw tensors that are mapped rather than copied.

pub(crate) mod checksum;
pub(crate) mod table;

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Tensor};

use self::checksum::masked_crc;
use crate::ReadError;
use crate::error::Fault;
use crate::file::MappedFile;
use crate::proto::{self, BundleEntry, BundleHeader, Trackable, TrackableGraph};
use crate::tensor::Heading;

/// The key of the tensor that says which key holds the value of each object.
const OBJECT_GRAPH: &str = "_CHECKPOINTABLE_OBJECT_GRAPH";

/// The checkpoint in a SavedModel's `variables` folder.
pub struct Checkpoint {
    folder: PathBuf,
    index: MappedFile,
    table: table::Table,
    shard_count: u32,
    /// The shards that have been needed so far.
    shards: FxHashMap<u32, MappedFile>,
}

/// A tensor that has been found, but not yet checked.
struct Stored<'a> {
    name: &'a str,
    entry: BundleEntry,
    bytes: Bytes,
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<Self, ReadError> {
        let index = MappedFile::open(folder.join("variables.index"), |path| ReadError::MissingIndex { path })?;
        let table = table::read(&index.bytes).map_err(|cause| index.damaged(cause))?;
        let header = table.get(&b""[..]).ok_or_else(|| index.damaged("it has no header"))?;
        let header: BundleHeader = proto::decode(header).map_err(|cause| index.damaged(cause))?;
        if header.big_endian {
            return Err(Fault::Unsupported("a big-endian checkpoint".into()).at(index.path.display().to_string()));
        }
        Ok(Self { folder: folder.into(), index, table, shard_count: header.shard_count, shards: FxHashMap::default() })
    }

    /// The values of `variables`, each given by its id in the object graph and its name.
    pub fn read_objects<'a>(
        mut self,
        variables: impl Iterator<Item = (u32, &'a str)>,
    ) -> Result<Vec<Tensor>, ReadError> {
        let objects = self.object_graph()?.objects;
        let mut keyed = Vec::new();
        for (id, name) in variables {
            let object = objects.get(id as usize).map(proto::decode::<Trackable>).transpose();
            let tensors = object.map_err(|cause| self.index.damaged(cause))?.unwrap_or_default().tensors;
            let value = tensors.iter().find(|tensor| tensor.role == "VARIABLE_VALUE");
            let value = value.ok_or_else(|| ReadError::MissingVariable { variable: name.into() })?;
            keyed.push((value.checkpoint_key.clone(), name));
        }
        self.read(keyed.into_iter())
    }

    /// The values of `variables`, each given by its key and its name, with their checksums checked.
    pub fn read<'a>(mut self, variables: impl Iterator<Item = (Bytes, &'a str)>) -> Result<Vec<Tensor>, ReadError> {
        let found: Vec<_> = variables.map(|(key, name)| self.find(&key, name)).collect::<Result<_, _>>()?;
        // Gathered before they are unwrapped, so that the error does not depend on which thread finishes first.
        let tensors: Vec<_> = found.par_iter().map(|stored| self.tensor(stored)).collect();
        tensors.into_iter().collect()
    }

    fn object_graph(&mut self) -> Result<TrackableGraph, ReadError> {
        if !self.table.contains_key(OBJECT_GRAPH.as_bytes()) {
            return Err(self.index.damaged("it has no object graph"));
        }
        let stored = self.find(OBJECT_GRAPH.as_bytes(), OBJECT_GRAPH)?;
        proto::decode(&self.strings(&stored, 1)?[0]).map_err(|cause| self.shards[&stored.entry.shard].damaged(cause))
    }

    fn find<'a>(&mut self, key: &[u8], name: &'a str) -> Result<Stored<'a>, ReadError> {
        let entry = self.table.get(key).ok_or_else(|| ReadError::MissingVariable { variable: name.into() })?;
        let entry: BundleEntry = proto::decode(entry).map_err(|cause| self.index.damaged(cause))?;
        if !entry.slices.is_empty() {
            return Err(Fault::Unsupported("a variable that is saved in slices".into()).at(place(name)));
        }
        let shard = match self.shards.entry(entry.shard) {
            Entry::Occupied(shard) => shard.into_mut(),
            Entry::Vacant(vacant) => {
                let path = self.folder.join(format!("variables.data-{:05}-of-{:05}", entry.shard, self.shard_count));
                vacant.insert(MappedFile::open(path, |path| ReadError::MissingShard { path })?)
            }
        };
        let (end, size) = (entry.offset.saturating_add(entry.size), shard.bytes.len());
        if end > size as u64 {
            return Err(shard.damaged(format_args!("it has {size} bytes, but `{name}` ends at byte {end}")));
        }
        Ok(Stored { name, bytes: shard.bytes.slice(entry.offset as usize..end as usize), entry })
    }

    fn tensor(&self, stored: &Stored) -> Result<Tensor, ReadError> {
        let located = |fault: Fault| fault.at(place(stored.name));
        let heading = Heading::new(stored.entry.dtype, &stored.entry.shape).map_err(located)?;
        if heading.dtype == DType::String {
            return Ok(Tensor::from_strings(&heading.sizes, self.strings(stored, heading.count())?));
        }
        self.check(stored, &[&stored.bytes])?;
        heading.with_bytes(stored.bytes.clone()).map_err(located)
    }

    /// Splits a tensor of `count` strings: their lengths as varints, a checksum of those, then their bytes.
    fn strings(&self, stored: &Stored, count: usize) -> Result<Vec<Bytes>, ReadError> {
        let mut rest = stored.bytes.clone();
        let lengths: Option<Vec<_>> = (0..count).map(|_| varint(&mut rest)).collect();
        let lengths = lengths.ok_or_else(|| self.bad_checksum(stored))?;
        // The tensor's checksum covers the lengths as fixed-width integers.
        let widened: Vec<u8> = lengths.iter().flat_map(|&length| (length as u32).to_le_bytes()).collect();
        self.check(stored, &[&widened, &rest])?;
        let strings = take(&mut rest, 4).and_then(|_| lengths.iter().map(|&length| take(&mut rest, length)).collect());
        strings.ok_or_else(|| self.bad_checksum(stored))
    }

    fn check(&self, stored: &Stored, parts: &[&[u8]]) -> Result<(), ReadError> {
        if masked_crc(parts) == stored.entry.masked_crc { Ok(()) } else { Err(self.bad_checksum(stored)) }
    }

    fn bad_checksum(&self, stored: &Stored) -> ReadError {
        ReadError::BadChecksum { path: self.shards[&stored.entry.shard].path.clone(), variable: stored.name.into() }
    }
}

fn place(variable: &str) -> String {
    format!("variable `{variable}`")
}

/// Consumes a varint.
fn varint(bytes: &mut Bytes) -> Option<usize> {
    prost::decode_length_delimiter(bytes).ok()
}

/// Consumes `size` bytes.
fn take(bytes: &mut Bytes, size: usize) -> Option<Bytes> {
    (size <= bytes.remaining()).then(|| bytes.split_to(size))
}
