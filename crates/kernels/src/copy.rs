//! Copies between strided views, which is all that transposing, slicing, padding, joining and broadcasting do.

use tensmith_lean::{Loop, Nest, span};

use crate::Context;
use crate::context::{Shared, split};
use crate::vector::{Kernel, MAX_LANES, Vector};

/// Where the elements of a view lie in a slice, counted in elements.
#[derive(Clone, Copy, Debug)]
pub struct Placement<'a> {
    /// The position of the first element.
    pub offset: usize,
    /// The step along each axis.
    pub strides: &'a [isize],
}

impl Placement<'_> {
    /// The length that a slice needs to hold the view, unless the view reaches before its start.
    fn extent(&self, dims: &[usize]) -> Option<usize> {
        let (mut first, mut last) = (self.offset, self.offset);
        for (&dim, &stride) in dims.iter().zip(self.strides) {
            let reach = span(&[dim], &[stride.unsigned_abs()]) - 1;
            if stride < 0 { first = first.checked_sub(reach)? } else { last = last.checked_add(reach)? }
        }
        last.checked_add(1)
    }
}

/// A copy from one view to another of the same shape.
#[derive(Clone, Copy, Debug)]
pub struct StridedCopy {
    /// Steps through the source and the destination, in bytes.
    nest: Nest<2>,
    /// The bytes that are moved at each step.
    unit: usize,
    offsets: [usize; 2],
    extents: [usize; 2],
}

/// The side of the squares in which a transposition goes, so that both sides use whole cache lines.
const TILE: usize = 16;

impl StridedCopy {
    /// Plans a copy of elements that are `size` bytes long.
    ///
    /// Fails if a view reaches before its slice, if the destination's strides are not in row-major order, or if the
    /// copy needs more than [`MAX_RANK`](crate::MAX_RANK) loops.
    pub fn new(dims: &[usize], size: usize, from: Placement, to: Placement) -> Option<StridedCopy> {
        assert!(from.strides.len() == dims.len() && to.strides.len() == dims.len(), "rank");
        if dims.contains(&0) || size == 0 {
            let nest = Nest::new([Loop { len: 0, strides: [0; 2] }].into_iter())?;
            return Some(StridedCopy { nest, unit: 0, offsets: [0; 2], extents: [0; 2] });
        }
        let extents = [from.extent(dims)?.checked_mul(size)?, to.extent(dims)?.checked_mul(size)?];
        let axes = (0..dims.len()).rev().filter(|&axis| dims[axis] > 1);
        // Threads may share the work only because no two elements have the same destination.
        axes.clone().try_fold(1, |inner_span, axis| {
            let stride = usize::try_from(to.strides[axis]).ok().filter(|&stride| stride >= inner_span)?;
            Some(inner_span + (dims[axis] - 1) * stride)
        })?;
        let in_bytes = |axis: usize| [from, to].map(|view| view.strides[axis].wrapping_mul(size as isize));
        let mut levels = axes.map(|axis| Loop { len: dims[axis], strides: in_bytes(axis) }).peekable();
        let mut unit = size;
        while let Some(level) = levels.next_if(|level| level.strides == [unit as isize; 2]) {
            unit *= level.len;
        }
        let mut nest = Nest::new(levels)?;
        // Put the level that is contiguous in the source next to the one that is in the destination.
        if let Some(level) = nest.0[1..].iter().position(|level| level.strides[0] == unit as isize) {
            nest.0[1..=level + 1].rotate_right(1);
        }
        Some(StridedCopy { nest, unit, offsets: [from.offset * size, to.offset * size], extents })
    }

    /// Copies, leaving the rest of `to` as it is.
    pub fn run(&self, cx: Context, from: &[u8], to: &mut [u8]) {
        assert!(from.len() >= self.extents[0] && to.len() >= self.extents[1], "slice length");
        if self.nest.0[..2].iter().all(|level| level.len == 1) {
            return to[self.offsets[1]..][..self.unit].copy_from_slice(&from[self.offsets[0]..][..self.unit]);
        }
        let to = Shared(to.as_mut_ptr());
        // Threads divide the outer levels, so a single level of long units counts as one of those.
        let is_one_level = self.nest.0[1].len == 1 && self.unit > 8;
        let (inner, outer) = if is_one_level { (Loop::ONCE, self.nest) } else { self.nest.split_innermost() };
        cx.for_each_range(outer.count(), self.nest.count() * self.unit / 2, &|range| {
            outer.for_each_run(range, |[source, destination], len| {
                let levels = [Loop { len, ..outer.0[0] }, inner];
                // SAFETY: The extents cover both views, and no other task has these destinations.
                unsafe {
                    let from = from.as_ptr().add(self.offsets[0]).offset(source);
                    let to = to.get().add(self.offsets[1]).offset(destination);
                    // Each arm but the last moves a unit without a call.
                    match self.unit {
                        1 => copy_plane(from, to, levels, 1),
                        2 => copy_plane(from, to, levels, 2),
                        4 if Transpose::suits(levels) => cx.isa.run(Transpose { from, to, levels }),
                        4 => copy_plane(from, to, levels, 4),
                        8 => copy_plane(from, to, levels, 8),
                        32 => copy_plane(from, to, levels, 32),
                        64 => copy_plane(from, to, levels, 64),
                        128 => copy_plane(from, to, levels, 128),
                        unit => copy_plane(from, to, levels, unit),
                    }
                }
            });
        });
    }
}

/// A plane of words whose rows are neighbours in the source, and whose columns are in the destination. At each step of
/// the two loops, a word must be readable at `from` and writable at `to`.
struct Transpose {
    from: *const u8,
    to: *mut u8,
    levels: [Loop<2>; 2],
}

impl Transpose {
    fn suits([rows, columns]: [Loop<2>; 2]) -> bool {
        rows.strides[0] == 4 && columns.strides[1] == 4 && columns.strides[0] % 4 == 0 && columns.len >= MAX_LANES
    }
}

impl Kernel for Transpose {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Transpose { from, to, levels: [rows, columns] } = self;
        let at = |side: usize, row: usize, column: usize| {
            row as isize * rows.strides[side] + column as isize * columns.strides[side]
        };
        let whole = rows.len - rows.len % 4;
        // SAFETY: These are steps of the loops. A last vector of columns overlaps the one before, if need be.
        unsafe {
            for tile in split(0..whole, TILE) {
                for column in (0..columns.len).step_by(V::LANES) {
                    let column = column.min(columns.len - V::LANES);
                    for row in tile.clone().step_by(4) {
                        let vectors = V::load_columns(from.offset(at(0, row, column)).cast(), columns.strides[0] / 4);
                        for (row, vector) in (row..).zip(vectors) {
                            vector.store(to.offset(at(1, row, column)).cast());
                        }
                    }
                }
            }
            let rest = [Loop { len: rows.len - whole, ..rows }, columns];
            copy_plane(from.wrapping_offset(at(0, whole, 0)), to.wrapping_offset(at(1, whole, 0)), rest, 4);
        }
    }
}

/// # Safety
/// At each step of the two loops, `unit` bytes must be readable at `from` and writable at `to`.
#[inline(always)]
unsafe fn copy_plane(from: *const u8, to: *mut u8, [rows, columns]: [Loop<2>; 2], unit: usize) {
    // A brief innermost loop would take longer to start than to run.
    let [rows, columns] = if columns.len <= 4 && rows.len > columns.len { [columns, rows] } else { [rows, columns] };
    let is_transposing = columns.strides[0].unsigned_abs() > rows.strides[0].unsigned_abs();
    for row_tile in split(0..rows.len, TILE) {
        for column_tile in split(0..columns.len, if is_transposing { TILE } else { columns.len }) {
            for row in row_tile.clone() {
                for column in column_tile.clone() {
                    let at = |side: usize| row as isize * rows.strides[side] + column as isize * columns.strides[side];
                    // SAFETY: This is one of the steps that the caller vouches for.
                    unsafe { to.offset(at(1)).copy_from_nonoverlapping(from.offset(at(0)), unit) };
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec;
    use std::vec::Vec;

    use super::*;
    use crate::testing::{for_each_seed, indices};
    use crate::{Isa, ThreadPool};

    #[test]
    fn matches_scalar_loops() {
        let cx = Context { isa: Isa::best(), workers: &ThreadPool::new(3) };
        for_each_seed(300, |rng| {
            let dims = [rng.size(0..=4), rng.size(1..=5), rng.size(1..=40), rng.size(1..=40)];
            let size = rng.pick(&[1, 2, 4, 8, 16]);
            let order = rng.pick(&[[0, 1, 2, 3], [0, 3, 1, 2], [3, 2, 1, 0], [0, 2, 1, 3]]);
            let ((from_strides, from_len), (to_strides, to_len)) =
                (rng.layout(dims, order), rng.layout(dims, [0, 1, 2, 3]));
            let from_strides = from_strides.map(|stride| stride as isize * rng.pick(&[1, 1, 1, 1, 0, -1]));
            let to_strides = to_strides.map(|stride| stride as isize);
            let from = Placement { offset: from_len, strides: &from_strides };
            let to = Placement { offset: 3, strides: &to_strides };
            let source: Vec<_> = (0..2 * from_len * size).map(|at| (at % 251) as u8).collect();
            let mut actual = vec![255; (3 + to_len) * size];
            let mut expected = actual.clone();
            for index in indices(dims) {
                let [from, to] = [from, to].map(|view| {
                    view.offset.strict_add_signed((0..4).map(|i| index[i] as isize * view.strides[i]).sum()) * size
                });
                expected[to..to + size].copy_from_slice(&source[from..from + size]);
            }
            StridedCopy::new(&dims, size, from, to).unwrap().run(cx, &source, &mut actual);
            assert!(actual == expected);
        });
    }

    #[test]
    fn views_that_overlap_or_start_too_early_are_refused() {
        let view = |strides| Placement { offset: 0, strides };
        assert!(StridedCopy::new(&[2, 2], 4, view(&[2, 1]), view(&[1, 1])).is_none());
        assert!(StridedCopy::new(&[2, 2], 4, view(&[2, -1]), view(&[2, 1])).is_none());
    }
}
