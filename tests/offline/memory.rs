//! Memory events for other machines, and real PEBS samples.

use pmu_tests::{Run, Sysfs, perf, pmu, test_data};
use serde_json::json;

/// Each real PEBS load has the address, latency and level that perf gives it.
#[test]
fn pebs_loads_match_perf() {
    let Some(file) = test_data("perfdata/quipper/perf.data.weight_struct") else {
        return;
    };
    let theirs = perf("script -F addr,data_src,weight -f -i")
        .arg(&file)
        .succeeds()
        .stdout;
    let ours = pmu("script --json -i")
        .arg(&file)
        .succeeds()
        .records("sample");
    assert_eq!((ours.len(), theirs.lines().count()), (14, 14));
    for (sample, line) in ours.iter().zip(theirs.lines()) {
        let (mem, words) = (&sample["mem"], Vec::from_iter(line.split_whitespace()));
        assert_eq!(mem["addr"], format!("0x{}", words[0]));
        assert_eq!(mem["data_src"], format!("0x{}", words[1]));
        assert_eq!(mem["latency"].to_string(), words[words.len() - 1]);
        assert_eq!(mem["op"], "load");
        assert!(
            line.contains(&format!("|LVL {}", mem["level"].as_str().unwrap())),
            "{mem} {line}"
        );
        assert_eq!(mem["locked"] == true, line.contains("LCK Yes"));
    }
    let report = pmu("report --mem --json -i").arg(&file).succeeds().json();
    let levels = report["mem"]["levels"].as_array().unwrap().iter();
    let levels: Vec<_> = levels
        .map(|row| json!([row["level"], row["samples"], row["latency"]["max"]]))
        .collect();
    assert_eq!(
        json!(levels),
        json!([
            ["L1", 4, 168],
            ["LFB", 5, 249],
            ["L2", 1, 77],
            ["L3", 4, 240]
        ])
    );
    let ours = pmu("report --mem -i").arg(&file).succeeds().stdout;
    let theirs = perf("mem report --stdio -q --sort mem -f -i")
        .arg(&file)
        .succeeds()
        .stdout;
    let rows = Vec::from_iter(theirs.lines().filter(|line| line.contains('%')));
    assert_eq!(rows.len(), 4, "{theirs}");
    for row in rows {
        let words = Vec::from_iter(row.split([' ', '/']).filter(|word| !word.is_empty()));
        let same = |line: &str| line.trim().starts_with(words[0]) && line.ends_with(words[2]);
        assert!(ours.lines().any(same), "{row}\n{ours}");
    }
}

/// The refusal tells a CPU of another maker from a guest and from a setting in the BIOS.
#[test]
fn missing_ibs_is_explained() {
    let [intel, guest, host] = [
        "GenuineIntel-6-8F-8",
        "AuthenticAMD-25-1-1",
        "AuthenticAMD-25-1-1",
    ]
    .map(|cpu_id| Sysfs::bare(cpu_id, 2, 1, 1));
    guest.write("class/dmi/id/sys_vendor", "QEMU");
    for (machine, cause) in [(intel, "not AMD"), (guest, "a guest"), (host, "BIOS")] {
        for event in ["ibs_op//", "IBS_FETCH/rand_en/u", "ibs_op"] {
            let ran = machine.pmu("plan").args(["-e", event]).exits(2);
            assert!(ran.stderr.contains(cause), "{ran}");
        }
    }
}

/// IBS terms reach their bits. One that the CPU lacks, or that the kernel would ignore, is refused.
#[test]
fn ibs_terms_are_checked() {
    let (zen3, zen5) = (Sysfs::zen3(4), Sysfs::zen4(4));
    zen5.write_pmu("ibs_op/format/ldlat", "config1:0-11");
    let plan = |machine: &Sysfs, event: &str| {
        let mut command = machine.pmu("plan --sample --json");
        command.args(["-e", event]);
        command
    };
    for (event, config, config1, warning) in [
        ("ibs_op/cnt_ctl,swfilt/u", "0x80000", "0x0", ""),
        (
            "ibs_fetch/rand_en,l3missonly/",
            "0xa00000000000000",
            "0x0",
            "restarts its count",
        ),
        ("ibs_op/ldlat=200/", "0x0", "0xc8", "200 acts as 128"),
    ] {
        let planned = plan(&zen5, event).succeeds().json();
        assert_eq!(
            [
                &planned["events"][0]["config"],
                &planned["events"][0]["config1"]
            ],
            [config, config1]
        );
        assert!(
            planned["warnings"].to_string().contains(warning),
            "{planned}"
        );
    }
    for (machine, event, rule) in [
        (&zen3, "ibs_op/l3missonly/", "needs Zen 4"),
        (&zen3, "ibs_op/ldlat=128/", "needs Zen 5"),
        (&zen3, "ibs_op/config1=128/", "silently ignore"),
        (&zen3, "ibs_op/rand_en/", "a term of ibs_fetch"),
        (&zen3, "ibs_op/config=0x100,period=4096/", "it has another"),
        (&zen5, "ibs_op/ldlat=30/", "from 128 to 2048"),
    ] {
        let ran = plan(machine, event).exits(2);
        assert!(ran.stderr.contains(rule), "{ran}");
    }
}

/// `--mem` picks IBS on AMD, and precise loads and stores on each kind of Intel core.
#[test]
fn mem_picks_the_cpus_events() {
    let cases = [
        (Sysfs::zen4(4), "ibs_op 0x0 0x0"),
        (Sysfs::skylake_sp(4), "cpu 0x1cd 0x1e, cpu 0x82d0 0x0"),
        (
            Sysfs::alder_lake(4),
            "cpu_core 0x8203 0x0, cpu_core 0x1cd 0x1e, cpu_core 0x2cd 0x0, \
             cpu_atom 0x5d0 0x1e, cpu_atom 0x6d0 0x0",
        ),
    ];
    for (machine, expected) in cases {
        let plan = machine.pmu("plan --mem --json").succeeds().json();
        let events = plan["events"].as_array().unwrap().iter();
        let events = events.map(|of| {
            ["pmu", "config", "config1"]
                .map(|key| of[key].as_str().unwrap())
                .join(" ")
        });
        assert_eq!(Vec::from_iter(events).join(", "), expected);
    }
    let ran = Sysfs::neoverse_n1(2).pmu("plan --mem").exits(2);
    assert!(ran.stderr.contains("IBS or Intel's PEBS"), "{ran}");
}
