//! Where each value lies: among the constants, or in a buffer of the arena for as long as it is needed.

use rustc_hash::FxHashMap;
use tensmith_lean::{Plain, Span};
use tensmith_micro::{Buffer, Overlap, extent, tightest};

/// Everything begins at a multiple of this.
pub const WORD: usize = size_of::<u64>();

/// Where some bytes are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Constant { start: usize, bytes: usize },
    Buffer { index: usize, bytes: usize },
}

impl Home {
    pub fn bytes(self) -> usize {
        let (Self::Constant { bytes, .. } | Self::Buffer { bytes, .. }) = self;
        bytes
    }
}

#[derive(Default)]
pub struct Storage {
    buffers: Vec<Buffer>,
    /// Those of the buffers, from an earlier pass.
    offsets: Option<Vec<usize>>,
    /// The buffers that last from run to run.
    lasting: Vec<usize>,
    constants: Vec<u8>,
    starts: FxHashMap<Vec<u8>, usize>,
    now: usize,
}

impl Storage {
    pub fn new(offsets: Option<Vec<usize>>) -> Self {
        Self { offsets, ..Self::default() }
    }

    /// Begins the next step, and tells which that is.
    pub fn tick(&mut self) -> usize {
        self.now += 1;
        self.now
    }

    /// Equal constants share their place.
    pub fn constant(&mut self, bytes: &[u8]) -> Home {
        let start = *self.starts.entry(bytes.into()).or_insert(self.constants.len());
        if start == self.constants.len() {
            self.constants.extend(bytes);
            self.constants.resize(self.constants.len().next_multiple_of(WORD), 0);
        }
        Home::Constant { start, bytes: bytes.len() }
    }

    /// A buffer from this step on.
    pub fn buffer(&mut self, bytes: usize) -> Home {
        self.buffers.push(Buffer::new(bytes.next_multiple_of(WORD), self.now..=self.now));
        Home::Buffer { index: self.buffers.len() - 1, bytes }
    }

    /// A buffer that nothing else ever overwrites.
    pub fn lasting(&mut self, bytes: usize) -> Home {
        self.lasting.push(self.buffers.len());
        self.buffer(bytes)
    }

    /// The elements at a home, for this step to use.
    pub fn span<T: Plain>(&mut self, home: Home) -> Span<T> {
        match home {
            Home::Constant { start, bytes } => Span::constant(start, bytes / size_of::<T>()),
            Home::Buffer { index, bytes } => {
                let life = &mut self.buffers[index].life;
                *life = *life.start()..=self.now;
                Span::arena(self.offsets.as_ref().map_or(0, |offsets| offsets[index]), bytes / size_of::<T>())
            }
        }
    }

    /// Lets a result overlap an operand that is not needed after this step. See [`Overlap`].
    pub fn allow_overlap(&mut self, result: Home, operand: Home, below: usize, above: usize) {
        if let (Home::Buffer { index, .. }, Home::Buffer { index: buffer, .. }) = (result, operand) {
            // A kernel goes forward unless its result begins higher.
            let [below, above] = [below, above.max(1)].map(|bytes| bytes.next_multiple_of(WORD));
            self.buffers[index].overlaps.push(Overlap { buffer, below, above });
        }
    }

    /// Ends a loop that began at step `first`. What it reads from before then is needed in every turn.
    pub fn close_loop(&mut self, first: usize) {
        let last = self.tick();
        for Buffer { life, .. } in
            self.buffers.iter_mut().filter(|it| *it.life.start() < first && *it.life.end() >= first)
        {
            *life = *life.start()..=last;
        }
    }

    /// The constants, each buffer's offset, and the size of the arena.
    pub fn finish(mut self) -> (Vec<u8>, Vec<usize>, usize) {
        let end = self.tick();
        self.lasting.iter().for_each(|&index| self.buffers[index].life = 0..=end);
        let offsets = self.offsets.unwrap_or_else(|| tightest(&self.buffers));
        let bytes = extent(&self.buffers, &offsets);
        (self.constants, offsets, bytes)
    }
}
