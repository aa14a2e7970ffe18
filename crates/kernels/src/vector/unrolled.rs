//! Several vectors as one.

use core::ops::{Add, Div, Mul, Sub};

use super::{Arithmetic, Vector};

/// Several vectors that go through each operation together.
///
/// A transcendental function is one long chain. A CPU overlaps few such chains on its own, and so waits on each link.
#[derive(Clone, Copy)]
pub(crate) struct Unrolled<V>(pub [V; 4]);

/// Defines methods that apply the method of the same name to each vector.
macro_rules! forward {
    ($($name:ident($($other:ident),*)),*) => {$(
        #[inline(always)]
        fn $name(self, $($other: Self),*) -> Self {
            let mut results = self.0;
            for at in 0..results.len() {
                results[at] = results[at].$name($($other.0[at]),*);
            }
            Self(results)
        }
    )*};
}

macro_rules! forward_operators {
    ($($operator:ident::$name:ident),*) => {$(
        impl<V: Arithmetic> $operator for Unrolled<V> {
            type Output = Self;
            forward!($name(other));
        }
    )*};
}

forward_operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<V: Arithmetic> Arithmetic for Unrolled<V> {
    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([V::splat(value); _])
    }

    forward! {
        mul_add(factor, addend), sqrt(), greater_or(other), lesser_or(other), if_less(than, then, otherwise),
        if_nan(then, otherwise), and(other), xor(other), shift_into_exponent(), i32_to_f32()
    }
}

impl<V: Vector> Unrolled<V> {
    pub const LANES: usize = 4 * V::LANES;

    /// # Safety
    /// `LANES` floats must be readable.
    #[inline(always)]
    pub unsafe fn load(from: *const f32) -> Self {
        let mut vectors = [V::splat(0.0); _];
        for (at, vector) in vectors.iter_mut().enumerate() {
            // SAFETY: The caller vouches for the memory.
            *vector = unsafe { V::load(from.add(at * V::LANES)) };
        }
        Self(vectors)
    }

    /// # Safety
    /// `LANES` floats must be writable.
    #[inline(always)]
    pub unsafe fn store(self, to: *mut f32) {
        for (at, vector) in self.0.iter().enumerate() {
            // SAFETY: The caller vouches for the memory.
            unsafe { vector.store(to.add(at * V::LANES)) };
        }
    }

    /// Loads `count` lanes or all of them, whichever is fewer, and zeroes the rest.
    ///
    /// # Safety
    /// That many floats must be readable.
    #[inline(always)]
    pub unsafe fn load_up_to(from: *const f32, count: usize) -> Self {
        let mut vectors = [V::splat(0.0); _];
        for (at, vector) in vectors.iter_mut().enumerate() {
            if at * V::LANES < count {
                // SAFETY: The caller vouches for the memory.
                *vector = unsafe { V::load_up_to(from.add(at * V::LANES), count - at * V::LANES) };
            }
        }
        Self(vectors)
    }

    /// # Safety
    /// That many floats must be writable.
    #[inline(always)]
    pub unsafe fn store_up_to(self, to: *mut f32, count: usize) {
        for (at, vector) in self.0.iter().enumerate() {
            if at * V::LANES < count {
                // SAFETY: The caller vouches for the memory.
                unsafe { vector.store_up_to(to.add(at * V::LANES), count - at * V::LANES) };
            }
        }
    }
}
