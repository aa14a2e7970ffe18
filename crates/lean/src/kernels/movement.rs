//! Kernels that move elements without changing them, and so take them as unsigned integers of their width.

use super::{Kernel, Memory, Nest, Plain, Span};

/// Sets each element.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Fill<T> {
    pub output: Span<T>,
    pub value: T,
}

impl<T: Plain> Kernel for Fill<T> {
    fn run(&self, memory: &mut Memory) {
        memory.get_mut(self.output).fill(self.value);
    }
}

/// Copies all of one tensor to another, which may overlap it.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Assign {
    pub input: Span<u8>,
    pub output: Span<u8>,
}

impl Kernel for Assign {
    fn run(&self, memory: &mut Memory) {
        memory.copy(self.input, self.output);
    }
}

/// Copies between strided views, which is all that transposing, slicing, padding, joining and broadcasting do.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Move<T> {
    pub input: Span<T>,
    pub output: Span<T>,
    /// Where each view begins.
    pub starts: [usize; 2],
    pub nest: Nest<2>,
}

impl<T: Plain> Kernel for Move<T> {
    fn run(&self, memory: &mut Memory) {
        self.run_from(memory, self.starts);
    }
}

impl<T: Plain> Move<T> {
    #[inline(never)]
    fn run_from(&self, memory: &mut Memory, starts: [usize; 2]) {
        let ((input, output), strides) = (memory.pair(self.input, self.output), self.nest.0[0].strides);
        self.nest.for_each_run(0..self.nest.count(), |offsets, len| {
            let at = |side: usize, turn: usize| {
                starts[side].wrapping_add_signed(offsets[side] + turn as isize * strides[side])
            };
            match strides {
                [1, 1] => output[at(1, 0)..][..len].copy_from_slice(&input[at(0, 0)..][..len]),
                _ => (0..len).for_each(|turn| output[at(1, turn)] = input[at(0, turn)]),
            }
        });
    }
}

/// A [`Move`] out of a box or into one, whose corner is among the data.
#[derive(Debug)]
pub struct MoveBox<T> {
    /// As if the corner were the first element.
    pub at_origin: Move<T>,
    /// An index for each axis.
    pub corner: Span<i32>,
    /// For each axis, the greatest index at which the box fits, and the stride.
    pub axes: Span<[i32; 2]>,
    /// Whether it writes the box, which is then moved as far as it must be to fit. One that is read must fit as it is.
    pub is_update: bool,
}

impl<T: Plain> Kernel for MoveBox<T> {
    fn run(&self, memory: &mut Memory) {
        let (mut starts, mut fits) = (self.at_origin.starts, true);
        for (&index, &[last, stride]) in memory.get(self.corner).iter().zip(memory.get(self.axes)) {
            fits &= (0..=last).contains(&index);
            starts[usize::from(self.is_update)] += (index.min(last).max(0) * stride) as usize;
        }
        memory.is_misindexed |= !(fits || self.is_update);
        self.at_origin.run_from(memory, starts);
    }
}

/// Picks from the middle of three axes.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Gather {
    pub input: Span<u8>,
    pub indices: Span<i32>,
    pub output: Span<u8>,
    /// The size of that axis.
    pub size: usize,
    /// The bytes of each pick.
    pub run: usize,
}

impl Kernel for Gather {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        let count = self.indices.count();
        for pick in 0..self.output.count() / self.run {
            match usize::try_from(memory.get(self.indices)[pick % count]) {
                Ok(index) if index < self.size => {
                    memory.copy(
                        self.input.row(pick / count * self.size + index, self.run),
                        self.output.row(pick, self.run),
                    );
                }
                _ => memory.is_misindexed = true,
            }
        }
    }
}

/// The first choice where the condition is not zero, and otherwise the second.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Select<T> {
    pub condition: Span<u8>,
    pub choices: [Span<T>; 2],
    pub output: Span<T>,
    /// Steps through the condition and the choices, in the order of the output.
    pub nest: Nest<3>,
}

impl<T: Plain> Kernel for Select<T> {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        let mut done = 0;
        self.nest.for_each(0..self.output.count(), |at| {
            let choice = usize::from(memory.get(self.condition)[at[0]] == 0);
            memory.get_mut(self.output)[done] = memory.get(self.choices[choice])[at[1 + choice]];
            done += 1;
        });
    }
}
