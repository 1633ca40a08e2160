//! Runs `pmu stat` and `pmu stream` on workloads whose answers are known.

use std::ops::RangeInclusive;
use std::process::{Command, Stdio};

use clap::ValueEnum;
use serde_json::Value;

use super::finding::{Finding, Outcome};
use super::workload::Workload;
use crate::error::{During, Result};
use crate::event::Catalog;
use crate::machine::{Machine, Microarch, PmuKind};
use crate::sys::CACHE_LINE;

const FAULTS: u32 = 5_000;
const LOOPS: u32 = 100_000_000;
const MISSES: u32 = 4_000_000;
const PERIOD: u32 = 1 << 20;
/// The offcore value for demand data reads with any response.
const DEMAND_READS: u64 = 0x10001;
/// Events that see the lines that miss a core's caches, with how many of them one count is.
const MEMORY_READS: [(&str, f64); 4] = [
    ("uncore_imc/cas_count_read/", MIB_IN_LINES),
    ("uncore_imc_free_running/data_read/", MIB_IN_LINES),
    ("uncore_imc/data_reads/", MIB_IN_LINES),
    ("amd_l3/event=0x04,umask=0xff/", 1.0),
];
const MIB_IN_LINES: f64 = (1 << 20) as f64 / CACHE_LINE as f64;

/// The path through pmu that a test takes.
#[derive(Clone, Copy)]
enum Path {
    /// `stat` counts the event.
    Count,
    /// `stream` takes a sample in each period.
    Sample(u32),
    /// `stream` samples each page fault, and reads the event with it.
    Read,
}

struct Test {
    name: &'static str,
    path: Path,
    event: String,
    workload: Workload,
    rounds: u32,
    /// The result that each round should add.
    expected: RangeInclusive<f64>,
}

pub(super) fn run(machine: &Machine, catalog: &Catalog) -> Result<Vec<Finding>> {
    let (tests, absent) = choose(machine, catalog);
    let mut findings = tests.iter().map(Test::run).collect::<Result<Vec<_>>>()?;
    let untested = |name| {
        Finding::new(
            name,
            Outcome::Missing,
            "this machine has nothing of the kind that has a known answer",
        )
    };
    findings.extend(absent.into_iter().map(untested));
    Ok(findings)
}

/// Whether the self-test passed, and a sentence that says so.
pub(super) fn verdict(findings: &[Finding]) -> (bool, String) {
    let count = |status| {
        findings
            .iter()
            .filter(|finding| finding.status == status)
            .count()
    };
    let (right, wrong) = (count(Outcome::Ok), count(Outcome::Failed));
    let passed = right > 0 && wrong == 0;
    let word = if passed { "PASS" } else { "FAIL" };
    let rest = findings.len() - right - wrong;
    (
        passed,
        format!("{word}: {right} right, {wrong} wrong, {rest} not run"),
    )
}

/// The tests that this machine has hardware for, and the kinds of hardware that it lacks.
fn choose(machine: &Machine, catalog: &Catalog) -> (Vec<Test>, Vec<&'static str>) {
    let about = |each: f64, error: f64| each * (1.0 - error)..=each * (1.0 + error);
    let test = |workload, rounds| {
        move |name, path, event: &str, expected| Test {
            name,
            path,
            event: event.to_owned(),
            workload,
            rounds,
            expected,
        }
    };
    let faults = test(Workload::Faults, FAULTS);
    let looping = test(Workload::Loop, LOOPS);
    let misses = test(Workload::Misses, MISSES);
    let (sample, period) = (Path::Sample(PERIOD), f64::from(PERIOD));

    let software = vec![
        faults(
            "software count",
            Path::Count,
            "page-faults:u",
            about(1.0, 0.01),
        ),
        faults(
            "software samples",
            Path::Sample(1),
            "page-faults:u",
            about(1.0, 0.01),
        ),
        faults(
            "software reads",
            Path::Read,
            "minor-faults:u",
            about(1.0, 0.01),
        ),
    ];
    let core = machine.has_core_pmu().then(|| {
        vec![
            looping(
                "core instructions",
                Path::Count,
                "instructions:u",
                about(2.0, 0.01),
            ),
            looping("core branches", Path::Count, "branches:u", about(1.0, 0.01)),
            looping(
                "core samples",
                sample,
                "instructions:u",
                about(2.0 / period, 0.1),
            ),
        ]
    });
    // Page walks read through the caches too, so a line can cost several reads.
    let offcore = offcore_event(machine)
        .map(|event| vec![misses("offcore reads", Path::Count, &event, 0.5..=6.0)]);
    // The rest of the machine adds to an uncore count, so it has only a lower bound.
    let uncore = MEMORY_READS
        .iter()
        .find(|(event, _)| catalog.parse(&[event]).is_ok());
    let uncore = uncore.map(|(event, lines)| {
        vec![misses(
            "uncore reads",
            Path::Count,
            event,
            0.25 / lines..=f64::INFINITY,
        )]
    });
    // A round is one fused op or two plain ones, and at most one fetch.
    let ibs = machine
        .pmus
        .iter()
        .any(|pmu| pmu.kind == PmuKind::IbsOp)
        .then(|| {
            vec![
                looping(
                    "IBS op samples",
                    sample,
                    "ibs_op/cnt_ctl=1/",
                    0.5 / period..=3.0 / period,
                ),
                looping(
                    "IBS fetch samples",
                    sample,
                    "ibs_fetch//",
                    0.05 / period..=3.0 / period,
                ),
            ]
        });

    let (mut tests, mut absent) = (software, Vec::new());
    for (kind, found) in [
        ("core", core),
        ("offcore", offcore),
        ("uncore", uncore),
        ("IBS", ibs),
    ] {
        match found {
            Some(found) => tests.extend(found),
            None => absent.push(kind),
        }
    }
    (tests, absent)
}

/// Demand reads that leave the core. The generic event serves where cores differ or the value does.
fn offcore_event(machine: &Machine) -> Option<String> {
    let pmu = machine.core_pmus().next()?;
    let register = Microarch::find(machine.cpu_id, &pmu.name)?
        .offcore
        .first()?;
    if machine.core_pmus().count() > 1 || DEMAND_READS & !register.mask != 0 {
        return Some("LLC-loads:u".to_owned());
    }
    Some(format!(
        "{}/config={:#x},offcore_rsp={DEMAND_READS:#x}/u",
        pmu.name, register.code
    ))
}

impl Test {
    fn run(&self) -> Result<Finding> {
        let added = match self.measure(0)? {
            Ok(idle) => self.measure(self.rounds)?.map(|busy| busy - idle),
            Err(finding) => Err(finding),
        };
        let added = match added {
            Ok(added) => added,
            Err(finding) => return Ok(finding),
        };
        let rounds = f64::from(self.rounds);
        let (least, most) = (self.expected.start() * rounds, self.expected.end() * rounds);
        let status = if (least..=most).contains(&added) {
            Outcome::Ok
        } else {
            Outcome::Failed
        };
        let bounds = match most.is_finite() {
            true => format!("{least:.0} to {most:.0}"),
            false => format!("at least {least:.0}"),
        };
        Ok(Finding::new(
            self.name,
            status,
            format!("{} gave {added:.0}; expected {bounds}", self.event),
        ))
    }

    /// The result of one run, or the finding that there is none.
    fn measure(&self, rounds: u32) -> Result<Result<f64, Finding>> {
        let program = std::env::current_exe().during("find this program")?;
        let words = match self.path {
            Path::Count => "stat -j -e".to_owned(),
            Path::Sample(period) => format!("stream --json -c {period} -e"),
            Path::Read => "stream --json -e page-faults:u -c 1 --read".to_owned(),
        };
        let workload = self.workload.to_possible_value().unwrap_or_default();
        let output = Command::new(&program)
            .args(words.split(' '))
            .args([&self.event, "--keep-root", "--"])
            .arg(&program)
            .args([
                "doctor",
                "--workload",
                workload.get_name(),
                "--rounds",
                &rounds.to_string(),
            ])
            .stdin(Stdio::null())
            .output()
            .during("run the self-test")?;
        let messages = String::from_utf8_lossy(&output.stderr);
        let no_result = |status| {
            let words: Vec<_> = messages.split_whitespace().collect();
            Finding::new(
                self.name,
                status,
                format!("{} gave nothing: {}", self.event, words.join(" ")),
            )
        };
        Ok(match output.status.code() {
            Some(0) => self
                .result(&String::from_utf8_lossy(&output.stdout), &messages)
                .map_err(no_result),
            // A refusal is no wrong answer, and it says what to do.
            Some(2) => Err(no_result(Outcome::Missing)),
            _ => Err(no_result(Outcome::Failed)),
        })
    }

    fn result(&self, stdout: &str, stderr: &str) -> Result<f64, Outcome> {
        let lines = stdout.lines().chain(stderr.lines());
        let objects: Vec<Value> = lines
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect();
        let value = |object: &Value| match self.path {
            Path::Count => object["counter-value"].as_str()?.parse().ok(),
            Path::Sample(_) => Some(object["samples"].as_f64()? + object["lost"].as_f64()?),
            Path::Read => object["counters"][&self.event]["delta"].as_f64(),
        };
        let unsupported = objects
            .iter()
            .any(|object| object["status"] == "not-supported");
        let total = objects
            .iter()
            .filter_map(value)
            .reduce(|sum, value| sum + value);
        total.ok_or(if unsupported {
            Outcome::Missing
        } else {
            Outcome::Failed
        })
    }
}
