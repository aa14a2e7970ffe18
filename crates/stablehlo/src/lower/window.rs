//! How a window moves, for convolutions and for reductions.

use tensmith_ir::{Dim, OpResult, ensure, op_error};
use tensmith_ops::{Padding, StridedSlice, Term};

use super::arrange::padded;
use super::call::Call;

/// The most taps of a window that ops are emitted for one by one.
const MAX_TAPS: i64 = 1024;

/// A window along one axis.
#[derive(Clone, Copy)]
pub struct Window<'f> {
    /// The number of its taps.
    pub size: i64,
    /// How far it moves.
    pub stride: i64,
    /// How far apart its taps are.
    pub dilation: i64,
    /// How far apart the input's elements are put.
    pub spacing: i64,
    /// What goes before and after those, as `int32` scalars.
    pub padding: [Term<'f>; 2],
}

impl<'f> Window<'f> {
    /// The one that leaves an axis as it is.
    pub fn idle(like: Term<'f>) -> Self {
        Self { size: 1, stride: 1, dilation: 1, spacing: 1, padding: [like.graph.int(0); 2] }
    }

    /// One for each axis, from lists of sizes, strides, dilations and spacings, and two amounts of padding for each.
    pub fn each(lists: [Vec<i64>; 4], padding: &[Term<'f>]) -> OpResult<Vec<Self>> {
        let rank = lists[0].len();
        ensure!(
            lists.iter().all(|list| list.len() == rank) && padding.len() == 2 * rank,
            "its window does not fit its input"
        );
        let is_valid = lists.iter().flatten().all(|entry| (1..=i32::MAX.into()).contains(entry));
        ensure!(is_valid, "its window's sizes, strides and dilations must be fixed and positive");
        let along = |(axis, &padding): (usize, &[Term<'f>; 2])| {
            let [size, stride, dilation, spacing] = lists.each_ref().map(|list| list[axis]);
            Self { size, stride, dilation, spacing, padding }
        };
        Ok(padding.as_chunks().0.iter().enumerate().map(along).collect())
    }

    /// The windows of `sizes` that an op's attributes describe. `names` are those of its dilations and its spacings.
    pub(super) fn of(
        call: Call<'f>,
        sizes: Vec<i64>,
        names: [&str; 2],
        padding: Option<Term<'f>>,
    ) -> OpResult<Vec<Self>> {
        let padding = match padding {
            Some(operand) => operand.entries()?,
            None => {
                call.ints_or("padding", 2 * sizes.len(), 0)?.into_iter().map(|amount| call.graph.int(amount)).collect()
            }
        };
        let [strides, dilations, spacings] =
            ["window_strides", names[0], names[1]].map(|name| call.ints_or(name, sizes.len(), 1));
        Self::each([sizes, strides?, dilations?, spacings?], &padding)
    }

    pub(super) fn known_padding(self) -> Option<[i64; 2]> {
        Some([self.padding[0].known_int()?, self.padding[1].known_int()?])
    }

    pub(super) fn is_idle(self) -> bool {
        (self.size, self.stride, self.spacing, self.known_padding()) == (1, 1, 1, Some([0, 0]))
    }

    /// Core's window with its size, stride and dilation.
    pub(super) fn with(self, padding: Padding) -> tensmith_ops::Window {
        tensmith_ops::Window { size: self.size, stride: self.stride, dilation: self.dilation, padding }
    }

    /// Whether core's `SAME` pads an axis of that size as it does.
    pub(super) fn pads_the_same(self, size: Dim) -> bool {
        self.known_padding().and_then(|ends| self.with(Padding::Same).pads_the_same(size, ends)) == Some(true)
    }
}

/// A tensor as the `windows`, one for each axis, see it: spaced out and padded with `fill`.
pub fn framed<'f>(x: Term<'f>, windows: &[Window<'f>], fill: Term<'f>) -> OpResult<Term<'f>> {
    let (ends, gaps): (Vec<_>, Vec<_>) = windows.iter().map(|window| (window.padding, window.spacing - 1)).unzip();
    padded(x, &ends, &gaps, fill)
}

/// The elements of a framed tensor at which a window begins, of those at which one could.
pub fn strided<'f>(x: Term<'f>, windows: &[Window<'f>]) -> Term<'f> {
    if windows.iter().all(|window| window.stride == 1) {
        return x;
    }
    let (zeros, all) = (x.graph.ints(vec![0; windows.len()]).value, (1i64 << windows.len()) - 1);
    let whole =
        StridedSlice::new(x.value, zeros, zeros, x.graph.ints(windows.iter().map(|window| window.stride)).value);
    x.graph.emit(StridedSlice { begin_mask: all as i32, end_mask: all as i32, ..whole })
}

/// For each tap in row-major order, what it reads of a framed tensor at all places of the windows.
pub fn taps<'f>(x: Term<'f>, windows: &[Window<'f>]) -> OpResult<Vec<Term<'f>>> {
    let count =
        windows.iter().try_fold(1, |count: i64, window| Some(count * window.size).filter(|&count| count <= MAX_TAPS));
    count.ok_or_else(|| op_error!("its window has more than {MAX_TAPS} taps"))?;
    let along = |taps: Vec<Term<'f>>, (axis, window): (usize, &Window)| {
        let len = x.size(axis) - ((window.size - 1) * window.dilation) as f64;
        let shifted = |x: Term<'f>| (0..window.size).map(move |tap| x.slice(axis, (tap * window.dilation) as f64, len));
        taps.into_iter().flat_map(shifted).collect()
    };
    let shifted = windows.iter().enumerate().filter(|(_, window)| window.size > 1).fold(vec![x], along);
    Ok(shifted.into_iter().map(|tap| strided(tap, windows)).collect())
}
