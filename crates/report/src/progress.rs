//! The one display of progress, for builds and for other long work. To a pipe it is what Ninja prints; on a terminal it also has live rows.

use crate::StatusFormat;
use crate::lines::{Lines, without_escapes};
use crate::panel::{self, Panel};
use crate::status_row::StatusRow;
use crate::tally::Tally;
use hone_base::{Message, MessageSink};
use hone_engine::{Event, EventSink, Finished, Outcome};
use hone_graph::{Action, ActionId, PoolId};
use std::collections::HashMap;
use std::io::Write;

const FRAME_MS: u64 = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    /// Only what commands print, as if they had been run by hand.
    Transparent,
    /// The commands' output, and which commands failed.
    Quiet,
    Normal,
    /// Commands in place of their descriptions.
    Verbose,
}

/// Gives the terminal's columns and rows, which can change at any time.
pub type Terminal = fn() -> Option<(usize, usize)>;

pub struct Style {
    /// The word before the program's own messages.
    pub name: &'static str,
    pub verbosity: Verbosity,
    pub format: StatusFormat,
    pub terminal: Option<Terminal>,
    pub colour: bool,
    pub jobs: usize,
}

pub struct Progress {
    style: Style,
    lines: Lines,
    err: Box<dyn Write + Send>,
    tally: Tally,
    reasons: HashMap<ActionId, Vec<String>>,
    panel: Panel,
    /// On a terminal, the status line that has not been written out for good.
    status: Vec<u8>,
    /// When the panel was drawn, if it is on the screen.
    drawn_ms: Option<u64>,
    status_row: StatusRow,
}

impl Progress {
    pub fn new(mut style: Style, out: Box<dyn Write + Send>, err: Box<dyn Write + Send>) -> Self {
        style.terminal = style.terminal.filter(|_| style.verbosity == Verbosity::Normal);
        let (lines, tally) = (Lines::new(out), Tally::with_jobs(style.jobs));
        Self {
            style,
            lines,
            err,
            tally,
            reasons: HashMap::new(),
            panel: Panel::default(),
            status: Vec::new(),
            drawn_ms: None,
            status_row: StatusRow::default(),
        }
    }

    /// A message of the program's own, among the status lines.
    pub fn inform(&mut self, message: &str) {
        self.erase();
        self.lines.text(format!("{}: {message}\n", self.style.name).as_bytes());
    }

    /// For a build that is planned anew.
    pub fn start_again(&mut self) {
        self.tally = Tally::with_jobs(self.tally.jobs);
    }

    /// A message on the error stream. `level` is a word such as "error".
    pub fn print_diagnostic(&mut self, level: &str, message: &str) {
        self.write_error(&format!("{}: {level}: {message}", self.style.name));
    }

    fn show(&mut self, message: &Message) {
        match message {
            Message::Info(text) => self.inform(text),
            Message::Note(text) => self.write_error(&format!("hone: note: {text}")),
            Message::Warning(text) => self.write_error(&format!("hone: warning: {text}")),
            Message::Status(status) => {
                let columns = self.terminal_size().map(|size| size.0);
                self.status_row.draw(status, columns, &mut self.err);
            }
            Message::Output(text) => {
                self.erase();
                let _ = self.err.write_all(text.as_bytes());
            }
        }
    }

    fn write_error(&mut self, line: &str) {
        self.erase();
        // There is nowhere left to report a failure to write this.
        let _ = self.err.write_all(format!("{line}\n").as_bytes());
    }

    fn start(&mut self, action: Action<'_>) {
        if let Some(stage) = action.stage() {
            // The stage takes its parent's row.
            self.panel.finish(stage.parent);
            return self.add_row(action.id, stage.description.as_bytes());
        }
        self.tally.start(action.id);
        if action.pool() == PoolId::CONSOLE {
            self.show_status(action);
            self.keep_status();
            self.lines.lend_console();
        } else if self.style.terminal.is_some() {
            self.show_status(action);
            self.add_row(action.id, self.title(action));
        }
    }

    fn finish(&mut self, finished: &Finished<'_>) {
        let action = finished.action;
        self.panel.finish(action.id);
        if action.stage().is_some() {
            return;
        }
        self.tally.finish(action.id);
        if action.pool() == PoolId::CONSOLE {
            self.lines.reclaim_console();
        } else {
            self.show_status(action);
        }
        self.tally.running -= 1;
        if let (Outcome::Failed { code }, false) =
            (finished.outcome, self.style.verbosity == Verbosity::Transparent)
        {
            let (red, plain) = if self.style.colour { ("\x1b[31m", "\x1b[0m") } else { ("", "") };
            let outputs = bstr::concat(action.output_paths().flat_map(|output| [output, b" "]));
            let banner = format!("{red}FAILED: [code={code}] {plain}");
            self.keep_status();
            self.lines
                .text(&[banner.as_bytes(), &outputs, b"\n", action.text().command, b"\n"].concat());
        }
        if !finished.output.is_empty() {
            let mut output = match self.style.colour {
                true => finished.output.to_vec(),
                false => without_escapes(finished.output),
            };
            // The panel is drawn over whatever line the cursor is on.
            if self.style.terminal.is_some() && !output.ends_with(b"\n") {
                output.push(b'\n');
            }
            self.keep_status();
            self.lines.text(&output);
        }
    }

    fn show_status(&mut self, action: Action<'_>) {
        if let Some(reasons) = self.reasons.remove(&action.id) {
            self.lines.text(b"");
            reasons.iter().for_each(|reason| {
                self.write_error(&format!("{} explain: {reason}", self.style.name))
            });
        }
        if matches!(self.style.verbosity, Verbosity::Normal | Verbosity::Verbose) {
            self.status =
                [self.style.format.render(&self.tally).as_bytes(), self.title(action)].concat();
            if self.style.terminal.is_none() {
                self.keep_status();
            }
        }
    }

    /// Writes the status line out for good.
    fn keep_status(&mut self) {
        self.erase();
        match (std::mem::take(&mut self.status), self.terminal_size()) {
            (status, _) if status.is_empty() => {}
            (status, Some((columns, _))) => {
                self.lines.status(panel::fit(&status, columns).as_bytes())
            }
            (status, None) => self.lines.status(&status),
        }
    }

    fn add_row(&mut self, action: ActionId, description: &[u8]) {
        if self.style.terminal.is_some() {
            self.panel.start(action, self.tally.now_ms, description);
        }
    }

    fn draw(&mut self) {
        let is_due = self.drawn_ms.is_none_or(|drawn| self.tally.now_ms >= drawn + FRAME_MS);
        if let Some(size) =
            (is_due && !self.lines.is_lent()).then(|| self.terminal_size()).flatten()
        {
            let counts = self.style.format.render(&self.tally);
            let status = if self.status.is_empty() { counts.as_bytes() } else { &self.status };
            self.lines.raw(&self.panel.render(status, &self.tally, size));
            self.drawn_ms = Some(self.tally.now_ms);
        }
    }

    /// Erases the live rows, so that something else can be printed.
    pub fn erase(&mut self) {
        self.status_row.erase(&mut self.err);
        if self.drawn_ms.take().is_some() {
            self.lines.raw(panel::ERASE);
        }
    }

    fn terminal_size(&self) -> Option<(usize, usize)> {
        self.style.terminal.map(|size| size().unwrap_or((80, 24)))
    }

    fn title<'a>(&self, action: Action<'a>) -> &'a [u8] {
        let texts = action.text();
        if texts.description.is_empty() || self.style.verbosity == Verbosity::Verbose {
            texts.command
        } else {
            texts.description
        }
    }
}

impl MessageSink for Progress {
    fn on_message(&mut self, message: Message) {
        self.show(&message);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.status_row.erase(&mut self.err);
    }
}

impl EventSink for Progress {
    fn on_event(&mut self, event: &Event<'_>) {
        match *event {
            Event::Expected { action, recorded_ms } => {
                return self.tally.expect(action.id, recorded_ms);
            }
            Event::Spared { action } => {
                self.reasons.remove(&action.id);
                return self.tally.spare(action.id);
            }
            Event::Explained { action, reason } => {
                return self.reasons.entry(action.id).or_default().push(reason.to_owned());
            }
            Event::Message(message) => return self.show(message),
            Event::Redated { .. } => return,
            Event::BuildStarted => return self.tally.restart(),
            Event::BuildFinished => {
                self.panel.clear();
                self.lines.reclaim_console();
                self.keep_status();
                return self.lines.text(b"");
            }
            Event::Started { action, at_ms } => {
                self.tally.now_ms = at_ms;
                self.start(action);
            }
            Event::Finished(finished) => {
                self.tally.now_ms = finished.ended_ms;
                self.finish(finished);
            }
            Event::Tick { at_ms } => self.tally.now_ms = at_ms,
        }
        self.draw();
    }
}
