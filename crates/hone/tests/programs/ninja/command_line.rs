//! What scripts and IDEs read must be Ninja's, so each line here runs with both and is compared.

use super::{RULES, with_manifest};
use crate::sandbox::{Output, Sandbox};
use std::io::{BufRead, BufReader, Read, Write};

const PROJECT: &str = "\
pool one
  depth = 1
rule cc
  command = cat $in > $out; echo $out: h gen.h > $out.d
  description = CC $out
  depfile = $out.d
  deps = gcc
rule link
  command = cat @$out.rsp 2>/dev/null; cat $in > $out
  rspfile = $out.rsp
  rspfile_content = $in_newline
  pool = one
build gen.h | gen.extra: run
  cmd = touch gen.h gen.extra; printf '\\033[1m\"made\"\\033[0m'
build a.o: cc a.c || gen.h
build sub/b$ c.o: cc b.c
build app: link a.o sub/b$ c.o | h |@ checked
build checked: cat app
build shown: run app
  cmd = echo on the console; touch shown
  pool = console
build bad1: run
  cmd = echo one; exit 3
build bad2: run
  cmd = exit 4
build after: cat bad1
build needy: cat absent
build loop1: cat loop2
build loop2: cat loop1
build all: phony shown
default all
";

/// `$N` is the program. Dates are masked.
#[track_caller]
fn compare(manifest: &str, lines: &[&str]) {
    let sandboxes = [(); 2].map(|()| Sandbox::new());
    for sandbox in &sandboxes {
        sandbox
            .write("build.ninja", &format!("{RULES}{manifest}"))
            .write("a.c", "a")
            .write("b.c", "b")
            .write("h", "");
    }
    for line in lines {
        let [ninja, hone] = [(&sandboxes[0], "real-ninja"), (&sandboxes[1], "hone-ninja")].map(
            |(sandbox, program)| {
                let Output { status, stdout, stderr } =
                    sandbox.run(&format!("N={program}; sleep 0.02; {line}"));
                let mask = |text: String| {
                    let text = text.replace(sandbox.directory.to_str().unwrap(), "DIR");
                    // PyPI's Ninja is Kitware's build, which adds to its version.
                    let text = text.replace(".git.kitware.jobserver-pipe-1", "");
                    let is_date = |word: &str| {
                        word.trim_matches(['(', ')', '\n', ' '])
                            .parse::<u64>()
                            .is_ok_and(|number| number > 1 << 50)
                    };
                    text.split_inclusive([' ', '\n'])
                        .map(|word| if is_date(word) { "DATE " } else { word })
                        .collect()
                };
                Output { status, stdout: mask(stdout), stderr: mask(stderr) }
            },
        );
        assert_eq!(hone, ninja, "{line}");
        assert!(!ninja.stderr.contains("not found"), "{line}: {}", ninja.stderr);
    }
}

#[test]
fn builds_print_what_ninjas_print() {
    compare(
        PROJECT,
        &[
            "$N -n",
            "$N -j1",
            "$N; $N --quiet; $N -C .; $N -C . --quiet -f ./build.ninja",
            "touch a.c; $N -j1 -v -d explain",
            "touch h; rm checked; $N -n -d explain",
            "NINJA_STATUS='%s %t %r %u %f %p %% ' $N -j1",
            "rm gen.h; CLICOLOR_FORCE=1 $N -j1 --quiet",
            "touch a.c b.c; $N -j1 a.c^; $N h^ -j1; $N h",
            "touch a.c; $N -j1 -d keeprsp -d keepdepfile; cat app.rsp a.o.d",
            "$N -j1 -l 100 bad1 bad2",
            "$N -j1 -k2 bad1 bad2",
            "$N -j1 -k0 after bad2",
            "CLICOLOR_FORCE=1 $N bad2",
        ],
    );
}

#[test]
fn errors_are_ninjas() {
    compare(
        PROJECT,
        &[
            "$N needy",
            "$N absent",
            "$N loop1",
            "$N ap",
            "$N clean",
            "$N ''",
            "$N all^",
            "$N -f nowhere",
            "$N -C nowhere",
            "$N -j x",
            "$N -k x",
            "$N -l x",
            "$N -d explan",
            "$N -w phonycycle",
            "$N -t clen",
            "$N -x 2>/dev/null",
            "$N -h 2>&1 | head -1",
            "$N -t list | cut -c1-11",
            "NINJA_STATUS=%z $N -j1 2>&1",
            "echo 'build a: phony a' > self; $N -f self a; $N -f self -w phonycycle=err a",
            "echo 'ninja_required_version = 1.14' > new; $N -f new",
            "echo 'build a b' > broken; $N -f broken",
            "echo 'x = $!' > broken; $N -f broken",
            "echo 'include gone' > broken; $N -f broken",
            ": > empty; $N -f empty",
        ],
    );
}

#[test]
fn regeneration_prints_what_ninjas_prints() {
    let manifest = "build build.ninja: run a.c\n  cmd = [ ! -e stop ] && touch build.ninja\n  generator = 1\n  pool = console\nbuild out: cat a.c\n";
    compare(
        manifest,
        &[
            "touch a.c; $N -n",
            "$N -j1",
            "$N",
            "touch stop a.c; $N",
            "rm stop; $N -t clean; $N -t clean -g",
        ],
    );
}

#[test]
fn tools_print_what_ninjas_print() {
    compare(
        PROJECT,
        &[
            "$N -j1",
            "$N -t commands; $N -t commands -s app a.o",
            "$N -t inputs; $N -t inputs -d -E app a.o; $N -t inputs -0 app",
            "$N -t multi-inputs app a.o; $N -t multi-inputs -d , --print0 app",
            "$N -t deps; $N -t deps a.o app",
            "$N -t missingdeps",
            "$N -t missingdeps a.o",
            "$N -t query app checked h gen.extra",
            "$N -t query",
            "$N -t graph app | sed 's/0x[0-9a-f]*/N/g'",
            "$N -t targets; $N -t targets all; $N -t targets depth 3; $N -t targets rule; $N -t targets rule cc",
            "$N -t targets al",
            "$N -t rules; $N -t rules -d",
            "$N -t compdb; $N -t compdb -x link cc; $N -t compdb-targets -x app",
            "$N -t compdb-targets a.c",
            "touch b.c 'sub/b c.o'; $N -t restat 'sub/b c.o'; $N -t recompact; $N -t deps; $N -j1",
            "cut -f4,5 .ninja_log | sort -u",
            "$N -n -t clean; $N -v -t clean app nothing",
            "$N -j1; $N -v -t clean -r cc; $N -t clean -r",
            "sed -i 's/| gen.extra//' build.ninja; $N -v -t cleandead; $N -t clean; ls",
        ],
    );
}

#[test]
fn the_version_is_one_that_generators_parse() {
    assert_eq!(
        Sandbox::new().ok("ln -s \"$(command -v hone-ninja)\" ninja; ./ninja --version"),
        "1.13.2\n"
    );
}

#[test]
fn wrong_settings_are_named() {
    let sandbox = with_manifest("");
    sandbox.fails("HONE_JOBS=many hone-ninja", &["HONE_JOBS is 'many'"]);
    sandbox.fails("HONE_MEMORY=4 hone-ninja", &["HONE_MEMORY is '4'", "512M"]);
    sandbox.fails("HONE_EVENTS=no/where hone-ninja", &["no/where", "HONE_EVENTS"]);
}

#[test]
fn browse_serves_a_page_for_each_file_with_names_as_text() {
    let sandbox = with_manifest("build all: cat <b>&\n");
    let mut server = sandbox.start("exec hone-ninja -t browse --no-browser -a 127.0.0.1 -p 0");
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let address = line.split([' ', ',']).find(|word| word.starts_with("127.0.0.1:")).unwrap();
    let pages = ["/", "/?%3cb%3e%26", "/?nothing"].map(|page| {
        let (mut stream, mut text) =
            (std::net::TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "GET {page} HTTP/1.0\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut text))
            .unwrap();
        text
    });
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(pages[0].contains("<a href=\"/?%3c%62%3e%26\">&lt;b>&amp;</a>"), "{}", pages[0]);
    assert!(pages[1].contains(">all</a>") && pages[2].starts_with("HTTP/1.0 404"));
}
