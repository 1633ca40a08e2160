//! What the keys do.

use std::ops::ControlFlow;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// The rows that a page key moves.
const PAGE: usize = 10;

/// The user's choices. Positions count steps, and are wrapped or clamped when they are drawn.
#[derive(Debug, Default)]
pub struct Controls {
    pub event: usize,
    pub column: isize,
    pub scroll: usize,
    pub filter: String,
    pub typing: bool,
    pub paused: bool,
}

impl Controls {
    /// Breaks if the key means to quit.
    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        use KeyCode::*;
        match key.code {
            Char(_) if key.modifiers.contains(KeyModifiers::CONTROL) => {}
            Char(letter) if self.typing => self.filter.push(letter),
            Backspace if self.typing => drop(self.filter.pop()),
            Enter => self.typing = false,
            Esc => (self.typing, self.filter) = (false, String::new()),
            Char('q' | 'Q') => return ControlFlow::Break(()),
            Char('/') => (self.typing, self.scroll) = (true, 0),
            Char('p' | 'P' | ' ') => self.paused = !self.paused,
            Char('s' | 'S' | '>') | Right => self.column += 1,
            Char('<') | Left => self.column -= 1,
            Char('e' | 'E') | Tab => self.event += 1,
            Down | Char('j') => self.scroll += 1,
            Up | Char('k') => self.scroll = self.scroll.saturating_sub(1),
            PageDown => self.scroll += PAGE,
            PageUp => self.scroll = self.scroll.saturating_sub(PAGE),
            Home => self.scroll = 0,
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
