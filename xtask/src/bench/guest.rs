//! Hotplug, which only a guest may do. Its times are those of an emulated machine.

use anyhow::Result;
use serde_json::Value;

use super::measure::{Bench, compare, quantile, show};
use crate::arch::Arch;
use crate::vm::{Guest, Series};

const CYCLES: u32 = 50;
const CALLS: u32 = 1000;

pub fn hotplug(bench: &Bench) -> Result<()> {
    // Only the calls on the cycling CPU are counted, so the shell keeps to another.
    let event = "-C 3 -e syscalls:sys_enter_getppid";
    let online = "/sys/devices/system/cpu/cpu3/online";
    let cycle = format!(
        "for i in $(seq {CYCLES}); do workload getppid {CALLS} --cpu 3; echo 0 > {online}; echo 1 > {online}; done"
    );
    let script = format!(
        "taskset -c 0 perf stat -j -o perf.json {event} -- pmu stat -j -o pmu.json {event} -- \
         pmu record -q {event} -- sh -c '{cycle}' 2>/dev/null && pmu script --json | grep -v '\"sample\"' && cat pmu.json perf.json"
    );
    for kernel in Series::ALL {
        let mut output = Vec::new();
        Guest::new(Arch::X86_64, kernel).run(
            bench.folder(),
            &["sh", "-c", &script].map(Into::into),
            Some(&mut output),
        )?;
        let kernel = kernel.name();
        let lines: Vec<Value> = output
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect();
        let gaps: Vec<f64> = lines
            .iter()
            .filter_map(|line| Some((line["end"].as_f64()? - line["start"].as_f64()?) / 1e6))
            .collect();
        let mut counts = lines
            .iter()
            .filter_map(|line| line["counter-value"].as_str()?.parse().ok());
        let counts = [(); 2].map(|()| counts.next().unwrap_or(f64::NAN));
        compare(
            &format!(
                "{kernel}: counted of {} calls over {CYCLES} cycles",
                CYCLES * CALLS
            ),
            counts,
        );
        show(
            &format!("{kernel}: median ms to rearm"),
            quantile(gaps.clone(), 0.5),
        );
        show(&format!("{kernel}: longest"), quantile(gaps, 0.999));
    }
    Ok(())
}
