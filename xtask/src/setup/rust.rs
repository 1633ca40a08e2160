//! Additions to the stable toolchain. Each is asked of rustup or cargo-binstall first.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};

use super::{apt, cached, conda, lock};
use crate::arch::Arch;
use crate::shell::{Finish, cargo, command, path_with};

const BPF_LINKER: &str = "bpf-linker@0.13.0";

pub fn sysroot() -> Result<PathBuf> {
    Ok(command("rustc", "--print sysroot").read()?.into())
}

/// A line of `rustc -vV`.
fn about_rustc(key: &str) -> Result<String> {
    let lines = command("rustc", "-vV").read()?;
    let value = lines
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(": "));
    Ok(value
        .with_context(|| format!("rustc reports no {key}"))?
        .to_owned())
}

/// The `llvm-objcopy` that comes with rustc.
pub fn objcopy(words: &str) -> Result<Command> {
    let sysroot = sysroot()?;
    let host = sysroot.join("lib/rustlib").join(about_rustc("host")?);
    let mut objcopy = command(host.join("bin/rust-objcopy"), words);
    objcopy.env("LD_LIBRARY_PATH", sysroot.join("lib"));
    Ok(objcopy)
}

/// The source of the standard library.
pub fn library_source() -> Result<PathBuf> {
    let inside = "lib/rustlib/src/rust/library";
    Ok(sysroot_with(inside, "component add rust-src", "rust-src")?.join(inside))
}

/// A sysroot that has the standard library for `arch`.
pub fn sysroot_for(arch: Arch) -> Result<PathBuf> {
    let triple = arch.triple();
    sysroot_with(
        &format!("lib/rustlib/{triple}/lib"),
        &format!("target add {triple}"),
        &format!("rust-std-{triple}"),
    )
}

/// The toolchain's sysroot if rustup can add `inside` to it, or else conda-forge's `package`.
fn sysroot_with(inside: &str, rustup: &str, package: &str) -> Result<PathBuf> {
    let own = sysroot()?;
    if own.join(inside).exists() {
        return Ok(own);
    }
    let release = about_rustc("release")?;
    let name = format!("{package}-{release}");
    let _lock = lock("toolchain")?;
    let fetched_before = super::cache()?.join(&name).join(".done").exists();
    if !fetched_before && command("rustup", rustup).works() {
        return Ok(own);
    }
    let fetch = |folder: &Path| {
        conda(
            &folder.join("sysroot"),
            "--no-deps",
            &format!("{package}={release}"),
        )
        .with_context(|| format!("`rustup {rustup}` failed, and so did conda-forge"))
    };
    Ok(cached(&name, fetch)?.join("sysroot"))
}

/// A bpf-linker that reads this compiler's bitcode.
pub fn bpf_linker() -> Result<PathBuf> {
    let version = about_rustc("LLVM version")?;
    let llvm = version.split('.').next().unwrap_or_default();
    let folder = cached(&format!("bpf-linker-llvm{llvm}"), |folder| {
        let mut download = cargo("binstall -y --disable-strategies compile --root");
        if download.arg(folder).arg(BPF_LINKER).works() {
            return Ok(());
        }
        apt::install(&[&format!("llvm-{llvm}-dev")])?;
        // The work is done in LLVM's library, so optimising the linker gains nothing.
        cargo("install --locked --debug --no-default-features --root")
            .arg(folder)
            .args([BPF_LINKER, "--features", &format!("llvm-{llvm}")])
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .env(
                "PATH",
                path_with([format!("/usr/lib/llvm-{llvm}/bin").into()])?,
            )
            .read()?;
        Ok(())
    })?;
    Ok(folder.join("bin/bpf-linker"))
}
