//! How a file numbers element types, and how a buffer holds the elements of each.

use bytes::{Buf, Bytes};
use tensmith_ir::{DType, ElementType, Layout, OpResult, Tensor, op_error};

const RESOURCE: u8 = 13;
const VARIANT: u8 = 14;
const VARIANT_NAME: &str = "!tf_type.variant";

const CODES: [(u8, DType); 17] = [
    (0, DType::F32),
    (1, DType::F16),
    (2, DType::I32),
    (3, DType::U8),
    (4, DType::I64),
    (5, DType::String),
    (6, DType::Bool),
    (7, DType::I16),
    (8, DType::C64),
    (9, DType::I8),
    (10, DType::F64),
    (11, DType::C128),
    (12, DType::U64),
    (15, DType::U32),
    (16, DType::U16),
    (17, DType::I4),
    (18, DType::BF16),
];

/// The schema's `TensorType` for `element`, if it has one.
pub fn code_of(element: &ElementType) -> Option<u8> {
    match element {
        ElementType::Resource(_) => Some(RESOURCE),
        ElementType::Opaque(name) if name == VARIANT_NAME => Some(VARIANT),
        _ => CODES.iter().find(|entry| Some(entry.1) == element.storage()).map(|entry| entry.0),
    }
}

/// The element type, before any quantization, that `code` stands for.
pub fn with_code(code: u8) -> Option<ElementType> {
    match code {
        RESOURCE => Some(ElementType::Resource(None)),
        VARIANT => Some(ElementType::Opaque(VARIANT_NAME.into())),
        _ => CODES.iter().find(|entry| entry.0 == code).map(|entry| entry.1.into()),
    }
}

/// A tensor whose row-major bytes are the buffer for `tensor`. For most types that is `tensor` itself.
///
/// Two `int4` share a byte, the first in its low half. Strings follow their count and the offsets of their bounds.
pub fn encode(tensor: &Tensor) -> OpResult<Tensor> {
    Ok(match tensor.dtype() {
        DType::I4 => Tensor::weights(DType::U8, &[tensor.count().div_ceil(2)], |packed| {
            let levels = tensor.bytes();
            let (pairs, last) = levels.as_chunks();
            packed.iter_mut().zip(pairs).for_each(|(byte, [low, high])| *byte = low & 15 | high << 4);
            packed[pairs.len()..].iter_mut().zip(last).for_each(|(byte, low)| *byte = low & 15);
        }),
        DType::String => {
            let strings = tensor.strings();
            let mut header = vec![strings.len(), 4 * (strings.len() + 2)];
            strings.iter().for_each(|string| header.push(header[header.len() - 1] + string.len()));
            let header: Result<Vec<i32>, _> = header.into_iter().map(i32::try_from).collect();
            let header = header.map_err(|_| op_error!("its strings take more than 2 GB"))?;
            Tensor::vector([bytemuck::cast_slice(&header), &strings.concat()[..]].concat())
        }
        _ => tensor.clone(),
    })
}

/// The tensor in `buffer`, unless that is too short. Only `int4` is copied.
pub fn decode(dtype: DType, shape: &[usize], buffer: &Bytes) -> Option<Tensor> {
    let count = Layout::dense(shape).count();
    let part = |start: usize, end: usize| buffer.get(start..end).map(|_| buffer.slice(start..end));
    match dtype {
        DType::I4 => {
            let (packed, signed) = (buffer.get(..count.div_ceil(2))?, |high: u8| (high as i8 >> 4) as u8);
            Some(Tensor::weights(dtype, shape, |levels| {
                let (pairs, last) = levels.as_chunks_mut();
                last.iter_mut().zip(&packed[pairs.len()..]).for_each(|(low, &byte)| *low = signed(byte << 4));
                pairs.iter_mut().zip(packed).for_each(|(pair, &byte)| *pair = [byte << 4, byte].map(signed));
            }))
        }
        DType::String => {
            let mut header = buffer.clone();
            let mut next = || header.try_get_u32_le().ok().map(|word| word as usize);
            next().filter(|&stored| stored == count)?;
            let bounds: Vec<usize> = (0..=count).map(|_| next()).collect::<Option<_>>()?;
            let strings = bounds.windows(2).map(|bounds| part(bounds[0], bounds[1])).collect::<Option<_>>()?;
            Some(Tensor::from_strings(shape, strings))
        }
        _ => Tensor::from_bytes(dtype, shape, part(0, count.checked_mul(dtype.width())?)?).ok(),
    }
}
