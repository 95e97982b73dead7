//! Follows the quotes, brackets and here-documents of a shell line, piece by piece.

use bstr::ByteSlice;

/// What the shell is in the middle of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Context {
    /// The whole line, or what is between brackets.
    Commands,
    SingleQuotes,
    DoubleQuotes,
    Arithmetic,
    Backticks,
    Document,
    /// A here-document whose delimiter was in quotes, so that the shell expands nothing in it.
    LiteralDocument,
}

#[derive(Default)]
pub struct Reader {
    open: Vec<Context>,
    /// The here-document that is open, if one is, and then those that start on the next line.
    documents: Vec<(Context, Vec<u8>)>,
    last_byte: Option<u8>,
    has_inner_case: bool,
}

impl Reader {
    pub fn context(&self) -> Context {
        self.open.last().copied().unwrap_or(Context::Commands)
    }

    /// The quotes and brackets that are open, the outermost first.
    pub fn open(&self) -> &[Context] {
        &self.open
    }

    /// The bracket that ends a pattern of a `case` cannot be told from one that ends a `$(`, so
    /// after such a `case` the context is not known.
    pub fn is_lost(&self) -> bool {
        self.has_inner_case
    }

    /// Tells the reader that the caller has put text of its own here.
    pub fn skip_text(&mut self) {
        self.last_byte = Some(b'x');
    }

    /// Takes the piece at the start of `rest`, which is not empty, and returns its length.
    pub fn advance(&mut self, rest: &[u8]) -> usize {
        let len = self.read_piece(rest);
        self.last_byte = Some(if rest[0] == b'\\' && len > 1 { b'x' } else { rest[len - 1] });
        len
    }

    fn read_piece(&mut self, rest: &[u8]) -> usize {
        use Context::*;
        let starts_word = self.last_byte.is_none_or(|byte| b" \t\n;(".contains(&byte));
        let (follows_dollar, starts_line) =
            (self.last_byte == Some(b'$'), self.last_byte == Some(b'\n'));
        let line = || &rest[..rest.find_byte(b'\n').unwrap_or(rest.len())];
        let is_delimiter = |(_, delimiter): &(Context, Vec<u8>)| {
            !delimiter.is_empty() && line().trim_start_with(|c| c == '\t') == delimiter
        };
        match (rest[0], self.context()) {
            (_, Document | LiteralDocument) if starts_line && is_delimiter(&self.documents[0]) => {
                self.open.pop();
                self.documents.remove(0);
                return line().len();
            }
            (b'\'', SingleQuotes) | (b'"', DoubleQuotes) | (b'`', Backticks) => _ = self.open.pop(),
            (_, SingleQuotes | LiteralDocument) => {}
            (b'\\', _) => return 1 + bstr::decode_utf8(&rest[1..]).1,
            (_, Backticks) => {}
            (b'`', _) => self.open.push(Backticks),
            (b'(', _) if follows_dollar && rest.starts_with(b"((") => self.open.push(Arithmetic),
            (b'(', _) if follows_dollar => self.open.push(Commands),
            (b'(', context @ (Commands | Arithmetic)) => self.open.push(context),
            (b')', Commands | Arithmetic) => _ = self.open.pop(),
            (b'\'', Commands) => self.open.push(SingleQuotes),
            (b'"', Commands) => self.open.push(DoubleQuotes),
            (b'#', Commands) if starts_word => return line().len(),
            (b'c', Commands) if starts_word && rest.starts_with(b"case ") => {
                self.has_inner_case |= self.open.iter().any(|it| *it != Commands);
            }
            (b'<', Commands) if let Some(after) = rest.strip_prefix(b"<<") => {
                let after =
                    after.trim_start_with(|c| c == '-').trim_start_with(|c| c == ' ' || c == '\t');
                let word = &after[..after.find_byteset(" \t\n;&|<>()").unwrap_or(after.len())];
                let delimiter: Vec<_> =
                    word.iter().copied().filter(|it| !b"'\"\\".contains(it)).collect();
                let context = if delimiter.len() < word.len() { LiteralDocument } else { Document };
                self.documents.push((context, delimiter));
                return rest.len() - after.len() + word.len();
            }
            (b'\n', Commands) if !self.documents.is_empty() && !self.open.contains(&Document) => {
                self.open.push(self.documents[0].0)
            }
            _ => {}
        }
        let is_ordinary =
            |byte: &&u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"/._-".contains(byte);
        rest.iter().take_while(is_ordinary).count().max(1)
    }
}
