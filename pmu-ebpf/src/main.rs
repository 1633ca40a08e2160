//! The BPF programs. They are thin: they read, ask `pmu-common`, and emit.
#![no_std]
#![no_main]

#[macro_use]
mod maps;

mod counters;
mod hotplug;
mod kernel;
mod sample;
mod threads;
mod uncore;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// The verifier refuses any program that could get here.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
