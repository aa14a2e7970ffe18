//! NumPy's `.npy` format.

use std::io::{self, Read, Write};

use bytes::Bytes;
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use tensmith_ir::{DType, Tensor};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's letter for each kind of element. Its size tells those of a kind apart.
const KINDS: &[(TypeChar, &[DType])] = &[
    (TypeChar::Bool, &[DType::Bool]),
    (TypeChar::Int, &[DType::I8, DType::I16, DType::I32, DType::I64]),
    (TypeChar::Uint, &[DType::U8, DType::U16, DType::U32, DType::U64]),
    (TypeChar::Float, &[DType::F16, DType::F32, DType::F64]),
    (TypeChar::Complex, &[DType::C64, DType::C128]),
];

/// A plain array's header opens two brackets. The time that its parser takes multiplies with each.
const MAX_BRACKETS: usize = 6;

/// All that comes before the elements: the magic, a version, a length in two or four bytes, and that much text.
fn header_bytes(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAGIC.len() as u64 + 2).read_to_end(&mut bytes)?;
    let Some(&[major, _]) = bytes.strip_prefix(MAGIC) else { return Ok(bytes) };
    reader.take(if major == 1 { 2 } else { 4 }).read_to_end(&mut bytes)?;
    let length = bytes[MAGIC.len() + 2..].iter().rfold(0, |length, &byte| length << 8 | u64::from(byte));
    let start = bytes.len();
    reader.take(length).read_to_end(&mut bytes)?;
    if bytes[start..].iter().filter(|byte| b"{[(".contains(byte)).count() > MAX_BRACKETS {
        return Err(io::Error::other("its header is not that of an array of numbers or strings"));
    }
    Ok(bytes)
}

/// What a file says of the elements that follow.
#[derive(Debug)]
pub struct Header {
    pub shape: Vec<usize>,
    /// The bytes that an element takes.
    pub width: usize,
    /// Whether the first axis varies fastest, and not the last.
    pub is_fortran: bool,
    dtype: DType,
    kind: TypeChar,
    is_big_endian: bool,
}

impl Header {
    /// Reads up to the first element.
    pub fn read(reader: &mut impl Read) -> io::Result<Self> {
        let header = NpyHeader::from_reader(&header_bytes(reader)?[..])?;
        let unsupported = || {
            let advice = "save arrays that differ in size as files of their own, in one folder";
            io::Error::other(format!("its type, {}, is not numbers or strings; {advice}", header.dtype().descr()))
        };
        let npyz::DType::Plain(element) = header.dtype() else { return Err(unsupported()) };
        let kind = element.type_char();
        let width = element.num_bytes().filter(|&width| width > 0).ok_or_else(unsupported)?;
        let dtype = if matches!(kind, TypeChar::ByteStr | TypeChar::UnicodeStr) {
            DType::String
        } else {
            let mut dtypes = KINDS.iter().filter(|(own, _)| *own == kind).flat_map(|(_, dtypes)| *dtypes);
            *dtypes.find(|dtype| dtype.width() == width).ok_or_else(unsupported)?
        };
        Ok(Self {
            shape: header.shape().iter().map(|&size| size as usize).collect(),
            width,
            is_fortran: header.order() == Order::Fortran,
            dtype,
            kind,
            is_big_endian: element.endianness() == Endianness::Big && kind != TypeChar::ByteStr,
        })
    }

    /// Refuses data of another length than the shape needs.
    pub fn require_length(&self, length: u64) -> io::Result<()> {
        let needed = self.shape.iter().try_fold(self.width as u64, |bytes, &size| bytes.checked_mul(size as u64));
        match needed {
            Some(needed) if needed == length => Ok(()),
            Some(needed) if needed < length => Err(io::Error::other("more follows its array; save one to a file")),
            _ => Err(io::Error::other("it is cut short; copy or save it again")),
        }
    }

    /// The array of `shape` that `data` holds, in this file's type and order.
    pub fn decode(&self, shape: &[usize], mut data: Bytes) -> io::Result<Tensor> {
        if self.is_big_endian {
            let unit = match self.kind {
                TypeChar::UnicodeStr => 4,
                TypeChar::Complex => self.width / 2,
                _ => self.width,
            };
            data = data.chunks(unit).flat_map(|bytes| bytes.iter().rev().copied()).collect();
        }
        // Fortran's order is the row-major order of the transpose.
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        if self.is_fortran {
            axes.reverse();
        }
        let shape: Vec<usize> = axes.iter().map(|&axis| shape[axis]).collect();
        let stored = if self.dtype == DType::String {
            Tensor::from_strings(&shape, data.chunks(self.width).map(|field| string(field, self.kind)).collect())
        } else {
            Tensor::from_bytes(self.dtype, &shape, data).map_err(io::Error::other)?
        };
        Ok(stored.permuted(&axes))
    }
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

/// Writes an array as an `.npy` file.
pub fn encode(array: &Tensor, out: &mut impl Write) -> io::Result<()> {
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
    [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), &data]
        .iter()
        .try_for_each(|part| out.write_all(part))
}
