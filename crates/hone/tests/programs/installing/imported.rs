//! Recipes that are imported from Spack's, with steps of their own.

use super::Yard;

/// Its recipe is a class with this base and body.
fn spack_package(yard: &Yard, name: &str, base: &str, files: &[(&str, &str)], body: &str) {
    yard.package(name, "", files, "");
    let (url, sum) = (&yard.server.url, yard.sum(&format!("served/{name}-1.tar.gz")));
    let start = format!(
        "class P({base}):\n    url = '{url}/{name}-1.tar.gz'\n    version('1', sha256='{sum}')"
    );
    yard.write(&format!("spack/{name}/package.py"), &(start + body));
    yard.ok(&format!("rm -r recipes/{name}; hone pkg import spack recipes"));
}

const LIBRARY: &str = r#"
    resource(name="data", url="URL/data.tar", sha256="SUM", destination="third")

    def flag_handler(self, name, flags):
        return (["-DINJECTED=100"] if name == "cflags" else flags, None, None)

    def patch(self):
        filter_file(r"^(#define N) \d+$", r"\1 20", "n.h")

    def install(self, spec, prefix):
        make("libodd.a")
        mkdirp(prefix.lib.deep, prefix.include)
        install("*.a", prefix.lib.deep)
        install("*.h", prefix.include)
        install_tree("third/data", prefix.share)

    @property
    def libs(self):
        return find_libraries("libodd", self.prefix, shared=False, recursive=True)
"#;

const PROGRAM: &str = r#"
    depends_on("cmake@3:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("base")

    def cmake_args(self):
        base = self.spec["base"]
        return [self.define("LIBS", base.libs), self.define("FLAGS", base.headers.include_flags)]

    @run_after("install")
    def alias(self):
        with working_dir(self.prefix.bin):
            rename("app", "renamed")
"#;

#[test]
fn steps_resources_and_the_files_of_dependencies_work_as_in_spack() {
    let yard = Yard::new();
    yard.write("data/three.h", "#define THREE 3\n").ok("tar -cf served/data.tar data");
    let files = [
        ("Makefile", "CFLAGS = -O1\nlibodd.a: odd.o\n\tar rc $@ $<\n"),
        (
            "odd.c",
            "#include \"n.h\"\n#include \"third/data/three.h\"\nint odd(void) { return INJECTED + N + THREE; }\n",
        ),
        ("n.h", "#define N 1\nint odd(void);\n"),
        (".hidden.h", ""),
    ];
    let body =
        LIBRARY.replace("URL", &yard.server.url).replace("SUM", &yard.sum("served/data.tar"));
    spack_package(&yard, "base", "Package", &files, &body);
    let cmake = "cmake_minimum_required(VERSION 3.1)\nproject(a C)\nadd_compile_options(${FLAGS})\n\
                 add_executable(app a.c)\ntarget_link_libraries(app ${LIBS})\ninstall(TARGETS app DESTINATION bin)\n";
    let main = "#include <n.h>\n#include <stdio.h>\nint main(void) { printf(\"%d\\n\", odd()); }\n";
    spack_package(
        &yard,
        "app",
        "CMakePackage",
        &[("CMakeLists.txt", cmake), ("a.c", main)],
        PROGRAM,
    );

    assert_eq!(yard.ok("\"$(hone pkg install --prefixes app)\"/bin/renamed"), "123\n");
    assert_eq!(
        yard.ok("cd site/prefixes/base-*; ls -A include share | xargs"),
        "include: n.h share: three.h\n"
    );
    // The hash is the same, now that the libraries are there to be found.
    assert!(yard.said("hone pkg install app").starts_with("hone: no work to do."));
    assert_eq!(yard.prefixes(), "app-1 base-1");
}

#[test]
fn a_step_that_fails_is_named_and_leaves_no_prefix() {
    let yard = Yard::new();
    for (step, reason) in [
        ("install('*.none', prefix)", "finds nothing to copy"),
        ("filter_file('a', 'b', 'absent')", "in absent` failed"),
        ("Executable('false')()", "the step `false` failed with status 1"),
    ] {
        let body = format!(
            "\n    def install(self, spec, prefix):\n        install('f', prefix)\n        {step}"
        );
        spack_package(&yard, "a", "Package", &[("f", "")], &body);
        yard.fails("hone pkg install a", &[reason, "the log is "]);
        assert_eq!(yard.prefixes(), "");
    }
}

#[test]
fn an_edit_keeps_the_other_bytes_and_the_mode_of_its_file() {
    let yard = Yard::new();
    yard.ok(r"mkdir -p trees/a-1; printf 'caf\351 x\r\nx' >trees/a-1/f; chmod +x trees/a-1/f");
    let body = "\n    def install(self, spec, prefix):\n        filter_file('x', r'$0\\n', 'f')\n        install('f', prefix)";
    spack_package(&yard, "a", "Package", &[], body);
    yard.ok(r#"cd "$(hone pkg install --prefixes a)"; test -x f && printf 'caf\351 $0\\n\r\n$0\\n' | cmp - f"#);
}

#[test]
fn a_generator_that_leaks_does_not_stop_a_sanitised_build() {
    let yard = Yard::new();
    let source = "#include <stdlib.h>\nvoid *volatile p;\nint main(void) { for (int i = 0; i < 9; i++) p = malloc(9); }\n";
    let makefile =
        "all: leak\n\t./leak\ncheck:\n\t./leak\ninstall:\n\tinstall -Dt $(PREFIX) leak\n";
    yard.package("a", "makefile", &[("Makefile", makefile), ("leak.c", source)], "");
    yard.ok("hone pkg install a --sanitize address");
    yard.fails(
        "hone pkg install a --sanitize address --test",
        &["testing failed", "LeakSanitizer"],
    );
}

const LOOKING: &str = r##"
    def install(self, spec, prefix):
        env["WORD"] = "été"
        env["WORD"] += " 2"
        sh = which("absent", "sh")
        sh("-c", "mkdir -p out/in; touch out/b.h out/a.h out/.c.h out/in/d.h")
        with open(prefix.notes, "w") as notes:
            notes.write(sh("-c", "echo $WORD; echo no >&2; false", output=str, fail_on_error=False))
            with working_dir("out"):
                notes.write(" ".join(glob.glob("*.h")) + "\n")
                notes.write(" ".join(os.path.relpath(it, os.getcwd()) for it in find(".", "*.h")) + "\n")
            if os.path.isdir("out/in") and not os.path.exists("absent"):
                notes.write("+".join(top for top, _, _ in os.walk("out")) + "\n")
            with open("f") as given:
                notes.writelines(line.upper() for line in given)
"##;

#[test]
fn a_step_sees_what_the_steps_before_it_have_made() {
    let yard = Yard::new();
    spack_package(&yard, "a", "Package", &[("f", "x\ny\n")], LOOKING);
    assert!(yard.ok("hone pkg solve --plan a").contains("read $WORD, and go on from there"));
    let notes = || yard.ok("cat \"$(hone pkg install --prefixes a)\"/notes");
    assert_eq!(notes(), "été 2\na.h b.h\n.c.h a.h b.h in/d.h\nout+out/in\nX\nY\n");
    assert!(yard.said("hone pkg install a").starts_with("hone: no work to do."));
    // The plan does not show this step, and the prefix's hash must still cover it.
    yard.ok("sed -i s/upper/lower/ recipes/a/recipe.hone");
    assert!(notes().ends_with("x\ny\n"));
}

#[test]
fn a_warning_stops_a_trial_of_the_compiler_and_not_the_build() {
    let yard = Yard::new();
    let files = [
        ("configure", "#!/bin/sh\n! cc -Wall -Werror -c a.c\n"),
        (
            "Makefile",
            "all:\n\tcc -Wall -Werror -c a.c\n\tc++ -std=c++17 -c b.cc\ninstall:\n\tinstall -Dt $(P) a.o b.o\n",
        ),
        ("a.c", "int a(void) { int unused; return 0; }\n"),
        ("b.cc", "int b() { register int b = 1; return b; }\n"),
    ];
    let body = "\n    def install(self, spec, prefix):\n        make('install', 'P=' + prefix)";
    spack_package(&yard, "a", "AutotoolsPackage", &files, body);
    assert_eq!(yard.ok("ls \"$(hone pkg install --prefixes a)\""), "a.o\nb.o\n");

    let trial =
        "all:\n\t! cc -Wall -Werror -c a.c\ninstall:\n\tinstall -Dt $(DESTDIR)$(PREFIX) a.c\n";
    yard.package("b", "makefile", &[("Makefile", trial), files[2]], "");
    assert!(!yard.said("hone pkg install b").contains("Werror"));
}
