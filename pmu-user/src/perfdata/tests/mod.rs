//! Tests of the reader and the writer together, and of each against perf.

pub mod examples;
mod hostile;
mod ibs;
mod perf_reads_ours;
mod round_trip;
mod we_read_perfs;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::Command;

use super::{Reader, WriteOptions, Writer};
use crate::record::{Header, Record, Sample};

/// The file and the pipe format, each plain and compressed.
pub fn all_formats() -> [WriteOptions; 4] {
    [
        (false, None),
        (false, Some(1)),
        (true, None),
        (true, Some(1)),
    ]
    .map(|(pipe, zstd_level)| WriteOptions { pipe, zstd_level })
}

fn file_of(bytes: &[u8]) -> File {
    let flags = rustix::fs::MemfdFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::memfd_create("recording", flags).unwrap());
    file.write_all(bytes).unwrap();
    file.rewind().unwrap();
    file
}

/// A recording in which a round ends after every seventh record up to the hundredth.
pub fn write(header: &Header, records: &[Record], options: WriteOptions) -> Vec<u8> {
    let mut file = file_of(&[]);
    let mut writer = Writer::new(file.try_clone().unwrap(), header, options).unwrap();
    for (position, record) in records.iter().enumerate() {
        writer.write(record).unwrap();
        if position % 7 == 6 && position < 100 {
            writer.end_round().unwrap();
        }
    }
    let size = writer.finish().unwrap();
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    assert_eq!(size, bytes.len() as u64);
    bytes
}

#[derive(Debug)]
pub struct Recording {
    pub header: Header,
    pub records: Vec<Record>,
    /// Empty if there is none.
    pub damage: String,
}

impl Recording {
    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.records.iter().filter_map(|record| match record {
            Record::Sample(sample) => Some(&**sample),
            _ => None,
        })
    }
}

fn read_from(file: File) -> io::Result<Recording> {
    let mut reader = Reader::new(file)?;
    let mut records = Vec::new();
    while let Some(record) = reader.next_record()? {
        records.push(record.clone());
    }
    Ok(Recording {
        header: reader.header().clone(),
        records,
        damage: reader.damage().map(ToString::to_string).unwrap_or_default(),
    })
}

pub fn read(bytes: &[u8]) -> io::Result<Recording> {
    read_from(file_of(bytes))
}

/// What `perf WORDS` prints for a recording, which it must read without complaint.
pub fn perf(words: &str, recording: &[u8]) -> String {
    let (stdout, stderr) = perf_with_warnings(words, recording);
    assert_eq!(stderr, "", "perf {words}");
    stdout
}

fn perf_with_warnings(words: &str, recording: &[u8]) -> (String, String) {
    let mut folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("perf.data");
    std::fs::write(&path, recording).unwrap();
    let mut perf = Command::new("perf");
    perf.args(words.split(' ')).env("HOME", folder.path());
    if recording[8] == 16 {
        perf.args(["-i", "-"]).stdin(File::open(path).unwrap());
    } else {
        perf.arg("-i").arg(path);
    }
    let ran = perf.output().expect("these tests need perf");
    let [stdout, stderr] =
        [ran.stdout, ran.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    folder.disable_cleanup(!ran.status.success());
    assert!(ran.status.success(), "{perf:?}: {}: {stderr}", ran.status);
    (stdout, stderr)
}
