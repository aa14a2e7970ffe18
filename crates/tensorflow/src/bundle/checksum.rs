//! The masked CRC32C that guards each block of the index and each tensor.

use crc_fast::{CrcAlgorithm, Digest};

/// The checksum of `parts` laid end to end.
pub fn masked_crc(parts: &[&[u8]]) -> u32 {
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    parts.iter().for_each(|part| digest.update(part));
    (digest.finalize() as u32).rotate_right(15).wrapping_add(0xa282_ead8)
}
