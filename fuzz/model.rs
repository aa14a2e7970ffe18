//! Converts a model of any format that is one file. The seeds decide which parser is reached.

#![no_main]

use bytes::Bytes;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    tensmith_fuzz::convert(tensmith::Model::read(Bytes::copy_from_slice(file), &Default::default()));
});
