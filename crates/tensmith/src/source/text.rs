//! Files of text, as any editor saves them.

use std::borrow::Cow;
use std::path::Path;

use tensmith_ir::map_file;

use crate::{Error, Result};

/// UTF-8, or the UTF-16 that a byte order mark says it is.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed && !text.contains('\0')).then_some(text)
}

/// What `parse` makes of the text at `path`.
pub(crate) fn read_text<T>(path: &Path, parse: impl FnOnce(&str) -> std::result::Result<T, String>) -> Result<T> {
    let bytes = map_file(path)?;
    let text = decode(&bytes).ok_or_else(|| "it is not UTF-8 text; save it as that".into());
    text.and_then(|text| parse(&text)).map_err(|cause| Error::Format { path: path.into(), cause })
}
