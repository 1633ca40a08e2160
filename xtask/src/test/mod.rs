//! The whole test suite, in stages.

mod layers;
mod licences;
mod lint;
mod packages;
mod places;
mod suites;
mod tally;

use std::process::ExitCode;
use std::{env, thread};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use self::suites::{IN_GUEST, ON_ARM, ON_DRIVERS, ON_HOST, ON_X86, Suites};
use self::tally::Tally;
use crate::arch::Arch;
use crate::ebpf;
use crate::programs::{self, Programs};
use crate::setup::{rust, tools};
use crate::vm::{Guest, Machine, Series, emulated_pmu};

/// Run the tests: one stage, or all of them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cargo xtask test
  cargo xtask test host record::
  cargo xtask test guest --kernel 6.1 hotplug
  cargo xtask test drivers --machine zen4 ibs::")]
pub struct Args {
    stage: Option<Stage>,
    /// Run only the tests whose names contain this
    #[arg(default_value = "")]
    filter: String,
    /// Boot only this kernel
    #[arg(long)]
    kernel: Option<Series>,
    /// Boot only this machine
    #[arg(long, ignore_case = true)]
    machine: Option<Machine>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Stage {
    /// rustfmt, clippy, rustdoc, licences, and whether the BPF objects are up to date
    Lint,
    /// Unit and documentation tests
    Unit,
    /// tests/offline and tests/command, on this machine
    Host,
    /// tests/command and tests/guest, in x86-64 guests
    Guest,
    /// tests/drivers, on Intel's and AMD's drivers in x86-64 guests with an emulated PMU
    Drivers,
    /// tests/arm, in an arm64 guest
    Arm,
    /// The .deb and the tarball, made from the unoptimised pmu and unpacked
    Packages,
    /// The guests' stages on freshly built BPF objects, unless they equal the checked-in ones
    FreshBpf,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        require_data_in_ci()?;
        let suites = Suites {
            filter: self.filter,
            kernel: self.kernel,
            machine: self.machine,
            tally: Tally::default(),
        };
        match self.stage {
            Some(stage) => run(&suites, stage, None),
            None => run_all(&suites),
        }
        Ok(suites.tally.finish())
    }
}

/// Tests pass without their outside data. In CI, that must be no accident.
fn require_data_in_ci() -> Result<()> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    ensure!(
        !is_set("CI") || is_set("PMU_TEST_DATA") || is_set("PMU_TEST_WITHOUT_DATA"),
        "CI is set and PMU_TEST_DATA is not, so tests would be left out: \
         name the data's folder, or set PMU_TEST_WITHOUT_DATA=1"
    );
    Ok(())
}

/// Runs a stage on programs that are already `built`, or else builds those that it needs.
fn run(suites: &Suites, stage: Stage, built: Option<&Programs>) {
    let programs = |arch, tests| {
        built
            .cloned()
            .map_or_else(|| Programs::build(arch, tests), Ok)
    };
    let tally = &suites.tally;
    match stage {
        Stage::Lint => lint::run(tally),
        Stage::Unit => tally.stage("unit tests", || suites.unit()),
        Stage::Host => tally.stage("host tests", || {
            suites.host(&programs(Arch::HOST, &ON_HOST)?)
        }),
        Stage::Packages => tally.check("packages", || packages::check(&programs(Arch::HOST, &[])?)),
        Stage::Guest => tally.stage("guest tests", || {
            suites.x86(&programs(Arch::X86_64, &IN_GUEST)?, &IN_GUEST)
        }),
        Stage::Drivers => tally.stage("driver tests", || {
            suites.x86(&programs(Arch::X86_64, &ON_DRIVERS)?, &ON_DRIVERS)
        }),
        Stage::Arm => tally.stage("arm64 tests", || {
            suites.arm(&programs(Arch::Aarch64, &ON_ARM)?)
        }),
        Stage::FreshBpf => check_objects(suites, ebpf::build_fresh()),
    }
}

/// Runs every stage, and keeps spare cores busy with what the later ones need.
///
/// That work's failures are dropped: the stage that needs it tries again, and reports them.
fn run_all(suites: &Suites) {
    thread::scope(|scope| {
        let downloads = scope.spawn(|| {
            download_ahead().ok();
            scope.spawn(|| in_background(emulated_pmu::build).ok());
        });
        run(suites, Stage::Unit, None);
        let built = Programs::build(Arch::HOST, &[&ON_HOST[..], &ON_X86].concat());
        downloads.join().expect("no panic");
        scope.spawn(|| in_background(|| Programs::build(Arch::Aarch64, &ON_ARM)).ok());
        for stage in [Stage::Host, Stage::Packages] {
            run(suites, stage, built.as_ref().ok());
        }
        // As one stage, so that no core waits for the last guest of either.
        (suites.tally).stage("guest and driver tests", || suites.x86(&built?, &ON_X86));
    });
    let built = Programs::build(Arch::Aarch64, &ON_ARM).ok();
    let objects = thread::scope(|scope| {
        scope.spawn(|| in_background(|| run(suites, Stage::Lint, None)));
        let objects = scope.spawn(|| in_background(ebpf::build_fresh));
        run(suites, Stage::Arm, built.as_ref());
        objects.join().expect("no panic")
    });
    check_objects(suites, objects);
}

/// This may put other objects into the checkout for a while, so nothing runs beside it.
fn check_objects(suites: &Suites, fresh: Result<TempDir>) {
    (suites.tally).stage("fresh BPF objects", || suites.fresh_bpf(fresh?.path()));
}

fn download_ahead() -> Result<()> {
    rust::library_source()?;
    rust::bpf_linker()?;
    tools::provide(tools::EVERYWHERE)?;
    tools::provide(tools::HOST_ONLY)?;
    programs::cross_toolchain(Arch::Aarch64)?;
    emulated_pmu::configured_source()?;
    for kernel in Series::ALL {
        Guest::x86(Machine::Plain, kernel).prepare()?;
    }
    Guest::new(Arch::Aarch64, suites::ARM_KERNEL).prepare()
}

/// Lowers the calling thread for good, and the programs that it starts, so that tests come first.
fn in_background<T>(work: impl FnOnce() -> T) -> T {
    // Anyone may lower a priority.
    let _ = rustix::process::setpriority_process(None, 19);
    work()
}
