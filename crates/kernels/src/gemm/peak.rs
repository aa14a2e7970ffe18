//! A loop of nothing but the instruction that tiles multiply with, to time the CPU's peak by.

use core::hint::black_box;
use core::marker::PhantomData;

use super::tile::{Floats, Pairs, Quads, TILE_ROWS, Terms};
use crate::Isa;
use crate::vector::{Kernel, Vector};

/// The numbers that a product multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factors {
    /// Floats on both sides.
    Floats,
    /// Integers of eight bits or fewer on both sides.
    Bytes,
    /// Integers of 16 bits on one side.
    Halves,
}

impl Factors {
    /// Takes a tile of sums so many `steps` on, with all in registers. Gives the multiply-adds that this made.
    pub fn spin(self, isa: Isa, steps: usize) -> u64 {
        fn words<T: Terms>(isa: Isa, steps: usize) -> u64 {
            T::dispatch(isa, Spin::<T>(steps, PhantomData));
            (steps * TILE_ROWS * isa.widths().panel) as u64
        }
        match self {
            Factors::Floats => words::<Floats>(isa, steps),
            Factors::Bytes if isa.has_dots => 4 * words::<Quads>(isa, steps),
            Factors::Bytes | Factors::Halves => 2 * words::<Pairs>(isa, steps),
        }
    }
}

struct Spin<T>(usize, PhantomData<T>);

impl<T: Terms> Kernel for Spin<T> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let (mut sums, weights) = (black_box([[V::splat(0.0); 4]; TILE_ROWS]), black_box(V::splat(0.0)));
        for _ in 0..self.0 {
            for row in &mut sums {
                // A product of constants could be taken out of the loop.
                for sum in &mut row[..V::TILE_VECTORS] {
                    *sum = T::accumulate(*sum, weights, *sum);
                }
            }
        }
        black_box(sums);
    }
}
