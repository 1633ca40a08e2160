//! A missing right is refused with a command that grants it, and that command works.

use pmu_tests::guest::Setting;
use pmu_tests::samples::count;
use pmu_tests::{Counted, Ran, Run, Unprivileged, tool};

const FAULTS: &str = "-- ./workload faults 100";

fn paranoid(level: &str) -> Setting {
    Setting::sysctl("kernel.perf_event_paranoid", level)
}

/// Has `words` refused, runs the advice that comes after `lead`, and runs them again.
#[track_caller]
fn follow_advice(words: &str, lead: &str) -> Ran {
    let user = Unprivileged::new();
    let refused = user.pmu(words).exits(2);
    let fix = refused.stderr.rsplit("fix: ").next().unwrap();
    let (_, advice) = fix.split_once(lead).unwrap_or_else(|| panic!("{refused}"));
    let advice = advice.split(", or ").next().unwrap();
    let as_root = format!("PATH=$PATH:/sbin; sudo() {{ \"$@\"; }}; {advice}");
    tool("sh", "-c").arg(as_root).succeeds();
    user.pmu(words).succeeds()
}

#[track_caller]
fn assert_sampled(ran: &Ran) {
    let samples = ran.records("sample");
    assert_eq!(count(&samples, "symbol", "touch_pages"), 100, "{ran}");
}

/// The level that is named is low enough, from Debian's default and from the kernel's.
#[test]
fn the_advised_paranoid_level_suffices() {
    for (level, flags) in [("3", ""), ("2", "-a")] {
        let _level = paranoid(level);
        let words = format!("stream --json -e page-faults -c 1 {flags} {FAULTS}");
        assert_sampled(&follow_advice(&words, "sudo "));
    }
    let _level = paranoid("2");
    let ran = follow_advice(&format!("stat -j -e cs:k {FAULTS}"), "sudo ");
    Counted::lines::<1>(&ran)[0].value_if("exact");
}

/// So are the capabilities, with which a process may not read all of its own folder in `/proc`.
#[test]
fn the_advised_capabilities_suffice() {
    for (level, flags) in [("3", "-a"), ("2", "-g --read cs --hotplug-hold 5")] {
        let _level = paranoid(level);
        let words = format!("stream --json -e page-faults -c 1 {flags} {FAULTS}");
        assert_sampled(&follow_advice(&words, "once: "));
    }
}
