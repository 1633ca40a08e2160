//! Recordings that perf made, on other machines.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::{Recording, read};
use crate::machine::Cpu;
use crate::record::{Record, Summary};

fn outside(relative: &str) -> Option<PathBuf> {
    pmu_tests::test_data(&format!("perfdata/{relative}"))
}

fn open(relative: &str) -> Option<Recording> {
    Some(read(&fs::read(outside(relative)?).unwrap()).expect(relative))
}

/// perf 6.1 makes up its own modifiers for an event in a newer perf's pipe.
fn without_modifiers(name: &str) -> &str {
    name.split_once(':').map_or(name, |(event, _)| event)
}

/// The samples of each event that has any, in the output of `perf report --stats`.
fn perfs_counts(stats: &str) -> BTreeMap<&str, usize> {
    let mut event = "";
    let mut counts = BTreeMap::new();
    for line in stats.lines() {
        event = line.strip_suffix(" stats:").unwrap_or(event);
        if let Some(count) = line.trim().strip_prefix("SAMPLE events:")
            && event != "Aggregated"
        {
            counts.insert(without_modifiers(event), count.trim().parse().unwrap());
        }
    }
    counts
}

/// Every outside recording opens whole and in time order, with perf's count for each event.
#[test]
fn outside_recordings_have_perfs_counts() {
    let Some(index) = outside("INDEX.tsv") else {
        return;
    };
    for line in fs::read_to_string(index).unwrap().lines().skip(1) {
        let columns: Vec<_> = line.split('\t').collect();
        let (name, perf_read_it) = (columns[0], !columns[4].is_empty());
        let recording = open(name).unwrap();
        // This one ends in what perf printed on its standard error.
        let has_junk = name.ends_with("sleep.compressed2.pipe.data");
        assert_eq!(
            !recording.damage.is_empty(),
            has_junk,
            "{name}: {}",
            recording.damage
        );
        assert!(
            recording.samples().is_sorted_by_key(|sample| sample.time),
            "{name}"
        );
        let mut counts = BTreeMap::new();
        for sample in recording.samples() {
            *counts
                .entry(without_modifiers(
                    &recording.header.events[sample.event.0].name,
                ))
                .or_default() += 1;
        }
        assert!(!counts.is_empty(), "{name}");
        if perf_read_it {
            let stats = format!("expected/{}.stats.txt", name.split_once('/').unwrap().1);
            let stats = fs::read_to_string(outside(&stats).unwrap()).unwrap();
            assert_eq!(counts, perfs_counts(&stats), "{name}");
        }
    }
}

/// A hybrid machine's PMUs, CPUs and build ids are as perf prints them.
#[test]
fn a_hybrid_header_is_read() {
    let Some(Recording { header, .. }) = open("quipper/perf.data.hybrid_topology") else {
        return;
    };
    let pmus: Vec<_> = header.events.iter().map(|event| &event.pmu).collect();
    assert_eq!(pmus, ["cpu_core", "cpu_atom"]);
    assert_eq!(header.host.cpu_id.comma_form(), "GenuineIntel,6,186,3");
    assert_eq!(header.host.topology.places[&Cpu(11)].core, 15);
    let atom = header
        .host
        .pmus
        .iter()
        .find(|pmu| pmu.name == "cpu_atom")
        .unwrap();
    assert_eq!(atom.caps["pmu_name"], "alderlake_hybrid");
    assert!(
        header
            .build_ids
            .contains_key(&PathBuf::from("[kernel.kallsyms]"))
    );
}

/// Real PEBS loads have a latency above their threshold of 64, an address and a source.
#[test]
fn pebs_loads_are_read() {
    let Some(recording) = open("quipper/perf.data.weight_struct") else {
        return;
    };
    for sample in recording.samples() {
        assert!(
            (64..10_000).contains(&sample.weight.unwrap().latency),
            "{sample:?}"
        );
        assert!(
            sample.addr.is_some() && sample.data_src.is_some(),
            "{sample:?}"
        );
    }
}

/// Samples that the hardware dropped, and throttling, are reported.
#[test]
fn losses_and_throttling_are_read() {
    let summary = |name| {
        let records: Vec<Record> = open(name)?.records;
        let mut summary = Summary::default();
        records.iter().for_each(|record| summary.add(record));
        Some(summary)
    };
    let Some(lossy) = summary("quipper/perf.data.lost_samples-4.4") else {
        return;
    };
    let throttled = summary("quipper/perf.data.piped.target.throttled-3.4").unwrap();
    assert_eq!((lossy.lost, throttled.throttled), (2, 1));
}
