//! What Keras uses of HDF5: groups, text attributes, and arrays, which stay in the mapped file. Only this module knows
//! the library that parses it.

use bytes::Bytes;
use hdf5_pure::{AttrValue, Dataset, Datatype, DatatypeByteOrder, File, FormatError, Layout, Source};
use tensmith_ir::{DType, Tensor};

use crate::ReadError;
use crate::error::damaged;

/// A group of an HDF5 file.
pub struct Hdf5 {
    bytes: Bytes,
    group: hdf5_pure::Group,
}

impl Hdf5 {
    /// The root group.
    pub fn open(bytes: Bytes) -> Result<Self, ReadError> {
        let group = File::from_source(Mapped(bytes.clone()))?.root();
        Ok(Self { bytes, group })
    }

    /// The groups in this one, by name.
    pub fn groups(&self) -> Result<Vec<(String, Self)>, ReadError> {
        Ok(self.group.iter_groups()?.map(|(name, group)| (name, Self { bytes: self.bytes.clone(), group })).collect())
    }

    /// The group at a path below this one.
    pub fn group(&self, path: &str) -> Result<Self, ReadError> {
        Ok(Self { bytes: self.bytes.clone(), group: self.group.group(path)? })
    }

    /// The arrays in this group, by name.
    pub fn arrays(&self) -> Result<Vec<(String, Array)>, ReadError> {
        let array = |(name, dataset)| (name, Array { bytes: self.bytes.clone(), dataset });
        Ok(self.group.iter_datasets()?.map(array).collect())
    }

    /// The array at a path below this group.
    pub fn array(&self, path: &str) -> Result<Array, ReadError> {
        Ok(Array { bytes: self.bytes.clone(), dataset: self.group.dataset(path)? })
    }

    /// The strings in an attribute. Keras splits a long one into `name0`, `name1` and so on.
    pub fn texts(&self, name: &str) -> Result<Vec<String>, ReadError> {
        let attributes = self.group.attrs()?;
        let pieces = (0..).map_while(|index| attributes.get(&format!("{name}{index}")));
        let values = attributes.get(name).into_iter().chain(pieces);
        Ok(values.filter_map(AttrValue::as_strings).flatten().cloned().collect())
    }
}

/// An array that has not been looked at yet.
pub struct Array {
    bytes: Bytes,
    dataset: Dataset,
}

impl Array {
    /// Its elements, or `None` if they are not little-endian numbers.
    pub fn tensor(&self) -> Result<Option<Tensor>, ReadError> {
        let Some(dtype) = dtype(&self.dataset.datatype()?) else { return Ok(None) };
        let content = match self.dataset.layout()? {
            Layout::Contiguous { address: Some(start), size } => {
                super::span(&self.bytes, start, size).ok_or_else(|| damaged!("a weight is cut short"))?
            }
            _ => self.dataset.read_raw()?.into(),
        };
        let size =
            |size: u64| i32::try_from(size).map(|size| size as usize).map_err(|_| damaged!("a weight is too large"));
        let shape: Vec<usize> = self.dataset.shape()?.into_iter().map(size).collect::<Result<_, _>>()?;
        Tensor::from_bytes(dtype, &shape, content).map(Some).map_err(|cause| damaged!("{cause}"))
    }
}

fn dtype(datatype: &Datatype) -> Option<DType> {
    use DatatypeByteOrder::LittleEndian;
    match *datatype {
        Datatype::FloatingPoint(real) if real.byte_order() == LittleEndian => match real.size().get() {
            2 if real.layout().exponent_size() == 5 => Some(DType::F16),
            4 => Some(DType::F32),
            8 => Some(DType::F64),
            _ => None,
        },
        Datatype::FixedPoint(int) if int.byte_order() == LittleEndian && int.layout().signed() => {
            [DType::I32, DType::I64].into_iter().find(|dtype| dtype.width() == int.size().get() as usize)
        }
        _ => None,
    }
}

struct Mapped(Bytes);

impl Source for Mapped {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), FormatError> {
        let start = usize::try_from(offset).unwrap_or(usize::MAX);
        let end = start.saturating_add(buffer.len());
        let found =
            self.0.get(start..end).ok_or(FormatError::UnexpectedEof { expected: end, available: self.0.len() })?;
        buffer.copy_from_slice(found);
        Ok(())
    }
}

impl From<hdf5_pure::Error> for ReadError {
    fn from(cause: hdf5_pure::Error) -> Self {
        damaged!("{cause}")
    }
}
