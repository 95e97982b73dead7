//! Status lines and commands' output, in exactly the bytes that Ninja would write to a pipe.

use std::io::Write;

pub struct Lines {
    out: Box<dyn Write + Send>,
    at_line_start: bool,
    /// The output and the last status line that are held back while a command has the console.
    held: Option<(Vec<u8>, Vec<u8>)>,
}

impl Lines {
    pub fn new(out: Box<dyn Write + Send>) -> Self {
        Self { out, at_line_start: true, held: None }
    }

    pub fn status(&mut self, line: &[u8]) {
        match &mut self.held {
            Some((_, status)) => *status = line.to_vec(),
            None => self.raw(&[line, b"\n"].concat()),
        }
    }

    /// Writes `text` at the start of a line.
    pub fn text(&mut self, text: &[u8]) {
        let text = [if self.at_line_start { &b""[..] } else { b"\n" }, text].concat();
        self.at_line_start = text.last().is_none_or(|&last| last == b'\n');
        match &mut self.held {
            Some((held, status)) => {
                if !status.is_empty() {
                    held.append(status);
                    held.push(b'\n');
                }
                held.extend(text);
            }
            None => self.raw(&text),
        }
    }

    pub fn lend_console(&mut self) {
        self.text(b"");
        self.held.get_or_insert_default();
    }

    pub fn reclaim_console(&mut self) {
        if let Some((held, status)) = self.held.take() {
            self.text(&held);
            if !status.is_empty() {
                self.status(&status);
            }
        }
    }

    pub fn is_lent(&self) -> bool {
        self.held.is_some()
    }

    /// A reader that has gone away is no reason to stop a build.
    pub fn raw(&mut self, bytes: &[u8]) {
        let _ = self.out.write_all(bytes).and_then(|()| self.out.flush());
    }
}

/// Removes the sequences that set colours or move the cursor.
pub fn without_escapes(text: &[u8]) -> Vec<u8> {
    let (mut plain, mut bytes) = (Vec::with_capacity(text.len()), text.iter().peekable());
    while let Some(&byte) = bytes.next() {
        if byte != 0x1b {
            plain.push(byte);
        } else if bytes.next_if_eq(&&b'[').is_some() {
            bytes.find(|byte| byte.is_ascii_alphabetic());
        }
    }
    plain
}
