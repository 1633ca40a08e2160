//! `top` and the status line of `record` in a pseudo-terminal, whose screen tmux keeps.

use std::fs;

use pmu_tests::{Run, Running, Signal, pmu, pmu_path, require_root, scratch, tool, wait_until};
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use super::report::{HOSTILE_SHOWN, hostile_workload};

/// Runs its arguments, and notes their pid, their status and the terminal's modes around them.
const WRAPPER: &str = r#"trap : INT; stty -g > before
sh -c 'echo $$ > pid; exec "$@"' sh "$@"; status=$?
stty -g > after; echo "ended with $status"; read line"#;

/// A tmux server of the test's own, with `pmu` in its one pane.
pub struct Terminal {
    _server: Running,
    dir: TempDir,
}

/// Prints itself if the test fails.
struct LastScreen(String);

impl Drop for LastScreen {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.0);
        }
    }
}

impl Terminal {
    fn start(flags: &str, workload: &str) -> Self {
        Self::running(&format!("top --refresh 0.1 {flags}"), workload)
    }

    pub fn running(words: &str, workload: &str) -> Self {
        let dir = scratch();
        let program = hostile_workload(&dir);
        let server = tool("tmux", "-u -D -S socket -f /dev/null")
            .current_dir(&dir)
            .start();
        wait_until("tmux", || dir.path().join("socket").exists());
        let mut session = tool("tmux", "-N -S socket new-session -d -x 140 -y 30 sh -c");
        session.args([WRAPPER, "sh"]).arg(pmu_path()).words(words);
        if !workload.is_empty() {
            session.args(["--", &program]).words(workload);
        }
        session.current_dir(&dir).succeeds();
        Self {
            _server: server,
            dir,
        }
    }

    fn tmux(&self, words: &str) -> String {
        tool("tmux", "-u -S socket")
            .words(words)
            .current_dir(&self.dir)
            .succeeds()
            .stdout
    }

    fn screen(&self) -> String {
        self.tmux("capture-pane -p")
    }

    /// Waits for a screen that is `wanted`. One look proves nothing: a frame may be half drawn.
    #[track_caller]
    fn shows_what(&self, what: &str, wanted: impl Fn(&str) -> bool) -> String {
        let mut screen = LastScreen(String::new());
        wait_until(what, || {
            screen.0 = self.screen();
            let found = wanted(&screen.0);
            assert!(found || !screen.0.contains("ended with"), "no {what}");
            found
        });
        screen.0.clone()
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        self.shows_what(text, |screen| screen.contains(text))
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.dir.path().join(name)).unwrap()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.file("pid").trim().parse().unwrap()).unwrap()
    }

    #[track_caller]
    fn ends_restored(&self) -> String {
        let screen = self.shows("ended with");
        assert_eq!(self.file("before"), self.file("after"));
        assert_eq!(
            self.tmux("display -p #{alternate_on},#{cursor_flag}")
                .trim(),
            "0,1"
        );
        screen
    }
}

/// It shows the hot function with a ratio, then sorts, filters, pauses, resizes and quits.
#[test]
fn the_keys_work() {
    require_root!();
    let terminal = Terminal::start(
        "-g -e cpu-clock --read page-faults --sort sym,comm",
        "spin 600000",
    );
    for text in [
        "spin_here",
        HOSTILE_SHOWN,
        "▼Self",
        "page-faults/ms",
        " online",
        " 0 lost",
    ] {
        terminal.shows(text);
    }
    terminal.tmux("send-keys s");
    terminal.shows("▼Total");
    terminal.shows("spin_for");
    terminal.tmux("send-keys / SPIN_H Enter");
    terminal.shows_what("only the rows that match", |screen| {
        screen.contains("rows hold \"SPIN_H\"")
            && screen.contains("spin_here")
            && !screen.contains("spin_for")
    });

    terminal.tmux("send-keys p");
    let headline = |screen: &str| {
        let first = screen.lines().next().unwrap_or_default();
        first.replace("PAUSED", "").trim().to_owned()
    };
    let paused = headline(&terminal.shows("PAUSED"));
    terminal.tmux("resize-window -x 12 -y 3");
    terminal.tmux("resize-window -x 90 -y 14");
    terminal.shows_what("the same samples at the new size", |screen| {
        let last_row = screen.lines().nth(12).unwrap_or_default();
        last_row.ends_with('╯') && headline(screen) == paused
    });
    terminal.tmux("send-keys p");
    terminal.shows_what("new samples", |screen| {
        screen.contains("in all") && headline(screen) != paused
    });

    terminal.tmux("send-keys q");
    assert!(terminal.ends_restored().contains("ended with 0"));
}

/// A function that never faults has a rate of 0.
#[test]
fn metrics_are_shown() {
    require_root!();
    let terminal = Terminal::start("-M rate=page-faults/cpu-clock", "spin 600000");
    terminal.shows_what("a rate of 0", |screen| {
        let is_zero = |line: &str| line.contains("spin_here") && line.contains(" 0.00 ");
        screen.contains(" rate ") && screen.lines().any(is_zero)
    });
}

/// Signals, Ctrl-C, the command's own end and a refusal all leave the terminal as it was.
#[test]
fn the_terminal_is_always_restored() {
    require_root!();
    for signal in [
        Some(Signal::TERM),
        Some(Signal::HUP),
        Some(Signal::INT),
        Some(Signal::QUIT),
        None,
    ] {
        let terminal = Terminal::start("-e cpu-clock", "spin 60000");
        terminal.shows("pmu top");
        match signal {
            Some(signal) => kill_process(terminal.pid(), signal).unwrap(),
            None => drop(terminal.tmux("send-keys C-c")),
        }
        terminal.ends_restored();
    }
    assert!(
        Terminal::start("-e cpu-clock", "spin 100")
            .ends_restored()
            .contains("ended with 0")
    );
    assert!(
        Terminal::start("-e no-such-event", "spin 100")
            .ends_restored()
            .contains("no-such-event")
    );
}

/// `record` shows its progress on a terminal, and replaces that line with its totals.
#[test]
fn record_has_a_live_status_line() {
    require_root!();
    let terminal = Terminal::running("record -e cpu-clock", "spin 600000");
    terminal.shows_what("some samples", |screen| {
        screen.contains("recording for")
            && screen.contains("samples, 0 lost")
            && !screen.contains(": 0 samples")
    });
    kill_process(terminal.pid(), Signal::INT).unwrap();
    let screen = terminal.ends_restored();
    assert!(
        screen.contains("written to perf.data") && !screen.contains("recording for"),
        "{screen}"
    );
}

/// Without a terminal it says what to use instead, and does not start the command.
#[test]
fn it_refuses_without_a_terminal() {
    let dir = scratch();
    let refused = pmu("top -- touch started").current_dir(&dir).exits(2);
    assert!(
        refused.stderr.contains("terminal") && refused.stderr.contains("pmu stream"),
        "{refused}"
    );
    assert!(!dir.path().join("started").exists());
}

/// When its terminal is closed, it ends.
#[test]
fn it_ends_with_its_terminal() {
    require_root!();
    let terminal = Terminal::start("-e cpu-clock", "spin 600000");
    terminal.shows("pmu top");
    let stat = format!("/proc/{}/stat", terminal.file("pid").trim());
    terminal.tmux("kill-session");
    wait_until("top to end", || {
        fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "))
    });
}
