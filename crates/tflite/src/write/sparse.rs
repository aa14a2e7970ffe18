//! Stores pruned weights without their zeros, in the forms that LiteRT's kernels read rightly.
//!
//! The last axis is cut into blocks, and each row lists those of its blocks that are not all zero.

use tensmith_ir::{DType, ElementType, Module, Tensor, Use, Value};
use tensmith_ops::{Conv2D, DepthwiseConv2D, Dequantize, FullyConnected, TransposeConv};

use super::flatbuffer::{Builder, Datum, Offset};
use crate::schema::{Slot, dimension_metadata as level, index_vector, sparsity_parameters};

/// About what the tables of a sparse tensor take, with those of a `DENSIFY`.
const OVERHEAD: usize = 400;
/// The hybrid kernel keeps the number and the places of a row's blocks in single bytes.
const MAX_HYBRID_DEPTH: usize = 255 * 16;

/// How the operators that use a sparse tensor get at it.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// They read it as it is, if its blocks have one of these sizes.
    Direct(&'static [usize]),
    /// A `DENSIFY` spells it out, once.
    Densified,
}

/// A tensor without its zeros.
pub struct Sparse {
    pub access: Access,
    /// The elements of the blocks that are kept.
    pub values: Tensor,
    shape: Vec<usize>,
    block: usize,
    /// Where each row starts among `indices`, and where the last ends.
    segments: Vec<u32>,
    /// The place of each block that is kept in its row.
    indices: Vec<u32>,
}

impl Sparse {
    /// The smallest form of a constant that all of its users can read, if that is smaller than the dense one.
    pub fn of(module: &Module, value: Value, contents: &Tensor) -> Option<Self> {
        let element = module.ty(value).element()?;
        let is_centered = element.quantized().is_none_or(|quant| quant.zero_points.iter().all(|&point| point == 0));
        let mut accesses = module.uses(value).iter().map(|&at| access(module, at, contents));
        let access = accesses.next()?.filter(|&first| is_centered && accesses.all(|other| other == Some(first)))?;
        let blocks = match access {
            Access::Direct(blocks) => blocks,
            Access::Densified => &[1, 4, 16],
        };
        let (bytes, &depth) = (contents.bytes(), contents.shape().last().filter(|_| contents.count() > 0)?);
        let fitting = blocks.iter().filter(|&&block| depth.is_multiple_of(block));
        let smallest = fitting.map(|&block| Self::cut(access, contents, &bytes, block)).min_by_key(Self::size)?;
        // LiteRT takes a tensor with an empty buffer for one that is computed.
        (smallest.values.count() > 0 && smallest.size() < contents.byte_len()).then_some(smallest)
    }

    fn cut(access: Access, contents: &Tensor, bytes: &[u8], block: usize) -> Self {
        let (dtype, shape) = (contents.dtype(), contents.shape().to_vec());
        let (mut kept, mut segments, mut indices) = (Vec::new(), vec![0], Vec::new());
        for row in bytes.chunks(shape[shape.len() - 1] * dtype.width()) {
            for (block, index) in row.chunks(block * dtype.width()).zip(0..).filter(|(block, _)| !is_zero(block, dtype))
            {
                kept.extend_from_slice(block);
                indices.push(index);
            }
            segments.push(indices.len() as u32);
        }
        let values = Tensor::from_bytes(dtype, &[indices.len() * block], kept.into()).expect("they are whole blocks");
        Self { access, values, shape, block, segments, indices }
    }

    /// The bytes that it takes in the file.
    pub fn size(&self) -> usize {
        let lists = [&self.segments, &self.indices].map(|list| list.len() * index_width(list));
        self.values.byte_len() + lists[0] + lists[1] + OVERHEAD
    }

    /// Builds its `SparsityParameters`.
    pub fn parameters(&self, builder: &mut Builder) -> Offset {
        let dense = |builder: &mut Builder, size| builder.table([(level::DENSE_SIZE, Datum::index(size))]);
        let last = self.shape.len() - 1;
        let mut levels: Vec<_> = self.shape[..last].iter().map(|&size| dense(builder, size)).collect();
        let segments = index_list(builder, &self.segments, level::ARRAY_SEGMENTS_TYPE, level::ARRAY_SEGMENTS);
        let indices = index_list(builder, &self.indices, level::ARRAY_INDICES_TYPE, level::ARRAY_INDICES);
        levels.push(builder.table(segments.into_iter().chain(indices).chain([(level::FORMAT, Datum::Byte(1))])));
        let mut fields = Vec::new();
        if self.block > 1 {
            levels.push(dense(builder, self.block));
            fields.push((sparsity_parameters::BLOCK_MAP, builder.vector(&[last as i32])));
        }
        fields.push((sparsity_parameters::TRAVERSAL_ORDER, builder.vector(&Vec::from_iter(0..levels.len() as i32))));
        fields.push((sparsity_parameters::DIM_METADATA, builder.tables(&levels)));
        builder.table(fields)
    }
}

/// How one use can read `weights` if they are sparse. The other forms fail to load under XNNPACK, or are misread.
fn access(module: &Module, Use { op, operand }: Use, weights: &Tensor) -> Option<Access> {
    let input = module.ty(module[op].operands()[0]).element().and_then(ElementType::storage)?;
    let is_product = module.is::<FullyConnected>(op) && operand == 1;
    let is_filter = (module.is::<Conv2D>(op) || module.is::<DepthwiseConv2D>(op)) && operand == 1;
    match (input, weights.dtype()) {
        (DType::F32, DType::F32) if is_product => Some(Access::Direct(&[1, 4])),
        (DType::F32, DType::I8) if is_product && weights.shape()[1] <= MAX_HYBRID_DEPTH => Some(Access::Direct(&[16])),
        (DType::I8, DType::I8) if is_product => Some(Access::Direct(&[16])),
        (DType::I16, DType::I8) if is_product => Some(Access::Densified),
        (DType::F32, DType::F32) | (DType::I8 | DType::I16, DType::I8) if is_filter => Some(Access::Densified),
        (_, DType::F32) if module.is::<TransposeConv>(op) && operand == 1 => Some(Access::Densified),
        (_, DType::F16 | DType::I8) if module.is::<Dequantize>(op) => {
            module.uses(module[op].results()[0]).iter().all(|&at| is_delegated(module, at)).then_some(Access::Densified)
        }
        _ => None,
    }
}

/// Whether XNNPACK is sure to take an op that uses dequantized weights so. It drops their `DENSIFY` in any case, and
/// one of LiteRT's own kernels would then read garbage.
fn is_delegated(module: &Module, Use { op, operand }: Use) -> bool {
    let is_stored = |&value: &Value| {
        let narrow = module.producer(value).and_then(|op| module.view::<Dequantize>(op)).map(|op| op.input);
        module.constant(narrow.unwrap_or(value)).is_some()
    };
    let is_product = module.is::<FullyConnected>(op) || module.is::<Conv2D>(op) || module.is::<DepthwiseConv2D>(op);
    is_product && operand == 1 && module[op].operands()[1..].iter().all(is_stored)
}

/// Whether all elements are zero. Masking and scaling leave many a float at -0, which counts.
fn is_zero(block: &[u8], dtype: DType) -> bool {
    let magnitude = if dtype.is_float() { 0x7f } else { 0xff };
    block.chunks(dtype.width()).all(
        |element| matches!(element, [low @ .., high] if high & magnitude == 0 && low.iter().all(|&byte| byte == 0)),
    )
}

fn index_width(list: &[u32]) -> usize {
    match list.iter().max() {
        None | Some(..=0xff) => 1,
        Some(..=0xffff) => 2,
        _ => 4,
    }
}

/// The fields for the narrowest member of the schema's `SparseIndexVector` that holds `list`.
fn index_list(builder: &mut Builder, list: &[u32], type_slot: Slot, table_slot: Slot) -> [(Slot, Datum); 2] {
    let (member, values) = match index_width(list) {
        1 => (3, builder.vector(&list.iter().map(|&index| index as u8).collect::<Vec<_>>())),
        2 => (2, builder.vector(&list.iter().map(|&index| index as u16).collect::<Vec<_>>())),
        _ => (1, builder.vector(list)),
    };
    [(table_slot, builder.table([(index_vector::VALUES, values)]).into()), (type_slot, Datum::Byte(member))]
}
