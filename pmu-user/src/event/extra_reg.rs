//! `config1` of a core event: the value for an offcore, load latency or front-end register.
//!
//! The kernel uses it only with certain event codes, and with any other ignores it in silence.

use super::{Encoding, Event};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::error::Refusal;
use crate::machine::{Family, Machine, Microarch, PmuKind, Register};

/// The low bits of `config`, by which the kernel picks the register.
const CODE: u64 = 0xffff;

/// Refuses a `config1` that the kernel would ignore or reject. Returns a warning, if one is due.
pub fn check(
    machine: &Machine,
    subject: &str,
    event: &Event,
) -> Result<Option<Diagnostic>, Refusal> {
    let (pmu, value) = (&event.pmu, event.encoding.config1);
    let refuse = |rule: String, fix: &str| Err(Refusal::new(subject, rule, fix));
    let warning = |cause: String| Diagnostic::new(DiagnosticKind::Event, cause);
    let ignored = |why: &str| format!("the kernel would ignore config1={value:#x}: {why}");
    if pmu.kind != PmuKind::Core || pmu.is_missing() {
        return Ok(None);
    }
    if event.encoding.type_id == pmu.type_id && pmu.has_generic_driver() {
        let (why, fix) = ("it does not know this processor", "use a newer kernel");
        return match value {
            0 => {
                let cause = format!(
                    "the kernel may put an event on a counter, or a kind of core, that counts it \
                     wrongly, as {why}"
                );
                let fix = format!("{fix}, or only generic events such as cycles");
                Ok(Some(warning(cause).fix(fix)))
            }
            _ => refuse(ignored(why), fix),
        };
    }
    let cpu_id = machine.cpu_id_of(pmu);
    let Some(core) = Microarch::find(cpu_id, &pmu.name) else {
        let unchecked = format!(
            "config1={value:#x} is passed on unchecked, since the rules of the processor {cpu_id} \
             are not known"
        );
        return Ok((value != 0).then(|| warning(unchecked).about(subject)));
    };
    if core.family != Family::Intel {
        let fields = pmu
            .fields()
            .values()
            .filter(|field| field.register == Register::Config1);
        return match fields.fold(value, |stray, field| stray & !field.mask) {
            0 => Ok(None),
            _ => refuse(
                ignored(&format!("{} has no register for it", core.name)),
                "leave it out",
            ),
        };
    }
    if event.encoding.type_id != pmu.type_id && value != 0 {
        return refuse(ignored("a generic event has no use for it"), &codes(core));
    }

    let code = (event.encoding.config & CODE) as u16;
    let offcore = core.offcore.iter().find(|register| register.code == code);
    let mask = match offcore {
        _ if event.encoding.type_id != pmu.type_id => 0,
        Some(_) if value == 0 => {
            let cause = "with no offcore_rsp it counts nothing".into();
            return Ok(Some(warning(cause).about(subject)));
        }
        Some(register) => register.mask,
        None if core.load_latency == Some(code) => 0xffff,
        None if core.front_end.contains(&code) => 0xff_ffff,
        None if core.snoop.contains(&code) => u64::MAX,
        // On `slots`, newer kernels take a flag here.
        None => pmu
            .fields()
            .get("metrics_clear")
            .filter(|_| code == 0x0400)
            .map_or(0, |flag| flag.mask),
    };
    match value & !mask {
        0 => Ok(None),
        _ if mask == 0 => refuse(
            ignored(&format!(
                "on {}, {} uses no extra register",
                core.name,
                spelled(code)
            )),
            &codes(core),
        ),
        stray => {
            let rule = format!(
                "{value:#x} has the bits {stray:#x}, which {} does not have with {}",
                core.name,
                spelled(code)
            );
            match core
                .offcore
                .iter()
                .find(|other| offcore.is_some() && value & !other.mask == 0)
            {
                Some(other) => refuse(
                    rule,
                    &format!("use the other register, with {}", spelled(other.code)),
                ),
                None => refuse(rule, &format!("keep within the valid mask {mask:#x}")),
            }
        }
    }
}

/// Moves a table's offcore event to the other register, if only that one can hold its value.
pub fn choose_register(machine: &Machine, event: &mut Event) {
    let Encoding {
        config, config1, ..
    } = event.encoding;
    let registers =
        Microarch::find(machine.cpu_id, &event.pmu.name).map_or(&[][..], |core| core.offcore);
    let fits = |mask: u64| config1 & !mask == 0;
    let misplaced = registers
        .iter()
        .any(|own| u64::from(own.code) == config & CODE && !fits(own.mask));
    if let Some(other) = registers.iter().find(|other| misplaced && fits(other.mask)) {
        event.encoding.config = config & !CODE | u64::from(other.code);
    }
}

/// Which code goes with which term on this core.
fn codes(core: &Microarch) -> String {
    let uses = [
        (
            "offcore_rsp",
            core.offcore.first().map(|register| register.code),
        ),
        ("ldlat", core.load_latency),
        ("frontend", core.front_end.first().copied()),
    ];
    let advice = uses
        .iter()
        .filter_map(|(term, code)| Some(format!("{term} goes with {}", spelled((*code)?))));
    advice
        .chain(["or leave it out".into()])
        .collect::<Vec<_>>()
        .join("; ")
}

fn spelled(code: u16) -> String {
    format!("event={:#04x},umask={:#04x}", code & 0xff, code >> 8)
}
