//! Memory for activations and packed weights.

use memmap2::{MmapMut, MmapOptions};
use tensmith_ir::{OpResult, op_error};

/// Up to this size, all pages are mapped in one call, which takes half as long as a fault for each.
const MAX_POPULATED_BYTES: usize = 256 << 20;

/// Floats that start on a page.
pub(crate) struct Buffer(MmapMut);

impl Buffer {
    /// `len` zeros. Running out of memory is an error, since a bad model can ask for any amount.
    pub fn zeroed(len: usize) -> OpResult<Buffer> {
        let bytes = len.saturating_mul(size_of::<f32>());
        let mut options = MmapOptions::new();
        if bytes <= MAX_POPULATED_BYTES {
            options.populate();
        }
        options.len(bytes).map_anon().map(Buffer).map_err(|cause| op_error!("cannot allocate {bytes} bytes: {cause}"))
    }

    pub fn floats(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }

    pub fn floats_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
