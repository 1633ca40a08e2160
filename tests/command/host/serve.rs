//! `pmu serve`, as Prometheus sees it.

use std::fs;
use std::process::Stdio;

use pmu_tests::guest::GETPPID;
use pmu_tests::{
    Run, Serving, http_get, pmu, require_root, scratch, skip, tool, wait_until, workload,
};
use serde_json::Value;

/// A scrape gives the exact count under an escaped label, and a port in use is explained.
#[test]
fn a_scrape_has_the_exact_count() {
    require_root!();
    let mut process = workload("getppid 700 --wait").stdin(Stdio::piped()).start();
    process.wait_for("ready");
    let pid = process.pid();
    let serving = Serving::start(&format!("-e {GETPPID} -p {pid} -- sleep 600"));
    let calls = || serving.values(&format!("pmu_events_total{{event=\"{GETPPID}\"}}"));
    assert_eq!(calls(), [0.0]);

    let taken = pmu(&format!("serve -p {pid} --listen {}", serving.address)).exits(1);
    assert!(taken.stderr.contains(&serving.address), "{taken}");

    process.send_line("");
    process.finish().exited(0);
    assert_eq!((calls(), calls()), (vec![700.0], vec![700.0]));
    assert!(
        http_get(&serving.address, "/other")
            .unwrap()
            .contains(" 404 ")
    );
    serving.running.interrupt().exited(0);
}

/// Prometheus scrapes a spinning process's clock, and its rate is a good part of one CPU.
#[test]
fn prometheus_answers_a_rate_query() {
    require_root!();
    if tool("sh", "-c")
        .arg("command -v prometheus")
        .run()
        .stdout
        .is_empty()
    {
        return skip("prometheus is not installed");
    }
    let spinner = workload("spin 120000").start();
    let serving = Serving::start(&format!("-e task-clock -p {}", spinner.pid()));
    let dir = scratch();
    let job = format!(
        "job_name: pmu, scrape_interval: 1s, static_configs: [{{targets: ['{}']}}]",
        serving.address
    );
    fs::write(
        dir.path().join("prometheus.yml"),
        format!("scrape_configs: [{{{job}}}]"),
    )
    .unwrap();
    let flags =
        "--config.file prometheus.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:0";
    let mut prometheus = tool("prometheus", flags).current_dir(&dir).start();
    prometheus.wait_for("ready to receive");
    prometheus.wait_for("Listening on");
    let log = prometheus.stderr();
    let listening = log
        .lines()
        .find(|line| line.contains("Listening on"))
        .expect("its address");
    let address = listening.rsplit("address=").next().unwrap();

    // A late scrape bends the rate, which is then asked for again.
    wait_until("a rate of up to 1,000 ms a second", || {
        let response =
            http_get(address, "/api/v1/query?query=irate(pmu_events_total[1m])").unwrap();
        let answer: Value = serde_json::from_str(response.rsplit("\r\n").next().unwrap()).unwrap();
        let series = &answer["data"]["result"][0];
        let rate = series["value"][1]
            .as_str()
            .map(|rate| rate.parse().unwrap());
        series["metric"]["unit"] == "msec"
            && rate.is_some_and(|rate: f64| (50.0..1050.0).contains(&rate))
    });
}
