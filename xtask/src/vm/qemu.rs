//! QEMU and its command line.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Guest;
use super::job::Job;
use crate::arch::Arch;
use crate::setup::apt::{Archive, With};
use crate::setup::cached;
use crate::shell::{command, find_program};

const KERNEL_PARAMETERS: &str = "PMU_GUEST=1 quiet loglevel=5 panic=-1 oops=panic mitigations=off \
    suspend.pm_test_delay=0 cryptomgr.notests";

/// The QEMU on `PATH`, or else Debian's, unpacked: installing it can remove other packages.
pub fn program(arch: Arch) -> Result<Command> {
    let name = format!("qemu-system-{}", arch.name());
    // So that no guest outlives xtask.
    let mut qemu = command("setpriv", "--pdeathsig TERM");
    if let Some(installed) = find_program(&name) {
        qemu.arg(installed);
        return Ok(qemu);
    }
    let folder = cached("qemu", |folder| {
        let packages = [
            "qemu-system-x86",
            "qemu-system-arm",
            "qemu-system-common",
            "qemu-system-data",
            "seabios",
        ];
        Archive::open(Arch::HOST)?.unpack(&packages, With::WhatTheHostLacks, folder)
    })?;
    let libraries = format!("lib/{}-linux-gnu", Arch::HOST.name());
    let libraries = [folder.join("usr").join(&libraries), folder.join(libraries)];
    qemu.arg(folder.join("usr/bin").join(name))
        .env("QEMU_MODULE_DIR", libraries[0].join("qemu"))
        .env("LD_LIBRARY_PATH", std::env::join_paths(libraries)?);
    for firmware in ["qemu", "seabios"] {
        qemu.arg("-L").arg(folder.join("usr/share").join(firmware));
    }
    Ok(qemu)
}

pub fn command_line(guest: &Guest, job: &Job) -> Result<Command> {
    let (machine, cpu, parameters) = match guest.arch {
        Arch::X86_64 => (
            "q35,sata=off,smbus=off",
            "qemu64",
            "console=ttyS0 tsc=reliable no_timer_check",
        ),
        Arch::Aarch64 => ("virt,gic-version=3", "cortex-a57,pmu=on", "console=ttyAMA0"),
    };
    // The tests expect an arm64 guest to have QEMU's PMU, so it is always emulated.
    let kvm = guest.arch == Arch::X86_64
        && guest.arch == Arch::HOST
        && File::options().write(true).open("/dev/kvm").is_ok();

    let mut qemu = program(guest.arch)?;
    qemu.args("-nodefaults -display none -nic none -no-reboot -m 2G".split(' '))
        .args(["-M", machine, "-smp", &guest.cpus])
        .args(["-accel", if kvm { "kvm" } else { "tcg,thread=multi" }])
        .args(["-cpu", guest.cpu_model.as_deref().unwrap_or(cpu)])
        .args([
            "-append",
            &format!("{KERNEL_PARAMETERS} {parameters} {}", guest.append),
        ])
        .arg("-kernel")
        .arg(job.kernel.image())
        .arg("-initrd")
        .arg(job.path("initramfs"))
        .args([
            "-serial",
            &format!("file:{}", job.path("console").display()),
        ])
        .args(["-device", "virtio-serial-pci"]);

    export(&mut qemu, "host,readonly=on", Path::new("/"));
    export(&mut qemu, "job", job.folder());
    if let Some(share) = &guest.share {
        export(&mut qemu, "share", share);
    }
    if job.interactive {
        qemu.args("-chardev stdio,id=tty,signal=off -device virtconsole,chardev=tty".split(' '));
    } else {
        for (port, stream) in [(1, "stdout"), (2, "stderr")] {
            qemu.args(["-chardev", &format!("file,id={stream},path=/dev/{stream}")])
                .args([
                    "-device",
                    &format!("virtserialport,chardev={stream},nr={port}"),
                ]);
        }
    }
    Ok(qemu)
}

/// Offers a folder over 9p. `tag` may be followed by more options.
fn export(qemu: &mut Command, tag: &str, folder: &Path) {
    let path = folder.to_string_lossy().replace(',', ",,");
    let options = "local,security_model=none,multidevs=remap";
    qemu.args(["-virtfs", &format!("{options},path={path},mount_tag={tag}")]);
}
