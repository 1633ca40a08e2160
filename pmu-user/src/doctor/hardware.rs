//! Checks of the processor and its PMUs.

use std::collections::BTreeMap;

use super::finding::Finding;
use crate::event::{Catalog, ibs};
use crate::machine::{
    CounterCounts, Machine, Measured, Measurements, Microarch, Pmu, PmuKind, Vendor,
};
use crate::plan::WATCHDOG_FIX;

pub(super) fn identity(machine: &Machine) -> Vec<Finding> {
    let (system, topology) = (rustix::system::uname(), &machine.topology);
    let [release, arch] = [system.release(), system.machine()].map(|name| name.to_string_lossy());
    let guest = if machine.is_guest() {
        ", in a guest"
    } else {
        ""
    };
    let smt = if machine.smt() { "on" } else { "off" };
    vec![
        Finding::ok("pmu", env!("CARGO_PKG_VERSION")),
        Finding::ok("kernel", format!("{release} {arch}{guest}")),
        Finding::ok("processor", machine.cpu_id),
        Finding::ok(
            "CPUs",
            format!(
                "{} online of {}, SMT {smt}",
                topology.online, topology.possible
            ),
        ),
    ]
}

pub(super) fn pmus(machine: &Machine, catalog: &Catalog, measured: &Measurements) -> Vec<Finding> {
    let core = |pmu: &std::sync::Arc<Pmu>| core(machine, pmu, measured.get(&pmu.name));
    let mut findings: Vec<_> = machine.core_pmus().flat_map(core).collect();
    if findings.is_empty() {
        let fix = match machine.is_guest() {
            true => "have the hypervisor expose it (QEMU: -cpu host,pmu=on), or sample cpu-clock",
            false => {
                "see why with `dmesg | grep -i 'perf\\|pmu'`; a newer kernel may know this processor"
            }
        };
        findings.push(Finding::missing(
            "core",
            "no core PMU, so no cycles or cache events",
            fix,
        ));
    }
    findings.push(match machine.nmi_watchdog {
        true => Finding::limited(
            "NMI watchdog",
            "on, so it holds a counter on each CPU",
            WATCHDOG_FIX,
        ),
        false => Finding::ok("NMI watchdog", "off"),
    });
    findings.extend(ibs(machine));
    findings.push(match families(machine, PmuKind::Uncore) {
        Some(families) => Finding::ok("uncore", families),
        None if machine.is_guest() => Finding::missing(
            "uncore",
            "a guest is shown no uncore PMU",
            "count them on the host",
        ),
        None => {
            let fix =
                "load its driver, as in `sudo modprobe intel-uncore` or `sudo modprobe amd-uncore`";
            Finding::missing("uncore", "no uncore PMU", fix)
        }
    });
    findings
        .extend(families(machine, PmuKind::Other).map(|families| Finding::ok("others", families)));
    findings.push(match catalog.missing_tables() {
        Some(fix) => Finding::missing(
            "vendor events",
            "only generic and raw events can be named",
            fix,
        ),
        None => Finding::ok("vendor events", "the tables for this processor are there"),
    });
    findings
}

fn core(machine: &Machine, pmu: &Pmu, measured: Option<&Measured>) -> Vec<Finding> {
    let (name, cpus) = (&pmu.name, pmu.online_cpus(&machine.topology.online));
    let facts = Microarch::find(machine.cpu_id, name);
    let identity = match facts {
        _ if pmu.has_generic_driver() => Finding::limited(
            name,
            format!(
                "a core that the kernel does not know, on CPUs {cpus}: only generic events are reliable"
            ),
            "use a newer kernel",
        ),
        Some(facts) => {
            let offcore = match facts.offcore.len() {
                0 => String::new(),
                count => format!(", with {count} offcore registers"),
            };
            Finding::ok(name, format!("{} on CPUs {cpus}{offcore}", facts.name))
        }
        None => Finding::limited(
            name,
            format!(
                "a core that pmu has no facts for, on CPUs {cpus}: plans assume that any event fits any counter"
            ),
            "update pmu, or report this output",
        ),
    };
    let name = &format!("{name} counters");
    let spelled = |counts: CounterCounts| {
        format!(
            "{} general and {} fixed",
            counts.general,
            counts.fixed.count_ones()
        )
    };
    let counters = match measured.map(|measured| (measured.present, measured.free)) {
        Some((present, Some(free))) if present == free => {
            Finding::ok(name, format!("{}, all free", spelled(present)))
        }
        Some((present, Some(free))) => {
            let total = |counts: CounterCounts| counts.general + counts.fixed.count_ones();
            let fix = match machine.nmi_watchdog && total(present) == total(free) + 1 {
                true => WATCHDOG_FIX,
                false => "stop the programs that pin events, such as a monitoring daemon",
            };
            Finding::limited(
                name,
                format!("{}, of which {} are free", spelled(present), spelled(free)),
                fix,
            )
        }
        _ => Finding::missing(
            name,
            "they could not be measured",
            "get the right to watch your own processes",
        ),
    };
    vec![identity, counters]
}

fn ibs(machine: &Machine) -> Option<Finding> {
    let found = [PmuKind::IbsOp, PmuKind::IbsFetch].map(|kind| families(machine, kind));
    let found: Vec<_> = found.into_iter().flatten().collect();
    if !found.is_empty() {
        return Some(Finding::ok("IBS", found.join(", ")));
    }
    let why = ibs::missing_ibs(machine, "IBS");
    (machine.cpu_id.vendor() == Some(Vendor::Amd))
        .then(|| Finding::missing("IBS", why.rule, why.fix))
}

/// The PMUs of one kind, as in `power, uncore_imc (8)`.
fn families(machine: &Machine, kind: PmuKind) -> Option<String> {
    let mut boxes: BTreeMap<&str, usize> = BTreeMap::new();
    for pmu in machine.pmus.iter().filter(|pmu| pmu.kind == kind) {
        *boxes.entry(pmu.family()).or_default() += 1;
    }
    let describe = |(family, &count): (&&str, &usize)| match count {
        1 => family.to_string(),
        _ => format!("{family} ({count})"),
    };
    (!boxes.is_empty()).then(|| boxes.iter().map(describe).collect::<Vec<_>>().join(", "))
}
