//! Takes the whole terminal, and gives it back.

use std::io;

use crossterm::{cursor, execute, terminal};

use super::output;

/// Has the whole terminal, and gives it back as it was.
pub struct FullScreen;

impl FullScreen {
    pub fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let guard = Self;
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;
        Ok(guard)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        leave_screen();
    }
}

/// Gives the terminal back, if `top` has it. Any thread may call this.
pub fn leave_screen() {
    if terminal::is_raw_mode_enabled().unwrap_or(false) {
        let _ = output::unlocked(io::stdout()).and_then(|mut out| {
            execute!(out, cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen)
        });
        let _ = terminal::disable_raw_mode();
    }
}
