//! AMD's precise events, which IBS serves.

use pmu_tests::guest::hide_kernel_symbols;
use pmu_tests::samples::{Sampling, count};
use pmu_tests::{Run, assert_near, pmu, run_on};

const PERIOD: u64 = 2_000_000;

/// They follow a command on either kernel, and keep to user code if asked.
fn precise_cycles_follow_a_command() {
    hide_kernel_symbols();
    for event in ["cycles:p", "cycles:ppu"] {
        let mut stream = pmu(&format!("stream --json -c {PERIOD} -e {event}"));
        let ran = stream.workload("spin 200 --rounds 1").succeeds();
        let samples = ran.records("sample");
        assert_eq!(count(&samples, "event", event), samples.len() as u64);
        let spinning = count(&samples, "symbol", "spin_here");
        assert_near((spinning * PERIOD) as f64, 200e6, 0.25);
        let in_kernel = samples
            .iter()
            .filter(|sample| sample["ip"].as_str() > Some("0xffff"));
        assert_eq!(in_kernel.count() == 0, event.ends_with('u'), "{ran}");
    }
}
run_on!(precise_cycles_follow_a_command: zen3_6_1, zen3_6_12);

/// A sampler that another program keeps off IBS is told so, and nothing of the NMI watchdog.
fn a_second_user_of_ibs_learns_the_cause() {
    hide_kernel_symbols();
    let first = Sampling::start(&mut pmu(&format!(
        "stream -a -c {} -e ibs_op//D",
        20 * PERIOD
    )));
    let ran = pmu("stream -e ibs_op//").workload("spin 50").run();
    assert!(
        ran.stderr.contains("IBS serves one event at a time"),
        "{ran}"
    );
    assert!(!ran.stderr.contains("watchdog"), "{ran}");
    first.stop();
}
run_on!(a_second_user_of_ibs_learns_the_cause: zen3_6_1, zen4_6_12);
