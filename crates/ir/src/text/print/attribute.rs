//! Attributes as MLIR spells them.

use std::fmt::{self, Display, Formatter, Write, from_fn};

use super::{commas, types};
use crate::text::number::{Number, part_type};
use crate::text::{dtype_name, leading_word};
use crate::{Attribute, DType, Tensor};

/// A tensor with more elements than this is printed as its bytes.
const MAX_LISTED: usize = 100;

/// MLIR text.
impl Display for Attribute {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Unit => f.write_str("unit"),
            Self::Bool(flag) => write!(f, "{flag}"),
            &Self::Int(int, DType::U64) => write!(f, "{} : ui64", int as u64),
            &Self::Int(int, dtype) => write!(f, "{int} : {}", dtype_name(dtype)),
            &Self::Float(bits, dtype) => {
                write!(f, "{} : {}", Number::from_real(f64::from_bits(bits), dtype), dtype_name(dtype))
            }
            Self::String(text) => quoted(text.as_bytes()).fmt(f),
            Self::Bytes(bytes) => quoted(bytes).fmt(f),
            Self::Type(ty) => ty.fmt(f),
            Self::Shape(None) => f.write_str("#tf_type.shape<*>"),
            Self::Shape(Some(shape)) => {
                write!(f, "#tf_type.shape<{}>", shape.iter().map(ToString::to_string).collect::<Vec<_>>().join("x"))
            }
            Self::Symbol(name) => write!(f, "@{}", identifier(name)),
            Self::List(items) => write!(f, "[{}]", commas(items.iter().map(list_item))),
            &Self::Array(dtype, ref ints) => {
                let entries = commas(ints.iter().map(|&int| Number { dtype, bits: int as u64 }));
                write!(f, "array<{}{}{entries}>", dtype_name(dtype), if ints.is_empty() { "" } else { ": " })
            }
            Self::Dict(entries) => dictionary(&entries.iter().collect::<Vec<_>>()).fmt(f),
            Self::Dense(tensor) => {
                write!(f, "dense<{}> : {}", from_fn(|f| dense(tensor, f)), types::tensor(&tensor.ty()))
            }
            Self::Opaque(text) => f.write_str(text),
        }
    }
}

/// In a list, MLIR leaves out the type that an integer has by default.
fn list_item(item: &Attribute) -> impl Display {
    from_fn(move |f| if let Attribute::Int(int, DType::I64) = item { write!(f, "{int}") } else { item.fmt(f) })
}

pub fn dictionary(entries: &[(&str, &Attribute)]) -> impl Display {
    let entries = commas(entries.iter().map(|&(name, value)| {
        from_fn(move |f| match value {
            Attribute::Unit => identifier(name).fmt(f),
            _ => write!(f, "{} = {value}", identifier(name)),
        })
    }));
    from_fn(move |f| write!(f, "{{{entries}}}"))
}

/// `name`, in quotes if it needs them.
pub fn identifier(name: &str) -> impl Display {
    let is_bare = !name.is_empty() && leading_word(name) == name;
    from_fn(move |f| if is_bare { f.write_str(name) } else { quoted(name.as_bytes()).fmt(f) })
}

pub fn quoted(bytes: &[u8]) -> impl Display {
    from_fn(move |f| {
        f.write_char('"')?;
        bytes.iter().try_for_each(|&byte| match byte {
            b'\\' => f.write_str(r"\\"),
            b' '..=b'~' if byte != b'"' => f.write_char(byte.into()),
            _ => write!(f, "\\{byte:02X}"),
        })?;
        f.write_char('"')
    })
}

fn dense(tensor: &Tensor, f: &mut Formatter) -> fmt::Result {
    let splat = tensor.splat();
    let tensor = splat.as_ref().unwrap_or(tensor);
    let (dtype, shape) = (tensor.dtype(), tensor.shape());
    if tensor.count() == 0 {
        return Ok(());
    }
    if dtype == DType::String {
        let strings = tensor.strings();
        return rows(shape, 0, f, &|index, f| quoted(&strings[index]).fmt(f));
    }
    let bytes = tensor.bytes();
    if tensor.count() > MAX_LISTED && !matches!(dtype, DType::Bool | DType::I4) {
        return write!(f, "\"0x{}\"", const_hex::encode_upper(&bytes));
    }
    let number =
        |index: usize, dtype: DType| Number::from_bytes(&bytes[index * dtype.width()..][..dtype.width()], dtype);
    rows(shape, 0, f, &|index, f| match dtype.is_complex() {
        true => write!(f, "({},{})", number(2 * index, part_type(dtype)), number(2 * index + 1, part_type(dtype))),
        false => number(index, dtype).fmt(f),
    })
}

/// The `row`th block of that `shape`, as nested lists.
fn rows(
    shape: &[usize],
    row: usize,
    f: &mut Formatter,
    element: &dyn Fn(usize, &mut Formatter) -> fmt::Result,
) -> fmt::Result {
    let Some((&size, inner)) = shape.split_first() else { return element(row, f) };
    write!(f, "[{}]", commas((0..size).map(|index| from_fn(move |f| rows(inner, row * size + index, f, element)))))
}
