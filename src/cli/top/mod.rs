//! `hookspot top`: a live view of the largest and the fastest-growing classes.

mod screen;

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::{Attribute, Print, SetAttribute};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, queue};
use screen::{Order, Screen};

use super::full_screen::FullScreen;
use super::select;
use super::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording
    target: Target,
    /// How often to look for a new snapshot. This takes none: see the agent's interval option
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = humantime::parse_duration)]
    refresh: Duration,
    #[command(flatten)]
    classes: select::Classes,
}

pub fn run(args: Args) -> Result<()> {
    let filter = args.classes.filter();
    let mut screen = Screen::default();
    screen.update(&args.target, &filter)?;
    ensure!(
        io::stdout().is_terminal(),
        "top needs a terminal; `hookspot histo` and `hookspot diff` print the same once"
    );
    let _terminal = FullScreen::enter()?;
    let mut refreshed = Instant::now();
    loop {
        let height = draw(&mut screen)?;
        let period = args.refresh.max(Duration::from_millis(50));
        if event::poll(period.saturating_sub(refreshed.elapsed()))? {
            if let Event::Key(key) = event::read()?
                && !press(&mut screen, key, height)
            {
                return Ok(());
            }
        } else {
            let updated = screen.update(&args.target, &filter);
            screen.error = updated.err().map(|error| format!("{error:#}"));
            refreshed = Instant::now();
        }
    }
}

/// Returns whether to go on.
fn press(screen: &mut Screen, key: KeyEvent, page: usize) -> bool {
    match key.code {
        KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
        KeyCode::Char('q') | KeyCode::Esc => return false,
        KeyCode::Char('b') => screen.sort(Order::Bytes),
        KeyCode::Char('i') => screen.sort(Order::Instances),
        KeyCode::Char('l') => screen.sort(Order::SinceLast),
        KeyCode::Char('f') => screen.sort(Order::SinceFirst),
        KeyCode::Down | KeyCode::Char('j') => screen.scroll += 1,
        KeyCode::Up | KeyCode::Char('k') => screen.scroll = screen.scroll.saturating_sub(1),
        KeyCode::PageDown | KeyCode::Char(' ') => screen.scroll += page / 2,
        KeyCode::PageUp => screen.scroll = screen.scroll.saturating_sub(page / 2),
        KeyCode::Home => screen.scroll = 0,
        _ => {}
    }
    true
}

/// Returns the height of the terminal.
fn draw(screen: &mut Screen) -> io::Result<usize> {
    // A terminal that was never given a size, as in some containers, says 0.
    let height = Some(terminal::size()?.1).filter(|&height| height > 0).unwrap_or(24);
    let mut frame = Vec::new();
    for (row, (line, strong)) in (0..height).zip(screen.lines(height.into())) {
        let style = if strong { Attribute::Reverse } else { Attribute::Reset };
        queue!(frame, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
        queue!(frame, SetAttribute(style), Print(line), SetAttribute(Attribute::Reset))?;
    }
    let mut out = io::stdout();
    out.write_all(&frame)?;
    out.flush()?;
    Ok(height.into())
}
