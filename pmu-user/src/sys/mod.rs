//! Every syscall, ioctl and mmap that needs `unsafe`.
#![expect(unsafe_code, reason = "this module is where it lives")]
