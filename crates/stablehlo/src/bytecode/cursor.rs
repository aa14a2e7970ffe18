//! The numbers and runs of bytes that bytecode is made of.

use bytes::{Buf, Bytes};

use super::Result;
use crate::ReadError::Damaged;

/// What is left of a part of the file.
#[derive(Clone, Default)]
pub struct Cursor(pub Bytes);

impl Cursor {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.0.try_get_u8().or(Err(Damaged("it ends early")))
    }

    pub fn take(&mut self, len: usize) -> Result<Bytes> {
        if len > self.0.len() { Err(Damaged("it ends early")) } else { Ok(self.0.split_to(len)) }
    }

    /// The trailing zeros of the first byte count the bytes that follow.
    pub fn varint(&mut self) -> Result<u64> {
        let first = self.byte()?;
        let more = first.trailing_zeros();
        let rest = self.0.try_get_uint_le(more as usize).or(Err(Damaged("it ends early")))?;
        Ok(if more == 8 { rest } else { (rest << 8 | u64::from(first)) >> (more + 1) })
    }

    pub fn signed(&mut self) -> Result<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    pub fn index(&mut self) -> Result<usize> {
        self.varint()?.try_into().or(Err(Damaged("a number is too large")))
    }

    /// A number with a flag in its lowest bit.
    pub fn flagged(&mut self) -> Result<(usize, bool)> {
        self.index().map(|both| (both >> 1, both & 1 == 1))
    }

    /// Bytes behind their number.
    pub fn blob(&mut self) -> Result<Bytes> {
        self.index().and_then(|len| self.take(len))
    }

    /// Items behind their number. Each must consume a byte, which bounds them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.index()?).map(|_| item(self)).collect()
    }

    /// A section's number and its content. Padding aligns the content, if the number has its top bit set.
    pub fn section(&mut self, file: &[u8]) -> Result<(u8, Self)> {
        let (id, len) = (self.byte()?, self.index()?);
        if id & 0x80 != 0 {
            let (alignment, offset) = (self.index()?, self.0.as_ptr().addr().wrapping_sub(file.as_ptr().addr()));
            self.take(
                offset.checked_next_multiple_of(alignment).ok_or(Damaged("an alignment is not valid"))? - offset,
            )?;
        }
        Ok((id & 0x7f, Self(self.take(len)?)))
    }
}

/// The entry of a table that the file refers to.
pub fn entry<T>(table: &[T], index: usize) -> Result<&T> {
    table.get(index).ok_or(Damaged("it refers to something that it does not have"))
}
