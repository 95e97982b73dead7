//! What imported methods can ask of Python, of their spec and of other packages, and how they fail.

use crate::{Trial, environment};
use hone_pkg::Version;

/// A recipe whose `cmake_args` has this body, from line 5.
fn with_arguments(body: &str) -> String {
    format!(
        "class App(CMakePackage):\n    version('1.2.3')\n    variant('a', default=False, when='@2')\n    def cmake_args(self):\n        {body}"
    )
}

#[test]
fn the_address_of_a_version_can_follow_its_spec() {
    let app = r#"
class App(AutotoolsPackage):
    version("1.2.3", sha256="0" * 64)
    version("2.10.1", sha256="1" * 64)
    version("3.0", sha256="2" * 64)
    variant("full", default=True)
    url = "https://h/app-1.2.3.zip"

    def url_for_version(self, version):
        if version == Version("3.0"):
            return super().url_for_version(f"1-{version}") + "?a"
        folder = "old" if self.spec.satisfies("@:1 +full") else "new"
        return f"https://h/{folder}/{self.version[0]}{version[1]:02}.tgz"
"#;
    let trial = Trial::of(app, &[]);
    let recipe = trial.repository().recipe("app").unwrap().unwrap();
    let url = |version| recipe.source(&Version::parse(version).unwrap()).unwrap().to_string();
    assert_eq!(trial.omissions, []);
    assert_eq!([url("1.2.3"), url("2.10.1")], ["https://h/old/102.tgz", "https://h/new/210.tgz"]);
    assert_eq!(url("3.0"), "https://h/app-1-3.0.zip?a");
}

#[test]
fn a_method_that_cannot_go_on_names_its_line_of_python_and_what_is_missing() {
    for (body, line, reason) in [
        ("return [self.spec.variants['a'].value]", 5, "this build has no variant 'a'"),
        ("x = [\n1]\n        return [self.spec['z'].prefix]", 7, "has no dependency 'z'"),
        ("return [self.version.cc]", 5, "hone has no `cc` for `self.version.cc`"),
        ("return [{'k': 'v'}[self.name]]", 5, "has no entry for 'app'"),
        ("return [[][0]]", 5, "`[][0]` has too few items"),
        ("return [self.define_from_variant('B')]", 5, "app has no variant 'b'"),
        (
            "if False or self.run_tests:\n            x = 1\n        return [x]",
            7,
            "`x` has not been set",
        ),
        ("return [self.name + 1]", 5, "hone cannot evaluate `self.name + 1`"),
        ("raise InstallError('Not here')", 5, "Not here"),
        ("pass", 4, "`cmake_args` must give a list of strings"),
    ] {
        let trial = Trial::of(&with_arguments(body), &[]);
        let said = trial.plan("app").unwrap_err();
        assert_eq!(trial.omissions, [], "{body}");
        assert!(
            said.starts_with(&format!("the recipe of app stops at package.py:{line}: ")),
            "{said}"
        );
        assert!(said.contains(reason) && said.contains("app/recipe.hone:"), "{said}");
    }
}

#[test]
fn expressions_give_what_python_gives() {
    for (expression, expected) in [
        ("'v%02d-%-3s|%i%%' % (7, 'a', 3)", "v07-a  |3%"),
        ("'%(b)s%(a)3d' % {'a': 1, 'b': 'x'}", "x  1"),
        ("'{1:03d}{{{0:s}}}{k:>2}'.format('a', 5, k='z')", "005{a} z"),
        ("self.prefix.lib.join('py{}').format(3)", "/app/lib/py3"),
        ("self.prefix.lib.replace('lib', 'x').upper()", "/APP/X"),
        ("'a/app'.replace(self.prefix, '')", "a"),
        ("os.pathsep.join([self.prefix.bin, 'b'])", "/app/bin:b"),
        ("','.join(sorted({it[0] for it in ['b1', 'a', 'b2']}))", "a,b"),
        (
            "'|'.join(os.path.splitext('a.b/.c.tar.gz') + os.path.splitext('a.b/.c'))",
            "a.b/.c.tar|.gz|a.b/.c|",
        ),
        ("os.path.normpath('/../a/./b//../c/') + os.path.relpath('/a/b/c', '/a/d')", "/a/c../b/c"),
        ("str([is_system_path(it) for it in ['/usr/lib/', self.prefix]])", "[True, False]"),
        ("getattr(self.compiler, 'cxx%s_flag' % 17)", "-std=c++17"),
        ("'.'.join([str(it * 2) for it in self.version])", "2.4.6"),
        (
            "'%s %s' % (self.spec.variants['ipo'], 'Release' in self.spec.variants['build_type'])",
            "~ipo True",
        ),
        ("str('avx2' in self.spec.target)", "False"),
    ] {
        let plan = Trial::of(&with_arguments(&format!("return [{expression}]")), &[]).plan("app");
        assert_eq!(plan.unwrap().arguments, [expected], "{expression}");
    }
}

#[test]
fn the_else_of_a_loop_runs_unless_the_loop_was_left() {
    let body = "found = []
        for words in [[], ['a'], ['a', 'b', 'c']]:
            for it in words:
                if it == 'b':
                    break
            else:
                found.append(str(len(words)))
        return found";
    assert_eq!(Trial::of(&with_arguments(body), &[]).plan("app").unwrap().arguments, ["0", "1"]);
}

#[test]
fn a_branch_for_another_host_needs_no_mark() {
    let body = "if sys.platform == 'win32' and self.run_tests:\n            nmake()
        elif sys.platform != 'darwin':\n            return ['here']\n        else:\n            xcrun()";
    let trial = Trial::of(&with_arguments(body), &[]);
    assert_eq!(trial.omissions, []);
    assert_eq!(trial.plan("app").unwrap().arguments, ["here"]);
}

#[test]
fn a_method_can_spell_the_switch_for_one_value() {
    let app = r#"
class App(AutotoolsPackage):
    version("1")
    variant("tls", default="one", values=("one", "two"), multi=True)

    def with_or_without_one(self, activated):
        return "--ssl=" + self.prefix if activated else "--no-ssl"

    def configure_args(self):
        return self.with_or_without("tls")
"#;
    let trial = Trial::of(app, &[]);
    assert_eq!(trial.omissions, []);
    assert_eq!(trial.plan("app").unwrap().arguments, ["--ssl=/app", "--without-two"]);
    assert_eq!(trial.plan("app tls:=two").unwrap().arguments, ["--no-ssl", "--with-two"]);
}

const HOST: &str = r#"
class Host(CMakePackage):
    version("5.4.1")
    provides("blas")

    def __init__(self, spec):
        super().__init__(spec)
        self.folder = "mods"

    @property
    def site(self):
        return join_path(self.folder, self.version.up_to(2))

    @property
    def blas_libs(self):
        return find_libraries("libblas", self.prefix.lib)

    @property
    def libs(self):
        return find_libraries(["libhost"] + self.spec.last_query.extra_parameters, self.prefix.lib)

    def setup_dependent_package(self, module, dependent_spec):
        """Words."""
        self.spec.bundle = self.prefix.share.pem

    def dependent_cmake_args(self, dependent_spec):
        return ["-DHOST=" + self.command.path]

    def setup_dependent_build_environment(self, env, dependent_spec):
        for name in ["spack_cc", "spack_fc"]:
            if hasattr(dependent_spec.package.module, name):
                env.set(name, getattr(dependent_spec.package.module, name))
        for it in dependent_spec.traverse(deptype=("build", "run")):
            if it.package.extends(self.spec) and os.path.isdir(it.prefix.mods):
                env.append_path("MODS", join_path(it.prefix, self.site))
        if dependent_spec.satisfies("+odd"):
            env.set("ODD", socket.gethostname())
"#;

#[test]
fn a_package_gives_its_members_and_its_environment_to_those_that_use_it() {
    let app = r#"
class App(CMakePackage):
    version("1")
    variant("odd", default=False)
    depends_on("c", type="build")
    depends_on("blas")
    extends("host")
    depends_on("module", type="build")

    def cmake_args(self):
        spec = self.spec
        libraries = [spec[it].libs.link_flags for it in ["blas", "host", "host:liba,libb"]]
        return [spec["host"].package.site, self["host"].site, spec["host"].bundle] + libraries
"#;
    let module = "class Module(CMakePackage):\n    version('1')\n    extends('host')";
    let others = [("packages/host/package.py", HOST), ("packages/module/package.py", module)];
    let trial = Trial::of(app, &others);
    let plan = trial.plan("app").unwrap();
    assert_eq!(trial.omissions, []);
    assert_eq!(
        plan.arguments.join("|"),
        "-DHOST=/host/bin/host|mods/5.4|mods/5.4|/host/share/pem|-lblas|-lhost|-lhost -la -lb"
    );
    assert_eq!(environment(&plan), ["spack_cc=cc", "MODS=$MODS:/module/mods/5.4"]);
    let said = trial.plan("app +odd").unwrap_err();
    assert!(said.contains("host/package.py:37: a recipe has nothing for `socket"), "{said}");

    let without = format!("{app}\n    disable_cmake_hints_from = ['host']");
    assert_eq!(Trial::of(&without, &others).plan("app").unwrap().arguments[0], "mods/5.4");
}

#[test]
fn pythons_paths_are_known_without_asking_it() {
    let python = "class Python(Package):\n    version('3.12.1')\n    command = platlib = include = headers = property(lambda self: self.ask())";
    let app = "class App(CMakePackage):\n    version('1')\n    depends_on('python')\n    def cmake_args(self):
        return [python.path, python_platlib, self.spec['python'].headers.include_flags]";
    assert_eq!(
        Trial::of(app, &[("packages/python/package.py", python)]).plan("app").unwrap().arguments,
        [
            "/python/bin/python3.12",
            "/app/lib/python3.12/site-packages",
            "-I/python/include/python3.12"
        ]
    );
}

#[test]
fn a_recipe_can_have_phases_of_its_own() {
    let app = r#"
class App(Package):
    version("1")
    phases = ["prepare", "install"]

    def install(self, spec, prefix):
        touch("c")

    def prepare(self, spec, prefix):
        touch("a")

    @run_after("prepare")
    def more(self):
        touch("b")
"#;
    let trial = Trial::of(app, &[]);
    let steps = Vec::from_iter(trial.plan("app").unwrap().steps.iter().map(ToString::to_string));
    assert_eq!(trial.omissions, []);
    assert_eq!(steps, ["touch -- a", "touch -- b", "touch -- c"]);
}
