//! Memory for activations and packed weights.

use memmap2::MmapMut;
use tensmith_ir::{OpResult, op_error};

/// Floats that start on a page.
pub(crate) struct Buffer(MmapMut);

impl Buffer {
    /// `len` zeros. Running out of memory is an error, since a bad model can ask for any amount.
    pub fn zeroed(len: usize) -> OpResult<Buffer> {
        let bytes = len.saturating_mul(size_of::<f32>());
        let pages = MmapMut::map_anon(bytes).map_err(|cause| op_error!("cannot allocate {bytes} bytes: {cause}"))?;
        #[cfg(target_os = "linux")]
        advise(&pages);
        Ok(Buffer(pages))
    }

    pub fn floats(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }

    pub fn floats_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// Asks for huge pages, which save faults and entries of the TLB, and for all pages to be mapped in one call, which
/// takes half as long as a fault for each. A system that knows neither does without.
#[cfg(target_os = "linux")]
fn advise(pages: &MmapMut) {
    const HUGE_PAGE: usize = 2 << 20;
    const MAX_POPULATED: usize = 256 << 20;
    if pages.len() >= HUGE_PAGE {
        pages.advise(memmap2::Advice::HugePage).ok();
    }
    if pages.len() <= MAX_POPULATED {
        pages.advise(memmap2::Advice::PopulateWrite).ok();
    }
}
