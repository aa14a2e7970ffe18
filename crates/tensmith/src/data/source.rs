//! Finds the arrays or images that a path stands for.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use tensmith_ir::FileError;

use super::Item;
use super::array::{Scratch, UNNAMED, arrays_in};
use super::images::is_image;
use crate::error::quoted;
use crate::source::{has_extension, visible};
use crate::{Error, Result};

/// An `.npz` or `.npy` file, an image, or a folder of arrays or of images. It parses from `[NAME=]PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataSource {
    /// The input that it feeds. With none, an `.npz` file's arrays go by their names, and all else feeds the first.
    pub name: Option<String>,
    /// The file or folder.
    pub path: PathBuf,
}

impl FromStr for DataSource {
    type Err = Infallible;

    fn from_str(text: &str) -> std::result::Result<Self, Infallible> {
        // A path may have an `=` of its own, as in `split=train/`.
        Ok(match text.split_once('=').filter(|_| !Path::new(text).exists()) {
            Some((name, path)) => Self { name: Some(name.into()), path: path.into() },
            None => Self { name: None, path: text.into() },
        })
    }
}

impl DataSource {
    /// What is at the path, each with the name that it goes by.
    pub(super) fn items(&self, scratch: &Arc<Scratch>) -> Result<Vec<(String, Item)>> {
        let files = if self.path.is_dir() { sample_files(&self.path)? } else { vec![self.path.clone()] };
        let mut items = Vec::new();
        for path in files {
            if is_image(&path) {
                items.push((self.name.as_deref().unwrap_or(UNNAMED).into(), Item::Image(path)));
                continue;
            }
            let arrays = arrays_in(&path, scratch)?;
            if arrays.is_empty() {
                return Err(Error::Format { path, cause: "it is empty; save the samples in it".into() });
            }
            if let (Some(name), [_, _, ..]) = (&self.name, &arrays[..]) {
                let own = quoted(arrays.iter().map(|(name, _)| name));
                let cause = format!("it has several arrays, {own}; leave out `{name}=`, and name them for the inputs");
                return Err(Error::Format { path, cause });
            }
            items.extend(arrays.into_iter().map(|(own, array)| (self.name.clone().unwrap_or(own), Item::Array(array))));
        }
        Ok(items)
    }
}

/// The arrays or the images in a folder and its subfolders, in sorted order. Hidden and other files are passed over.
fn sample_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut arrays, mut images) = (Vec::new(), Vec::new());
    for entry in visible(folder, usize::MAX) {
        let path = entry.map_err(|cause| FileError::Io { path: folder.into(), cause: cause.into() })?.into_path();
        if path.is_file() && has_extension(&path, &["npy", "npz"]) {
            arrays.push(path);
        } else if path.is_file() && is_image(&path) {
            images.push(path);
        }
    }
    let cause = match (&arrays[..], &images[..]) {
        ([], []) => {
            "it is empty of samples: .npy or .npz files, or PNG, JPEG, BMP, WebP, GIF, TIFF or PNM images".into()
        }
        ([array, ..], [image, ..]) => format!(
            "it has both arrays, such as {}, and images, such as {}; give each kind a folder of its own",
            array.display(),
            image.display()
        ),
        _ => return Ok([arrays, images].concat()),
    };
    Err(Error::Format { path: folder.into(), cause })
}
