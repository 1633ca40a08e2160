//! Keys in, screens out.

use std::io;
use std::ops::ControlFlow;

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use super::controls::Controls;
use super::draw::draw;
use super::terminal::Screen;
use crate::analysis::{TopScreen, Window};
use crate::diagnostic::Diagnostic;
use crate::record::{Record, Time};

/// Shows a window of samples on the terminal, and obeys the keyboard.
pub struct Dashboard {
    screen: Screen,
    window: Window,
    shown: TopScreen,
    controls: Controls,
    stale: bool,
}

impl Dashboard {
    pub fn new(screen: Screen, mut window: Window) -> Self {
        Self {
            screen,
            shown: window.snapshot(),
            window,
            controls: Controls::default(),
            stale: true,
        }
    }

    pub fn add(&mut self, record: &mut Record) -> io::Result<()> {
        self.window.add(record)
    }

    /// Shows a diagnostic below the headline.
    pub fn tell(&mut self, diagnostic: Diagnostic) {
        self.window.tell(diagnostic);
    }

    /// Takes the waiting keys and redraws if anything changed. Breaks when the user quits.
    pub fn update(&mut self) -> io::Result<ControlFlow<()>> {
        if self.screen.is_gone() {
            return Ok(ControlFlow::Break(()));
        }
        while let Some(input) = self.screen.input()? {
            self.stale = true;
            let Event::Key(key) = input else { continue };
            if key == KeyEvent::new(KeyCode::Char('l'), KeyModifiers::CONTROL) {
                self.screen.repaint()?;
            } else if self.controls.press(key).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        if self.window.advance(Time::now())? && !self.controls.paused {
            // The old rows go first, so that the new ones can have their memory.
            self.shown = TopScreen::default();
            (self.shown, self.stale) = (self.window.snapshot(), true);
        }
        if std::mem::take(&mut self.stale) {
            let terminal = &mut self.screen.0;
            terminal.draw(|frame| draw(frame, &self.shown, &mut self.controls))?;
        }
        Ok(ControlFlow::Continue(()))
    }
}
