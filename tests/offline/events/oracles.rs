//! Our encodings beside perf's and libpfm4's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use pmu_tests::{Ran, Run, Sysfs, perf, skip, test_data};

use super::{Setup, encoding, entries, hex, text};

/// `config` and `config1` by event name.
type Encodings = BTreeMap<String, (u64, u64)>;

fn ours(setup: &Setup, names: &[String]) -> Encodings {
    let mut found = Encodings::new();
    for names in names.chunks(1000) {
        for event in entries(&setup.plan(&names.join(","))) {
            let (_, config, config1) = encoding(event);
            found.insert(text(event, "name").to_owned(), (config, config1));
        }
    }
    found
}

fn perf_on(sysfs: &Sysfs, words: &str) -> std::process::Command {
    let cpu_id = fs::read_to_string(sysfs.path().join("cpuid")).unwrap();
    let mut command = perf(words);
    command
        .env("SYSFS_PATH", sysfs.path())
        .env("PERF_CPUID", cpu_id.trim());
    command
}

/// What perf's built-in tables make of `names`. `config2` carries each one's position, since
/// perf prints no name with an attr. A name that perf cannot encode is left out.
fn perfs(sysfs: &Sysfs, names: &[String]) -> Encodings {
    let tagged: Vec<_> = (1..)
        .zip(names)
        .map(|(tag, name)| format!("{name}/config2={tag}/"))
        .collect();
    let ran = perf_on(sysfs, "stat -vv -e")
        .arg(tagged.join(","))
        .words("-e dummy true")
        .run();
    let mut found = Encodings::new();
    for attr in ran.stderr.split("perf_event_attr:").skip(1) {
        let value = |key: &str| {
            let line = attr
                .lines()
                .find(|line| line.split_whitespace().any(|word| word == key));
            line.and_then(|line| line.split_whitespace().find(|word| word.starts_with("0x")))
                .map_or(0, hex)
        };
        if let Some(position) = (value("config2") as usize).checked_sub(1) {
            found.insert(names[position].clone(), (value("config"), value("config1")));
        }
    }
    if found.len() == names.len() || names.len() == 1 {
        return found;
    }
    names
        .chunks(names.len().div_ceil(2))
        .flat_map(|half| perfs(sysfs, half))
        .collect()
}

/// Compares every event that both know. Only those that start with one of `explained` may differ:
/// `docs/verification.md` tells why each does.
fn agrees_with_perf(sysfs: Sysfs, at_least: usize, explained: &[&str]) {
    let Some(tables) = test_data("events") else {
        return;
    };
    // A second box adds nothing here, and doubles perf's time.
    for pmu in fs::read_dir(sysfs.path().join("bus/event_source/devices")).unwrap() {
        let path = pmu.unwrap().path();
        if path.to_string_lossy().ends_with("_1") {
            fs::remove_dir_all(path).unwrap();
        }
    }
    let setup = Setup::new(sysfs, &tables);
    let known = perf_on(&setup.sysfs, "list --raw-dump --deprecated pmu")
        .succeeds()
        .stdout;
    let known: BTreeSet<_> = known.split_whitespace().collect();
    let events = setup.vendor_events();
    let names = events
        .iter()
        .map(|event| text(event, "name").to_lowercase());
    let names: Vec<_> = names.filter(|name| known.contains(&**name)).collect();
    let ours = ours(&setup, &names);
    let perfs: Encodings = names
        .chunks(500)
        .flat_map(|names| perfs(&setup.sysfs, names))
        .collect();
    assert!(perfs.len() >= at_least, "only {} in common", perfs.len());
    let differ: Vec<_> = perfs
        .keys()
        .filter(|name| ours[*name] != perfs[*name])
        .collect();
    println!("{} in common, {} differ", perfs.len(), differ.len());
    for name in differ {
        let ((config, config1), theirs) = (ours[name], perfs[name]);
        let filter_in_low_half =
            name.starts_with("unc_cha_tor") && theirs == (config, config1 >> 32);
        let extension_dropped = name.starts_with("unc_")
            && theirs == (config & 0xffff_00ff, config1)
            && config & 0xff00 == 0;
        let is_explained = filter_in_low_half
            || extension_dropped
            || explained.iter().any(|start| name.starts_with(start));
        assert!(
            is_explained,
            "{name}: ours {:x?}, perf's {theirs:x?}",
            ours[name]
        );
    }
}

/// Skylake-SP's core and uncore events.
#[test]
fn skylake_sp_agrees_with_perf() {
    agrees_with_perf(
        Sysfs::skylake_sp(4),
        3000,
        &["unc_p_power_state_occupancy."],
    );
}

/// Sapphire Rapids' core and uncore events.
#[test]
fn sapphire_rapids_agrees_with_perf() {
    let revised = [
        "arith.idiv_active",
        "unc_iio_comp_buf_occupancy.cmpd.all_parts",
    ];
    agrees_with_perf(Sysfs::sapphire_rapids(4), 800, &revised);
}

/// Zen 3's core, L3 and fabric events.
#[test]
fn zen3_agrees_with_perf() {
    agrees_with_perf(Sysfs::zen3(4), 240, &[]);
}

/// Plans `events`, of which those with `::` go to libpfm4.
fn with_libpfm(setup: &Setup, events: &str) -> Ran {
    let mut plan = setup.pmu("plan --json");
    plan.args(["-e", events])
        .env("LIBPFM_ENCODE_INACTIVE", "1")
        .run()
}

#[track_caller]
fn pairs_agree(setup: &Setup, pairs: &[String]) {
    let ran = with_libpfm(setup, &pairs.join(","));
    if ran.stderr.contains("not installed") {
        return skip("it needs libpfm4");
    }
    let plan = ran.exited(0).json();
    assert_eq!(entries(&plan).len(), 2 * pairs.len());
    for (both, names) in entries(&plan).chunks(2).zip(pairs) {
        assert_eq!(encoding(&both[0]), encoding(&both[1]), "{names}");
    }
}

/// PAPI's names give the bits of the same event written in terms, and a wrong one is explained.
#[test]
fn libpfm_names_encode() {
    let setup = Setup::bare(Sysfs::sapphire_rapids(4));
    let pairs = [
        "spr::OCR:DEMAND_DATA_RD_L3_MISS,cpu/event=0x2a,umask=1,offcore_rsp=0x3fbfc00001/",
        "spr::INST_RETIRED:ANY_P:c=2:u,cpu/event=0xc0,cmask=2/u",
    ];
    pairs_agree(&setup, &pairs.map(String::from));
    assert!(
        with_libpfm(&setup, "spr::NOTHING")
            .exited(2)
            .stderr
            .contains("libpfm4")
    );
}

/// Named offcore events, and composed ones that no table lists, have libpfm4's bits.
#[test]
fn offcore_agrees_with_libpfm() {
    let Some(tables) = test_data("events") else {
        return;
    };
    let setup = Setup::new(Sysfs::sapphire_rapids(4), &tables);
    let events = setup.listed("OCR.*");
    let pair = |event| {
        let name = text(event, "name");
        let newer_than_libpfm = ["RD.PMM", "DATA_RD.LOCAL_SOCKET_PMM"]
            .iter()
            .any(|end| name.ends_with(end));
        (!newer_than_libpfm).then(|| format!("{name},spr::OCR:{}", name[4..].replace('.', "_")))
    };
    let pairs: Vec<_> = events.iter().filter_map(pair).collect();
    assert_eq!(pairs.len(), 69);
    pairs_agree(&setup, &pairs);

    let requests = [
        "DEMAND_DATA_RD",
        "DEMAND_RFO",
        "DEMAND_CODE_RD",
        "PF_L2_DATA_RD",
        "PF_L2_RFO",
        "PF_L3_DATA_RD",
        "PF_L3_RFO",
        "PF_L1D_AND_SW",
    ];
    let pair = |two: &[&str]| {
        let theirs = two.join(":").replace("DEMAND", "DMND");
        format!(
            "offcore/request={},response=ANY_RESPONSE/,skx::OFFCORE_RESPONSE_0:{theirs}:ANY_RESPONSE",
            two.join("+")
        )
    };
    let pairs: Vec<_> = requests
        .chunks(1)
        .chain(requests.windows(2))
        .map(pair)
        .collect();
    pairs_agree(&Setup::new(Sysfs::skylake_sp(4), &tables), &pairs);
}
