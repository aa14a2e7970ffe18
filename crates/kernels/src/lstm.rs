//! What a plain LSTM does between its products, in one pass.

use crate::vector::{Arithmetic, Kernel, Unrolled, Vector, inlined};
use crate::{Clamp, Isa, math};

/// An LSTM's cell with four gates, `tanh` for its activations, and no peepholes or norms.
#[derive(Clone, Copy, Debug)]
pub struct LstmCell {
    /// Which quarter of the sums the input, forget, candidate and output gates each have.
    pub quarters: [usize; 4],
    /// The bounds on what it remembers.
    pub clip: Clamp,
}

impl LstmCell {
    /// Takes one member of a batch a step on, and writes what it shows of its `memory` to `output`.
    pub fn step(&self, isa: Isa, sums: &[f32], memory: &mut [f32], output: &mut [f32]) {
        assert_eq!(memory.len(), output.len(), "output length");
        let gates = self.quarters.map(|quarter| &sums[quarter * memory.len()..][..memory.len()]);
        isa.run(Step { gates, clip: self.clip, memory, output });
    }
}

/// Its slices all have one length.
struct Step<'a> {
    gates: [&'a [f32]; 4],
    clip: Clamp,
    memory: &'a mut [f32],
    output: &'a mut [f32],
}

impl Kernel for Step<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Step { gates: [admit, forget, candidate, show], clip, memory, output } = self;
        let (len, memory, output) = (memory.len(), memory.as_mut_ptr(), output.as_mut_ptr());
        // SAFETY: All accesses are to the `len` floats of a slice.
        let step = inlined!(|at: usize, count: usize| unsafe {
            let load = inlined!(|floats: *const f32| Unrolled::<V>::load_up_to(floats.add(at), count));
            let gated = inlined!(|floats, gate: &[f32]| math::times_logistic(floats, load(gate.as_ptr())));
            let kept = gated(load(memory), forget) + gated(math::tanh(load(candidate.as_ptr())), admit);
            let kept = kept.clamp(clip.min, clip.max);
            kept.store_up_to(memory.add(at), count);
            gated(math::tanh(kept), show).store_up_to(output.add(at), count);
        });
        for at in (0..len).step_by(Unrolled::<V>::LANES) {
            step(at, len - at);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::testing::{assert_computes, for_each_seed};

    #[test]
    fn matches_scalar_loops() {
        for_each_seed(30, |rng| {
            let (units, quarters, clip) = (rng.size(0..=150), rng.pick(&[[0, 1, 2, 3], [3, 0, 1, 2]]), rng.clamp());
            let (sums, memory) = (rng.floats_with_nan(4 * units), rng.floats(units));
            let logistic = |x: f32| 1.0 / (1.0 + (-x).exp());
            let step = |unit: usize| {
                let [admit, forget, candidate, show] = quarters.map(|quarter| sums[quarter * units + unit]);
                let kept = logistic(forget) * memory[unit] + logistic(admit) * candidate.tanh();
                (kept.clamp(clip.min, clip.max), logistic(show) * kept.clamp(clip.min, clip.max).tanh())
            };
            let (kept, shown): (Vec<f32>, Vec<f32>) = (0..units).map(step).unzip();
            assert_computes(&[kept, shown].concat(), 1e-6, |cx, both| {
                let (kept, shown) = both.split_at_mut(units);
                kept.copy_from_slice(&memory);
                LstmCell { quarters, clip }.step(cx.isa, &sums, kept, shown);
            });
        });
    }
}
