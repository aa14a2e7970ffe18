//! Atomic output of a folder: it is written beside its place, and takes that place only when it is whole.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use crate::output::Scratch;
use crate::places::place_of;
use crate::{Error, Result};

/// The file that lists the others that tensmith wrote. Only a folder that has one is ever replaced.
const LISTING: &str = ".tensmith-files";

/// A folder that is being written. Unless it is committed, it leaves no trace.
pub(crate) struct Draft {
    folder: Scratch,
    /// As the user named it.
    output: PathBuf,
    place: PathBuf,
}

impl Draft {
    /// Refuses at once an `output` that could not be replaced, or that holds the `source`.
    pub fn new(output: &Path, source: &Path) -> Result<Self> {
        let failed = |cause| Error::Write { path: output.into(), cause };
        let place = place_of(output).map_err(failed)?;
        own_files(&place).map_err(failed)?;
        for (path, what) in [(source, "the source"), (Path::new("."), "the current folder")] {
            if fs::canonicalize(path).is_ok_and(|path| path.starts_with(&place)) {
                return Err(failed(io::Error::other(format!("it is replaced as a whole, but holds {what}"))));
            }
        }
        Ok(Self { folder: Scratch::beside(&place).map_err(failed)?, output: output.into(), place })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, file: &str, contents: &[u8]) -> Result<()> {
        let path = self.path().join(file);
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, contents));
        written.map_err(|cause| Error::Write { path: self.output.join(file), cause })
    }

    /// Puts it in its place. What others have added to an earlier one, such as a build's products, is kept.
    pub fn commit(self) -> Result<()> {
        self.replace().map_err(|cause| Error::Write { path: self.output.clone(), cause })
    }

    fn replace(&self) -> io::Result<()> {
        let (old, mut listing) = (own_files(&self.place)?, String::new());
        for entry in WalkDir::new(self.path()).sort_by_file_name() {
            let entry = entry?;
            let file = entry.path().strip_prefix(self.path()).expect("it lies there");
            let is_taken =
                |existing: fs::Metadata| !(old.contains(file) || existing.is_dir() && entry.file_type().is_dir());
            if fs::symlink_metadata(self.place.join(file)).is_ok_and(is_taken) {
                return Err(io::Error::other(format!("tensmith did not write its {}; move that away", file.display())));
            } else if entry.file_type().is_file() {
                listing += &format!("{}\n", file.to_string_lossy().replace('\\', "/"));
            }
        }
        fs::write(self.path().join(LISTING), listing)?;
        let Ok(existing) = fs::metadata(&self.place) else { return fs::rename(self.path(), &self.place) };
        fs::set_permissions(self.path(), existing.permissions())?;
        // The old folder is deleted only once it holds nothing of the user's.
        let aside = self.path().with_extension("old");
        fs::rename(&self.place, &aside)?;
        if let Err(cause) = fs::rename(self.path(), &self.place) {
            return fs::rename(&aside, &self.place).and(Err(cause));
        }
        let kept = carry_over(&aside, &self.place, Path::new(""), &old).and_then(|()| fs::remove_dir_all(&aside));
        kept.map_err(|cause| io::Error::other(format!("{cause}; the rest of the old folder is in {}", aside.display())))
    }
}

/// The files that tensmith wrote in a folder, which must be its own, or empty, or absent.
fn own_files(place: &Path) -> io::Result<BTreeSet<PathBuf>> {
    if let Ok(listing) = fs::read_to_string(place.join(LISTING)) {
        return Ok(listing.lines().chain([LISTING]).map(PathBuf::from).collect());
    } else if place.exists() && !place.is_dir() {
        return Err(io::Error::other("it is a file; name a folder"));
    } else if place.exists() && fs::read_dir(place)?.next().is_some() {
        return Err(io::Error::other("it has files that tensmith did not write; name a new folder, or an empty one"));
    }
    Ok(BTreeSet::new())
}

/// Moves all that is `within` one folder to the other, but for the `own` files.
fn carry_over(from: &Path, to: &Path, within: &Path, own: &BTreeSet<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(from.join(within))? {
        let entry = entry?;
        let path = within.join(entry.file_name());
        if entry.file_type()?.is_dir() && to.join(&path).is_dir() {
            carry_over(from, to, &path, own)?;
        } else if !own.contains(&path) {
            fs::rename(entry.path(), to.join(path))?;
        }
    }
    Ok(())
}
