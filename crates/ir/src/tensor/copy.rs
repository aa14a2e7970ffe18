//! Copies strided elements into row-major order. Nothing here assumes that bytes are aligned.

use super::Layout;

/// The side of the squares in which a matrix is transposed: a cache line of `f32`.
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
fn transpose<T: Copy>(source: &[T], pitch: usize, out: &mut [T], columns: usize) {
    let rows = out.len() / columns;
    for first in (0..columns).step_by(TILE) {
        if first + TILE <= columns {
            let lines: [&[T]; TILE] = std::array::from_fn(|column| &source[(first + column) * pitch..][..rows]);
            for (row, to) in (0..rows).zip(out.chunks_exact_mut(columns)) {
                to[first..first + TILE].copy_from_slice(&lines.map(|line| line[row]));
            }
        } else {
            for (row, to) in out.chunks_exact_mut(columns).enumerate() {
                (first..columns).for_each(|column| to[column] = source[column * pitch + row]);
            }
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
