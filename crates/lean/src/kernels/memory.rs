//! Where tensors lie: among a model's constants, or in its arena.

#![allow(unsafe_code)]

use core::any::type_name;
use core::marker::PhantomData;
use core::ops::Range;
use core::{fmt, slice};

/// How many elements [`Memory::produce`] holds on the stack.
const BLOCK: usize = 16;

/// A type that can be read from any bytes, and as bytes.
///
/// # Safety
/// It must have no padding and no invalid values, and be no more aligned than a `u64`.
pub unsafe trait Plain: Copy + Default + fmt::Debug + 'static {}

macro_rules! plain {
    ($($number:ty),*) => {$(
        // SAFETY: It is a number of at most eight bytes.
        unsafe impl Plain for $number {}
    )*};
}

plain!(i8, u8, i16, u16, i32, u32, i64, u64, f32);

// SAFETY: An array adds no padding and no alignment.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] where Self: Default {}

/// The same bytes as other elements. They must be aligned for those.
#[inline]
pub fn cast<T: Plain, U: Plain>(from: &[T]) -> &[U] {
    let start = from.as_ptr().cast::<U>();
    assert!(start.is_aligned());
    // SAFETY: These are bytes of `from`, they are aligned, and any bytes are a `U`.
    unsafe { slice::from_raw_parts(start, size_of_val(from) / size_of::<U>()) }
}

/// The same, to write to.
#[inline]
pub fn cast_mut<T: Plain, U: Plain>(from: &mut [T]) -> &mut [U] {
    let (len, start) = (size_of_val(from) / size_of::<U>(), from.as_mut_ptr().cast::<U>());
    assert!(start.is_aligned());
    // SAFETY: As in `cast`, and any `U` leaves valid `T`s.
    unsafe { slice::from_raw_parts_mut(start, len) }
}

/// Elements that lie side by side.
#[derive(Clone, Copy)]
pub struct Span<T> {
    /// In bytes.
    start: usize,
    len: usize,
    is_constant: bool,
    element: PhantomData<T>,
}

impl<T: Plain> Span<T> {
    /// `len` elements of the arena, from byte `start` on.
    pub const fn arena(start: usize, len: usize) -> Self {
        Self { start, len, is_constant: false, element: PhantomData }
    }

    /// The same among the constants.
    pub const fn constant(start: usize, len: usize) -> Self {
        Self { start, len, is_constant: true, element: PhantomData }
    }

    /// How many elements it has.
    pub const fn count(self) -> usize {
        self.len
    }

    /// Some of its elements.
    #[inline]
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { start: self.start + range.start * size_of::<T>(), len: range.end - range.start, ..self }
    }

    /// Its elements from one on.
    #[inline]
    pub fn skip(self, count: usize) -> Self {
        self.part(count..self.len)
    }

    /// Its `index`th run of `len` elements.
    #[inline]
    pub fn row(self, index: usize, len: usize) -> Self {
        self.part(index * len..(index + 1) * len)
    }

    /// Its bytes, in the arena or among the constants.
    #[inline]
    pub fn bytes(self) -> Range<usize> {
        self.start..self.start + self.len * size_of::<T>()
    }

    /// Its elements, if it lies in `words`.
    #[inline]
    pub fn of(self, words: &[u64]) -> &[T] {
        cast(&cast::<_, u8>(words)[self.bytes()])
    }

    /// The same, to write to.
    #[inline]
    pub fn of_mut(self, words: &mut [u64]) -> &mut [T] {
        cast_mut(&mut cast_mut::<_, u8>(words)[self.bytes()])
    }
}

impl<T> fmt::Debug for Span<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let element = type_name::<T>().rsplit("::").next().unwrap_or_default();
        let home = if self.is_constant { "constant" } else { "arena" };
        write!(f, "Span::<{element}>::{home}({}, {})", self.start, self.len)
    }
}

/// All that kernels read and write.
pub struct Memory<'a> {
    constants: &'a [u64],
    arena: &'a mut [u64],
    /// Whether an index among the data has been out of range.
    pub is_misindexed: bool,
}

impl<'a> Memory<'a> {
    /// Both are words, so that they are aligned for any element.
    pub fn new(constants: &'a [u64], arena: &'a mut [u64]) -> Self {
        Self { constants, arena, is_misindexed: false }
    }

    /// Elements in either place.
    #[inline]
    pub fn get<T: Plain>(&self, span: Span<T>) -> &[T] {
        span.of(if span.is_constant { self.constants } else { self.arena })
    }

    /// Elements of the arena.
    #[inline]
    pub fn get_mut<T: Plain>(&mut self, span: Span<T>) -> &mut [T] {
        assert!(!span.is_constant);
        span.of_mut(self.arena)
    }

    /// Constants, which can be kept while the arena is written.
    #[inline]
    pub fn constant<T: Plain>(&self, span: Span<T>) -> &'a [T] {
        assert!(span.is_constant);
        span.of(self.constants)
    }

    /// Elements to read, and others to write.
    #[inline]
    pub fn pair<T: Plain, U: Plain>(&mut self, from: Span<T>, to: Span<U>) -> (&[T], &mut [U]) {
        if from.len == 0 {
            return (&[], self.get_mut(to));
        } else if from.is_constant {
            return (self.constant(from), self.get_mut(to));
        }
        assert!(!to.is_constant);
        let Ok([from, to]) = cast_mut::<_, u8>(self.arena).get_disjoint_mut([from.bytes(), to.bytes()]) else {
            panic!("a result overlaps what is yet to be read");
        };
        (cast(from), cast_mut(to))
    }

    /// Whether a boolean is true.
    pub fn holds(&self, condition: Span<u8>) -> bool {
        self.get(condition)[0] != 0
    }

    /// The two may overlap.
    pub fn copy(&mut self, from: Span<u8>, to: Span<u8>) {
        if from.is_constant {
            let from = self.constant(from);
            return self.get_mut(to).copy_from_slice(from);
        }
        assert!(!to.is_constant && from.len == to.len);
        if from.start != to.start {
            cast_mut::<_, u8>(self.arena).copy_within(from.bytes(), to.start);
        }
    }

    /// Writes `output` a block at a time, which `compute` fills given the range of its elements. So it may take the
    /// place of the operands that it has read.
    #[inline]
    pub fn produce<T: Plain>(&mut self, output: Span<T>, mut compute: impl FnMut(&Self, Range<usize>, &mut [T])) {
        let mut block = [T::default(); BLOCK];
        for start in (0..output.len).step_by(BLOCK) {
            let range = start..output.len.min(start + BLOCK);
            let block = &mut block[..range.len()];
            compute(self, range.clone(), block);
            self.get_mut(output.part(range)).copy_from_slice(block);
        }
    }
}
