//! Every syscall, ioctl and mmap that needs `unsafe`.
#![expect(unsafe_code, reason = "this module is where it lives")]

mod attr;
pub mod pfm;

pub use attr::{attr_bytes, attr_from_bytes};
