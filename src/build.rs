//! The build script. It has the linker take a sixth off a release build for Linux.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src/build.rs");
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let target = variable("TARGET");
    // gold and mold take no such script.
    let is_usual_linker = variable("RUSTC_LINKER").is_empty() && variable("CARGO_ENCODED_RUSTFLAGS").is_empty();
    // A profiler needs what is left out, and its user turns debug information on.
    let is_plain_release = variable("PROFILE") == "release" && variable("DEBUG") == "false";
    if !(target.ends_with("-linux-gnu") && is_usual_linker && is_plain_release) {
        return Ok(());
    }
    // A panic aborts, and a backtrace would have no names. `-C force-unwind-tables=no` has no effect under LTO.
    let script = Path::new(&variable("OUT_DIR")).join("no-unwinding.ld");
    fs::write(&script, "SECTIONS { /DISCARD/ : { *(.eh_frame) *(.gcc_except_table*) } } INSERT AFTER .text;\n")?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    println!("cargo::rustc-link-arg-bins=-Wl,--no-eh-frame-hdr");
    // Only here does Rust link with lld, which can fold the copies of a generic function.
    if target == "x86_64-unknown-linux-gnu" && has_own_lld() {
        println!("cargo::rustc-link-arg-bins=-Wl,--icf=all");
        if variable("HOST") == target && glibc_version() >= Some((2, 36)) {
            println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        }
    }
    Ok(())
}

/// A distribution's Rust comes without.
fn has_own_lld() -> bool {
    let libraries = env::var("RUSTC").ok().and_then(|rustc| output_of(&rustc, &["--print", "target-libdir"]));
    libraries.is_some_and(|folder| Path::new(&folder).with_file_name("bin/gcc-ld/ld.lld").exists())
}

fn glibc_version() -> Option<(u32, u32)> {
    let said = output_of("getconf", &["GNU_LIBC_VERSION"])?;
    let (major, minor) = said.strip_prefix("glibc ")?.split_once('.')?;
    major.parse().ok().zip(minor.parse().ok())
}

fn output_of(program: &str, args: &[&str]) -> Option<String> {
    Some(String::from_utf8_lossy(&Command::new(program).args(args).output().ok()?.stdout).trim().to_owned())
}
