//! The row that shows how far long work has come. Work that ends soon shows none.

use crate::panel::fit;
use hone_base::{Status, size};
use std::collections::HashMap;
use std::io::Write;
use std::time::{Duration, Instant};

const BAR: usize = 24;
/// Work that goes on at the same time takes turns of this length in the row.
const TURN: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(100);
/// Where there is no terminal, a line is written once nothing has been for this long.
const LOGGED_EVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct StatusRow {
    is_on_screen: bool,
    last_written: Option<Instant>,
    /// The title that was drawn last, and since when it has had the row.
    shown: Option<(String, Instant)>,
    /// When each title was first reported.
    started: HashMap<String, Instant>,
}

impl StatusRow {
    /// `columns` are those of the terminal, if there is one.
    pub fn draw(&mut self, status: &Status, columns: Option<usize>, out: &mut dyn Write) {
        let started = *self.started.entry(status.title.clone()).or_insert_with(Instant::now);
        let interval = if columns.is_some() { FRAME } else { LOGGED_EVERY };
        let is_urgent = status.is_download && columns.is_some() && !self.is_on_screen;
        if self.last_written.get_or_insert(started).elapsed() < interval && !is_urgent {
            return;
        }
        match &self.shown {
            Some((title, _)) if *title == status.title => {}
            Some((_, since)) if self.is_on_screen && since.elapsed() < TURN => return,
            _ => self.shown = Some((status.title.clone(), Instant::now())),
        }
        let share = (100 * status.done).checked_div(status.total);
        let share = share.map(|percent| format!("{}%, ", percent.min(100))).unwrap_or_default();
        let line = match status.is_download {
            true => bar(status),
            false => format!("hone: {} ({share}{} s)", status.title, started.elapsed().as_secs()),
        };
        let text = match columns {
            Some(columns) => {
                let colon = if status.detail.is_empty() { "" } else { ": " };
                let line = format!("{line}{colon}{}", status.detail).replace(char::is_control, " ");
                format!("\r{}\x1b[K", fit(line.as_bytes(), columns.saturating_sub(1)))
            }
            None => line + "\n",
        };
        self.is_on_screen = out.write_all(text.as_bytes()).is_ok() && columns.is_some();
        self.last_written = Some(Instant::now());
    }

    pub fn erase(&mut self, out: &mut dyn Write) {
        if std::mem::take(&mut self.is_on_screen) {
            let _ = out.write_all(b"\r\x1b[K");
        }
        self.last_written.iter_mut().for_each(|it| *it = Instant::now());
    }
}

fn bar(&Status { ref title, done, total, .. }: &Status) -> String {
    if total < done.max(1) {
        return format!("{}  {title}", size::show(done));
    }
    let bar = "#".repeat((done * BAR as u64 / total) as usize);
    format!("[{bar:<BAR$}] {:3}% of {}  {title}", done * 100 / total, size::show(total))
}
