//! Where a kernel runs, and how its output is divided among threads.
//!
//! Each output element is computed by one task, in an order that does not depend on how the tasks were cut.

use core::ops::Range;
use core::slice::from_raw_parts_mut;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::Isa;

/// A set of threads.
pub trait Workers: Sync {
    /// How many threads there are, the calling one included.
    fn count(&self) -> usize;

    /// Calls `job` once with each number below `parts`, each on the thread of that number if it is free, and returns
    /// when all those calls have. This thread is number 0.
    fn run_each(&self, parts: usize, job: &(dyn Fn(usize) + Sync));
}

/// Just the calling thread.
pub struct SingleThread;

impl Workers for SingleThread {
    fn count(&self) -> usize {
        1
    }

    fn run_each(&self, parts: usize, job: &(dyn Fn(usize) + Sync)) {
        (0..parts).for_each(job);
    }
}

/// The instructions and the threads that a kernel may use.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The instruction set.
    pub isa: Isa,
    /// The threads.
    pub workers: &'a dyn Workers,
}

/// The least work, in elements read or written, that repays handing it to another thread.
const MIN_TASK_COST: usize = 16 << 10;
/// The least work that repays cutting a thread's share in two, so that the others can help if it falls behind.
const MIN_SPARE_COST: usize = 1 << 20;

impl Context<'_> {
    /// How many tasks to cut work into that costs as much as reading `cost` elements.
    pub(crate) fn task_count(self, cost: usize) -> usize {
        if cost < 2 * MIN_TASK_COST {
            return 1;
        }
        match self.workers.count() {
            0 | 1 => 1,
            threads if cost / threads >= 2 * MIN_SPARE_COST => 2 * threads,
            threads => (cost / MIN_TASK_COST).min(threads),
        }
    }

    /// Calls `task` once with each number below `count`.
    ///
    /// Each thread starts on its own share of the numbers, and then helps with the others'. So from kernel to kernel it
    /// tends to stay with one part of the image, which its cache holds.
    pub fn for_each_task(self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        let threads = if count <= 1 { 1 } else { self.workers.count() };
        if threads <= 1 {
            return (0..count).for_each(task);
        } else if count <= threads {
            return self.workers.run_each(count, task);
        }
        // Each bit says whether a batch of tasks is taken.
        let (taken, batch_len) = (&OwnLine(AtomicUsize::new(0)), count.div_ceil(usize::BITS as usize));
        let batches = count.div_ceil(batch_len);
        self.workers.run_each(threads, &move |thread| {
            let first = thread * batches / threads;
            for batch in (first..batches).chain((0..first).rev()) {
                if taken.0.fetch_or(1 << batch, Ordering::Relaxed) & (1 << batch) == 0 {
                    nth_range(batch, batch_len, count).for_each(task);
                }
            }
        });
    }

    /// Calls `task` on disjoint ranges that cover `0..len`.
    #[inline]
    pub(crate) fn for_each_range(self, len: usize, cost: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
        match self.task_count(cost) {
            _ if len == 0 => {}
            1 => task(0..len),
            count => {
                let count = count.min(len);
                self.for_each_task(count, &move |index| task(nth_share(index, count, len, 1)));
            }
        }
    }

    /// Cuts `output` between its rows, and calls `task` with each piece and the number of its first row.
    pub(crate) fn for_each_rows<T: Send>(
        self,
        output: &mut [T],
        row_len: usize,
        cost: usize,
        task: &(dyn Fn(usize, &mut [T]) + Sync),
    ) {
        let rows = output.len().checked_div(row_len).unwrap_or(0);
        let output = Shared(output.as_mut_ptr());
        self.for_each_range(rows, cost, &|rows| {
            // SAFETY: The ranges are disjoint and lie within `output`, which is borrowed until all tasks are done.
            task(rows.start, unsafe {
                from_raw_parts_mut(output.get().add(rows.start * row_len), rows.len() * row_len)
            });
        });
    }

    /// Cuts `output` between its rows into at most so many even `shares`. Calls `task` with the number of each one's
    /// first row, with the share, and with as large a share of `workspace`.
    pub fn for_each_share<T: Send>(
        self,
        shares: usize,
        (output, row_len): (&mut [T], usize),
        workspace: &mut [f32],
        task: impl Fn(usize, &mut [T], &mut [f32]) + Sync,
    ) {
        let (rows, room) = (output.len() / row_len, workspace.len() / shares);
        let (output, workspace) = (Shared(output.as_mut_ptr()), Shared(workspace.as_mut_ptr()));
        let count = shares.min(rows);
        self.for_each_task(count, &|index| {
            let rows = nth_share(index, count, rows, 1);
            // SAFETY: The shares are disjoint and lie within their slices, which are borrowed until all tasks are done.
            unsafe {
                let output = from_raw_parts_mut(output.get().add(rows.start * row_len), rows.len() * row_len);
                task(rows.start, output, from_raw_parts_mut(workspace.get().add(index * room), room));
            }
        });
    }
}

/// The `index`th piece of `0..len`, when it is cut every `step`.
pub(crate) fn nth_range(index: usize, step: usize, len: usize) -> Range<usize> {
    index * step..len.min((index + 1) * step)
}

/// The `index`th of `count` pieces of `0..len`, which are as even as cuts at multiples of `unit` allow.
#[inline]
pub(crate) fn nth_share(index: usize, count: usize, len: usize, unit: usize) -> Range<usize> {
    let cut = |index: usize| match index {
        0 => 0,
        _ if index >= count => len,
        _ => len.min((index * len / count + unit / 2) / unit * unit),
    };
    cut(index)..cut(index + 1)
}

/// The pieces of `range`, when it is cut every `step`.
#[inline(always)]
pub(crate) fn split(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let Range { mut start, end } = range;
    core::iter::from_fn(move || {
        let piece = start..end.min(start + step);
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

/// Keeps what threads write out of the cache lines that they only read.
#[repr(align(128))]
struct OwnLine<T>(T);

/// A pointer that the tasks of one kernel share.
pub(crate) struct Shared<T>(pub *mut T);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Shared<T> {}

// SAFETY: Sharing an address is harmless; whoever dereferences it must show that no other task writes there.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// A method, so that closures capture the wrapper and not its field.
    #[inline(always)]
    pub fn get(self) -> *mut T {
        self.0
    }
}

/// The input of a kernel that can work in place.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a, T = f32> {
    /// A slice apart from the output.
    Slice(&'a [T]),
    /// What the output holds before the call.
    Output,
}

impl<T> Source<'_, T> {
    /// Where the input's `len` elements are, to be read only.
    pub(crate) fn locate(self, len: usize, output: Shared<T>, output_len: usize) -> Shared<T> {
        let (start, actual_len) = match self {
            Source::Slice(values) => (Shared(values.as_ptr().cast_mut()), values.len()),
            Source::Output => (output, output_len),
        };
        assert_eq!(actual_len, len, "input length");
        start
    }
}
