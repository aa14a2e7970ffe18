//! Checked reads of a FlatBuffer. No offset in the file is trusted, and no alignment is assumed.

#![allow(missing_docs)]

use std::cell::Cell;

use bytemuck::Pod;

/// The number of a table's field.
pub type Slot = u16;

/// Why a FlatBuffer cannot be read.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It has `size` bytes, but refers to more.
    Truncated { size: usize, needed: usize },
    /// It is not well formed, for this reason.
    Damaged(&'static str),
}

/// Offsets can point to one vector many times over, so a small file could stand for a huge model. A real one is read
/// about once, and a subgraph once for each of its users.
const MAX_EXPANSION: usize = 16;

/// The bytes of a FlatBuffer.
pub struct FlatBuffer<'a> {
    bytes: &'a [u8],
    /// How many more bytes of vectors may be read.
    budget: Cell<usize>,
}

/// A table in a [`FlatBuffer`].
#[derive(Clone, Copy)]
pub struct Table<'a> {
    file: &'a FlatBuffer<'a>,
    position: usize,
    /// The offset of each field from `position`, as two bytes; zero where it is absent.
    field_offsets: &'a [u8],
}

impl<'a> FlatBuffer<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, budget: Cell::new(bytes.len().saturating_mul(MAX_EXPANSION)) }
    }

    pub fn root(&'a self) -> Result<Table<'a>, Fault> {
        self.table_at(self.follow(0)?)
    }

    /// The `size` bytes at `start`.
    pub fn slice(&self, start: usize, size: usize) -> Result<&'a [u8], Fault> {
        let end = start.saturating_add(size);
        self.bytes.get(start..end).ok_or(Fault::Truncated { size: self.bytes.len(), needed: end })
    }

    fn scalar_at<T: Pod>(&self, position: usize) -> Result<T, Fault> {
        self.slice(position, size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    /// Where the offset at `position` points.
    fn follow(&self, position: usize) -> Result<usize, Fault> {
        Ok(position.saturating_add(self.scalar_at::<u32>(position)? as usize))
    }

    fn table_at(&'a self, position: usize) -> Result<Table<'a>, Fault> {
        let vtable = (position as i64 - i64::from(self.scalar_at::<i32>(position)?)).try_into();
        let vtable = vtable.or(Err(Fault::Damaged("a table starts before the file")))?;
        let vtable = self.slice(vtable, self.scalar_at::<u16>(vtable)?.into())?;
        Ok(Table { file: self, position, field_offsets: vtable.get(4..).unwrap_or_default() })
    }

    fn spend(&self, size: usize) -> Result<(), Fault> {
        let left = self.budget.get().checked_sub(size);
        self.budget.set(left.ok_or(Fault::Damaged("its parts refer to each other too often"))?);
        Ok(())
    }
}

impl<'a> Table<'a> {
    /// A table with no fields, which reads as all defaults.
    pub fn emptied(self) -> Self {
        Self { field_offsets: &[], ..self }
    }

    fn field(&self, slot: Slot) -> Option<usize> {
        let offset = u16::from_le_bytes(*self.field_offsets.get(2 * usize::from(slot)..)?.first_chunk()?);
        (offset != 0).then(|| self.position + usize::from(offset))
    }

    pub fn scalar<T: Pod>(&self, slot: Slot, default: T) -> Result<T, Fault> {
        self.field(slot).map_or(Ok(default), |position| self.file.scalar_at(position))
    }

    pub fn flag(&self, slot: Slot) -> Result<bool, Fault> {
        Ok(self.scalar(slot, 0u8)? != 0)
    }

    pub fn table(&self, slot: Slot) -> Result<Option<Self>, Fault> {
        self.field(slot).map(|position| self.file.table_at(self.file.follow(position)?)).transpose()
    }

    /// The position and the bytes of a vector's elements. An absent vector is empty.
    fn elements(&self, slot: Slot, element_size: usize) -> Result<(usize, &'a [u8]), Fault> {
        let Some(position) = self.field(slot) else { return Ok((0, &[])) };
        let vector = self.file.follow(position)?;
        let size = (self.file.scalar_at::<u32>(vector)? as usize).saturating_mul(element_size);
        Ok((vector + 4, self.file.slice(vector + 4, size)?))
    }

    /// A vector of bytes, in place.
    pub fn bytes(&self, slot: Slot) -> Result<&'a [u8], Fault> {
        Ok(self.elements(slot, 1)?.1)
    }

    pub fn vector<T: Pod>(&self, slot: Slot) -> Result<Vec<T>, Fault> {
        let (_, bytes) = self.elements(slot, size_of::<T>())?;
        self.file.spend(bytes.len())?;
        Ok(bytemuck::pod_collect_to_vec(bytes))
    }

    pub fn string(&self, slot: Slot) -> Result<String, Fault> {
        let bytes = self.bytes(slot)?;
        self.file.spend(bytes.len())?;
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn strings(&self, slot: Slot) -> Result<Vec<String>, Fault> {
        let string = |at: usize| {
            let bytes = self.file.slice(at.saturating_add(4), self.file.scalar_at::<u32>(at)? as usize)?;
            self.file.spend(bytes.len()).map(|()| String::from_utf8_lossy(bytes).into_owned())
        };
        self.each(slot, string)
    }

    pub fn tables(&self, slot: Slot) -> Result<Vec<Self>, Fault> {
        self.each(slot, |at| self.file.table_at(at))
    }

    /// What `read` makes of each position that a vector of offsets points to.
    fn each<T>(&self, slot: Slot, read: impl Fn(usize) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
        let (start, offsets) = self.elements(slot, 4)?;
        self.file.spend(offsets.len())?;
        (start..start + offsets.len()).step_by(4).map(|at| read(self.file.follow(at)?)).collect()
    }
}
