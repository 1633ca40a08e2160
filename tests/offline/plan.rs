//! `pmu plan` on built descriptions of Intel, AMD and Arm machines.

use pmu_tests::{Ran, Run, Sysfs, test_data};
use serde_json::{Value, json};

fn plan(sysfs: &Sysfs, words: &str) -> Value {
    sysfs.pmu(&format!("plan --json {words}")).succeeds().json()
}

/// One key of each event.
fn column(plan: &Value, key: &str) -> Value {
    let events = plan["events"].as_array().expect("events");
    events.iter().map(|event| event[key].clone()).collect()
}

#[track_caller]
fn refused(sysfs: &Sysfs, words: &str, says: &[&str]) -> Ran {
    let ran = sysfs.pmu(&format!("plan {words}")).exits(2);
    for phrase in says.iter().chain(&["fix: "]) {
        assert!(ran.stderr.contains(phrase), "no {phrase:?} in {ran}");
    }
    ran
}

/// `count` raw events from `first` on.
fn raw(first: u32, count: u32) -> String {
    let events: Vec<_> = (first..first + count)
        .map(|code| format!("r{code:x}"))
        .collect();
    events.join(",")
}

fn offcore(code: &str, responses: &[u32]) -> String {
    let event = |response| format!("cpu/event={code},umask=1,offcore_rsp={response:#x}/");
    responses.iter().map(event).collect::<Vec<_>>().join(",")
}

/// An event's entry has exactly the documented keys.
#[test]
fn json_has_the_documented_form() {
    let event = offcore("0x2a", &[0x10001]);
    let plan = plan(&Sysfs::sapphire_rapids(8), &format!("-C 0,1 -e {event}"));
    let entry = json!({"name": event, "pmu": "cpu", "type": 4, "config": "0x12a",
        "config1": "0x10001", "config2": "0x0", "cpus": [0, 1], "group": 0, "counter": "gp0",
        "coverage": 1.0});
    assert_eq!(plan, json!({"events": [entry], "warnings": []}));
}

/// Six events in a group on Zen run only while the watchdog is off, and it is named.
#[test]
fn the_watchdog_starves_a_full_group_on_zen() {
    let (zen, group) = (Sysfs::zen4(8), format!("-e {{{}}}", raw(0xc0, 6)));
    assert_eq!(column(&plan(&zen, &group), "coverage"), json!(vec![1.0; 6]));
    let starved = plan(&zen, &format!("{group} --nmi-watchdog on"));
    assert_eq!(column(&starved, "coverage"), json!(vec![0.0; 6]));
    let warning = starved["warnings"][0].as_str().unwrap();
    assert!(
        warning.contains("never run") && warning.contains("NMI watchdog"),
        "{warning}"
    );
    assert!(warning.contains("kernel.nmi_watchdog=0"), "{warning}");
}

/// On Intel the watchdog holds the fixed cycle counter, which pushes `cycles` onto a general one.
#[test]
fn the_watchdog_starves_a_group_that_needs_counters_0_to_3() {
    let skylake = Sysfs::skylake_sp(8);
    let with_cycles = format!("-e {{cycles,{}}}", raw(0x10, 4));
    assert_eq!(
        plan(&skylake, &with_cycles)["events"][0]["counter"],
        "fixed1"
    );
    let starved = plan(&skylake, &format!("{with_cycles} --nmi-watchdog on"));
    assert_eq!(column(&starved, "coverage"), json!(vec![0.0; 5]));
    assert!(
        starved["warnings"][0]
            .as_str()
            .unwrap()
            .contains("NMI watchdog")
    );
    let without = plan(
        &skylake,
        &format!("-e {{{}}} --nmi-watchdog on", raw(0x10, 4)),
    );
    assert_eq!(column(&without, "coverage"), json!(vec![1.0; 4]));
}

/// Skylake has four general counters for each thread, and eight without SMT.
#[test]
fn smt_halves_the_counters() {
    let (skylake, group) = (Sysfs::skylake_sp(8), format!("-e {{{}}}", raw(0x10, 5)));
    refused(&skylake, &group, &["5 hardware events", "4 counters", ":W"]);
    skylake.write("devices/system/cpu/smt/active", 0);
    assert_eq!(
        column(&plan(&skylake, &group), "coverage"),
        json!(vec![1.0; 5])
    );
}

/// Loose events fill the fewest groups, even when those tied to counters 0 to 3 come last.
#[test]
fn loose_events_are_packed() {
    let words = format!("-e {},{},page-faults", raw(0x90, 8), raw(0x10, 8));
    let plan = plan(&Sysfs::sapphire_rapids(8), &words);
    let halves = [[0; 4], [1; 4]].concat();
    assert_eq!(
        column(&plan, "group"),
        json!([&halves[..], &halves, &[2]].concat())
    );
    assert_eq!(
        column(&plan, "coverage"),
        json!([&[0.5; 16][..], &[1.0]].concat())
    );
}

/// Sampling events are never put in a group that the user did not write.
#[test]
fn samplers_stay_alone() {
    let plan = plan(&Sysfs::zen3(8), "--sample -e cycles,instructions");
    assert_eq!(column(&plan, "group"), json!([0, 1]));
}

/// A weak group stays whole if it can run, and is split if it is too large or would starve.
#[test]
fn weak_groups_are_split_when_needed() {
    let zen = Sysfs::zen3(8);
    let groups = |count, flags| {
        column(
            &plan(&zen, &format!("-e {{{}}}:W {flags}", raw(0xc0, count))),
            "group",
        )
    };
    assert_eq!(groups(6, ""), json!([0, 0, 0, 0, 0, 0]));
    assert_eq!(groups(7, ""), json!([0, 0, 0, 0, 0, 0, 1]));
    assert_eq!(groups(6, "--nmi-watchdog on"), json!([0, 0, 0, 0, 0, 1]));
}

/// A group holds two offcore values however often they repeat. A third is refused or takes turns.
#[test]
fn offcore_registers_hold_two_values() {
    let spr = Sysfs::sapphire_rapids(8);
    let shared = offcore("0x2a", &[0x10001, 0x10002, 0x10001]);
    assert_eq!(
        column(&plan(&spr, &format!("-e {{{shared}}}")), "coverage"),
        json!(vec![1.0; 3])
    );
    let three = offcore("0x2a", &[0x10001, 0x10002, 0x10004]);
    let says = ["offcore_rsp=0x10004/: ", "two offcore response registers"];
    refused(&spr, &format!("-e {{{three}}}"), &says);
    assert_eq!(
        column(&plan(&spr, &format!("-e {three}")), "group"),
        json!([0, 0, 1])
    );
    refused(
        &spr,
        "-e {LLC-loads,LLC-stores,node-loads}",
        &["node-loads: ", "offcore"],
    );
}

/// A value that fits only the first register is placed before one that could have either.
#[test]
fn the_pickier_offcore_value_goes_first() {
    let words = "--cpuid GenuineIntel-6-86-0 -e cpu/event=0xb7,umask=1,offcore_rsp=0x10001/ \
        -e cpu/event=0xb7,umask=1,offcore_rsp=0x8000000000000001/";
    let plan = plan(&Sysfs::skylake_sp(8), words);
    assert_eq!(column(&plan, "coverage"), json!([1.0, 1.0]));
}

/// Events that are tied to the same few counters are named when they do not fit.
#[test]
fn counter_masks_are_obeyed() {
    let spr = Sysfs::sapphire_rapids(8);
    let says = ["r10,r11,r12,r13,r14 are tied", "gp0 to gp3"];
    refused(&spr, &format!("-e {{r90,{}}}", raw(0x10, 5)), &says);
    let fixed = plan(
        &spr,
        "-e {instructions,cycles,ref-cycles,cpu/event=0xc0,cmask=1/}",
    );
    assert_eq!(
        column(&fixed, "counter"),
        json!(["fixed0", "fixed1", "fixed2", "gp0"])
    );
    refused(&spr, "-e {ref-cycles,ref-cycles}", &["fixed2"]);
}

/// AMD's event 0x003 takes an even counter and the next.
#[test]
fn wide_amd_events_take_a_pair() {
    let zen = Sysfs::zen3(8);
    let plan = plan(&zen, "-e {rc0,r103,r203,rc1}");
    assert_eq!(
        column(&plan, "counter"),
        json!(["gp4", "gp0", "gp2", "gp5"])
    );
    refused(&zen, "-e {r103,r203,r403,rc0}", &["6 counters"]);
}

/// Topdown metrics get one `slots` as their leader, and cannot sample.
#[test]
fn topdown_metrics_follow_slots() {
    let spr = Sysfs::sapphire_rapids(8);
    for events in [
        "topdown-retiring,topdown-be-bound",
        "{topdown-retiring,topdown-be-bound,slots}",
    ] {
        let plan = plan(&spr, &format!("-e {events}"));
        assert_eq!(
            column(&plan, "counter"),
            json!(["metric0", "metric3", "fixed3"])
        );
        assert_eq!(column(&plan, "group"), json!([0, 0, 0]));
        let text = spr.pmu(&format!("plan -e {events}")).succeeds().stdout;
        assert!(text.lines().nth(1).unwrap().contains("slots"), "{text}");
    }
    refused(&spr, "--sample -e topdown-retiring", &["pmu stat"]);
    refused(&spr, "-e cycles --read topdown-retiring", &["pmu stat"]);
}

/// Sampled loads get `mem-loads-aux` on Golden Cove, and only there.
#[test]
fn sampled_loads_get_their_helper() {
    let plan = plan(&Sysfs::alder_lake(8), "--sample -e mem-loads:pp");
    assert_eq!(column(&plan, "config"), json!(["0x1cd", "0x5d0", "0x8203"]));
    assert_eq!(column(&plan, "group"), json!([0, 1, 0]));
}

/// An event that Intel marks `TakenAlone` is not packed, and in a written group it is warned of.
#[test]
fn taken_alone_events_stay_alone() {
    let Some(tables) = test_data("events/intel-perfmon") else {
        return;
    };
    let (spr, alone) = (Sysfs::sapphire_rapids(8), "FRONTEND_RETIRED.DSB_MISS");
    let flags = format!("--events-dir {} -e", tables.display());
    let loose = plan(&spr, &format!("{flags} r90,{alone},r91"));
    assert_eq!(column(&loose, "group"), json!([0, 1, 0]));
    let grouped = plan(&spr, &format!("{flags} {{r90,{alone}}}"));
    assert!(
        grouped["warnings"].to_string().contains("TakenAlone"),
        "{grouped}"
    );
    refused(
        &spr,
        &format!("{flags} {{{alone},FRONTEND_RETIRED.L1I_MISS}}"),
        &["front-end"],
    );
}

/// A generic event becomes one for each kind of core, each with its own CPUs and counters.
#[test]
fn hybrid_cores_are_planned_apart() {
    let adl = Sysfs::alder_lake(8);
    let cycles = plan(&adl, "-e cycles");
    assert_eq!(
        column(&cycles, "config"),
        json!(["0x400000000", "0x700000000"])
    );
    assert_eq!(column(&cycles, "cpus"), json!([[0, 1, 2, 3], [4, 5, 6, 7]]));
    let seven = plan(&adl, &format!("-e {}", raw(0x90, 7)));
    assert_eq!(column(&seven, "coverage"), json!([[1.0, 0.5]; 7].concat()));
    refused(
        &adl,
        "-e {cpu_core/cycles/,cpu_atom/cycles/}",
        &["cpu_core", "cpu_atom"],
    );
    let big_only = plan(&adl, "-C 0 -e cycles");
    assert_eq!(column(&big_only, "cpus"), json!([[0], []]));
}

/// Uncore events are opened on each socket's owner, and packed box by box.
#[test]
fn uncore_events_are_packed_for_each_box() {
    let words = "-e uncore_imc/cas_count_read/,uncore_imc/cas_count_write/";
    let plan = plan(&Sysfs::sapphire_rapids(8), words);
    assert_eq!(column(&plan, "group"), json!([0, 1, 0, 1]));
    assert_eq!(column(&plan, "cpus"), json!(vec![[0, 4]; 4]));
}

/// An uncore event can be read beside a sampler, but cannot join its group or sample.
#[test]
fn uncore_events_are_pointed_to_read() {
    let (spr, imc) = (Sysfs::sapphire_rapids(8), "uncore_imc/cas_count_read/");
    let fix = format!("--read {imc}");
    refused(
        &spr,
        &format!("-e {{cycles,{imc}}}"),
        &["one hardware PMU", &fix],
    );
    refused(
        &spr,
        &format!("--sample -e {imc}"),
        &["cannot sample", &fix],
    );
    for words in [format!("-e cycles {fix}"), format!("-e {{cycles,{imc}}}:S")] {
        assert_eq!(
            column(&plan(&spr, &words), "read"),
            json!([null, true, true])
        );
    }
}

/// IBS runs one event on each of its PMUs, and AMD's precise cycles are one of them.
#[test]
fn ibs_takes_one_event_at_a_time() {
    let zen = Sysfs::zen4(8);
    refused(
        &zen,
        "--sample -e {ibs_op//,ibs_op/cnt_ctl=1/}",
        &["one event at a time"],
    );
    refused(
        &zen,
        "--sample -e {ibs_op//,ibs_fetch//}",
        &["ibs_op", "ibs_fetch"],
    );
    let plan = plan(&zen, "--sample -e ibs_op//,cycles:p,ibs_fetch//");
    assert_eq!(column(&plan, "coverage"), json!([0.5, 0.5, 1.0]));
}

/// Counters that are read with samples must fit beside the sampler and the watchdog.
#[test]
fn reads_must_always_fit() {
    let (zen, words) = (Sysfs::zen3(8), format!("-e cycles --read {}", raw(0xc0, 5)));
    assert_eq!(column(&plan(&zen, &words), "coverage"), json!(vec![1.0; 6]));
    let says = ["--read rc0", "NMI watchdog", "cycles must run"];
    refused(&zen, &format!("{words} --nmi-watchdog on"), &says);
}

/// Pinned events go first, and are named when they starve a group.
#[test]
fn pinned_events_come_first() {
    let plan = plan(
        &Sysfs::neoverse_n1(4),
        &format!("-e {{{}}},r8:D,cycles", raw(1, 6)),
    );
    assert_eq!(
        column(&plan, "coverage"),
        json!([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.5])
    );
    assert!(
        plan["warnings"][0].as_str().unwrap().contains("r8:D"),
        "{plan}"
    );
}

/// Without a core PMU its events are absent with the cause, and do not take a group with them.
#[test]
fn a_guest_without_a_pmu_says_so() {
    let guest = Sysfs::bare("GenuineIntel-6-55-4", 2, 1, 1);
    let plan = plan(&guest, "-e {cycles,page-faults}");
    assert_eq!(column(&plan, "coverage"), json!([0.0, 1.0]));
    assert!(
        plan["events"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("no core PMU")
    );
    refused(&guest, "--sample -e cycles", &["no core PMU", "cpu-clock"]);
    refused(
        &guest,
        "-C 1-3 -e page-faults",
        &["CPU 2-3 is offline", "0-1"],
    );
}

/// On a processor that we have no facts for, nothing is refused and the assumption is stated.
#[test]
fn an_unknown_processor_is_not_second_guessed() {
    let words = format!("--cpuid GenuineIntel-6-FE-0 -e {{{}}}", raw(0x10, 5));
    let plan = plan(&Sysfs::skylake_sp(8), &words);
    assert!(
        plan["warnings"].to_string().contains("are not known"),
        "{plan}"
    );
}

/// The picture shows each counter's event for each group.
#[test]
fn the_picture_shows_counters_by_group() {
    let words = format!("plan --nmi-watchdog on -e instructions,{}", raw(0x10, 5));
    let text = Sysfs::skylake_sp(8).pmu(&words).succeeds().stdout;
    let picture = "\
cpu (Skylake), on CPUs 0-7
Group  gp0  gp1  gp2  gp3  fixed0    fixed1  fixed2  Runs
taken    .    .    .    .       .  watchdog       .  100%
    0    2    3    4    5       1         .       .   50%
    1    6    .    .    .       .         .       .   50%
";
    assert!(text.contains(picture), "{text}");
    assert!(
        !text.contains("nmi_watchdog=0"),
        "no event wants its counter: {text}"
    );
}

/// The longest list that is within the limits is planned, with every event on a counter.
#[test]
fn a_list_of_4096_events_is_planned() {
    let plan = plan(&Sysfs::neoverse_n1(4), &format!("-e {}", raw(0x4000, 4096)));
    assert_eq!(plan["events"][4095]["group"], 682);
    assert_eq!(plan["events"][4095]["counter"], "gp3");
}

/// On Golden Cove only counter 0 is most precise, so two such samplers take turns.
#[test]
fn the_most_precise_counter_is_shared() {
    let spr = Sysfs::sapphire_rapids(8);
    let coverage = |events| column(&plan(&spr, &format!("--sample -e {events}")), "coverage");
    assert_eq!(coverage("rc4:P,rc5:P"), json!([0.5, 0.5]));
    assert_eq!(coverage("rc4:pp,rc5:pp"), json!([1.0, 1.0]));
    assert_eq!(coverage("{rc4,rc5}:P"), json!([1.0, 1.0]));
    refused(&spr, "--sample -e mem-loads:ppp", &["less precision"]);
}

/// A group that is too large only because of AMD's paired event names that event.
#[test]
fn a_paired_event_is_named_in_the_refusal() {
    let group = format!("-e {{rff03,{}}}", raw(0xc0, 5));
    refused(&Sysfs::zen3(4), &group, &["rff03 takes two"]);
}

/// A generic event that the driver has no code for never runs, and takes no counter from others.
#[test]
fn events_that_the_core_lacks_are_not_supported() {
    let words = "-e ref-cycles,LLC-loads,node-loads";
    let zen = plan(&Sysfs::zen3(4), words);
    assert_eq!(column(&zen, "coverage"), json!(vec![0.0; 3]));
    assert!(
        zen["warnings"].to_string().contains("not supported"),
        "{zen}"
    );
    let adl = plan(&Sysfs::alder_lake(4), words);
    assert_eq!(
        column(&adl, "coverage"),
        json!([1.0, 1.0, 1.0, 1.0, 1.0, 0.0])
    );
    let group = plan(
        &Sysfs::zen3(4),
        &format!("-e {{LLC-loads,{}}}", raw(0xc0, 6)),
    );
    assert_eq!(
        column(&group, "coverage"),
        json!([0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0])
    );
    refused(&Sysfs::zen3(4), "--sample -e LLC-loads", &["not supported"]);
}

/// `r13c` and `ref-cycles` are interchangeable only under a kernel whose sysfs says so.
#[test]
fn reference_cycles_are_placed_as_the_kernel_does() {
    let spr = Sysfs::sapphire_rapids(4);
    let nine = format!("-e {{r13c,{}}}", raw(0x90, 8));
    assert_eq!(column(&plan(&spr, "-e r13c"), "counter"), json!(["gp0"]));
    refused(&spr, &nine, &["9 hardware events"]);
    spr.write_pmu("cpu/events/ref-cycles", "event=0x3c,umask=0x01");
    assert_eq!(plan(&spr, &nine)["events"][0]["counter"], "fixed2");
    let both = plan(&spr, "-e {ref-cycles:u,ref-cycles:k}");
    assert_eq!(column(&both, "counter"), json!(["fixed2", "gp0"]));
}

/// AMD's precise events are IBS's. `P` is one only where IBS would take it.
#[test]
fn precise_events_on_amd_go_to_ibs() {
    let zen = Sysfs::zen3(4);
    let sampled = |events| plan(&zen, &format!("--sample -e {events}"));
    let ops = sampled("cycles:ppu,rc1:p");
    assert_eq!(column(&ops, "pmu"), json!(["ibs_op", "ibs_op"]));
    assert_eq!(column(&ops, "config"), json!(["0x0", "0x80000"]));
    for (events, coverage) in [
        ("cycles:P,ibs_op//", json!([0.5, 0.5])),
        ("cycles:Pu,ibs_op//", json!([1.0, 1.0])),
        ("{cycles,instructions}:P,ibs_op//", json!([1.0, 1.0, 1.0])),
    ] {
        assert_eq!(column(&sampled(events), "coverage"), coverage, "{events}");
    }
    refused(&zen, "--sample -e instructions:p", &["IBS", "only cycles"]);
    refused(&zen, "--sample -e cycles:ppp", &["IBS", ":pp"]);
}

/// Uncore events that must take turns keep every counter busy, as under perf.
#[test]
fn packing_costs_uncore_events_no_time() {
    for (count, coverage) in [(6, 1.0), (8, 0.75), (12, 0.5)] {
        let events = (1..=count).map(|code| format!("amd_l3/event={code}/"));
        let plan = plan(
            &Sysfs::zen4(4),
            &format!("-e {}", Vec::from_iter(events).join(",")),
        );
        assert_eq!(column(&plan, "coverage"), json!(vec![coverage; count]));
    }
}

/// `--mem` leaves no event of a small core waiting for its one most precise counter.
#[test]
fn loads_and_stores_are_sampled_together_on_small_cores() {
    let plan = plan(&Sysfs::alder_lake(4), "--mem");
    assert_eq!(column(&plan, "coverage"), json!(vec![1.0; 5]), "{plan}");
}

/// Booted without its small cores, a hybrid hides their offcore term. Offcore events still work.
#[test]
fn offcore_names_need_no_small_core_online() {
    let Some(tables) = test_data("events/intel-perfmon") else {
        return;
    };
    let adl = Sysfs::alder_lake(4);
    adl.write_pmu("cpu_atom/cpus", "");
    let term = "bus/event_source/devices/cpu_atom/format/offcore_rsp";
    std::fs::remove_file(adl.path().join(term)).unwrap();
    let words = format!(
        "--events-dir {} -e OCR.DEMAND_DATA_RD.ANY_RESPONSE",
        tables.display()
    );
    assert_eq!(
        column(&plan(&adl, &words), "config1"),
        json!(["0x10001", "0x10001"])
    );
}
