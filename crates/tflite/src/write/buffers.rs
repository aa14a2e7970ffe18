//! Gives each distinct constant a place after the tables.
//!
//! A FlatBuffer's offsets point forward, so a buffer's vector may lie past all that the builder has made: its table
//! gets a blank offset, which is filled in once the size of the tables is known.

use bytes::Bytes;
use tensmith_ir::{ConstantPool, OpResult, Tensor};

use super::ModelFile;
use super::flatbuffer::{Builder, Datum, Offset};
use crate::metadata::archive;
use crate::schema::buffer;
use crate::{WriteError, elements};

const ALIGNMENT: u64 = 16;
/// The size of the length that goes ahead of a vector.
const PREFIX: u64 = 4;
/// More than the tables take for each buffer, padding included, or for the model itself.
const OVERHEAD: u64 = 256;

/// The contents of the buffers. Buffer 0 is the empty one, and is not among them.
#[derive(Default)]
pub struct Buffers(ConstantPool);

/// Buffers whose tables have been built.
pub struct Tail {
    /// Whether they are vectors of the FlatBuffer, rather than ranges of the file.
    pub is_inside: bool,
    /// Each one's contents, and how far from the tables' end its blank offset is.
    blanks: Vec<(Tensor, usize)>,
}

impl Buffers {
    /// The index of the buffer that holds `constant`.
    pub fn index_of(&mut self, constant: &Tensor) -> OpResult<usize> {
        Ok(self.index_of_encoded(&elements::encode(constant)?))
    }

    /// The index of the buffer that holds the row-major bytes of `contents`.
    pub fn index_of_encoded(&mut self, contents: &Tensor) -> usize {
        if contents.count() == 0 { 0 } else { self.0.intern(contents).0 + 1 }
    }

    /// Builds the buffers' tables, which must be nearly the last. The buffers are outside a FlatBuffer that would
    /// exceed `limit` with them.
    pub fn reserve(self, builder: &mut Builder, limit: u64) -> (Vec<Offset>, Tail) {
        let sizes = self.0.constants().iter().map(|contents| (contents.byte_len() as u64).saturating_add(OVERHEAD));
        let is_inside = sizes.fold(builder.len() as u64 + OVERHEAD, u64::saturating_add) <= limit;
        let (mut tables, mut blanks) = (vec![builder.table([])], Vec::new());
        for contents in self.0.constants() {
            let size = Datum::I64(contents.byte_len() as i64);
            let (table, blank) = match is_inside {
                true => builder.table_to_patch([(buffer::DATA, Datum::I32(0))]),
                false => builder.table_to_patch([(buffer::SIZE, size), (buffer::OFFSET, Datum::I64(0))]),
            };
            tables.push(table);
            blanks.push((contents.clone(), blank));
        }
        (tables, Tail { is_inside, blanks })
    }
}

impl Tail {
    /// The file in which these buffers follow `tables`, and the associated `files` follow them.
    pub fn follow(self, mut tables: Vec<u8>, files: &[(String, Bytes)]) -> Result<ModelFile, WriteError> {
        let mut parts = Vec::new();
        let mut end = tables.len() as u64;
        for (contents, from_end) in self.blanks {
            let (blank, size) = (tables.len() - from_end, contents.byte_len() as u64);
            let start = (end + PREFIX).next_multiple_of(ALIGNMENT);
            if self.is_inside {
                let vector = start - PREFIX;
                tables[blank..][..4].copy_from_slice(&((vector - blank as u64) as u32).to_le_bytes());
                parts.push((vector, Tensor::scalar(size as u32)));
            } else {
                tables[blank..][..8].copy_from_slice(&start.to_le_bytes());
            }
            parts.push((start, contents));
            end = start + size;
        }
        parts.insert(0, (0, Tensor::vector(tables)));
        // XNNPACK's kernels read up to 16 bytes past a tensor, which must not be past the mapped file.
        end += ALIGNMENT;
        if !files.is_empty() {
            let archive = Tensor::vector(archive(files, end)?);
            parts.push((end, archive.clone()));
            end += archive.count() as u64;
        }
        Ok(ModelFile::new(parts, end))
    }
}
