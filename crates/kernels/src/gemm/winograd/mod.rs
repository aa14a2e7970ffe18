//! 3x3 convolution by Winograd's F(4x4, 3x3), which multiplies a quarter as often.
//!
//! The output is cut into tiles of 4x4 pixels. Once inputs and filters are transformed, each of 36 points takes one
//! matrix product, of tiles by channels with channels by filters. Transformed filters are four times as large as the
//! weights, so they are never stored: making a block of them in the cache is faster than reading it from memory.

mod exact;
mod stages;
mod transforms;

use core::array::from_fn;
use core::marker::PhantomData;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering};

pub(super) use self::exact::MAX_EXACT_SUM;
use tensmith_lean::volume;

use self::stages::{Stack, TransformFilters, TransformInput, TransformOutput};
use self::transforms::Transforms;
use super::pack::pack;
use super::product::Product;
use super::tile::{Ahead, End, Floats, Panels, Repeats, Run, Start, Strip, TILE_ROWS, Terms};
use super::{Conv, Epilogue, Gemm, Weights};
use crate::context::{Shared, nth_range, split};
use crate::{Context, Isa, SingleThread, Window};

const OUTPUT_SIDE: usize = 4;
const INPUT_SIDE: usize = OUTPUT_SIDE + 2;
const POINTS: usize = INPUT_SIDE * INPUT_SIDE;
const TAPS: usize = 9;

/// The most tiles in a task. They share the transformation of its filters.
const TASK_TILES: usize = 9 * TILE_ROWS;
/// The most channels in a block.
const BLOCK_DEPTH: usize = 64;
/// A cache line between the matrices of a stack keeps them from falling into the same sets.
const GAP: usize = 16;

/// A convolution that Winograd's algorithm can compute.
///
/// Its rounding error is some ten times that of [`Gemm::Conv`], and relative to the largest values in a tile. An input
/// that is not finite may spoil its whole tile.
#[derive(Clone, Copy, Debug)]
pub struct Winograd {
    conv: Conv,
    /// Down and across an image.
    tiles: [usize; 2],
}

/// How the transformed input is laid out: a stack for each group of tiles and each block of channels.
struct Blocking {
    tiles: usize,
    depth: usize,
    /// The columns of a task.
    width: usize,
    stack_len: usize,
    group_len: usize,
    /// How many groups the workspace holds.
    groups: usize,
    /// How many tasks it has memory for, after the groups.
    threads: usize,
}

impl Blocking {
    /// The floats of a task's taps, of its filters and of its sums.
    fn task_lens(&self) -> [usize; 3] {
        let block = self.depth * self.width + GAP;
        [TAPS * block, INPUT_SIDE * block, POINTS * (self.tiles * self.width + GAP)]
    }

    fn task_len(&self) -> usize {
        self.task_lens().iter().sum()
    }

    fn task_memory(&self, workspace: Shared<f32>, thread: usize) -> TaskMemory {
        let taps = workspace.get().wrapping_add(self.groups * self.group_len + thread * self.task_len());
        let [taps_len, filters_len, _] = self.task_lens();
        TaskMemory { taps, filters: taps.wrapping_add(taps_len), sums: taps.wrapping_add(taps_len + filters_len) }
    }

    fn stack(&self, workspace: Shared<f32>, group: usize, first_channel: usize) -> Stack {
        let offset = group * self.group_len + first_channel / self.depth * self.stack_len;
        Stack {
            start: workspace.get().wrapping_add(offset),
            row_stride: self.depth,
            point_stride: self.stack_len / POINTS,
        }
    }
}

impl Winograd {
    /// Takes a 3x3 convolution that has no strides, dilation or groups, and is not empty.
    pub fn new(conv: Conv) -> Option<Winograd> {
        let Window { batch, y, x, channels } = conv.window;
        let is_plain =
            conv.groups == 1 && [y, x].iter().all(|axis| (axis.taps, axis.stride, axis.dilation) == (3, 1, 1));
        let is_empty = [batch, y.output, x.output, channels, conv.filters].contains(&0);
        (is_plain && !is_empty).then(|| Winograd { conv, tiles: [y, x].map(|axis| axis.output.div_ceil(OUTPUT_SIDE)) })
    }

    /// Whether the multiplications saved are likely to outweigh the transforms.
    pub fn is_faster(&self, isa: Isa) -> bool {
        let Conv { window: Window { batch, y, x, channels }, filters, .. } = self.conv;
        // Transforming a filter takes as long as applying it to some tiles. Caches keep up less with wider vectors.
        let tiles = self.tile_count() + isa.widths().vector.max(6) / 2;
        channels >= 16 && filters >= 16 && tiles * POINTS * 3 < batch * y.output * x.output * TAPS * 2
    }

    /// How many floats of working memory [`Winograd::run`] needs.
    pub fn workspace_len(&self, cx: Context) -> usize {
        let blocking = self.blocking(cx);
        volume(&[blocking.groups, blocking.group_len]) + blocking.threads * blocking.task_len()
    }

    /// Runs the convolution. The weights are those that [`Gemm::Conv`] takes.
    pub fn run(
        &self,
        cx: Context,
        input: &[f32],
        weights: Weights,
        epilogue: Epilogue,
        workspace: &mut [f32],
        output: &mut [f32],
    ) {
        Gemm::Conv(self.conv).check(cx.isa, input, weights, epilogue, output);
        let output = Shared(output.as_mut_ptr());
        let finish = |from, tiles, columns| {
            cx.isa.run(TransformOutput { winograd: self, from, tiles, columns, epilogue, output: output.get() });
        };
        // SAFETY: The lengths were checked above.
        unsafe { self.sum_products::<Floats>(cx, input, weights, workspace, &finish) };
    }

    /// Transforms and multiplies. It calls `finish` once for each block of tiles and columns, with their sums.
    ///
    /// # Safety
    /// The input and the weights must be those of the convolution, in words.
    unsafe fn sum_products<T: Transforms>(
        &self,
        cx: Context,
        input: &[f32],
        weights: Weights,
        workspace: &mut [f32],
        finish: &(dyn Fn(Stack, Range<usize>, Range<usize>) + Sync),
    ) {
        let blocking = self.blocking(cx);
        assert!(workspace.len() >= self.workspace_len(cx), "workspace length");
        let (workspace, count) = (Shared(workspace.as_mut_ptr()), self.tile_count());
        if blocking.groups < blocking.threads {
            // SAFETY: The caller vouches for the operands, and the workspace was checked.
            return unsafe { self.sum_tiles::<T>(cx, &blocking, (input, weights), workspace, 0..count, finish) };
        }
        // With a group for each thread, each takes its own part of the image through all stages, in its own cache.
        let (alone, share) = (Context { workers: &SingleThread, ..cx }, count.div_ceil(blocking.groups));
        let own = Blocking { groups: 1, threads: 1, ..blocking };
        cx.for_each_task(blocking.groups, &|task| {
            let workspace = Shared(workspace.get().wrapping_add(task * (own.group_len + own.task_len())));
            // SAFETY: As above, and each task has its own tiles and its own part of the workspace.
            unsafe {
                self.sum_tiles::<T>(alone, &own, (input, weights), workspace, nth_range(task, share, count), finish)
            };
        });
    }

    /// # Safety
    /// As for [`Winograd::sum_products`]. The workspace must hold the blocking's groups and tasks, and be this call's alone.
    unsafe fn sum_tiles<T: Transforms>(
        &self,
        cx: Context,
        blocking: &Blocking,
        (input, weights): (&[f32], Weights),
        workspace: Shared<f32>,
        tiles: Range<usize>,
        finish: &(dyn Fn(Stack, Range<usize>, Range<usize>) + Sync),
    ) {
        let (channels, filters) = (self.conv.window.channels, self.conv.filters);
        let width = blocking.width;
        for tiles in split(tiles, blocking.groups * blocking.tiles) {
            cx.for_each_range(tiles.len(), 2 * POINTS * tiles.len() * channels, &|indices| {
                for index in indices {
                    for channels in split(0..channels, blocking.depth) {
                        let stack = blocking.stack(workspace, index / blocking.tiles, channels.start);
                        let to = Stack { start: stack.at(0, index % blocking.tiles, 0), ..stack };
                        let (tile, terms) = (tiles.start + index, PhantomData::<T>);
                        cx.isa.run(TransformInput { winograd: self, input, tile, channels, to, terms });
                    }
                }
            });
            let strips = filters.div_ceil(width);
            let cost = (POINTS * tiles.len() * channels).saturating_mul(filters) / 8;
            let (count, taken) = (tiles.len().div_ceil(blocking.tiles) * strips, AtomicUsize::new(0));
            cx.for_each_task(cx.task_count(cost).min(blocking.threads).min(count), &|thread| {
                let mut memory = blocking.task_memory(workspace, thread);
                let tasks = core::iter::repeat_with(|| taken.fetch_add(1, Ordering::Relaxed));
                for (group, strip) in tasks.take_while(|&task| task < count).map(|task| (task / strips, task % strips))
                {
                    let (rows, columns) =
                        (nth_range(group, blocking.tiles, tiles.len()), nth_range(strip, width, filters));
                    let sums = Stack::dense(memory.sums, rows.len(), width);
                    for block in split(0..channels, blocking.depth) {
                        let inputs = blocking.stack(workspace, group, block.start);
                        let next = if block.end < channels { [block.end, columns.start] } else { [0, columns.end] };
                        // SAFETY: The caller vouches for the weights, the blocking keeps within the task's memory, and
                        // the first stage has filled these rows of the workspace.
                        unsafe {
                            let taps = memory.taps(cx.isa, &self.conv, weights, [&block, &columns], next);
                            for line in 0..INPUT_SIDE {
                                let filters = memory.transform_filters::<T>(cx.isa, taps, line, [&block, &columns]);
                                let [inputs, sums] = [inputs, sums].map(|stack| stack.skipping(line * INPUT_SIDE));
                                multiply::<T>(cx.isa, inputs, filters, sums, rows.len(), &block);
                            }
                        }
                    }
                    finish(sums, tiles.start + rows.start..tiles.start + rows.end, columns);
                }
            });
        }
    }

    fn tile_count(&self) -> usize {
        volume(&[self.conv.window.batch, self.tiles[0], self.tiles[1]])
    }

    /// The image, row and column of a tile's first output.
    #[inline(always)]
    fn corner(&self, tile: usize) -> [usize; 3] {
        let (line, [down, across]) = (tile / self.tiles[1], self.tiles);
        [line / down, line % down * OUTPUT_SIDE, tile % across * OUTPUT_SIDE]
    }

    fn blocking(&self, cx: Context) -> Blocking {
        let (count, channels, widths) = (self.tile_count(), self.conv.window.channels, cx.isa.widths());
        let tiles = count.div_ceil(count.div_ceil(TASK_TILES)).next_multiple_of(TILE_ROWS).min(count);
        let width = self.conv.filters.next_multiple_of(widths.vector).min(widths.panel);
        let depth = channels.next_multiple_of(widths.vector).min(BLOCK_DEPTH);
        let (stack_len, threads) = (POINTS * (tiles * depth + GAP), cx.workers.count().max(1));
        let (group_len, groups) = (volume(&[channels.div_ceil(depth), stack_len]), count.div_ceil(tiles).min(threads));
        Blocking { tiles, depth, width, stack_len, group_len, groups, threads }
    }
}

/// A task's own part of the workspace.
struct TaskMemory {
    taps: *mut f32,
    filters: *mut f32,
    sums: *mut f32,
}

impl TaskMemory {
    /// Finds or packs the taps of a block of channels and of one panel's columns. Also gives those of the block
    /// whose first channel and column are `next`, which need not exist.
    ///
    /// # Safety
    /// `weights` must be those of `conv`, and the block be within them and no larger than the blocking says.
    unsafe fn taps(
        &mut self,
        isa: Isa,
        conv: &Conv,
        weights: Weights,
        [channels, columns]: [&Range<usize>; 2],
        next: [usize; 2],
    ) -> [Stack; 2] {
        let (widths, tap_depth) = (isa.widths(), conv.window.channels);
        match weights {
            Weights::Strided(bytes) => {
                let taps = Stack::dense(self.taps, channels.len(), columns.len().next_multiple_of(widths.vector));
                for tap in 0..TAPS {
                    let depth = tap * tap_depth + channels.start..tap * tap_depth + channels.end;
                    // SAFETY: The block is within the weights, and fits a matrix of the stack.
                    unsafe { pack(isa, &Product::group(conv, 0), bytes, depth, columns.clone(), taps.at(tap, 0, 0)) };
                }
                [taps; 2]
            }
            Weights::Packed(_, panels) => [[channels.start, columns.start], next].map(|[channel, column]| {
                let row_stride = conv.filters.saturating_sub(column).min(widths.panel).next_multiple_of(widths.vector);
                let offset = column * TAPS * tap_depth + channel * row_stride;
                let start = panels.as_ptr().wrapping_add(offset).cast_mut();
                Stack { start, row_stride, point_stride: tap_depth * row_stride }
            }),
        }
    }

    /// Gives a panel for each point of one line of the grid.
    ///
    /// # Safety
    /// The taps must be those that [`TaskMemory::taps`] gave for this block.
    unsafe fn transform_filters<T: Transforms>(
        &mut self,
        isa: Isa,
        [from, next]: [Stack; 2],
        line: usize,
        [channels, columns]: [&Range<usize>; 2],
    ) -> Stack {
        let (depth, width) = (channels.len(), columns.len().next_multiple_of(isa.widths().vector));
        let to = Stack::dense(self.filters, depth, width);
        isa.run(TransformFilters { from, next, depth, line, to, terms: PhantomData::<T> });
        to
    }
}

/// Adds the products over `channels` to the sums of a line of points, which the first channels start.
///
/// # Safety
/// The stacks must have those points and `tiles` rows, and `sums` at least the columns that `filters` has.
unsafe fn multiply<T: Terms>(
    isa: Isa,
    inputs: Stack,
    filters: Stack,
    sums: Stack,
    tiles: usize,
    channels: &Range<usize>,
) {
    let steps = |count, [input, weights_step, output_step]: [usize; 3]| Repeats {
        count,
        input_step: input as isize,
        weights_step,
        output_step,
    };
    let points = steps(INPUT_SIDE, [inputs, filters, sums].map(|stack| stack.point_stride));
    // The rows that fill tiles, and then the rest.
    let parts = [(0, TILE_ROWS, tiles / TILE_ROWS), (tiles - tiles % TILE_ROWS, tiles % TILE_ROWS, 1)];
    for (first, rows, count) in parts.into_iter().filter(|(_, rows, count)| rows * count > 0) {
        let rows_or_last: [usize; TILE_ROWS] = from_fn(|row| (first + row).min(tiles - 1));
        let strip = Strip {
            runs: &[Run { rows: rows_or_last.map(|row| inputs.at(0, row, 0).cast_const()), len: channels.len() }],
            step: 1,
            panels: Panels { start: filters.start, depth: channels.len(), first_row: 0 },
            ahead: Ahead::NONE,
            columns: filters.row_stride,
            start: if channels.start == 0 { Start::Zero } else { Start::Output },
            end: End::Sums,
            output: sums.start,
            row_offsets: &rows_or_last.map(|row| row * sums.row_stride),
            repeats: [points, steps(count, [TILE_ROWS * inputs.row_stride, 0, TILE_ROWS * sums.row_stride])],
        };
        // SAFETY: The caller vouches for these rows and columns.
        unsafe { strip.multiply::<T>(isa, rows) };
    }
}
