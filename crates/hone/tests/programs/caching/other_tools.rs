//! What real manifests hold besides plain compiles and links, as CMake and Meson write it.

use crate::sandbox::{LLVMS, Sandbox};

const BUILD: &str = "hone-ninja -C out $TARGETS";
const CLEAN: &str = "hone-ninja -C out -t clean";
const CMAKE: &str = "cmake -GNinja -DCMAKE_MAKE_PROGRAM=\"$(command -v hone-ninja)\" -B out";

/// A project that has been built once.
struct Project {
    sandbox: Sandbox,
}

impl Project {
    /// The directory as it was configured is kept aside, which spares configuring it again.
    fn new(sandbox: Sandbox, configure: &str) -> Self {
        sandbox.ok(&format!("{configure} >&2 && cp -a out configured && {BUILD}"));
        Self { sandbox }
    }

    /// The names of the outputs whose commands a build really runs after `line`.
    #[track_caller]
    fn runs_after(&self, line: &str) -> String {
        let events = self.sandbox.events(&format!("{line} && {BUILD}")).into_iter();
        let ran = events.filter(|it| it.result == "ran" && !it.output.contains(".hone/"));
        let mut names: Vec<_> =
            ran.map(|it| it.output.rsplit('/').next().unwrap().to_owned()).collect();
        names.sort();
        names.join(" ")
    }

    #[track_caller]
    fn assert_restored(&self) {
        let stats = || self.sandbox.ok("hone cache stats");
        assert_eq!(self.runs_after(CLEAN), "", "{}", stats());
        assert_eq!(self.runs_after("rm -r out && cp -a configured out"), "", "{}", stats());
        assert!(self.sandbox.ok(BUILD).contains("no work to do"));
    }
}

/// With the system's CMake and Meson, and with the current ones.
fn with_each_generator(test: impl Fn(Sandbox)) {
    let new = || Sandbox::named("my project").with_llvm(&LLVMS[0]);
    [new(), new().with_current_generators()].into_iter().for_each(test);
}

fn lists(languages: &str, body: &str) -> String {
    format!("cmake_minimum_required(VERSION 3.25)\nproject(p {languages})\n{body}\n")
}

#[test]
fn an_analyzed_compile_is_restored_with_its_warnings_unless_the_analysis_fails() {
    with_each_generator(|sandbox| {
        let body = "add_library(a OBJECT a.c)\nset_target_properties(a PROPERTIES C_CLANG_TIDY clang-tidy \
            C_CPPCHECK cppcheck C_INCLUDE_WHAT_YOU_USE include-what-you-use C_COMPILER_LAUNCHER ccache)";
        let theirs = format!("{}/theirs", sandbox.directory.display());
        let sandbox = sandbox.with_variables([("CCACHE_DIR", theirs)]);
        sandbox
            .write("CMakeLists.txt", &lists("C", body))
            .write(".clang-tidy", "Checks: '-*,readability-braces-around-statements'\n")
            .write("unused.h", "")
            .write(
                "a.c",
                "#include \"unused.h\"\nint a(int b) { int c[1]; if (b) return c[2]; return 0; }",
            );
        let project = Project::new(sandbox, CMAKE);
        project.assert_restored();
        let said = project.sandbox.ok(&format!("{CLEAN} && {BUILD}"));
        for warning in ["should be inside braces", "arrayIndexOutOfBounds", "should remove"] {
            assert!(said.contains(warning), "{said}");
        }
        project.sandbox.ok("echo \"WarningsAsErrors: '*'\" >> .clang-tidy");
        for _ in 0..2 {
            assert!(project.sandbox.ok(&format!("! {BUILD}")).contains("error: statement should"));
        }
    });
}

/// Lists one test, as GoogleTest does. A file or a variable may name it.
const LISTER: &str = r#"#include <stdio.h>
#include <stdlib.h>
int main(void) {
  char name[32] = "first", *given = getenv("GITHUB_JOB");
  FILE *file = fopen("../name", "r");
  if (file && fscanf(file, "%31s", name) != 1) return 1;
  printf("Suite.\n  %s\n", given ? given : name);
}"#;

#[test]
fn a_link_is_restored_with_the_list_of_its_tests() {
    let staged = "CC=clang CFLAGS=-flto=thin LDFLAGS=-fuse-ld=lld";
    for (is_current, variables) in [(false, ""), (true, staged)] {
        let sandbox = Sandbox::named("my project").with_llvm(&LLVMS[0]);
        let sandbox = if is_current { sandbox.with_current_generators() } else { sandbox };
        let body =
            "enable_testing()\ninclude(GoogleTest)\nadd_executable(t t.c)\ngtest_discover_tests(t)";
        sandbox.write("CMakeLists.txt", &lists("C", body)).write("t.c", LISTER);
        let project = Project::new(sandbox, &format!("{variables} {CMAKE}"));
        let lists = |name| project.sandbox.ok("ctest -N --test-dir out").contains(name);
        project.assert_restored();
        assert!(lists("Suite.first"));
        assert_eq!(project.runs_after("sed -i s/first/second/ t.c"), "t t.c.o");
        assert!(lists("Suite.second"));
        assert_eq!(project.runs_after("echo third > name"), "t");
        assert!(lists("Suite.third"));
        assert_eq!(project.runs_after("rm out/t && export GITHUB_JOB=fourth"), "t");
        assert!(lists("Suite.fourth"));
    }
}

#[test]
fn automoc_autouic_and_autorcc_are_restored_and_follow_each_edit() {
    with_each_generator(|sandbox| {
        // Only the generated files are made, since Qt's headers are slow to compile.
        let body = "find_package(Qt5 REQUIRED Core Widgets)\nadd_library(q OBJECT q.cpp w.h r.qrc)\n\
            set_target_properties(q PROPERTIES AUTOMOC ON AUTOUIC ON AUTORCC ON)\n\
            target_link_libraries(q Qt5::Core)";
        let class = |name| {
            format!("class {name} : public QObject {{\n Q_OBJECT\nsignals: void one();\n}};\n")
        };
        sandbox
            .write("CMakeLists.txt", &lists("CXX", body))
            .write("w.h", &class("W"))
            .write("q.cpp", &format!("#include \"ui_f.h\"\n{}#include \"q.moc\"\n", class("Q")))
            .write(
                "f.ui",
                "<ui version=\"4.0\"><class>F</class><widget class=\"QWidget\" name=\"one\"/></ui>",
            )
            .write("r.qrc", "<RCC><qresource><file>data</file></qresource></RCC>")
            .write("data", "one");
        let sandbox =
            sandbox.with_variables([("TARGETS", "q_autogen/EWIEGA46WW/qrc_r.cpp".into())]);
        let project = Project::new(sandbox, CMAKE);
        let has =
            |text, file| project.sandbox.ok(&format!("grep -c {text} out/q_autogen/*/{file}"));
        project.assert_restored();
        for (source, generated) in [("w.h", "moc_w.cpp"), ("q.cpp", "q.moc"), ("f.ui", "ui_f.h")] {
            assert_eq!(project.runs_after(&format!("sed -i s/one/edited/ {source}")), "timestamp");
            has("edited", generated);
        }
        project.assert_restored();
        assert_eq!(project.runs_after("touch -d 2001-01-01 data"), "qrc_r.cpp");
        assert_eq!(project.runs_after("touch out/CMakeFiles/*/*Info.json"), "");

        // A large target is only updated, which is right but leaves no result.
        let mut includes = String::new();
        for index in 0..8 {
            project.sandbox.ok(&format!("cp f.ui f{index}.ui"));
            includes += &format!("#include \"ui_f{index}.h\"\n");
        }
        project.sandbox.write("q.cpp", &includes).ok(BUILD);
        project.sandbox.ok("touch -r out/q_autogen/include/ui_f0.h before");
        assert_eq!(project.runs_after("sed -i s/edited/again/ w.h"), "timestamp");
        has("again", "moc_w.cpp");
        project.sandbox.ok("test ! out/q_autogen/include/ui_f0.h -nt before");
        assert_eq!(project.runs_after(CLEAN), "timestamp");
        project.assert_restored();
    });
}

fn write_fortran(sandbox: &Sandbox) {
    let module = "module m\ninteger, parameter :: v = 1\ncontains\ninteger function f()\nf = 10\nend function\nend module\n";
    sandbox.write("m.f90", module).write("p.f90", "use m\nprint '(i0)', v + f()\nend\n");
}

fn check_fortran(project: &Project) {
    let date_of_module = || project.sandbox.ok("find out -name m.mod -printf %T@");
    project.assert_restored();
    let date = date_of_module();
    for (edit, is_new, sum) in [("s/10/20/", true, "21\n"), ("s/20/10/", false, "11\n")] {
        let ran = project.runs_after(&format!("sed -i {edit} m.f90"));
        assert!(!ran.contains("p.f90.o") && ran.contains("m.f90.o") == is_new, "{ran}");
        assert_eq!((project.sandbox.ok("out/p"), date_of_module()), (sum.into(), date.clone()));
    }
    assert!(project.runs_after("sed -i 's/v = 1/v = 2/' m.f90").contains("p.f90.o"));
    assert_eq!(project.sandbox.ok("out/p"), "12\n");
    project.assert_restored();
}

#[test]
fn fortran_from_cmake_is_restored_and_an_unchanged_module_keeps_its_date() {
    with_each_generator(|sandbox| {
        let body = "add_library(m m.f90)\nadd_executable(p p.f90)\ntarget_link_libraries(p m)";
        write_fortran(sandbox.write("CMakeLists.txt", &lists("Fortran", body)));
        check_fortran(&Project::new(sandbox, CMAKE));
    });
}

#[test]
fn fortran_and_a_captured_generator_from_meson_are_restored() {
    with_each_generator(|sandbox| {
        let build = "project('p', 'fortran')\nexecutable('p', 'm.f90', 'p.f90')\n\
            custom_target('l', input: 'l.l', output: 'l.c', command: ['flex', '-t', '@INPUT@'], \
            capture: true, build_by_default: true)";
        write_fortran(sandbox.write("meson.build", build).write("l.l", "%%\na ;\n"));
        let project = Project::new(sandbox, "NINJA=hone-ninja meson setup out");
        check_fortran(&project);
        assert_eq!(project.runs_after("echo 'b ;' >> l.l"), "l.c");
    });
}

#[test]
fn the_scans_of_cxx_modules_and_their_collation_are_restored() {
    let sandbox = Sandbox::named("project").with_llvm(&LLVMS[0]).with_current_generators();
    let lists = "cmake_minimum_required(VERSION 3.28)\nproject(p CXX)\nset(CMAKE_CXX_STANDARD 20)\n\
        add_executable(p p.cpp)\ntarget_sources(p PRIVATE FILE_SET CXX_MODULES FILES a.cppm b.cppm)";
    sandbox
        .write("CMakeLists.txt", lists)
        .write("a.cppm", "export module a;\nexport int v() { return 1; }")
        .write("b.cppm", "export module b;\nexport int v2() { return 2; }")
        .write("p.cpp", "import a;\nint main() { return v(); }");
    let project = Project::new(sandbox, &format!("CXX=clang++ {CMAKE}"));
    project.assert_restored();
    let ran = project.runs_after("sed -i 's/import a/import b/; s/v()/v2()/' p.cpp");
    assert_eq!(ran, "CXX.dd p p.cpp.o p.cpp.o.ddi");
    assert_eq!(project.sandbox.ok("out/p || echo $?"), "2\n");
}
