//! The user registers that unwinding gets, in perf's order.

use pmu_common::ring::REGISTER_WORDS;

/// The registers that a sample holds, from a `pt_regs`.
#[cfg(target_arch = "x86_64")]
pub fn in_perf_order(saved: [u64; REGISTER_WORDS]) -> impl IntoIterator<Item = u64> {
    let [
        r15,
        r14,
        r13,
        r12,
        bp,
        bx,
        r11,
        r10,
        r9,
        r8,
        ax,
        cx,
        dx,
        si,
        di,
        _,
        ip,
        cs,
        flags,
        sp,
        ss,
        ..,
    ] = saved;
    [
        ax, bx, cx, dx, si, di, bp, sp, ip, flags, cs, ss, r8, r9, r10, r11, r12, r13, r14, r15,
    ]
}

#[cfg(target_arch = "aarch64")]
pub fn in_perf_order(saved: [u64; REGISTER_WORDS]) -> impl IntoIterator<Item = u64> {
    saved
}
