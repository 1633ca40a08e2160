//! What the end-to-end tests cannot record on every machine: uncore readings, absences and gaps.

use ::parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value, json};

use super::*;
use crate::machine::Cpu;
use crate::record::*;

/// Three samples of two events, 1 ms apart, of which the last two share an uncore reading.
fn export(format: Format) -> Vec<u8> {
    let named = |name: &str| EventInfo {
        name: name.into(),
        ..EventInfo::default()
    };
    let header = Header {
        events: vec![named("cycles"), named("faults")],
        counters: vec![named("instructions"), named("branches")],
        uncore: vec![named("imc/reads/")],
        ..Header::default()
    };
    let mut out = Vec::new();
    let mut export = Export::new(
        &header,
        format,
        folded::Weight::Samples,
        symbols::Options::recorded(&header),
        &mut out,
    )
    .unwrap();
    for (event, ms, read_ms) in [(0, 1, 1), (0, 2, 2), (1, 3, 2)] {
        let sample = Sample {
            event: EventIndex(event),
            time: Some(Time(ms * 1_000_000)),
            ip: Some(Address(1)),
            counters: vec![Ok(ms), Err(Absence::OffPmu)],
            uncore: vec![UncoreReading {
                counter: 0,
                domain: 1,
                total: read_ms * 70,
                time: Time(read_ms * 1_000_000),
            }],
            ..Sample::default()
        };
        export.add(&Record::Sample(Box::new(sample))).unwrap();
    }
    let gap = Gap {
        cpu: Cpu(2),
        start: Time(4_000_000),
        end: Time(6_000_000),
        reason: GapReason::Rearm,
    };
    export.add(&Record::Gap(gap)).unwrap();
    export.finish().unwrap();
    out
}

/// Samples of two events are not added up.
#[test]
fn folded_events_stay_apart() {
    assert_eq!(
        export(Format::Folded),
        b"cycles;[unknown];[unknown] 2\nfaults;[unknown];[unknown] 1\n"
    );
}

/// An absent counter is null and not 0, and an uncore reading keeps its own time.
#[test]
fn parquet_holds_absences_and_uncore() {
    let file = SerializedFileReader::new(bytes::Bytes::from(export(Format::Parquet))).unwrap();
    let row = file
        .get_row_iter(None)
        .unwrap()
        .last()
        .unwrap()
        .unwrap()
        .to_string();
    assert!(
        row.contains(r#"counters: {"instructions" -> 3, "branches" -> null}"#),
        "{row}"
    );
    assert!(
        row.contains(r#"uncore: {"imc/reads/" -> {total: 140, time: 2000000, domain: 1}}"#),
        "{row}"
    );
}

/// An uncore track counts each reading once, and a gap is a marker of its length.
#[test]
fn firefox_shows_uncore_and_gaps() {
    let profile: Value = serde_json::from_slice(&export(Format::Firefox)).unwrap();
    let named = |list: &str, name: &str| {
        profile[list]
            .as_array()
            .unwrap()
            .iter()
            .find(|item| item["name"] == name)
            .unwrap()
    };
    assert_eq!(
        named("counters", "imc/reads/ [1]")["samples"]["count"],
        json!([0.0, 70.0])
    );
    let machine = named("threads", "Machine");
    assert_eq!(
        [
            &machine["markers"]["startTime"][0],
            &machine["markers"]["endTime"][0]
        ],
        [3.0, 5.0]
    );
    assert!(
        machine["stringArray"]
            .to_string()
            .contains("CPU 2: not watched for 2.0ms (rearm)")
    );
    assert_eq!(
        named("threads", "[unknown] (cycles)")["samples"]["length"],
        2
    );
}
