//! Turns TensorFlow's element types, shapes and tensors into the IR's.

use bytes::Bytes;
use smol_str::format_smolstr;
use tensmith_ir::{DType, Dim, ElementType, Shape, Tensor, TensorType, Type};

use crate::error::{Fault, malformed};
use crate::proto;

/// The most elements that a tensor's shape may claim, which keeps arithmetic on sizes from overflowing.
const MAX_ELEMENTS: usize = 1 << 40;
/// The most bytes that repeating the last of several listed values may fill. A lone value fills none.
const MAX_FILL: usize = 1 << 28;

/// The element type for a `DataType` number. A type like `qint8` has no parameters, so it is the plain integer.
pub fn element_type(dtype: i32) -> ElementType {
    ElementType::Plain(match dtype {
        0 => return ElementType::Unknown,
        1 => DType::F32,
        2 => DType::F64,
        3 | 13 => DType::I32,
        4 | 12 => DType::U8,
        5 | 15 => DType::I16,
        6 | 11 => DType::I8,
        7 => DType::String,
        8 => DType::C64,
        9 => DType::I64,
        10 => DType::Bool,
        14 => DType::BF16,
        16 | 17 => DType::U16,
        18 => DType::C128,
        19 => DType::F16,
        20 => return ElementType::Resource(None),
        21 => return ElementType::Opaque("!tf_type.variant".into()),
        22 => DType::U32,
        23 => DType::U64,
        _ => return ElementType::Opaque(format_smolstr!("!tf_type.dtype<{dtype}>")),
    })
}

/// The shape, unless its rank is unknown.
pub fn shape(shape: &proto::Shape) -> Option<Shape> {
    let dim = |dim: &proto::Dim| if dim.size < 0 { Dim::Unknown } else { Dim::Fixed(dim.size) };
    (!shape.unknown_rank).then(|| shape.dims.iter().map(dim).collect())
}

/// The type of a tensor that a signature describes.
pub fn declared_type(info: &proto::TensorInfo) -> Type {
    match shape(&info.shape) {
        Some(shape) => TensorType::new(element_type(info.dtype), shape).into(),
        None => Type::Unranked(element_type(info.dtype)),
    }
}

/// A tensor that is stored in the graph.
pub fn constant(tensor: &proto::Tensor) -> Result<Tensor, Fault> {
    let heading = Heading::new(tensor.dtype, &tensor.shape)?;
    if !tensor.content.is_empty() {
        return heading.with_bytes(tensor.content.clone());
    }
    let dtype = heading.dtype;
    let narrowed = |dtype, ints: &[i32]| Tensor::vector(ints.iter().copied()).cast(dtype);
    let listed = match dtype {
        DType::Bool => Tensor::from_bools(&[tensor.bools.len()], tensor.bools.iter().copied()),
        DType::I4 | DType::I8 | DType::I16 | DType::I32 | DType::U8 | DType::U16 => narrowed(dtype, &tensor.ints),
        DType::I64 => from_bits(dtype, &tensor.int64s)?,
        DType::U32 => from_bits(dtype, &tensor.uint32s)?,
        DType::U64 => from_bits(dtype, &tensor.uint64s)?,
        DType::F16 | DType::BF16 => from_bits(dtype, &narrowed(DType::U16, &tensor.half_bits).bytes())?,
        DType::F32 => from_bits(dtype, &tensor.floats)?,
        DType::F64 => from_bits(dtype, &tensor.doubles)?,
        DType::C64 => from_bits(dtype, &tensor.complex64_parts)?,
        DType::C128 => from_bits(dtype, &tensor.complex128_parts)?,
        DType::String => Tensor::from_strings(&[tensor.strings.len()], tensor.strings.clone()),
    };
    heading.filled_from(listed)
}

/// A vector of `dtype` with the bits of `values`.
fn from_bits<T: bytemuck::Pod>(dtype: DType, values: &[T]) -> Result<Tensor, Fault> {
    let bytes = Bytes::copy_from_slice(bytemuck::cast_slice(values));
    Heading { dtype, sizes: vec![bytes.len() / dtype.width()] }.with_bytes(bytes)
}

/// The element type and the shape of a stored tensor, once they are known to be sound.
pub struct Heading {
    pub dtype: DType,
    pub sizes: Vec<usize>,
}

impl Heading {
    pub fn new(dtype: i32, stored: &proto::Shape) -> Result<Self, Fault> {
        let element = element_type(dtype);
        let unsupported =
            || Fault::Unsupported(format!("a stored {}", TensorType::new(element.clone(), Shape::scalar())));
        let dtype = element.plain().ok_or_else(unsupported)?;
        let sizes = shape(stored).and_then(|shape| shape.fixed());
        let sizes = sizes.ok_or_else(|| malformed!("a stored tensor has an open shape"))?;
        if sizes.iter().fold(1, |count: usize, &size| count.saturating_mul(size.max(1))) > MAX_ELEMENTS {
            return Err(malformed!("a stored tensor has the shape {sizes:?}"));
        }
        Ok(Self { dtype, sizes })
    }

    pub fn count(&self) -> usize {
        self.sizes.iter().product()
    }

    /// The tensor of these little-endian bytes, which are not copied.
    pub fn with_bytes(&self, bytes: Bytes) -> Result<Tensor, Fault> {
        Tensor::from_bytes(self.dtype, &self.sizes, bytes).map_err(|cause| malformed!("{cause}"))
    }

    /// The tensor that begins with the `listed` values and repeats the last of them. With none it is zeros.
    fn filled_from(&self, listed: Tensor) -> Result<Tensor, Fault> {
        let count = self.count();
        match listed.count() {
            0 => Ok(Tensor::zeros(self.dtype, &self.sizes)),
            1 => Ok(listed.element(0).broadcast(&self.sizes)),
            given if given == count => Ok(listed.reshaped(&self.sizes)),
            given if given > count => Err(malformed!("{given} values do not fit the shape {:?}", self.sizes)),
            _ if count * self.dtype.width() > MAX_FILL => {
                Err(Fault::Unsupported(format!("repeating a value to fill the shape {:?}", self.sizes)))
            }
            given => Ok(listed.take((0..count).map(|index| index.min(given - 1)), 1, &self.sizes)),
        }
    }
}
