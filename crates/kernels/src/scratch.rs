//! Working memory on the stack. It costs no allocation, and stays in the cache.

use core::mem::MaybeUninit;

/// Room for `LEN` floats, from a cache line on.
#[repr(align(64))]
pub(crate) struct Scratch<const LEN: usize>(MaybeUninit<[f32; LEN]>);

impl<const LEN: usize> Scratch<LEN> {
    #[inline(always)]
    pub fn new() -> Self {
        Scratch(MaybeUninit::uninit())
    }

    #[inline(always)]
    pub fn start(&mut self) -> *mut f32 {
        self.0.as_mut_ptr().cast()
    }
}

/// Lends `work` a scratch. Each page of a stack frame is touched on entry, so this keeps a large one out of the caller's.
#[inline(never)]
pub(crate) fn with_scratch<const LEN: usize>(work: &dyn Fn(*mut f32)) {
    work(Scratch::<LEN>::new().start());
}
