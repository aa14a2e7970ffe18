//! Writes constants, some of which take more than a buffer.

use tensmith_ir::{Blocks, DType, ElementType, Module, OpId, OpResult, QuantType, Tensor, Value, ensure};
use tensmith_ops::{DepthwiseConv2D, EmbeddingLookup, FullyConnected, Gather};

use super::sparse::{Access, Sparse};
use super::tensor::Tensors;
use super::{MAX_FLATBUFFER, Writer};

impl Writer<'_> {
    /// Adds the tensor for a value that is `contents`.
    pub(super) fn constant(
        &mut self,
        value: Value,
        contents: &Tensor,
        name: &str,
        tensors: &mut Tensors,
    ) -> OpResult<i32> {
        let ty = self.module.ty(value);
        // The lists of indices are among the tables, which have a limit of their own.
        let has_room = |sparse: &Sparse| ((self.builder.len() + sparse.size()) as u64) < MAX_FLATBUFFER / 2;
        let sparse = self.stores_sparse.then(|| Sparse::of(self.module, value, contents)).flatten().filter(has_room);
        let buffer = self.buffers.index_of(sparse.as_ref().map_or(contents, |sparse| &sparse.values))?;
        let mut index = tensors.add(&mut self.builder, ty, name.into(), buffer)?;
        if let Some(quant @ &QuantType { blocks: Some(blocks), .. }) = ty.element().and_then(ElementType::quantized) {
            let scales = block_scales(quant, blocks, contents.shape())?;
            let scales = self.plain_constant(&scales, format!("{name}/scales"), tensors)?;
            tensors.set_blocks(&mut self.builder, index, blocks.size, scales);
        }
        if let Some(sparse) = sparse {
            self.has_sparse = true;
            tensors.make_sparse(index, sparse.parameters(&mut self.builder));
            if sparse.access == Access::Densified {
                let dense = tensors.add(&mut self.builder, ty, format!("{name}/dense").into(), 0)?;
                tensors.densified.push((std::mem::replace(&mut index, dense), dense));
            }
        }
        tensors.of_value.insert(value, index);
        Ok(index)
    }

    /// Adds a tensor that no value stands for.
    pub(super) fn plain_constant(&mut self, contents: &Tensor, name: String, tensors: &mut Tensors) -> OpResult<i32> {
        tensors.add(&mut self.builder, &contents.ty().into(), name.into(), self.buffers.index_of(contents)?)
    }
}

/// The scales of a matrix's blocks, as LiteRT takes them.
fn block_scales(quant: &QuantType, blocks: Blocks, shape: &[usize]) -> OpResult<Tensor> {
    ensure!(quant.run_length(shape).is_some(), "the blocks of its weights do not fit their shape");
    let is_symmetric = quant.zero_points.iter().all(|&zero_point| zero_point == 0);
    ensure!(quant.storage == DType::I4 && is_symmetric, "LiteRT takes only symmetric int4 weights by blocks");
    ensure!(blocks.size.is_multiple_of(2), "LiteRT takes only blocks of an even size");
    let scales = Tensor::from_reals(DType::F16, &[shape[0], blocks.per_row], quant.scales.iter().copied());
    let is_exact = scales.to_reals() == quant.scales && quant.scales.iter().all(|&scale| scale > 0.0);
    ensure!(is_exact, "the scales of its weights' blocks are not positive float16 numbers");
    Ok(scales)
}

/// Refuses the narrow weights that LiteRT would misread without a word.
pub(super) fn require_readable_weights(module: &Module, op: OpId) -> OpResult<()> {
    let picks_rows = module.is::<EmbeddingLookup>(op) || module.is::<Gather>(op);
    let stores =
        |at: usize, dtype| module.ty(module[op].operands()[at]).element().and_then(ElementType::storage) == Some(dtype);
    let is_misread = module.is::<DepthwiseConv2D>(op) && stores(1, DType::I4) && !stores(0, DType::I8);
    ensure!(!is_misread, "LiteRT's takes int4 weights only with an int8 input");
    for ty in module[op].operands().iter().filter_map(|&operand| module.tensor_type(operand)) {
        let has_blocks = ty.element.quantized().is_some_and(|quant| quant.blocks.is_some());
        let takes_blocks = module.is::<FullyConnected>(op) || module.is::<EmbeddingLookup>(op);
        ensure!(takes_blocks || !has_blocks, "LiteRT's does not take weights that are quantized by blocks");
        if picks_rows && ty.element.storage() == Some(DType::I4) {
            let row = ty.shape.fixed().map(|shape| shape.iter().skip(1).product::<usize>());
            ensure!(row.is_some_and(|row| row.is_multiple_of(2)), "LiteRT misreads int4 rows of an odd length");
        }
    }
    Ok(())
}
