//! Tells the kernels whether the CPU has Arm's DSP extension, which no stable `cfg` does.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(arm_dsp)");
    let [target, flags] = ["TARGET", "CARGO_ENCODED_RUSTFLAGS"].map(|name| env::var(name).unwrap_or_default());
    if target.starts_with("thumbv7em") || (target.starts_with("thumbv8m.main") && flags.contains("+dsp")) {
        println!("cargo::rustc-cfg=arm_dsp");
    }
}
