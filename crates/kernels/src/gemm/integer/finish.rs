//! Turns exact sums into results: adds the bias, rounds to `f32`, rescales, and stores.

use core::marker::PhantomData;
use core::ops::Range;

use bytemuck::cast_slice_mut;

use tensmith_lean::volume;

use super::blocks::BLOCK_WIDTH;
use super::levels::{Ladder, staged_zero};
use crate::context::Shared;
use crate::format::{Element, with_element};
use crate::gemm::tile::Requantize;
use crate::vector::{Kernel, Vector, inlined};
use crate::{Epilogue, Format, Isa, Storage};

/// The most rows that are stored at once.
const MAX_ROWS: usize = 16;
/// The most rows that have wide sums.
const WIDE_ROWS: usize = 8;

/// What is added to the sums of each column, in their own units.
#[derive(Clone, Copy, Debug)]
pub enum Bias<'a> {
    /// For sums that stay within an `i32`.
    Narrow(&'a [i32]),
    /// Whole numbers, for sums that may not. Those are exact up to 2⁵³.
    Wide(&'a [f64]),
}

/// What a rescaled sum becomes.
#[derive(Clone, Copy, Debug)]
pub enum Output<'a> {
    /// The nearest number of steps in this format, whose own scale is not used.
    Steps(Format),
    /// A float.
    Floats(Epilogue<'a>),
}

/// What happens to the sums of an [`IntegerProduct`](super::IntegerProduct).
#[derive(Clone, Copy, Debug)]
pub struct Finish<'a> {
    /// Added first.
    pub bias: Bias<'a>,
    /// For each column, what the sum is then multiplied by. So it is by the scale of an input that was rounded.
    pub scales: &'a [f32],
    /// How it is stored.
    pub output: Output<'a>,
}

/// A [`Finish`] whose lengths fit its output.
pub(super) struct Finisher<'a> {
    isa: Isa,
    bias: Bias<'a>,
    scales: &'a [f32],
    /// Each image's levels, if the input was rounded.
    image_levels: &'a [Ladder],
    epilogue: Epilogue<'a>,
    format: Format,
    output: Shared<u8>,
}

/// A tile's sums so far, where an `i32` is too small.
pub(super) struct WideSums([[f64; BLOCK_WIDTH]; WIDE_ROWS]);

impl<'a> Finisher<'a> {
    #[inline(always)]
    pub fn new(
        isa: Isa,
        finish: Finish<'a>,
        dims: [usize; 4],
        image_levels: &'a [Ladder],
        output: &'a mut [u8],
    ) -> Self {
        let Finish { bias, scales, .. } = finish;
        let (format, epilogue) = match finish.output {
            Output::Steps(format) => (format, Epilogue::NONE),
            Output::Floats(epilogue) => (Format::plain(Storage::F32, epilogue.clamp), epilogue),
        };
        let bias_len = match bias {
            Bias::Narrow(bias) => bias.len(),
            Bias::Wide(bias) => bias.len(),
        };
        assert_eq!([bias_len, scales.len(), epilogue.bias.map_or(dims[3], <[f32]>::len)], [dims[3]; 3], "columns");
        let len = with_element!(format.storage, T => cast_slice_mut::<u8, T>(output).len());
        assert_eq!([len, epilogue.residual.map_or(len, <[f32]>::len)], [volume(&dims); 2], "output length");
        assert!(image_levels.is_empty() || format.storage == Storage::F32, "a rounded input gives floats");
        Finisher { isa, bias, scales, image_levels, epilogue, format, output: Shared(output.as_mut_ptr()) }
    }

    pub fn is_wide(&self) -> bool {
        matches!(self.bias, Bias::Wide(_))
    }

    pub fn scales_images(&self) -> bool {
        !self.image_levels.is_empty()
    }

    /// How a tile may store its sums itself from a column on, if they fit an `i32` and become bytes.
    #[inline(always)]
    pub fn requantize(&self, column: usize) -> Option<Requantize> {
        let (Bias::Narrow(bias), 1) = (self.bias, self.format.storage.width()) else { return None };
        let (bias, scales) = (bias[column..].as_ptr().cast(), self.scales[column..].as_ptr());
        Some(Requantize { bias, scales, format: self.format, output: self.output.get().wrapping_add(column) })
    }

    /// Stores some columns of some rows. `rows` gives the output position of each row's column 0, and its image.
    /// If that was rounded to bytes, `totals` has for each column what cancels a zero point of 1.
    ///
    /// # Safety
    /// `sums` must have these columns for each row, `stride` apart, and their outputs exist and be this task's alone.
    /// With a wide bias they are floats that include it, and otherwise `i32` that do not. Totals fill whole vectors.
    #[inline(always)]
    pub unsafe fn store(
        &self,
        sums: *const i32,
        stride: usize,
        totals: Option<*const f32>,
        rows: impl Iterator<Item = (usize, usize)>,
        columns: Range<usize>,
    ) {
        let (mut places, mut count) = ([(0, 0); MAX_ROWS], 0);
        rows.for_each(|row| (places[count], count) = (row, count + 1));
        let (finisher, sums, rows) = (self, sums.cast(), &places[..count]);
        let totals = totals.filter(|_| self.scales_images());
        with_element!(self.format.storage, T => {
            self.isa.run(Store { finisher, sums, stride, totals, rows, columns, element: PhantomData::<T> });
        });
    }

    /// Stores the total of `wide` and the `sums` of a tile, and clears the former.
    ///
    /// # Safety
    /// As for [`Finisher::store`], with `i32` sums in rows as wide as a block, which are overwritten.
    pub unsafe fn store_wide(
        &self,
        wide: &mut WideSums,
        sums: *mut i32,
        rows: impl ExactSizeIterator<Item = (usize, usize)>,
        columns: Range<usize>,
    ) {
        let Bias::Wide(bias) = self.bias else { unreachable!("only a wide bias has wide sums") };
        let (bias, wide) = (Some(&bias[columns.clone()]), &mut wide.0[..rows.len()]);
        self.isa.run(Widen { wide, sums, columns: columns.len(), bias });
        // SAFETY: The sums are now floats that include the bias.
        unsafe { self.store(sums, BLOCK_WIDTH, None, rows, columns) };
    }
}

impl WideSums {
    pub const ZERO: WideSums = WideSums([[0.0; BLOCK_WIDTH]; WIDE_ROWS]);

    /// # Safety
    /// `sums` must have these rows and columns, in rows as wide as a block.
    pub unsafe fn add(&mut self, isa: Isa, sums: *mut i32, rows: usize, columns: usize) {
        isa.run(Widen { wide: &mut self.0[..rows], sums, columns, bias: None });
    }
}

/// Adds `sums`, which must have as many rows, to `wide`. With a bias, moves the totals back into `sums` as floats.
struct Widen<'a> {
    wide: &'a mut [[f64; BLOCK_WIDTH]],
    sums: *mut i32,
    columns: usize,
    bias: Option<&'a [f64]>,
}

impl Kernel for Widen<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        for (row, wide) in self.wide.iter_mut().enumerate() {
            // SAFETY: A tile has written these sums.
            let sums = unsafe { core::slice::from_raw_parts_mut(self.sums.add(row * BLOCK_WIDTH), self.columns) };
            match self.bias {
                None => wide.iter_mut().zip(sums).for_each(|(wide, sum)| *wide += f64::from(*sum)),
                Some(bias) => wide.iter_mut().zip(sums).zip(bias).for_each(|((wide, sum), bias)| {
                    *sum = ((core::mem::take(wide) + f64::from(*sum) + bias) as f32).to_bits() as i32;
                }),
            }
        }
    }
}

/// What [`Finisher::store`] was given.
struct Store<'a, T> {
    finisher: &'a Finisher<'a>,
    sums: *const f32,
    stride: usize,
    totals: Option<*const f32>,
    rows: &'a [(usize, usize)],
    columns: Range<usize>,
    element: PhantomData<T>,
}

impl<T: Element> Kernel for Store<'_, T> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        match self.finisher.bias {
            Bias::Narrow(bias) => {
                self.store(bias.as_ptr().cast(), inlined!(|sum: V, bias| sum.add_i32(bias).i32_to_f32()))
            }
            Bias::Wide(_) => self.store(self.finisher.scales.as_ptr(), inlined!(|sum: V, _| sum)),
        }
    }
}

impl<T: Element> Store<'_, T> {
    /// `biased` makes a float of a sum and its column's word of `bias`.
    #[inline(always)]
    fn store<V: Vector>(&self, bias: *const f32, biased: impl Fn(V, V) -> V) {
        let Finisher { scales, image_levels, epilogue, format, output, .. } = *self.finisher;
        let Store { sums, stride, totals, rows, columns: Range { start, end }, .. } = *self;
        // The scale and the zero point of each row's image.
        let mut levels = [(1.0, 0); MAX_ROWS];
        if !T::IS_INTEGER && !image_levels.is_empty() {
            for (levels, &(_, image)) in levels.iter_mut().zip(rows) {
                // A row that no tap reaches has no window, and any image will do for its sums of zero.
                let ladder = image_levels[image.min(image_levels.len() - 1)];
                *levels = (ladder[0], staged_zero(ladder));
            }
        }
        // SAFETY: The lengths of the columns were checked, and the caller of `Finisher::store` vouches for the rest.
        let store = inlined!(|column: usize, count: usize| unsafe {
            let (bias, scale) =
                (V::load_up_to(bias.add(column), count), V::load_up_to(scales.as_ptr().add(column), count));
            let added = epilogue
                .bias
                .map_or(V::splat(0.0), inlined!(|bias: &[f32]| V::load_up_to(bias.as_ptr().add(column), count)));
            let mut sums = sums.add(column - start);
            let totals = totals.map_or(V::splat(0.0), inlined!(|at: *const f32| V::load(at.add(column - start))));
            for (&(row, _), &(image_scale, zero)) in rows.iter().zip(&levels) {
                let mut sum = V::load_up_to(sums, count);
                if !T::IS_INTEGER {
                    sum = sum.add_i32(totals.mul_i32(V::splat_i32(zero)));
                }
                let mut result = biased(sum, bias) * scale;
                if !T::IS_INTEGER {
                    result = result.mul_add(V::splat(image_scale), added);
                    if let Some(residual) = epilogue.residual {
                        result = result + V::load_up_to(residual.as_ptr().add(row + column), count);
                    }
                }
                T::store_up_to(format.lanes::<T, V>(result), output.get().cast::<T>().add(row + column), count);
                sums = sums.wrapping_add(stride);
            }
        });
        let rest = (end - start) % V::LANES;
        for column in (start..end - rest).step_by(V::LANES) {
            store(column, V::LANES);
        }
        if rest > 0 {
            store(end - rest, rest);
        }
    }
}
