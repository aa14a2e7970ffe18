//! Reads the LevelDB table that a checkpoint's index is stored as.
//!
//! A footer points to an index block, whose values point to the data blocks. A block is a run of entries, each
//! sharing a prefix of its key with the one before, and then a list of restart points that only seeking needs.

use bytes::{Buf, Bytes};
use rustc_hash::FxHashMap;

use super::checksum::masked_crc;
use super::{take, varint};

pub const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();
pub const FOOTER_SIZE: usize = 48;

/// Keys restart every 16 entries, so a real table expands by less than this factor.
const MAX_EXPANSION: usize = 32;

const OUT_OF_BOUNDS: &str = "an entry lies outside its block";

pub type Table = FxHashMap<Vec<u8>, Bytes>;

/// All entries of the table in `file`, or what is wrong with it.
pub fn read(file: &Bytes) -> Result<Table, &'static str> {
    if file.len() < FOOTER_SIZE || !file.ends_with(&MAGIC) {
        return Err("its footer is missing");
    }
    let mut footer = file.slice(file.len() - FOOTER_SIZE..);
    let _meta_index = block(file, &mut footer)?;
    let mut budget = file.len().saturating_mul(MAX_EXPANSION);
    let mut table = Table::default();
    for (_, mut handle) in entries(block(file, &mut footer)?, &mut budget)? {
        table.extend(entries(block(file, &mut handle)?, &mut budget)?);
    }
    Ok(table)
}

/// Consumes an offset and a size from `handle`, and gives the block there once its checksum has passed.
fn block(file: &Bytes, handle: &mut Bytes) -> Result<Bytes, &'static str> {
    let mut locate = || {
        let mut rest = file.clone();
        take(&mut rest, varint(handle)?)?;
        Some((take(&mut rest, varint(handle)?)?, rest.try_get_u8().ok()?, rest.try_get_u32_le().ok()?))
    };
    let (block, compression, crc) = locate().ok_or("a block lies outside the file")?;
    if masked_crc(&[&block, &[compression]]) != crc {
        return Err("a block fails its checksum");
    }
    if compression != 0 {
        return Err("a block is compressed, which TensorFlow never does");
    }
    Ok(block)
}

/// The entries of `block`, whose expanded size is taken from `budget`.
fn entries(mut block: Bytes, budget: &mut usize) -> Result<Vec<(Vec<u8>, Bytes)>, &'static str> {
    let mut spend = |size| budget.checked_sub(size).map(|left| *budget = left).ok_or("its blocks overlap");
    spend(block.len())?;
    let restarts = u32::from_le_bytes(*block.last_chunk().ok_or(OUT_OF_BOUNDS)?);
    let end = (block.len() as u64).checked_sub(4 * (u64::from(restarts) + 1)).ok_or(OUT_OF_BOUNDS)?;
    block.truncate(end as usize);

    let mut entries: Vec<(Vec<u8>, Bytes)> = Vec::new();
    while !block.is_empty() {
        let previous_key = entries.last().map_or(&[][..], |(key, _)| key);
        let (key, value) = entry(&mut block, previous_key).ok_or(OUT_OF_BOUNDS)?;
        spend(key.len())?;
        entries.push((key, value));
    }
    Ok(entries)
}

fn entry(block: &mut Bytes, previous_key: &[u8]) -> Option<(Vec<u8>, Bytes)> {
    let (shared, unshared, value_size) = (varint(block)?, varint(block)?, varint(block)?);
    let key = [previous_key.get(..shared)?, &take(block, unshared)?].concat();
    Some((key, take(block, value_size)?))
}
