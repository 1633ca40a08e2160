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

/// The test programs that each place runs.
pub const ON_HOST: [&str; 3] = ["offline", "command", "hardware"];
pub const IN_GUEST: [&str; 2] = ["command", "guest"];
pub const ON_ARM: [&str; 2] = ["arm", "hardware"];

/// Which tests to run, and their results.
pub struct Suites {
    pub filter: String,
    pub kernel: Option<Series>,
    pub tally: Tally,
}

impl Suites {
    pub fn unit(&self) -> Result<()> {
        tools::provide(tools::EVERYWHERE)?;
        // Documentation tests link the library that the other stages build.
        for targets in ["--lib --bin xtask", "--doc --profile dev"] {
            let mut test = cargo(&format!("test --workspace --no-fail-fast {targets} --"));
            self.tally
                .tests("unit", |output| run_into(test.arg(&self.filter), output))?;
        }
        Ok(())
    }

    pub fn host(&self, programs: &Programs) -> Result<()> {
        tools::provide(tools::EVERYWHERE)?;
        let variables = tools::provide(tools::HOST_ONLY)?;
        let has_pmu = has_core_pmu();
        let mut users = vec![command("env", ""), as_root("env", "")];
        users.extend(has_pmu.then(|| as_root("env", "")));
        for (suite, mut env) in ON_HOST.into_iter().zip(users) {
            env.args(&variables)
                .arg(programs.path(suite)?)
                .arg(&self.filter)
                .current_dir(root().join("tests"));
            self.tally
                .tests("host", |output| run_into(&mut env, output))?;
        }
        if has_pmu {
            println!("This machine has a core PMU: tests/command and tests/hardware ran on it.");
        } else {
            println!("This machine has no core PMU: no test ran on hardware counters.");
        }
        Ok(())
    }

    pub fn guest(&self, programs: &Programs) -> Result<()> {
        let on = |kernel| {
            let mut guest = Guest::new(Arch::X86_64, kernel);
            self.run_each(&guest, programs, &IN_GUEST, "")?;
            // A filter saves the second guest, unless it asks for those tests.
            if self.filter.is_empty() || self.filter.contains("smt") {
                guest.cpus = "4,sockets=1,cores=2,threads=2".into();
                // On the default model, an AMD without topology leaves, 6.1 sees no siblings.
                guest.cpu_model = Some("qemu64,vendor=GenuineIntel".into());
                self.run_each(&guest, programs, &["guest"], "--smt")?;
            }
            Ok(())
        };
        let kernels = self
            .kernel
            .map_or(Series::ALL.to_vec(), |kernel| vec![kernel]);
        thread::scope(|scope| {
            let start = |kernel| scope.spawn(move || on(kernel));
            let guests: Vec<_> = kernels.into_iter().map(start).collect();
            guests
                .into_iter()
                .try_for_each(|guest| guest.join().expect("no panic"))
        })
    }

    pub fn arm(&self, programs: &Programs) -> Result<()> {
        let guest = Guest::new(Arch::Aarch64, self.kernel.unwrap_or(ARM_KERNEL));
        self.run_each(&guest, programs, &ON_ARM, "")
    }

    fn run_each(
        &self,
        guest: &Guest,
        programs: &Programs,
        suites: &[&str],
        options: &str,
    ) -> Result<()> {
        let words = ["run-each", "--filter", &self.filter]
            .into_iter()
            .chain(options.split_whitespace());
        let mut words: Vec<_> = words.map(OsString::from).collect();
        for suite in suites {
            words.push(programs.path(suite)?.into());
        }
        let place = format!("{} {}", guest.kernel.name(), guest.arch.debian());
        self.tally.tests(&place, |output| {
            Ok(guest.run(programs.folder()?, &words, Some(output))? == 0)
        })
    }

    /// Makes sure that the tests' verdict also holds for objects built from the source just now.
    pub fn fresh_bpf(&self, fresh: &Path) -> Result<()> {
        for arch in Arch::ALL {
            let name = arch.name();
            let [fresh, checked_in] = [fresh, &ebpf::checked_in()].map(|folder| folder.join(name));
            if command("diff", "-r").args([&fresh, &checked_in]).works() {
                println!(
                    "A fresh {name} build equals the checked-in objects, which the tests use."
                );
                self.tally.pass();
                continue;
            }
            println!("A fresh {name} build differs, so the kernel tests run on it too.");
            let kept = tempfile::tempdir()?;
            copy_objects(&checked_in, kept.path())?;
            copy_objects(&fresh, &checked_in)?;
            let built = Programs::build(
                arch,
                if arch == Arch::X86_64 {
                    &IN_GUEST
                } else {
                    &ON_ARM
                },
            );
            copy_objects(kept.path(), &checked_in)?;
            match arch {
                Arch::X86_64 => self.guest(&built?)?,
                Arch::Aarch64 => self.arm(&built?)?,
            }
        }
        Ok(())
    }
}

fn has_core_pmu() -> bool {
    let mut stat = as_root("perf", "stat -x , -e instructions --log-fd 1 true");
    let counted = |line: &str| line.starts_with(|first| ('1'..='9').contains(&first));
    stat.read().is_ok_and(|counts| counts.lines().any(counted))
}

fn copy_objects(from: &Path, to: &Path) -> Result<()> {
    for object in fs::read_dir(from)? {
        let object = object?;
        fs::copy(object.path(), to.join(object.file_name()))?;
    }
    Ok(())
}
