//! The tokens and `$`-escaped strings of manifests and dyndep files.

use crate::SyntaxError;
use hone_base::text::without_byte_order_mark;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Build,
    Pool,
    Rule,
    Default,
    Include,
    Subninja,
    Name,
    Equals,
    Colon,
    Pipe,
    DoublePipe,
    PipeAt,
    Indent,
    Newline,
    End,
    Invalid,
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::Build => "'build'",
            Self::Pool => "'pool'",
            Self::Rule => "'rule'",
            Self::Default => "'default'",
            Self::Include => "'include'",
            Self::Subninja => "'subninja'",
            Self::Name => "identifier",
            Self::Equals => "'='",
            Self::Colon => "':'",
            Self::Pipe => "'|'",
            Self::DoublePipe => "'||'",
            Self::PipeAt => "'|@'",
            Self::Indent => "indent",
            Self::Newline => "newline",
            Self::End => "eof",
            Self::Invalid => "lexing error",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Text(&'a [u8]),
    Variable(&'a [u8]),
}

pub type Parsed<T> = Result<T, Box<SyntaxError>>;

pub struct Lexer<'a> {
    file: &'a [u8],
    text: &'a [u8],
    position: usize,
    /// Where errors point.
    last_token: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(file: &'a [u8], text: &'a [u8]) -> Self {
        Self { file, text: without_byte_order_mark(text), position: 0, last_token: 0 }
    }

    pub fn error<T>(&self, message: impl Into<String>) -> Parsed<T> {
        Err(Box::new(SyntaxError::new(self.file, self.text, self.last_token, message.into())))
    }

    /// An error found after a whole statement was read, which began at `start`.
    pub fn statement_error<T>(&self, start: usize, message: impl Into<String>) -> Parsed<T> {
        self.error(message).map_err(|error| Box::new(error.showing(self.text, start)))
    }

    pub fn unexpected<T>(&self, token: Token) -> Parsed<T> {
        match (token, self.text.get(self.last_token)) {
            (Token::Invalid, Some(b'\t')) => self.error("tabs are not allowed, use spaces"),
            (Token::Invalid, _) => self.error("lexing error"),
            _ => self.error(format!("unexpected {}", token.name())),
        }
    }

    pub fn token_start(&self) -> usize {
        self.last_token
    }

    pub fn token(&mut self) -> Token {
        let (token, len) = loop {
            let rest = self.rest();
            let spaces = rest.iter().take_while(|&&byte| byte == b' ').count();
            break match rest[spaces..] {
                [b'#', ..] if let Some(end) = memchr::memchr(b'\n', rest) => {
                    self.position += end + 1;
                    continue;
                }
                [b'\n', ..] => (Token::Newline, spaces + 1),
                [b'\r', b'\n', ..] => (Token::Newline, spaces + 2),
                _ if spaces > 0 => (Token::Indent, spaces),
                [] => (Token::End, 0),
                [b'=', ..] => (Token::Equals, 1),
                [b':', ..] => (Token::Colon, 1),
                [b'|', b'@', ..] => (Token::PipeAt, 2),
                [b'|', b'|', ..] => (Token::DoublePipe, 2),
                [b'|', ..] => (Token::Pipe, 1),
                _ => match leading_name(rest) {
                    b"" => (Token::Invalid, 1),
                    name => (keyword(name), name.len()),
                },
            };
        };
        self.last_token = self.position;
        self.position += len;
        if token != Token::Newline {
            self.skip_spaces();
        }
        token
    }

    pub fn unread(&mut self) {
        self.position = self.last_token;
    }

    /// Reads the next token if it is `wanted`.
    pub fn take(&mut self, wanted: Token) -> bool {
        let taken = self.token() == wanted;
        if !taken {
            self.unread();
        }
        taken
    }

    pub fn expect(&mut self, wanted: Token) -> Parsed<()> {
        match self.token() {
            token if token == wanted => Ok(()),
            token => {
                let hint = if wanted == Token::Colon { " ($ also escapes ':')" } else { "" };
                self.error(format!("expected {}, got {}{hint}", wanted.name(), token.name()))
            }
        }
    }

    /// `what` says what kind of name is expected.
    pub fn name(&mut self, what: &str) -> Parsed<&'a [u8]> {
        let name = leading_name(self.rest());
        self.last_token = self.position;
        if name.is_empty() {
            return self.error(format!("expected {what}"));
        }
        self.position += name.len();
        self.skip_spaces();
        Ok(name)
    }

    /// Reads `name = value` and its newline, leaving the value in `pieces`.
    pub fn binding(&mut self, pieces: &mut Vec<Piece<'a>>) -> Parsed<&'a [u8]> {
        let name = self.name("variable name")?;
        self.expect(Token::Equals)?;
        pieces.clear();
        self.string(pieces, |rest| memchr::memchr3(b'$', b'\n', b'\r', rest))?;
        self.position += if self.rest()[0] == b'\r' { 2 } else { 1 };
        Ok(name)
    }

    /// Adds a path to `pieces`, and returns whether there was one.
    pub fn path(&mut self, pieces: &mut Vec<Piece<'a>>) -> Parsed<bool> {
        let before = pieces.len();
        self.string(pieces, |rest| rest.iter().position(|&byte| ENDS_PATH[usize::from(byte)]))?;
        self.skip_spaces();
        Ok(pieces.len() > before)
    }

    /// Reads up to the first byte that `find_special` finds and that is no escape.
    fn string(
        &mut self,
        pieces: &mut Vec<Piece<'a>>,
        find_special: impl Fn(&[u8]) -> Option<usize>,
    ) -> Parsed<()> {
        loop {
            let rest = self.rest();
            let len = find_special(rest).unwrap_or(rest.len());
            let len = memchr::memchr(0, &rest[..len]).unwrap_or(len);
            if len > 0 {
                pieces.push(Piece::Text(&rest[..len]));
            }
            self.position += len;
            self.last_token = self.position;
            match rest[len..] {
                [] | [0, ..] => return self.error("unexpected EOF"),
                [b'$', ..] => self.escape(pieces)?,
                [b'\r', b'\n', ..] => return Ok(()),
                [b'\r', ..] => return self.unexpected(Token::Invalid),
                _ => return Ok(()),
            }
        }
    }

    fn escape(&mut self, pieces: &mut Vec<Piece<'a>>) -> Parsed<()> {
        let rest = &self.rest()[1..];
        let continued = |newline: usize| {
            newline + rest[newline..].iter().take_while(|&&byte| byte == b' ').count()
        };
        let bare = rest.iter().take_while(|&&byte| byte != b'.' && is_name_byte(byte)).count();
        let (piece, len) = match rest {
            [b'$' | b' ' | b':', ..] => (Some(Piece::Text(&rest[..1])), 1),
            [b'\n', ..] => (None, continued(1)),
            [b'\r', b'\n', ..] => (None, continued(2)),
            [b'{', inner @ ..]
                if let name @ [_, ..] = leading_name(inner)
                    && inner.get(name.len()) == Some(&b'}') =>
            {
                (Some(Piece::Variable(name)), name.len() + 2)
            }
            _ if bare > 0 => (Some(Piece::Variable(&rest[..bare])), bare),
            _ => return self.error("bad $-escape (literal $ must be written as $$)"),
        };
        pieces.extend(piece);
        self.position += 1 + len;
        Ok(())
    }

    fn skip_spaces(&mut self) {
        loop {
            self.position += match self.rest() {
                [b' ', ..] => 1,
                [b'$', b'\n', ..] => 2,
                [b'$', b'\r', b'\n', ..] => 3,
                _ => return,
            };
        }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.position..]
    }
}

const ENDS_PATH: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = matches!(byte as u8, b'$' | b' ' | b':' | b'|' | b'\r' | b'\n');
        byte += 1;
    }
    table
};

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

fn leading_name(text: &[u8]) -> &[u8] {
    &text[..text.iter().take_while(|&&byte| is_name_byte(byte)).count()]
}

fn keyword(name: &[u8]) -> Token {
    match name {
        b"build" => Token::Build,
        b"pool" => Token::Pool,
        b"rule" => Token::Rule,
        b"default" => Token::Default,
        b"include" => Token::Include,
        b"subninja" => Token::Subninja,
        _ => Token::Name,
    }
}
