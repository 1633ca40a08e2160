//! The events that sample memory accesses: AMD's IBS and Intel's PEBS loads and stores.

use pmu_common::memory::Ops;

use super::{Event, Rate, alias};
use crate::error::Refusal;
use crate::machine::{CpuId, Machine, Pmu, PmuKind, Vendor};

/// The count field of an IBS `config`, in sixteenths.
const RAW_COUNT: u64 = 0xffff;
const OP_L3_MISS_ONLY: u64 = 1 << 16;
const FETCH_L3_MISS_ONLY: u64 = 1 << 59;

/// The event list that `--mem` stands for on this machine.
pub fn events(machine: &Machine, ops: Ops, min_latency: u64) -> Result<String, Refusal> {
    if machine.pmu("ibs_op").is_some() {
        return Ok("ibs_op//".into());
    }
    // PEBS takes loads that wait longer than `ldlat`, which is at least 3. 30 is perf's default.
    let ldlat = min_latency
        .checked_sub(1)
        .map_or(30, |n| n.clamp(3, 0xffff));
    let mut list = Vec::new();
    for pmu in machine.core_pmus() {
        let (has, name) = (|event| alias::find(pmu, event).is_some(), &pmu.name);
        if ops != Ops::Store && has("mem-loads") {
            let loads = format!("{name}/mem-loads,ldlat={ldlat}/");
            list.push(match has("mem-loads-aux") {
                true => format!("{{{name}/mem-loads-aux/,{loads}}}:P"),
                false => format!("{loads}P"),
            });
        }
        if ops != Ops::Load && has("mem-stores") {
            list.push(format!("{name}/mem-stores/P"));
        }
    }
    if !list.is_empty() {
        return Ok(list.join(","));
    }
    let addresses = "for the addresses that fault, use `-e page-faults -d`";
    Err(match vendor(machine) {
        Some(Vendor::Amd) => missing_ibs(machine, "--mem"),
        Some(Vendor::Intel) if machine.is_guest() => Refusal::new(
            "--mem",
            "this is a guest, and its hypervisor offers no PEBS loads or stores",
            format!("record on the host; {addresses}"),
        ),
        Some(Vendor::Intel) => Refusal::new(
            "--mem",
            "the kernel names no mem-loads or mem-stores event that would serve on this CPU",
            format!("use a kernel that knows this CPU's PEBS; {addresses}"),
        ),
        None => Refusal::new("--mem", "it needs AMD's IBS or Intel's PEBS", addresses),
    })
}

fn vendor(machine: &Machine) -> Option<Vendor> {
    match machine.cpu_id {
        CpuId::X86 { vendor, .. } => Some(vendor),
        _ => None,
    }
}

/// Whether `name` is that of an IBS PMU that the machine lacks.
pub fn lacks_ibs(machine: &Machine, name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    matches!(&*name, "ibs_op" | "ibs_fetch") && machine.pmu(&name).is_none()
}

/// Why a machine has no IBS.
pub fn missing_ibs(machine: &Machine, subject: &str) -> Refusal {
    let (rule, fix) = match vendor(machine) {
        Some(Vendor::Amd) if machine.is_guest() => (
            "this is a guest, and its hypervisor does not offer IBS",
            "record on the host, or on a bare-metal instance",
        ),
        Some(Vendor::Amd) => (
            "this AMD CPU offers no IBS, so it is switched off in the BIOS",
            "enable it there, often under AMD CBS > CPU Common Options, and reboot",
        ),
        Some(Vendor::Intel) => (
            "only AMD CPUs have IBS, and this one is not AMD",
            "use `--mem`, which samples with PEBS on Intel",
        ),
        None => (
            "only AMD CPUs have IBS, and this one is not AMD",
            "sample another event, such as `cycles`",
        ),
    };
    Refusal::new(subject, rule, fix)
}

/// Whether `term` is one of IBS's, even if this kernel or CPU lacks it.
pub(super) fn is_ibs_term(pmu: &Pmu, term: &str) -> bool {
    pmu.kind.is_ibs()
        && matches!(
            term,
            "cnt_ctl" | "rand_en" | "l3missonly" | "ldlat" | "swfilt"
        )
}

/// The answer to an IBS term that the PMU's `format` folder lacks.
pub(super) fn absent_term(pmu: &Pmu, subject: &str, term: &str) -> Result<(), Refusal> {
    let (rule, fix) = match (term, pmu.kind) {
        // It only permits `:u` and `:k`, which the BPF program applies where the kernel cannot.
        ("swfilt", _) => return Ok(()),
        ("rand_en", PmuKind::IbsOp) => ("is a term of ibs_fetch", "leave it out"),
        ("cnt_ctl" | "ldlat", PmuKind::IbsFetch) => ("is a term of ibs_op", "leave it out"),
        ("l3missonly", _) => (
            "needs Zen 4 or later, and a kernel that knows it",
            "leave it out; `--min-latency N` keeps only the slow loads on any IBS",
        ),
        ("ldlat", _) => (
            "needs Zen 5 or later, and a kernel that knows it",
            "use `--min-latency N`, which works on any IBS",
        ),
        _ => ("is not offered by this CPU", "leave it out"),
    };
    Err(Refusal::new(subject, format!("{term} {rule}"), fix))
}

/// Checks an IBS event's terms, and turns a raw count field into a period. Returns warnings.
pub(super) fn check(event: &mut Event) -> Result<Vec<String>, Refusal> {
    if !event.pmu.kind.is_ibs() {
        return Ok(Vec::new());
    }
    let (name, encoding, fields) = (&event.name, &mut event.encoding, event.pmu.fields());
    let refuse = |rule: &str, fix: &str| Err(Refusal::new(name, rule, fix));
    let asked = event.modifiers;
    if asked.exclude_idle || asked.exclude_host || asked.exclude_guest {
        let rule = "IBS cannot tell idle time, guests and the host apart";
        return refuse(rule, "leave out the modifiers I, G and H");
    }
    if encoding.config & RAW_COUNT != 0 {
        if event.rate.is_some() {
            let rule = "bits 15:0 of config are a period, and it has another";
            return refuse(rule, "give only one");
        }
        event.rate = Some(Rate::Period((encoding.config & RAW_COUNT) << 4));
        encoding.config &= !RAW_COUNT;
    }
    let unread = |value: u64, terms: &[&str]| {
        value != 0 && !terms.iter().any(|term| fields.contains_key(*term))
    };
    if unread(encoding.config1, &["ldlat", "fetchlat"]) || unread(encoding.config2, &["swfilt"]) {
        let rule = "this kernel would silently ignore its config1 or config2";
        return refuse(
            rule,
            "leave it out; `--min-latency N`, `:u` and `:k` work on any IBS",
        );
    }
    let mut warnings = Vec::new();
    let (ldlat, l3_miss_only) = match event.pmu.kind {
        PmuKind::IbsOp => (encoding.config1 & 0xfff, OP_L3_MISS_ONLY),
        _ => (0, FETCH_L3_MISS_ONLY),
    };
    if ldlat != 0 && !(128..=2048).contains(&ldlat) {
        let fix = "use such a value, or `--min-latency N`, which takes any";
        return refuse("ldlat must be from 128 to 2048", fix);
    }
    if ldlat % 128 != 0 {
        let taken = ldlat & !127;
        warnings.push(format!(
            "{name}: ldlat has steps of 128, so {ldlat} acts as {taken}"
        ));
    }
    if ldlat != 0 || encoding.config & l3_miss_only != 0 {
        warnings.push(format!(
            "{name}: the hardware restarts its count at each sample that it filters out, so the \
             period does not say how many events a sample stands for"
        ));
    }
    Ok(warnings)
}

/// The rate that the hardware takes in place of `rate`, and a notice if it is another.
pub fn rounded(event: &Event, rate: Rate) -> (Rate, Option<String>) {
    let (period, least) = match (rate, event.pmu.kind) {
        (Rate::Period(period), PmuKind::IbsOp) => (period, 0x90),
        (Rate::Period(period), PmuKind::IbsFetch) => (period, 0x10),
        _ => return (rate, None),
    };
    let taken = (period & !0xf).max(least);
    let notice = (taken != period).then(|| {
        format!(
            "{}: the period {period} is rounded to {taken}, as IBS takes multiples of 16 from \
             {least} up",
            event.name
        )
    });
    (Rate::Period(taken), notice)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// IBS periods become multiples of 16 with a notice, and other rates stay as they are.
    #[test]
    fn periods_are_rounded() {
        let cases = [
            (PmuKind::IbsOp, 100_015, 100_000),
            (PmuKind::IbsOp, 1, 144),
            (PmuKind::IbsFetch, 1, 16),
            (PmuKind::IbsFetch, 4096, 4096),
            (PmuKind::Core, 1, 1),
        ];
        for (kind, asked, taken) in cases {
            let event = Event::blank("e", &Arc::new(Pmu::new("p", 9, kind, None)));
            let (rate, notice) = rounded(&event, Rate::Period(asked));
            assert_eq!(
                (rate, notice.is_some()),
                (Rate::Period(taken), asked != taken)
            );
            assert_eq!(
                rounded(&event, Rate::Frequency(99)),
                (Rate::Frequency(99), None)
            );
        }
    }
}
