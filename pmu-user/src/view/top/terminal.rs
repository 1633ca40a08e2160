//! The terminal, taken over for as long as the dashboard shows.

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::time::Duration;

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::cursor::Show;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::queue;
use ratatui::crossterm::terminal::{LeaveAlternateScreen, disable_raw_mode, is_raw_mode_enabled};
use ratatui::layout::Rect;
use ratatui::{DefaultTerminal, Terminal, TerminalOptions, Viewport};
use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};

use crate::error::{During, Refusal, Result};

/// Restores the terminal when it is dropped, and before a panic's message.
///
/// ratatui's own clean-up is left out, because it panics if the terminal is gone.
pub struct Screen(pub(super) ManuallyDrop<DefaultTerminal>);

impl Screen {
    /// Refuses unless both input and output are a terminal.
    pub fn check() -> Result<(), Refusal> {
        let rule = match (io::stdin().is_terminal(), io::stdout().is_terminal()) {
            (true, true) => return Ok(()),
            (_, false) => "it draws on a terminal, and standard output is not one",
            (false, _) => "it reads keys from a terminal, and standard input is not one",
        };
        let fix = "run it in a terminal (`ssh -t` gives one), or use `pmu stream` or `pmu record`";
        Err(Refusal::new("top", rule, fix))
    }

    pub fn open() -> Result<Self> {
        let terminal = ratatui::try_init().and_then(|terminal| {
            signal_on_interrupt()?;
            if terminal.size()?.width > 0 {
                return Ok(terminal);
            }
            // A serial console does not tell its size.
            let viewport = Viewport::Fixed(Rect::new(0, 0, 80, 24));
            Terminal::with_options(
                CrosstermBackend::new(io::stdout()),
                TerminalOptions { viewport },
            )
        });
        let terminal = terminal.inspect_err(|_| ratatui::restore());
        Ok(Self(ManuallyDrop::new(
            terminal.during("set up the terminal")?,
        )))
    }

    /// Restores the terminal from another thread, as far as that needs no waiting.
    pub fn abandon() {
        if !is_raw_mode_enabled().unwrap_or(false) {
            return;
        }
        let _ = disable_raw_mode();
        let mut bytes = Vec::new();
        let _ = queue!(bytes, LeaveAlternateScreen, Show);
        // Its own description of the terminal, so that no other program finds that non-blocking.
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
        if let Ok(terminal) = rustix::fs::open("/proc/self/fd/1", flags, Mode::empty()) {
            let _ = rustix::io::write(terminal, &bytes);
        }
    }

    /// Wipes out whatever others wrote. The next frame is drawn in full.
    pub(super) fn repaint(&mut self) -> io::Result<()> {
        let area = self.0.get_frame().area();
        self.0.resize(area)
    }

    /// Whether the terminal was closed. crossterm would try to read from it for ever.
    pub(super) fn is_gone(&self) -> bool {
        !io::stdin().is_terminal()
    }

    /// The next key or change of size, without waiting.
    pub(super) fn input(&self) -> io::Result<Option<Event>> {
        event::poll(Duration::ZERO)?.then(event::read).transpose()
    }
}

/// As a key, Ctrl-C would not be read while the terminal takes no output.
fn signal_on_interrupt() -> io::Result<()> {
    let mut modes = termios::tcgetattr(io::stdin())?;
    modes.local_modes |= LocalModes::ISIG;
    // Ctrl-Z would leave the terminal raw.
    modes.special_codes[SpecialCodeIndex::VSUSP] = 0;
    Ok(termios::tcsetattr(
        io::stdin(),
        OptionalActions::Now,
        &modes,
    )?)
}

impl Drop for Screen {
    fn drop(&mut self) {
        // These fail only if the terminal is gone.
        let _ = (ratatui::try_restore(), self.0.show_cursor());
    }
}
