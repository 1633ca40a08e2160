//! The machines of `tests/machines`, and which tests run on which.

use super::{kernel_series, read};

/// Makes a function a test in each of the guests named: a machine and a kernel.
///
/// `run_on!(ipc_is_two: zen4_6_1, spr_6_12);` gives `ipc_is_two::on::zen4_6_1` and one more.
#[macro_export]
macro_rules! run_on {
    ($test:ident: $($place:ident),+ $(,)?) => {
        mod $test {
            mod on {
                $(#[test]
                fn $place() {
                    super::super::$test();
                })+
            }
        }
    };
}

/// What `cargo xtask vm --machine` chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Machine {
    /// No emulated x86 PMU.
    Plain,
    /// AMD Milan, in two sockets.
    Zen3,
    /// AMD Genoa, in two sockets.
    Zen4,
    /// Skylake-SP: CPUs 0 and 1 are siblings, and so are 2 and 3.
    Skylake,
    /// Sapphire Rapids, in two sockets.
    Spr,
    /// Alder Lake: CPUs 0 and 1 are big, 2 and 3 small.
    Alderlake,
}

impl Machine {
    /// Whether it has IBS rather than PEBS.
    pub fn is_amd(self) -> bool {
        matches!(self, Self::Zen3 | Self::Zen4)
    }
}

fn machine_name() -> String {
    let parameters = read("/proc/cmdline");
    let mut words = parameters.split_whitespace();
    let name = words.find_map(|word| word.strip_prefix("PMU_MACHINE="));
    name.expect("a guest").to_owned()
}

/// The machine that this guest is.
pub fn machine() -> Machine {
    clap::ValueEnum::from_str(&machine_name(), false).expect("a known machine")
}

/// Whether the test of this name runs here. One that names no guest runs on the plain machines.
pub fn is_for_this_guest(test: &str) -> bool {
    let (major, minor) = kernel_series();
    match test.split_once("::on::") {
        Some((_, place)) => place == format!("{}_{major}_{minor}", machine_name()),
        None => machine() == Machine::Plain,
    }
}

/// How often an event with no rate of its own occurs in a microsecond, or in 1,000 cycles.
///
/// `code` is its `config`, or its `config1` if it is an offcore, load latency or front-end event.
pub fn rate_of(code: u64) -> f64 {
    (1 + code % 997) as f64
}
