//! Runs pmu on workloads whose answers are known.

mod checks;
mod measure;
mod runner;
#[cfg(test)]
mod tests;
mod workload;

use checks::Check;
use runner::{NoAnswer, Runner, ThisProgram};
pub use workload::Workload;

use super::finding::{Finding, Outcome};
use crate::error::{During, Result};
use crate::event::Catalog;
use crate::machine::Machine;

/// Makes the checks whose names contain `only`.
pub(super) fn run(machine: &Machine, catalog: &Catalog, only: &str) -> Result<Vec<Finding>> {
    let dir = tempfile::tempdir().during("make a folder for the self-test")?;
    let only = only.trim().to_lowercase();
    let is_wanted = |name: &str| name.to_lowercase().contains(&only);
    let mut findings = Vec::new();
    for (kind, checks) in checks::all(machine, catalog) {
        if checks.is_empty() && is_wanted(&kind) {
            let why = "this machine has nothing of the kind online that has a known answer";
            findings.push(Finding::new(&kind, Outcome::Missing, why));
        }
        for check in checks.iter().filter(|check| is_wanted(&check.name)) {
            let (dir, cpus) = (dir.path(), check.cpus.as_ref());
            findings.push(judge(check, &ThisProgram { dir, cpus }));
        }
    }
    Ok(findings)
}

fn judge(check: &Check, runner: &impl Runner) -> Finding {
    let Check {
        name,
        quantity,
        expected,
        ..
    } = check;
    match quantity.measure(runner) {
        Ok(value) => {
            let status = if expected.contains(&value) {
                Outcome::Ok
            } else {
                Outcome::Failed
            };
            let (least, most) = (expected.start(), expected.end());
            let digits = if *most < 10.0 { 2 } else { 0 };
            let detail = format!(
                "{quantity} gave {value:.digits$}; expected {least:.digits$} to {most:.digits$}"
            );
            Finding::new(name, status, detail)
        }
        Err(NoAnswer { status, cause }) => {
            Finding::new(name, status, format!("{quantity} gave nothing: {cause}"))
        }
    }
}

/// Whether the self-test passed, and a sentence that says so.
pub(super) fn verdict(findings: &[Finding]) -> (bool, String) {
    let count = |status| {
        findings
            .iter()
            .filter(|finding| finding.status == status)
            .count()
    };
    let (right, wrong) = (count(Outcome::Ok), count(Outcome::Failed));
    let passed = right > 0 && wrong == 0;
    let word = if passed { "PASS" } else { "FAIL" };
    let rest = findings.len() - right - wrong;
    (
        passed,
        format!("{word}: {right} right, {wrong} wrong, {rest} not run"),
    )
}
