//! The stages that run tests.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::thread;

use anyhow::Result;

use super::tally::Tally;
use crate::arch::Arch;
use crate::ebpf;
use crate::programs::Programs;
use crate::setup::tools;
use crate::shell::{Finish, as_root, cargo, command, root, run_into};
use crate::vm::{Guest, Series};

pub const ARM_KERNEL: Series = Series::V6_12;

/// Which tests to run.
pub struct Selection {
    pub filter: String,
    pub kernel: Option<Series>,
}

pub fn unit(selection: &Selection, tally: &Tally) -> Result<()> {
    for targets in ["--lib --bin xtask", "--doc"] {
        let mut test = cargo(&format!("test --workspace --no-fail-fast {targets} --"));
        tally.tests("unit", |output| {
            run_into(test.arg(&selection.filter), output)
        })?;
    }
    Ok(())
}

pub fn host(selection: &Selection, tally: &Tally) -> Result<()> {
    const SUITES: [&str; 2] = ["offline", "command"];
    let programs = Programs::build(Arch::HOST, &SUITES)?;
    tools::provide(tools::EVERYWHERE)?;
    let variables = tools::provide(tools::HOST_ONLY)?;
    for (suite, mut env) in SUITES
        .into_iter()
        .zip([command("env", ""), as_root("env", "")])
    {
        env.args(&variables)
            .arg(programs.path(suite)?)
            .arg(&selection.filter);
        tally.tests("host", |output| {
            run_into(env.current_dir(root().join("tests")), output)
        })?;
    }
    if has_core_pmu() {
        println!("This machine has a core PMU: the per-command tests ran on it.");
    } else {
        println!("This machine has no core PMU: no test ran on hardware counters.");
    }
    Ok(())
}

fn has_core_pmu() -> bool {
    let mut stat = as_root("perf", "stat -x , -e instructions --log-fd 1 true");
    let counted = |line: &str| line.starts_with(|first| ('1'..='9').contains(&first));
    stat.read().is_ok_and(|counts| counts.lines().any(counted))
}

pub fn guest(selection: &Selection, tally: &Tally) -> Result<()> {
    const SUITES: [&str; 2] = ["command", "guest"];
    let programs = &Programs::build(Arch::X86_64, &SUITES)?;
    let kernels = selection
        .kernel
        .map_or(Series::ALL.to_vec(), |kernel| vec![kernel]);
    // A filter saves the second boot, unless it asks for those tests.
    let smt = selection.filter.is_empty() || selection.filter.contains("smt");
    let on = |kernel| {
        let mut guest = Guest::new(Arch::X86_64, kernel);
        run_each(
            &guest,
            programs,
            &SUITES,
            &["--filter", &selection.filter],
            tally,
        )?;
        if smt {
            guest.cpus = "4,sockets=1,cores=2,threads=2".into();
            run_each(
                &guest,
                programs,
                &["guest"],
                &["--smt", "--filter", &selection.filter],
                tally,
            )?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let boots: Vec<_> = kernels
            .into_iter()
            .map(|kernel| scope.spawn(move || on(kernel)))
            .collect();
        boots
            .into_iter()
            .try_for_each(|boot| boot.join().expect("no panic"))
    })
}

pub fn arm(selection: &Selection, tally: &Tally) -> Result<()> {
    let programs = Programs::build(Arch::Aarch64, &["arm"])?;
    let guest = Guest::new(Arch::Aarch64, selection.kernel.unwrap_or(ARM_KERNEL));
    run_each(
        &guest,
        &programs,
        &["arm"],
        &["--filter", &selection.filter],
        tally,
    )
}

fn run_each(
    guest: &Guest,
    programs: &Programs,
    suites: &[&str],
    options: &[&str],
    tally: &Tally,
) -> Result<()> {
    let mut words = vec![OsString::from("run-each")];
    words.extend(options.iter().map(OsString::from));
    for suite in suites {
        words.push(programs.path(suite)?.into());
    }
    let place = format!("{} {}", guest.kernel.name(), guest.arch.debian());
    tally.tests(&place, |output| {
        Ok(guest.run(programs.folder()?, &words, Some(output))? == 0)
    })
}

/// Makes sure that the tests' verdict also holds for objects built from the source just now.
pub fn fresh_bpf(selection: &Selection, tally: &Tally) -> Result<()> {
    let fresh = tempfile::tempdir()?;
    let checked_in = ebpf::checked_in();
    for arch in Arch::ALL {
        ebpf::build(arch, fresh.path())?;
        let [fresh, checked_in] =
            [fresh.path(), &checked_in].map(|folder| folder.join(arch.name()));
        if command("diff", "-r").args([&fresh, &checked_in]).works() {
            tally.check(
                &format!("the tested {} objects equal a fresh build", arch.name()),
                || Ok(()),
            );
            continue;
        }
        println!(
            "A fresh {} build differs, so the kernel tests run on it too.",
            arch.name()
        );
        let kept = tempfile::tempdir()?;
        copy_objects(&checked_in, kept.path())?;
        copy_objects(&fresh, &checked_in)?;
        let tested = match arch {
            Arch::X86_64 => guest(selection, tally),
            Arch::Aarch64 => arm(selection, tally),
        };
        copy_objects(kept.path(), &checked_in)?;
        tested?;
    }
    Ok(())
}

fn copy_objects(from: &Path, to: &Path) -> Result<()> {
    for object in fs::read_dir(from)? {
        let object = object?;
        fs::copy(object.path(), to.join(object.file_name()))?;
    }
    Ok(())
}
