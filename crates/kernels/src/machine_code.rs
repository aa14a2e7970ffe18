//! Checks on what the compiler has made of the x86 kernels, by way of `objdump`.
//!
//! Code that loses its inlining, or spills its sums, still gives the right results. So no other test would notice, and
//! none at all runs the variants that this CPU lacks.

use std::process::Command;
use std::string::String;
use std::vec::Vec;

/// The instructions from the target of each backward jump up to that jump.
fn loops(listing: &str) -> impl Iterator<Item = Vec<&str>> {
    let address = |hex: &str| u64::from_str_radix(hex.trim(), 16).ok();
    let instruction = move |line| str::split_once(line, ":\t").and_then(|(at, text)| Some((address(at)?, text)));
    let code: Vec<(u64, &str)> = listing.lines().filter_map(instruction).collect();
    (0..code.len()).filter_map(move |end| {
        let target = address(code[end].1.strip_prefix('j')?.split_whitespace().nth(1)?)?;
        let start = (end.saturating_sub(200)..end).rfind(|&start| code[start].0 == target)?;
        Some(code[start..end].iter().map(|&(_, text)| text).collect())
    })
}

#[test]
fn tiles_stay_in_registers_and_intrinsics_are_inlined() {
    let mut objdump = Command::new("objdump");
    let output =
        objdump.args(["--disassemble", "--demangle", "--no-show-raw-insn"]).arg(std::env::current_exe().unwrap());
    let listing = String::from_utf8(output.output().expect("binutils are installed").stdout).unwrap();

    let is_wide_intrinsic =
        |line: &&str| line.ends_with(">:") && (line.contains("::_mm256_") || line.contains("::_mm512_"));
    assert_eq!(listing.lines().filter(is_wide_intrinsic).collect::<Vec<_>>(), [""; 0], "a kernel calls these");

    let is_tight = |body: &Vec<&str>| !body.iter().any(|text| text.starts_with(['j', 'c']) && !text.starts_with("cmp"));
    let spills = |body: &Vec<&str>| body.iter().any(|text| text.contains("mm") && text.contains("(%rsp)"));
    let tight: Vec<_> = loops(&listing).filter(|body| is_tight(body) && !spills(body)).collect();
    for (register, sums) in [("%ymm", 12), ("%zmm", 24)] {
        for mnemonic in ["vfmadd", "vpmaddwd", "vpdpwssd", "vpdpbusd"] {
            let count = |body: &Vec<&str>| {
                body.iter().filter(|text| text.contains(mnemonic) && text.contains(register)).count()
            };
            let is_tile = |body: &Vec<&str>| count(body) == sums && body.iter().any(|text| text.contains("broadcast"));
            assert!(
                tight.iter().any(is_tile),
                "no loop has {sums} {mnemonic} on {register} and no branch, call or spill"
            );
        }
    }
}
