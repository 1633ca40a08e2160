//! Checks of this user's rights and of the kernel's features. Each is tried, not inferred.

use std::time::Duration;

use rustix::process::{Resource, getrlimit};

use super::finding::Finding;
use crate::capture::bpf::{self, Programs};
use crate::capture::open::{Scope, counting_attr, open};
use crate::capture::rights::grant;
use crate::error::Result;
use crate::event::Catalog;
use crate::machine::{Machine, kernel_image, kernel_setting};

/// Enough descriptors on each CPU for the default events with every `-d`, and some to spare.
const FILES_FOR_EACH_CPU: u64 = 32;
/// The kernel's own default.
const SAMPLE_RATE: i64 = 100_000;

pub(super) fn rights(machine: &Machine, catalog: &Catalog) -> Result<Vec<Finding>> {
    let first_cpu = machine.topology.online.iter().next().unwrap_or_default();
    let own = Scope::THIS_THREAD;
    let mut findings = Vec::new();
    for (name, text, scope, allows) in [
        (
            "own processes",
            "cpu-clock:u",
            own,
            "their user code can be watched",
        ),
        ("kernel code", "cpu-clock", own, "it can be watched"),
        (
            "whole CPUs",
            "cpu-clock",
            Scope::Cpu(first_cpu, None),
            "-a, -C and uncore events work",
        ),
    ] {
        for event in catalog
            .parse(&[text])?
            .iter()
            .flat_map(|group| &group.events)
        {
            let mut attr = counting_attr(event);
            attr.set_disabled(1);
            findings.push(match open(event, &attr, scope, None) {
                Ok(_) => Finding::ok(name, allows),
                Err(error) => Finding::missing(name, error.refusal.rule, error.refusal.fix),
            });
        }
    }
    findings.push(match bpf::probe() {
        Ok(()) => Finding::ok("BPF", "programs can be loaded"),
        Err(why) => Finding::missing("BPF", why.cause, why.fix),
    });
    findings.push(match machine.tracefs() {
        Ok(dir) => Finding::ok("tracepoints", format!("listed in {}", dir.display())),
        Err(why) => Finding::missing("tracepoints", why.rule, why.fix),
    });
    findings.push(match kernel_image::text() {
        Some(_) => Finding::ok("kernel symbols", "their addresses can be read"),
        None => {
            let fix = match kernel_setting("kptr_restrict") {
                Some(2..) => "sudo sysctl kernel.kptr_restrict=1".to_owned(),
                _ => grant("cap_bpf,cap_perfmon,cap_syslog"),
            };
            Finding::missing(
                "kernel symbols",
                "/proc/kallsyms hides their addresses",
                fix,
            )
        }
    });
    findings.push(open_files(machine));
    findings.push(locked_memory());
    Ok(findings)
}

fn open_files(machine: &Machine) -> Finding {
    let wanted = FILES_FOR_EACH_CPU * machine.topology.online.len() as u64;
    match getrlimit(Resource::Nofile).maximum {
        Some(most) if most < wanted => Finding::limited(
            "open files",
            format!("at most {most}, and each event needs one for each CPU"),
            format!("raise the hard limit (nofile in limits.conf) to {wanted} or more"),
        ),
        Some(most) => Finding::ok("open files", format!("up to {most}")),
        None => Finding::ok("open files", "no limit"),
    }
}

fn locked_memory() -> Finding {
    const DEFAULT_KIB: i64 = 516;
    let more = match getrlimit(Resource::Memlock).maximum {
        Some(bytes) => format!("{} KiB more in all", bytes / 1024),
        None => "any amount more".to_owned(),
    };
    let each = kernel_setting("perf_event_mlock_kb").unwrap_or(DEFAULT_KIB);
    let detail = format!("without rights, rings may lock {each} KiB for each CPU and {more}");
    if each < DEFAULT_KIB {
        let fix = format!("sudo sysctl kernel.perf_event_mlock_kb={DEFAULT_KIB}");
        return Finding::limited("locked memory", detail, fix);
    }
    Finding::ok("locked memory", detail)
}

pub(super) fn features(machine: &Machine) -> Vec<Finding> {
    let mut findings = vec![match bpf::kernel_offsets() {
        Ok(_) => Finding::ok("BTF", "the kernel describes its types"),
        Err(why) => Finding::missing("BTF", why.cause, why.fix),
    }];
    findings.push(match bpf::probe() {
        Ok(()) => hotplug(machine),
        Err(why) => Finding::limited(
            "hotplug",
            "without BPF, a CPU that arrives is noticed later, so gaps are longer",
            why.fix,
        ),
    });
    findings.extend(kernel_setting("perf_event_max_sample_rate").map(|rate| {
        let detail = format!("up to {rate} Hz for each event on each CPU");
        match rate {
            SAMPLE_RATE.. => Finding::ok("sample rate", detail),
            _ => Finding::limited(
                "sample rate",
                format!("{detail}; the kernel lowers this when sampling takes too long"),
                format!("sudo sysctl kernel.perf_event_max_sample_rate={SAMPLE_RATE}"),
            ),
        }
    }));
    findings
}

/// Has the kernel check and attach one of our programs.
fn hotplug(machine: &Machine) -> Finding {
    let follow = |mut programs: Programs| {
        let follows = programs.follows_hotplug;
        follows.then(|| programs.hook("cpuhp_exit")).transpose()
    };
    match Programs::for_hotplug(machine, Duration::ZERO).and_then(follow) {
        Ok(Some(())) => Finding::ok("hotplug", "BPF follows each CPU that leaves or arrives"),
        Ok(None) => Finding::ok("hotplug", "this kernel has none"),
        Err(error) => Finding::missing(
            "hotplug",
            format!("{:#}", anyhow::Error::from(error)),
            "use Linux 6.1 or later with CONFIG_BPF_EVENTS",
        ),
    }
}
