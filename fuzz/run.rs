//! Runs a .tflite file on drawn inputs, with weights that are packed ahead and without.

#![no_main]

use std::time::Duration;

use bytes::Bytes;
use tensmith::{Model, Reuse};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Ok(model) = Model::read(Bytes::copy_from_slice(file), &Default::default()) else { return };
    let reuse = if file.len().is_multiple_of(2) { Reuse::Once } else { Reuse::Repeated };
    model.into_runner(None, 1, reuse).and_then(|mut runner| runner.bench(None, Duration::ZERO)).ok();
});
