//! Building QEMU with the PMU of `tests/machines`, from Debian's source.

use std::path::{Path, PathBuf};
use std::thread;

use anyhow::Result;

use crate::arch::Arch;
use crate::setup::apt::{self, Archive};
use crate::setup::{cached, lock};
use crate::shell::{Finish, command, files_below, hash_files, root};

const PROGRAM: &str = "qemu-system-x86_64";

const BUILD_DEPENDENCIES: [&str; 10] = [
    "build-essential",
    "libattr1-dev",
    "libcap-ng-dev",
    "libfdt-dev",
    "libglib2.0-dev",
    "libpixman-1-dev",
    "meson",
    "ninja-build",
    "pkg-config",
    "zlib1g-dev",
];

fn configure() -> PathBuf {
    root().join("tests/machines/configure")
}

/// The program. The first build takes minutes, and one after a change to the PMU alone seconds.
pub fn build() -> Result<PathBuf> {
    let model = files_below(&root().join("tests/machines/pmu"))?;
    let hash = hash_files(&[&model[..], &[configure()]].concat())?;
    let folder = cached(&format!("qemu-pmu-{hash:.12}"), |folder| {
        let source = configured_source()?;
        // Checkouts with different PMUs share the tree.
        let _lock = lock("qemu-source")?;
        let beside_the_helpers = source.join("target/i386/tcg/sysemu");
        command("cp", "")
            .args(&model)
            .arg(beside_the_helpers)
            .run()?;
        let build = source.join("build");
        let jobs = thread::available_parallelism()?;
        let mut ninja = command("ninja", &format!("-j{jobs} {PROGRAM}"));
        ninja.current_dir(&build).read()?;
        command("install", "-s")
            .arg(build.join(PROGRAM))
            .arg(folder)
            .run()
    })?;
    Ok(folder.join(PROGRAM))
}

/// QEMU's source, ready to build. This installs what the build needs.
pub fn configured_source() -> Result<PathBuf> {
    let hash = hash_files(&[configure()])?;
    let fill = |folder: &Path| {
        apt::install(&BUILD_DEPENDENCIES)?;
        let source = folder.join("source");
        Archive::open(Arch::HOST)?.unpack_source("qemu", &source)?;
        command(configure(), "")
            .current_dir(source)
            .read()
            .map(drop)
    };
    Ok(cached(&format!("qemu-source-{hash:.12}"), fill)?.join("source"))
}
