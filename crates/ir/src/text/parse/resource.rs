//! `dense_resource<name>`, whose bytes stand in a section at the end of the text.

use bytes::Bytes;

use super::attribute::opaque;
use super::{Parser, Result};
use crate::{Attribute, Tensor, Type};

/// A blob begins with the alignment that it asks for.
const ALIGNMENT_BYTES: usize = 4;

impl Parser<'_> {
    /// Reads the section ahead of the ops, if there is one, and leaves only what comes before it to be parsed.
    pub fn resource_section(&mut self) -> Result<()> {
        let Some(body) = self.source.trim_ascii_end().strip_suffix("#-}") else { return Ok(()) };
        let Some(start) = body.rfind("{-#") else { return Ok(()) };
        self.revisit(start, |this| this.list("{-#", "#-}", Self::resource_entry))?;
        self.source = &self.source[..start];
        self.offset = self.offset.min(start);
        Ok(())
    }

    /// `key: "0x..."`, `key: { entries }`, or a key with a value of another kind, which no op can refer to.
    fn resource_entry(&mut self) -> Result<()> {
        let key = self.name("the name of a resource")?;
        self.expect(":")?;
        if self.at("{") {
            self.list("{", "}", Self::resource_entry)?;
        } else if self.at("\"0x") {
            let blob = Bytes::from(self.hex_string()?);
            self.resources.insert(key, blob.slice(ALIGNMENT_BYTES.min(blob.len())..));
        } else {
            self.attribute()?;
        }
        Ok(())
    }

    /// One whose bytes are elided, or whose elements the IR has no type for, is kept as text.
    pub fn dense_resource(&mut self) -> Result<(Attribute, Option<Type>)> {
        let start = self.offset;
        let (text, ty) = (self.verbatim()?, self.type_suffix()?);
        let name = text.trim_start_matches("dense_resource").trim_matches(['<', '>', '"', ' ']);
        let stored = ty.as_ref().and_then(Type::as_tensor).and_then(|ty| ty.element.plain().zip(ty.shape.fixed()));
        let Some((bytes, (dtype, shape))) = self.resources.get(name).zip(stored) else { return Ok(opaque(text, ty)) };
        let tensor =
            Tensor::from_mlir_bytes(dtype, &shape, bytes.clone()).map_err(|cause| self.error_at(start, cause.0))?;
        Ok((Attribute::Dense(tensor), ty))
    }
}
