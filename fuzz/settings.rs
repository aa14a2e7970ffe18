//! Reads a file as arrays, a recipe, a target and statistics.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let path = tensmith_fuzz::scratch("file");
    std::fs::write(&path, file).expect("the folder is writable");
    tensmith::Arrays::read(&path).ok();
    tensmith::read_recipe(&path).ok();
    tensmith::read_device(&path).ok();
    tensmith::read_statistics(&[path]).ok();
});
