use super::*;
use bstr::ByteSlice;
use proptest::prelude::*;

struct Texts<'a>(&'a [(&'a str, &'a [u8])]);

impl Files for Texts<'_> {
    fn read(&mut self, path: &[u8]) -> io::Result<(Vec<u8>, u128)> {
        let index = self.0.iter().position(|(name, _)| name.as_bytes() == path);
        index
            .map(|index| (self.0[index].1.to_vec(), index as u128))
            .ok_or(io::ErrorKind::NotFound.into())
    }
}

/// The commands, a line each, or the error. `sub` is the file of that name.
#[track_caller]
fn check(text: &str, sub: &str, expected: &str) {
    let files = &mut Texts(&[("main", text.as_bytes()), ("sub", sub.as_bytes())]);
    let found = Manifest::parse(b"main", files, Options::default()).map_or_else(
        |error| error.to_string(),
        |manifest| {
            bstr::join("\n", manifest.graph.actions().map(|action| action.text().command))
                .as_bstr()
                .to_string()
        },
    );
    assert_eq!(found, expected);
}

#[test]
fn bindings_are_evaluated_at_once_and_rules_at_the_end() {
    check("x = 1\nrule r\n  command = $x $y\nbuild $y: r\n  y = a$x\nx = 2\n", "", "2 a1");
}

#[test]
fn subninja_has_a_scope_and_include_has_none() {
    let sub = "x = sub\nbuild b: r\n";
    check("x = main\nrule r\n  command = $x\nbuild a: r\nsubninja sub\n", sub, "main\nsub");
    check("x = main\nrule r\n  command = $x\nbuild a: r\ninclude sub\n", sub, "sub\nsub");
}

#[test]
fn a_files_variable_beats_the_rules_only_for_a_statement_without_bindings() {
    check(
        "command = file\nrule r\n  command = rule\nbuild a: r\nbuild b: r\n  x =\n",
        "",
        "file\nrule",
    );
}

#[test]
fn rule_variables_expand_and_a_loop_among_them_is_an_error() {
    let rule = "rule r\n  command = cc @$rspfile\n  rspfile = $out.rsp\n  rspfile_content = $in\n";
    check(&format!("{rule}build a$ b: r\n"), "", "cc @'a b'.rsp");
    check(
        "rule r\n  command = $description\n  description = $command\nbuild a: r\n",
        "",
        "main:4: cycle in rule variables: command -> description -> command\nbuild a: r\n^ near here",
    );
}

#[test]
fn a_byte_order_mark_and_crlf_are_read() {
    check(
        "\u{feff}rule r\r\n  command = é $\r\n   $in\r\n\r\nbuild a: r b $\r\n c\r\n",
        "",
        "é b c",
    );
}

#[test]
fn errors_have_file_line_and_excerpt() {
    check(
        "include sub\n",
        "\nbuild a: nope\n",
        "sub:2: unknown build rule 'nope'\nbuild a: nope\n         ^ near here",
    );
    check("rule r\n\tcommand = x\n", "", "main:2: expected 'command =' line\nrule r\n^ near here");
    check(
        "build a: phony\nbuild ./a: phony\n",
        "",
        "main:3: multiple rules generate a\nbuild ./a: phony\n^ near here",
    );
    let long = format!("x = {}$!\n", "y".repeat(200));
    let excerpt = format!("...{}$!\n{}^ near here", "y".repeat(36), " ".repeat(39));
    check(&long, "", &format!("main:1: bad $-escape (literal $ must be written as $$)\n{excerpt}"));
}

#[test]
fn an_include_loop_is_refused() {
    check(
        "include sub\n",
        "subninja main\n",
        "sub:1: include cycle: main -> sub -> main\nsubninja main\n             ^ near here",
    );
}

#[test]
fn values_that_double_are_refused() {
    let text = format!("a = x\n{}", "a = $a$a\n".repeat(60));
    check(
        &text,
        "",
        "main:28: a value is longer than the limit of 64 MiB\na = $a$a\n        ^ near here",
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn any_bytes_give_a_graph_or_a_located_error(
        words in prop::collection::vec(prop::sample::select(vec![
            &b"build "[..], b"rule r\n command = ", b"pool ", b"default ", b"include ", b"main", b"phony", b"r", b"a", b" ", b":",
            b"|", b"@", b"=", b"$", b"{", b"}", b"\n", b"\r", b"\t", b"#", b"\0", b"\xff", b"dyndep", b"depth", b"..", b"/",
        ]), 0..16),
    ) {
        let text = words.concat();
        if let Err(error) = Manifest::parse(b"main", &mut Texts(&[("main", &text)]), Options::default()) {
            prop_assert!(matches!(error, ManifestError::Syntax(error) if error.line <= 1 + text.find_iter("\n").count()));
        }
    }
}
