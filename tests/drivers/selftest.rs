//! `pmu doctor --selftest`. Its checks that set cycles against cycles hold on an emulated PMU too.

use pmu_tests::guest::{SampleRateLimit, hide_kernel_symbols, offline};
use pmu_tests::{Run, pmu, run_on};
use serde_json::Value;

/// The name and the status of each check whose name contains `only`.
fn checks(only: &str) -> Vec<String> {
    let report = pmu("doctor --selftest --json --only")
        .arg(only)
        .run()
        .json();
    let checks = report["sections"][4]["checks"].as_array().unwrap();
    let spelled = |check: &Value| match check["status"].as_str().unwrap() {
        "failed" => check.to_string(),
        status => format!("{}: {status}", check["name"].as_str().unwrap()),
    };
    checks.iter().map(spelled).collect()
}

/// Ratios hold under throttling and switches, and no sample vanishes beside another sampler.
fn ratios_and_two_samplers_pass() {
    hide_kernel_symbols();
    let limit = SampleRateLimit::new(500);
    assert_eq!(
        checks("ratios"),
        ["core throttled ratios: ok", "core switching ratios: ok"]
    );
    assert_eq!(
        checks("core samples"),
        ["core samples: missing"],
        "it is throttled"
    );
    drop(limit);
    assert_eq!(checks("two samplers"), ["core two samplers: ok"]);
}
run_on!(ratios_and_two_samplers_pass: zen4_6_12);

/// A kind of core with no CPU online is said to be untested.
fn each_kind_of_core_is_checked() {
    hide_kernel_symbols();
    assert_eq!(
        checks("first"),
        ["cpu_core first sample: ok", "cpu_atom first sample: ok"]
    );
    let _small = [offline(2), offline(3)];
    assert_eq!(checks("cpu_atom"), ["cpu_atom: missing"]);
}
run_on!(each_kind_of_core_is_checked: alderlake_6_1);

/// The emulated `instructions` count time, and the self-test notices that they are wrong.
fn the_selftest_fails_a_pmu_that_miscounts() {
    assert_eq!(checks("software count"), ["software count: ok"]);
    let report = pmu("doctor --selftest --json --only instructions")
        .exits(1)
        .json();
    assert_eq!(
        report["sections"][4]["checks"][0]["status"], "failed",
        "{report}"
    );
}
run_on!(the_selftest_fails_a_pmu_that_miscounts: zen3_6_12);
