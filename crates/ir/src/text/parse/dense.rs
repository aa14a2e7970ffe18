//! `dense<...> : tensor<...>`. The type is read first, so that each part of the literal is checked where it stands.

use bytes::Bytes;

use super::attribute::opaque;
use super::{Parser, Result};
use crate::text::number::part_type;
use crate::{Attribute, DType, Tensor, Type};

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
        self.skip_literal()?;
        self.expect(":")?;
        let type_start = self.offset;
        let ty = self.ty()?;
        let Some(dtype) = ty.element().and_then(|element| element.plain()) else {
            return Ok(opaque(self.revisit(start, Self::verbatim)?, Some(ty)));
        };
        let shape = ty.as_tensor().and_then(|tensor| tensor.shape.fixed());
        let shape = shape.ok_or_else(|| self.error_at(type_start, "a literal needs a tensor type of fixed shape"))?;
        if !Tensor::can_have(&shape) {
            return Err(self.error_at(type_start, "this shape has too many elements"));
        }
        let tensor = self.revisit(start, |this| {
            this.expect("dense")?;
            this.between("<", ">", |this| this.literal(dtype, &shape))
        })?;
        Ok((Attribute::Dense(tensor), Some(ty)))
    }

    /// Weights are mostly one long string, which is passed over without a look at each digit.
    fn skip_literal(&mut self) -> Result<()> {
        let after = self.rest().strip_prefix("dense<\"0x").and_then(|rest| rest.split_once('"')?.1.strip_prefix('>'));
        match after {
            Some(after) => _ = self.advance(self.rest().len() - after.len()),
            None => _ = self.verbatim()?,
        }
        Ok(())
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

    /// `"0x..."`
    fn blob(&mut self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let start = self.offset;
        Tensor::from_mlir_bytes(dtype, shape, self.hex_string()?.into()).map_err(|cause| self.error_at(start, cause.0))
    }
}
