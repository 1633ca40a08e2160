//! Deadlines and signals, while nobody reads the output.

use std::fs::{self, File};
use std::io::{self, PipeReader, Read, Write};
use std::path::Path;
use std::process::{Child, Stdio};

use pmu_tests::{
    Counted, Run, Signal, json_lines, pmu, require_root, scratch, wait_until, workload_path,
};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

/// A profiler whose stdout is a pipe that is full from the start.
struct Stalled {
    child: Child,
    output: PipeReader,
    dir: TempDir,
}

impl Stalled {
    /// `script` is the profiled shell's, with the workload as `$0`. Returns once it runs.
    fn start(words: &str, script: &str) -> Self {
        let (dir, (output, mut input)) = (scratch(), io::pipe().unwrap());
        let room = rustix::pipe::fcntl_getpipe_size(&input).unwrap();
        input.write_all(&vec![b'\n'; room]).unwrap();
        let child = (pmu(words)
            .words("-- sh -c")
            .arg(format!("echo $$ >p; mv p pid; {script}"))
            .arg(workload_path()))
        .current_dir(&dir)
        .stdout(input)
        .stderr(File::create(dir.path().join("stderr")).unwrap())
        .stdin(Stdio::null())
        .spawn()
        .unwrap();
        let this = Self { child, output, dir };
        this.wait_for("pid");
        this
    }

    fn wait_for(&self, file: &str) {
        wait_until(file, || self.dir.path().join(file).exists());
    }

    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.dir.path().join(file)).unwrap()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for its end, and that of its command, without reading.
    fn exit_code(&mut self) -> Option<i32> {
        wait_until("the end", || self.child.try_wait().unwrap().is_some());
        let status = Path::new("/proc")
            .join(self.text("pid").trim())
            .join("status");
        wait_until("the command's end", || {
            fs::read_to_string(&status).map_or(true, |text| text.contains("zombie"))
        });
        self.child.wait().unwrap().code()
    }

    fn lines(&mut self) -> Vec<serde_json::Value> {
        let mut text = String::new();
        self.output.read_to_string(&mut text).unwrap();
        assert_eq!(self.exit_code(), Some(0));
        json_lines(text.trim())
    }
}

impl Drop for Stalled {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// What the command does long after the deadline is not watched, though the reader is later still.
#[test]
fn a_deadline_does_not_wait_for_the_reader() {
    require_root!();
    let script = r#"sleep 2.5; "$0" faults 5000; : >done; exec sleep 100"#;
    let mut runs = ["stream --json -c 1", "stat -j -I 10 -o -"]
        .map(|words| Stalled::start(&format!("{words} -e faults --duration 0.5"), script));
    runs.iter().for_each(|run| run.wait_for("done"));
    let [samples, intervals] = runs.each_mut().map(Stalled::lines);
    let sampled = samples.last().unwrap()["samples"].as_u64().unwrap();
    let counts = intervals.into_iter().map(Counted);
    let counted: f64 = counts
        .flat_map(|line| line.text("counter-value").parse::<f64>())
        .sum();
    assert!(
        (1..5000).contains(&sampled) && (1.0..5000.0).contains(&counted),
        "{sampled} {counted}"
    );
}

/// SIGTERM ends the tool and its command, and says that output was dropped.
#[test]
fn sigterm_does_not_wait_for_the_reader() {
    require_root!();
    let mut runs = ["stream -c 1", "record -c 1 -o -", "stat -I 10 -o -"]
        .map(|words| Stalled::start(&format!("{words} -e faults"), "exec sleep 100"));
    runs.iter().for_each(|run| run.signal(Signal::TERM));
    for run in &mut runs {
        assert_eq!(run.exit_code(), Some(143));
        assert!(run.text("stderr").contains("is not being read"));
    }
}

/// After one Ctrl-C the reader may still take everything. A second ends the tool.
#[test]
fn a_second_interrupt_always_ends_it() {
    require_root!();
    let [mut once, mut twice] =
        [(); 2].map(|()| Stalled::start("stream --json -c 1 -e faults", "exec sleep 100"));
    for run in [&once, &twice] {
        run.signal(Signal::INT);
    }
    for run in [&once, &twice] {
        wait_until("the hint", || run.text("stderr").contains("Ctrl-C again"));
    }
    twice.signal(Signal::INT);
    assert_eq!(twice.exit_code(), Some(130));
    assert_eq!(once.lines().last().unwrap()["type"], "summary");
}

/// The notices of a recorder whose stderr is full wait, and the recording does not.
#[test]
fn a_recorder_does_not_wait_for_stderr() {
    require_root!();
    let (dir, (mut notices, mut input)) = (scratch(), io::pipe().unwrap());
    let mut record = pmu("record -e faults -c 1 --switch-output=4K -- sh -c");
    let script = r#": >ready; read go; for run in 1 2 3 4; do "$0" faults 200; sleep 0.2; done"#;
    let mut child = (record.arg(script).arg(workload_path()).current_dir(&dir))
        .stderr(input.try_clone().unwrap())
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let files = || fs::read_dir(&dir).unwrap().count();
    wait_until("the start", || dir.path().join("ready").exists());
    while poll(
        &mut [PollFd::new(&input, PollFlags::OUT)],
        Some(&<_>::default()),
    ) == Ok(1)
    {
        input.write_all(&[b'\n'; 4096]).unwrap();
    }
    let before = files();
    drop((child.stdin.take(), input, record));
    wait_until("more files", || files() >= before + 3);
    let mut text = String::new();
    notices.read_to_string(&mut text).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(
        text.matches("written to").count(),
        files() - 1,
        "{}",
        text.trim()
    );
}

/// A signal ends a hook of `stat` too.
#[test]
fn a_hook_does_not_outlast_a_signal() {
    require_root!();
    for hook in ["--pre", "--post"] {
        let mut stat = pmu(&format!("stat -e faults {hook}"));
        let mut stat = (stat.args(["echo waiting; exec sleep 1000", "true"])).start();
        stat.wait_for("waiting");
        stat.signal(Signal::TERM);
        assert!(stat.finish().exited(1).stderr.contains(hook));
    }
}
