//! Named arrays, NumPy's files of them, and how they feed a signature.

use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use bytes::Bytes;
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use tensmith_ir::{DType, Function, Module, Signature, Tensor, map_file};
use zip::write::SimpleFileOptions;

use crate::error::quoted;
use crate::{Error, Result, write_atomically};

const NPY_MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's letter for each kind of element. Its size tells those of a kind apart.
const KINDS: &[(TypeChar, &[DType])] = &[
    (TypeChar::Bool, &[DType::Bool]),
    (TypeChar::Int, &[DType::I8, DType::I16, DType::I32, DType::I64]),
    (TypeChar::Uint, &[DType::U8, DType::U16, DType::U32, DType::U64]),
    (TypeChar::Float, &[DType::F16, DType::F32, DType::F64]),
    (TypeChar::Complex, &[DType::C64, DType::C128]),
];

/// Arrays by name, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arrays(pub Vec<(String, Tensor)>);

impl FromIterator<(String, Tensor)> for Arrays {
    fn from_iter<I: IntoIterator<Item = (String, Tensor)>>(arrays: I) -> Self {
        Self(arrays.into_iter().collect())
    }
}

impl Arrays {
    /// Reads an `.npz` file, or an `.npy` file as `arr_0`.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = map_file(path)?;
        let arrays = if bytes.starts_with(NPY_MAGIC) {
            decode(bytes).map(|array| Self(vec![("arr_0".into(), array)]))
        } else {
            unzip(&bytes)
        };
        arrays.map_err(|cause| Error::Format {
            path: path.into(),
            cause: format!("cannot read it as NumPy arrays: {cause}"),
        })
    }

    /// Writes an `.npz` file. Strings become fixed-width bytes, and `bfloat16` becomes `float32`.
    pub fn write(&self, path: &Path) -> Result<()> {
        write_atomically(path, |file, _| self.zip(file).map_err(|cause| Error::Write { path: path.into(), cause }))
    }

    fn zip(&self, file: &mut std::fs::File) -> io::Result<()> {
        let mut archive = zip::ZipWriter::new(io::BufWriter::new(file));
        for (name, array) in &self.0 {
            let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
            archive.start_file(format!("{name}.npy"), stored.large_file(array.byte_len() >= 1 << 31))?;
            encode(array, &mut archive)?;
        }
        archive.finish()?.flush()
    }

    /// The array of that name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, array)| array)
    }

    /// The name of the array for each input of a signature, if there is one for all.
    pub(crate) fn names_for(&self, signature: &Signature) -> Option<Vec<String>> {
        let name = |(index, input): (usize, _)| {
            [format!("{input}"), format!("arr_{index}")].into_iter().find(|name| self.get(name).is_some())
        };
        signature.inputs.iter().enumerate().map(name).collect()
    }

    /// Refuses arrays that no input reads.
    pub(crate) fn require_all_used(&self, used: &[String], inputs: &[impl AsRef<str>]) -> Result<()> {
        if self.0.iter().all(|(name, _)| used.contains(name)) && (!used.is_empty() || inputs.is_empty()) {
            return Ok(());
        }
        let (given, inputs) = (quoted(self.0.iter().map(|(name, _)| name)), quoted(inputs));
        Err(Error::Usage(format!("the arrays are named {given}, but the model's inputs are {inputs}")))
    }

    /// The inputs of a signature, for which every array must be one.
    pub(crate) fn feed(&self, module: &Module, function: Function, signature: &Signature) -> Result<Vec<Tensor>> {
        let names = self.names_for(signature).unwrap_or_default();
        self.require_all_used(&names, &signature.inputs)?;
        self.typed(&names, module, function)
    }

    /// The arrays with these names, in the element types of a function's arguments.
    pub(crate) fn typed(&self, names: &[String], module: &Module, function: Function) -> Result<Vec<Tensor>> {
        let typed = |(name, &argument): (&String, _)| {
            let array = self.get(name).expect("the names are of arrays");
            let wanted = module.ty(argument).element().and_then(|element| element.storage()).unwrap_or(array.dtype());
            lossless(array, wanted).ok_or_else(|| {
                Error::Usage(format!(
                    "array `{name}` holds {} values that the input's type, {wanted}, cannot",
                    array.dtype()
                ))
            })
        };
        names.iter().zip(module.arguments(function.body)).map(typed).collect()
    }
}

/// An array in another type, unless that changes more than a float's last digits.
fn lossless(array: &Tensor, dtype: DType) -> Option<Tensor> {
    match array.dtype() {
        own if own == dtype => Some(array.clone()),
        own if own == DType::String || dtype == DType::String => None,
        own if dtype.is_complex() || (dtype.is_float() && !own.is_complex()) => Some(array.cast(dtype)),
        _ => Some(array.cast(dtype)).filter(|cast| cast.to_complexes() == array.to_complexes()),
    }
}

fn unzip(bytes: &[u8]) -> io::Result<Arrays> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    let count = archive.len();
    let read = |index| {
        let (mut entry, mut npy) = (archive.by_index(index)?, Vec::new());
        entry.read_to_end(&mut npy)?;
        let name = entry.name()?;
        let name = name.strip_suffix(".npy").unwrap_or(&name);
        Ok((name.to_owned(), decode(npy.into()).map_err(|cause| io::Error::other(format!("`{name}`: {cause}")))?))
    };
    (0..count).map(read).collect()
}

fn decode(npy: Bytes) -> io::Result<Tensor> {
    let mut rest = &npy[..];
    let header = NpyHeader::from_reader(&mut rest)?;
    let unsupported = || io::Error::other(format!("its type, {}, is not numbers or strings", header.dtype().descr()));
    let npyz::DType::Plain(element) = header.dtype() else { return Err(unsupported()) };
    let (kind, size, mut data) = (element.type_char(), element.size_field() as usize, npy.slice_ref(rest));
    let unit = match kind {
        TypeChar::UnicodeStr => 4,
        TypeChar::Complex => size / 2,
        _ => size,
    };
    if element.endianness() == Endianness::Big && kind != TypeChar::ByteStr {
        data = data.chunks(unit.max(1)).flat_map(|bytes| bytes.iter().rev().copied()).collect();
    }
    // Fortran's order is the row-major order of the transpose.
    let mut axes: Vec<usize> = (0..header.shape().len()).collect();
    if header.order() == Order::Fortran {
        axes.reverse();
    }
    let shape: Vec<usize> = axes.iter().map(|&axis| header.shape()[axis] as usize).collect();
    let stored = if matches!(kind, TypeChar::ByteStr | TypeChar::UnicodeStr) {
        let width = if kind == TypeChar::ByteStr { size } else { size.saturating_mul(4) };
        let strings: Vec<Bytes> = data.chunks_exact(width.max(1)).map(|field| string(field, kind)).collect();
        let fits = tensmith_ir::Layout::dense(&shape).count() == strings.len();
        fits.then(|| Tensor::from_strings(&shape, strings)).ok_or_else(|| io::Error::other("it is cut short"))?
    } else {
        let mut dtypes = KINDS.iter().filter(|(own, _)| *own == kind).flat_map(|(_, dtypes)| *dtypes);
        let dtype = *dtypes.find(|dtype| dtype.width() == size).ok_or_else(unsupported)?;
        Tensor::from_bytes(dtype, &shape, data).map_err(io::Error::other)?
    };
    Ok(stored.permuted(&axes))
}

/// A fixed-width string without its padding. Unicode, which NumPy stores as code points, becomes UTF-8.
fn string(field: &[u8], kind: TypeChar) -> Bytes {
    let mut bytes = field.to_vec();
    if kind == TypeChar::UnicodeStr {
        let chars = field.as_chunks().0.iter().filter_map(|&point| char::from_u32(u32::from_le_bytes(point)));
        bytes = chars.collect::<String>().into_bytes();
    }
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    bytes.into()
}

fn encode(array: &Tensor, out: &mut impl Write) -> io::Result<()> {
    let (kind, size, data) = match (array.dtype(), KINDS.iter().find(|(_, dtypes)| dtypes.contains(&array.dtype()))) {
        (dtype, Some((kind, _))) => (*kind, dtype.width(), array.bytes()),
        (DType::String, _) => {
            let strings = array.strings();
            let width = strings.iter().map(Bytes::len).fold(1, usize::max);
            let padded =
                strings.iter().flat_map(|string| string.iter().copied().chain(std::iter::repeat(0)).take(width));
            (TypeChar::ByteStr, width, padded.collect())
        }
        (dtype, _) => return encode(&array.cast(if dtype.is_float() { DType::F32 } else { DType::I8 }), out),
    };
    let shape: String = array.shape().iter().map(|size| format!("{size},")).collect();
    let header = format!("{{'descr': '<{kind}{size}', 'fortran_order': False, 'shape': ({shape})}}");
    // The data starts at a multiple of 64 bytes, after the magic, the version and the header's length.
    let header = format!("{header:width$}\n", width = (header.len() + 11).next_multiple_of(64) - 11);
    [NPY_MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), &data]
        .iter()
        .try_for_each(|part| out.write_all(part))
}
