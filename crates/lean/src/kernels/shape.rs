//! Index arithmetic that the kernels share. Sizes are checked here, so that inner loops need not check them.

use core::fmt;
use core::ops::Range;

/// The most axes that a strided kernel walks, once those that continue each other are merged.
pub const MAX_RANK: usize = 8;

const TOO_LARGE: &str = "a size overflows";

/// The quotient and the remainder. A small kernel spends much of its time dividing the zeros that say where it starts.
#[inline(always)]
pub fn divide(index: usize, size: usize) -> (usize, usize) {
    if index < size { (0, index) } else { (index / size, index % size) }
}

/// The number of elements in a shape.
#[inline]
pub fn volume(dims: &[usize]) -> usize {
    dims.iter().try_fold(1_usize, |volume, &dim| volume.checked_mul(dim)).expect(TOO_LARGE)
}

/// The length that a slice needs to hold a strided view.
#[inline]
pub fn span(dims: &[usize], strides: &[usize]) -> usize {
    if dims.contains(&0) {
        return 0;
    }
    let extend = |span: usize, (dim, stride): (&usize, &usize)| span.checked_add((dim - 1).checked_mul(*stride)?);
    dims.iter().zip(strides).try_fold(1, extend).expect(TOO_LARGE)
}

/// How a window slides along one axis of an image.
///
/// Tap `t` of output `o` reads input `o * stride + t * dilation - padding`, or padding where there is no such input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    /// The size of the input.
    pub input: usize,
    /// The size of the output.
    pub output: usize,
    /// The size of the window.
    pub taps: usize,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// The padding before the input. That after it follows from `output`.
    pub padding: isize,
}

impl Axis {
    /// An axis along which each output reads just the input at its own position.
    pub const fn pointwise(size: usize) -> Axis {
        Axis { input: size, output: size, taps: 1, stride: 1, dilation: 1, padding: 0 }
    }

    /// Whether the kernels take it: its steps are positive, and no position is near overflowing.
    pub fn is_valid(&self) -> bool {
        let reaches = [
            self.input,
            self.output.saturating_mul(self.stride),
            self.taps.saturating_mul(self.dilation),
            self.padding.unsigned_abs(),
        ];
        self.stride > 0 && self.dilation > 0 && reaches.iter().all(|&reach| reach <= isize::MAX as usize / 4)
    }

    /// Whether every window has a tap inside the input.
    pub fn is_touched(&self) -> bool {
        let has_tap = |output: usize| !self.taps_inside(self.origin(output)).is_empty();
        self.is_valid() && self.dilation <= self.input && has_tap(0) && has_tap(self.output.saturating_sub(1))
    }

    /// The inputs that some outputs read, and the axis from just those to just these. There must be some of each.
    pub fn band(&self, outputs: Range<usize>) -> (Range<usize>, Axis) {
        let reach = ((self.taps - 1) * self.dilation + 1) as isize;
        let (first, end) = (self.origin(outputs.start), self.origin(outputs.end - 1) + reach);
        let inputs = first.max(0) as usize..self.input.min(end as usize);
        (inputs.clone(), Axis { input: inputs.len(), output: outputs.len(), padding: (-first).max(0), ..*self })
    }

    /// The input position of the first tap of `output`.
    #[inline(always)]
    pub fn origin(&self, output: usize) -> isize {
        (output * self.stride) as isize - self.padding
    }

    /// The taps of the window at `origin` that do not read padding.
    #[inline(always)]
    pub fn taps_inside(&self, origin: isize) -> Range<usize> {
        let taps_before = |position: isize| {
            let distance = (position - origin).max(0) as usize;
            self.taps.min(if self.dilation == 1 { distance } else { distance.div_ceil(self.dilation) })
        };
        taps_before(0)..taps_before(self.input as isize)
    }
}

/// One level of a loop nest that steps through `N` arrays together.
#[derive(Clone, Copy, Debug)]
pub struct Loop<const N: usize> {
    /// How many turns it takes.
    pub len: usize,
    /// How far each array moves in a turn.
    pub strides: [isize; N],
}

impl<const N: usize> Loop<N> {
    /// A level that changes nothing.
    pub const ONCE: Self = Loop { len: 1, strides: [0; N] };
}

/// A loop nest, innermost level first. Unused levels run once.
#[derive(Clone, Copy)]
pub struct Nest<const N: usize>(pub [Loop<N>; MAX_RANK]);

impl<const N: usize> fmt::Debug for Nest<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let used = self.0.iter().rposition(|level| level.len != 1).map_or(0, |last| last + 1);
        write!(f, "Nest::of(&{:?})", &self.0[..used])
    }
}

impl<const N: usize> Nest<N> {
    /// Those levels as they are.
    pub const fn of(innermost_first: &[Loop<N>]) -> Self {
        let mut levels = [Loop::ONCE; MAX_RANK];
        levels.split_at_mut(innermost_first.len()).0.copy_from_slice(innermost_first);
        Nest(levels)
    }

    /// Merges the levels that continue each other. Fails if too many remain.
    pub fn new(innermost_first: impl Iterator<Item = Loop<N>>) -> Option<Self> {
        let mut levels = [Loop::ONCE; MAX_RANK];
        let mut used = 0;
        for level in innermost_first.filter(|level| level.len != 1) {
            match levels[..used].last_mut() {
                Some(inner) if inner.strides.map(|s| s.checked_mul(inner.len as isize)) == level.strides.map(Some) => {
                    inner.len = inner.len.checked_mul(level.len)?;
                }
                _ => {
                    *levels.get_mut(used)? = level;
                    used += 1;
                }
            }
        }
        Some(Nest(levels))
    }

    /// Steps through views of one shape together, each at its strides. Fails as [`Nest::new`] does.
    pub fn through(shape: &[usize], strides: [&[isize]; N]) -> Option<Self> {
        Self::new((0..shape.len()).rev().map(|axis| Loop { len: shape[axis], strides: strides.map(|own| own[axis]) }))
    }

    /// The innermost level, and the nest around it.
    pub fn split_innermost(mut self) -> (Loop<N>, Self) {
        let innermost = core::mem::replace(&mut self.0[0], Loop::ONCE);
        self.0.rotate_left(1);
        (innermost, self)
    }

    /// How many times the innermost body runs.
    pub fn count(&self) -> usize {
        self.0.iter().try_fold(1_usize, |count, level| count.checked_mul(level.len)).expect(TOO_LARGE)
    }

    /// Visits `range` of the iterations a run of the innermost level at a time, giving its offsets and length.
    #[inline(always)]
    pub fn for_each_run(&self, range: Range<usize>, mut visit: impl FnMut([isize; N], usize)) {
        let advance = |offsets: &mut [isize; N], level: &Loop<N>, steps: isize| {
            offsets.iter_mut().zip(level.strides).for_each(|(offset, stride)| *offset += stride * steps);
        };
        let (mut index, mut offsets, mut rest) = ([0; MAX_RANK], [0; N], range.start);
        for (index, level) in index.iter_mut().zip(&self.0) {
            if rest == 0 {
                break;
            }
            (*index, rest) = (rest % level.len, rest / level.len);
            advance(&mut offsets, level, *index as isize);
        }
        let mut remaining = range.len();
        while remaining > 0 {
            let len = remaining.min(self.0[0].len - index[0]);
            visit(offsets, len);
            remaining -= len;
            advance(&mut offsets, &self.0[0], -(core::mem::take(&mut index[0]) as isize));
            for (index, level) in index[1..].iter_mut().zip(&self.0[1..]) {
                if *index + 1 < level.len {
                    *index += 1;
                    advance(&mut offsets, level, 1);
                    break;
                }
                advance(&mut offsets, level, -(core::mem::take(index) as isize));
            }
        }
    }

    /// Visits `range` of the iterations one by one, giving their offsets. None may be negative.
    #[inline(always)]
    pub fn for_each(&self, range: Range<usize>, mut visit: impl FnMut([usize; N])) {
        self.for_each_run(range, |mut offsets, len| {
            for _ in 0..len {
                visit(offsets.map(|offset| offset as usize));
                offsets.iter_mut().zip(self.0[0].strides).for_each(|(offset, stride)| *offset += stride);
            }
        });
    }
}
