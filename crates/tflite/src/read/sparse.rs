//! Spells out a sparse constant. It is stored as a tree with a level for each axis, and one for each axis of a block.

use bytes::Bytes;
use tensmith_ir::flatbuffer::Table;
use tensmith_ir::{DType, Tensor};

use super::Result;
use crate::error::damaged;
use crate::schema::{Slot, dimension_metadata as level, index_vector, sparsity_parameters};
use crate::{ReadError, elements};

/// The dense tensor for the elements in `buffer`.
pub fn densify(sparsity: Table, dtype: DType, shape: &[usize], buffer: &Bytes) -> Result<Tensor> {
    let count = shape.iter().try_fold(1i32, |count, &size| count.checked_mul(size as i32)).ok_or_else(misfit)? as usize;
    let positions = positions(sparsity, shape, count)?;
    let stored = elements::decode(dtype, &[positions.len()], buffer).filter(|_| dtype != DType::String);
    let (stored, width) = (stored.ok_or_else(misfit)?, dtype.width());
    let mut dense = vec![0; count * width];
    for (position, element) in positions.into_iter().zip(stored.bytes().chunks(width)) {
        dense[position * width..][..width].copy_from_slice(element);
    }
    Tensor::from_bytes(dtype, shape, dense.into()).map_err(|_| misfit())
}

/// The row-major index of each stored element, all less than `count`.
fn positions(sparsity: Table, shape: &[usize], count: usize) -> Result<Vec<usize>> {
    let levels = sparsity.tables(sparsity_parameters::DIM_METADATA)?;
    let order = sparsity.vector::<u32>(sparsity_parameters::TRAVERSAL_ORDER)?;
    let blocked = sparsity.vector::<u32>(sparsity_parameters::BLOCK_MAP)?;
    if order.len() != levels.len() || count == 0 {
        return Err(misfit());
    }
    let size_of = |level: &Table| level.scalar(level::DENSE_SIZE, 0u32).map(|size| size as usize);
    // An axis that is cut into blocks steps by a whole block, and the block's own axis by one element.
    let mut strides: Vec<usize> = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect();
    for axis in blocked.into_iter().map(|axis| axis as usize) {
        let inner = order.iter().position(|&inner| inner as usize == strides.len()).ok_or_else(misfit)?;
        let stride = *strides.get(axis).ok_or_else(misfit)?;
        strides[axis] = stride.saturating_mul(size_of(&levels[inner])?);
        strides.push(stride);
    }
    let mut nodes = vec![0usize];
    for (level, axis) in levels.iter().zip(order) {
        let (stride, size) = (*strides.get(axis as usize).ok_or_else(misfit)?, size_of(level)?);
        let is_compressed = level.flag(level::FORMAT)?;
        let segments = indices(*level, level::ARRAY_SEGMENTS_TYPE, level::ARRAY_SEGMENTS)?;
        let listed = indices(*level, level::ARRAY_INDICES_TYPE, level::ARRAY_INDICES)?;
        let mut children = Vec::new();
        for (at, node) in nodes.into_iter().enumerate() {
            let child = |index: usize| node.saturating_add(index.saturating_mul(stride));
            if is_compressed {
                let own = segments.get(at..at + 2).and_then(|bounds| listed.get(bounds[0]..bounds[1]));
                children.extend(own.ok_or_else(misfit)?.iter().copied().map(child));
            } else {
                children.extend((0..size.min(count + 1)).map(child));
            }
            if children.len() > count {
                return Err(misfit());
            }
        }
        nodes = children;
    }
    if nodes.iter().all(|&node| node < count) { Ok(nodes) } else { Err(misfit()) }
}

/// A vector that is a member of the schema's `SparseIndexVector`.
fn indices(level: Table, type_slot: Slot, table_slot: Slot) -> Result<Vec<usize>> {
    let vector = level.table(table_slot)?.unwrap_or(level.emptied());
    Ok(match level.scalar(type_slot, 0u8)? {
        1 => vector.vector::<u32>(index_vector::VALUES)?.into_iter().map(|index| index as usize).collect(),
        2 => vector.vector::<u16>(index_vector::VALUES)?.into_iter().map(usize::from).collect(),
        _ => vector.vector::<u8>(index_vector::VALUES)?.into_iter().map(usize::from).collect(),
    })
}

fn misfit() -> ReadError {
    damaged!("a sparse tensor does not fit its shape")
}
