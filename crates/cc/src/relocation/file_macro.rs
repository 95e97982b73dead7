//! Whether a source does anything with its own path but pass it on.
//!
//! An object can depend on `__FILE__` without holding it: by `sizeof`, a `constexpr` hash, or a
//! `strlen` that the optimiser folds. None of that can happen to a string that is only ever given, as a
//! `const char *`, to functions whose code the compiler cannot see. Then the object either holds the
//! whole string, or has nothing of it.
//!
//! Functions are known by their names alone. Whatever could be read in two ways counts against the source.

use crate::tokens::{is_name, is_string};
use crate::word_list::is_one_of;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use std::ops::Range;

/// Names that can still yield a path after preprocessing.
const LATE_PATHS: &str = "__FILE__ __BASE_FILE__ __builtin_FILE __builtin_source_location \
    __builtin_FUNCSIG __builtin_dump_struct";
/// Clang names a lambda or an unnamed type in these by the path of its source.
const SIGNATURES: &str = "__PRETTY_FUNCTION__ __FUNCSIG__";
/// Compilers may fold calls of library functions that have one of these in their names.
const FOLDED: &str = "__builtin printf scanf puts fwrite _chk";
const FOLDED_STARTS: &str = "str stp mem bcmp bcopy index rindex ato nan";
const OPERATORS: &str = "sizeof alignof _Alignof __alignof __alignof__ alignas _Alignas typeof \
    __typeof __typeof__ typeof_unqual decltype __decltype typeid noexcept throw _Generic requires";
/// With these words, a function without a body may be an alias of one that has a body.
const RENAMING: &str = "asm __asm __asm__ alias __alias__ weakref __weakref__ ifunc __ifunc__";
/// The words that can come right before a call. Any other is the type of a variable.
const BEFORE_CALL: &str = "return else do new throw co_return co_await co_yield __extension__";

/// `holds_path` says whether a string literal contains the path.
pub fn is_only_passed_on(tokens: &[&[u8]], holds_path: &dyn Fn(&[u8]) -> bool) -> bool {
    let mut uses = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let is_reserved = token.starts_with(b"__");
        if is_reserved && is_one_of(token, LATE_PATHS) {
            return false;
        } else if (is_reserved && is_one_of(token, SIGNATURES))
            || (token.ends_with(b"\"") && holds_path(token))
        {
            uses.push(index);
        }
    }
    uses.is_empty() || Source::new(tokens).and_then(|source| source.follow(uses)).is_some()
}

struct Source<'a> {
    tokens: &'a [&'a [u8]],
    /// For each opening bracket, the one that closes it.
    closers: HashMap<usize, usize>,
    /// For each token, the opening bracket that it is in.
    enclosing: Vec<Option<usize>>,
}

impl<'a> Source<'a> {
    fn new(tokens: &'a [&'a [u8]]) -> Option<Self> {
        let (mut closers, mut enclosing, mut open) = (HashMap::default(), Vec::new(), Vec::new());
        for (index, &token) in tokens.iter().enumerate() {
            if matches!(token, b")" | b"]" | b"}") {
                closers.insert(open.pop()?, index);
            }
            enclosing.push(open.last().copied());
            open.extend(matches!(token, b"(" | b"[" | b"{").then_some(index));
        }
        open.is_empty().then_some(Self { tokens, closers, enclosing })
    }

    /// Follows each use into the functions that get it. `None` if one may do more than pass it on.
    fn follow(&self, mut uses: Vec<usize>) -> Option<()> {
        let mut seen = HashSet::default();
        while let Some(index) = uses.pop() {
            let parameter = self.receiver(index)?;
            if seen.insert(parameter) {
                uses.extend(self.uses_of_parameter(parameter)?);
            }
        }
        Some(())
    }

    /// The function that has the token as a whole argument, and the position of that argument.
    fn receiver(&self, index: usize) -> Option<(&'a [u8], usize)> {
        let open = self.enclosing[index].filter(|&it| self.tokens[it] == b"(")?;
        let (name, items) = (self.before(open), self.items(open));
        let position = items.iter().position(|item| item.contains(&index))?;
        let is_whole = items[position].clone().all(|other| {
            let token = self.tokens[other];
            other == index
                || token == b"__extension__"
                || (is_string(token) && is_string(self.tokens[index]))
        });
        let is_known_to_compiler = is_one_of(name, OPERATORS)
            || FOLDED.split_whitespace().any(|it| name.contains_str(it))
            || FOLDED_STARTS.split_whitespace().any(|it| name.starts_with_str(it));
        (is_whole
            && is_name(name)
            && !self.may_declare(open.checked_sub(1)?)
            && !is_known_to_compiler
            && self.commas_are_plain(&items, position))
        .then_some((name, position))
    }

    /// Where the bodies of all functions of this name use the parameter. `None` unless each of them
    /// declares it as a `const char *`, and the name stands for nothing but such functions.
    fn uses_of_parameter(&self, (name, position): (&[u8], usize)) -> Option<Vec<usize>> {
        let (mut uses, mut is_declared) = (Vec::new(), false);
        let is_class = self.tokens.windows(2).any(|pair| pair == [name, b"{"]);
        for index in (0..self.tokens.len()).filter(|&it| self.tokens[it] == name) {
            let lead = self.before(index);
            match *self.tokens.get(index + 1)? {
                b"(" if matches!(lead, b"." | b"->") => continue,
                b"(" => {}
                // A class whose constructor is the function.
                b"&" | b"&&" | b"::" => continue,
                b"{" if matches!(lead, b"class" | b"struct" | b")")
                    && self.has_constructor(index) =>
                {
                    continue;
                }
                _ => return None,
            }
            // Only a constructor is declared with no type before it.
            let follower = self.tokens.get(self.closers[&(index + 1)] + 1).copied();
            if !is_class && matches!(lead, b"{" | b"}" | b";") && follower == Some(b";") {
                continue;
            }
            let items = self.items(index + 1);
            let first = |item: &Range<usize>| self.tokens[item.start];
            let is_value = |token: &[u8]| {
                is_string(token)
                    || token[0].is_ascii_digit()
                    || is_one_of(token, "true false nullptr")
            };
            // It is a call, unless it declares a variable that can be called.
            if items.iter().map(first).any(is_value) {
                (!self.may_declare(index)).then_some(())?;
                continue;
            }
            let is_variadic = items.iter().any(|it| self.tokens[it.clone()].contains(&&b"..."[..]));
            let Some(item) = items.get(position) else {
                (!is_variadic && (items.is_empty() || !self.may_declare(index))).then_some(())?;
                continue;
            };
            (!is_variadic && self.commas_are_plain(&items, position)).then_some(())?;
            // A copy constructor gets its argument from another of the constructors.
            if let [b"const", class, b"&"] | [class, b"&&"] = self.tokens[item.clone()]
                && class == name
                && items.len() == 1
            {
                continue;
            }
            let parameter = pointer_parameter(&self.tokens[item.clone()])?;
            let rest = self.rest_of_declaration(item.end, self.closers[&(index + 1)]);
            // In `int (*f(const char *s))[1] {…}`, the body is outside the name's bracket.
            self.enclosing[index].is_none_or(|it| self.tokens[it] == b"{").then_some(())?;
            let start =
                self.tokens[..index].iter().rposition(|it| matches!(*it, b";" | b"{" | b"}"));
            let whole = &self.tokens[start.unwrap_or(0)..rest.end];
            (!whole.iter().any(|it| is_one_of(it, RENAMING))).then_some(())?;
            uses.extend(rest.filter(|&it| Some(self.tokens[it]) == parameter));
            is_declared = true;
        }
        let label = [b"\"", name, b"\""].concat();
        (is_declared && !self.tokens.contains(&&label[..])).then_some(uses)
    }

    /// Whether the name at `index` may have a type before it, and so be no call.
    fn may_declare(&self, index: usize) -> bool {
        match self.before(index) {
            b">" | b"*" | b"&" => true,
            b"," => self.enclosing[index].is_none_or(|it| self.tokens[it] != b"("),
            lead => is_name(lead) && !is_one_of(lead, BEFORE_CALL),
        }
    }

    /// Whether the class named at `index` has a constructor. Without one, arguments would
    /// initialise its members directly.
    fn has_constructor(&self, index: usize) -> bool {
        self.outer_tokens(index + 2..self.closers[&(index + 1)]).any(|it| {
            self.tokens[it] == self.tokens[index]
                && self.tokens[it + 1] == b"("
                && self.before(it) != b"~"
        })
    }

    /// From `start` to the end of the declaration whose parameters end at `close`, or a little further.
    fn rest_of_declaration(&self, start: usize, close: usize) -> Range<usize> {
        let mut end = close + 1;
        while let Some(&token) =
            self.tokens.get(end).filter(|it| !matches!(**it, b";" | b")" | b"]" | b"}"))
        {
            end = self.closers.get(&end).unwrap_or(&end) + 1;
            let starts_another =
                |next: &&[u8]| is_name(next) && !is_one_of(next, "catch try and or");
            if token == b"{" && self.tokens.get(end).is_some_and(starts_another) {
                break;
            }
        }
        start..end
    }

    /// The non-empty items, separated by commas, in the bracket at `open`.
    fn items(&self, open: usize) -> Vec<Range<usize>> {
        let (close, mut start, mut items) = (self.closers[&open], open + 1, Vec::new());
        for end in
            self.outer_tokens(start..close).filter(|&it| self.tokens[it] == b",").chain([close])
        {
            items.extend((start < end).then_some(start..end));
            start = end + 1;
        }
        items
    }

    /// Whether none of the commas before an item can be among a template's arguments.
    fn commas_are_plain(&self, items: &[Range<usize>], position: usize) -> bool {
        let mut outer = self.outer_tokens(items[0].start..items[items.len() - 1].end);
        let opens = outer.find(|&it| self.tokens[it] == b"<");
        opens.is_none_or(|it| it > items[position].start) || outer.all(|it| self.tokens[it] != b">")
    }

    /// The tokens of `range` that are in no further bracket.
    fn outer_tokens(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let next = |index: &usize| Some(self.closers.get(index).unwrap_or(index) + 1);
        std::iter::successors(Some(range.start), next).take_while(move |&it| it < range.end)
    }

    fn before(&self, index: usize) -> &'a [u8] {
        index.checked_sub(1).map_or(b"", |it| self.tokens[it])
    }
}

/// For the declaration of a `const char *`, its name if it has one.
fn pointer_parameter<'a>(tokens: &[&'a [u8]]) -> Option<Option<&'a [u8]>> {
    let declared = tokens.split(|&token| token == b"=").next()?;
    let is_qualifier = |token: &[u8]| is_one_of(token, "const restrict __restrict __restrict__");
    match declared.iter().copied().filter(|it| !is_qualifier(it)).collect::<Vec<_>>()[..] {
        [b"char", b"*"] => Some(None),
        [b"char", b"*", name] if is_name(name) => Some(Some(name)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tokens::Preprocessed;

    fn is_harmless(code: &str) -> bool {
        let text = format!("void fail(int, const char *file, int line); {code}");
        let text = text.replace("FILE", "\"/here/a.c\"").replace("builtin_file", "builtin_FILE");
        is_only_passed_on(&Preprocessed::read(text.as_bytes()).tokens, &|it| {
            it.contains_str("/here")
        })
    }

    #[test]
    fn a_path_may_be_passed_to_code_that_the_compiler_cannot_see() {
        for code in [
            "void f(int n, const char *s) { fail(n, s, n); fail(1, FILE, 2); }",
            "const char *other = \"/elsewhere\";",
            "inline void f(int x) { if (x) fail(x < 1, FILE \":\" \"1\", 2); }",
            "void f() { fail(1, __extension__ __PRETTY_FUNCTION__, 2); }",
            "class Log { Log(char const *); ~Log(); Log(const Log &) = delete; }; void f() { ::Log(FILE).g(); }",
            "inline void check(bool ok, const char *name) { if (!ok) fail(1, name, 2); } int name; void f() { check(true, FILE); }",
        ] {
            assert!(is_harmless(code), "{code}");
        }
    }

    #[test]
    fn any_other_use_of_a_path_counts() {
        for code in [
            "int n = sizeof(FILE); int m = sizeof(const char *);",
            "char c = FILE[1];",
            "void f() { fail(1, FILE + 3, 2); }",
            "void f() { fail(sizeof FILE, 0, 2); }",
            "unsigned long strlen(const char *); int f() { return strlen(FILE); }",
            "constexpr int hash(const char *s) { return *s ? *s + hash(s + 1) : 0; } int h = hash(FILE);",
            "int size(const char *); template <int N> int size(const char (&)[N]); int n = size(FILE);",
            "struct Hash { constexpr Hash(const char *s) : a{1}, b(s[1]) {} int a, b; }; int h = Hash(FILE).b;",
            "void log(Hash); void f() { log(FILE); }",
            "template <class... A> void fail(A... all); void f() { fail(1, FILE, 2); }",
            "void f() { auto fail = g; fail(1, FILE, 2); }",
            "void f() { Hash fail(1, FILE, 2); }",
            "void f() { fail(Tag<1, FILE, 2>::value, 0, 0); }",
            "void f() { undeclared(FILE); }",
            "struct Log { Log(const char *, int); Log(Hash, long); }; void f() { Log(FILE, 1L); }",
            "int (*len(const char *s))[1] { return (void *)(long)s[3]; } void f() { len(FILE); }",
            "int len(const char *); int own(const char *) __asm__(\"len\"); int f() { return len(FILE); }",
            "constexpr Hash fail(31); int h = fail(1, FILE, 2);",
            "constexpr Hash other(1), fail(seed); int h = fail(1, FILE, 2);",
            "void Tag(const char *); namespace n { struct Tag { Hash h; }; int h = Tag(FILE).h.n; }",
            "int len(const char *) __attribute__((alias(\"impl\"))); int f() { return len(FILE); }",
            "int len(const char *) __asm__(\"strlen\"); int f() { return len(FILE); }",
            "int f() { return FILE_hash; }",
            "const char *f() { return __builtin_file(); }",
            "template <class T> int id() { return __PRETTY_FUNCTION__[20]; }",
        ] {
            assert!(!is_harmless(code), "{code}");
        }
    }
}
