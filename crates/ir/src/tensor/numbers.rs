//! Elements as wide numbers, so that logic over them is written once for each kind: integer, real and complex.
//!
//! Widening is exact. Narrowing rounds to the nearest float, and wraps integers. Strings are no numbers: asking for
//! them here is a bug in the caller.

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use super::{Tensor, owned};
use crate::DType;

/// A Rust type that a tensor can hold.
pub trait Element: bytemuck::Pod + Send {
    /// Its element type.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty: $dtype:ident),+) => {
        $(impl Element for $type { const DTYPE: DType = DType::$dtype; })+
    };
}

elements!(i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64);
elements!(f16: F16, bf16: BF16, f32: F32, f64: F64, Complex32: C64, Complex64: C128);

/// A real without its fraction. Only a huge one takes the conversion to an `i128`, which is a call.
#[inline]
pub fn truncated(real: f64) -> i128 {
    if real.abs() < i64::MAX as f64 { (real as i64).into() } else { real as i128 }
}

impl Tensor {
    /// The elements as integers. Booleans are 0 and 1; floats lose their fraction.
    pub fn to_ints(&self) -> Vec<i128> {
        match self.dtype() {
            DType::Bool => self.widened(|x: u8| (x != 0).into()),
            DType::I4 | DType::I8 => self.widened(|x: i8| x.into()),
            DType::I16 => self.widened(|x: i16| x.into()),
            DType::I32 => self.widened(|x: i32| x.into()),
            DType::I64 => self.widened(|x: i64| x.into()),
            DType::U8 => self.widened(|x: u8| x.into()),
            DType::U16 => self.widened(|x: u16| x.into()),
            DType::U32 => self.widened(|x: u32| x.into()),
            DType::U64 => self.widened(|x: u64| x.into()),
            DType::String => panic!("strings are not numbers"),
            _ => self.to_reals().into_iter().map(truncated).collect(),
        }
    }

    /// The elements as indices or sizes.
    pub fn to_i64s(&self) -> Vec<i64> {
        match self.dtype() {
            DType::I32 => self.widened(|x: i32| x.into()),
            DType::I64 => self.widened(|x: i64| x),
            _ => self.to_ints().into_iter().map(|x| x as i64).collect(),
        }
    }

    /// Whether each element differs from zero.
    pub fn to_bools(&self) -> Vec<bool> {
        match self.dtype() {
            DType::Bool => self.widened(|x: u8| x != 0),
            _ => self.to_complexes().into_iter().map(|x| x != Complex64::ZERO).collect(),
        }
    }

    /// The elements as reals. Complex numbers lose their imaginary part.
    pub fn to_reals(&self) -> Vec<f64> {
        match self.dtype() {
            DType::F16 => self.widened(f16::to_f64),
            DType::BF16 => self.widened(bf16::to_f64),
            DType::F32 => self.widened(|x: f32| x.into()),
            DType::F64 => self.widened(|x: f64| x),
            // Quantized tensors come this way, and an `i128` is slow to convert.
            DType::I4 | DType::I8 => self.widened(|x: i8| x.into()),
            DType::I16 => self.widened(|x: i16| x.into()),
            DType::C64 | DType::C128 => self.to_complexes().into_iter().map(|x| x.re).collect(),
            _ => self.to_ints().into_iter().map(|x| x as f64).collect(),
        }
    }

    /// The elements as reals, of which a complex number is two.
    pub fn to_parts(&self) -> Vec<f64> {
        match self.dtype().is_complex() {
            true => self.to_complexes().iter().flat_map(|z| [z.re, z.im]).collect(),
            false => self.to_reals(),
        }
    }

    /// The elements as complex numbers.
    pub fn to_complexes(&self) -> Vec<Complex64> {
        match self.dtype() {
            DType::C64 => self.widened(|x: Complex32| Complex64::new(x.re.into(), x.im.into())),
            DType::C128 => self.widened(|x: Complex64| x),
            DType::F32 => self.widened(|x: f32| f64::from(x).into()),
            _ => self.to_reals().into_iter().map(Complex64::from).collect(),
        }
    }

    /// A tensor of any numeric type, from row-major integers.
    pub fn from_ints(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = i128>) -> Self {
        Self::narrowed_ints(dtype, shape, values.into_iter().collect())
    }

    /// A tensor of any numeric type, from row-major reals. For an integer type they lose their fraction.
    pub fn from_reals(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        Self::narrowed_reals(dtype, shape, values.into_iter().collect())
    }

    /// A tensor of any numeric type, from row-major complex numbers.
    pub fn from_complexes(dtype: DType, shape: &[usize], values: Vec<Complex64>) -> Self {
        match dtype {
            DType::C64 => Self::narrowed(dtype, shape, values, |x| Complex32::new(x.re as f32, x.im as f32)),
            DType::C128 => Self::from_vec(shape, values),
            DType::Bool => Self::from_bools(shape, values.into_iter().map(|x| x != Complex64::ZERO)),
            _ => Self::from_reals(dtype, shape, values.into_iter().map(|x| x.re)),
        }
    }

    /// A tensor of row-major booleans.
    pub fn from_bools(shape: &[usize], values: impl IntoIterator<Item = bool>) -> Self {
        Self::narrowed(DType::Bool, shape, values, u8::from)
    }

    /// The elements converted to another numeric type.
    pub fn cast(&self, dtype: DType) -> Self {
        match self.dtype() {
            from if from == dtype => self.clone(),
            from if from.is_complex() => Self::from_complexes(dtype, self.shape(), self.to_complexes()),
            from if from.is_float() => Self::narrowed_reals(dtype, self.shape(), self.to_reals()),
            _ => Self::narrowed_ints(dtype, self.shape(), self.to_ints()),
        }
    }

    fn narrowed_ints(dtype: DType, shape: &[usize], values: Vec<i128>) -> Self {
        match dtype {
            DType::Bool => Self::from_bools(shape, values.into_iter().map(|x| x != 0)),
            DType::I4 => Self::narrowed(dtype, shape, values, |x| (x as i8) << 4 >> 4),
            DType::I8 | DType::U8 => Self::narrowed(dtype, shape, values, |x| x as u8),
            DType::I16 | DType::U16 => Self::narrowed(dtype, shape, values, |x| x as u16),
            DType::I32 | DType::U32 => Self::narrowed(dtype, shape, values, |x| x as u32),
            DType::I64 | DType::U64 => Self::narrowed(dtype, shape, values, |x| x as u64),
            DType::String => panic!("strings are not numbers"),
            _ => Self::from_reals(dtype, shape, values.into_iter().map(|x| x as f64)),
        }
    }

    fn narrowed_reals(dtype: DType, shape: &[usize], values: Vec<f64>) -> Self {
        match dtype {
            DType::Bool => Self::from_bools(shape, values.into_iter().map(|x| x != 0.0)),
            DType::F16 => Self::narrowed(dtype, shape, values, f16::from_f64),
            DType::BF16 => Self::narrowed(dtype, shape, values, bf16::from_f64),
            DType::F32 => Self::narrowed(dtype, shape, values, |x| x as f32),
            DType::F64 => Self::from_vec(shape, values),
            DType::C64 | DType::C128 => {
                Self::from_complexes(dtype, shape, values.into_iter().map(Into::into).collect())
            }
            _ => Self::from_ints(dtype, shape, values.into_iter().map(truncated)),
        }
    }

    fn widened<T: Element, Wide>(&self, widen: impl Fn(T) -> Wide) -> Vec<Wide> {
        self.elements().iter().map(|&x| widen(x)).collect()
    }

    fn narrowed<Wide, T: Element>(
        dtype: DType,
        shape: &[usize],
        values: impl IntoIterator<Item = Wide>,
        narrow: impl Fn(Wide) -> T,
    ) -> Self {
        Self::dense(dtype, shape, owned(values.into_iter().map(narrow).collect()), None)
    }
}
