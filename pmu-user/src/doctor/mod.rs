//! What works on this machine, found by trying it.

mod finding;
mod hardware;
mod kernel;
mod selftest;

use finding::Section;
pub use finding::{Diagnosis, Outcome};
pub use selftest::Workload;

use crate::error::Result;
use crate::event::Catalog;
use crate::machine::{Machine, Measurements};

/// Tries each right and kernel feature, and describes the PMUs.
pub fn examine(machine: &Machine, catalog: &Catalog, measured: &Measurements) -> Result<Diagnosis> {
    let section = |title, checks| Section { title, checks };
    Ok(Diagnosis {
        sections: vec![
            section("Machine", hardware::identity(machine)),
            section("Rights", kernel::rights(machine, catalog)?),
            section("Kernel", kernel::features(machine)),
            section("PMUs", hardware::pmus(machine, catalog, measured)),
        ],
        verdict: None,
    })
}

/// Adds the self-test's checks whose names contain `only`, and tells whether they passed.
pub fn self_test(
    machine: &Machine,
    catalog: &Catalog,
    only: &str,
    diagnosis: &mut Diagnosis,
) -> Result<bool> {
    let (title, checks) = ("Self-test", selftest::run(machine, catalog, only)?);
    let (passed, verdict) = selftest::verdict(&checks);
    diagnosis.verdict = Some(verdict);
    diagnosis.sections.push(Section { title, checks });
    Ok(passed)
}
