//! The members of a zip archive. A stored one is checked where it lies, and not copied.

use std::io::{Cursor, Read};

use bytes::Bytes;
use crc_fast::CrcAlgorithm::Crc32IsoHdlc;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use crate::ReadError;
use crate::error::damaged;

/// How many bytes one thread sums at a time.
const CHECKSUM_CHUNK: usize = 4 << 20;

pub struct Zip {
    bytes: Bytes,
    directory: ZipArchive<Cursor<Bytes>>,
    /// Each member's index, by its name with forward slashes.
    indices: FxHashMap<String, usize>,
}

impl Zip {
    pub fn open(bytes: Bytes) -> Result<Self, ReadError> {
        let mut directory = ZipArchive::new(Cursor::new(bytes.clone()))?;
        let count = directory.len();
        let entry =
            |index| Ok((String::from_utf8_lossy(directory.by_index_raw(index)?.name_raw()).replace('\\', "/"), index));
        let indices = (0..count).map(entry).collect::<Result<_, ZipError>>()?;
        Ok(Self { bytes, directory, indices })
    }

    /// The content of a member, if there is one of that name.
    pub fn member(&self, name: &str) -> Result<Option<Bytes>, ReadError> {
        let Some(&index) = self.indices.get(name) else { return Ok(None) };
        let mut directory = self.directory.clone();
        let mut member = directory.by_index(index)?;
        let (CompressionMethod::Stored, Some(start)) = (member.compression(), member.data_start()) else {
            if member.size() > tensmith_ir::max_unpacked(self.bytes.len()) {
                return Err(damaged!("{name} unpacks to far more than a model would"));
            }
            let mut content = Vec::new();
            member.read_to_end(&mut content).map_err(|cause| damaged!("{name}: {cause}"))?;
            return Ok(Some(content.into()));
        };
        let content = super::span(&self.bytes, start, member.size()).ok_or_else(|| damaged!("{name} is cut short"))?;
        if checksum(&content) != member.crc32() {
            return Err(damaged!("{name} fails its checksum"));
        }
        Ok(Some(content))
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    let sum = |chunk: &[u8]| (crc_fast::checksum(Crc32IsoHdlc, chunk), chunk.len() as u64);
    let sums: Vec<_> = bytes.par_chunks(CHECKSUM_CHUNK).map(sum).collect();
    sums.into_iter().fold(0, |head, (tail, len)| crc_fast::checksum_combine(Crc32IsoHdlc, head, tail, len)) as u32
}

impl From<ZipError> for ReadError {
    fn from(cause: ZipError) -> Self {
        damaged!("{cause}")
    }
}
