//! Shows the installation of packages: lines that stay, and on a terminal one that moves.

use crate::size;
use hone_exec::machine;
use std::io::{Write, stderr};
use std::time::{Duration, Instant};

const BAR: u64 = 24;
const FRAME: Duration = Duration::from_millis(80);

pub struct Terminal {
    /// The output of builds is shown, and not only logged.
    is_verbose: bool,
    /// When the line that moves was drawn, if it is on the screen.
    drawn: Option<Instant>,
    /// The step that has been heard of last, and the last line of its output.
    step: String,
    last_output: String,
}

impl Terminal {
    pub fn new(is_verbose: bool) -> Self {
        Self { is_verbose, drawn: None, step: String::new(), last_output: String::new() }
    }

    fn write(&mut self, text: &str) {
        let erase = if self.drawn.take().is_some() { "\r\x1b[K" } else { "" };
        let _ = write!(stderr(), "{erase}{text}");
    }

    fn draw(&mut self, line: impl FnOnce(&Self) -> String) {
        if self.drawn.is_none_or(|it| it.elapsed() > FRAME) && machine::is_smart_terminal(stderr())
        {
            let columns = machine::terminal_size(stderr()).map_or(80, |it| it.0);
            let line = line(self);
            self.write(
                &line
                    .chars()
                    .filter(|c| !c.is_control())
                    .take(columns.saturating_sub(1))
                    .collect::<String>(),
            );
            self.drawn = Some(Instant::now());
        }
    }
}

impl hone_pkg_install::Console for Terminal {
    fn inform(&mut self, message: &str) {
        self.write(&format!("hone: {message}\n"));
    }

    fn warn(&mut self, message: &str) {
        self.write(&format!("hone: warning: {message}\n"));
    }

    fn received(&mut self, name: &str, bytes: u64, total: Option<u64>) {
        self.draw(|_| match total.filter(|&total| total >= bytes.max(1)) {
            Some(total) => {
                let bar = "#".repeat((bytes * BAR / total) as usize);
                format!(
                    "[{bar:<0$}] {1:3}% of {2}  {name}",
                    BAR as usize,
                    bytes * 100 / total,
                    size::show(total)
                )
            }
            None => format!("{}  {name}", size::show(bytes)),
        });
    }

    fn activity(&mut self, step: &str, output: &str) {
        if self.is_verbose {
            return self.write(output);
        }
        if self.step != step {
            (self.step, self.last_output) = (step.into(), String::new());
        }
        output
            .lines()
            .rfind(|it| !it.trim().is_empty())
            .iter()
            .for_each(|it| self.last_output = it.trim().into());
        self.draw(|this| format!("{step}: {}", this.last_output));
    }

    fn is_verbose(&self) -> bool {
        self.is_verbose
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.write("");
    }
}
