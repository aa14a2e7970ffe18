//! The zip archive of associated files, which ends a .tflite file.

use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};

use bytes::Bytes;
use zip::result::{ZipError, ZipResult};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::ReadError;
use crate::error::damaged;

/// How much more than the whole model its associated files may unpack to. They are labels and vocabularies.
const MAX_GROWTH: u64 = 256 << 20;

/// The files at the end of `bytes`, which may have none.
pub fn files(bytes: &[u8]) -> Result<Vec<(String, Bytes)>, ReadError> {
    let Ok(mut archive) = ZipArchive::new(Cursor::new(bytes)) else { return Ok(Vec::new()) };
    let count = archive.len();
    let mut room = bytes.len() as u64 + MAX_GROWTH;
    let read = |index| {
        let (mut member, mut contents) = (archive.by_index(index)?, Vec::new());
        room = room
            .checked_sub(member.size())
            .ok_or(ZipError::UnsupportedArchive("they unpack to far more than a model needs"))?;
        member.read_to_end(&mut contents)?;
        Ok((member.name()?.into_owned(), contents.into()))
    };
    (0..count).map(read).collect::<ZipResult<_>>().map_err(|cause| damaged!("in its associated files: {cause}"))
}

/// An archive that is to begin at `start` in its file. Readers use the members in place, so none is compressed.
pub fn archive(files: &[(String, Bytes)], start: u64) -> ZipResult<Vec<u8>> {
    let mut writer = ZipWriter::new(Placed { start, bytes: Cursor::default() });
    for (name, contents) in files {
        writer.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
        writer.write_all(contents)?;
    }
    Ok(writer.finish()?.bytes.into_inner())
}

/// Bytes whose positions count from the start of the file, as an archive's offsets must.
struct Placed {
    start: u64,
    bytes: Cursor<Vec<u8>>,
}

impl Write for Placed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Placed {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let to = if let SeekFrom::Start(position) = to { SeekFrom::Start(position - self.start) } else { to };
        Ok(self.start + self.bytes.seek(to)?)
    }
}
