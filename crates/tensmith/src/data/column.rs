//! How the arrays or images for one input divide into samples, and the samples into calls.

use std::sync::Arc;

use tensmith_ir::{DType, Dim, Shape, Tensor, TensorType};

use super::images::{Frame, ImageOptions};
use super::{Item, Series};
use crate::{Error, Result};

/// The values of one input, call after call.
#[derive(Debug)]
pub struct Column {
    ty: TensorType,
    parts: Vec<Part>,
    frame: Option<Frame>,
    /// How many samples make a call: more than one where the model fixes its batch.
    batch: usize,
}

/// The samples in one array or image.
#[derive(Debug)]
struct Part {
    item: Arc<Item>,
    /// Whether each index of the first axis is a sample. If not, all of it is one.
    by_row: bool,
    /// The shape that a sample is given, which has the input's rank.
    shape: Vec<usize>,
    /// The number of samples in this part and those before it.
    end: usize,
}

impl Column {
    /// With `splits`, an open first axis is taken for a batch, whose rows are samples.
    pub fn new(series: &Series, input: &str, ty: &TensorType, images: &ImageOptions, splits: bool) -> Result<Self> {
        let (mut parts, mut frame, mut batch) = (Vec::<Part>::new(), None::<Frame>, None);
        for item in &series.items {
            let misfit = |cause| Error::Usage(format!("{item} does not fit input `{input}`, which is {ty}: {cause}"));
            let (by_row, shape, count) = match &**item {
                Item::Image(_) => {
                    let own = frame.take().map_or_else(|| Frame::new(input, ty, images), Ok)?;
                    (false, frame.insert(own).shape.clone(), 1)
                }
                Item::Array(array) => {
                    let (by_row, shape) = divide(array.shape(), &ty.shape, splits).map_err(misfit)?;
                    (by_row, shape, if by_row { array.shape()[0] } else { 1 })
                }
            };
            let own_batch = ty
                .shape
                .first()
                .and_then(|size| size.fixed())
                .map_or(1, |size| (size as usize / shape[0].max(1)).max(1));
            let differs = |first: &Part| own_batch > 1 && first.shape != shape;
            if *batch.get_or_insert(own_batch) != own_batch || parts.first().is_some_and(differs) {
                return Err(misfit(format!("it makes no batch with {}; give them one shape", parts[0].item)));
            }
            parts.push(Part {
                item: item.clone(),
                by_row,
                shape,
                end: parts.last().map_or(0, |last| last.end) + count,
            });
        }
        let column = Self { ty: ty.clone(), parts, frame, batch: batch.unwrap_or(1) };
        if column.samples() < column.batch {
            let (batch, samples) = (column.batch, column.samples());
            return Err(Error::Usage(format!(
                "input `{input}` is {ty}, a batch of {batch}, but the data has only {samples} of its rows; give more"
            )));
        }
        Ok(column)
    }

    pub fn samples(&self) -> usize {
        self.parts.last().map_or(0, |last| last.end)
    }

    pub fn calls(&self) -> usize {
        self.samples().div_ceil(self.batch)
    }

    /// The input of one call. The first samples fill up a last batch that is short.
    pub fn call(&self, index: usize, finite: bool) -> Result<Tensor> {
        let samples =
            (index * self.batch..).take(self.batch).map(|sample| self.sample(sample % self.samples(), finite));
        let samples: Vec<Tensor> = samples.collect::<Result<_>>()?;
        Ok(if let [only] = &samples[..] { only.materialized() } else { Tensor::concat(&samples, 0) })
    }

    /// One sample in the input's type. With `finite`, it must have no NaN or infinity.
    pub fn sample(&self, index: usize, finite: bool) -> Result<Tensor> {
        let place = self.parts.partition_point(|part| part.end <= index);
        let Part { item, by_row, shape, .. } = &self.parts[place];
        let row = by_row.then(|| index - place.checked_sub(1).map_or(0, |before| self.parts[before].end));
        let refuse = |cause: &str| match row {
            Some(row) => Error::Usage(format!("sample {row} of {item} {cause}")),
            None => Error::Usage(format!("{item} {cause}")),
        };
        let given = match &**item {
            Item::Array(array) => array.read(row)?.reshaped(shape),
            Item::Image(path) => self.frame.as_ref().expect("images have a frame").read(path)?,
        };
        // Floats are the real numbers that a quantized input stands for, and integers are what it stores.
        let is_expressed = self.ty.element.quantized().is_some() && given.dtype().is_float();
        let dtype = self.ty.element.storage().filter(|_| !is_expressed).unwrap_or(given.dtype());
        let typed = lossless(&given, dtype).map_err(|cause| refuse(&cause))?;
        if finite && let Some(what) = non_finite(&typed) {
            return Err(refuse(&format!("has {what}; repair that sample or leave it out")));
        }
        if is_expressed {
            tensmith_ops::stored(&typed, &self.ty.element).map_err(|cause| refuse(&cause.0))
        } else {
            Ok(typed)
        }
    }

    /// Whether the samples differ, or the elements of the only one. It reads no further than it must.
    pub fn varies(&self) -> Result<bool> {
        let first = self.sample(0, true)?;
        for index in 1..self.samples() {
            if self.sample(index, true)? != first {
                return Ok(true);
            }
        }
        Ok(self.samples() == 1 && first.splat().is_none())
    }
}

/// Whether an array's rows are its samples, and the shape in which each feeds the input or a row of its batch.
fn divide(array: &[usize], input: &Shape, splits: bool) -> std::result::Result<(bool, Vec<usize>), String> {
    let fits = |sizes: &[usize], dims: &[Dim]| {
        sizes.len() == dims.len()
            && sizes.iter().zip(dims).all(|(&size, dim)| dim.fixed().is_none_or(|own| own == size as i64))
    };
    let as_row = |sizes: &[usize]| input.get(1..).filter(|rest| fits(sizes, rest)).map(|_| [&[1], sizes].concat());
    let is_split = splits && input.first().is_some_and(|size| size.fixed().is_none());
    // A vector has no batch axis to regroup, unless that is all there is to it.
    let has_batch = input.rank() > 1 || input.first().is_some_and(|size| size.fixed().is_none_or(|size| size == 1));
    let found = match array {
        _ if fits(array, input) && !is_split => Some((false, array.to_vec())),
        [_, rest @ ..] if fits(rest, input) => Some((true, rest.to_vec())),
        _ if !has_batch => None,
        [_, 1, rest @ ..] if array.len() > input.rank() => as_row(rest).map(|shape| (true, shape)),
        [_, rest @ ..] if array.len() == input.rank() => as_row(rest).map(|shape| (true, shape)),
        _ => as_row(array).map(|shape| (false, shape)),
    };
    let shape = Shape::from(array);
    match found {
        _ if array.contains(&0) => Err(format!("it is empty, with the shape {shape}; save at least one sample in it")),
        Some(found) => Ok(found),
        None => Err(format!("its shape is {shape}; give it the input's shape, with a first axis that counts samples")),
    }
}

/// An array in another type, unless that changes more than a float's last digits.
pub fn lossless(array: &Tensor, dtype: DType) -> std::result::Result<Tensor, String> {
    let cast = match array.dtype() {
        own if own == dtype => Some(array.clone()),
        own if own == DType::String || dtype == DType::String => None,
        own if dtype.is_complex() || (dtype.is_float() && !own.is_complex()) => Some(array.cast(dtype)),
        _ => Some(array.cast(dtype)).filter(|cast| cast.to_complexes() == array.to_complexes()),
    };
    cast.ok_or_else(|| format!("holds {} values that the input's type, {dtype}, cannot", array.dtype()))
}

/// What is not finite in a tensor, if anything is.
fn non_finite(tensor: &Tensor) -> Option<&'static str> {
    let first = match tensor.dtype() {
        DType::F32 => tensor.values::<f32>().iter().find(|x| !x.is_finite()).map(|x| x.is_nan()),
        dtype if dtype.is_float() || dtype.is_complex() => {
            tensor.to_complexes().iter().find(|z| !z.is_finite()).map(|z| z.is_nan())
        }
        _ => None,
    };
    first.map(|is_nan| if is_nan { "a NaN" } else { "an infinite value" })
}
