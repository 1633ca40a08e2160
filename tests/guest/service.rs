//! The systemd unit of the packages.

use pmu_tests::guest::{Setting, offline};
use pmu_tests::{Run, Unprivileged, http_get, tool, wait_until};

const UNIT: &str = include_str!("../../packaging/pmu.service");

/// The unit's capabilities are enough for `serve` at the kernel's default `perf_event_paranoid`.
#[test]
fn the_units_capabilities_suffice() {
    let _upstream = Setting::sysctl("kernel.perf_event_paranoid", "2");
    let granted = UNIT
        .lines()
        .find_map(|line| line.strip_prefix("AmbientCapabilities="));
    let granted = granted
        .unwrap()
        .replace("CAP_", "+")
        .replace(' ', ",")
        .to_lowercase();
    let user = Unprivileged::new();
    let mut serve = tool(
        "setpriv",
        "--reuid=65534 --regid=65534 --clear-groups --no-new-privs",
    )
    .args(["--inh-caps", &granted, "--ambient-caps", &granted])
    .arg(user.home().join("pmu"))
    .words("serve --listen 127.0.0.1:9000 -e cpu-clock --hotplug-hold 1000")
    .start();
    // The hold is refused without the rights to load BPF programs.
    serve.wait_for("/metrics\n");
    drop(offline(3));
    wait_until("a count", || {
        http_get("127.0.0.1:9000", "/metrics")
            .unwrap()
            .contains("cpu-clock")
    });
    serve.interrupt().exited(0);
}
