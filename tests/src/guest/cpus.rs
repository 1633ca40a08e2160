//! CPU hotplug and suspend.

use super::{Model, Setting, read, write};

/// A CPU that goes back to its earlier state when this is dropped.
pub type CpuState = Setting;

fn switch(cpu: u32) -> String {
    format!("/sys/devices/system/cpu/cpu{cpu}/online")
}

/// Takes a CPU offline until the result is dropped.
#[track_caller]
pub fn offline(cpu: u32) -> CpuState {
    Setting::file(switch(cpu), "0")
}

/// Brings a CPU online until the result is dropped.
#[track_caller]
pub fn online(cpu: u32) -> CpuState {
    Setting::file(switch(cpu), "1")
}

/// Switches a CPU and leaves it so. The guest's runner restores CPUs between tests.
#[track_caller]
pub fn set_online(cpu: u32, online: bool) {
    write(switch(cpu), if online { "1" } else { "0" });
}

/// The CPUs that are online now.
pub fn online_cpus() -> Vec<u32> {
    let number = |text: &str| text.parse::<u32>().expect("a CPU number");
    read("/sys/devices/system/cpu/online")
        .split(',')
        .flat_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            number(first)..=number(last)
        })
        .collect()
}

/// Suspends to RAM as far as freezing tasks and stopping every CPU but the first, then resumes.
#[track_caller]
pub fn suspend() {
    let _awake = Model::load("keep_awake");
    write("/sys/power/mem_sleep", "deep");
    write("/sys/power/pm_test", "processors");
    write("/sys/power/state", "mem");
}
