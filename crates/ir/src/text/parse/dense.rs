//! `dense<...> : tensor<...>`. The type is read first, so that each part of the literal is checked where it stands.

use bytes::Bytes;

use super::attribute::opaque;
use super::scanner::hex_byte;
use super::{Parser, Result};
use crate::text::number::part_type;
use crate::{Attribute, DType, Layout, Tensor, Type};

/// The most elements that a splat may claim, which keeps arithmetic on sizes from overflowing.
const MAX_ELEMENTS: usize = 1 << 40;

/// The elements of a literal, in row-major order.
struct Elements {
    dtype: DType,
    numbers: Vec<u8>,
    strings: Vec<Bytes>,
}

impl Elements {
    fn into_tensor(self, shape: &[usize]) -> Tensor {
        match self.dtype {
            DType::String => Tensor::from_strings(shape, self.strings),
            dtype => Tensor::from_bytes(dtype, shape, self.numbers.into()).expect("the elements were counted"),
        }
    }
}

impl Parser<'_> {
    /// A literal whose elements the IR has no type for is kept as text.
    pub fn dense(&mut self) -> Result<(Attribute, Option<Type>)> {
        let start = self.offset;
        let text = self.verbatim()?;
        self.expect(":")?;
        let type_start = self.offset;
        let ty = self.ty()?;
        let Some(dtype) = ty.element().and_then(|element| element.plain()) else { return Ok(opaque(text, Some(ty))) };
        let shape = ty.as_tensor().and_then(|tensor| tensor.shape.fixed());
        let shape = shape.ok_or_else(|| self.error_at(type_start, "a literal needs a tensor type of fixed shape"))?;
        if shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size.max(1))) > MAX_ELEMENTS {
            return Err(self.error_at(type_start, "this shape has too many elements"));
        }
        let tensor = self.revisit(start, |this| {
            this.expect("dense")?;
            this.between("<", ">", |this| this.literal(dtype, &shape))
        })?;
        Ok((Attribute::Dense(tensor), Some(ty)))
    }

    fn literal(&mut self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let mut elements = Elements { dtype, numbers: Vec::new(), strings: Vec::new() };
        if self.at("[") {
            self.rows(shape, &mut elements)?;
        } else if self.at("\"") && dtype != DType::String {
            return self.blob(dtype, shape);
        } else if !(self.at(">") && shape.contains(&0)) {
            self.element(&mut elements)?;
            return Ok(elements.into_tensor(&[]).broadcast(shape));
        }
        Ok(elements.into_tensor(shape))
    }

    fn rows(&mut self, shape: &[usize], elements: &mut Elements) -> Result<()> {
        let Some((&size, inner)) = shape.split_first() else { return self.element(elements) };
        let start = self.offset;
        match self.list("[", "]", |this| this.rows(inner, elements))?.len() {
            found if found == size => Ok(()),
            found => Err(self.error_at(start, format!("this list has {found} elements, but its axis has {size}"))),
        }
    }

    fn element(&mut self, elements: &mut Elements) -> Result<()> {
        let mut number = |this: &mut Self, dtype: DType| {
            this.number(dtype).map(|number| elements.numbers.extend(&number.bits.to_le_bytes()[..dtype.width()]))
        };
        match elements.dtype {
            DType::String => self.string().map(|string| elements.strings.push(string.into())),
            complex if complex.is_complex() => self.between("(", ")", |this| {
                number(this, part_type(complex))?;
                this.expect(",")?;
                number(this, part_type(complex))
            }),
            dtype => number(self, dtype),
        }
    }

    /// `"0x..."`: the little-endian bytes of all elements, or of one that repeats. Booleans may be packed as bits.
    fn blob(&mut self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let start = self.offset;
        let digits = self.string()?;
        let bytes = digits.strip_prefix(b"0x").and_then(|digits| digits.chunks(2).map(hex_byte).collect());
        let mut numbers: Vec<u8> =
            bytes.ok_or_else(|| self.error_at(start, "expected `0x` and pairs of hex digits"))?;
        let count = Layout::dense(shape).count();
        match dtype {
            DType::Bool if numbers.len() == count.div_ceil(8) => {
                numbers = (0..count).map(|index| numbers[index / 8] >> (index % 8) & 1).collect();
            }
            DType::Bool => numbers.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0)),
            DType::I4 => numbers.iter_mut().for_each(|byte| *byte = ((*byte << 4) as i8 >> 4) as u8),
            _ => {}
        }
        let (found, needed) = (numbers.len(), count * dtype.width());
        let elements = Elements { dtype, numbers, strings: Vec::new() };
        match found {
            _ if found == needed => Ok(elements.into_tensor(shape)),
            _ if found == dtype.width() => Ok(elements.into_tensor(&[]).broadcast(shape)),
            _ => Err(self.error_at(start, format!("this has {found} bytes, but its type needs {needed}"))),
        }
    }
}
