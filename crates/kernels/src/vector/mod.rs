//! The vector abstraction over which every algorithm is written once.
//!
//! A vector type is named only by the entry point that enables its instructions, and [`Isa`](crate::Isa) calls that
//! only on a CPU that has them. That is why the operations here are safe to call. Generic code must be
//! `#[inline(always)]`, and its closures `inlined!`: what stays out of the entry point is compiled without its
//! instructions. That goes for a function passed by name too, which is called through a shim.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;
mod unrolled;
mod words;

pub(crate) use tensmith_lean::Arithmetic;

pub(crate) use self::unrolled::Unrolled;
pub(crate) use self::words::{InputByte, Words};

/// The most lanes that any vector has.
pub(crate) const MAX_LANES: usize = 16;

/// A computation that can run on any vector type.
pub(crate) trait Kernel {
    fn run<V: Vector>(self);
}

/// A register of `f32` lanes. Pointers need no alignment, not even that of an `f32`.
pub(crate) trait Vector: Arithmetic + Words {
    const LANES: usize;
    /// The width of a matrix product's tile, in vectors: the most whose sums stay in registers.
    const TILE_VECTORS: usize;

    /// # Safety
    /// `LANES` floats must be readable.
    unsafe fn load(from: *const f32) -> Self;

    /// Loads the first `count` lanes and zeroes the rest.
    ///
    /// # Safety
    /// `count` floats must be readable, and be fewer than `LANES`.
    unsafe fn load_partial(from: *const f32, count: usize) -> Self;

    /// Loads four floats from each of `LANES` rows, and returns the four columns.
    ///
    /// # Safety
    /// Those floats must be readable.
    unsafe fn load_columns(from: *const f32, row_stride: isize) -> [Self; 4];

    /// # Safety
    /// `LANES` floats must be writable.
    unsafe fn store(self, to: *mut f32);

    /// # Safety
    /// `count` floats must be writable, and be fewer than `LANES`.
    unsafe fn store_partial(self, to: *mut f32, count: usize);

    /// Loads `count` lanes or all of them, whichever is fewer.
    ///
    /// # Safety
    /// That many floats must be readable.
    #[inline(always)]
    unsafe fn load_up_to(from: *const f32, count: usize) -> Self {
        // SAFETY: Either way, no more than the caller allows is read.
        unsafe { if count >= Self::LANES { Self::load(from) } else { Self::load_partial(from, count) } }
    }

    /// Stores `count` lanes or all of them, whichever is fewer.
    ///
    /// # Safety
    /// That many floats must be writable.
    #[inline(always)]
    unsafe fn store_up_to(self, to: *mut f32, count: usize) {
        // SAFETY: Either way, no more than the caller allows is written.
        unsafe { if count >= Self::LANES { self.store(to) } else { self.store_partial(to, count) } }
    }

    /// The start of `values`, with `filler` in the lanes that it is too short for.
    #[inline(always)]
    fn read(values: &[f32], filler: f32) -> Self {
        // SAFETY: The load stays within the slice.
        unsafe { Self::load_up_to(values.as_ptr(), values.len()) }.fill_from(values.len(), filler)
    }

    /// Sets lane `first` and those after it to `filler`.
    #[inline(always)]
    fn fill_from(self, first: usize, filler: f32) -> Self {
        const NUMBERS: [f32; MAX_LANES] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        if first >= Self::LANES {
            return self;
        }
        // SAFETY: There is a number for every lane.
        unsafe { Self::load(NUMBERS.as_ptr()) }.if_less(Self::splat(first as f32), self, Self::splat(filler))
    }

    /// Writes as many lanes as fit to the start of `values`.
    #[inline(always)]
    fn write(self, values: &mut [f32]) {
        // SAFETY: The store stays within the slice.
        unsafe { self.store_up_to(values.as_mut_ptr(), values.len()) }
    }

    #[inline(always)]
    fn first(self) -> f32 {
        let mut lanes = [0.0; MAX_LANES];
        self.write(&mut lanes);
        lanes[0]
    }

    /// Combines the lanes pairwise, and returns the result in every lane.
    #[inline(always)]
    fn fold_lanes(self, combine: impl Fn(Self, Self) -> Self) -> Self {
        // Each round brings together the lanes that were half a vector apart, and spreads their result over both.
        let mut folded = self;
        for _ in 0..Self::LANES.ilog2() {
            let [low, high] = folded.interleave(folded);
            folded = combine(low, high);
        }
        folded
    }
}

/// Asks for the line at any address to be brought into the second-level cache.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: Every such CPU has the instruction, and it faults on no address.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: As above.
    unsafe {
        core::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Marks a closure `#[inline(always)]`, which stable Rust allows only on a function's argument.
macro_rules! inlined {
    ($closure:expr) => {
        core::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}

pub(crate) use inlined;

/// Defines vector methods that are each one expression of intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> Self {
            // SAFETY: The CPU has these instructions, or this type would not be in use.
            Self(unsafe { $body })
        }
    )*};
}

/// Implements the arithmetic operators for a vector type, each by one intrinsic.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($vector:ident: $($operator:ident::$name:ident = $intrinsic:ident),*) => {$(
        impl<const DOTS: bool> core::ops::$operator for $vector<DOTS> {
            type Output = Self;
            intrinsics! { fn $name(self, other: Self) = $intrinsic(self.0, other.0); }
        }
    )*};
}

/// Defines vector methods that are each one expression of integer intrinsics, as `Self::from_ints` takes it.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! integer_intrinsics {
    ($($($word:ident)+($($parameters:tt)*) = $body:expr;)*) => {$(
        #[inline(always)]
        $($word)+($($parameters)*) -> Self {
            // SAFETY: The CPU has these instructions, and the caller of a load vouches for the memory.
            Self::from_ints(unsafe { $body })
        }
    )*};
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use {integer_intrinsics, intrinsics, operators};
