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

pub(super) use self::exact::MAX_EXACT_SUM;
use self::stages::{Stack, TransformFilters, TransformInput, TransformOutput};
use self::transforms::Transforms;
use super::pack::pack;
use super::product::Product;
use super::tile::{Floats, Panels, Repeats, Run, Start, Strip, TILE_ROWS, Terms};
use super::{Conv, Epilogue, Gemm, Weights};
use crate::context::{Shared, nth_range, split};
use crate::scratch::Scratch;
use crate::shape::volume;
use crate::vector::MAX_LANES;
use crate::{Context, Isa, SingleThread, Window};

const OUTPUT_SIDE: usize = 4;
const INPUT_SIDE: usize = OUTPUT_SIDE + 2;
const POINTS: usize = INPUT_SIDE * INPUT_SIDE;
const TAPS: usize = 9;

/// The columns of a task, in vectors.
const TASK_VECTORS: usize = 2;
/// The columns of a wide task.
const WIDE_TASK: usize = 64;
/// The most tiles in a task. They share the transformation of its filters.
const TASK_TILES: usize = 9 * TILE_ROWS;
/// The weights that each point has in a block of filters.
const BLOCK_LEN: usize = 1024;
/// The sums that each point has in a task.
const SUMS_LEN: usize = TASK_TILES * TASK_VECTORS * MAX_LANES;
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
}

impl Blocking {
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
    pub fn is_faster(&self) -> bool {
        let Conv { window: Window { batch, y, x, channels }, filters, .. } = self.conv;
        // Transforming a filter takes about as long as applying it to three tiles.
        channels >= 16 && filters >= 16 && (self.tile_count() + 3) * POINTS * 3 < batch * y.output * x.output * TAPS * 2
    }

    /// How many floats of working memory [`Winograd::run`] needs.
    pub fn workspace_len(&self, cx: Context) -> usize {
        let blocking = self.blocking(cx);
        volume(&[blocking.groups, blocking.group_len])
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
        assert!(workspace.len() / blocking.group_len >= blocking.groups, "workspace length");
        let (workspace, count) = (Shared(workspace.as_mut_ptr()), self.tile_count());
        if blocking.groups < cx.workers.count() {
            // SAFETY: The caller vouches for the operands, and the workspace was checked.
            return unsafe { self.sum_tiles::<T>(cx, &blocking, (input, weights), workspace, 0..count, finish) };
        }
        // With a group for each thread, each takes its own part of the image through all stages, in its own cache.
        let (alone, share) = (Context { workers: &SingleThread, ..cx }, count.div_ceil(blocking.groups));
        let own = Blocking { groups: 1, ..blocking };
        cx.for_each_task(blocking.groups, &|task| {
            let workspace = Shared(workspace.get().wrapping_add(task * own.group_len));
            // SAFETY: As above, and each task has its own tiles and its own group of the workspace.
            unsafe {
                self.sum_tiles::<T>(alone, &own, (input, weights), workspace, nth_range(task, share, count), finish)
            };
        });
    }

    /// # Safety
    /// As for [`Winograd::sum_products`]. The workspace must hold the blocking's groups, and be this call's alone.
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
            cx.for_each_range(tiles.len().div_ceil(blocking.tiles) * strips, cost, &|tasks| {
                let mut memory = TaskMemory { taps: Scratch::new(), filters: Scratch::new(), sums: Scratch::new() };
                for (group, strip) in tasks.map(|task| (task / strips, task % strips)) {
                    let (rows, columns) =
                        (nth_range(group, blocking.tiles, tiles.len()), nth_range(strip, width, filters));
                    let sums = memory.sums_for(rows.len(), width);
                    for channels in split(0..channels, blocking.depth) {
                        let inputs = blocking.stack(workspace, group, channels.start);
                        // SAFETY: The caller vouches for the weights, the blocking keeps within the task's memory, and
                        // the first stage has filled these rows of the workspace.
                        unsafe {
                            let filters =
                                memory.transform_filters::<T>(cx.isa, &self.conv, weights, &channels, &columns);
                            multiply::<T>(cx.isa, inputs, filters, sums, rows.len(), &channels);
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
        let (count, channels, lanes) = (self.tile_count(), self.conv.window.channels, cx.isa.widths().vector);
        let tiles = count.div_ceil(count.div_ceil(TASK_TILES)).next_multiple_of(TILE_ROWS).min(count);
        // With few tiles, reading the weights takes most of the time: go along their rows, if those are contiguous.
        let is_wide = self.conv.filter_strides[0] == 1 && tiles * WIDE_TASK <= SUMS_LEN;
        let width = if is_wide { WIDE_TASK } else { TASK_VECTORS * lanes };
        let depth = channels.next_multiple_of(lanes).min(BLOCK_LEN / width);
        let stack_len = POINTS * (tiles * depth + GAP);
        let group_len = volume(&[channels.div_ceil(depth), stack_len]);
        Blocking {
            tiles,
            depth,
            width,
            stack_len,
            group_len,
            groups: count.div_ceil(tiles).min(cx.workers.count().max(1)),
        }
    }
}

/// What a task keeps on its stack.
struct TaskMemory {
    taps: Scratch<{ TAPS * (BLOCK_LEN + GAP) }>,
    filters: Scratch<{ POINTS * (BLOCK_LEN + GAP) }>,
    sums: Scratch<{ POINTS * (SUMS_LEN + GAP) }>,
}

impl TaskMemory {
    fn sums_for(&mut self, tiles: usize, width: usize) -> Stack {
        Stack { start: self.sums.start(), row_stride: width, point_stride: tiles * width + GAP }
    }

    /// Gives panels for each point.
    ///
    /// # Safety
    /// `weights` must be those of `conv`, and the block be within them and no larger than `BLOCK_LEN`.
    unsafe fn transform_filters<T: Transforms>(
        &mut self,
        isa: Isa,
        conv: &Conv,
        weights: Weights,
        channels: &Range<usize>,
        columns: &Range<usize>,
    ) -> Stack {
        let (widths, tap_depth, depth) = (isa.widths(), conv.window.channels, channels.len());
        let padded = |columns: &Range<usize>| columns.len().next_multiple_of(widths.vector);
        let [taps, filters] = [self.taps.start(), self.filters.start()].map(|start| Stack {
            start,
            row_stride: padded(columns),
            point_stride: depth * padded(columns) + GAP,
        });
        if let Weights::Strided(bytes) = weights {
            let product = Product::group(conv, 0);
            for tap in 0..TAPS {
                let depth = tap * tap_depth + channels.start..tap * tap_depth + channels.end;
                // SAFETY: The block is within the weights, and fits a matrix of the stack.
                unsafe { pack(isa, &product, bytes, depth, columns.clone(), taps.at(tap, 0, 0)) };
            }
        }
        for part in split(columns.clone(), widths.panel) {
            let panel_of = |stack: Stack| Stack {
                start: stack.at(0, 0, (part.start - columns.start) * depth),
                row_stride: padded(&part),
                ..stack
            };
            let from = match weights {
                Weights::Strided(_) => panel_of(taps),
                Weights::Packed(_, panels) => {
                    let panel = nth_range(part.start / widths.panel, widths.panel, conv.filters);
                    let row_stride = padded(&panel);
                    let offset =
                        panel.start * TAPS * tap_depth + channels.start * row_stride + part.start - panel.start;
                    Stack {
                        start: panels[offset..].as_ptr().cast_mut(),
                        row_stride,
                        point_stride: tap_depth * row_stride,
                    }
                }
            };
            isa.run(TransformFilters { from, depth, to: panel_of(filters), terms: PhantomData::<T> });
        }
        filters
    }
}

/// Adds the products over `channels` to each point's sums, which the first channels start.
///
/// # Safety
/// The stacks must have `tiles` rows, and `sums` at least the columns that `filters` has.
unsafe fn multiply<T: Terms>(
    isa: Isa,
    inputs: Stack,
    filters: Stack,
    sums: Stack,
    tiles: usize,
    channels: &Range<usize>,
) {
    let [input_step, output_step] = [inputs, sums].map(|stack| TILE_ROWS * stack.row_stride);
    // The rows that fill tiles, and then the rest.
    let parts = [(0, TILE_ROWS, tiles / TILE_ROWS), (tiles - tiles % TILE_ROWS, tiles % TILE_ROWS, 1)];
    let rows_or_last: [[usize; TILE_ROWS]; 2] = parts.map(|(first, ..)| from_fn(|row| (first + row).min(tiles - 1)));
    let [input_offsets, row_offsets] =
        [inputs, sums].map(|stack| rows_or_last.map(|rows| rows.map(|row| row * stack.row_stride)));
    for point in 0..POINTS {
        for (part, &(_, rows, count)) in parts.iter().enumerate().filter(|(_, (_, rows, count))| rows * count > 0) {
            let start = inputs.at(point, 0, 0).cast_const();
            let strip = Strip {
                runs: &[Run {
                    rows: input_offsets[part].map(|offset| start.wrapping_add(offset)),
                    len: channels.len(),
                }],
                step: 1,
                panels: Panels { start: filters.at(point, 0, 0), depth: channels.len(), first_row: 0 },
                columns: filters.row_stride,
                start: if channels.start == 0 { Start::Zero } else { Start::Output },
                residual: None,
                clamp: None,
                output: sums.at(point, 0, 0),
                row_offsets: &row_offsets[part],
                repeats: Repeats { count, input_step: input_step as isize, output_step },
            };
            // SAFETY: The caller vouches for these rows and columns.
            unsafe { strip.multiply::<T>(isa, rows) };
        }
    }
}
