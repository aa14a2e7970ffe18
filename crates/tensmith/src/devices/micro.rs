//! A file for TFLite Micro: the plan of its memory, and its C source.

use std::io::Write;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tensmith_ir::Module;
use tensmith_micro::{Arena, CArray, PLAN_ENTRY};
use tensmith_tflite::{Contents, WriteOptions, lay_out, read_with_contents};

use super::DeviceOptions;
use crate::error::quoted;
use crate::{Error, Result, write_atomically, write_bytes};

/// Adds a plan to what a finished module is to be `written_as`, and gives the arena's size.
pub fn plan(module: &Module, written_as: &mut WriteOptions, options: &DeviceOptions) -> Result<usize> {
    let keys = Vec::from_iter(module.entry_points().map(|(_, signature)| signature.key));
    if keys.len() > 1 {
        return Err(Error::Usage(format!(
            "TFLite Micro runs one signature; choose among {} with `--signature`",
            quoted(keys)
        )));
    }
    let contents = contents(lay_out(module, written_as)?.to_bytes().into(), "the converted model".as_ref())?;
    let plan = Arena::plan(&contents);
    let Arena { bytes, tensor_bytes } = Arena::of(&contents, plan.as_deref());
    if let Some(limit) = options.max_arena.filter(|&limit| bytes > limit) {
        return Err(Error::Usage(format!(
            "the arena takes {bytes} bytes, and `--max-arena` allows {limit}. Tensors take {tensor_bytes} of them: \
             `--quantize int8` with `--io-type int8` shrinks those, and so do a smaller input and narrower layers"
        )));
    }
    written_as.metadata.entries.extend(plan.map(|plan| (PLAN_ENTRY.into(), plan.into())));
    Ok(bytes)
}

/// The size of the arena of a file as it is.
pub fn arena_of(file: Bytes, path: &Path) -> Result<usize> {
    let plan = tensmith_tflite::metadata_entry(&file, PLAN_ENTRY)
        .map_err(|cause| Error::Tflite { path: path.into(), cause })?;
    Ok(Arena::of(&contents(file, path)?, plan.as_deref()).bytes)
}

/// Writes a file as C source at `path`, and its header beside that.
pub fn write_c(file: Bytes, arena_bytes: usize, path: &Path) -> Result<()> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let CArray { source, header } = CArray::new(&name, &file, &contents(file.clone(), path)?, arena_bytes);
    // Neither takes its place until both are whole.
    write_atomically(path, |out, _| {
        out.write_all(source.as_bytes()).map_err(|cause| Error::Write { path: path.into(), cause })?;
        write_bytes(&header_path(path), header.as_bytes())
    })
}

pub fn header_path(source: &Path) -> PathBuf {
    source.with_extension("h")
}

fn contents(file: Bytes, path: &Path) -> Result<Contents> {
    Ok(read_with_contents(file).map_err(|cause| Error::Tflite { path: path.into(), cause })?.1)
}
