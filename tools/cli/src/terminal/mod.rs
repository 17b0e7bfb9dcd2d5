//! The whole terminal, for a command that redraws it. However the command ends, the terminal is put back.

pub(crate) mod draw;
pub(crate) mod ladder;
#[cfg(test)]
mod tests;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use crossterm::event::{self, Event, KeyEvent};
use crossterm::{cursor, execute, terminal};

pub(crate) struct Terminal {
    drawn: Vec<String>,
}

impl Terminal {
    /// Whether stdout is a terminal that can be redrawn.
    pub(crate) fn is_available() -> bool {
        io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb")
    }

    /// From here on Ctrl-C is a key, and sends no signal.
    pub(crate) fn enter() -> io::Result<Self> {
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report_panic(panic);
        }));
        terminal::enable_raw_mode()?;
        let entered = Self { drawn: Vec::new() };
        execute!(io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)?;
        Ok(entered)
    }

    /// Shows the lines that `draw` makes for a width and a height.
    pub(crate) fn show(&mut self, draw: impl FnOnce(usize, usize) -> Vec<String>) -> io::Result<()> {
        let (width, height) = terminal::size()?;
        let (lines, mut out) = (draw(width.into(), height.into()), io::BufWriter::new(io::stdout()));
        // Only the lines that changed are sent, which keeps a slow link usable.
        for (row, line) in lines.iter().enumerate().filter(|&(row, line)| self.drawn.get(row) != Some(line)) {
            out.write_all(draw::repaint(row as u16, line).as_bytes())?;
        }
        self.drawn = lines;
        out.flush()
    }

    /// The next key, if one is pressed in time. A change of size ends the wait too.
    pub(crate) fn key(&mut self, mut timeout: Duration) -> io::Result<Option<KeyEvent>> {
        while event::poll(std::mem::take(&mut timeout))? {
            match event::read()? {
                Event::Key(key) => return Ok(Some(key)),
                Event::Resize(..) => self.drawn.clear(),
                _ => {}
            }
        }
        Ok(None)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

/// It ignores errors, since the terminal may have gone.
fn restore() {
    let _ = terminal::disable_raw_mode();
    let _ = execute!(io::stdout(), cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen);
}
