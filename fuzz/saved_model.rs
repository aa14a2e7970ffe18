//! Converts the example with another graph, or with another index if the input ends as one does.

#![no_main]

use std::fs;
use std::path::Path;

use tensmith_fuzz::{convert, scratch};

const FILES: [&str; 3] = ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"];

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/digits");
    fs::create_dir_all(scratch("variables")).expect("the folder is writable");
    for name in FILES {
        fs::copy(example.join(name), scratch(name)).expect("the example is whole");
    }
    fs::write(scratch(FILES[usize::from(file.ends_with(&[0x47, 0xdb]))]), file).expect("the folder is writable");
    convert(tensmith::Model::open(&scratch(""), &Default::default()));
});
