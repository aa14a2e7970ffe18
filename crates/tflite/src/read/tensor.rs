//! Reads a tensor's name, type and contents.

use tensmith_ir::flatbuffer::Table;
use tensmith_ir::{
    Blocks, DType, Dim, ElementType, Location, NewOp, QuantType, Shape, Tensor, TensorType, Type, builtin,
};

use super::{Reader, Result, buffer_bytes, item, sparse};
use crate::error::damaged;
use crate::schema::{
    ABSENT, BLOCKWISE, blockwise_quantization as blockwise, quantization_parameters as quantization, tensor,
};
use crate::{ReadError, elements};

pub fn location(tensor: Table) -> Result<Location> {
    let name = tensor.string(tensor::NAME)?;
    Ok(if name.is_empty() { Location::Unknown } else { Location::named(name) })
}

/// The type of a tensor whose rank is known, and whose parameters are all its own.
pub fn declared_type(tensor: Table) -> Result<TensorType> {
    let TensorType { element, shape } = stored_type(tensor)?;
    let element = match (element, tensor.table(tensor::QUANTIZATION)?) {
        (ElementType::Plain(storage), Some(parameters)) => quantized(tensor, storage, &shape, parameters)?,
        (element, _) => element,
    };
    Ok(TensorType::new(element, shape))
}

/// A tensor's type before any quantization.
pub fn stored_type(tensor: Table) -> Result<TensorType> {
    let mut sizes: Vec<i32> = tensor.vector(tensor::SHAPE_SIGNATURE)?;
    if sizes.is_empty() {
        sizes = tensor.vector(tensor::SHAPE)?;
    }
    let shape: Shape =
        sizes.into_iter().map(|size| if size < 0 { Dim::Unknown } else { Dim::Fixed(size.into()) }).collect();
    let code = tensor.scalar(tensor::TYPE, 0u8)?;
    let element = elements::with_code(code).ok_or_else(|| unsupported(&format!("the element type {code}"), tensor))?;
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
        return Err(unsupported("quantization other than by tensor, by channel or by blocks of a constant", tensor));
    }
    let scales: Vec<f64> = parameters.vector::<f32>(quantization::SCALE)?.into_iter().map(f64::from).collect();
    if !storage.is_integer() || matches!(scales[..], [] | [0.0]) {
        return Ok(storage.into());
    }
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
    Ok(ElementType::Quantized(QuantType::new(storage, axis, scales, zero_points).into()))
}

impl Reader<'_> {
    /// The op that gives one of a subgraph's `tensors` which is no operator's output, if the file has its contents.
    pub(super) fn stored(&self, tensor: Table, tensors: &[Table]) -> Result<Option<NewOp>> {
        let ty = self.blockwise_type(tensor, tensors)?.map_or_else(|| declared_type(tensor), Ok)?;
        if tensor.scalar(tensor::EXTERNAL_BUFFER, 0u32)? != 0 {
            return Err(unsupported("a buffer in another file", tensor));
        } else if tensor.flag(tensor::IS_VARIABLE)? {
            return Ok(Some(NewOp::new(&tensmith_ops::STATE_TENSOR).results([ty.into()])));
        }
        Ok(self.contents(tensor, &ty)?.map(|value| builtin::constant(value, ty)))
    }

    /// The type of a matrix that has a scale for each block. The scales are another of the `tensors`.
    fn blockwise_type(&self, tensor: Table, tensors: &[Table]) -> Result<Option<TensorType>> {
        let parameters = tensor.table(tensor::QUANTIZATION)?.unwrap_or(tensor.emptied());
        if parameters.scalar(quantization::DETAILS_TYPE, 0u8)? != BLOCKWISE {
            return Ok(None);
        }
        let (ty, details) =
            (stored_type(tensor)?, parameters.table(quantization::DETAILS)?.unwrap_or(tensor.emptied()));
        let size = details.scalar(blockwise::BLOCK_SIZE, 0u32)? as usize;
        let is_simple = details.scalar(blockwise::ZERO_POINTS, 0i32)? == ABSENT
            && details
                .vector::<i32>(blockwise::BLOCK_SHAPE)?
                .iter()
                .zip([1, size as i32])
                .all(|(own, row)| *own == row);
        let (Some(DType::I4), Some(&[rows, depth]), true) =
            (ty.element.plain(), ty.shape.fixed().as_deref(), is_simple)
        else {
            return Err(unsupported(
                "blockwise quantization, but for symmetric int4 along the rows of a matrix",
                tensor,
            ));
        };
        let scales = *item(tensors, details.scalar(blockwise::SCALES, 0)?, "tensor")?;
        let scales = self.contents(scales, &stored_type(scales)?)?.filter(|scales| scales.dtype().is_float());
        let blocks = Blocks { size, per_row: depth / size.max(1) };
        match scales.map(|scales| QuantType::blockwise(DType::I4, blocks, scales.to_reals())) {
            Some(quant) if quant.run_length(&[rows, depth]).is_some() => {
                Ok(Some(TensorType::new(ElementType::Quantized(quant.into()), ty.shape)))
            }
            _ => Err(damaged!("the scales of the tensor at {} do not fit its shape", location(tensor)?)),
        }
    }

    /// The elements of a tensor of type `ty`, if the file has them.
    fn contents(&self, tensor: Table, ty: &TensorType) -> Result<Option<Tensor>> {
        let (Some(dtype), Some(shape)) = (ty.element.storage(), ty.shape.fixed()) else { return Ok(None) };
        let buffer = *item(&self.buffers, tensor.scalar(tensor::BUFFER, 0)?, "buffer")?;
        let bytes = self.bytes.slice_ref(buffer_bytes(self.file, buffer)?);
        let value = match tensor.table(tensor::SPARSITY)? {
            _ if shape.contains(&0) => Some(Tensor::zeros(dtype, &shape)),
            Some(sparsity) => Some(sparse::densify(sparsity, dtype, &shape, &bytes)?),
            None if bytes.is_empty() => return Ok(None),
            None => elements::decode(dtype, &shape, &bytes),
        };
        match value {
            Some(value) => Ok(Some(value)),
            None => Err(damaged!("the buffer of the tensor at {} does not hold {ty}", location(tensor)?)),
        }
    }
}

fn unsupported(what: &str, tensor: Table) -> ReadError {
    ReadError::Unsupported(format!("{what}, at {},", location(tensor).unwrap_or_default()))
}
