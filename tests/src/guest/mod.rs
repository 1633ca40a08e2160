//! Changing the machine. Everything here refuses to run outside a guest.

mod cpus;
mod cycling;
mod kernel_log;
mod machine;
mod models;
mod setting;

use std::fs;
use std::path::Path;

pub use cpus::{CpuState, offline, online, online_cpus, set_online, suspend};
pub use cycling::{Burst, GETPPID, arrive_and_cycle, call_on, call_on_arrival};
pub use kernel_log::KernelLog;
pub use machine::{Machine, is_for_this_guest, machine, rate_of};
pub use models::Model;
pub use setting::{SampleRateLimit, Setting};

/// Whether this is a guest that `cargo xtask` booted.
pub fn in_guest() -> bool {
    fs::read_to_string("/proc/cmdline")
        .is_ok_and(|line| line.split_whitespace().any(|word| word == "PMU_GUEST=1"))
}

/// Ends the process unless this is a guest.
pub fn refuse_elsewhere() {
    if !in_guest() {
        eprintln!(
            "these tests change the machine: run them with `cargo xtask test guest`, `drivers` or `arm`"
        );
        std::process::exit(1);
    }
}

/// Ends a test program outside a guest, unless it is only to list its tests.
pub extern "C" fn only_list_elsewhere() {
    if std::env::args_os()
        .nth(1)
        .is_none_or(|first| first != "--list")
    {
        refuse_elsewhere();
    }
}

/// Makes a test program refuse to start outside a guest, before any of its tests runs.
#[macro_export]
macro_rules! only_in_a_guest {
    () => {
        #[used]
        #[allow(unsafe_code, reason = "the test harness has no hook before main")]
        #[unsafe(link_section = ".init_array")]
        static ONLY_IN_A_GUEST: extern "C" fn() = $crate::guest::only_list_elsewhere;
    };
}

/// The running kernel's series, such as `(6, 12)`, for the few answers that differ by kernel.
pub fn kernel_series() -> (u32, u32) {
    let release = read("/proc/sys/kernel/osrelease");
    let mut numbers = release.split('.').map_while(|part| part.parse().ok());
    numbers.next().zip(numbers.next()).expect("a version")
}

/// Empties `/proc/kallsyms` for the calling thread and its children. Reading it takes a guest seconds.
pub fn hide_kernel_symbols() {
    crate::private_mounts();
    rustix::mount::mount_bind("/dev/null", "/proc/kallsyms").expect("covering kallsyms");
}

/// The value in a file of `/sys` or `/proc`.
#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    match fs::read_to_string(path) {
        Ok(text) => text.trim_end().to_owned(),
        Err(error) => panic!("reading {}: {error}", path.display()),
    }
}

/// Writes to a file of `/sys` or `/proc`.
#[track_caller]
pub fn write(path: impl AsRef<Path>, value: &str) {
    refuse_elsewhere();
    let path = path.as_ref();
    if let Err(error) = fs::write(path, value) {
        panic!("writing {value:?} to {}: {error}", path.display());
    }
}
