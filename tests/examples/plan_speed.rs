//! Times `pmu plan` from start to exit for 200 vendor events on a built 512-CPU Sapphire Rapids.

use std::process::Stdio;
use std::time::Instant;

use pmu_tests::{Sysfs, test_data};
use serde_json::Value;

const RUNS: usize = 21;

fn main() -> anyhow::Result<()> {
    let Some(tables) = test_data("events/intel-perfmon") else {
        anyhow::bail!("set PMU_TEST_DATA to a folder that has events/intel-perfmon");
    };
    let names = |table: &str, prefix: &str, count| -> anyhow::Result<Vec<String>> {
        let file = tables.join(format!("SPR/events/sapphirerapids_{table}.json"));
        let table: Value = serde_json::from_slice(&std::fs::read(file)?)?;
        let events = table["Events"].as_array().into_iter().flatten();
        let names = events.filter_map(|event| event["EventName"].as_str());
        let chosen = names.filter(|name| name.starts_with(prefix)).take(count);
        Ok(chosen.map(str::to_owned).collect())
    };
    let mixed = [names("core", "", 160)?, names("uncore", "UNC_CHA", 40)?];
    let sysfs = Sysfs::sapphire_rapids(512);
    for (kind, events) in [
        ("core", names("core", "", 200)?),
        ("core and uncore", mixed.concat()),
    ] {
        let mut plan = sysfs.pmu("plan --json");
        plan.arg("--events-dir")
            .arg(&tables)
            .args(["-e", &events.join(",")])
            .stdout(Stdio::null());
        let mut times = Vec::new();
        for _ in 0..RUNS {
            let start = Instant::now();
            anyhow::ensure!(plan.status()?.success(), "{plan:?} failed");
            times.push(start.elapsed());
        }
        times.sort();
        println!(
            "{} {kind} events: {:.1?}, the median of {RUNS} runs",
            events.len(),
            times[RUNS / 2]
        );
    }
    Ok(())
}
