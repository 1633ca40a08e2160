//! The stages that run tests.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::Mutex;
use std::thread;

use anyhow::Result;

use super::places::Place;
use super::tally::Tally;
use crate::arch::Arch;
use crate::ebpf;
use crate::programs::Programs;
use crate::setup::tools;
use crate::shell::{Finish, as_root, cargo, command, root, run_into};
use crate::vm::{Guest, Machine, Series};

pub const ARM_KERNEL: Series = Series::V6_12;

/// The test programs that each place runs.
pub const ON_HOST: [&str; 3] = ["offline", "command", "hardware"];
pub const IN_GUEST: [&str; 2] = ["command", "guest"];
pub const ON_DRIVERS: [&str; 1] = ["drivers"];
pub const ON_X86: [&str; 3] = ["command", "guest", "drivers"];
pub const ON_ARM: [&str; 2] = ["arm", "hardware"];

/// Which tests to run, and their results.
pub struct Suites {
    pub filter: String,
    pub kernel: Option<Series>,
    pub machine: Option<Machine>,
    pub tally: Tally,
}

impl Suites {
    pub fn unit(&self) -> Result<()> {
        tools::provide(tools::EVERYWHERE)?;
        let tables = [tools::kernel_tables()?];
        // Documentation tests link the library that the other stages build.
        for targets in ["--lib --bin xtask", "--doc --profile dev"] {
            let mut test = cargo(&format!("test --workspace --no-fail-fast {targets} --"));
            test.envs(tables.clone());
            self.tally
                .tests("unit", |output| run_into(test.arg(&self.filter), output))?;
        }
        Ok(())
    }

    pub fn host(&self, programs: &Programs) -> Result<()> {
        tools::provide(tools::EVERYWHERE)?;
        let variables = tools::provide(tools::HOST_ONLY)?;
        let has_pmu = has_core_pmu();
        // Chromium, Go and perf would leave folders in the user's home that only root can read.
        let root_env = || as_root("env", "-u XDG_CACHE_HOME -u XDG_CONFIG_HOME HOME=/root");
        let mut users = vec![command("env", ""), root_env()];
        users.extend(has_pmu.then(root_env));
        for (suite, mut env) in ON_HOST.into_iter().zip(users) {
            env.args(&variables)
                .arg(tools::new_perf()?)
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

    /// The guests that the chosen tests of these programs ask for.
    pub fn places(&self, programs: &Programs, suites: &[&str]) -> Result<BTreeSet<Place>> {
        let mut places = BTreeSet::new();
        for suite in suites {
            let mut list = command(programs.path(suite)?, "--list");
            places.extend(Place::of_tests(&list.arg(&self.filter).read()?)?);
        }
        places.retain(|place| {
            self.kernel.is_none_or(|kernel| kernel == place.kernel)
                && self.machine.is_none_or(|machine| machine == place.machine)
        });
        Ok(places)
    }

    /// Runs these programs' tests in their guests, one guest on each of the host's cores.
    pub fn x86(&self, programs: &Programs, suites: &[&str]) -> Result<()> {
        let waiting = Mutex::new(self.places(programs, suites)?);
        let next = || waiting.lock().expect("no panic under the lock").pop_first();
        let work = || {
            while let Some(place) = next() {
                let guest = Guest::x86(place.machine, place.kernel);
                let name = place.to_string();
                let run = || self.run_each(&guest, &name, programs, suites);
                self.tally.stage(&name, run);
            }
        };
        let cores = thread::available_parallelism()?.get();
        thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
        Ok(())
    }

    pub fn arm(&self, programs: &Programs) -> Result<()> {
        let guest = Guest::new(Arch::Aarch64, self.kernel.unwrap_or(ARM_KERNEL));
        self.run_each(&guest, "arm64", programs, &ON_ARM)
    }

    fn run_each(
        &self,
        guest: &Guest,
        place: &str,
        programs: &Programs,
        suites: &[&str],
    ) -> Result<()> {
        let words = ["run-each", "--filter", &self.filter];
        let mut words = Vec::from(words.map(OsString::from));
        if suites.contains(&"guest") {
            // The words follow `env`.
            words.insert(0, tools::new_perf()?);
        }
        for suite in suites {
            words.push(programs.path(suite)?.into());
        }
        self.tally.tests(place, |output| {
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
                    &ON_X86
                } else {
                    &ON_ARM
                },
            );
            copy_objects(kept.path(), &checked_in)?;
            match arch {
                Arch::X86_64 => self.x86(&built?, &ON_X86)?,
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
