//! `top` in a pseudo-terminal, whose screen tmux keeps.

use std::fs;

use pmu_tests::{Run, Running, Signal, pmu, pmu_path, require_root, scratch, tool, wait_until};
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use super::report::{HOSTILE_SHOWN, hostile_workload};

/// Runs its arguments, and notes their pid, their status and the terminal's modes around them.
const WRAPPER: &str = r#"stty -g > before
sh -c 'echo $$ > pid; exec "$@"' sh "$@"; status=$?
stty -g > after; echo "ended with $status"; read line"#;

/// A tmux server of the test's own, with `pmu top` in its one pane.
struct Terminal {
    _server: Running,
    dir: TempDir,
}

impl Terminal {
    fn start(flags: &str, workload: &str) -> Self {
        let dir = scratch();
        let program = hostile_workload(&dir);
        let server = tool("tmux", "-u -D -S socket -f /dev/null")
            .current_dir(&dir)
            .start();
        wait_until("tmux", || dir.path().join("socket").exists());
        let mut session = tool("tmux", "-N -S socket new-session -d -x 140 -y 30 sh -c");
        session
            .args([WRAPPER, "sh"])
            .arg(pmu_path())
            .words("top --refresh 0.1")
            .words(flags);
        session
            .args(["--", &program])
            .words(workload)
            .current_dir(&dir)
            .succeeds();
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

    #[track_caller]
    fn shows(&self, text: &str) -> String {
        let mut screen = String::new();
        wait_until(text, || {
            screen = self.screen();
            assert!(
                screen.contains(text) || !screen.contains("ended with"),
                "no {text}: {screen}"
            );
            screen.contains(text)
        });
        screen
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.dir.path().join(name)).unwrap()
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
        "spin 60000",
    );
    let screen = terminal.shows("spin_here");
    for text in [
        HOSTILE_SHOWN,
        "▼Self",
        "page-faults/ms",
        " online",
        "0 lost",
    ] {
        assert!(screen.contains(text), "no {text}: {screen}");
    }
    terminal.tmux("send-keys s");
    terminal.shows("▼Total");
    terminal.tmux("send-keys / SPIN_H Enter");
    let filtered = terminal.shows("rows hold \"SPIN_H\"");
    assert!(
        filtered.contains("spin_here") && !filtered.contains("main"),
        "{filtered}"
    );

    terminal.tmux("send-keys p");
    let headline = |screen: String| {
        screen
            .lines()
            .next()
            .unwrap()
            .replace("PAUSED", "")
            .trim()
            .to_owned()
    };
    let paused = headline(terminal.shows("PAUSED"));
    terminal.tmux("resize-window -x 12 -y 3");
    terminal.tmux("resize-window -x 90 -y 14");
    let fits = |screen: String| {
        screen
            .lines()
            .nth(12)
            .is_some_and(|line| line.ends_with('╯'))
    };
    wait_until("the new size", || fits(terminal.screen()));
    assert_eq!(headline(terminal.screen()), paused);
    terminal.tmux("send-keys p");
    wait_until("new samples", || headline(terminal.screen()) != paused);

    terminal.tmux("send-keys q");
    assert!(terminal.ends_restored().contains("ended with 0"));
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
        let pid = Pid::from_raw(terminal.file("pid").trim().parse().unwrap()).unwrap();
        match signal {
            Some(signal) => kill_process(pid, signal).unwrap(),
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
