//! Vendor tables: made-up ones, and the vendors' own.

use std::collections::BTreeSet;

use pmu_tests::{Sysfs, test_data};
use serde_json::Value;

use super::{SMALL_MAPFILE, SMALL_TABLE, Setup, text, with_small_table};

/// Tables saved with a BOM and Windows line ends load, and the stepping picks among them.
#[test]
fn tables_load_however_they_were_saved() {
    let setup = with_small_table();
    for (file, text) in [("mapfile.csv", SMALL_MAPFILE), ("X/core.json", SMALL_TABLE)] {
        setup.sysfs.write(
            &format!("tables/{file}"),
            format!("\u{feff}{}\r\n\r", text.replace('\n', "\r\n")),
        );
    }
    setup.encodes(
        "Widgets.Stalled:u,cpu/widgets.stalled,cmask=2/",
        &[("cpu", 0x0400_04a3, 0), ("cpu", 0x0200_04a3, 0)],
    );
    setup.sysfs.write("cpuid", "GenuineIntel-6-8F-2");
    setup.refuses("widgets.stalled", "pmu events fetch");
}

/// A broken table is named, and stops only the names that need it.
#[test]
fn a_broken_table_is_named() {
    let setup = with_small_table();
    setup
        .sysfs
        .write("tables/X/core.json", SMALL_TABLE.replace("0xA3", "A3?"));
    setup.refuses("widgets.stalled", "\"A3?\" in place of a number");
    setup.encodes("ocr.read.near", &[("cpu", 0x12a, 0x10001)]);
    setup.sysfs.write("tables/X/core.json", &SMALL_TABLE[..100]);
    setup.refuses("ocr.read.near", "X/core.json: ");
    setup.encodes("instructions", &[("cpu", 1, 0)]);
    let table = std::fs::File::create(setup.tables.join("X/core.json")).unwrap();
    table.set_len(33 << 20).unwrap();
    setup.refuses("ocr.read.near", "larger than");
}

/// On hybrid cores a name goes to the cores whose table has it, with each one's own code.
#[test]
fn hybrid_tables_stay_apart() {
    let Some(tables) = test_data("events/intel-perfmon") else {
        return;
    };
    let setup = Setup::new(Sysfs::alder_lake(8), &tables);
    setup.sysfs.write("cpuid", "GenuineIntel-6-B7-1");
    setup.encodes("FRONTEND_RETIRED.DSB_MISS", &[("cpu_core", 0x1c6, 0x11)]);
    setup.encodes(
        "OCR.DEMAND_RFO.ANY_RESPONSE",
        &[("cpu_core", 0x12a, 0x10002), ("cpu_atom", 0x1b7, 0x10002)],
    );
    setup.refuses(
        "cpu_atom/FRONTEND_RETIRED.DSB_MISS/",
        "it is an event of cpu_core",
    );
}

/// A table's filter value goes to the second filter register; an open filter gets a warning.
#[test]
fn uncore_filters_are_set_or_asked_for() {
    let Some(tables) = test_data("events") else {
        return;
    };
    let setup = Setup::new(Sysfs::skylake_sp(4), &tables);
    let terms = "cha/event=0x35,umask=0x11,filter_opc0=0x202,filter_loc,filter_rem,filter_nm,filter_not_nm/";
    assert_eq!(
        setup.encoded("UNC_CHA_TOR_INSERTS.IA_HIT_DRD"),
        setup.encoded(terms)
    );
    setup.warns(
        "UNC_CHA_LLC_LOOKUP.DATA_READ",
        "depends on CHAFilter0[26:17]",
    );
}

/// No event of Intel's files is dropped on the way to `list`.
#[test]
fn every_intel_event_is_listed() {
    let Some(tables) = test_data("events") else {
        return;
    };
    for (sysfs, folder) in [
        (Sysfs::skylake_sp(4), "SKX"),
        (Sysfs::sapphire_rapids(4), "SPR"),
        (Sysfs::alder_lake(4), "ADL"),
    ] {
        let listed = Setup::new(sysfs, &tables).vendor_events();
        let listed = BTreeSet::from_iter(
            listed
                .iter()
                .map(|event| text(event, "name").to_uppercase()),
        );
        let mut names = BTreeSet::new();
        for file in
            std::fs::read_dir(tables.join("intel-perfmon").join(folder).join("events")).unwrap()
        {
            let file: Value =
                serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
            let events = file["Events"].as_array().into_iter().flatten();
            names.extend(
                events
                    .filter_map(|event| event["EventName"].as_str())
                    .map(str::to_uppercase),
            );
        }
        let unlike = Vec::from_iter(names.symmetric_difference(&listed));
        assert!(
            names.len() > 300 && unlike.is_empty(),
            "{folder}: {unlike:?}"
        );
    }
}

/// Every event of every table encodes, or is refused with the reason that `list` states.
#[test]
fn every_vendor_event_encodes_or_says_why_not() {
    let Some(tables) = test_data("events") else {
        return;
    };
    let other = |sysfs: Sysfs, cpu_id: &str| {
        sysfs.write("cpuid", cpu_id);
        sysfs
    };
    let zen_1_and_2 =
        ["AuthenticAMD-23-1-2", "AuthenticAMD-23-31-0"].map(|id| other(Sysfs::zen3(4), id));
    let arm = ["d03", "d08", "d0c", "d40", "d49", "d4f"]
        .map(|part| other(Sysfs::neoverse_n1(2), &format!("0x410f{part}0")));
    let zen = [
        Sysfs::zen3(4),
        Sysfs::zen4(4),
        other(Sysfs::zen4(4), "AuthenticAMD-26-2-1"),
    ];
    let intel = [
        Sysfs::skylake_sp(4),
        Sysfs::sapphire_rapids(4),
        Sysfs::alder_lake(4),
    ];
    for sysfs in intel.into_iter().chain(zen_1_and_2).chain(zen).chain(arm) {
        let setup = Setup::new(sysfs, &tables);
        let events = setup.vendor_events();
        let usable = |event: &&Value| event["available"] == true && event["refused"].is_null();
        let (good, mut refused): (Vec<_>, Vec<_>) = events.iter().partition(usable);
        let cpu_id = std::fs::read_to_string(setup.sysfs.path().join("cpuid")).unwrap();
        println!(
            "{}: {} encode, {} refused",
            cpu_id.trim(),
            good.len(),
            refused.len()
        );
        assert!(
            good.len() > 30 && refused.len() * 5 < good.len(),
            "{cpu_id}"
        );
        let names: Vec<_> = good.iter().map(|event| text(event, "name")).collect();
        for names in names.chunks(2000) {
            setup.plan(&names.join(","));
        }
        let reason = |event: &Value| match text(event, "refused") {
            "" => format!(
                "{}, a PMU that this machine does not show",
                text(event, "pmu")
            ),
            rule => rule.to_owned(),
        };
        refused.sort_by_key(|event| reason(event));
        for alike in refused.chunk_by(|a, b| reason(a) == reason(b)) {
            println!("  {}: {}", alike.len(), reason(alike[0]));
            setup.refuses(text(alike[0], "name"), &reason(alike[0]));
        }
    }
}
