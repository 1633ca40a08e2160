//! The BPF objects that are checked in under `pmu-user/bpf`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, ensure};

use crate::arch::Arch;
use crate::programs::executables;
use crate::setup::{self, rust};
use crate::shell::{Finish, cargo, files_below, hash_files, root};

/// Rebuild the checked-in BPF objects from pmu-ebpf
#[derive(clap::Args)]
pub struct Args {
    /// Build for this architecture alone, which leaves the source hash stale
    #[arg(long)]
    arch: Option<Arch>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if let Some(arch) = self.arch {
            return build(arch, &checked_in());
        }
        for arch in Arch::ALL {
            build(arch, &checked_in())?;
        }
        Ok(fs::write(hash_file(), source_hash()? + "\n")?)
    }
}

/// The folder of the checked-in objects.
pub fn checked_in() -> PathBuf {
    root().join("pmu-user/bpf")
}

fn hash_file() -> PathBuf {
    checked_in().join("source.sha256")
}

/// Fails if the objects were built from other source.
pub fn check_source_hash() -> Result<()> {
    ensure!(
        fs::read_to_string(hash_file())?.trim() == source_hash()?,
        "the BPF objects are older than their source: run `cargo xtask build-ebpf`"
    );
    Ok(())
}

/// Covers pmu-ebpf and what it uses of pmu-common.
fn source_hash() -> Result<String> {
    let mut files = files_below(&root().join("pmu-ebpf"))?;
    files.extend(files_below(&root().join("pmu-common/src"))?);
    files.retain(|file| {
        let inside = file.strip_prefix(root()).unwrap_or(file).with_extension("");
        let is_source = file
            .extension()
            .is_some_and(|e| e == "rs" || e == "toml" || e == "lock");
        let is_test = inside
            .iter()
            .any(|part| part.to_string_lossy().ends_with("tests"));
        is_source && !is_test && !inside.starts_with("pmu-common/src/schedule")
    });
    hash_files(&files)
}

/// Builds every architecture's objects into a folder of their own.
pub fn build_fresh() -> Result<tempfile::TempDir> {
    let fresh = tempfile::tempdir()?;
    for arch in Arch::ALL {
        build(arch, fresh.path())?;
    }
    Ok(fresh)
}

/// Builds every object for `arch` into `out/ARCH`, in place of what was there.
fn build(arch: Arch, out: &Path) -> Result<()> {
    let mut cargo = cargo_for_bpf("build", arch)?;
    // Checkouts share the target folder, so another's build could replace the outputs.
    let _lock = setup::lock("bpf-target")?;
    let objects = executables(&mut cargo)?;
    let out = out.join(arch.name());
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    fs::create_dir_all(&out)?;
    for (name, built) in objects {
        let stripped = out.join(name).with_extension("o");
        let bytes = rust::objcopy("--strip-debug")?
            .arg(built)
            .arg("-")
            .output()?;
        ensure!(
            bytes.status.success(),
            "cannot strip {}",
            stripped.display()
        );
        fs::write(&stripped, &bytes.stdout)?;
        eprintln!(
            "xtask: {} ({} bytes)",
            stripped.display(),
            bytes.stdout.len()
        );
    }
    Ok(())
}

/// Runs clippy on the BPF programs.
pub fn clippy() -> Result<()> {
    cargo_for_bpf("clippy", Arch::HOST)?
        .args(["--", "-Dwarnings"])
        .run()
}

fn cargo_for_bpf(subcommand: &str, arch: Arch) -> Result<Command> {
    let library = rust::library_source()?;
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.context("CARGO_HOME is not set: run this through cargo")?;
    let mut flags = vec![
        format!("--cfg=bpf_target_arch=\"{}\"", arch.name()),
        format!("-Clinker={}", rust::bpf_linker()?.display()),
        // 32-bit arithmetic and jumps, which every supported kernel has.
        "-Ctarget-cpu=v3".to_owned(),
        "-Cdebuginfo=2".to_owned(),
        "-Clink-arg=--btf".to_owned(),
    ];
    // BTF names source files. The last prefix that matches wins.
    let registries = fs::read_dir(home.join("registry/src"))?.flatten();
    let renamed = [(root().join(""), "")]
        .into_iter()
        .chain(registries.map(|registry| (registry.path(), "crates")))
        .chain([(library.clone(), "library")]);
    flags.extend(renamed.map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display())));

    let mut cargo = cargo(subcommand);
    cargo
        .args("--release --bins --target bpfel-unknown-none -Zbuild-std=core".split(' '))
        .current_dir(root().join("pmu-ebpf"))
        .env("CARGO_TARGET_DIR", setup::cache()?.join("bpf-target"))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("RUSTC_WRAPPER", root().join("xtask/reproducible-rustc"))
        .env("RUSTC_WORKSPACE_WRAPPER", "")
        // The BPF target has no prebuilt `core`, and building one is an unstable feature.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library);
    Ok(cargo)
}
