//! What `pmu doctor` found, as text.

use std::fmt;

use super::printable;
use crate::doctor::{Diagnosis, Outcome};

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const STATUS: usize = "limited".len();
        let findings = self.sections.iter().flat_map(|section| &section.checks);
        let width = findings
            .map(|finding| finding.name.len())
            .max()
            .unwrap_or(0);
        for (at, section) in self.sections.iter().enumerate() {
            writeln!(f, "{}{}", if at == 0 { "" } else { "\n" }, section.title)?;
            for finding in &section.checks {
                let status = match finding.status {
                    Outcome::Ok => "ok",
                    Outcome::Limited => "limited",
                    Outcome::Missing => "missing",
                    Outcome::Failed => "FAILED",
                };
                let (name, detail) = (printable(&finding.name), printable(&finding.detail));
                writeln!(f, "  {status:STATUS$}  {name:width$}  {detail}")?;
                if let Some(fix) = &finding.fix {
                    writeln!(
                        f,
                        "  {:STATUS$}  {:width$}  fix: {}",
                        "",
                        "",
                        printable(fix)
                    )?;
                }
            }
        }
        self.verdict
            .iter()
            .try_for_each(|verdict| writeln!(f, "\nVerdict: {verdict}"))
    }
}
