//! Unpacks a zip or a tar archive, with or without gzip, into a temporary folder.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Component, Path};

use flate2::read::MultiGzDecoder;
use tar::EntryType;
use zip::ZipArchive;

use super::locate::SAVED_MODEL;

const MAX_FILES: usize = 1 << 14;

#[derive(Clone, Copy)]
pub enum Archive {
    Zip,
    Tar,
    GzippedTar,
}

impl Archive {
    /// The kind of archive that these bytes are, unless they are none or are a model themselves.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let is_keras = |zip: ZipArchive<_>| {
            zip.index_for_name("config.json").is_some()
                && !zip.file_names().flatten().any(|name| name.ends_with(SAVED_MODEL))
        };
        match bytes {
            [b'P', b'K', 3, 4, ..] => {
                ZipArchive::new(Cursor::new(bytes)).is_ok_and(|zip| !is_keras(zip)).then_some(Self::Zip)
            }
            [0x1f, 0x8b, ..] => Some(Self::GzippedTar),
            _ => (is_tar(bytes) && !tensmith_tflite::is_tflite(bytes)).then_some(Self::Tar),
        }
    }

    /// Writes its files into `folder`. Links are passed over, so nothing in there leads out of it.
    pub fn unpack(self, bytes: &[u8], folder: &Path) -> io::Result<()> {
        let limit = tensmith_ir::max_unpacked(bytes.len());
        let mut unpacker = Unpacker { folder, bytes_left: limit, files_left: MAX_FILES };
        match self {
            Self::Zip => unpacker.zip(bytes),
            Self::Tar => unpacker.tar(bytes),
            Self::GzippedTar => {
                let (mut stream, mut head) = (MultiGzDecoder::new(bytes).take(limit), Vec::new());
                (&mut stream).take(512).read_to_end(&mut head)?;
                if !is_tar(&head) {
                    return Err(io::Error::other("it is compressed, but no tar archive; run `gunzip` on it"));
                }
                unpacker.tar(head.chain(&mut stream))?;
                // The checksum comes last.
                io::copy(&mut stream, &mut io::sink()).map(drop)
            }
        }
    }
}

fn is_tar(bytes: &[u8]) -> bool {
    bytes.get(257..262) == Some(b"ustar")
}

struct Unpacker<'a> {
    folder: &'a Path,
    bytes_left: u64,
    files_left: usize,
}

impl Unpacker<'_> {
    fn zip(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut zip = ZipArchive::new(Cursor::new(bytes))?;
        for index in 0..zip.len() {
            let member = zip.by_index(index)?;
            // Some of Windows' tools join names with backslashes.
            let name = member.name()?.replace('\\', "/");
            if member.is_file() && !name.ends_with('/') {
                self.write(Path::new(&name), member.size(), member)?;
            }
        }
        Ok(())
    }

    fn tar(&mut self, stream: impl Read) -> io::Result<()> {
        for entry in tar::Archive::new(stream).entries()? {
            let entry = entry?;
            if matches!(entry.header().entry_type(), EntryType::Regular | EntryType::GNUSparse) {
                let name = entry.path()?.into_owned();
                self.write(&name, entry.size(), entry)?;
            }
        }
        Ok(())
    }

    fn write(&mut self, name: &Path, size: u64, contents: impl Read) -> io::Result<()> {
        if name.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(io::Error::other(format!("{} would lie outside its folder", name.display())));
        }
        let too_large = || io::Error::other("it unpacks to far more than a model would; unpack it yourself");
        (self.bytes_left, self.files_left) =
            self.bytes_left.checked_sub(size).zip(self.files_left.checked_sub(1)).ok_or_else(too_large)?;
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.folder))?;
        // A zip's checksum is checked by the read that finds the end.
        match io::copy(&mut contents.take(size + 1), &mut File::create(path)?)? {
            copied if copied == size => Ok(()),
            _ => Err(io::Error::other(format!("{} is cut short or damaged", name.display()))),
        }
    }
}
