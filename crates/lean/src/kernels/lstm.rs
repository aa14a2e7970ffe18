//! The LSTM over a sequence, with no peepholes, projection or normalization.

use core::fmt::Debug;

use super::{Arithmetic, Element, Function, Grid, Kernel, Memory, Multiplier, Plain, QUAD, Sigmoid, Span, math};

/// The arithmetic of one unit.
pub trait Cell<T: Element>: Debug {
    /// What it remembers.
    type State: Plain;

    /// The output of a unit. For the input, forget, candidate and output gates, `sums` has those from the input and from
    /// the last output.
    fn step(&self, memory: &Memory, unit: usize, sums: [[T::Sum; 2]; 4], state: &mut Self::State) -> T;
}

/// It leaves its last output and its last cell in place of the first.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Lstm<T: Element, C: Cell<T>> {
    pub input: Span<T>,
    pub output: Span<T>,
    pub hidden: Span<T>,
    pub state: Span<C::State>,
    /// For the input and for the last output, packed as a convolution's are. A unit's four gates are neighbours.
    pub weights: [Span<[T::Weight; 2]>; 2],
    /// Room for an input and an output, each in whole quads.
    pub scratch: Span<T::Factor>,
    /// What those have for zero.
    pub zeros: [T; 2],
    /// How many elements they have.
    pub sizes: [usize; 2],
    pub is_time_major: bool,
    pub cell: C,
}

impl<T: Element, C: Cell<T>> Kernel for Lstm<T, C> {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        let ([depth, units], weights) =
            (self.sizes, self.weights.map(|weights| memory.constant(weights).as_chunks().0));
        let (rows, batch) = (self.output.count() / units, self.hidden.count() / units);
        let split = depth.next_multiple_of(QUAD);
        let staged = [self.scratch.part(0..split), self.scratch.skip(split)];
        memory.get_mut(self.scratch).fill(Default::default());
        // In either order, each member of the batch meets its steps in turn.
        for row in 0..rows {
            let member = if self.is_time_major { row % batch } else { row / (rows / batch) };
            let (hidden, state) = (self.hidden.row(member, units), self.state.row(member, units));
            for (side, vector) in [self.input.row(row, depth), hidden].into_iter().enumerate() {
                let (from, to) = memory.pair(vector, staged[side]);
                to.iter_mut().zip(from).for_each(|(to, from)| *to = from.factor(self.zeros[side]));
            }
            for unit in 0..units {
                let mut sums = [[T::Sum::default(); 2]; 4];
                for (side, pair) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                    let vector = memory.get(staged[side]).as_chunks().0;
                    let [[even], [odd]] =
                        T::dot([vector], &weights[side][(2 * unit + pair) * vector.len()..][..vector.len()]);
                    (sums[2 * pair][side], sums[2 * pair + 1][side]) = (even, odd);
                }
                let mut remembered = memory.get(state)[unit];
                let output = self.cell.step(memory, unit, sums, &mut remembered);
                memory.get_mut(state)[unit] = remembered;
                memory.get_mut(hidden)[unit] = output;
                memory.get_mut(self.output)[row * units + unit] = output;
            }
        }
    }
}

/// In floats.
#[derive(Debug)]
pub struct FloatCell {
    /// For each gate of each unit.
    pub bias: Span<[f32; 4]>,
    /// The greatest magnitude that a unit remembers.
    pub limit: f32,
}

impl Cell<f32> for FloatCell {
    type State = f32;

    fn step(&self, memory: &Memory, unit: usize, sums: [[f32; 2]; 4], state: &mut f32) -> f32 {
        let bias = memory.constant(self.bias)[unit];
        let [admit, forget, candidate, show] = core::array::from_fn(|gate| sums[gate][0] + bias[gate] + sums[gate][1]);
        let remembered = math::times_logistic(*state, forget) + math::times_logistic(math::tanh(candidate), admit);
        *state = Arithmetic::clamp(remembered, -self.limit, self.limit);
        math::times_logistic(math::tanh(*state), show)
    }
}

/// In `int8`, with gates and a cell of `int16`.
#[derive(Debug)]
pub struct ByteCell {
    /// For each gate of each unit.
    pub bias: Span<[i32; 4]>,
    /// They take each sum of each gate to 12 fractional bits.
    pub gates: [[Multiplier; 2]; 4],
    /// Of such a gate.
    pub logistic: Sigmoid,
    /// Of the cell.
    pub tanh: Sigmoid,
    /// For the products with the forget gate, the input gate and the output gate.
    pub products: [Multiplier; 3],
    /// The least and the greatest that a unit remembers.
    pub limits: [i16; 2],
    /// That of the output.
    pub grid: Grid,
}

impl Cell<i8> for ByteCell {
    type State = i16;

    fn step(&self, memory: &Memory, unit: usize, sums: [[i32; 2]; 4], state: &mut i16) -> i8 {
        let short = |int: i32| Ord::clamp(int, i16::MIN.into(), i16::MAX.into()) as i16;
        let bias = memory.constant(self.bias)[unit];
        let [admit, forget, candidate, show] = core::array::from_fn(|gate| {
            let ([input, last], multipliers) = (sums[gate], self.gates[gate]);
            let sum = short(multipliers[0].times(input.wrapping_add(bias[gate])));
            Sigmoid { is_tanh: gate == 2, ..self.logistic }
                .at(sum.saturating_add(short(multipliers[1].times(last))), memory)
        });
        let product = |which: usize, a: i16, b: i16| self.products[which].times(i32::from(a) * i32::from(b));
        let remembered = short(product(0, forget, *state)).saturating_add(short(product(1, admit, candidate)));
        *state = remembered.max(self.limits[0]).min(self.limits[1]);
        self.grid.store(product(2, show, self.tanh.at(*state, memory)))
    }
}
