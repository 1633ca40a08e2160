//! The events that a PMU names in its sysfs `events` folder.

use super::syntax::{self, Term};
use super::{Event, Unit, terms};
use crate::error::Refusal;
use crate::machine::Pmu;

/// `name` as the PMU spells it, if it has such an alias.
pub fn find<'p>(pmu: &'p Pmu, name: &str) -> Option<&'p str> {
    pmu.aliases().find(|alias| alias.eq_ignore_ascii_case(name))
}

/// Makes `event` the alias of its PMU. `given` are the user's terms, which must fill each `?`.
pub fn apply(
    event: &mut Event,
    subject: &str,
    alias: &str,
    given: &[Term<'_>],
) -> Result<(), Refusal> {
    let pmu = event.pmu.clone();
    let broken = |suffix: &str| {
        let rule = format!(
            "the kernel's file {}/events/{alias}{suffix} is garbled",
            pmu.name
        );
        Refusal::new(
            subject,
            rule,
            format!("give the event's code, as in {}/event=0x3c/", pmu.name),
        )
    };
    let file = |suffix: &str| {
        let text = pmu.event_file(&format!("{alias}{suffix}"));
        text.transpose().map_err(|_| broken(suffix))
    };
    let text = file("")?.unwrap_or_default();
    let own = syntax::terms(&text).filter(|terms| !terms.is_empty());
    for term in own.ok_or_else(|| broken(""))? {
        if term.value != Some("?") {
            terms::apply(event, subject, term)?;
        } else if !given
            .iter()
            .any(|other| other.name.eq_ignore_ascii_case(term.name))
        {
            let fix = format!("write {}/{alias},{}=VALUE/", pmu.name, term.name);
            return Err(Refusal::new(
                subject,
                format!("it needs a value for {}", term.name),
                fix,
            ));
        }
    }
    let scale = file(".scale")?.map_or(Some(1.0), |text| text.parse().ok());
    event.unit = Unit {
        name: file(".unit")?.unwrap_or_default(),
        scale: scale
            .filter(|scale: &f64| scale.is_finite())
            .ok_or_else(|| broken(".scale"))?,
        per_package: file(".per-pkg")?.is_some_and(|text| text != "0"),
        snapshot: file(".snapshot")?.is_some_and(|text| text != "0"),
    };
    Ok(())
}
