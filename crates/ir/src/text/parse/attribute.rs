//! Attributes.

use super::{Parser, Result};
use crate::{Attribute, Attributes, DType, Dim, ElementType, Shape, Type};

/// MLIR's own attributes that the IR has no form for.
const OPAQUE: [&str; 4] = ["affine_map", "affine_set", "sparse", "strided"];

impl Parser<'_> {
    pub fn attribute(&mut self) -> Result<Attribute> {
        Ok(self.typed_attribute()?.0)
    }

    /// An attribute, and the type of its value if it has one.
    pub fn typed_attribute(&mut self) -> Result<(Attribute, Option<Type>)> {
        let attribute = match self.peek() {
            Some(b'[') => Attribute::List(self.list("[", "]", Self::attribute)?.into()),
            Some(b'{') => Attribute::Dict(self.dictionary()?),
            Some(b'"') => Attribute::string(self.string()?.into()),
            Some(b'@') => self.symbol_reference()?,
            Some(b'#') => return self.dialect_attribute(),
            _ if !self.peek_number().is_empty() => return self.scalar(),
            _ if self.peek_word() == "dense" => return self.dense(),
            _ if self.peek_word() == "dense_resource" => return self.dense_resource(),
            _ if self.peek_word() == "array" => self.array()?,
            _ if OPAQUE.contains(&self.peek_word()) => return self.opaque_attribute(),
            _ if self.eat_word("unit") => Attribute::Unit,
            _ => Attribute::Type(self.ty()?.into()),
        };
        Ok((attribute, None))
    }

    /// `{name = value, flag}`.
    pub fn dictionary(&mut self) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        self.dictionary_into(&mut attributes)?;
        Ok(attributes)
    }

    /// Adds the entries of a dictionary to `attributes`, if one is next.
    pub fn dictionary_into(&mut self, attributes: &mut Attributes) -> Result<()> {
        if self.at("{") {
            self.list("{", "}", |this| {
                let start = this.offset;
                let name = this.name("the name of an attribute")?;
                if attributes.get(&name).is_some() {
                    return Err(this.error_at(start, format!("`{name}` is given twice")));
                }
                attributes.set(name, if this.eat("=") { this.attribute()? } else { Attribute::Unit });
                Ok(())
            })?;
        }
        Ok(())
    }

    /// `: type`, if it is next.
    pub fn type_suffix(&mut self) -> Result<Option<Type>> {
        self.eat(":").then(|| self.ty()).transpose()
    }

    /// A boolean, or a number with its type, which is 64 bits wide if none is given.
    fn scalar(&mut self) -> Result<(Attribute, Option<Type>)> {
        let start = self.offset;
        let literal = self.advance(self.peek_number().len());
        let implied = match literal {
            "true" | "false" => DType::Bool,
            _ if literal.contains('.') => DType::F64,
            _ => DType::I64,
        };
        let ty = self.type_suffix()?.unwrap_or(Type::Scalar(implied.into()));
        let Type::Scalar(ElementType::Plain(dtype)) = ty else { return Ok(opaque(literal.into(), Some(ty))) };
        let number = self.revisit(start, |this| this.number(dtype))?;
        let attribute = match dtype {
            DType::Bool => Attribute::Bool(number.bits != 0),
            _ if dtype.is_float() => Attribute::float(number.to_real(), dtype),
            _ => Attribute::Int(number.to_int() as i64, dtype),
        };
        Ok((attribute, Some(ty)))
    }

    /// `array<i64: 1, 2>`. One of floats is kept as text.
    fn array(&mut self) -> Result<Attribute> {
        let start = self.offset;
        self.expect("array")?;
        self.expect("<")?;
        let dtype = self.ty()?.element().and_then(ElementType::plain);
        let Some(dtype) = dtype.filter(|&dtype| dtype.is_integer() || dtype == DType::Bool) else {
            self.offset = start;
            return Ok(Attribute::Opaque(self.verbatim()?.into()));
        };
        let entry = |this: &mut Self| Ok(this.number(dtype)?.to_int() as i64);
        let entries = if self.eat(":") { self.separated(entry)? } else { Vec::new() };
        self.expect(">").map(|()| Attribute::Array(dtype, entries.into()))
    }

    /// `@name`, or `@outer::@inner`, which is kept as text.
    fn symbol_reference(&mut self) -> Result<Attribute> {
        let mut path = vec![Attribute::Symbol(self.symbol()?.into())];
        while self.eat("::") {
            path.push(Attribute::Symbol(self.symbol()?.into()));
        }
        Ok(match &path[..] {
            [only] => only.clone(),
            _ => Attribute::Opaque(path.iter().map(Attribute::to_string).collect::<Vec<_>>().join("::").into()),
        })
    }

    fn dialect_attribute(&mut self) -> Result<(Attribute, Option<Type>)> {
        if let Some(attribute) = self.alias()? {
            let ty = attribute.as_tensor().map(|tensor| tensor.ty().into());
            Ok((attribute, ty))
        } else if self.peek_dialect_name() == "#tf_type.shape" {
            self.expect("#tf_type.shape")?;
            Ok((Attribute::Shape(self.between("<", ">", Self::shape)?.map(Into::into)), None))
        } else {
            self.opaque_attribute()
        }
    }

    /// `1x?x3`, nothing for a scalar, or `*` for an unknown rank.
    fn shape(&mut self) -> Result<Option<Shape>> {
        let mut dims: Vec<Dim> = self.dim()?.into_iter().collect();
        while !dims.is_empty() && self.eat("x") {
            dims.push(self.dim()?.ok_or_else(|| self.expected("a size"))?);
        }
        Ok((!(dims.is_empty() && self.eat("*"))).then(|| dims[..].into()))
    }

    fn opaque_attribute(&mut self) -> Result<(Attribute, Option<Type>)> {
        Ok(opaque(self.verbatim()?, self.type_suffix()?))
    }
}

/// An attribute that is kept as its `text` and its type.
pub fn opaque(text: String, ty: Option<Type>) -> (Attribute, Option<Type>) {
    let text = ty.iter().fold(text, |text, ty| format!("{text} : {ty}"));
    (Attribute::Opaque(text.into()), ty)
}
