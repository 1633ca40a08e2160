//! Puts `term=value` pairs into an event.

use super::syntax::{self, Term};
use super::{Encoding, Event, Rate, ibs};
use crate::error::Refusal;
use crate::machine::{Field, Pmu, Register};

/// perf's terms that change how one event samples, which here only flags do.
const UNSUPPORTED: [&str; 15] = [
    "time",
    "call-graph",
    "stack-size",
    "max-stack",
    "nr",
    "inherit",
    "no-inherit",
    "overwrite",
    "no-overwrite",
    "branch_type",
    "percore",
    "aux-output",
    "aux-sample-size",
    "config3",
    "cpu",
];

/// Whether `pmu` takes a term of this name.
pub fn is_known(pmu: &Pmu, name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    matches!(&*name, "name" | "period" | "freq" | "metric-id")
        || field(pmu, &name).is_some()
        || ibs::is_ibs_term(pmu, &name)
}

/// Whether the term is one of perf's that is refused by name.
pub fn is_unsupported(name: &str) -> bool {
    UNSUPPORTED.contains(&&*name.to_ascii_lowercase())
}

/// Sets one term. It replaces whatever an alias or an earlier term put into the same bits.
pub fn apply(event: &mut Event, subject: &str, term: Term<'_>) -> Result<(), Refusal> {
    let refuse = |rule: String, fix: &str| Refusal::new(subject, rule, fix);
    let name = term.name.to_ascii_lowercase();
    let number = || {
        let value = term.value.unwrap_or("1");
        syntax::number(value).ok_or_else(|| {
            let rule = format!("the value {value} of {name} is not a 64-bit number");
            refuse(rule, "write it in decimal, or in hex with 0x")
        })
    };
    let positive = || match number()? {
        rate @ 1..=0x7fff_ffff_ffff_ffff if term.value.is_some() => Ok(rate),
        _ => Err(refuse(
            format!("{name} must be from 1 to 2^63 - 1"),
            &format!("write {name}=1000, say"),
        )),
    };
    match (&*name, field(&event.pmu, &name)) {
        ("name", _) => match term.value.filter(|name| !name.is_empty()) {
            Some(name) => event.name = name.to_owned(),
            None => return Err(refuse("the name is empty".into(), "write name=NAME")),
        },
        // Such a member of a group only counts.
        ("period", _) if number()? == 0 => event.rate = Some(Rate::Period(0)),
        ("period", _) => event.rate = Some(Rate::Period(positive()?)),
        ("freq", _) => event.rate = Some(Rate::Frequency(positive()?)),
        ("metric-id", _) => {}
        // A generic event's `config` is a number of the ABI, in which the PMU's bits mean nothing.
        (_, Some(field))
            if field.register == Register::Config
                && event.encoding.type_id != event.pmu.type_id =>
        {
            let fix = format!(
                "use the event's code or alias, as in {}/event=0x3c,{name}=1/",
                event.pmu.name
            );
            return Err(refuse(
                format!("a generic event cannot take the term {name}"),
                &fix,
            ));
        }
        (_, Some(field)) => set(&mut event.encoding, field, number()?).ok_or_else(|| {
            let (value, bits) = (term.value.unwrap_or("1"), field.mask.count_ones());
            let rule = format!(
                "{value} is too wide for {name}, which has {bits} bits on {}",
                event.pmu.name
            );
            refuse(rule, &format!("use a value up to {:#x}", field.max()))
        })?,
        _ if ibs::is_ibs_term(&event.pmu, &name) => {
            ibs::absent_term(&event.pmu, subject, &name)?;
        }
        _ if is_unsupported(&name) => {
            let rule = format!("perf's term {name} is not supported");
            return Err(refuse(rule, "leave it out, and use the command's flags"));
        }
        _ => {
            let own = event.pmu.fields().keys().map(String::as_str);
            let all: Vec<_> = own
                .chain(["config", "config1", "config2", "name", "period", "freq"])
                .collect();
            let rule = format!("{} has no term {name}", event.pmu.name);
            return Err(refuse(rule, &format!("use one of {}", all.join(", "))));
        }
    }
    Ok(())
}

fn field(pmu: &Pmu, name: &str) -> Option<Field> {
    let own = pmu
        .fields()
        .iter()
        .find(|(own, _)| own.eq_ignore_ascii_case(name));
    own.map(|(_, field)| *field)
        .or_else(|| name.parse().ok().filter(|_| !name.contains(':')))
}

/// `None` if the value is too wide.
fn set(encoding: &mut Encoding, field: Field, value: u64) -> Option<()> {
    let register = match field.register {
        Register::Config => &mut encoding.config,
        Register::Config1 => &mut encoding.config1,
        Register::Config2 => &mut encoding.config2,
    };
    *register = *register & !field.mask | field.spread(value)?;
    Some(())
}
