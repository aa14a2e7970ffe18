//! Atomic output: a file is written beside its place, and takes that place only when it is whole.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::{Error, Result};

/// Lets `fill` write and check a new file, which it is given with its path. If all goes well, the file becomes `path`;
/// if not, whatever was at `path` stays as it was.
pub fn write_atomically<T>(path: &Path, fill: impl FnOnce(&mut File, &Path) -> Result<T>) -> Result<T> {
    let failed = |cause| Error::Write { path: path.into(), cause };
    // A link keeps pointing at the file.
    let place = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let existing = fs::metadata(&place).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return Err(failed(io::Error::other("it is a folder or a device; name a file")));
    }
    let folder = place.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new().prefix(".tensmith-").make_in(folder, |path| File::create_new(path));
    let (mut file, draft) = draft.map_err(|cause| failed(cause.kind().into()))?.into_parts();
    if let Some(existing) = existing {
        file.set_permissions(existing.permissions()).map_err(failed)?;
    }
    let outcome = fill(&mut file, &draft)?;
    drop(file);
    draft.persist(&place).map_err(|refusal| failed(refusal.error))?;
    Ok(outcome)
}

/// Gives an empty file its blocks at once, where the file system can. A full disk then shows before any writing, and
/// ext4 need not flush the file when it replaces another, which would take as long as writing it.
pub(crate) fn reserve(file: &File, size: u64) -> io::Result<()> {
    match fs4::FileExt::allocate(file, size) {
        Err(cause) if cause.kind() == io::ErrorKind::StorageFull => Err(cause),
        _ => Ok(()),
    }
}
