//! The machines behave as `tests/README.md` says, as perf sees them.

use pmu_tests::guest::{Machine, machine, rate_of};
use pmu_tests::{Counted, Run, assert_near, perf, run_on};

/// A cycle is a nanosecond, and other events keep their rates.
fn events_keep_their_rates() {
    let pmu = match machine() {
        Machine::Alderlake => "cpu_core",
        _ => "cpu",
    };
    let events = ["cpu-cycles", "instructions", "event=0x11,umask=1"];
    let events = events.map(|event| format!("{pmu}/{event}/")).join(",");
    let ran = perf(&format!("stat -j -e task-clock,{events} taskset -c 1"))
        .arg(pmu_tests::workload_path())
        .words("spin 100")
        .succeeds();
    let [clock, cycles, instructions, other] = Counted::lines(&ran).map(|line| line.value());
    assert!((0.8..1.01).contains(&(cycles / clock / 1e6)), "{ran}");
    assert_near(instructions / cycles, 2.0, 0.01);
    assert_near(other / cycles * 1e3, rate_of(0x111), 0.01);
}
run_on!(events_keep_their_rates: zen3_6_1, zen4_6_12, skylake_6_1, spr_6_12, alderlake_6_12);
