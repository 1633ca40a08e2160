//! The whole test suite, in stages.

mod licences;
mod lint;
mod suites;
mod tally;

use std::process::ExitCode;
use std::thread;

use anyhow::Result;

use self::suites::Selection;
use self::tally::Tally;
use crate::arch::Arch;
use crate::programs;
use crate::setup::{rust, tools};
use crate::vm::{Guest, Series};

/// Run the tests: one stage, or all of them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cargo xtask test
  cargo xtask test host record::
  cargo xtask test guest --kernel 6.1 hotplug")]
pub struct Args {
    stage: Option<Stage>,
    /// Run only the tests whose names contain this
    #[arg(default_value = "")]
    filter: String,
    /// Boot only this kernel
    #[arg(long)]
    kernel: Option<Series>,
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
    /// tests/arm, in an arm64 guest
    Arm,
    /// The guest stage on freshly built BPF objects, unless they equal the checked-in ones
    FreshBpf,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let tally = Tally::default();
        let selection = Selection {
            filter: self.filter,
            kernel: self.kernel,
        };
        let run = |stage| match stage {
            Stage::Lint => lint::run(&tally),
            Stage::Unit => tally.stage("unit tests", || suites::unit(&selection, &tally)),
            Stage::Host => tally.stage("host tests", || suites::host(&selection, &tally)),
            Stage::Guest => tally.stage("guest tests", || suites::guest(&selection, &tally)),
            Stage::Arm => tally.stage("arm64 tests", || suites::arm(&selection, &tally)),
            Stage::FreshBpf => tally.stage("fresh BPF objects", || {
                suites::fresh_bpf(&selection, &tally)
            }),
        };
        if let Some(stage) = self.stage {
            run(stage);
        } else {
            thread::scope(|scope| {
                // A stage reports the failure when it tries again.
                scope.spawn(|| download_ahead().ok());
                run(Stage::Unit);
                run(Stage::Lint);
            });
            for stage in [Stage::Host, Stage::Guest, Stage::Arm, Stage::FreshBpf] {
                run(stage);
            }
        }
        Ok(tally.finish())
    }
}

/// Gets what the later stages need, while the first ones compile.
fn download_ahead() -> Result<()> {
    rust::library_source()?;
    rust::bpf_linker()?;
    tools::provide(tools::EVERYWHERE)?;
    tools::provide(tools::HOST_ONLY)?;
    for kernel in Series::ALL {
        Guest::new(Arch::X86_64, kernel).prepare()?;
    }
    programs::cross_toolchain(Arch::Aarch64)?;
    Guest::new(Arch::Aarch64, suites::ARM_KERNEL).prepare()
}
