//! Types.

use std::sync::Arc;

use super::{Parser, Result};
use crate::text::dtype_named;
use crate::{Attribute, Blocks, DType, Dim, ElementType, FunctionType, QuantType, Shape, TensorType, Type};

/// MLIR's own types that the IR has no form for, apart from those that are named by a width.
const OPAQUE: [&str; 5] = ["index", "tuple", "memref", "vector", "complex"];

impl Parser<'_> {
    pub fn ty(&mut self) -> Result<Type> {
        let start = self.offset;
        let known = if self.at("(") {
            Some(Type::Function(self.function_type()?.into()))
        } else if self.at("!") {
            self.dialect_type()?
        } else if self.eat_word("none") {
            Some(Type::None)
        } else if self.eat_word("tensor") {
            self.between("<", ">", Self::tensor_body)?
        } else if OPAQUE.contains(&self.peek_word()) || is_sized_scalar(self.peek_word()) {
            None
        } else {
            return Err(self.expected("a type"));
        };
        if let Some(ty) = known {
            return Ok(ty);
        }
        self.offset = start;
        let text = self.verbatim()?;
        Ok(dtype_named(&text).map_or_else(|| Type::Opaque(text.into()), |dtype| Type::Scalar(dtype.into())))
    }

    /// `(inputs) -> result` or `(inputs) -> (results)`.
    pub fn function_type(&mut self) -> Result<FunctionType> {
        let inputs = self.list("(", ")", Self::ty)?;
        self.expect("->")?;
        Ok(FunctionType {
            inputs,
            results: if self.at("(") { self.list("(", ")", Self::ty)? } else { vec![self.ty()?] },
        })
    }

    /// A number or `?`, if one is next.
    pub fn dim(&mut self) -> Result<Option<Dim>> {
        Ok(match self.peek() {
            Some(b'0'..=b'9') => Some(Dim::Fixed(self.natural("a size")?)),
            _ => self.eat("?").then_some(Dim::Unknown),
        })
    }

    /// What is inside `tensor<>`, unless it has an encoding that the IR cannot hold.
    fn tensor_body(&mut self) -> Result<Option<Type>> {
        if self.eat("*") {
            self.expect("x")?;
            return Ok(Some(Type::Unranked(self.element_type()?)));
        }
        let mut dims = Vec::new();
        while let Some(dim) = self.dim()? {
            dims.push(dim);
            self.expect("x")?;
        }
        let mut tensor = TensorType::new(self.element_type()?, &dims[..]);
        if self.eat(",") {
            if !self.eat("#tensmith.sizes") {
                return self.attribute().map(|_| None);
            }
            self.symbols(&mut tensor.shape)?;
        }
        Ok(Some(tensor.into()))
    }

    /// `<s0, ?>`, with an entry for each open size of `shape`.
    fn symbols(&mut self, shape: &mut Shape) -> Result<()> {
        let start = self.offset;
        let symbols = self.list("<", ">", |this| match this.eat("s") {
            true => this.natural("the number of a symbol").map(Dim::Symbol),
            false => this.expect("?").map(|()| Dim::Unknown),
        })?;
        let open: Vec<_> = shape.iter_mut().filter(|dim| dim.fixed().is_none()).collect();
        if open.len() != symbols.len() {
            return Err(self.error_at(start, format!("the shape has {} open sizes, not {}", open.len(), symbols.len())));
        }
        open.into_iter().zip(symbols).for_each(|(dim, symbol)| *dim = symbol);
        Ok(())
    }

    fn element_type(&mut self) -> Result<ElementType> {
        let start = self.offset;
        match self.ty()? {
            Type::Scalar(element) => Ok(element),
            Type::Opaque(text) => Ok(ElementType::Opaque(text)),
            _ => Err(self.error_at(start, "a tensor cannot hold this type")),
        }
    }

    /// A type that begins with `!`, unless it must be kept as text.
    fn dialect_type(&mut self) -> Result<Option<Type>> {
        if let Some(Attribute::Type(ty)) = self.alias()? {
            return Ok(Some(Arc::unwrap_or_clone(ty)));
        }
        let element = match self.advance(self.peek_dialect_name().len()) {
            "!tensmith.unknown" => Some(ElementType::Unknown),
            "!tf_type.resource" if !self.at("<") => Some(ElementType::Resource(None)),
            "!tf_type.resource" => match &self.list("<", ">", Self::ty)?[..] {
                [Type::Tensor(held)] => Some(ElementType::Resource(Some(held.clone().into()))),
                _ => None,
            },
            "!quant.uniform" => self.quantized()?.map(|quant| ElementType::Quantized(quant.into())),
            _ => None,
        };
        Ok(element.map(Type::Scalar))
    }

    /// `<storage<least:greatest>:expressed:axis, {scale:zero_point, ...}>`, or without the axis and with one scale.
    /// Blocks along the rows of a matrix have `{0:1, 1:size}` for the axis, and a list of steps for each row.
    ///
    /// Other widths, and blocks of other shapes, give `None`.
    fn quantized(&mut self) -> Result<Option<QuantType>> {
        self.expect("<")?;
        let storage = self.advance(self.peek_word().len());
        let storage = dtype_named(storage).or_else(|| dtype_named(&storage.replacen('u', "ui", 1)));
        let Some((storage, (least, greatest))) = storage.zip(storage.and_then(DType::integer_range)) else {
            return Ok(None);
        };
        let mut range = (least as i64, greatest as i64);
        if self.eat("<") {
            range.0 = self.number(storage)?.to_int() as i64;
            self.expect(":")?;
            range.1 = self.number(storage)?.to_int() as i64;
            self.expect(">")?;
        }
        self.expect(":")?;
        let Some(expressed) = dtype_named(self.advance(self.peek_word().len())) else { return Ok(None) };
        let (axis, block_size) = match self.eat(":") {
            true if self.at("{") => {
                let extent = |this: &mut Self| {
                    let axis: usize = this.natural("an axis")?;
                    this.expect(":")?;
                    Ok((axis, this.natural("a block size")?))
                };
                let [(0, 1), (1, size)] = self.list("{", "}", extent)?[..] else { return Ok(None) };
                (Some(0), Some(size))
            }
            true => (Some(self.natural("an axis")?), None),
            false => (None, None),
        };
        self.expect(",")?;
        let step = |this: &mut Self| {
            let scale = this.number(DType::F64)?.to_real();
            Ok((scale, if this.eat(":") { this.integer()? } else { 0 }))
        };
        let rows = match (axis, block_size) {
            (_, Some(_)) => self.list("{", "}", |this| this.list("{", "}", step))?,
            (Some(_), _) => vec![self.list("{", "}", step)?],
            _ => vec![vec![step(self)?]],
        };
        self.expect(">")?;
        let per_row = rows.first().map_or(0, Vec::len);
        if rows.iter().any(|row| row.len() != per_row) {
            return Ok(None);
        }
        let blocks = block_size.map(|size| Blocks { size, per_row });
        let (scales, zero_points) = rows.into_iter().flatten().unzip();
        Ok(Some(QuantType { storage, range, expressed, axis, blocks, scales, zero_points }))
    }
}

/// Whether `word` is like `i7`, `si32` or `f8E5M2`.
fn is_sized_scalar(word: &str) -> bool {
    let mut widths = ["i", "si", "ui", "f", "bf", "tf"].into_iter().filter_map(|kind| word.strip_prefix(kind));
    widths.any(|width| width.starts_with(|first: char| first.is_ascii_digit()))
}
