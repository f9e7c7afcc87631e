//! The build script. It leaves the unwinding tables, an eighth of the binary, out of a release build for Linux.
//!
//! That build aborts on a panic and has no symbols, so nothing reads them. `-C force-unwind-tables=no` has no effect under
//! link-time optimisation.
#![expect(clippy::print_stdout, reason = "that is how cargo is told")]

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|found| found == value);
    println!("cargo::rerun-if-changed=src/build.rs");
    // gold and mold do not take the script.
    let is_usual_linker = env::var_os("RUSTC_LINKER").is_none() && is("CARGO_ENCODED_RUSTFLAGS", "");
    // A profiler needs the tables, and its user turns debug information on.
    let is_plain_release = is("PROFILE", "release") && is("DEBUG", "false");
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") && is_usual_linker && is_plain_release {
        let script = Path::new(&env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?).join("small.ld");
        fs::write(&script, "SECTIONS { /DISCARD/ : { *(.eh_frame) *(.gcc_except_table*) } } INSERT AFTER .text;\n")?;
        println!("cargo::rustc-link-arg-bins=-Wl,--no-eh-frame-hdr");
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
    Ok(())
}
