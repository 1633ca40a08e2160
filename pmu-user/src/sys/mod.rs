//! Every syscall, ioctl and mmap that needs `unsafe`.
#![expect(unsafe_code, reason = "this module is where it lives")]

mod attr;
pub mod bpf;
#[cfg(feature = "cli")]
mod calibration_code;
mod counted_loop;
#[cfg(test)]
pub mod fake;
#[cfg(feature = "cli")]
mod hash_keys;
#[cfg(feature = "cli")]
mod http;
mod inherited;
mod invoker;
mod memory;
mod perf;
pub mod pfm;
mod process;
mod readable;
mod ring;
mod seekable;
mod shared;

pub use attr::{attr_bytes, attr_from_bytes};
#[cfg(feature = "cli")]
pub use calibration_code::CalibrationCode;
pub use counted_loop::counted_loop;
#[cfg(feature = "cli")]
pub use hash_keys::HashKeys;
#[cfg(feature = "cli")]
pub use http::http_agent;
pub use inherited::inherited;
pub use invoker::{Invoker, PasswdEntry};
pub use memory::{CACHE_LINE, trim_heap};
pub use perf::{PerfEvent, PidArg};
pub use process::{PreparedChild, ignores_hangup, raise_limit, reap, run_first};
pub use readable::watch_readable;
pub use ring::{BpfRing, KernelRing, Ring};
pub use seekable::seekable;
pub use shared::{SharedArray, Words};

/// A C call's result, or the errno that it set.
fn checked(result: i32) -> std::io::Result<i32> {
    if result < 0 {
        Err(std::io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
