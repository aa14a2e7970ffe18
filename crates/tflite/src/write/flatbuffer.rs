//! Builds a FlatBuffer's tables from slots and values, with no generated code.

use flatbuffers::{
    FlatBufferBuilder, Push, TableFinishedWIPOffset, UnionWIPOffset, WIPOffset, field_index_to_field_offset,
};

use crate::schema::Slot;

/// A table that has been built.
pub type Offset = WIPOffset<TableFinishedWIPOffset>;

/// What a field holds.
#[derive(Clone, Copy)]
pub enum Datum {
    Byte(u8),
    I32(i32),
    I64(i64),
    F32(f32),
    /// A table, a vector or a string.
    Reference(WIPOffset<UnionWIPOffset>),
}

impl Datum {
    /// A position in one of the file's lists.
    pub fn index(index: usize) -> Self {
        Self::I32(index as i32)
    }
}

impl<T> From<WIPOffset<T>> for Datum {
    fn from(offset: WIPOffset<T>) -> Self {
        Self::Reference(offset.as_union_value())
    }
}

/// A FlatBuffer, which grows from its end toward its start.
#[derive(Default)]
pub struct Builder(FlatBufferBuilder<'static>);

impl Builder {
    /// How many bytes it has so far.
    pub fn len(&self) -> usize {
        self.0.unfinished_data().len()
    }

    pub fn string(&mut self, text: &str) -> Datum {
        self.0.create_string(text).into()
    }

    pub fn vector<T: Push + 'static>(&mut self, items: &[T]) -> Datum {
        self.0.create_vector(items).into()
    }

    pub fn tables(&mut self, tables: &[Offset]) -> Datum {
        self.vector(tables)
    }

    pub fn table(&mut self, fields: impl IntoIterator<Item = (Slot, Datum)>) -> Offset {
        self.table_to_patch(fields).0
    }

    /// A table, and how far from the FlatBuffer's end its last field starts.
    pub fn table_to_patch(&mut self, fields: impl IntoIterator<Item = (Slot, Datum)>) -> (Offset, usize) {
        let start = self.0.start_table();
        for (slot, value) in fields {
            let field = field_index_to_field_offset(slot);
            match value {
                Datum::Byte(value) => self.0.push_slot_always(field, value),
                Datum::I32(value) => self.0.push_slot_always(field, value),
                Datum::I64(value) => self.0.push_slot_always(field, value),
                Datum::F32(value) => self.0.push_slot_always(field, value),
                Datum::Reference(value) => self.0.push_slot_always(field, value),
            }
        }
        let last_field = self.len();
        (self.0.end_table(start), last_field)
    }

    pub fn finish(mut self, root: Offset, identifier: &str) -> Vec<u8> {
        self.0.finish(root, Some(identifier));
        self.0.finished_data().to_vec()
    }
}
