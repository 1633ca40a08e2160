//! Recordings that are cut, corrupt or made to do harm.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use zerocopy::{FromBytes, IntoBytes};

use super::round_trip::{header, records, seeded};
use super::{all_formats, examples, read, write};
use crate::perfdata::WriteOptions;
use crate::perfdata::format::{FileHeader, Put, kind};
use crate::record::Record;

/// Makes a recording of ours look like perf's, so that it is sorted and its roles are inferred.
fn disown(bytes: &mut [u8]) {
    let tag = bytes.windows(4).position(|word| word == b"pmuD").unwrap();
    bytes[tag] = 0xff;
}

fn telling_value() -> impl Strategy<Value = u64> {
    prop_oneof![
        0..130_u64,
        any::<u64>(),
        select(&[1 << 15, 1 << 31, 1 << 32, 1 << 63, u64::MAX])
    ]
}

proptest! {
    #![proptest_config(seeded(60))]

    /// Whatever is overwritten, the reader ends without a panic, and indexes stay in the header.
    #[test]
    fn corruption_is_survived(
        records in records(),
        options in select(all_formats().to_vec()),
        trials in vec((any::<bool>(), vec((any::<Index>(), 0..4_u32, telling_value()), 1..6)), 25),
    ) {
        let whole = write(&header(), &records, options);
        for (foreign, edits) in trials {
            let mut bytes = whole.clone();
            if foreign {
                disown(&mut bytes);
            }
            for (at, log_width, value) in edits {
                // User stacks are most of a file, and have no structure to break.
                let width = 1 << log_width;
                let at = at.index(bytes.len().min(8000) / width) * width;
                bytes[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
            }
            let Ok(back) = read(&bytes) else { continue };
            for sample in back.samples() {
                prop_assert!(sample.event.0 < back.header.events.len());
                prop_assert!([0, back.header.counters.len()].contains(&sample.counters.len()));
                prop_assert!(sample.uncore.iter().all(|one| one.counter < back.header.uncore.len()));
            }
        }
    }
}

/// Cut anywhere, a recording gives its first records and says that the rest is missing.
#[test]
fn a_cut_recording_gives_what_is_whole() {
    let (header, records) = examples::profile(30);
    for options in all_formats() {
        let bytes = write(&header, &records, options);
        let mut most = 0;
        for len in (0..bytes.len()).step_by(20).chain([bytes.len() - 1]) {
            let Ok(back) = read(&bytes[..len]) else {
                assert_eq!(most, 0, "{options:?} at {len}");
                continue;
            };
            // A pipe that is cut before our description could be any short recording of perf's.
            assert!(
                !back.damage.is_empty() || (options.pipe && most == 0),
                "{options:?} at {len}"
            );
            assert!(records.starts_with(&back.records) && back.records.len() >= most);
            most = back.records.len();
        }
        assert_eq!(most, records.len(), "{options:?}");
    }
}

/// One record with an impossible count is skipped and counted, and the others are read.
#[test]
fn a_corrupt_record_is_skipped() {
    let (header, records) = examples::profile(3);
    let mut bytes = write(&header, &records, WriteOptions::default());
    let callchain = [3, -512_i64];
    let at = bytes
        .windows(16)
        .position(|words| words == callchain.as_bytes())
        .unwrap();
    bytes[at..at + 8].fill(0x7f);
    let back = read(&bytes).unwrap();
    assert_eq!(
        (back.samples().count(), &*back.damage),
        (2, "1 corrupt record was skipped")
    );
}

/// Without our description, groups still turn into deltas, and records are put in time order.
#[test]
fn a_foreign_recording_is_sorted() {
    let (mut header, mut records) = examples::profile(200);
    let expected = records.clone();
    let mut bytes = write(&header, &records, WriteOptions::default());
    disown(&mut bytes);
    assert!(read(&bytes).unwrap().records == expected);

    // Each record moves by less than a round, as it may between the kernel's rings.
    header.counters.clear();
    for record in &mut records {
        if let Record::Sample(sample) = record {
            sample.counters.clear();
        }
    }
    let expected = records.clone();
    records[3..].chunks_mut(5).for_each(<[_]>::reverse);
    let mut bytes = write(&header, &records, WriteOptions::default());
    disown(&mut bytes);
    assert!(read(&bytes).unwrap().records == expected);
}

/// An AUX trace follows its record uncounted, and is passed over however much it looks like records.
#[test]
fn aux_traces_are_passed_over() {
    let (header, records) = examples::profile(3);
    let mut bytes = write(&header, &records, all_formats()[2]);
    let trace = bytes[16..].repeat(200);
    let rounds_at = bytes
        .windows(8)
        .position(|word| word == [68, 0, 0, 0, 0, 0, 8, 0])
        .unwrap();
    let mut aux = Vec::new();
    aux.put_record(kind::AUXTRACE, 0, |out| {
        out.put([trace.len() as u64, 0, 0, 0, 0])
    });
    bytes.splice(rounds_at..rounds_at, [aux, trace].concat());
    let back = read(&bytes).unwrap();
    assert!(
        back.records == records && back.damage.is_empty(),
        "{}",
        back.damage
    );
}

fn assert_refused(bytes: &[u8], why: &str) {
    let error = read(bytes).map(|back| back.damage).unwrap_err().to_string();
    assert!(error.contains(why), "{error}");
}

/// What is no recording, or is one that we cannot read, is refused with the reason.
#[test]
fn other_files_are_refused_by_name() {
    assert_refused(b"", "empty");
    assert_refused(b"#!/bin/sh\necho hello\n", "not a perf.data recording");
    assert_refused(b"2ELIFREP\0\0\0\0\0\0\0\x68", "big-endian");
    let mut newer = write(&header(), &[], WriteOptions::default());
    let tag = newer.windows(4).position(|word| word == b"pmuD").unwrap();
    newer[tag + 4] = 99;
    assert_refused(&newer, "format version 99");
}

/// Headers past the limits are refused before anything of their claimed size is made.
#[test]
fn huge_headers_are_refused() {
    let mut bytes = write(&header(), &[], WriteOptions::default());
    let (mut start, _) = FileHeader::read_from_prefix(&bytes).unwrap();
    start.attrs.size = 1 << 60;
    start.write_to_prefix(&mut bytes).unwrap();
    assert_refused(&bytes, "more bytes than the limit of 32");

    let mut pipe = write(&header(), &[], all_formats()[2])[..16].to_vec();
    for _ in 0..20_000 {
        pipe.put_record(kind::ATTR, 0, |out| out.put([0_u64; 8]));
    }
    assert_refused(&pipe, "more events than the limit of 16384");
}

fn compressed(records: &[u8]) -> Vec<u8> {
    let mut record = Vec::new();
    let frame = zstd::bulk::compress(records, 1).unwrap();
    record.put_record(kind::COMPRESSED, 0, |out| out.extend_from_slice(&frame));
    record
}

/// A zstd bomb is refused after its first few records, and so is compression within compression.
#[test]
fn bombs_are_refused() {
    let start = write(&header(), &[], all_formats()[2]);
    // These bytes are a valid record of 256 bytes wherever a record starts.
    let filler = [70, 0, 0, 0, 0, 0, 0, 1].repeat(1 << 19);
    let four_gibibytes = compressed(&filler).repeat(1024);
    assert_refused(
        &[&start[..], &four_gibibytes].concat(),
        "limit of 2048 times its size",
    );
    let nested = compressed(&compressed(&filler[..256]));
    assert_refused(&[start, nested].concat(), "nests compressed records");
}
