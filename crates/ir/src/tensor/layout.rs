//! Where a tensor's elements lie in its storage.

use smallvec::SmallVec;

/// A strided view: the element at index `i` lies at `offset + sum(i[axis] * strides[axis])`, counted in elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The size of each axis.
    pub shape: SmallVec<[usize; 4]>,
    /// The step along each axis: 0 repeats, and a negative one runs backwards.
    pub strides: SmallVec<[isize; 4]>,
    /// Where the first element lies.
    pub offset: usize,
}

impl Layout {
    /// Row-major order, from the start of the storage.
    pub fn dense(shape: &[usize]) -> Self {
        let mut strides: SmallVec<[isize; 4]> = smallvec::smallvec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis] as isize);
        }
        Self { shape: shape.into(), strides, offset: 0 }
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// Whether the elements lie side by side in row-major order.
    pub fn is_dense(&self) -> bool {
        let mut step = 1;
        let mut in_order = self.axes().rev().filter(|&(size, _)| size != 1);
        self.count() == 0
            || in_order.all(|(size, stride)| stride == std::mem::replace(&mut step, stride * size as isize))
    }

    /// Axis `i` of the result is axis `order[i]` of this layout.
    pub fn permuted(&self, order: &[usize]) -> Self {
        Self::from_axes(order.iter().map(|&axis| (self.shape[axis], self.strides[axis])), self.offset)
    }

    /// `len` indices of one axis, from `start` on, `step` apart.
    pub fn sliced(&self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        let mut slice = self.clone();
        if len > 0 {
            slice.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        }
        slice.shape[axis] = len;
        slice.strides[axis] *= if len > 1 { step } else { 1 };
        slice
    }

    /// Repeated to `shape`, by NumPy's rules.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let new_axes = std::iter::repeat_n((1, 0), shape.len() - self.shape.len());
        let repeat = |((old, stride), &new)| (new, if old == new { stride } else { 0 });
        Self::from_axes(new_axes.chain(self.axes()).zip(shape).map(repeat), self.offset)
    }

    /// The same elements in another shape, if strides can say so.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let mut reshaped = Self { offset: self.offset, ..Self::dense(shape) };
        if self.count() == 0 {
            return Some(reshaped);
        }
        // Each new axis must be cut from one run of evenly spaced elements.
        let mut runs = self.coalesced();
        let (mut left, mut stride) = (1, 1);
        for (axis, &size) in shape.iter().enumerate().rev().filter(|&(_, &size)| size != 1) {
            if left == 1 {
                (left, stride) = (runs.shape.pop()?, runs.strides.pop()?);
            }
            if left % size != 0 {
                return None;
            }
            reshaped.strides[axis] = stride;
            (left, stride) = (left / size, stride * size as isize);
        }
        Some(reshaped)
    }

    /// The same elements in the same order, with as few axes as can be, and at least one.
    pub fn coalesced(&self) -> Self {
        let mut axes: SmallVec<[(usize, isize); 4]> = SmallVec::new();
        for (size, stride) in self.axes().filter(|&(size, _)| size != 1) {
            match axes.last_mut() {
                Some(outer) if outer.1 == stride * size as isize => *outer = (outer.0 * size, stride),
                _ => axes.push((size, stride)),
            }
        }
        if axes.is_empty() {
            axes.push((1, 1));
        }
        Self::from_axes(axes.into_iter(), self.offset)
    }

    /// Where the element lies that is `index`th in row-major order.
    pub fn position(&self, mut index: usize) -> usize {
        self.axes().rev().fold(self.offset, |position, (size, stride)| {
            let step = (index % size) as isize * stride;
            index /= size;
            position.wrapping_add_signed(step)
        })
    }

    /// Calls `visit` with where each element lies, in row-major order.
    pub fn for_each_position(&self, mut visit: impl FnMut(usize)) {
        fn descend(shape: &[usize], strides: &[isize], at: usize, visit: &mut impl FnMut(usize)) {
            let Some((&size, inner)) = shape.split_first() else { return visit(at) };
            for index in 0..size {
                descend(inner, &strides[1..], at.wrapping_add_signed(index as isize * strides[0]), visit);
            }
        }
        descend(&self.shape, &self.strides, self.offset, &mut visit);
    }

    /// Takes off the last axis, and gives its size and stride.
    pub(super) fn pop(&mut self) -> Option<(usize, isize)> {
        self.shape.pop().zip(self.strides.pop())
    }

    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    fn from_axes(axes: impl Iterator<Item = (usize, isize)>, offset: usize) -> Self {
        let (shape, strides) = axes.unzip();
        Self { shape, strides, offset }
    }
}
