//! The tables of attributes and types. An entry is decoded when it is first needed, by the codes of its dialect.

use bytes::Bytes;
use tensmith_ir::{
    Attribute, Attributes, DType, Dim, ElementType, FunctionType, Location, QuantType, Shape, SmolStr, Tensor,
    TensorType, Type,
};

use self::Encoding::{Builtin, Other, Versioned};
use super::cursor::{Cursor, entry};
use super::{Result, text};
use crate::ReadError::Damaged;
use crate::attributes::member;

/// How deep entries may refer to each other.
const MAX_DEPTH: usize = 64;
/// Entries can share parts, and so double at each level. One may stand for only so many.
const MAX_PARTS: usize = 1 << 20;

/// The enumerations of `vhlo`: the code, the name in `stablehlo`, and the members by number.
const ENUMERATIONS: &[(u64, &str, &[&str])] = &[
    (3, "comparison_direction", &["EQ", "NE", "GE", "GT", "LE", "LT"]),
    (4, "comparison_type", &["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"]),
    (7, "fft_type", &["FFT", "IFFT", "RFFT", "IRFFT"]),
    (11, "precision", &["DEFAULT", "HIGH", "HIGHEST"]),
    (12, "rng_algorithm", &["DEFAULT", "THREE_FRY", "PHILOX"]),
    (13, "rng_distribution", &["", "UNIFORM", "NORMAL"]),
    (16, "transpose", &["TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"]),
];

#[rustfmt::skip]
const PLAIN_TYPES: &[(u64, DType)] = &[
    (0, DType::Bool), (2, DType::BF16), (3, DType::F16), (4, DType::F32), (5, DType::F64), (10, DType::I4),
    (11, DType::I8), (12, DType::I16), (13, DType::I32), (14, DType::I64), (16, DType::U8), (17, DType::U16),
    (18, DType::U32), (19, DType::U64),
];

/// The types that the IR has no form for.
#[rustfmt::skip]
const OTHER_TYPES: &[(u64, &str)] = &[
    (6, "f8E4M3FN"), (7, "f8E5M2"), (9, "index"), (15, "ui4"), (22, "!stablehlo.token"), (27, "f8E4M3FNUZ"),
    (28, "f8E5M2FNUZ"), (29, "f8E4M3B11FNUZ"), (31, "i2"), (32, "ui2"), (34, "tf32"), (35, "f8E4M3"), (36, "f8E3M4"),
    (37, "f4E2M1FN"), (38, "f6E2M3FN"), (39, "f6E3M2FN"), (40, "f8E8M0FNU"),
];

#[derive(Clone, Copy)]
enum Encoding {
    Builtin,
    Versioned,
    /// MLIR text, or the codes of another dialect. No op that is lowered depends on such an entry.
    Other,
}

pub struct Entries {
    strings: Vec<Bytes>,
    /// The attributes, and then the types.
    encoded: Vec<(Encoding, Cursor)>,
    first_type: usize,
    /// Each with the number of entries that it stands for. A type is kept as an attribute.
    decoded: Vec<Option<(Attribute, usize)>>,
    depth: usize,
    /// How many entries the one that is being decoded stands for so far.
    parts: usize,
}

impl Entries {
    pub fn new(strings: Vec<Bytes>, dialects: &[SmolStr], mut sizes: Cursor, mut data: Cursor) -> Result<Self> {
        let (first_type, _types, mut encoded) = (sizes.index()?, sizes.index()?, Vec::new());
        while !sizes.is_empty() {
            let dialect = entry(dialects, sizes.index()?)?;
            encoded.extend(sizes.list(|sizes| {
                let (size, has_codes) = sizes.flagged()?;
                let encoding = match dialect.as_str() {
                    "builtin" if has_codes => Builtin,
                    "vhlo" if has_codes => Versioned,
                    _ => Other,
                };
                Ok((encoding, Cursor(data.take(size)?)))
            })?);
        }
        Ok(Self { strings, decoded: vec![None; encoded.len()], encoded, first_type, depth: 0, parts: 0 })
    }

    /// The attribute whose index is next.
    pub fn attribute(&mut self, code: &mut Cursor) -> Result<Attribute> {
        self.attribute_at(code.index()?)
    }

    /// The type whose index is next.
    pub fn ty(&mut self, code: &mut Cursor) -> Result<Type> {
        self.type_at(code.index()?)
    }

    pub fn type_at(&mut self, index: usize) -> Result<Type> {
        let entry = self.attribute_at(self.first_type.saturating_add(index))?;
        entry.as_type().cloned().ok_or(Damaged("a type is not one"))
    }

    pub fn attribute_at(&mut self, index: usize) -> Result<Attribute> {
        if entry(&self.decoded, index)?.is_none() {
            let outer = (self.depth, std::mem::replace(&mut self.parts, 1));
            self.depth += 1;
            let attribute = (self.depth <= MAX_DEPTH).then(|| self.decode(index)).transpose()?;
            self.decoded[index] = attribute.zip(Some(self.parts).filter(|&parts| parts <= MAX_PARTS));
            (self.depth, self.parts) = outer;
        }
        let (attribute, parts) = self.decoded[index].clone().ok_or(Damaged("its attributes nest too deep"))?;
        self.parts = self.parts.saturating_add(parts);
        Ok(attribute)
    }

    /// The location whose index is next. Of one with several parts the first is kept, as in text.
    pub fn location(&mut self, code: &mut Cursor) -> Result<Location> {
        const CALL_SITE: u64 = 10;
        const PLACE: u64 = 11;
        const FUSED: u64 = 12;
        const FUSED_WITH_NOTE: u64 = 13;
        const NAME: u64 = 14;
        const RANGE: u64 = 22;
        let mut index = code.index()?;
        for _ in 0..MAX_DEPTH {
            let (Builtin, mut code) = entry(&self.encoded, index)?.clone() else { break };
            index = match code.varint()? {
                CALL_SITE => code.index()?,
                FUSED | FUSED_WITH_NOTE if code.index()? > 0 => code.index()?,
                NAME => return Ok(Location::named(self.name(&mut code)?)),
                kind @ (PLACE | RANGE) => {
                    let file = self.name(&mut code)?;
                    let numbers =
                        if kind == RANGE { code.list(Cursor::varint)? } else { vec![code.varint()?, code.varint()?] };
                    let [line, column] = [0, 1].map(|at| numbers.get(at).map_or(0, |&number| number as u32));
                    return Ok(Location::Text { file, line, column });
                }
                _ => break,
            };
        }
        Ok(Location::Unknown)
    }

    fn name(&mut self, code: &mut Cursor) -> Result<SmolStr> {
        Ok(match self.attribute(code)? {
            Attribute::Bytes(bytes) => text(&bytes),
            other => other.as_str().ok_or(Damaged("a name is not a string"))?.into(),
        })
    }

    fn decode(&mut self, index: usize) -> Result<Attribute> {
        let (encoding, mut code) = self.encoded[index].clone();
        let code = &mut code;
        if index >= self.first_type {
            let ty = match encoding {
                Builtin => self.builtin_type(code)?,
                Versioned => self.versioned_type(code)?,
                Other => None,
            };
            return Ok(Attribute::Type(ty.unwrap_or_else(|| Type::Opaque("!unknown.type".into())).into()));
        }
        let kind = if let Other = encoding { 0 } else { code.varint()? };
        Ok(match (encoding, kind) {
            (Builtin, 0) | (Versioned, 1) => Attribute::List(code.list(|code| self.attribute(code))?.into()),
            (Builtin, 1) | (Versioned, 6) => {
                let entries = code.list(|code| Ok((self.name(code)?, self.attribute(code)?)))?;
                Attribute::Dict(Attributes::from_iter(entries))
            }
            (Builtin, 2) | (Versioned, 14) => Attribute::string(entry(&self.strings, code.index()?)?.clone()),
            (Builtin, 4) => Attribute::Symbol(self.name(code)?),
            (Builtin, 6) | (Versioned, 17) => Attribute::Type(self.ty(code)?.into()),
            (Builtin, 7) => Attribute::Unit,
            (Builtin | Versioned, 8 | 9) => number(&self.ty(code)?, code)?.unwrap_or_else(unknown),
            (Versioned, 2) => Attribute::Bool(code.varint()? != 0),
            (Versioned, 5) => Attribute::Int(code.varint()? as i64, DType::I32),
            (Versioned, 15) => dense(&self.ty(code)?, code.blob()?)?.map_or_else(unknown, Attribute::Dense),
            (Versioned, _) => match ENUMERATIONS.iter().find(|entry| entry.0 == kind) {
                Some((_, enumeration, members)) => member(enumeration, entry(members, code.index()?)?),
                None => unknown(),
            },
            _ => unknown(),
        })
    }

    /// Only the module's own attributes and the ops that place values on devices have built-in types.
    fn builtin_type(&mut self, code: &mut Cursor) -> Result<Option<Type>> {
        Ok(match code.varint()? {
            0 => match code.index()? {
                width_and_sign if width_and_sign >> 2 == 1 => Some(scalar(DType::Bool)),
                width_and_sign => integer(width_and_sign >> 2, width_and_sign & 3 == 2).map(scalar),
            },
            3 => Some(scalar(DType::BF16)),
            4 => Some(scalar(DType::F16)),
            5 => Some(scalar(DType::F32)),
            6 => Some(scalar(DType::F64)),
            13 => Some(self.tensor(code)?),
            _ => None,
        })
    }

    fn versioned_type(&mut self, code: &mut Cursor) -> Result<Option<Type>> {
        Ok(match code.varint()? {
            1 => self
                .element(code)?
                .plain()
                .map(|part| scalar(if part == DType::F64 { DType::C128 } else { DType::C64 })),
            8 => {
                let (inputs, results) = (code.list(|code| self.ty(code))?, code.list(|code| self.ty(code))?);
                Some(Type::Function(FunctionType { inputs, results }.into()))
            }
            20 => Some(self.tensor(code)?),
            23 => Some(Type::Opaque("!unknown.tuple".into())),
            kind @ (24 | 30) => {
                self.quantized(code, kind == 30)?.map(|quant| Type::Scalar(ElementType::Quantized(quant.into())))
            }
            25 => Some(Type::Unranked(self.element(code)?)),
            33 => Some(Type::None),
            kind => (PLAIN_TYPES.iter().find(|entry| entry.0 == kind).map(|entry| scalar(entry.1)))
                .or(OTHER_TYPES.iter().find(|entry| entry.0 == kind).map(|entry| Type::Opaque(entry.1.into()))),
        })
    }

    fn tensor(&mut self, code: &mut Cursor) -> Result<Type> {
        let size = |size: i64| if size < 0 { Dim::Unknown } else { Dim::Fixed(size) };
        let shape: Shape = code.list(Cursor::signed)?.into_iter().map(size).collect();
        Ok(TensorType::new(self.element(code)?, shape).into())
    }

    fn element(&mut self, code: &mut Cursor) -> Result<ElementType> {
        match self.ty(code)? {
            Type::Scalar(element) => Ok(element),
            Type::Opaque(name) => Ok(ElementType::Opaque(name)),
            _ => Err(Damaged("a tensor holds something else than elements")),
        }
    }

    fn quantized(&mut self, code: &mut Cursor, has_axis: bool) -> Result<Option<QuantType>> {
        let (is_signed, storage, expressed) = (code.varint()? & 1 == 1, self.element(code)?, self.element(code)?);
        let scale = |code: &mut Cursor| code.signed().map(|bits| f64::from_bits(bits as u64));
        let (axis, range, scales, zero_points);
        if has_axis {
            (axis, range) = (Some(code.index()?), (code.signed()?, code.signed()?));
            (scales, zero_points) = (code.list(scale)?, code.list(Cursor::signed)?);
        } else {
            (scales, zero_points) = (vec![scale(code)?], vec![code.signed()?]);
            (axis, range) = (None, (code.signed()?, code.signed()?));
        }
        let storage = storage.plain().filter(|storage| storage.is_integer()).and_then(|storage| match is_signed {
            true => Some(storage),
            false => integer(8 * storage.width(), true).filter(|_| storage != DType::I4),
        });
        let quant =
            |(storage, expressed)| QuantType { storage, range, expressed, axis, blocks: None, scales, zero_points };
        Ok(storage.zip(expressed.plain()).map(quant))
    }
}

/// What stands for an attribute that nothing here reads.
pub fn unknown() -> Attribute {
    Attribute::Opaque("#unknown.attribute".into())
}

fn scalar(dtype: DType) -> Type {
    Type::Scalar(dtype.into())
}

fn integer(bits: usize, is_unsigned: bool) -> Option<DType> {
    let fits = |dtype: &DType| dtype.integer_range().is_some_and(|(least, _)| (least == 0) == is_unsigned);
    PLAIN_TYPES.iter().rev().map(|entry| entry.1).filter(fits).find(|dtype| 8 * dtype.width() == bits)
}

/// The bits of a number are one byte if they fit, and otherwise a varint.
fn number(ty: &Type, code: &mut Cursor) -> Result<Option<Attribute>> {
    let Some(dtype) = ty.element().and_then(ElementType::plain).filter(|dtype| !dtype.is_complex()) else {
        return Ok(None);
    };
    let bits = if dtype.width() == 1 { code.byte()?.into() } else { code.signed()? };
    let value = Tensor::from_bytes(dtype, &[], bits.to_le_bytes()[..dtype.width()].to_vec().into()).ok();
    Ok(value.map(|value| match dtype {
        DType::Bool => Attribute::Bool(bits != 0),
        _ if dtype.is_float() => Attribute::float(value.to_reals()[0], dtype),
        _ => Attribute::Int(value.to_i64s()[0], dtype),
    }))
}

fn dense(ty: &Type, bytes: Bytes) -> Result<Option<Tensor>> {
    let stored = ty.as_tensor().and_then(|ty| ty.element.plain().zip(ty.shape.fixed()));
    let tensor = stored.map(|(dtype, shape)| Tensor::from_mlir_bytes(dtype, &shape, bytes)).transpose();
    tensor.or(Err(Damaged("a constant does not fit its type")))
}
