//! PAPI's names, such as `spr::OCR:DEMAND_DATA_RD_L3_MISS`, which libpfm4 encodes.

use perf_event_open_sys::bindings as abi;

use super::generic::Generic;
use super::syntax::Spec;
use super::{Encoding, Event, Rate};
use crate::error::Refusal;
use crate::machine::{CpuId, Machine, PmuKind};
use crate::sys::pfm::{self, Failure};

/// The user, kernel, interrupt and enable bits of an x86 counter, which the kernel sets itself.
const CONTROL_BITS: u64 = 0x53_0000;

/// The event, and the modifier letters that its attributes amount to.
pub fn event(machine: &Machine, spec: &Spec<'_>) -> Result<(Event, String), Refusal> {
    let refuse = |rule: String, fix: &str| Refusal::new(spec.text, rule, fix);
    let attr = pfm::encode(spec.head).map_err(|failure| match failure {
        Failure::NotInstalled => refuse(
            "names with :: belong to libpfm4, which is not installed".into(),
            "install it (Debian: libpfm4; Fedora: libpfm), or use a name from `pmu list`",
        ),
        Failure::Rejected(cause) => refuse(
            format!("libpfm4 answers: {cause}"),
            "check the name; for another processor's, set LIBPFM_ENCODE_INACTIVE=1",
        ),
    })?;

    let mut config = attr.config;
    let pmus = match attr.type_ {
        abi::PERF_TYPE_SOFTWARE => Generic::Software(config).pmus(machine),
        abi::PERF_TYPE_HARDWARE | abi::PERF_TYPE_HW_CACHE | abi::PERF_TYPE_RAW => {
            Generic::Raw(config).pmus(machine)
        }
        // libpfm4 looks any other type up in this machine's own sysfs.
        own => machine
            .pmus
            .iter()
            .filter(|pmu| machine.is_live() && pmu.type_id == own)
            .cloned()
            .collect(),
    };
    let pmu = pmus
        .iter()
        .find(|pmu| pmu.type_id == attr.type_)
        .or(pmus.first());
    let no_pmu = || {
        refuse(
            "this machine does not have its PMU".into(),
            "use a name from `pmu list`",
        )
    };
    let pmu = pmu.ok_or_else(no_pmu)?;
    let mut event = match attr.type_ {
        abi::PERF_TYPE_SOFTWARE => Generic::Software(config).on(machine, pmu, spec.text),
        abi::PERF_TYPE_HARDWARE | abi::PERF_TYPE_HW_CACHE if pmus.len() > 1 => {
            let rule = "libpfm4's generic events count on only one kind of core";
            return Err(refuse(rule.into(), "use perf's name, such as cycles"));
        }
        type_id => {
            let is_raw_core = pmu.kind == PmuKind::Core && type_id >= abi::PERF_TYPE_RAW;
            if is_raw_core && !matches!(machine.cpu_id, CpuId::Arm { .. }) {
                config &= !CONTROL_BITS;
            }
            let type_id = if is_raw_core { pmu.type_id } else { type_id };
            let (config1, config2) = (attr.config1, attr.config2);
            Event::new(
                spec.text,
                pmu,
                Encoding {
                    type_id,
                    config,
                    config1,
                    config2,
                },
            )
        }
    };
    event.rate = match (attr.sample_period, attr.freq()) {
        (0, _) => None,
        (period, 0) => Some(Rate::Period(period)),
        (hertz, _) => Some(Rate::Frequency(hertz)),
    };
    let level = match (attr.exclude_user(), attr.exclude_kernel()) {
        (0, 1) => "u",
        (1, 0) => "k",
        (1, 1) => "h",
        _ => "",
    };
    let letters = [
        level,
        &"p".repeat(attr.precise_ip() as usize),
        &"e".repeat(attr.exclusive() as usize),
        &"D".repeat(attr.pinned() as usize),
    ];
    Ok((event, letters.concat()))
}
