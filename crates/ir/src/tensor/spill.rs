//! Room for the weights that are made rather than mapped, such as quantized ones.
//!
//! Past a budget they lie in temporary files, which the system can page out. So the private memory that a conversion
//! takes does not grow with the model.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use memmap2::MmapMut;

const BUDGET: usize = 256 << 20;
/// Smaller weights are not worth a file.
const LEAST_SPILLED: usize = 1 << 20;

/// How much of the budget is in use.
static HELD: AtomicUsize = AtomicUsize::new(0);

/// `len` bytes, which `fill` is given as zeros. They are aligned for any element.
pub fn filled(len: usize, fill: impl FnOnce(&mut [u8])) -> Bytes {
    let spills = len >= LEAST_SPILLED && HELD.load(Relaxed).saturating_add(len) > BUDGET;
    if let Some(Ok(mut pages)) = spills.then(|| in_file(len)) {
        fill(&mut pages);
        return Bytes::from_owner(pages);
    }
    let mut held = Held(vec![0; len.div_ceil(8)]);
    HELD.fetch_add(held.as_ref().len(), Relaxed);
    fill(&mut bytemuck::cast_slice_mut(&mut held.0)[..len]);
    Bytes::from_owner(held).slice(..len)
}

/// Its blocks are reserved first, since a write to a mapping has no way to fail.
fn in_file(len: usize) -> io::Result<MmapMut> {
    let file = tempfile::tempfile()?;
    fs4::FileExt::allocate(&file, len as u64)?;
    #[allow(unsafe_code)]
    // SAFETY: the file has no name, so nothing else can change it.
    unsafe {
        MmapMut::map_mut(&file)
    }
}

struct Held(Vec<u64>);

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD.fetch_sub(self.as_ref().len(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_past_the_budget_is_not_held() {
        let large = filled(BUDGET + 1, |bytes| bytes[BUDGET] = 7);
        assert_eq!((large.len(), large[0], large[BUDGET]), (BUDGET + 1, 0, 7));
        assert!(HELD.load(Relaxed) < BUDGET);
    }
}
