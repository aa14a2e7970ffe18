//! What the fuzzers share.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;
use tensmith::{Check, ConvertOptions, Model, Result};

/// A path in a folder of this process.
pub fn scratch(name: impl AsRef<Path>) -> PathBuf {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("there is a temporary folder"));
    FOLDER.path().join(name)
}

/// Converts a model if it has opened. Any error will do, as long as it can be shown.
pub fn convert(model: Result<Model>) {
    let options = ConvertOptions { check: Check::Skip, ..Default::default() };
    if let Err(error) = model.and_then(|model| model.convert(&scratch("out.tflite"), &options, &mut |_| {})) {
        assert!(!error.to_string().is_empty());
    }
}
