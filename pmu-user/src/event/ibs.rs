//! The terms, periods and limits of AMD's IBS.

use std::sync::Arc;

use perf_event_open_sys::bindings as abi;

use super::{Encoding, Event, Modifiers, Rate};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::error::Refusal;
use crate::machine::{Machine, Pmu, PmuKind, Vendor};

/// The count field of an IBS `config`, in sixteenths.
const RAW_COUNT: u64 = 0xffff;
/// `cnt_ctl`: the period is in ops, not cycles.
pub const COUNT_OPS: u64 = 1 << 19;
const OP_L3_MISS_ONLY: u64 = 1 << 16;
const FETCH_L3_MISS_ONLY: u64 = 1 << 59;

/// Whether `name` is that of an IBS PMU that the machine lacks.
pub fn lacks_ibs(machine: &Machine, name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    matches!(&*name, "ibs_op" | "ibs_fetch") && machine.pmu(&name).is_none()
}

/// Why a machine has no IBS.
pub fn missing_ibs(machine: &Machine, subject: &str) -> Refusal {
    let (rule, fix) = match machine.cpu_id.vendor() {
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

/// The `config` of the `ibs_op` event that stands in for a precise core event, if one does.
fn op_config(encoding: Encoding) -> Option<u64> {
    const CYCLES: u64 = abi::PERF_COUNT_HW_CPU_CYCLES as u64;
    match (encoding.type_id, encoding.config) {
        (abi::PERF_TYPE_HARDWARE, CYCLES) | (abi::PERF_TYPE_RAW, 0x76) => Some(0),
        (abi::PERF_TYPE_RAW, 0xc1) => Some(COUNT_OPS),
        _ => None,
    }
}

fn excludes_idle_host_or_guest(asked: Modifiers) -> bool {
    asked.exclude_idle || asked.exclude_host || asked.exclude_guest
}

/// Makes a core event with `p` or `pp` the `ibs_op` event that AMD's driver would hand it to. As
/// such it can take `u` and `k`, and follow a command on any kernel.
pub fn take_over_precise(machine: &Machine, event: &mut Event) -> Result<(), Refusal> {
    let asked = event.modifiers;
    let is_precise = event.pmu.kind == PmuKind::Core && asked.precise > 0 && !asked.most_precise;
    let Some(ibs_op) = machine.pmu("ibs_op").filter(|_| is_precise) else {
        return Ok(());
    };
    let refuse = |rule: &str, fix: &str| {
        let rule = format!("on AMD, precise events are sampled by IBS, which {rule}");
        Err(Refusal::new(&event.name, rule, fix))
    };
    let Some(config) = op_config(event.encoding) else {
        let fix = "use one of those, or `:P`, which takes what the PMU offers";
        return refuse("counts only cycles and retired ops (rc1)", fix);
    };
    if asked.precise > 2 {
        return refuse("is no more precise than pp", "use `:pp`");
    }
    if excludes_idle_host_or_guest(asked) {
        return refuse(
            "cannot tell idle time, guests and the host apart",
            "leave out I, G and H",
        );
    }
    (event.encoding.type_id, event.encoding.config) = (ibs_op.type_id, config);
    event.pmu = Arc::clone(ibs_op);
    Ok(())
}

/// Whether AMD's driver hands this core event with `P` to `ibs_op`. One that IBS would refuse steps
/// down to an ordinary counter.
pub fn is_forwarded(machine: &Machine, event: &Event) -> bool {
    let asked = event.modifiers;
    let excludes = asked.exclude_user
        || asked.exclude_kernel
        || asked.exclude_hv
        || excludes_idle_host_or_guest(asked);
    asked.most_precise
        && !excludes
        && op_config(event.encoding).is_some()
        && machine.pmu("ibs_op").is_some()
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
pub(super) fn check(event: &mut Event) -> Result<Vec<Diagnostic>, Refusal> {
    if !event.pmu.kind.is_ibs() {
        return Ok(Vec::new());
    }
    let (name, encoding, fields) = (&event.name, &mut event.encoding, event.pmu.fields());
    let refuse = |rule: &str, fix: &str| Err(Refusal::new(name, rule, fix));
    let asked = event.modifiers;
    if excludes_idle_host_or_guest(asked) {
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
    let warning = |cause: &str| Diagnostic::new(DiagnosticKind::Event, cause).about(name);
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
        warnings.push(warning(&format!(
            "ldlat has steps of 128, so {ldlat} acts as {taken}"
        )));
    }
    if ldlat != 0 || encoding.config & l3_miss_only != 0 {
        warnings.push(warning(
            "the hardware restarts its count at each sample that it filters out, so the period \
             does not say how many events a sample stands for",
        ));
    }
    Ok(warnings)
}

/// The rate that the hardware takes in place of `rate`, and a notice if it is another.
pub fn rounded(event: &Event, rate: Rate) -> (Rate, Option<Diagnostic>) {
    let (period, least) = match (rate, event.pmu.kind) {
        (Rate::Period(period), PmuKind::IbsOp) => (period, 0x90),
        (Rate::Period(period), PmuKind::IbsFetch) => (period, 0x10),
        _ => return (rate, None),
    };
    let taken = (period & !0xf).max(least);
    let notice = (taken != period).then(|| {
        let cause = format!(
            "the period {period} is rounded to {taken}, as IBS takes multiples of 16 from {least} up"
        );
        Diagnostic::new(DiagnosticKind::Event, cause).about(&event.name)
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
