//! Offcore response events, whose rate tells what reached the register.

use std::process::Command;

use pmu_tests::guest::{Machine, machine, rate_of};
use pmu_tests::{Counted, Run, assert_near, pmu, run_on, test_data};

/// The PMU of CPU 1, and its first offcore event's code.
fn offcore_event() -> (&'static str, u64) {
    match machine() {
        Machine::Skylake => ("cpu", 0x1b7),
        Machine::Alderlake => ("cpu_core", 0x12a),
        _ => ("cpu", 0x12a),
    }
}

/// Counts `events` on CPU 1, each of which must have `status` and the rate of its register's value.
#[track_caller]
fn assert_rates(stat: &mut Command, events: &[(String, u64)], status: &str, tolerance: f64) {
    let (core, _) = offcore_event();
    stat.words(&format!("-j -C 1 -e {core}/cpu-cycles/D"));
    for (event, _) in events {
        stat.args(["-e", event]);
    }
    let lines = Counted::all(&stat.workload("spin 200 --cpu 1").succeeds());
    assert_eq!(lines.len(), 1 + events.len());
    for (line, (_, response)) in lines[1..].iter().zip(events) {
        let rate = 1e3 * line.value_if(status) / lines[0].value_if("exact");
        assert_near(rate, rate_of(*response), tolerance);
    }
}

fn by_term(response: u64) -> (String, u64) {
    let (core, code) = offcore_event();
    let event = code & 0xff;
    (
        format!("{core}/event={event:#x},umask=1,offcore_rsp={response:#x}/"),
        response,
    )
}

/// Two values fit at once, whether they are written as raw codes or as terms.
fn raw_codes_and_terms_reach_the_registers() {
    let (core, code) = offcore_event();
    let raw = (
        format!("{core}/config={code:#x},config1=0x10001/"),
        0x1_0001,
    );
    assert_rates(
        &mut pmu("stat"),
        &[raw, by_term(0x3f_803c_0002)],
        "exact",
        0.002,
    );
}
run_on!(raw_codes_and_terms_reach_the_registers: skylake_6_1, skylake_6_12, spr_6_1, spr_6_12, alderlake_6_12);

/// A third value takes turns with them, and all scale to their rates.
fn a_third_value_takes_turns() {
    let events = [0x1_0001, 0x1_0002, 0x1_0004].map(by_term);
    assert_rates(&mut pmu("stat"), &events, "scaled", 0.15);
}
run_on!(a_third_value_takes_turns: skylake_6_12, spr_6_1);

/// A name from Intel's table, and one that is put together from its parts, give the table's bits.
fn names_reach_the_registers() {
    let Some(tables) = test_data("events/intel-perfmon") else {
        return;
    };
    let events = match machine() {
        Machine::Skylake => [
            (
                "OFFCORE_RESPONSE.DEMAND_DATA_RD.L3_MISS.ANY_SNOOP",
                0x3f_bc00_0001,
            ),
            (
                "offcore/request=DEMAND_RFO,response=ANY_RESPONSE/",
                0x1_0002,
            ),
        ],
        _ => [
            ("OCR.DEMAND_DATA_RD.L3_MISS", 0x3f_bfc0_0001),
            (
                "offcore/request=DEMAND_DATA_RD+DEMAND_CODE_RD,response=L3_MISS/",
                0x3f_bfc0_0005,
            ),
        ],
    };
    let events = events.map(|(name, response)| (name.to_owned(), response));
    assert_rates(
        pmu("stat --events-dir").arg(tables),
        &events,
        "exact",
        0.002,
    );
}
run_on!(names_reach_the_registers: skylake_6_1, spr_6_12);
