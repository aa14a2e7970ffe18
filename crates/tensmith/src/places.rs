//! Where outputs go, and whether they all can, which is asked before any work is done.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{Error, Result};

/// Refuses to write a file that is `read`, that is written twice, or that is not in a folder or is one itself.
pub fn check_outputs(written: &[impl AsRef<Path>], read: &[PathBuf]) -> Result<()> {
    let (read, mut places) = (Vec::from_iter(read.iter().flat_map(fs::canonicalize)), Vec::new());
    for path in written.iter().map(AsRef::as_ref) {
        let place = file_place(path).map_err(|cause| Error::Write { path: path.into(), cause })?;
        let fault = if read.contains(&place) {
            "is an input"
        } else if places.contains(&place) {
            "is named for two outputs"
        } else {
            places.push(place);
            continue;
        };
        return Err(Error::Usage(format!("{} {fault}; name another file to write", path.display())));
    }
    Ok(())
}

/// The [place](place_of) of a file that is to be written.
pub(crate) fn file_place(path: &Path) -> io::Result<PathBuf> {
    let place = place_of(path)?;
    if path.to_string_lossy().ends_with(std::path::is_separator) || (place.exists() && !place.is_file()) {
        return Err(io::Error::other("it is a folder or a device; name a file"));
    }
    Ok(place)
}

/// What writing to `path` replaces, spelled the same whichever way that is. A link keeps pointing at it.
pub(crate) fn place_of(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|_| {
        let path = fs::read_link(path).map_or(path.into(), |target| path.with_file_name(target));
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        match folder.canonicalize() {
            Ok(folder) if folder.is_dir() => Ok(folder.join(path.file_name().unwrap_or_default())),
            _ => Err(io::Error::other(format!("there is no folder {}", folder.display()))),
        }
    })
}
