//! Booting a machine once and saving it, so that every later run starts in a second.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash as _, Hasher as _};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use super::Guest;
use super::kernel::Kernel;
use super::qemu::{self, Ports};
use crate::arch::Arch;
use crate::setup::apt::{Archive, With};
use crate::setup::cached;
use crate::shell::{Finish, command, root};

const LIMIT: Duration = Duration::from_secs(600);

/// A folder with the machine's `initramfs`, and its `state` at the point where init waits.
pub fn saved(guest: &Guest) -> Result<PathBuf> {
    let kernel = Kernel::get(guest.kernel, guest.arch)?;
    let init = root().join("tests/vm/init");
    let mut program = qemu::program(guest)?;
    // The path of a QEMU with our PMU holds the PMU's hash.
    let version = (program.arg("--version").read()?, format!("{program:?}"));
    let mut hash = DefaultHasher::new();
    (version, qemu::machine(guest), fs::read(&init)?).hash(&mut hash);
    let name = format!("booted-{}-{:x}", kernel.release, hash.finish());
    cached(&name, |folder| {
        let files = [init, kernel.boot_modules(), busybox(guest.arch)?];
        write_initramfs(&files, &folder.join("initramfs"))?;
        // An emulated boot dies now and then. That says nothing about any test.
        boot(guest, folder).or_else(|_| boot(guest, folder))
    })
}

fn boot(guest: &Guest, folder: &Path) -> Result<()> {
    let mut qemu = qemu::command_line(guest, folder, folder, Ports::Unplugged)?
        .args(["-monitor", "stdio"])
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .context("cannot start QEMU")?;
    let is_up = || qemu::console(folder).contains("init: waiting for a job");
    let in_time = qemu::wait(&mut qemu, LIMIT, is_up).is_ok();
    ensure!(
        in_time && is_up(),
        "the guest does not boot:\n{}",
        qemu::console(folder)
    );

    let monitor = qemu.stdin.as_mut().context("no pipe")?;
    writeln!(monitor, "migrate_set_parameter max-bandwidth 100G")?;
    writeln!(monitor, "migrate \"exec:cat >state\"\nquit")?;
    qemu::wait(&mut qemu, LIMIT, || false)?;
    ensure!(folder.join("state").exists(), "QEMU did not save the guest");
    Ok(())
}

fn write_initramfs(files: &[PathBuf], to: &Path) -> Result<()> {
    let tree = tempfile::tempdir()?;
    command("cp", "-r").args(files).arg(tree.path()).run()?;
    command(busybox(Arch::HOST)?, "sh -c")
        .arg("find . | cpio -o -H newc")
        .current_dir(&tree)
        .stdout(File::create(to)?)
        .read()?;
    Ok(())
}

fn busybox(arch: Arch) -> Result<PathBuf> {
    let unpack =
        |folder: &Path| Archive::open(arch)?.unpack(&["busybox-static"], With::Nothing, folder);
    Ok(cached(&format!("busybox-{}", arch.debian()), unpack)?.join("bin/busybox"))
}
