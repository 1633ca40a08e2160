//! QEMU and its command line.

use std::fs;
use std::path::Path;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use super::kernel::Kernel;
use super::{Guest, Machine, emulated_pmu};
use crate::arch::Arch;
use crate::setup::apt::{Archive, With};
use crate::setup::cached;
use crate::shell::{command, find_program};

const KERNEL_PARAMETERS: &str = concat!(
    "PMU_GUEST=1 loglevel=5 panic=-1 oops=panic suspend.pm_test_delay=0 ",
    // A busy host would set off these alarms.
    "nosoftlockup rcupdate.rcu_cpu_stall_suppress=1 ",
    // These save time under emulation. With fixed addresses, QEMU translates a program only once.
    "mitigations=off norandmaps init_on_alloc=0 transparent_hugepage=madvise apparmor=0 audit=0 ",
    "cryptomgr.notests",
);

const WITH_PMU: [&str; 4] = [
    // An instruction takes 4 ns, however busy the host is. So no counter sees the host stall.
    "-icount",
    "shift=2",
    // pmu knows a guest by its firmware's vendor too.
    "-smbios",
    "type=1,manufacturer=Model",
];

/// On so slow a CPU, the kernel would go on lowering its limit on the sampling rate.
const PARAMETERS_WITH_PMU: &str = "sysctl.kernel.perf_cpu_time_max_percent=0";

/// Our own build for a machine with a PMU. For others the QEMU on `PATH`, or else Debian's,
/// unpacked: installing it can remove other packages.
pub fn program(guest: &Guest) -> Result<Command> {
    let name = format!("qemu-system-{}", guest.arch.name());
    // So that no guest outlives xtask.
    let mut qemu = command("setpriv", "--pdeathsig TERM");
    let has_pmu = guest.machine != Machine::Plain;
    if let Some(installed) = find_program(&name).filter(|_| !has_pmu) {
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
    if has_pmu {
        qemu.arg(emulated_pmu::build()?);
    } else {
        let libraries = format!("lib/{}-linux-gnu", Arch::HOST.name());
        let libraries = [folder.join("usr").join(&libraries), folder.join(libraries)];
        qemu.arg(folder.join("usr/bin").join(name))
            .env("QEMU_MODULE_DIR", libraries[0].join("qemu"))
            .env("LD_LIBRARY_PATH", std::env::join_paths(libraries)?);
    }
    for firmware in ["qemu", "seabios"] {
        qemu.arg("-L").arg(folder.join("usr/share").join(firmware));
    }
    Ok(qemu)
}

/// The machine's hardware and kernel parameters.
pub fn machine(guest: &Guest) -> Vec<String> {
    let (board, cpu, parameters) = match guest.arch {
        Arch::X86_64 => (
            "q35,sata=off,smbus=off",
            &*guest.machine.cpu(),
            "console=ttyS0 tsc=reliable no_timer_check",
        ),
        Arch::Aarch64 => ("virt,gic-version=3", "cortex-a57,pmu=on", "console=ttyAMA0"),
    };
    let topology = guest.cpus.as_deref().unwrap_or(guest.machine.topology());
    let (for_pmu, pmu_parameters): (&[&str], _) = match guest.machine {
        Machine::Plain => (&[], "nowatchdog"),
        _ => (&WITH_PMU, PARAMETERS_WITH_PMU),
    };
    let parameters = format!(
        "{KERNEL_PARAMETERS} {parameters} {pmu_parameters} PMU_MACHINE={} {}",
        guest.machine.name(),
        guest.append
    );
    let options = [
        ["-M", board],
        ["-m", "2G"],
        ["-smp", topology],
        // Not KVM: some hosts offer one that boots nothing, and the arm64 tests need QEMU's PMU.
        // With a thread for each CPU, spinning on a descheduled one wastes a small host's time.
        ["-accel", "tcg,thread=single"],
        ["-cpu", guest.cpu_model.as_deref().unwrap_or(cpu)],
        ["-append", &parameters],
        ["-device", "virtio-serial-pci"],
        ["-device", "virtconsole,chardev=tty"],
        ["-device", "virtserialport,chardev=stdout,nr=1"],
        ["-device", "virtserialport,chardev=stderr,nr=2"],
        ["-device", "virtserialport,chardev=go,nr=3"],
    ];
    options
        .as_flattened()
        .iter()
        .chain(for_pmu)
        .map(|&word| word.to_owned())
        .collect()
}

/// What a guest's ports lead to.
#[derive(Clone, Copy)]
pub enum Ports {
    /// Nothing, so that init waits.
    Unplugged,
    /// QEMU's standard output and error.
    Streams,
    /// QEMU's terminal.
    Terminal,
}

/// QEMU for a guest that boots from `boot`, and keeps its files in `job`.
pub fn command_line(guest: &Guest, boot: &Path, job: &Path, ports: Ports) -> Result<Command> {
    let mut qemu = program(guest)?;
    qemu.args("-nodefaults -display none -nic none -no-reboot".split(' '))
        .args(machine(guest))
        .arg("-kernel")
        .arg(Kernel::get(guest.kernel, guest.arch)?.image())
        .arg("-initrd")
        .arg(boot.join("initramfs"))
        .args([
            "-serial",
            &format!("file:{}", job.join("console").display()),
        ]);

    export(&mut qemu, "host,readonly=on", Path::new("/"));
    export(&mut qemu, "job", job);
    export(&mut qemu, "share", guest.share.as_deref().unwrap_or(job));

    let go = format!("pipe,path={}", job.join("go").display());
    let backends = match ports {
        Ports::Unplugged => ["null"; 4],
        Ports::Streams => [
            "null",
            "file,path=/dev/stdout",
            "file,path=/dev/stderr",
            &go,
        ],
        Ports::Terminal => ["stdio,signal=off", "null", "null", &go],
    };
    for (id, backend) in ["tty", "stdout", "stderr", "go"].into_iter().zip(backends) {
        qemu.args(["-chardev", &format!("{backend},id={id}")]);
    }
    Ok(qemu)
}

/// Waits for QEMU's end or for `done`, and stops QEMU if neither comes within `limit`.
pub fn wait(qemu: &mut Child, limit: Duration, done: impl Fn() -> bool) -> Result<()> {
    let start = Instant::now();
    while qemu.try_wait()?.is_none() && !done() {
        if start.elapsed() > limit {
            // Unlike a kill, this lets QEMU restore the terminal.
            kill_process(Pid::from_child(qemu), Signal::TERM)?;
            qemu.wait()?;
            bail!("the guest was stopped after {} s", limit.as_secs());
        }
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// What the kernel and init have printed.
pub fn console(job: &Path) -> String {
    String::from_utf8_lossy(&fs::read(job.join("console")).unwrap_or_default()).into_owned()
}

/// Offers a folder over 9p. `tag` may be followed by more options.
fn export(qemu: &mut Command, tag: &str, folder: &Path) {
    let path = folder.to_string_lossy().replace(',', ",,");
    let options = "local,security_model=none,multidevs=remap";
    qemu.args(["-virtfs", &format!("{options},path={path},mount_tag={tag}")]);
}
