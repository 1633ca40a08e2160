//! Runs tests inside a guest: each in its own process, with a time limit and a clean machine.

use std::ffi::CString;
use std::io::{Read as _, Seek as _};
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::Result;
use clap::Parser;
use pmu_tests::guest::{self, KernelLog};
use pmu_tests::{Run, tool};
use rustix::process::{Pid, Signal, kill_process_group};

#[derive(Parser)]
struct Args {
    /// Run only the tests whose names contain this
    #[arg(long, default_value = "")]
    filter: String,
    /// Seconds that one test may take
    #[arg(long, default_value_t = 300)]
    timeout: u64,
    /// Test programs
    programs: Vec<PathBuf>,
}

fn main() -> Result<ExitCode> {
    guest::refuse_elsewhere();
    let args = Args::parse();
    let cpus = guest::online_cpus();
    let (mut passed, mut failed) = (0, 0);
    for program in &args.programs {
        for name in args.select(program) {
            let start = Instant::now();
            let mut log = KernelLog::from_now();
            let (mut ok, output) = run(program, &name, Duration::from_secs(args.timeout))?;
            clean_up(&cpus);
            let warnings = log.warnings();
            ok &= warnings.is_none();
            let verdict = if ok { "ok" } else { "FAILED" };
            println!("test {name} ... {verdict} ({:.1?})", start.elapsed());
            if ok {
                passed += 1;
                let notes = output.lines().filter(|line| line.starts_with(&name));
                notes.for_each(|note| println!("{note}"));
            } else {
                failed += 1;
                println!("{output}{}", warnings.unwrap_or_default());
            }
        }
    }
    let verdict = if failed == 0 { "ok" } else { "FAILED" };
    println!("test result: {verdict}. {passed} passed; {failed} failed");
    Ok(ExitCode::from(u8::from(failed > 0)))
}

impl Args {
    fn select(&self, program: &Path) -> Vec<String> {
        let list = tool(program, "--list").arg(&self.filter).succeeds().stdout;
        list.lines()
            .filter_map(|line| line.strip_suffix(": test"))
            .filter(|name| !name.starts_with("host::"))
            .filter(|name| guest::is_for_this_guest(name))
            .map(str::to_owned)
            .collect()
    }
}

/// Runs one test, kills what it left behind, and gives its verdict and output.
fn run(program: &Path, name: &str, limit: Duration) -> Result<(bool, String)> {
    let mut file = tempfile::tempfile()?;
    let mut child = tool(program, "--quiet --include-ignored --exact")
        .arg(name)
        .process_group(0)
        .stdout(file.try_clone()?)
        .stderr(file.try_clone()?)
        .spawn()?;
    let start = Instant::now();
    while child.try_wait()?.is_none() && start.elapsed() < limit {
        thread::sleep(Duration::from_millis(50));
    }
    kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
    let status = child.wait()?;
    let mut output = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut output)?;
    let mut output = String::from_utf8_lossy(&output).into_owned();
    if status.code().is_none() {
        output += &format!("{status} after {:.0?} of {limit:?}\n", start.elapsed());
    }
    Ok((status.success(), output))
}

/// Undoes what a failed test can leave: offline CPUs and loaded models.
fn clean_up(cpus: &[u32]) {
    let online = guest::online_cpus();
    for &cpu in cpus.iter().filter(|cpu| !online.contains(cpu)) {
        guest::set_online(cpu, true);
    }
    for &cpu in online.iter().filter(|cpu| !cpus.contains(cpu)) {
        guest::set_online(cpu, false);
    }
    let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
    let models = modules.split_whitespace().filter(|m| m.ends_with("_model"));
    for name in models.flat_map(CString::new) {
        let unloaded = || rustix::system::delete_module(&name, libc::O_NONBLOCK).is_ok();
        pmu_tests::wait_until("a model to unload", unloaded);
    }
}
