//! The TOML files that users keep, each of which states the version of its format.

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Reads a file of version `current`, which messages call a `kind`. The version goes first, since a later format may
/// be wrong in any other way.
pub fn from_versioned_toml<T: DeserializeOwned>(text: &str, kind: &str, current: u32) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let invalid = |error: toml::de::Error| format!("it is not a valid {kind}: {}", error.to_string().trim_end());
    let Header { version } = toml::from_str(text).map_err(invalid)?;
    if version != current {
        return Err(format!("its format is version {version}, and this tensmith reads version {current}"));
    }
    toml::from_str(text).map_err(invalid)
}
