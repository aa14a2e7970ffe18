//! Any function of one byte, by its table.

use crate::context::Shared;
use crate::vector::{Kernel, Vector};
use crate::{Context, Source};

/// Replaces each byte of `input` by its entry in `table`.
pub fn look_up(cx: Context, table: &[u8; 256], input: Source<u8>, output: &mut [u8]) {
    let (len, output) = (output.len(), Shared(output.as_mut_ptr()));
    let input = input.locate(len, output, len);
    cx.for_each_range(len, 2 * len, &|range| {
        let [input, output] = [input, output].map(|start| start.get().wrapping_add(range.start));
        cx.isa.run(LookUp { table, input, output, len: range.len() });
    });
}

/// One task. It may read `len` bytes at `input`, and it alone uses those at `output`, which may be the same.
struct LookUp<'a> {
    table: &'a [u8; 256],
    input: *const u8,
    output: *mut u8,
    len: usize,
}

impl Kernel for LookUp<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let whole = self.len - self.len % size_of::<V>();
        // SAFETY: All accesses are to the task's `len` bytes.
        unsafe {
            for at in (0..whole).step_by(size_of::<V>()) {
                V::load(self.input.add(at).cast()).look_up(self.table).store(self.output.add(at).cast());
            }
            for at in whole..self.len {
                *self.output.add(at) = self.table[usize::from(*self.input.add(at))];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::testing::{assert_stores, for_each_seed};
    use crate::{Format, Storage};

    #[test]
    fn matches_scalar_loops() {
        for_each_seed(20, |rng| {
            let (bytes, len) = (Format::plain(Storage::U8, Storage::U8.range()), rng.pick(&[0, 7, 64, 20_001]));
            let (table, input) = (rng.integers(bytes, 256), rng.integers(bytes, len));
            let expected: Vec<_> = input.steps.iter().map(|&byte| table.steps[byte as usize] as f32).collect();
            let table = table.bytes().try_into().unwrap();
            assert_stores(bytes, &expected, |cx, output| look_up(cx, table, Source::Slice(input.bytes()), output));
        });
    }
}
