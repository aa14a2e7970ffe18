//! Atomic output: a file is written beside its place, and takes that place only when it is whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::{TempDir, TempPath};

use crate::places::file_place;
use crate::{Error, Result};

/// The files and folders that are being written, and have names.
static DRAFTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Deletes all that is being written, for a process that is about to exit at a signal.
pub fn discard_drafts() {
    for draft in DRAFTS.lock().expect("no holder panics").iter() {
        // One that has just taken its place is gone already.
        fs::remove_file(draft).or_else(|_| fs::remove_dir_all(draft)).ok();
    }
}

/// A temporary folder, which goes when it is dropped or at [`discard_drafts`].
#[derive(Debug)]
pub(crate) struct Scratch {
    folder: TempDir,
    _listed: Listed,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        TempDir::with_prefix("tensmith-").map(|folder| Self { _listed: Listed::new(folder.path()), folder })
    }

    /// One that can be renamed to `place`.
    pub fn beside(place: &Path) -> io::Result<Self> {
        let folder =
            TempDir::with_prefix_in(".tensmith-", place.parent().unwrap_or(place)).map_err(|cause| cause.kind())?;
        Ok(Self { _listed: Listed::new(folder.path()), folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Keeps a path among the [`DRAFTS`] while it lives.
#[derive(Debug)]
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
    let place = file_place(path).map_err(failed)?;
    let folder = place.parent().expect("a file is in a folder");
    let mut draft = Draft::new(folder).map_err(|cause| failed(cause.kind().into()))?;
    if let Ok(existing) = fs::metadata(&place) {
        draft.file.set_permissions(existing.permissions()).map_err(failed)?;
    }
    let outcome = fill(&mut draft.file, &draft.path)?;
    draft.persist(folder, &place).map_err(failed)?;
    Ok(outcome)
}

/// A new file. Where the system allows, it has no name until it is whole, so that not even a kill leaves it behind.
struct Draft {
    file: File,
    /// By which this process can open it.
    path: PathBuf,
    name: Option<(TempPath, Listed)>,
}

impl Draft {
    fn new(folder: &Path) -> io::Result<Self> {
        if let Some((file, path)) = unnamed::create(folder) {
            return Ok(Self { file, path, name: None });
        }
        let (file, name) = hidden_name(folder, |path| File::create_new(path))?;
        Ok(Self { file, path: name.0.to_path_buf(), name: Some(name) })
    }

    fn persist(self, folder: &Path, place: &Path) -> io::Result<()> {
        let (name, _listed) = match self.name {
            Some(name) => name,
            None => hidden_name(folder, |name| unnamed::link(&self.path, name))?.1,
        };
        drop(self.file);
        Ok(name.persist(place)?)
    }
}

/// Lets `make` put something at an unused name in a folder.
fn hidden_name<T>(folder: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, (TempPath, Listed))> {
    let (made, name) = tempfile::Builder::new().prefix(".tensmith-").make_in(folder, make)?.into_parts();
    let listed = Listed::new(&name);
    Ok((made, (name, listed)))
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, OFlags};

    pub fn create(folder: &Path) -> Option<(File, PathBuf)> {
        let file = rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, 0o666.into()).ok()?;
        let path = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        path.exists().then(|| (file.into(), path))
    }

    pub fn link(path: &Path, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, path, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::path::{Path, PathBuf};

    pub fn create(_: &Path) -> Option<(File, PathBuf)> {
        None
    }

    pub fn link(_: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Gives an empty file its blocks at once, where the file system can. A full disk then shows before any writing, and
/// ext4 need not flush the file when it replaces another, which would take as long as writing it.
pub(crate) fn reserve(file: &File, size: u64) -> io::Result<()> {
    match fs4::FileExt::allocate(file, size) {
        Err(cause) if cause.kind() == io::ErrorKind::StorageFull => Err(cause),
        _ => Ok(()),
    }
}
