//! What a recipe's methods give for a solved package.

use crate::{Recipes, repository, request};
use hone_pkg::{Build, Change, Plan, Source, Version};
use std::os::unix::fs::PermissionsExt;

fn plan(recipes: Recipes<'_>, specs: &str) -> Result<Plan, String> {
    let (_directory, repository) = repository(recipes);
    let solution = &hone_pkg::solve(&repository, &request(specs)).unwrap();
    let prefixes =
        &solution.packages.keys().map(|name| (name.clone(), format!("/é p/{name}"))).collect();
    let build = Build { source: "/src", ..Build::dry_run(solution, "app", prefixes) };
    repository.plan(&build).map_err(|error| format!("{error:#}"))
}

const ZLIB: (&str, &str) = (
    "zlib",
    "version('1.3.1')\nprovides('zlib-api@1')
def setup_dependent_build_environment(self, env, dependent):
    env.set('Z', '%s for %s' % (self.prefix, dependent.name))",
);

#[test]
fn arguments_and_the_environment_follow_the_spec_and_the_prefixes() {
    let app = r#"
version("1.2.3")
build_system("cmake")
variant("shared", default = True)
variant("later", default = True, when = "@2:")
variant("langs", default = "c,cxx", values = ["c", "cxx"], multi = True)
depends_on("zlib-api")

def root_cmakelists_dir(self):
    return join_path(self.stage.source_path, "v{}".format(self.version.up_to(2).underscored))

def cmake_args(self):
    zlib = self.spec["zlib-api"]
    return [
        self.define_from_variant("SHARED"),
        self.define_from_variant("LATER"),
        self.define_from_variant("L", "langs"),
        self.define("NEW", "^zlib@1.3:" in self.spec and zlib.version >= Version("1.3") and "^zlib-api@2" not in self.spec),
        "-I" + zlib.prefix.include,
    ]

def setup_build_environment(self, env):
    env.prepend_path("P", self.spec["zlib"].prefix.lib.cmake)
"#;
    let plan = plan(&[("app", app), ZLIB], "app ~shared").unwrap();
    assert_eq!(plan.subdirectory, "v1_2");
    assert_eq!(
        plan.arguments,
        ["-DSHARED:BOOL=OFF", "-DL:STRING=c;cxx", "-DNEW:BOOL=ON", "-I/é p/zlib/include"]
    );
    assert_eq!(
        plan.environment,
        [
            Change::Set { name: "Z".into(), value: "/é p/zlib for app".into() },
            Change::Prepend {
                name: "P".into(),
                value: "/é p/zlib/lib/cmake".into(),
                separator: ":".into()
            },
        ]
    );
}

#[test]
fn autotools_switches_are_spelt_as_spack_spells_them() {
    let app = "version('1')\nbuild_system('autotools')\nvariant('zlib', True)\ndepends_on('zlib')
variant('net', 'tcp', groups = [['none'], ['tcp', 'ucx']], non_features = ['none'])
def configure_args(self):
    return self.with_or_without('zlib', activation_value = 'prefix') + self.enable_or_disable('net')";
    assert_eq!(
        plan(&[("app", app), ZLIB], "app").unwrap().arguments,
        ["--with-zlib=/é p/zlib", "--enable-tcp", "--disable-ucx"]
    );
}

#[test]
fn a_method_that_fails_says_where_and_a_marked_recipe_is_refused() {
    for (rest, expected) in [
        (
            "def cmake_args(self):\n    return [self.spec['nope'].prefix]",
            "app/recipe.hone:4:13: app@1 has no dependency 'nope'",
        ),
        (
            "def cmake_args(self):\n    return [self.define_from_variant('X')]",
            "app/recipe.hone:4:13: app has no variant 'x'",
        ),
        (
            "def cmake_args(self):\n    pass",
            "app/recipe.hone: `cmake_args` must give a list of strings",
        ),
        ("source_directory = '../up'", "is not inside the sources"),
        ("unconverted('package.py:9', 'a reason', when = '@1')", "package.py:9: a reason"),
    ] {
        let said = plan(&[("app", &format!("version('1')\nbuild_system('cmake')\n{rest}"))], "app")
            .unwrap_err();
        assert!(said.contains(expected), "{said}");
    }
    plan(
        &[("app", "version('1')\nbuild_system('cmake')\nunconverted('a:1', 'b', when = '@2')")],
        "app",
    )
    .unwrap();
}

#[test]
fn the_url_follows_the_version() {
    for (rest, expected) in [
        ("url = 'https://h/v{version}.tgz'", "https://h/v2.10.1.tgz"),
        (
            "url = 'https://1.0/x264/v1.0/x264-1.0.tar.bz2'",
            "https://1.0/x264/v2.10.1/x264-2.10.1.tar.bz2",
        ),
        ("url = 'https://h/x264-0.9.7.tar.bz2'", "https://h/x264-2.10.1.tar.bz2"),
        ("url = 'https://h/x264-0.9.7d.tar.gz'", "https://h/x264-2.10.1.tar.gz"),
        ("url = 'https://h/v1.0rc2/x264-1.0rc2.zip'", "https://h/v2.10.1/x264-2.10.1.zip"),
        ("url = 'https://h/x264-2.10.1p1.zip'", "https://h/x264-2.10.1p1.zip"),
        ("url = 'https://h/x264-1.0src.zip'", "https://h/x264-2.10.1src.zip"),
        ("url = 'https://h/x264_0_9_7.zip'", "https://h/x264_2_10_1.zip"),
        ("version('3.1', url = 'https://h/3.1/x.zip')", "https://h/2.10.1/x.zip"),
        (
            "def url_for_version(self, version):\n    return 'https://h/%s/%d' % (version[:2].dashed, version[1])",
            "https://h/2-10/10",
        ),
    ] {
        let (_directory, repository) = repository(&[(
            "x264",
            &format!("version('1.0')\nversion('2.10.1', '{}')\n{rest}", "a".repeat(64)),
        )]);
        let source = repository
            .recipe("x264")
            .unwrap()
            .unwrap()
            .source(&Version::parse("2.10.1").unwrap())
            .unwrap();
        assert_eq!(
            source,
            Source::Archive { urls: vec![expected.into()], sha256: "a".repeat(64), expand: true }
        );
    }
}

#[test]
fn a_program_is_asked_for_its_version() {
    let recipe = r#"
def determine_version(self, path):
    match = re.search(re.compile(r"TOOL (?P<major>\d+)\.(\d\d)$", re.I), Executable(path)("--version", output = str, error = str))
    return "{}.{}".format(match.group("major"), int(match.group(2))) if match else None

def determine_variants(self, paths, version):
    return re.sub(r"(\d+)\..*", r"+fast abi=\1", version)
"#;
    let (directory, repository) = repository(&[("tool", recipe)]);
    let (recipe, program) =
        (repository.recipe("tool").unwrap().unwrap(), directory.path().join("a tool"));
    std::fs::write(&program, "#!/bin/sh\necho tool 3.08 >&2").unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(recipe.detect(&program).unwrap().unwrap().to_string(), "tool@3.8 +fast abi=3");
    assert_eq!(recipe.detect("true".as_ref()).unwrap(), None);
}
