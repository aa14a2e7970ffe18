//! How a window slides along an axis, for convolution and pooling.

use tensmith_ir::view::AttributeValue;
use tensmith_ir::{Attribute, Dim, OpResult, ensure};

/// Where a window may hang over the edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Padding {
    /// As far as gives one output for each stride. Where that is uneven, the extra goes after.
    Same,
    /// Nowhere.
    Valid,
}

impl AttributeValue for Padding {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        match attribute.as_str()? {
            "SAME" => Some(Self::Same),
            "VALID" => Some(Self::Valid),
            _ => None,
        }
    }

    fn to_attribute(&self) -> Attribute {
        Attribute::String(if *self == Self::Same { "SAME" } else { "VALID" }.into())
    }
}

/// A window along one axis.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Window {
    pub size: i64,
    pub stride: i64,
    pub dilation: i64,
    pub padding: Padding,
}

impl Window {
    /// The window along each of `N` axes.
    pub fn each<const N: usize>(
        sizes: [Dim; N],
        strides: [i32; N],
        dilations: [i32; N],
        padding: Padding,
    ) -> OpResult<[Self; N]> {
        let windows = std::array::from_fn(|axis| Self {
            size: sizes[axis].fixed().filter(|&size| size <= i32::MAX.into()).unwrap_or(0),
            stride: strides[axis].into(),
            dilation: dilations[axis].into(),
            padding,
        });
        let is_valid = |window: &Self| window.size > 0 && window.stride > 0 && window.dilation > 0;
        ensure!(windows.iter().all(is_valid), "its window's sizes, strides and dilations must be fixed and positive");
        Ok(windows)
    }

    /// The distance from its first tap to just past its last.
    pub fn extent(self) -> i64 {
        (self.size - 1) * self.dilation + 1
    }

    /// How many places it takes along an axis of size `input`.
    pub fn outputs(self, input: Dim) -> Dim {
        let lost = if self.padding == Padding::Same { 0 } else { self.extent() - 1 };
        if (lost, self.stride) == (0, 1) {
            return input;
        }
        input.map(|input| Some((input - lost).checked_add(self.stride - 1)?.div_euclid(self.stride)))
    }

    /// How far it hangs over the start and the end of an axis of size `input`.
    pub fn overhang(self, input: i64) -> (i64, i64) {
        let total = match self.padding {
            Padding::Same => (self.extent() - 1 - (input - 1).rem_euclid(self.stride)).max(0),
            Padding::Valid => 0,
        };
        (total / 2, total - total / 2)
    }

    /// Whether `SAME` padding is as good as `before` and `after` on an axis of size `input`, if that can be told.
    pub fn pads_the_same(self, input: Dim, [before, after]: [i64; 2]) -> Option<bool> {
        let (same, valid) = (Self { padding: Padding::Same, ..self }, Self { padding: Padding::Valid, ..self });
        // At stride 1, what holds for one size holds for all.
        let size = input.fixed().or((self.stride == 1).then_some(self.extent()))?;
        let places = valid.outputs(Dim::Fixed(before + size + after));
        Some(same.overhang(size).0 == before && same.outputs(Dim::Fixed(size)) == places)
    }

    /// For each of its places, how many of its taps, which lie side by side, fall on an axis of size `input`.
    pub fn taps_inside(self, input: i64) -> Vec<i64> {
        let starts = (0..self.outputs(Dim::Fixed(input)).fixed().unwrap_or(0))
            .map(|place| place * self.stride - self.overhang(input).0);
        starts.map(|start| (start + self.size).min(input) - start.max(0)).collect()
    }

    /// For each of its places, the taps that fall on an axis of size `input`, with the index that each reads.
    pub(crate) fn taps(self, input: usize) -> Vec<Vec<(usize, usize)>> {
        let before = self.overhang(input as i64).0;
        let at_place = |place: i64| {
            let taps = (0..self.size).map(|tap| (tap, place * self.stride + tap * self.dilation - before));
            taps.filter(|(_, at)| (0..input as i64).contains(at)).map(|(tap, at)| (tap as usize, at as usize)).collect()
        };
        (0..self.outputs(input.into()).fixed().unwrap_or(0)).map(at_place).collect()
    }
}

/// For each output pixel of a batch of images or volumes, the taps that fall on its image: each tap's row-major index
/// in the window, and the index in the batch of the pixel that it reads.
pub(crate) fn patches(windows: &[Window], images: &[usize]) -> impl Iterator<Item = Vec<(usize, usize)>> {
    let axes: Vec<_> = windows
        .iter()
        .zip(&images[1..])
        .map(|(window, &size)| (window.size as usize, size, window.taps(size)))
        .collect();
    let places: usize = axes.iter().map(|(_, _, taps)| taps.len()).product();
    (0..images[0] * places).map(move |pixel| {
        let (mut patch, mut inner_places) = (vec![(0, pixel / places)], places);
        for (window_size, size, taps) in &axes {
            inner_places /= taps.len();
            let taps = &taps[pixel / inner_places % taps.len()];
            let refine = |(outer_tap, outer_at)| {
                taps.iter().map(move |(tap, at)| (outer_tap * window_size + tap, outer_at * size + at))
            };
            patch = patch.into_iter().flat_map(refine).collect();
        }
        patch
    })
}
