//! A model as two parts that run side by side: a cluster in StableHLO, and a .tflite file for its host.
//!
//! The host takes all of a signature's inputs, and the cluster those that XLA has types for. Each gives the outputs that
//! it computes.

mod join;
mod split;

use std::path::{Path, PathBuf};

pub(crate) use self::join::join;
pub(crate) use self::split::{Parts, split};

/// Of a cluster's function: where each of its results stands among those of the whole signature.
const POSITIONS: &str = "tensmith.output_positions";

pub(crate) const HOST_EXTENSION: &str = "host.tflite";

/// Where the host's part of the cluster at `path` is. A link is followed, as it is when the cluster is written.
pub fn host_path(path: &Path) -> PathBuf {
    let linked = path.is_symlink().then(|| crate::places::place_of(path).ok()).flatten();
    linked.as_deref().unwrap_or(path).with_extension(HOST_EXTENSION)
}

/// Tells a cluster's own host from that of another conversion.
pub(crate) fn checksum(host: &[u8]) -> i64 {
    crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, host) as i64
}
