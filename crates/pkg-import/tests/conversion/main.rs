//! What Python becomes, and what is marked.

#![cfg(test)]

mod methods;

use hone_pkg::{Affects, Build, Machine, Plan, Repository, Request, Spec};
use hone_pkg_import::import;
use tempfile::TempDir;

struct Trial {
    directory: TempDir,
    /// Of the package `app`: each line, effect and reason.
    omissions: Vec<(usize, Affects, String)>,
}

impl Trial {
    fn of(app: &str, others: &[(&str, &str)]) -> Self {
        let directory = TempDir::new().unwrap();
        for (name, text) in [("packages/app/package.py", app)].iter().chain(others) {
            let file = directory.path().join("from").join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        let mut all = import(&directory.path().join("from"), &directory.path().join("to")).unwrap();
        let omissions =
            all.remove(0).unconverted.into_iter().map(|it| (it.line, it.affects, it.reason));
        Self { directory, omissions: omissions.collect() }
    }

    /// The lines of the recipe that start with `start`, without their comments.
    fn lines(&self, start: &str) -> Vec<String> {
        let text =
            std::fs::read_to_string(self.directory.path().join("to/app/recipe.hone")).unwrap();
        let lines = text.lines().filter(|it| it.starts_with(start));
        lines.map(|it| it.split("  # ").next().unwrap().replace('"', "'")).collect()
    }

    fn repository(&self) -> Repository {
        Repository::open(&[self.directory.path().join("to")], &[]).unwrap()
    }

    fn plan(&self, spec: &str) -> Result<Plan, String> {
        let (platform, target, compiler) = ("linux".into(), "x86_64".into(), "gcc".into());
        let machine = Machine { platform, target, os: None, compiler, compiler_version: None };
        let request = Request::new(Spec::parse_many(spec).unwrap(), machine);
        let solution = &hone_pkg::solve(&self.repository(), &request).unwrap();
        let prefixes = &solution.packages.keys().map(|it| (it.clone(), format!("/{it}"))).collect();
        let build = Build { source: "/s", ..Build::dry_run(solution, "app", prefixes) };
        self.repository().plan(&build).map_err(|error| format!("{error:#}"))
    }
}

#[test]
fn loops_blocks_and_helpers_become_plain_directives() {
    let app = r#"
PAIRS = {"1.0": ("x", 1), "2.0": ("y", 2)}
def both(name, **rest):
    depends_on(name + "+a", when="+a", **rest)

class App(CMakePackage):
    for v, (dep, n) in PAIRS.items():
        if n > 1:
            continue
        depends_on(f"{dep}@{v}.{n:02d}", when="@%s" % v)
    with when("^z"), default_args(type="run", when="~b"):
        depends_on("{}-{n}".format("p", n=2))
        both("q", type=("build", "test"))
    [conflicts(c) for c in ("%" + c for c in "gcc intel".split()[:1])]
    depends_on("never", when=False)
    extends("python")
"#;
    let trial = Trial::of(app, &[]);
    assert_eq!(trial.omissions, []);
    assert_eq!(
        [trial.lines("depends_on"), trial.lines("conflicts")].concat(),
        [
            "depends_on('x@1.0.01', when = '@1.0')",
            "depends_on('p-2', type = 'run', when = ['^z', '~b'])",
            "depends_on('q+a', type = ('build', 'test'), when = ['^z', '+a'])",
            "depends_on('python', type = ('build', 'run'), extends = True)",
            "conflicts('%gcc')",
        ]
    );
}

#[test]
fn base_classes_bring_their_directives_patches_and_methods() {
    let app = r#"
from spack_repo.builtin.build_systems.mirror import Mirrored
from spack_repo.builtin.packages.base_lib.package import BaseLib

class App(BaseLib, Mirrored):
    path = "app-1.tgz"
    version("1", sha256="1" * 64)

    def cmake_args(self):
        return super().cmake_args() + [self.flag("B")]
"#;
    let base = r#"
class BaseLib(CMakePackage):
    version("1", sha256="0" * 64)
    patch("sub/fix.patch", level=0)
    level = 3

    def flag(self, name):
        return f"-D{name}={self.level}"

    def cmake_args(self):
        return [self.flag("A")]
"#;
    let mirror = "class Mirrored(PackageBase):\n    variant('m', default=True)\n    @property\n    def url(self):\n        return 'https://m/' + self.path";
    let trial = Trial::of(
        app,
        &[
            ("packages/base_lib/package.py", base),
            ("packages/base_lib/sub/fix.patch", "diff"),
            ("build_systems/mirror.py", mirror),
        ],
    );
    assert_eq!(trial.omissions, []);
    assert_eq!(
        trial.plan("app ~m build_type=Debug").unwrap().arguments,
        ["-DCMAKE_BUILD_TYPE:STRING=Debug", "-DA=3", "-DB=3"]
    );
    assert_eq!(trial.lines("version"), [format!("version('1', sha256 = '{}')", "1".repeat(64))]);
    let recipe = trial.repository().recipe("app").unwrap().unwrap();
    assert_eq!(recipe.urls, ["https://m/app-1.tgz"]);
    assert_eq!(
        (recipe.read(&recipe.patches[0].what.source).unwrap(), recipe.patches[0].what.level),
        (b"diff".to_vec(), 0)
    );
}

#[test]
fn methods_mean_in_starlark_what_they_meant_in_python() {
    let app = r#"
import os.path
class App(AutotoolsPackage):
    version("1.2.3")
    variant("k", values=any_combination_of("a", "b"))

    def configure_args(self) -> list:
        spec, lib = self.spec, self.prefix.lib
        args = [*self.with_or_without("k"), f"{{{spec.version[0]}}} 100%", os.path.join(lib, "x")]
        tty.warn("only words")
        if 1 < spec.version[1] <= 2 and spec.variants["k"].value is not None and not (False or False):
            args += [":".join(p for p in (self.prefix.bin, "\t'\"\\"))]
        args.append(str((1 + 2) * -(3 - 5) % 4) + ("y" if "b" in {"a", "b"} else "n").upper())
        if spec.target.family != "x86_64":
            raise InstallError("no")
        return args
"#;
    let trial = Trial::of(app, &[]);
    assert_eq!(trial.omissions, []);
    assert_eq!(
        trial.plan("app k=b").unwrap().arguments,
        ["--without-a", "--with-b", "{1} 100%", "/app/lib/x", "/app/bin:\t'\"\\", "2Y"]
    );
}

#[test]
fn builders_and_when_choose_among_methods() {
    let app = r#"
from spack_repo.builtin.build_systems import autotools, cmake
class App(cmake.CMakePackage, autotools.AutotoolsPackage):
    version("2")
    version("1")
    build_system(conditional("cmake", when="@2"), "autotools", default="cmake")
    mark = "m"

class CMakeBuilder(cmake.CMakeBuilder):
    install_targets = ["install/strip"]
    def cmake_args(self):
        return [self.define("M", self.pkg.mark)]

class AutotoolsBuilder(autotools.AutotoolsBuilder):
    def configure_args(self):
        return ["new"]

    @when("@1")
    def configure_args(self):
        return ["old"]

    @run_after("install", when="@2")
    def fix(self):
        os.chdir("x")
"#;
    let trial = Trial::of(app, &[]);
    let given =
        |spec| trial.plan(spec).map(|it| [it.arguments, it.install_targets].concat().join(" "));
    assert_eq!(given("app").unwrap(), "-DM:STRING=m install/strip");
    assert_eq!(given("app@1").unwrap(), "old install");
    assert!(
        given("app@2 build_system=autotools")
            .unwrap_err()
            .contains("package.py:24: in `fix`, a recipe has nothing for `os.chdir`")
    );
}

#[test]
fn what_is_not_converted_is_reported_at_its_line_and_never_built() {
    use Affects::{Build, Solve};
    for (body, line, affects, reason) in [
        ("if os.environ.get('X'):\n        depends_on('x')", 3, Solve, "os.environ"),
        (
            "names = open('f')\n    for n in names:\n        variant(n, default=True)",
            3,
            Solve,
            "open",
        ),
        (
            "names = []\n    names.append(input())\n    [conflicts(n) for n in names]",
            4,
            Solve,
            "input",
        ),
        ("mystery('x')", 3, Solve, "mystery"),
        ("depends_on('x@@1')", 3, Solve, "expected a version"),
        ("while True:\n        conflicts('+a', when=False)", 4, Solve, "steps"),
        ("def f(n):\n        return [n] * 10 ** 9\n    requires(*f(1))", 4, Solve, "at most"),
        ("def (", 3, Solve, "not Python"),
        ("patch('missing.patch')", 3, Build, "cannot read the patch"),
        ("resource(name='r', url='u')", 3, Build, "resource"),
        ("version('1', url=os.getcwd())", 3, Build, "getcwd"),
        ("depends_on('c', patches=[patch('p.patch')])", 3, Build, "does not patch a dependency"),
        ("def patch(self):\n        filter_file('a', 'b', 'c', stop_at='d')", 4, Build, "`patch`"),
        (
            "def cmake_args(self):\n        return ['a'] if os.path.exists('a') else []",
            4,
            Build,
            "exists",
        ),
        ("def install(self, spec, prefix):\n        make('install')", 4, Build, "`make`"),
        ("def cmake_args(self):\n        return [which('a')]", 4, Build, "`which`"),
        ("def patch(self):\n        print('a', file=open('b', 'w'))", 4, Build, "`print`"),
        ("def patch(self):\n        open('b', 'wb')", 4, Build, "`open("),
        ("def patch(self):\n        make('a', cwd='b')", 4, Build, "`make"),
        ("def cmake_args(self):\n        return [getattr(self, 'a', '')]", 4, Build, "`getattr`"),
        ("def cmake_args(self):\n        return [f'{1:.2f}']", 4, Build, ".2f"),
        ("phases = ['cmake', 'absent']", 1, Build, "`phases`"),
        ("def cmake_args(self):\n        return [Executable('a')(output=str)]", 4, Build, "output"),
        (
            "def cmake_args(self):\n        return find_libraries('a', self.prefix)",
            4,
            Build,
            "find_libraries",
        ),
        ("def setup_build_environment(self, env):\n        touch('a')", 4, Build, "`touch`"),
        ("@run_after('other')\n    def more(self):\n        touch('a')", 4, Build, "extra step"),
        ("install_libtool_archives = True", 1, Build, "install_libtool_archives"),
        ("def cmake_args(self):\n        return [self.spec['x'].odd]", 4, Build, "odd"),
        (
            "def cmake_args(self):\n        try:\n            pass\n        finally:\n            pass",
            4,
            Build,
            "try",
        ),
        ("def setup_build_environment(self, env):\n        self.kept = 1", 4, Build, "self.kept"),
        (
            "def setup_build_environment(self, env):\n        self.build_targets.append('x')",
            4,
            Build,
            "append",
        ),
        ("def cmake_args(self):\n        return [os.environ['HOME']]", 4, Build, "os.environ"),
        (
            "@functools.wraps(f)\n    def cmake_args(self):\n        return []",
            3,
            Build,
            "decorator",
        ),
    ] {
        let trial =
            Trial::of(&format!("class App(CMakePackage):\n    version('1')\n    {body}\n"), &[]);
        let is_it = |it: &(usize, Affects, String)| {
            (it.0, it.1) == (line, affects) && it.2.contains(reason)
        };
        assert!(trial.omissions.iter().any(is_it), "{body}: {:?}", trial.omissions);
        if !trial.lines("version").is_empty() {
            assert!(
                trial.plan("app").unwrap_err().contains(&format!("package.py:{line}: ")),
                "{body}"
            );
        }
    }
}

#[test]
fn what_no_build_uses_does_not_stop_one() {
    let app = "class App(MesonPackage):\n    version('1')\n    here = os.getcwd()\n    def test_run(self):\n        run()";
    let trial = Trial::of(app, &[]);
    assert_eq!(trial.omissions, [(4, Affects::Nothing, "hone does not call `test_run`".into())]);
    assert_eq!(
        trial.plan("app default_library=static").unwrap().arguments,
        ["-Ddefault_library=static"]
    );
}

#[test]
fn a_conflict_with_flags_does_not_stop_a_build() {
    let app = "class App(CMakePackage):\n    version('1')\n    conflicts('cxxflags=-x %gcc')";
    let trial = Trial::of(app, &[]);
    assert_eq!((trial.omissions[0].0, trial.omissions[0].1), (3, Affects::Nothing));
    assert_eq!(trial.plan("app").unwrap().system, "cmake");
}

#[test]
fn a_patch_outside_the_packages_is_not_copied() {
    let trial =
        Trial::of("class App(CMakePackage):\n    patch('../../private')", &[("private", "text")]);
    assert!(trial.omissions[0].2.contains("outside the directory of packages"));
    assert_eq!(trial.directory.path().join("to/app").read_dir().unwrap().count(), 1);
}

#[test]
fn values_that_contain_themselves_end_in_an_error() {
    let app = "class App(CMakePackage):\n    a = []\n    a.append(a)\n    tags = a\n    d = {}\n    d[1] = d\n    same = a == a or d == d\n    def f(n):\n        return App\n    conflicts(str(a))";
    assert!(Trial::of(app, &[]).omissions.iter().any(|it| it.0 == 10 && it.1 == Affects::Solve));
}

#[test]
fn a_step_that_does_nothing_for_a_spec_does_not_stop_its_build() {
    let app = r#"
class App(CMakePackage):
    version("2")
    version("1")
    variant("a", default=False)
    variant("b", default=False)

    @run_after("install")
    def darwin_fix(self):
        """Only words."""
        if sys.platform == "darwin" or "+a" in self.spec:
            fix(self.prefix)

    def patch(self):
        if not self.spec.satisfies("@1"):
            return
        found = os.scandir("*")
        filter_file("a", "b", *found)

    @when("+b")
    def install(self, spec, prefix):
        shutil.copytree("a", prefix)
"#;
    let trial = Trial::of(app, &[]);
    trial.plan("app").unwrap();
    let lines = Vec::from_iter(trial.omissions.iter().map(|it| (it.0, it.1)));
    assert_eq!(lines, [(12, Affects::Branch), (17, Affects::Branch), (22, Affects::Build)]);
    for (spec, name) in
        [("app +a", "package.py:12: "), ("app@1", "`os.scandir`"), ("app +b", "`install`")]
    {
        assert!(trial.plan(spec).unwrap_err().contains(name), "{spec}");
    }
    let always =
        app.replace("fix(self.prefix)", "fix(self.prefix)\n        else:\n            other()");
    assert!(Trial::of(&always, &[]).plan("app").unwrap_err().contains("`other`"));
}

#[test]
fn phases_and_what_runs_around_them_become_steps_in_spacks_order() {
    let app = r#"
class Base(AutotoolsPackage):
    @run_after("install")
    def last(self):
        touch("last")

class App(Base):
    version("1")
    variant("a", default=True)
    build_directory = "out"
    force_autoreconf = True

    @run_after("install", when="+a")
    def link(self):
        symlink("a", self.prefix.bin.b)

    def patch(self):
        FileFilter("x", "y").filter("a.", "b", string=True, backup=False)

    def configure_args(self):
        copy("guess", "sub")
        return []

    @when("~a")
    def autoreconf(self, spec, prefix):
        which("sh", required=True)("autogen.sh")

    def install(self, spec, prefix):
        super().install(spec, prefix)
        with working_dir(self.build_directory):
            with working_dir("doc", create=True):
                make("html", parallel=False)
            install_tree("doc", prefix.share)
"#;
    let trial = Trial::of(app, &[]);
    let steps =
        |spec| Vec::from_iter(trial.plan(spec).unwrap().steps.iter().map(ToString::to_string));
    assert_eq!(
        (&trial.omissions[..], &*trial.plan("app").unwrap().make_directory),
        (&[][..], "out")
    );
    assert_eq!(
        steps("app"),
        [
            r#"replace "a\\." by "b" in x"#,
            r#"replace "a\\." by "b" in y"#,
            "rm -rf -- ./configure",
            "(autoreconf)",
            "copy guess to sub",
            "(configure)",
            "(build)",
            "(test)",
            "(install)",
            "mkdir -p -- doc  (in out)",
            "make html  (in out/doc)",
            "copy doc to /app/share  (in out)",
            "ln -sfT -- a /app/bin/b",
            "touch -- last",
        ]
    );
    assert_eq!((&*steps("app ~a")[2], steps("app ~a").len()), ("sh autogen.sh", 12));
}

#[test]
fn a_builder_that_a_base_class_names_is_not_passed_over() {
    let cached = "class CachedBuilder(CMakeBuilder):\n    phases = ('first', 'cmake')\n\
                  class Cached(CMakePackage):\n    CMakeBuilder = CachedBuilder";
    let app = "from spack_repo.builtin.build_systems.cached import Cached\nclass App(Cached):\n    version('1')";
    let said = Trial::of(app, &[("build_systems/cached.py", cached)]).plan("app").unwrap_err();
    assert!(said.contains("cached.py:1: hone has nothing for these `phases`"), "{said}");
}

#[test]
fn libraries_that_were_not_converted_stop_only_the_builds_that_ask_for_them() {
    let app = "class App(CMakePackage):\n    version('1')\n    variant('a', default=False)\n    depends_on('lib')
    def cmake_args(self):\n        return [self.spec['lib'].libs.ld_flags] if '+a' in self.spec else []";
    let lib = "class Lib(CMakePackage):\n    version('1')\n    @property\n    def libs(self): return os.scandir('.')";
    let trial = Trial::of(app, &[("packages/lib/package.py", lib)]);
    trial.plan("app").unwrap();
    assert!(trial.plan("app +a").unwrap_err().contains("lib/package.py:4: "));
}

#[test]
fn the_flags_of_a_handler_reach_the_build() {
    let app = r#"
class App(CMakePackage):
    version("1")

    def cmake_args(self):
        return [self.define("CMAKE_C_FLAGS", "-O1")]

    def flag_handler(self, name, flags):
        if name == "cflags":
            flags.append(self.compiler.cc_pic_flag)
        elif name == "ldflags":
            return self.build_system_flags(name, ["-s"])
        return super().flag_handler(name, flags)
"#;
    let plan = Trial::of(app, &[]).plan("app").unwrap();
    assert_eq!(plan.arguments, ["-DCMAKE_C_FLAGS:STRING=-O1 -fPIC"]);
    assert_eq!(environment(&plan), ["CFLAGS=$CFLAGS -fPIC", "LDFLAGS=$LDFLAGS -s"]);
    let plan = Trial::of(&app.replace("CMakePackage", "MakefilePackage"), &[]).plan("app").unwrap();
    assert_eq!(Vec::from_iter(plan.injected_flags.values()), ["-fPIC", "-s"]);
    let plain = "class App(MakefilePackage):\n    version('1')\n    flag_handler = env_flags";
    assert_eq!(Trial::of(plain, &[]).omissions, []);
}

#[test]
fn a_tool_brings_what_it_needs_to_run_into_the_builds_that_use_it() {
    let tool = r#"
class Tool(CMakePackage):
    version("1")
    def setup_run_environment(self, env):
        env.set("CC", "mine")
        env.prepend_path("DATA", prefix.share)
    def setup_dependent_run_environment(self, env, dependent_spec):
        env.set("USER", dependent_spec.name)
"#;
    let plan = |kind: &str, tool: &str| {
        let app = format!(
            "class App(CMakePackage):\n    version('1')\n    depends_on('tool', type='{kind}')"
        );
        Trial::of(&app, &[("packages/tool/package.py", tool)]).plan("app")
    };
    assert_eq!(environment(&plan("build", tool).unwrap()), ["DATA=/tool/share:$DATA"]);
    assert_eq!(environment(&plan("all", tool).unwrap()), ["USER=app", "DATA=/tool/share:$DATA"]);
    assert_eq!(plan("link", tool).unwrap().environment, []);
    let said = plan("build", &tool.replace("prefix.share", "os.getcwd()")).unwrap_err();
    assert!(said.contains("tool/package.py:6: in `setup_run_environment`"), "{said}");
}

#[test]
fn a_directory_can_start_from_that_of_the_base_class() {
    let app = "class App(CMakePackage):\n    version('1')\n    @property\n    def root_cmakelists_dir(self):
        return os.path.join(super().root_cmakelists_dir, 'build', 'cmake')";
    assert_eq!(Trial::of(app, &[]).plan("app").unwrap().subdirectory, "build/cmake");
}

fn environment(plan: &Plan) -> Vec<String> {
    plan.environment.iter().map(ToString::to_string).collect()
}
