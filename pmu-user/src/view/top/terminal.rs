//! The terminal, taken over for as long as the dashboard shows.

use std::io::{self, IsTerminal};
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};

use crate::error::{During, Refusal, Result};

/// Restores the terminal when it is dropped, and before a panic's message.
pub struct Screen(pub(super) DefaultTerminal);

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
        let terminal = ratatui::try_init().inspect_err(|_| ratatui::restore());
        terminal.map(Self).during("set up the terminal")
    }

    /// Wipes out whatever others wrote. The next frame is drawn in full.
    pub(super) fn repaint(&mut self) -> io::Result<()> {
        let size = self.0.size()?;
        self.0.resize(size.into())
    }

    /// The next key or change of size, without waiting.
    pub(super) fn input(&self) -> io::Result<Option<Event>> {
        event::poll(Duration::ZERO)?.then(event::read).transpose()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // This fails only if the terminal is gone.
        let _ = ratatui::try_restore();
    }
}
