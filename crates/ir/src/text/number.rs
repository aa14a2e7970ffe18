//! One number, between its literal and its bits.

use std::fmt;

use half::{bf16, f16};

use crate::DType;

/// A boolean, an integer or a real of some type, in the low bits of a word. An `i4` takes a byte, as in a tensor.
#[derive(Clone, Copy)]
pub struct Number {
    pub dtype: DType,
    pub bits: u64,
}

impl Number {
    /// The value of `literal` as a `dtype`, if it fits.
    ///
    /// As in MLIR, a hexadecimal float gives the bits, and a signed type also takes the unsigned spelling of its bits.
    pub fn parse(literal: &str, dtype: DType) -> Option<Self> {
        let bits = match (dtype, literal) {
            (DType::Bool, "false" | "0") => 0,
            (DType::Bool, "true" | "1" | "-1") => 1,
            _ if dtype.is_float() && !literal.starts_with("0x") => return Self::parse_decimal(literal, dtype),
            _ if dtype.is_float() => u64::try_from(integer(literal)?).ok().filter(|bits| bits & !mask(dtype) == 0)?,
            _ => {
                let (least, greatest) = dtype.integer_range()?;
                let value = integer(literal).filter(|value| (least..=greatest - least).contains(value))?;
                (if value > greatest { value + 2 * least } else { value }) as u64 & mask(dtype)
            }
        };
        Some(Self { dtype, bits })
    }

    fn parse_decimal(literal: &str, dtype: DType) -> Option<Self> {
        // Going through `f64` would round twice.
        let real = if dtype == DType::F32 { literal.parse::<f32>().ok()?.into() } else { literal.parse().ok()? };
        Some(Self::from_real(real, dtype)).filter(|number| number.to_real().is_finite())
    }

    /// The number that little-endian `bytes` hold.
    pub fn from_bytes(bytes: &[u8], dtype: DType) -> Self {
        Self { dtype, bits: bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)) }
    }

    /// The nearest float of type `dtype`.
    pub fn from_real(real: f64, dtype: DType) -> Self {
        let bits = match dtype {
            DType::F16 => f16::from_f64(real).to_bits().into(),
            DType::BF16 => bf16::from_f64(real).to_bits().into(),
            DType::F32 => (real as f32).to_bits().into(),
            _ => real.to_bits(),
        };
        Self { dtype, bits }
    }

    /// The value of a float.
    pub fn to_real(self) -> f64 {
        match self.dtype {
            DType::F16 => f16::from_bits(self.bits as u16).to_f64(),
            DType::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            DType::F32 => f32::from_bits(self.bits as u32).into(),
            _ => f64::from_bits(self.bits),
        }
    }

    /// A finite float as in `1.250000e-01`, if that loses nothing.
    fn in_six_digits(self) -> Option<String> {
        let rounded = format!("{:.5e}", self.to_real());
        let (digits, exponent) = rounded.split_once('e')?;
        let literal = format!("{digits}0e{:+03}", exponent.parse::<i32>().ok()?);
        Self::parse(&literal, self.dtype).is_some_and(|read| read.bits == self.bits).then_some(literal)
    }

    /// The value of an integer.
    pub fn to_int(self) -> i128 {
        let unused = 64 - 8 * self.dtype.width();
        let is_signed = self.dtype.integer_range().is_some_and(|(least, _)| least < 0);
        if is_signed { ((self.bits << unused) as i64 >> unused).into() } else { self.bits.into() }
    }
}

/// A literal that gives these bits back: for a float, six digits as MLIR writes them, or else the shortest.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let decimal = match self.dtype {
            DType::Bool => return write!(f, "{}", self.bits != 0),
            dtype if !dtype.is_float() => return write!(f, "{}", self.to_int()),
            dtype if !self.to_real().is_finite() => return write!(f, "0x{:01$X}", self.bits, 2 * dtype.width()),
            DType::F64 => format!("{:?}", self.to_real()),
            _ => format!("{:?}", self.to_real() as f32),
        };
        if let Some(rounded) = self.in_six_digits() {
            return f.write_str(&rounded);
        }
        // MLIR's floats always have a point.
        f.write_str(&if decimal.contains('.') { decimal } else { decimal.replace('e', ".0e") })
    }
}

/// The type of the real and the imaginary part of a complex type.
pub fn part_type(complex: DType) -> DType {
    if complex == DType::C64 { DType::F32 } else { DType::F64 }
}

fn integer(literal: &str) -> Option<i128> {
    let (sign, digits) = literal.strip_prefix('-').map_or((1, literal), |digits| (-1, digits));
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits, 10), |digits| (digits, 16));
    Some(sign * i128::from(u64::from_str_radix(digits, radix).ok()?))
}

fn mask(dtype: DType) -> u64 {
    u64::MAX >> (64 - 8 * dtype.width())
}
