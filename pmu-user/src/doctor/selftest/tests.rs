//! Each check passes on a simulated processor that is right, and fails on each kind of wrong one.

use pmu_tests::Sysfs;
use serde_json::{Value, json};

use super::*;

/// What pmu would print on a processor whose counters give `gain` times the truth.
struct Simulated {
    gain: f64,
    /// Its counters count time instead: this many in the three seconds of a run.
    clock: Option<f64>,
    last_recording: std::cell::RefCell<String>,
}

fn number_after(words: &str, flag: &str) -> f64 {
    let rest = words.split_once(flag).unwrap().1;
    rest.split([' ', ',']).next().unwrap().parse().unwrap()
}

impl Simulated {
    /// The count of the one event in `words`, of which start-up has some too.
    fn count(&self, words: &str) -> f64 {
        let each = match words {
            _ if words.contains("cas_count") => 64.0 / f64::from(1 << 20),
            _ if words.contains("instructions") => 2.0,
            _ => 1.0,
        };
        let truth = each * (100.0 + number_after(words, "--rounds "));
        self.clock.unwrap_or(self.gain * truth)
    }
}

impl Runner for Simulated {
    fn pmu(&self, words: &str) -> Result<Vec<Value>, NoAnswer> {
        let cycles = |words| 5000.0 * number_after(words, "--rounds ");
        let recorded = self.last_recording.replace(words.into());
        Ok(vec![match words.split(' ').next().unwrap() {
            "record" => json!({"counter-value": cycles(words).to_string()}),
            "report" if recorded.contains("twin") => {
                let rows =
                    [1.0, self.gain, 1.0].map(|ratio| json!({"self": {"ratios": {"r": ratio}}}));
                json!({"events": [{"rows": rows}]})
            }
            "report" => {
                let samples = self.gain * cycles(&recorded) / number_after(&recorded, "period=");
                json!({"summary": {"lost": 0}, "events": [{"event": "sampled", "samples": samples}]})
            }
            "stat" => json!({"counter-value": self.count(words).to_string()}),
            _ if words.contains("twin") => {
                let delta = self.gain * number_after(words, "-c ");
                json!({"type": "sample", "counters": {"twin": {"delta": delta}}})
            }
            _ if words.contains("--read") => {
                json!({"counters": {"minor-faults:u": {"delta": self.count(words)}}})
            }
            _ => json!({"samples": self.count(words) / number_after(words, "-c "), "lost": 0}),
        }])
    }
}

fn checks_of(sysfs: &Sysfs) -> Vec<Check> {
    let machine = Machine::read(sysfs.path()).unwrap();
    let all = checks::all(&machine, &Catalog::new(&machine, None));
    all.into_iter().flat_map(|(_, checks)| checks).collect()
}

#[test]
fn every_check_can_pass_and_can_fail() {
    let spr = Sysfs::sapphire_rapids(4);
    spr.write_pmu("cpu/caps/max_precise", 3);
    for (sysfs, count) in [(spr, 13), (Sysfs::zen4(4), 14), (Sysfs::neoverse_n1(2), 10)] {
        let checks = checks_of(&sysfs);
        assert_eq!(checks.len(), count);
        for check in checks {
            for (gain, clock, wanted) in [
                (1.0, None, Outcome::Ok),
                (0.0, None, Outcome::Failed),
                (0.01, None, Outcome::Failed),
                (10.0, None, Outcome::Failed),
                (3.0, Some(3e9), Outcome::Failed),
            ] {
                let last_recording = Default::default();
                let finding = judge(
                    &check,
                    &Simulated {
                        gain,
                        clock,
                        last_recording,
                    },
                );
                assert_eq!(finding.status, wanted, "at {gain}: {finding:?}");
            }
        }
    }
}

#[test]
fn each_kind_of_core_is_checked_on_its_own_cpus() {
    let checks = checks_of(&Sysfs::alder_lake(8));
    for (kind, cpus) in [("cpu_core", "0-3"), ("cpu_atom", "4-7")] {
        let own = checks.iter().filter(|check| check.name.starts_with(kind));
        let places = Vec::from_iter(own.map(|check| check.cpus.clone().unwrap().to_string()));
        assert_eq!(places, [cpus; 7]);
    }
}
