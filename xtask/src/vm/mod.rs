//! QEMU guests that run the host's programs on Debian's kernels. `tests/vm` has the guest's side.

mod boot;
pub mod emulated_pmu;
mod job;
mod kernel;
mod machine;
mod models;
mod qemu;

use std::ffi::OsString;
use std::io::{self, IsTerminal as _, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};

use self::job::Job;
pub use self::kernel::Series;
pub use self::machine::Machine;
use self::qemu::Ports;
use crate::arch::Arch;
use crate::programs::Programs;
use crate::setup::tools;

/// Run a command as root in a guest, with pmu, workload and perf on its PATH
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cargo xtask vm -- pmu stat -a -- workload getppid 1000
  cargo xtask vm --kernel 6.1 --share out -- pmu record -g -- workload spin 500
  cargo xtask vm --machine zen4 -- pmu stat -e cycles,instructions -- workload spin 100
  cargo xtask vm --arch arm64 -- pmu stat -e cycles -- workload spin 100
  cargo xtask vm -- bash")]
pub struct Args {
    #[command(flatten)]
    guest: Guest,
    /// Take the programs from this folder and build nothing
    #[arg(long, value_name = "DIR")]
    programs: Option<PathBuf>,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let programs = match self.programs {
            Some(folder) => folder.canonicalize()?,
            None => Programs::build(self.guest.arch, &[])?.folder()?.to_owned(),
        };
        let mut stdout = io::stdout();
        let interactive = io::stdin().is_terminal() && stdout.is_terminal();
        let output = (!interactive).then_some(&mut stdout as &mut (dyn Write + Send));
        Ok(self.guest.run(&programs, &self.command, output)?.into())
    }
}

/// A machine to boot.
#[derive(Clone, clap::Args)]
pub struct Guest {
    /// Debian's kernel series
    #[arg(long, default_value = "6.12")]
    pub kernel: Series,
    /// An arm64 guest has an emulated PMU, and a small root of its own
    #[arg(long, default_value = "x86_64")]
    pub arch: Arch,
    /// The x86 machine. All but the plain one have an emulated PMU, on which the real drivers run
    #[arg(
        long,
        default_value = "plain",
        ignore_case = true,
        conflicts_with = "arch"
    )]
    pub machine: Machine,
    /// The topology, as QEMU's -smp takes it [default: the machine's]
    #[arg(long)]
    pub cpus: Option<String>,
    /// The CPU, as QEMU's -cpu takes it, such as Skylake-Server or EPYC-Milan
    #[arg(long, conflicts_with = "machine")]
    pub cpu_model: Option<String>,
    /// More kernel parameters, such as maxcpus=3
    #[arg(long, default_value = "")]
    pub append: String,
    /// A folder of the host's that the guest starts in and may write to [default: its own /tmp]
    #[arg(long, value_name = "DIR")]
    pub share: Option<PathBuf>,
    /// Stop the guest after this long
    #[arg(long, value_name = "SECONDS", default_value_t = Self::TIMEOUT)]
    pub timeout: u64,
}

impl Guest {
    const TIMEOUT: u64 = 1800;

    /// The default machine.
    pub fn new(arch: Arch, kernel: Series) -> Self {
        Self {
            kernel,
            arch,
            machine: Machine::Plain,
            cpus: None,
            cpu_model: None,
            append: String::new(),
            share: None,
            timeout: Self::TIMEOUT,
        }
    }

    /// An x86 machine.
    pub fn x86(machine: Machine, kernel: Series) -> Self {
        Self {
            machine,
            ..Self::new(Arch::X86_64, kernel)
        }
    }

    /// Downloads and builds what a boot needs, ahead of time.
    pub fn prepare(&self) -> Result<()> {
        boot::saved(self)?;
        Job::new(self, Path::new("/"), &[], false).map(drop)
    }

    /// Runs `command` with `programs` on its PATH, and gives its exit status.
    ///
    /// Its standard output goes to `output`; without one, it gets our terminal.
    pub fn run(
        &self,
        programs: &Path,
        command: &[OsString],
        output: Option<&mut (dyn Write + Send)>,
    ) -> Result<u8> {
        tools::provide(tools::EVERYWHERE)?;
        let job = Job::new(self, programs, command, output.is_none())?;
        let boot = boot::saved(self)?;
        let ports = if output.is_some() {
            Ports::Streams
        } else {
            Ports::Terminal
        };
        let mut qemu = qemu::command_line(self, &boot, job.folder(), ports)?;
        qemu.args(["-incoming", "exec:cat \"$STATE\""])
            .env("STATE", boot.join("state"));
        if output.is_some() {
            qemu.stdin(Stdio::null())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped());
        }
        let mut qemu = qemu.spawn().context("cannot start QEMU")?;
        let ended = thread::scope(|scope| {
            if let Some((mut from, to)) = qemu.stdout.take().zip(output) {
                scope.spawn(move || io::copy(&mut from, to));
            }
            if let Some(mut from) = qemu.stderr.take() {
                scope.spawn(move || io::copy(&mut from, &mut io::stderr()));
            }
            qemu::wait(&mut qemu, Duration::from_secs(self.timeout), || false)
        });
        ended
            .and_then(|()| job.status().context("the guest died"))
            .map_err(|error| anyhow!("{error}. Its console:\n{}", qemu::console(job.folder())))
    }
}
