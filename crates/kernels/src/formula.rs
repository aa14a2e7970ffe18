//! Several elementwise functions and reductions of rows, as one kernel.
//!
//! It takes a small block of its output through all terms before the next, so what lies between them stays in the
//! first-level cache. Each term runs the loop that it would run alone, and gives the same bits.

use core::mem::MaybeUninit;
use core::ops::Range;

use tensmith_lean::{span, volume};

use crate::binary::with_constant;
use crate::context::{Shared, nth_range};
use crate::reduce::Reduce;
use crate::scratch::with_scratch;
use crate::softmax::Softmax;
use crate::unary::Map;
use crate::vector::{Kernel, MAX_LANES, Vector, inlined};
use crate::{Binary, Context, Reduction, Unary};

/// The floats in a block, unless a reduction needs a whole row that is longer.
const BLOCK_LEN: usize = 2048;
/// The floats that all terms of a block may keep at once.
const SCRATCH_LEN: usize = 32 << 10;
/// Rows that are shorter than a vector waste most of it, which matters if there are more than this.
const MAX_SHORT_ROWS: usize = 64;

/// A matrix in a [`Formula`]. Its operands are the numbers of earlier terms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    /// A view of the next input, with a stride for its rows and one of 0 or 1 for its columns.
    #[allow(missing_docs)]
    Input { offset: usize, strides: [usize; 2] },
    /// A function of each element.
    Unary(Unary, usize),
    /// A function of each pair.
    Binary(Binary, [usize; 2]),
    /// One number for each row, which stands in all its columns.
    Reduce(Reduction, usize),
    /// The softmax of each row, times this first.
    Softmax(f32, usize),
}

impl Term {
    fn operands(&self) -> &[usize] {
        match self {
            Term::Input { .. } => &[],
            Term::Unary(_, operand) | Term::Reduce(_, operand) | Term::Softmax(_, operand) => {
                core::slice::from_ref(operand)
            }
            Term::Binary(_, operands) => operands,
        }
    }

    fn needs_whole_rows(&self) -> bool {
        matches!(self, Term::Reduce(..) | Term::Softmax(..))
    }
}

/// A term, and how it is kept.
#[derive(Clone, Copy, Debug)]
struct Planned {
    term: Term,
    /// Whether all columns of a row agree. It is then kept as one vector for each row.
    is_uniform: bool,
    /// Its part of the scratch.
    slot: usize,
}

/// A computation on matrices of one shape, whose last term is its result.
#[derive(Clone, Debug)]
pub struct Formula {
    terms: [Planned; Formula::MAX_TERMS],
    len: usize,
    shape: [usize; 2],
    block: [usize; 2],
    slot_len: usize,
    slots: usize,
}

impl Formula {
    /// The most terms that it takes.
    pub const MAX_TERMS: usize = 64;

    /// Declines terms that are too many or ill-formed, and rows that are too long to reduce or too short to gain.
    pub fn new(mut shape: [usize; 2], terms: &[Term]) -> Option<Formula> {
        let has_rows = terms.iter().any(|term| match *term {
            Term::Input { strides, .. } => strides != [shape[1], 1] && strides != [0, 0],
            _ => term.needs_whole_rows(),
        });
        if !has_rows {
            shape = [1, volume(&shape)];
        }
        if shape.contains(&0) || terms.len() > Formula::MAX_TERMS || (shape[1] < MAX_LANES && shape[0] > MAX_SHORT_ROWS)
        {
            return None;
        }
        let mut planned = [Planned { term: *terms.first()?, is_uniform: false, slot: 0 }; Formula::MAX_TERMS];
        // For each slot, the last term that reads what it holds.
        let (mut last_reads, mut slots) = ([None; Formula::MAX_TERMS], 0);
        for (index, &term) in terms.iter().enumerate() {
            let operands = term.operands();
            operands.iter().all(|&operand| operand < index).then_some(())?;
            let is_uniform = match (term, operands.iter().all(|&operand| planned[operand].is_uniform)) {
                (Term::Input { strides: [_, (2..)], .. }, _) | (Term::Reduce(..) | Term::Softmax(..), true) => None?,
                (Term::Input { strides, .. }, _) => strides[1] == 0,
                (Term::Reduce(..), _) => true,
                (_, of_uniform) => of_uniform,
            };
            let slot = last_reads.iter().position(|&last| last < Some(index))?;
            if is_uniform || !operands.is_empty() {
                last_reads[slot] = terms.iter().rposition(|reader| reader.operands().contains(&index));
                slots = slots.max(slot + 1);
            }
            planned[index] = Planned { term, is_uniform, slot };
        }
        let width = if terms.iter().any(Term::needs_whole_rows) { shape[1] } else { shape[1].min(BLOCK_LEN) };
        let padded = width.next_multiple_of(MAX_LANES);
        let (height, result) = ((BLOCK_LEN / padded).clamp(1, shape[0]), planned[terms.len() - 1]);
        let fits = slots.saturating_mul(height * padded) <= SCRATCH_LEN;
        (fits && !result.is_uniform && !result.term.operands().is_empty()).then_some(Formula {
            terms: planned,
            len: terms.len(),
            shape,
            block: [height, width],
            slot_len: height * padded,
            slots,
        })
    }

    /// Computes the result. `inputs` has a slice for each input term, in order.
    pub fn run(&self, cx: Context, inputs: &[&[f32]], output: &mut [f32]) {
        assert_eq!(output.len(), volume(&self.shape), "output length");
        let mut slices = inputs.iter();
        for planned in &self.terms[..self.len] {
            if let Term::Input { offset, strides } = planned.term {
                let len = slices.next().and_then(|input| input.len().checked_sub(offset));
                assert!(len >= Some(span(&self.shape, &strides)), "input length");
            }
        }
        let (cost, output) = (output.len() * self.len / 2, Shared(output.as_mut_ptr()));
        let counts = [0, 1].map(|axis| self.shape[axis].div_ceil(self.block[axis]));
        cx.for_each_range(counts[0] * counts[1], cost, &|numbers| {
            let run = |scratch| {
                let (output, numbers) = (output.get(), numbers.clone());
                cx.isa.run(Blocks { formula: self, inputs, output, scratch, numbers, across: counts[1] });
            };
            match self.slots * self.slot_len {
                ..=BLOCK_LEN => with_scratch::<BLOCK_LEN>(&run),
                _ => with_scratch::<SCRATCH_LEN>(&run),
            }
        });
    }
}

/// One task. The inputs hold their views, and it alone uses these blocks of the output.
struct Blocks<'a> {
    formula: &'a Formula,
    inputs: &'a [&'a [f32]],
    output: *mut f32,
    /// Has room for all slots.
    scratch: *mut f32,
    numbers: Range<usize>,
    /// The blocks in a row.
    across: usize,
}

/// Where a term's part of a block lies.
#[derive(Clone, Copy)]
struct Place {
    start: *mut f32,
    row_stride: usize,
    /// 0 if it is uniform, and else 1.
    step: usize,
}

impl Place {
    #[inline(always)]
    fn row(self, row: usize) -> *mut f32 {
        self.start.wrapping_add(row * self.row_stride)
    }
}

impl Kernel for Blocks<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Formula { ref terms, len, shape, block, slot_len, .. } = *self.formula;
        let (scratch, mut places) = (self.scratch, [MaybeUninit::uninit(); Formula::MAX_TERMS]);
        for number in self.numbers {
            let rows = nth_range(number / self.across, block[0], shape[0]);
            let (columns, mut inputs) = (nth_range(number % self.across, block[1], shape[1]), self.inputs.iter());
            let within = |start: *const f32, [row_stride, step]: [usize; 2]| Place {
                start: start.wrapping_add(rows.start * row_stride + columns.start * step).cast_mut(),
                row_stride,
                step,
            };
            for (index, &Planned { term, is_uniform, slot }) in terms[..len].iter().enumerate() {
                let (row_stride, step) = if is_uniform { (V::LANES, 0) } else { (columns.len(), 1) };
                let mut to = Place { start: scratch.wrapping_add(slot * slot_len), row_stride, step };
                if index + 1 == len {
                    to = within(self.output, [shape[1], 1]);
                }
                // SAFETY: The views were checked, and a slot holds a block. A term's operands come before it, so they
                // have their places, and no slot is given out again before its last reader is done.
                unsafe {
                    if let Term::Input { offset, strides } = term {
                        let from = within(inputs.next().expect("they were counted")[offset..].as_ptr(), strides);
                        if is_uniform {
                            for row in 0..rows.len() {
                                V::splat(*from.row(row)).store(to.row(row));
                            }
                        } else {
                            to = from;
                        }
                    } else {
                        let operands = term.operands();
                        let from = [operands[0], operands[operands.len() - 1]].map(|at| places[at].assume_init());
                        compute::<V>(term, from, to, [rows.len(), columns.len()]);
                    }
                }
                places[index].write(to);
            }
        }
    }
}

/// # Safety
/// All places must have a block of this shape, and `to` be apart from the others.
#[inline(always)]
unsafe fn compute<V: Vector>(term: Term, [a, b]: [Place; 2], to: Place, [mut rows, columns]: [usize; 2]) {
    if let Term::Softmax(beta, _) = term {
        let strides = [a.row_stride, to.row_stride];
        return Softmax { input: a.start, rows, len: columns, strides, beta, output: to.start }.run::<V>();
    }
    let mut len = if to.step == 0 && !term.needs_whole_rows() { V::LANES } else { columns };
    if !term.needs_whole_rows() && [a, b, to].iter().all(|place| place.row_stride == len && place.step == to.step) {
        (rows, len) = (1, rows * len);
    }
    // Rows that were joined are walked, even if each of them is uniform.
    let steps = [a, b].map(|place| if place.step == to.step { V::LANES } else { 0 });
    for row in 0..rows {
        let (a, b, output) = (a.row(row).cast_const(), b.row(row).cast_const(), to.row(row));
        // SAFETY: These are the rows that the caller vouches for.
        unsafe {
            match term {
                Term::Input { .. } | Term::Softmax(..) => {}
                Term::Unary(function, _) => Map { function, input: a, output, len }.run::<V>(),
                Term::Binary(function, _) => with_constant!(function => {
                    let (mut a, mut b, mut output) = (a, b, output);
                    let mut take = inlined!(|count: usize| {
                        function.of(V::load_up_to(a, count), V::load_up_to(b, count)).store_up_to(output, count);
                        (a, b) = (a.wrapping_add(steps[0]), b.wrapping_add(steps[1]));
                        output = output.wrapping_add(V::LANES);
                    });
                    for _ in 0..len / (4 * V::LANES) {
                        for _ in 0..4 {
                            take(V::LANES);
                        }
                    }
                    for rest in (1..=len % (4 * V::LANES)).rev().step_by(V::LANES) {
                        take(rest);
                    }
                }),
                Term::Reduce(reduction, _) => {
                    let (input, mut total) = (core::slice::from_raw_parts(a, len), [0.0]);
                    Reduce { reduction, input, len, inner: 1, output: &mut total }.run::<V>();
                    V::splat(total[0]).store(output);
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
    use crate::testing::{assert_computes, for_each_seed, indices};

    #[test]
    fn matches_scalar_loops() {
        for_each_seed(100, |rng| {
            let most = rng.pick(&[[60, 20], [19, 200], [3, 2500]]);
            let shape @ [rows, columns] = [rng.size(1..=most[0]), rng.size(2..=most[1])];
            let choices = [[columns, 1], [columns, 1], [columns + 3, 1], [0, 1], [1, 0], [0, 0]];
            let (mut terms, mut inputs, mut matrices) = (Vec::new(), Vec::new(), Vec::<Vec<f32>>::new());
            for index in 0..12_usize {
                // Each odd term joins the one before it to the result so far, which is never uniform.
                let (last, earlier) = (index.saturating_sub(1), rng.size(0..=index.saturating_sub(1) / 2) * 2);
                let term = match (index % 2, rng.size(0..=5)) {
                    _ if index == 0 => Term::Input { offset: 0, strides: choices[0] },
                    _ if index == 1 => Term::Unary(Unary::Neg, 0),
                    (0, 0) => Term::Reduce(Reduction::Mean, last),
                    (0, 1) => Term::Softmax(0.5, last),
                    (0, 2) => Term::Unary(Unary::Tanh, earlier),
                    (0, _) => Term::Input { offset: rng.size(0..=2), strides: rng.pick(&choices) },
                    (_, choice) => Term::Binary([Binary::Sub, Binary::Mul][choice % 2], [last, index - 2]),
                };
                if let Term::Input { offset, strides } = term {
                    inputs.push(rng.floats(offset + span(&shape, &strides)));
                }
                let row_of = |of: usize| matrices[of].chunks(columns);
                let matrix = match term {
                    Term::Input { offset, strides } => indices(shape)
                        .map(|[row, column]| inputs[inputs.len() - 1][offset + row * strides[0] + column * strides[1]])
                        .collect(),
                    Term::Unary(Unary::Neg, of) => matrices[of].iter().map(|x| -x).collect(),
                    Term::Unary(_, of) => matrices[of].iter().map(|x| x.tanh()).collect(),
                    Term::Binary(function, [a, b]) => (matrices[a].iter().zip(&matrices[b]))
                        .map(|(a, b)| if function == Binary::Sub { a - b } else { a * b })
                        .collect(),
                    Term::Reduce(_, of) => {
                        row_of(of).flat_map(|row| vec![row.iter().sum::<f32>() / columns as f32; columns]).collect()
                    }
                    Term::Softmax(beta, of) => (row_of(of).flat_map(|row| {
                        let sum: f32 = row.iter().map(|x| (x * beta).exp()).sum();
                        row.iter().map(move |x| (x * beta).exp() / sum)
                    }))
                    .collect(),
                };
                terms.push(term);
                matrices.push(matrix);
            }
            let formula = Formula::new([rows, columns], &terms).unwrap();
            let inputs: Vec<&[f32]> = inputs.iter().map(Vec::as_slice).collect();
            assert_computes(&matrices[11], 2e-5, |cx, output| formula.run(cx, &inputs, output));
        });
    }
}
