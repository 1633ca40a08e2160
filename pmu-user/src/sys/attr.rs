//! `perf_event_attr` as the bytes that files hold.

use perf_event_open_sys::bindings::perf_event_attr;

const SIZE: usize = size_of::<perf_event_attr>();

/// The attr's bytes in this machine's order.
pub fn attr_bytes(attr: &perf_event_attr) -> [u8; SIZE] {
    // SAFETY: the struct is made of integers and of unions whose members are integers of one
    // size, and the kernel's ABI leaves no padding between them: every byte is initialised.
    unsafe { std::mem::transmute(*attr) }
}

/// The attr of any version: fields that `bytes` lacks are 0, and those that we lack are dropped.
pub fn attr_from_bytes(bytes: &[u8]) -> perf_event_attr {
    let mut whole = [0; SIZE];
    let known = bytes.len().min(SIZE);
    whole[..known].copy_from_slice(&bytes[..known]);
    // SAFETY: the struct is made of integers, for which any bytes are valid.
    unsafe { std::mem::transmute(whole) }
}
