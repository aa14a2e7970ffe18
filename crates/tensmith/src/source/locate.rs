//! Where a model is, and how it is found within a folder or an archive.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tensmith_ir::map_file;
use walkdir::{DirEntry, FilterEntry, WalkDir};

use super::archive::Archive;
use crate::error::quoted;
use crate::output::Scratch;
use crate::pair::HOST_EXTENSION;
use crate::{Error, Result, host_path};

pub const SAVED_MODEL: &str = "saved_model.pb";
/// What a model's folder has: a SavedModel's, or a Keras file's that is not zipped.
const MARKERS: [&str; 2] = [SAVED_MODEL, tensmith_keras::WEIGHTS];
/// Of the files that are taken for models in an archive that has no such folder.
const EXTENSIONS: &[&str] = &["h5", "hdf5", "keras", "mlir", "pb", "pbtxt", "tflite"];
/// How far down a model is looked for: in `name/version/`, and in an archive of a folder of that.
const FOLDER_DEPTH: usize = 2;
const ARCHIVE_DEPTH: usize = 8;

/// Where a model is: at a path, or in memory.
#[derive(Clone, Debug)]
pub struct Source {
    /// As it was given. For one in memory, just what messages call it.
    pub(crate) path: PathBuf,
    /// The file or the folder that is read, which may be within that.
    pub(crate) place: PathBuf,
    held: Option<Bytes>,
    /// Its host's part, if that is in memory.
    pub(super) host: Option<Bytes>,
    /// What an archive has been unpacked into.
    unpacked: Option<Arc<Scratch>>,
}

impl From<&Path> for Source {
    fn from(path: &Path) -> Self {
        Self { path: path.into(), place: path.into(), held: None, host: None, unpacked: None }
    }
}

impl From<Bytes> for Source {
    fn from(bytes: Bytes) -> Self {
        Self { held: Some(bytes), ..Path::new("<memory>").into() }
    }
}

impl Source {
    pub(crate) fn with_host(self, host: Option<Bytes>) -> Self {
        Self { host, ..self }
    }

    pub(crate) fn bytes(&self) -> Result<Bytes> {
        Ok(self.held.clone().map_or_else(|| map_file(&self.place), Ok)?)
    }

    /// This source, with the model itself as its place.
    pub(crate) fn located(mut self) -> Result<Self> {
        if self.held.is_none() && self.place.is_dir() {
            self.place = self.only(model_folders(&self.place, FOLDER_DEPTH), &self.place)?.unwrap_or(self.place);
        } else if self.unpacked.is_none()
            && let bytes = self.bytes()?
            && let Some(archive) = Archive::of(&bytes)
        {
            let failed = |cause| Error::Format { path: self.path.clone(), cause: format!("cannot unpack it: {cause}") };
            let scratch = Scratch::new().map_err(failed)?;
            // Messages about its files then show its name.
            let folder = scratch.path().join(self.path.file_name().filter(|_| self.held.is_none()).unwrap_or_default());
            archive.unpack(&bytes, &folder).map_err(failed)?;
            let folders = model_folders(&folder, ARCHIVE_DEPTH);
            let found = self.only(if folders.is_empty() { model_files(&folder) } else { folders }, &folder)?;
            let cause = "this archive holds no SavedModel, Keras model or other model file".into();
            self.place = found.ok_or_else(|| Error::Format { path: self.path.clone(), cause })?;
            (self.held, self.unpacked) = (None, Some(scratch.into()));
        }
        Ok(self)
    }

    fn only(&self, mut models: Vec<PathBuf>, root: &Path) -> Result<Option<PathBuf>> {
        if models.len() < 2 {
            return Ok(models.pop());
        }
        let names = quoted(models.iter().take(8).map(|path| path.strip_prefix(root).unwrap_or(path).to_string_lossy()));
        let cause = format!("it holds {} models, such as {names}; give the path of one", models.len());
        Err(Error::Format { path: self.path.clone(), cause })
    }

    /// Refuses an output that would replace one of the model's files.
    pub(crate) fn spare(&self, output: &Path) -> Result<()> {
        let Ok(output_place) = fs::canonicalize(output) else { return Ok(()) };
        let holds_it = |source: PathBuf| {
            let folder = source.parent().filter(|_| source.ends_with(SAVED_MODEL)).unwrap_or(&source);
            let parts = ["fingerprint.pb", "keras_metadata.pb", "variables", "assets", "config.json", "metadata.json"];
            output_place == source
                || (has_extension(&source, &["mlir"]) && output_place == host_path(&source))
                || MARKERS.iter().chain(&parts).any(|name| output_place.starts_with(folder.join(name)))
        };
        if [&self.path, &self.place].into_iter().flat_map(fs::canonicalize).any(holds_it) {
            return Err(Error::Usage(format!(
                "{} is part of the source; name another file to write",
                output.display()
            )));
        }
        Ok(())
    }
}

/// Refuses an output that would replace a file of the model at `source`.
pub fn spare_source(source: &Path, output: &Path) -> Result<()> {
    let source = Source::from(source);
    if source.path.is_dir() { source.located()?.spare(output) } else { source.spare(output) }
}

/// The outermost folders that are models.
fn model_folders(root: &Path, depth: usize) -> Vec<PathBuf> {
    let (mut found, mut entries) = (Vec::new(), visible(root, depth));
    while let Some(entry) = entries.next() {
        if let Ok(entry) = entry
            && MARKERS.iter().any(|name| entry.path().join(name).is_file())
        {
            found.push(entry.into_path());
            entries.skip_current_dir();
        }
    }
    found
}

fn model_files(root: &Path) -> Vec<PathBuf> {
    let files =
        visible(root, ARCHIVE_DEPTH).flatten().filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path);
    files.filter(|path| has_extension(path, EXTENSIONS) && !path.to_string_lossy().ends_with(HOST_EXTENSION)).collect()
}

/// What is in a folder, in sorted order, but for what is hidden or is macOS's own.
pub(crate) fn visible(root: &Path, depth: usize) -> FilterEntry<fn(&DirEntry) -> bool> {
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0
            || !(entry.file_name().as_encoded_bytes().starts_with(b".") || entry.file_name() == "__MACOSX")
    };
    WalkDir::new(root).max_depth(depth).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible)
}

/// Whether a path has one of some extensions, in either case.
pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}
