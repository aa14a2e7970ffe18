//! Atomic output: a file is written beside its place, and takes that place only when it is whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::{Error, Result};

/// The files that are being written.
static DRAFTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Deletes the files that are being written, for a process that is about to exit at a signal.
pub fn discard_drafts() {
    for draft in DRAFTS.lock().expect("no holder panics").iter() {
        // One that has just taken its place is gone already.
        fs::remove_file(draft).ok();
    }
}

/// Keeps a path among the [`DRAFTS`] while it lives.
struct Listed(PathBuf);

impl Listed {
    fn new(draft: &Path) -> Self {
        DRAFTS.lock().expect("no holder panics").push(draft.into());
        Self(draft.into())
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        DRAFTS.lock().expect("no holder panics").retain(|draft| *draft != self.0);
    }
}

/// Writes a file whole, or not at all.
pub fn write_bytes(path: &Path, contents: &[u8]) -> Result<()> {
    write_atomically(path, |file, _| {
        file.write_all(contents).map_err(|cause| Error::Write { path: path.into(), cause })
    })
}

/// Lets `fill` write and check a new file, which it is given with its path. If all goes well, the file becomes `path`;
/// if not, whatever was at `path` stays as it was.
pub fn write_atomically<T>(path: &Path, fill: impl FnOnce(&mut File, &Path) -> Result<T>) -> Result<T> {
    let failed = |cause| Error::Write { path: path.into(), cause };
    // A link keeps pointing at the file.
    let place = fs::canonicalize(path).or_else(|_| fs::read_link(path).map(|target| path.with_file_name(target)));
    let place = place.unwrap_or_else(|_| path.into());
    let existing = fs::metadata(&place).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return Err(failed(io::Error::other("it is a folder or a device; name a file")));
    }
    let folder = place.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        return Err(failed(io::Error::other(format!("there is no folder {}", folder.display()))));
    }
    let draft = tempfile::Builder::new().prefix(".tensmith-").make_in(folder, |path| File::create_new(path));
    let (mut file, draft) = draft.map_err(|cause| failed(cause.kind().into()))?.into_parts();
    let _listed = Listed::new(&draft);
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

/// Refuses an output that would replace a file of the model at `source`.
pub(crate) fn spare_source(source: &Path, output: &Path) -> Result<()> {
    let (Ok(source), Ok(place)) = (fs::canonicalize(source), fs::canonicalize(output)) else { return Ok(()) };
    let folder = source.parent().filter(|_| source.ends_with("saved_model.pb")).unwrap_or(&source);
    let own_files = ["saved_model.pb", "fingerprint.pb", "keras_metadata.pb", "variables", "assets"];
    if place == source || own_files.iter().any(|name| place.starts_with(folder.join(name))) {
        return Err(Error::Usage(format!("{} is part of the source; name another file to write", output.display())));
    }
    Ok(())
}
