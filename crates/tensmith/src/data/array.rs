//! An array that stays in its file, and is read a row at a time.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use tensmith_ir::{Tensor, map_file};
use zip::{CompressionMethod, ZipArchive};

use super::npy::{self, Header};
use crate::{Error, Result};

/// The name of an array that has none, which is NumPy's for the first by position.
pub const UNNAMED: &str = "arr_0";

/// How much of an array in Fortran's order is held at a time.
const BLOCK_BYTES: usize = 16 << 20;

/// The temporary file that compressed arrays are inflated into. It has no name, so it goes with the process.
#[derive(Debug, Default)]
pub struct Scratch(Mutex<Option<File>>);

#[derive(Debug)]
pub enum Array {
    Held { name: String, tensor: Tensor },
    Filed(Filed),
}

#[derive(Debug)]
pub struct Filed {
    path: Arc<Path>,
    /// Its name in an `.npz` file.
    name: Option<String>,
    header: Header,
    /// Where the elements are, if they are not at `path`.
    scratch: Option<Arc<Scratch>>,
    /// The position of the first element.
    start: u64,
    /// The rows that were read last, if it is in Fortran's order.
    block: Mutex<Option<(Range<usize>, Tensor)>>,
}

/// The arrays of an `.npz` file, or that of an `.npy` file.
pub fn arrays_in(path: &Path, scratch: &Arc<Scratch>) -> Result<Vec<(String, Array)>> {
    let is_npy = map_file(path)?.starts_with(npy::MAGIC);
    let index = |file: File| {
        let (length, mut reader) = (file.metadata()?.len(), BufReader::new(file));
        if !is_npy {
            return members(ZipArchive::new(reader)?, path.into(), scratch);
        }
        let (header, start) = read_header(&mut reader, length)?;
        Ok(vec![Filed { path: path.into(), name: None, header, scratch: None, start, block: Mutex::default() }])
    };
    let arrays = File::open(path).and_then(index).map_err(|cause| unreadable(path, cause))?;
    Ok(arrays.into_iter().map(|array| (array.name.as_deref().unwrap_or(UNNAMED).into(), Array::Filed(array))).collect())
}

fn members(
    mut archive: ZipArchive<impl Read + Seek>,
    path: Arc<Path>,
    scratch: &Arc<Scratch>,
) -> io::Result<Vec<Filed>> {
    let (mut arrays, end) = (Vec::new(), archive.central_directory_start());
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        let (name, length) = (member.name()?.trim_end_matches(".npy").to_owned(), member.size());
        let (header, header_length) =
            read_header(&mut member, length).map_err(|cause| io::Error::other(format!("`{name}`: {cause}")))?;
        let (span, scratch) = match member.data_start().filter(|_| member.compression() == CompressionMethod::Stored) {
            Some(start) => (start + header_length..start.saturating_add(length).min(end), None),
            None => (scratch.append(&mut member)?, Some(scratch.clone())),
        };
        // The archive's word for a length must not decide how much memory is taken.
        header.require_length(span.end.saturating_sub(span.start))?;
        arrays.push(Filed {
            path: path.clone(),
            name: Some(name),
            header,
            scratch,
            start: span.start,
            block: Mutex::default(),
        });
    }
    Ok(arrays)
}

/// The header of an `.npy` file that is `length` bytes long, and how many of them it takes.
fn read_header(reader: &mut impl Read, length: u64) -> io::Result<(Header, u64)> {
    let mut rest = reader.take(length);
    let header = Header::read(&mut rest)?;
    header.require_length(rest.limit())?;
    Ok((header, length - rest.limit()))
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    Error::Format { path: path.into(), cause: format!("cannot read it as NumPy arrays: {cause}") }
}

impl Scratch {
    /// Copies `data` to the end, and tells where it lies.
    fn append(&self, data: &mut impl Read) -> io::Result<Range<u64>> {
        self.with(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            io::copy(data, file).map(|length| start..start + length)
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        match &mut *self.0.lock().expect("no holder panics") {
            Some(file) => work(file),
            none => work(none.insert(tempfile::tempfile()?)),
        }
    }
}

impl Array {
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Held { tensor, .. } => tensor.shape(),
            Self::Filed(filed) => &filed.header.shape,
        }
    }

    /// All of it, or one index of its first axis, which stays with a size of 1.
    pub fn read(&self, row: Option<usize>) -> Result<Tensor> {
        match self {
            Self::Held { tensor, .. } => Ok(row.map_or_else(|| tensor.clone(), |row| tensor.sliced(0, row, 1, 1))),
            Self::Filed(filed) => filed.read(row).map_err(|cause| unreadable(&filed.path, cause)),
        }
    }
}

impl Filed {
    fn read(&self, row: Option<usize>) -> io::Result<Tensor> {
        let Some(row) = row.filter(|_| self.header.is_fortran && self.header.shape[0] > 1) else {
            return self.read_rows(row.map(|row| row..row + 1));
        };
        // In Fortran's order, rows are interleaved element by element. So many are read at once.
        let row_bytes = self.header.shape[1..].iter().product::<usize>() * self.header.width;
        let count = (BLOCK_BYTES / row_bytes.max(1)).max(1);
        let rows = row - row % count..(row - row % count + count).min(self.header.shape[0]);
        let mut cached = self.block.lock().expect("no holder panics");
        let block = match cached.take() {
            Some((own, block)) if own == rows => block,
            _ => self.read_rows(Some(rows.clone()))?,
        };
        let own = block.sliced(0, row % count, 1, 1).materialized();
        // Of a folder's many files, only the one that is being read holds its block.
        *cached = (row + 1 < self.header.shape[0]).then_some((rows, block));
        Ok(own)
    }

    fn read_rows(&self, rows: Option<Range<usize>>) -> io::Result<Tensor> {
        let (mut shape, width) = (self.header.shape.clone(), self.header.width);
        let (all, rows) = rows.map_or((1, 0..1), |rows| (std::mem::replace(&mut shape[0], rows.len()), rows));
        let mut data = vec![0; shape.iter().product::<usize>() * width];
        // The bytes of one row that stand side by side.
        let unit = if self.header.is_fortran && all > rows.len() { width } else { data.len() / rows.len() };
        let mut fill = |file: &mut File| {
            data.chunks_mut((unit * rows.len()).max(1)).enumerate().try_for_each(|(index, out)| {
                file.seek(SeekFrom::Start(self.start + (index * all + rows.start) as u64 * unit as u64))?;
                file.read_exact(out)
            })
        };
        // A folder may have more files than a process can keep open.
        match &self.scratch {
            Some(scratch) => scratch.with(fill)?,
            None => fill(&mut File::open(&self.path)?)?,
        }
        self.header.decode(&shape, data.into())
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held { name, .. } => write!(f, "array `{name}`"),
            Self::Filed(Filed { path, name: Some(name), .. }) => write!(f, "array `{name}` of {}", path.display()),
            Self::Filed(Filed { path, .. }) => path.display().fmt(f),
        }
    }
}
