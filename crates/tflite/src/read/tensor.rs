//! Reads a tensor's name, type and contents.

use tensmith_ir::{DType, Dim, ElementType, Location, NewOp, QuantType, Shape, Tensor, TensorType, Type, builtin};

use super::flatbuffer::Table;
use super::{Reader, Result, item, sparse};
use crate::error::damaged;
use crate::schema::{buffer, quantization_parameters as quantization, tensor};
use crate::{ReadError, elements};

pub fn location(tensor: Table) -> Result<Location> {
    let name = tensor.string(tensor::NAME)?;
    Ok(if name.is_empty() { Location::Unknown } else { Location::named(name) })
}

/// The type of a tensor whose rank is known.
pub fn declared_type(tensor: Table) -> Result<TensorType> {
    let mut sizes: Vec<i32> = tensor.vector(tensor::SHAPE_SIGNATURE)?;
    if sizes.is_empty() {
        sizes = tensor.vector(tensor::SHAPE)?;
    }
    let shape: Shape =
        sizes.into_iter().map(|size| if size < 0 { Dim::Unknown } else { Dim::Fixed(size.into()) }).collect();
    let code = tensor.scalar(tensor::TYPE, 0u8)?;
    let element = match (elements::with_code(code), tensor.table(tensor::QUANTIZATION)?) {
        (None, _) => return Err(unsupported(&format!("the element type {code}"), tensor)),
        (Some(ElementType::Plain(storage)), Some(parameters)) => quantized(tensor, storage, &shape, parameters)?,
        (Some(element), _) => element,
    };
    Ok(TensorType::new(element, shape))
}

/// The type of an operator's output. Without `has_rank`, which older files lack, an empty shape says nothing.
pub fn result_type(tensor: Table) -> Result<Type> {
    let ty = declared_type(tensor)?;
    Ok(if ty.shape.rank() > 0 || tensor.flag(tensor::HAS_RANK)? { ty.into() } else { Type::Unranked(ty.element) })
}

/// Integers that have a scale are quantized. All else is plain.
fn quantized(tensor: Table, storage: DType, shape: &Shape, parameters: Table) -> Result<ElementType> {
    if parameters.flag(quantization::DETAILS_TYPE)? {
        return Err(unsupported("custom or blockwise quantization", tensor));
    }
    let scales: Vec<f64> = parameters.vector::<f32>(quantization::SCALE)?.into_iter().map(f64::from).collect();
    let Some((least, greatest)) = storage.integer_range().filter(|_| !matches!(scales[..], [] | [0.0])) else {
        return Ok(storage.into());
    };
    let mut zero_points: Vec<i64> = parameters.vector(quantization::ZERO_POINT)?;
    if zero_points.len() < 2 {
        zero_points.resize(scales.len(), zero_points.first().copied().unwrap_or(0));
    }
    // Older files give a bias the axis of its filter.
    let axis = if shape.rank() == 1 { 0 } else { parameters.scalar(quantization::QUANTIZED_DIMENSION, 0u32)? as usize };
    let axis = (scales.len() > 1).then_some(axis);
    if zero_points.len() != scales.len() || axis.is_some_and(|axis| shape.get(axis) != Some(&scales.len().into())) {
        return Err(damaged!("the scales of the tensor at {} do not fit its shape", location(tensor)?));
    }
    let range = (least as i64, greatest as i64);
    Ok(ElementType::Quantized(QuantType { storage, range, expressed: DType::F32, axis, scales, zero_points }.into()))
}

impl Reader<'_> {
    /// The op that gives a tensor which is no operator's output, if the file has its contents.
    pub(super) fn stored(&self, tensor: Table) -> Result<Option<NewOp>> {
        let ty = declared_type(tensor)?;
        if tensor.scalar(tensor::EXTERNAL_BUFFER, 0u32)? != 0 {
            return Err(unsupported("a buffer in another file", tensor));
        } else if tensor.flag(tensor::IS_VARIABLE)? {
            return Ok(Some(NewOp::new(&tensmith_ops::STATE_TENSOR).results([ty.into()])));
        }
        let (Some(dtype), Some(shape)) = (ty.element.storage(), ty.shape.fixed()) else { return Ok(None) };
        let bytes = self.bytes.slice_ref(self.buffer(tensor.scalar(tensor::BUFFER, 0)?)?);
        let value = match tensor.table(tensor::SPARSITY)? {
            _ if shape.contains(&0) => Some(Tensor::zeros(dtype, &shape)),
            Some(sparsity) => Some(sparse::densify(sparsity, dtype, &shape, &bytes)?),
            None if bytes.is_empty() => return Ok(None),
            None => elements::decode(dtype, &shape, &bytes),
        };
        match value {
            Some(value) => Ok(Some(builtin::constant(value, ty))),
            None => Err(damaged!("the buffer of the tensor at {} does not hold {ty}", location(tensor)?)),
        }
    }

    /// The bytes of a buffer, which lie inside the FlatBuffer or after it.
    fn buffer(&self, index: i32) -> Result<&[u8]> {
        let table = item(&self.buffers, index, "buffer")?;
        match table.scalar(buffer::OFFSET, 0u64)? {
            0 | 1 => table.bytes(buffer::DATA),
            offset => self.file.slice(offset as usize, table.scalar(buffer::SIZE, 0u64)? as usize),
        }
    }
}

fn unsupported(what: &str, tensor: Table) -> ReadError {
    ReadError::Unsupported(format!("{what}, at {},", location(tensor).unwrap_or_default()))
}
