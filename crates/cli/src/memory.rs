//! The command's allocator, which turns the failure of a large request into a message.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use indicatif::DecimalBytes;

/// After a smaller request has failed, there may be no memory left even for the message.
const LEAST_REPORTED: usize = 1 << 16;

/// The system's allocator.
pub struct Reporting;

// SAFETY: each method hands its arguments to `System` and gives what that gives, or else does not return.
unsafe impl GlobalAlloc for Reporting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        granted(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        granted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract is the same, and `old` came from `System`.
        granted(unsafe { System.realloc(old, layout, size) }, size)
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the same, and `old` came from `System`.
        unsafe { System.dealloc(old, layout) }
    }
}

fn granted(memory: *mut u8, size: usize) -> *mut u8 {
    if memory.is_null() && size >= LEAST_REPORTED {
        let size = DecimalBytes(size as u64);
        eprintln!("error: there is no memory for {size} more; check the model's sizes, or try `--no-verify`");
        tensmith::discard_drafts();
        std::process::exit(1);
    }
    memory
}
