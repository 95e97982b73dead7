//! Typed options, and where their values come from.

use super::project;

const ALL: &str = "print(json.encode([
    option.bool('b', default = False, env = 'B'),
    option.int('i', default = 5, min = 1, max = 9, env = 'I', help = 'How many'),
    option.choice('c', ['x', 'y'], default = 'x'),
    option.string('s', default = None),
    option.path('p', default = 'sub/..').split('/')[-1],
    option.list('l', default = [], choices = ['a', 'b,c']),
    config.mode,
]).lstrip('['))";

#[test]
fn a_flag_comes_before_a_variable_and_that_before_a_preset() {
    let sandbox = project(ALL);
    sandbox.write("hone.toml", "\u{feff}[presets.fast]\r\nmode = 'release'\r\noptions = { b = true, i = 2, l = ['b,c'], c = 'y' }\r\n");
    for (line, expected) in [
        ("hone build", r#"false,5,"x",null,"my café",[],"debug"]"#),
        ("B= I=7 hone build -D s= -D p=x/é -D l=a,a", r#"false,7,"x","","é",["a","a"],"debug"]"#),
        ("hone build --preset fast", r#"true,2,"y",null,"my café",["b,c"],"release"]"#),
        (
            "B=no I=3 hone build --preset fast -D i=4 --mode small",
            r#"false,4,"y",null,"my café",["b,c"],"small"]"#,
        ),
    ] {
        assert_eq!(sandbox.printed(line), expected);
    }
    sandbox.fails("hone build --preset fats", &["did you mean 'fast'"]);
}

#[test]
fn every_wrong_value_and_name_is_reported_at_once_with_what_is_allowed() {
    let sandbox = project(&format!(
        "{ALL}\noption.path('data', must_exist = True, env = 'DATA')\ncommand_output('touch ran')"
    ));
    sandbox.fails(
        "B=maybe hone build -D i=10 -D c=z -D l=a,d -D dtaa=.",
        &[
            "'b' must be true or false, but the variable B gives \"maybe\"",
            "'i' must be an integer from 1 to 9, but -D gives \"10\"",
            "must be one of x, y",
            "must be a list, with commas, of a, b,c",
            "'data' is required: give -D data=VALUE or the variable DATA",
            "there is no option 'dtaa', did you mean 'data'?",
        ],
    );
    sandbox.fails("DATA=nowhere hone build", &["a path that exists", "BUILD.hone:10"]);
    assert!(!sandbox.exists("ran"));
    sandbox.fails("hone build -D data=. -D unheard_of=1", &["there are: b, i, c, s, p, l, data"]);
}

#[test]
fn options_are_listed_even_if_a_required_one_is_missing() {
    let sandbox = project(
        "name = option.string('name', help = 'Who')\noption.int('i', default = 5, max = 9, env = 'I')\nread_file(name)",
    );
    assert_eq!(
        sandbox.ok("I=6 hone options"),
        "name  (not set)\n    Who\n    a string; required\n\ni = 6  (from the variable I)\n    an integer of at most 9; default 5; variable I\n"
    );
    let listed: serde_json::Value =
        serde_json::from_str(&sandbox.ok("hone options --json")).unwrap();
    assert_eq!(
        (&listed["options"][0]["is_required"], &listed["options"][1]["default"]),
        (&true.into(), &"5".into())
    );
    sandbox.fails(
        "hone options -D name=nowhere",
        &["there may be more options", "cannot read nowhere"],
    );
}

#[test]
fn a_named_directory_keeps_only_the_options_that_worked_and_still_exist() {
    let sandbox = project("print(option.int('a', default = 0), option.int('b', default = 0))");
    assert_eq!(
        sandbox.printed("hone build -B out -D a=1; hone build -B out -D b=2; hone build -B out"),
        "1 0\n1 2"
    );
    sandbox.fails("hone build -B out -D a=x", &["must be an integer"]);
    sandbox.write("BUILD.hone", "print(option.int('a', default = 0))");
    assert_eq!(sandbox.printed("hone build -B out"), "1");
}

#[test]
fn a_value_stays_text_in_every_command_and_generated_source() {
    let sandbox = project(
        r##"text = option.string('text', env = 'TEXT')
header = configure_file('c.h', template = 'c.h.in', values = {'TEXT': c_string(text)})
cc_binary('app', srcs = ['m.c', header], defines = {'DEFINED': c_string(text)}, deps = [build_info(version = text)], c_standard = 99)
genrule('g', outs = ['g'], vars = {'t': text}, env = {'E': text}, cmd = 'printf "%s|" $t "$t" "$E" > $out')
step('s', cmd = ['printf', '%s|', text])"##,
    );
    sandbox.write("c.h.in", "#define CONFIGURED @TEXT@\n");
    let main = "#include <stdio.h>\n#include \"c.h\"\n#include \"build_info.h\"\nint main(void) { printf(\"%s|%s|%s|\", CONFIGURED, DEFINED, build_info_version); }";
    let text = "a'b\"c\\n $(touch no) `touch no` ${out} @TEXT@ ??/ */ é\t1\nz;";
    sandbox.write("m.c", main).write("text", text);
    let printed = sandbox.ok("export TEXT=\"$(cat text)\"; hone build -B o; hone run -B o app; cat o/gen/g/g; hone build -B o s; find . -name no");
    assert_eq!(printed, format!("{text}|").repeat(7));
}
