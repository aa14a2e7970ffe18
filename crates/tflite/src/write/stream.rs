//! Materializes a laid-out file in parallel, in chunks that stay in the cache between being made and being written.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Mutex;

use rayon::prelude::*;
use tensmith_ir::Tensor;

/// The most bytes in a chunk, apart from padding.
const CHUNK: usize = 1 << 20;

/// A .tflite file that is laid out, but whose weights are yet to be read.
pub struct ModelFile {
    /// They cover the file, in order.
    chunks: Vec<Chunk>,
}

/// A range of the file: a slice of a large tensor, or many small ones with zeros between them.
struct Chunk {
    start: u64,
    size: usize,
    /// Each with its offset in the chunk.
    pieces: Vec<(usize, Tensor)>,
}

impl ModelFile {
    /// A file of `size` bytes, which holds each of the `parts` at its offset. They are in order, and the first is at 0.
    pub(super) fn new(parts: Vec<(u64, Tensor)>, size: u64) -> Self {
        let mut chunks: Vec<Chunk> = Vec::new();
        for (mut start, part) in parts {
            for piece in part.pieces(CHUNK / part.dtype().width()) {
                let end = start + piece.byte_len() as u64;
                match chunks.last_mut().filter(|chunk| end - chunk.start <= CHUNK as u64) {
                    Some(chunk) => chunk.pieces.push(((start - chunk.start) as usize, piece)),
                    None => chunks.push(Chunk { start, size: 0, pieces: vec![(0, piece)] }),
                }
                start = end;
            }
        }
        let mut end = size;
        for chunk in chunks.iter_mut().rev() {
            (chunk.size, end) = ((end - chunk.start) as usize, chunk.start);
        }
        Self { chunks }
    }

    /// The size of the file in bytes.
    pub fn size(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.size as u64).sum()
    }

    /// Makes these the whole contents of `file`.
    ///
    /// It writes rather than maps, so that a full disk is an error and not a signal.
    pub fn write_to(&self, file: &File) -> io::Result<()> {
        file.set_len(self.size())?;
        let file = Mutex::new(file);
        self.chunks.par_iter().try_for_each_init(Vec::new, |scratch, chunk| {
            let bytes = chunk.stored().unwrap_or_else(|| {
                scratch.resize(scratch.len().max(chunk.size), 0);
                chunk.fill(&mut scratch[..chunk.size]);
                &scratch[..chunk.size]
            });
            let mut file = file.lock().expect("writing does not panic");
            file.seek(SeekFrom::Start(chunk.start))?;
            file.write_all(bytes)
        })
    }

    /// The contents, in memory.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.size() as usize];
        let mut rest = &mut bytes[..];
        let ranges =
            self.chunks.iter().map(|chunk| rest.split_off_mut(..chunk.size).expect("the chunks cover the file"));
        ranges.collect::<Vec<_>>().into_par_iter().zip(&self.chunks).for_each(|(out, chunk)| chunk.fill(out));
        bytes
    }
}

impl Chunk {
    /// The bytes, if they are already in memory as they are to be written.
    fn stored(&self) -> Option<&[u8]> {
        self.pieces[0].1.dense_bytes().filter(|bytes| bytes.len() == self.size)
    }

    fn fill(&self, out: &mut [u8]) {
        let mut end = 0;
        for (start, piece) in &self.pieces {
            out[end..*start].fill(0);
            end = start + piece.byte_len();
            piece.write_bytes(&mut out[*start..end]);
        }
        out[end..].fill(0);
    }
}
