//! Spack's syntax for specs.

use super::{FLAG_KEYS, Flags, MACHINE_KEYS, Node, Spec, Wanted, spelled};
use crate::DependencyType;
use crate::machine::is_compiler;
use crate::version::{Range, Version, Versions, is_version_byte};
use std::collections::BTreeMap;
use std::fmt;

const MAX_BYTES: usize = 64 << 10;
/// How much of a long spec is shown on each side of the token.
const CONTEXT: usize = 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    message: String,
    excerpt: String,
    column: usize,
    width: usize,
}

impl std::error::Error for SyntaxError {}

impl SyntaxError {
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (lead, carets) = (" ".repeat(self.column), "^".repeat(self.width));
        write!(f, "{}\n  {}\n  {lead}{carets}", self.message, self.excerpt)
    }
}

type Parsed<T> = Result<T, SyntaxError>;

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

pub fn specs(text: &str, is_request: bool) -> Parsed<Vec<Spec>> {
    let mut parser = Parser { text, at: 0 };
    if text.len() > MAX_BYTES {
        return parser.fail(0, "a spec may be at most 64 KiB long");
    }
    let mut specs = Vec::new();
    while parser.peek().is_some() || (is_request && specs.is_empty()) {
        let start = parser.at;
        let name = if parser.is_at_key() { String::new() } else { parser.name() };
        if name.is_empty() && is_request {
            return parser.fail(start, "a spec must start with the name of a package");
        } else if !is_request && !specs.is_empty() {
            return parser.fail(start, "expected one spec; a dependency starts with '^'");
        }
        specs.push(parser.spec(name)?);
    }
    Ok(specs)
}

fn is_name_start(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub fn is_value_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-+*.,:=~/\\".contains(&byte)
}

impl<'a> Parser<'a> {
    /// The token runs from `start` to here, or is one character.
    fn fail<T>(&self, start: usize, message: impl Into<String>) -> Parsed<T> {
        let count = |end: usize| self.text[..end].chars().count();
        let (column, width) = (count(start), count(self.at.max(start)) - count(start));
        let (skipped, width) = (column.saturating_sub(CONTEXT), width.clamp(1, CONTEXT));
        let shown = self.text.chars().skip(skipped).take(column - skipped + width + CONTEXT);
        let excerpt = shown.map(|c| if c.is_control() { ' ' } else { c }).collect();
        Err(SyntaxError { message: message.into(), excerpt, column: column - skipped, width })
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// Skips spaces.
    fn peek(&mut self) -> Option<u8> {
        self.at = self.text.len() - self.rest().trim_start().len();
        self.rest().bytes().next()
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_there = self.rest().starts_with(token);
        self.at += if is_there { token.len() } else { 0 };
        is_there
    }

    fn take(&mut self, accepts: impl Fn(u8) -> bool) -> &'a str {
        let taken = &self.rest()[..self.rest().bytes().take_while(|&it| accepts(it)).count()];
        self.at += taken.len();
        taken
    }

    fn word(&mut self) -> &'a str {
        match self.rest().bytes().next().is_some_and(is_name_start) {
            true => self.take(is_version_byte),
            false => "",
        }
    }

    /// Without Spack's namespace, as in `builtin.zlib`.
    fn name(&mut self) -> String {
        let word = self.word();
        word.strip_prefix("builtin.").unwrap_or(word).to_owned()
    }

    fn is_at_key(&self) -> bool {
        let mut ahead = Self { ..*self };
        !ahead.word().is_empty() && (ahead.eat("=") || ahead.eat(":="))
    }

    fn spec(&mut self, name: String) -> Parsed<Spec> {
        let mut spec = Spec { node: Node { name, ..Node::default() }, below: Vec::new() };
        self.options(&mut spec.node)?;
        while self.eat("^") {
            let mut node = self.dependency('^')?;
            self.options(&mut node)?;
            spec.below.push(node);
        }
        Ok(spec)
    }

    /// Up to the next `^` or name.
    fn options(&mut self, node: &mut Node) -> Parsed<()> {
        while let Some(byte) = self.peek() {
            // A compiler has no variants, so those that follow it are the package's.
            let last = node.direct.last_mut();
            let owner = match last.filter(|it| byte == b'@' || !is_compiler(&it.name)) {
                Some(direct) => direct,
                None => &mut *node,
            };
            match byte {
                b'@' => self.versions(owner)?,
                b'+' | b'~' | b'-' => self.switch(owner)?,
                b'%' => {
                    self.at += 1;
                    // `%%` passes a choice on to dependencies, and a graph has one compiler and one of each package anyway.
                    self.eat("%");
                    node.direct.push(self.dependency('%')?);
                }
                _ if self.is_at_key() => self.setting(owner)?,
                _ if byte == b'^' || is_name_start(byte) => break,
                b'/' => return self.fail(self.at, "a spec cannot name a package by its hash"),
                _ => {
                    let found = self.rest().chars().next().unwrap_or_default();
                    return self.fail(self.at, format!("unexpected {found:?} in a spec"));
                }
            }
        }
        Ok(())
    }

    fn dependency(&mut self, sign: char) -> Parsed<Node> {
        let (sign_at, mut node) = (self.at - 1, Node::default());
        if self.eat("[") {
            while self.peek().is_some() && !self.rest().starts_with(']') {
                self.edge_attribute(&mut node)?;
            }
            if !self.eat("]") {
                return self.fail(sign_at + 1, "this '[' is never closed");
            }
        }
        self.peek();
        let mut ahead = Self { ..*self };
        let listed = ahead.take(|byte| is_version_byte(byte) || byte == b',');
        if !listed.is_empty() && ahead.eat("=") {
            node.virtuals.extend(listed.split(',').map(str::to_owned));
            self.at = ahead.at;
        }
        match self.name() {
            name if name.is_empty() => {
                self.fail(sign_at, format!("expected a name after '{sign}'"))
            }
            name => Ok(Node { name, ..node }),
        }
    }

    fn edge_attribute(&mut self, node: &mut Node) -> Parsed<()> {
        let (start, key) = (self.at, self.word());
        if !matches!(key, "virtuals" | "deptypes" | "when") || !self.eat("=") {
            return self.fail(start, "expected 'virtuals=', 'deptypes=', 'when=' or ']'");
        }
        let value = self.value(|byte| is_value_byte(byte) || b"%^@".contains(&byte))?;
        match key {
            "virtuals" => node.virtuals.extend(value.split(',').map(str::to_owned)),
            "deptypes" => {
                for name in value.split(',') {
                    match DependencyType::ALL.into_iter().find(|it| it.name() == name) {
                        Some(known) => node.types.insert(known),
                        None => return self.fail(start, "a type is build, link, run or test"),
                    };
                }
            }
            _ => match Spec::parse(value) {
                Ok(when) if when.is_condition() && when.node.name.is_empty() => {
                    node.when = Some(when.into())
                }
                Ok(_) => {
                    return self.fail(
                        start,
                        "a condition has no name, Git reference, flags or doubled sign",
                    );
                }
                Err(error) => {
                    return self.fail(start, format!("in this condition, {}", error.message));
                }
            },
        }
        Ok(())
    }

    fn versions(&mut self, node: &mut Node) -> Parsed<()> {
        let (start, mut ranges) = (self.at, Vec::new());
        if self.eat("@git.") {
            let (reference, version) = self.git_version(start)?;
            node.git = Some(reference);
            ranges.push(Range::Exactly(version));
        }
        while node.git.is_none()
            && (ranges.is_empty() && self.eat("@") || self.peek().is_some() && self.eat(","))
        {
            let sign_at = self.at - 1;
            self.peek();
            ranges.push(self.range(sign_at)?);
        }
        if !node.versions.is_any() {
            self.at = self.at.max(start + 1);
            self.at = self.text[..self.at].trim_end().len();
            return self.fail(start, "a package can have one '@'; join ranges with ','");
        }
        node.versions = Versions(ranges);
        Ok(())
    }

    /// A reference such as `main` or `v1.2` is its own version, unless one follows.
    fn git_version(&mut self, start: usize) -> Parsed<(String, Version)> {
        let reference = self.take(|byte| is_version_byte(byte) || byte == b'/');
        let is_plain = |it: &Version| {
            it.is_branch()
                || it.as_str().contains('.')
                    && it.as_str().starts_with(|c: char| c.is_ascii_digit())
        };
        let version = match self.eat("=") {
            true => self.version()?,
            false => Version::parse(reference.trim_start_matches('v')).ok().filter(is_plain),
        };
        match version.filter(|_| reference.bytes().next().is_some_and(is_name_start)) {
            Some(version) => Ok((reference.into(), version)),
            None => self.fail(
                start,
                "expected a reference and the version that it counts as, as in @git.fix=1.2",
            ),
        }
    }

    fn range(&mut self, sign_at: usize) -> Parsed<Range> {
        let (start, is_exact) = (self.at, self.eat("="));
        let range = match self.version()? {
            Some(exact) if is_exact => Range::Exactly(exact),
            low if !is_exact && self.eat(":") => {
                Range::Between(low, if self.is_at_key() { None } else { self.version()? })
            }
            Some(low) => Range::Between(Some(low.clone()), Some(low)),
            None => return self.fail(sign_at, "expected a version, such as @1.2, @=1.2 or @1.2:3"),
        };
        if range.lowest().is_some_and(|low| !range.contains(low)) {
            return self.fail(start, "this range is empty: it ends before it starts");
        }
        Ok(range)
    }

    fn version(&mut self) -> Parsed<Option<Version>> {
        let (start, word) = (self.at, self.word());
        if word.starts_with("git.") {
            return self.fail(start, "a Git reference cannot be part of a range");
        }
        match word {
            "" => Ok(None),
            _ => Version::parse(word).map(Some).or_else(|message| self.fail(start, message)),
        }
    }

    fn switch(&mut self, node: &mut Node) -> Parsed<()> {
        let (start, signs) = (self.at, self.take(|byte| b"+~-".contains(&byte)));
        self.peek();
        let name = self.word();
        if name.is_empty() {
            return self.fail(start, format!("expected the name of a variant after '{signs}'"));
        } else if !["+", "~", "-", "++", "~~", "--"].contains(&signs) {
            return self.fail(start, "a variant takes one sign, or the same one twice");
        }
        let values = [signs.starts_with('+').to_string()].into();
        let variants = if signs.len() == 2 { &mut node.propagated } else { &mut node.variants };
        self.want(start, variants, name, Wanted { values, is_exact: false })
    }

    fn setting(&mut self, node: &mut Node) -> Parsed<()> {
        let (start, key, is_exact) = (self.at, self.word(), self.eat(":"));
        self.at += 1;
        let is_propagated = self.eat("=");
        let value = self.value(is_value_byte)?;
        let settings: Vec<_> = match key {
            "arch" | "architecture" if value.contains('-') => {
                MACHINE_KEYS.into_iter().zip(value.splitn(3, '-')).collect()
            }
            _ if MACHINE_KEYS.contains(&key) => vec![(key, value)],
            _ if FLAG_KEYS.contains(&key) => {
                node.flags.push(Flags { kind: key.into(), text: value.into(), is_propagated });
                return Ok(());
            }
            _ if value.split(',').any(str::is_empty) && !value.is_empty() => {
                return self.fail(start, format!("a value of '{key}' is empty"));
            }
            _ => {
                let values = value.split(',').filter(|_| value != "*");
                let values = values.map(|it| spelled(it.trim()).to_owned()).collect();
                let variants =
                    if is_propagated { &mut node.propagated } else { &mut node.variants };
                return self.want(start, variants, key, Wanted { values, is_exact });
            }
        };
        for (key, value) in settings.into_iter().filter(|it| !matches!(it.1, "" | "None" | "*")) {
            if node.machine.insert(key.into(), value.into()).is_some_and(|old| old != value) {
                return self.fail(start, format!("'{key}' has another value already"));
            }
        }
        Ok(())
    }

    fn want(
        &self,
        start: usize,
        variants: &mut BTreeMap<String, Wanted>,
        name: &str,
        wanted: Wanted,
    ) -> Parsed<()> {
        match variants.insert(name.to_owned(), wanted) {
            Some(old) if old != variants[name] => {
                self.fail(start, format!("the variant '{name}' has another value already"))
            }
            _ => Ok(()),
        }
    }

    fn value(&mut self, is_bare: fn(u8) -> bool) -> Parsed<&'a str> {
        let start = self.at;
        let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) else {
            return match self.take(is_bare) {
                "" => self.fail(start - 1, "expected a value after '='"),
                value => Ok(value),
            };
        };
        let Some((value, _)) = self.rest().split_once(quote) else {
            return self.fail(start, "this quote is never closed");
        };
        self.at += value.len() + 1;
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn specs_are_read_as_spack_reads_them() {
        for (text, expected) in [
            ("name@5.7:6.0, 6.2+asan~shared", "name@5.7:6.0,6.2 +asan ~shared"),
            ("a @=1.2 -debug key=b,a", "a@=1.2 ~debug key=a,b"),
            ("@2 ^runtime ~extras", "@2 ^runtime ~extras"),
            ("a + b ~ c @1:platform=windows", "a@1: +b ~c platform=windows"),
            ("a%gcc@12: +mpi^b%cmake+ssl", "a +mpi %gcc@12: ^b %cmake +ssl"),
            ("languages=c,c++ pic=True", "languages=c,c++ +pic"),
            ("arch=linux-None-x86_64:", "platform=linux target=x86_64:"),
            ("^[virtuals=blas,lapack] openblas %c,cxx=gcc", "^blas,lapack=openblas %c,cxx=gcc"),
            ("a ^[when=+x] b %[when=%c]c=gcc", "a ^[when=+x] b %[when='%c'] c=gcc"),
            ("a %%[deptypes=build when='@2 ~x'] b", "a %[deptypes=build when='@2 ~x'] b"),
            ("a++x --y k==1 l:==2,3", "a k==1 l:==2,3 ++x ~~y"),
            ("a cflags='-O3 -Wl,a,,b' ldlibs==-lm", "a cflags='-O3 -Wl,a,,b' ldlibs==-lm"),
            ("a@git.v1.2 ^b@git.my/fix=3 +x", "a@git.v1.2=1.2 ^b@git.my/fix=3 +x"),
            ("builtin.a k:=x flags='-O2 -g' any=*", "a any=* flags='-O2 -g' k:=x"),
        ] {
            assert_eq!(Spec::parse(text).unwrap().to_string(), expected);
        }
        assert_eq!(Spec::parse_many("a +x ^b c k=v d").unwrap().len(), 3);
    }

    #[test]
    fn an_error_points_at_its_token() {
        for (text, carets, message) in [
            ("zlib@@1", "    ^", "expected a version"),
            ("zlib@1,", "      ^", "expected a version"),
            ("zlib@2:1 +x", "     ^^^", "range is empty"),
            ("zlib@1 @2 +x", "       ^^", "one '@'"),
            ("zlib +a ~a", "        ^^", "another value"),
            ("zlib +~a", "     ^^^", "one sign"),
            ("a ^[when=+] b", "    ^^^^^^", "in this condition"),
            ("a@git.fix", " ^^^^^^^^", "counts as"),
            ("zlib +", "     ^", "name of a variant"),
            ("zlib k=", "      ^", "expected a value"),
            ("zlib ^", "     ^", "expected a name"),
            ("zlib k='é' é", "           ^", "unexpected 'é'"),
            ("+asan", "^", "name of a package"),
            ("", "^", "name of a package"),
        ] {
            let error = Spec::parse_many(text).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
            assert!(error.ends_with(&format!("\n  {text}\n  {carets}")), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn what_is_read_prints_as_itself(text in r"(a|b1|gcc|1\.2|target|cflags=|@git\.|\^\[when=|[ @:,=+~^%'é\[\]]){0,9}") {
            if let Ok(spec) = Spec::parse(&text) {
                prop_assert_eq!(Spec::parse(&spec.to_string()), Ok(spec));
            }
        }
    }
}
