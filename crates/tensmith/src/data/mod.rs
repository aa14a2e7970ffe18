//! Samples of a model's inputs, as people have them: NumPy files, and folders of arrays or images.
//!
//! Opening reads only headers. Binding to a model settles which array feeds which input and how it divides into calls.
//! A call's elements are read when it is asked for, so memory does not grow with the number of samples.

mod array;
mod column;
mod feed;
mod images;
pub(crate) mod npy;
mod source;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use self::array::Array;
pub(crate) use self::array::arrays_in;
pub(crate) use self::column::lossless;
pub(crate) use self::feed::Feed;
pub(crate) use self::feed::{Reading, choose, misnamed};
pub use self::images::{ImageOptions, ImageSize, Resize};
pub use self::source::DataSource;
use crate::{Arrays, Error, Result};

/// Samples of a model's inputs, to calibrate, check or compare on. Cloning it is cheap.
///
/// An array is named for an input, or `arr_0`, `arr_1` by position, and feeds every signature that it fits.
/// `SIGNATURE/INPUT` feeds that signature alone.
#[derive(Clone, Debug)]
pub struct Data {
    series: Arc<[Series]>,
    images: ImageOptions,
    /// Whether an array that fits its input is one call, even if its first axis is open.
    holds_calls: bool,
}

/// Everything that was given under one name, in order.
#[derive(Debug)]
struct Series {
    name: String,
    items: Vec<Arc<Item>>,
}

#[derive(Debug)]
enum Item {
    Array(Array),
    Image(PathBuf),
}

impl Data {
    /// Finds the samples in `sources`. Those under one name follow each other.
    pub fn open(sources: &[DataSource], images: &ImageOptions) -> Result<Self> {
        let [data] = Self::open_each([sources], images)?;
        data.ok_or_else(|| Error::Usage("no data was given; name a file or a folder of samples".into()))
    }

    /// Opens several sets that share their image options, which one of them must need. A set with no source is `None`.
    pub fn open_each<const N: usize>(sets: [&[DataSource]; N], images: &ImageOptions) -> Result<[Option<Self>; N]> {
        let (mut opened, scratch) = ([const { None }; N], Arc::default());
        for (sources, slot) in sets.into_iter().zip(&mut opened).filter(|(sources, _)| !sources.is_empty()) {
            let items: Vec<_> = sources.iter().map(|source| source.items(&scratch)).collect::<Result<_>>()?;
            *slot = Some(Self::of(items.into_iter().flatten(), images.clone()));
        }
        images.validate(opened.iter().flatten().any(Self::has_images))?;
        Ok(opened)
    }

    /// Samples that are in memory.
    pub fn from_arrays(arrays: Arrays) -> Self {
        let item = |(name, tensor): (String, _)| (name.clone(), Item::Array(Array::Held { name, tensor }));
        Self::of(arrays.0.into_iter().map(item), ImageOptions::default())
    }

    /// Samples that are in memory, with an array for each input of each call. Those under one name follow each other.
    pub fn from_calls(arrays: Arrays) -> Self {
        Self { holds_calls: true, ..Self::from_arrays(arrays) }
    }

    fn of(items: impl Iterator<Item = (String, Item)>, images: ImageOptions) -> Self {
        let mut all: Vec<Series> = Vec::new();
        for (name, item) in items {
            match all.iter_mut().find(|series| series.name == name) {
                Some(series) => series.items.push(item.into()),
                None => all.push(Series { name, items: vec![item.into()] }),
            }
        }
        Self { series: all.into(), images, holds_calls: false }
    }

    fn has_images(&self) -> bool {
        self.series.iter().flat_map(|series| &series.items).any(|item| matches!(**item, Item::Image(_)))
    }
}

impl std::fmt::Display for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Array(array) => array.fmt(f),
            Self::Image(path) => path.display().fmt(f),
        }
    }
}
