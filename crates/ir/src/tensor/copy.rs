//! Copies strided elements into row-major order. Nothing here assumes that bytes are aligned.

use bytemuck::{bytes_of, pod_read_unaligned};
use wide::f32x4;

use super::Layout;

/// The width of the strips in which a matrix is transposed: a cache line of `f32`.
const TILE: usize = 16;

impl Layout {
    /// Copies the elements, each `width` bytes, from `storage` to `out` in row-major order.
    pub fn copy(&self, width: usize, storage: &[u8], out: &mut [u8]) {
        match width {
            _ if out.is_empty() => {}
            1 => copy::<1>(self, storage, out),
            2 => copy::<2>(self, storage, out),
            4 => copy::<4>(self, storage, out),
            8 => copy::<8>(self, storage, out),
            16 => copy::<16>(self, storage, out),
            _ => panic!("no element is {width} bytes wide"),
        }
    }
}

fn copy<const WIDTH: usize>(layout: &Layout, storage: &[u8], out: &mut [u8]) {
    let (storage, out) = (storage.as_chunks::<WIDTH>().0, out.as_chunks_mut::<WIDTH>().0);
    let mut outer = layout.coalesced();
    let (len, step) = outer.pop().expect("a coalesced layout has an axis");
    if step > 1 && outer.strides.last() == Some(&1) {
        let (rows, _) = outer.pop().expect("it has a stride");
        let mut matrices = out.chunks_exact_mut(rows * len);
        return outer.for_each_position(|at| {
            transpose(&storage[at..], step as usize, matrices.next().expect("`out` fits the layout"), len);
        });
    }
    let mut rows = out.chunks_exact_mut(len);
    outer.for_each_position(|at| {
        let row = rows.next().expect("`out` fits the layout");
        match step {
            0 => row.fill(storage[at]),
            1 => row.copy_from_slice(&storage[at..at + len]),
            _ => (0..).zip(row).for_each(|(index, to)| *to = storage[at.wrapping_add_signed(index * step)]),
        }
    });
}

/// Sets `out[row * columns + column]` to `source[column * pitch + row]`.
fn transpose<const WIDTH: usize>(source: &[[u8; WIDTH]], pitch: usize, out: &mut [[u8; WIDTH]], columns: usize) {
    let rows = out.len() / columns;
    for first in (0..columns).step_by(TILE) {
        let strip = first..columns.min(first + TILE);
        // Weights are four bytes wide, and go four rows at a time.
        let in_squares = if WIDTH == 4 && strip.len() == TILE { rows / 4 * 4 } else { 0 };
        for row in (0..in_squares).step_by(4) {
            for column in strip.clone().step_by(4) {
                let load =
                    |line: usize| pod_read_unaligned(source[(column + line) * pitch + row..][..4].as_flattened());
                let square = f32x4::transpose([load(0), load(1), load(2), load(3)]);
                for (line, four) in square.iter().enumerate() {
                    out[(row + line) * columns + column..][..4].as_flattened_mut().copy_from_slice(bytes_of(four));
                }
            }
        }
        for row in in_squares..rows {
            strip.clone().for_each(|column| out[row * columns + column] = source[column * pitch + row]);
        }
    }
}

/// Multiplies the row-major `f32` in `out` by the `factors` that `layout` picks.
pub(super) fn scale(layout: &Layout, factors: &[f32], out: &mut [u8]) {
    let times = |to: &mut [u8; 4], factor: f32| *to = (f32::from_le_bytes(*to) * factor).to_le_bytes();
    let mut outer = layout.coalesced();
    let (len, step) = outer.pop().expect("a coalesced layout has an axis");
    let mut rows = out.as_chunks_mut::<4>().0.chunks_exact_mut(len.max(1));
    outer.for_each_position(|at| {
        let Some(row) = rows.next() else { return };
        match step {
            0 => row.iter_mut().for_each(|to| times(to, factors[at])),
            1 => row.iter_mut().zip(&factors[at..]).for_each(|(to, &factor)| times(to, factor)),
            _ => (0..).zip(row).for_each(|(index, to)| times(to, factors[at.wrapping_add_signed(index * step)])),
        }
    });
}
