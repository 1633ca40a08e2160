//! The independent programs that tests check pmu against.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::apt::{self, Archive, With};
use super::{cached, conda};
use crate::arch::Arch;
use crate::shell::{Finish, assignment, cargo, command, path_with};

/// A shell command that succeeds when a tool is there, and where to get the tool otherwise.
type Tool = (&'static str, Source);

pub enum Source {
    /// A Debian package, installed.
    Debian(&'static str),
    /// A Debian package, only unpacked, because installing it would start a service.
    DebianService(&'static str),
    /// One program of a large Debian package, by its path there, and the packages of its libraries.
    /// All are only unpacked.
    DebianProgram(&'static str, &'static str, &'static [&'static str]),
    /// A Python package, kept in the cache.
    Python(&'static str),
    /// A crate at a version, and the flags that build its one program. It is kept in the cache.
    Crate(&'static str, &'static str),
    /// A package of conda-forge's and its program, which is on the `PATH` as `conda-PROGRAM`.
    /// Without micromamba it is left out, and its test says so.
    Conda(&'static str, &'static str),
}

/// What tests use in guests and on the host alike.
pub const EVERYWHERE: &[Tool] = &[
    ("perf version", Source::Debian("linux-perf")),
    ("test -x /sbin/setcap", Source::Debian("libcap2-bin")),
];

/// What the benchmarks use besides.
pub const BENCHMARKS: &[Tool] = &[
    ("test -x /usr/bin/time", Source::Debian("time")),
    (
        "test -x /usr/sbin/funclatency",
        Source::Debian("libbpf-tools"),
    ),
];

/// What only the host's tests use.
pub const HOST_ONLY: &[Tool] = &[
    (
        "/sbin/ldconfig -p | grep libpfm.so.4",
        Source::Debian("libpfm4"),
    ),
    // Without it, perf and pmu each have their own way to show the C library's frame below `main`.
    ("dpkg -L libc6-dbg", Source::Debian("libc6-dbg")),
    ("command -v g++", Source::Debian("g++")),
    ("command -v chromium", Source::Debian("chromium")),
    ("command -v llvm-profgen-14", Source::Debian("llvm-14")),
    ("command -v dwz", Source::Debian("dwz")),
    ("command -v xz", Source::Debian("xz-utils")),
    ("command -v node", Source::Debian("nodejs")),
    ("test -x /usr/bin/python3", Source::Debian("python3")),
    (
        "! command -v micromamba",
        Source::Conda("python=3.12", "python3.12"),
    ),
    ("command -v tmux", Source::Debian("tmux")),
    (
        "command -v prometheus && command -v promtool",
        Source::DebianService("prometheus"),
    ),
    (
        "command -v hotspot-perfparser",
        Source::DebianProgram(
            "hotspot",
            "usr/lib/x86_64-linux-gnu/libexec/hotspot-perfparser",
            &["libqt5network5", "libdw1"],
        ),
    ),
    ("go tool -n pprof", Source::Debian("golang-go")),
    ("python3 -m pip --version", Source::Debian("python3-pip")),
    ("python3 -c 'import duckdb'", Source::Python("duckdb")),
    (
        "command -v flamegraph",
        Source::Crate("flamegraph@0.6.14", "--bin flamegraph"),
    ),
    (
        "command -v inferno-collapse-perf",
        Source::Crate(
            "inferno@0.12.8",
            "--bin inferno-collapse-perf --no-default-features --features cli",
        ),
    ),
];

/// What the unit tests use besides.
const UNIT: &[Tool] = &[
    ("command -v bzip2", Source::Debian("bzip2")),
    ("command -v xz", Source::Debian("xz-utils")),
    ("test -x /usr/bin/python3", Source::Debian("python3")),
];

/// The variable and the folder through which tests find the event tables in Linux's source.
pub fn kernel_tables() -> Result<(&'static str, PathBuf)> {
    const PACKAGE: &str = "linux-source-6.12";
    provide(UNIT)?;
    let folder = cached("kernel-tables", |folder| {
        let package = tempfile::tempdir_in(folder)?;
        Archive::open(Arch::HOST)?.unpack(&[PACKAGE], With::Nothing, package.path())?;
        command("tar", "--strip-components=5 -xf")
            .arg(package.path().join(format!("usr/src/{PACKAGE}.tar.xz")))
            .arg(format!("{PACKAGE}/tools/perf/pmu-events/arch"))
            .current_dir(folder)
            .read()
            .map(drop)
    })?;
    Ok(("PMU_TEST_KERNEL_TABLES", folder))
}

/// The variable through which tests find perf 6.12, with its man pages and its own shell tests.
pub fn new_perf() -> Result<OsString> {
    apt::install(&["linux-perf", "libtraceevent1", "libdebuginfod1"])?;
    let folder = cached("perf-6.12", |folder| {
        Archive::open(Arch::HOST)?.unpack_backport("linux-perf", folder)
    })?;
    Ok(assignment("PMU_TEST_NEW_PERF", folder.join("usr")))
}

/// Gets the missing tools, and gives the variables through which programs find them.
pub fn provide(tools: &[Tool]) -> Result<[OsString; 2]> {
    let mut programs = Vec::new();
    let mut modules = Vec::new();
    for (probe, source) in tools {
        if command("sh", "-c").arg(probe).works() {
            continue;
        }
        match *source {
            Source::Debian(package) => apt::install(&[package])?,
            Source::DebianService(package) => {
                let folder = cached(package, |folder| {
                    Archive::open(Arch::HOST)?.unpack(&[package], With::WhatTheHostLacks, folder)
                })?;
                programs.push(folder.join("usr/bin"));
            }
            Source::DebianProgram(package, path, libraries) => {
                programs.push(cached(package, |folder| {
                    let archive = Archive::open(Arch::HOST)?;
                    archive.unpack(&[package], With::Nothing, folder)?;
                    archive.unpack(libraries, With::WhatTheHostLacks, folder)?;
                    write_launcher(folder, path)
                })?)
            }
            Source::Conda(package, program) => programs.push(cached(program, |folder| {
                let prefix = folder.join("prefix");
                conda(&prefix, "", package)?;
                let link = folder.join(format!("conda-{program}"));
                Ok(symlink(prefix.join("bin").join(program), link)?)
            })?),
            Source::Crate(package, flags) => {
                let folder = cached(package, |folder| {
                    cargo(&format!(
                        "install --locked --debug {package} {flags} --root"
                    ))
                    .arg(folder)
                    .env("CARGO_PROFILE_DEV_DEBUG", "false")
                    .read()
                    .map(drop)
                })?;
                programs.push(folder.join("bin"));
            }
            Source::Python(package) => modules.push(cached(package, |folder| {
                let mut pip = command("python3", "-m pip install --target");
                pip.arg(folder).arg(package).read().map(drop)
            })?),
        }
    }
    Ok([
        assignment("PATH", path_with(programs)?),
        assignment("PYTHONPATH", std::env::join_paths(modules)?),
    ])
}

/// Puts a script in `folder` that runs the program at `path` below it, with the libraries there.
fn write_launcher(folder: &Path, path: &str) -> Result<()> {
    let launcher = folder.join(Path::new(path).file_name().unwrap_or_default());
    let libraries = "$here/usr/lib/x86_64-linux-gnu:$here/lib/x86_64-linux-gnu";
    let script = format!(
        "#!/bin/sh\nhere=$(dirname \"$0\")\nLD_LIBRARY_PATH=\"{libraries}\" exec \"$here/{path}\" \"$@\"\n"
    );
    fs::write(&launcher, script)?;
    Ok(fs::set_permissions(
        launcher,
        fs::Permissions::from_mode(0o755),
    )?)
}
