//! `hone pkg import` and `hone pkg solve`, on recipes written as Spack's are.

use crate::sandbox::Sandbox;

const APP: &str = r#"
from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack.package import *

class App(CMakePackage):
    """An application."""
    version("2.0", sha256="ab" * 32)
    version("1.0", tag="v1.0")
    variant("fast", default=False, when="@2:")
    depends_on("c", type="build")
    depends_on("mpi@3:")
    with default_args(type="build"):
        depends_on("py-tool", when="@2 ^mpich ~extras")
    conflicts("+fast", when="^mpich +extras")
"#;

const MPICH: &str = r#"
class Mpich(AutotoolsPackage):
    for v in ["3.4", "4.2"]:
        version(v, tag=f"v{v}")
        provides(f"mpi@:{v[0]}", when=f"@{v}")
    variant("extras", default=False)

    def install(self, spec, prefix):
        os.system("make install")
"#;

fn imported() -> Sandbox {
    let sandbox = Sandbox::named("récipes à part");
    sandbox
        .write("spack/packages/app/package.py", &format!("\u{feff}{}", APP.replace('\n', "\r\n")));
    sandbox.write("spack/packages/mpich/package.py", MPICH);
    sandbox.write(
        "spack/packages/py_tool/package.py",
        "class PyTool(BundlePackage):\n    version('1')\n",
    );
    assert_eq!(
        sandbox.ok("hone pkg import spack r"),
        "packages/mpich/package.py:9: in `install`, a recipe has nothing for `os.system` (mpich is marked as unbuildable)\n\
         Imported 3 recipes into r: 3 with all directives, 2 buildable, 2 whole.\n"
    );
    sandbox
}

#[test]
fn imported_recipes_solve_and_a_checker_of_its_own_agrees() {
    let sandbox = imported();
    assert_eq!(
        sandbox.ok("hone pkg solve --recipes r app +fast"),
        "app@2.0 +fast ~ipo build_type=Release generator=make\n  ^mpich@4.2 ~extras  (for mpi)\n  ^py-tool@1\n"
    );
    sandbox.ok("hone pkg solve --json --recipes r app +fast > solution");
    let solution: serde_json::Value = serde_json::from_str(&sandbox.read("solution")).unwrap();
    let app = &solution["packages"][2];
    assert_eq!(
        (&app["name"], &app["version"], &app["variants"]["fast"]),
        (&"app".into(), &"2.0".into(), &true.into())
    );
    assert_eq!(app["dependencies"][1], serde_json::json!({"name": "py-tool", "types": ["build"]}));

    let check =
        format!("python3 -B '{}/../../bench/check_solution.py' r app", env!("CARGO_MANIFEST_DIR"));
    sandbox.ok(&format!("{check} < solution"));
    for (edit, fault) in [
        ("s/\"extras\": false/\"extras\": true/", "it conflicts with +fast"),
        ("s/\"2.0\"/\"1.0\"/", "its dependencies should be ['mpich']"),
        ("s/\"4.2\"/\"2.2\"/", "it lacks mpi@3:"),
        ("s/\"make\"/\"xcode\"/", "generator has a value that is not allowed"),
    ] {
        sandbox.fails(&format!("sed '{edit}' solution | {check}"), &[fault]);
    }
}

#[test]
fn a_failure_points_at_the_token_or_at_the_lines_that_clash() {
    let sandbox = imported();
    sandbox.fails("hone pkg solve --recipes r 'app@1 +'", &["\n  app@1 +\n        ^\n"]);
    let line = 1 + sandbox
        .read("r/app/recipe.hone")
        .lines()
        .position(|it| it.starts_with("variant(\"fast\""))
        .unwrap();
    sandbox.fails(
        "hone pkg solve --recipes r app@1 +fast",
        &["app@1 +fast", &format!("r/app/recipe.hone:{line}: app has the variant fast")],
    );
    sandbox.fails("hone pkg solve --recipes nowhere app", &["cannot read the recipes in nowhere"]);
    sandbox.fails("hone pkg solve --recipes spack/packages app", &["hone pkg import"]);
    sandbox.fails("hone pkg import r elsewhere", &["there is no package.py under r"]);
}

#[test]
fn a_lock_file_makes_a_solve_repeatable() {
    let sandbox = imported();
    let solve = |rest: &str| sandbox.ok(&format!("hone pkg solve --recipes r app {rest}"));
    let first = solve("--lock my.lock");
    sandbox.edit(
        "r/mpich/recipe.hone",
        "version(\"4.2\"",
        "version(\"4.2.9\", tag = \"t\")\nversion(\"4.2\"",
    );
    assert!(solve("").contains("mpich@4.2.9"));
    assert_eq!(solve("--lock my.lock --locked"), first);
    sandbox.fails(
        "hone pkg solve --recipes r app@1 --lock my.lock --locked",
        &["app@2.0", "becomes app@1.0"],
    );
    assert!(solve("--lock my.lock --update mpich").contains("mpich@4.2.9"));
    assert!(sandbox.read("my.lock").contains("4.2.9"));

    sandbox.edit("my.lock", "\"format\": 2", "\"format\": 99");
    sandbox
        .fails("hone pkg solve --recipes r app --lock my.lock", &["my.lock", "its format is 99"]);
    assert!(sandbox.read("my.lock").contains("99"));
}

#[test]
fn info_shows_what_a_recipe_declares() {
    let sandbox = imported();
    let shown = sandbox.ok("hone pkg info --recipes r app");
    for line in [
        "description     An application.\n",
        "versions        2.0  ",
        "~fast when @2:\n",
        "py-tool (build) when @2 ^mpich ~extras\n",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
    assert!(sandbox.ok("hone pkg info --recipes r").contains("\nmpich\n"));
    assert!(sandbox.ok("hone pkg info zstd --json").contains("BSD-3-Clause"));
    sandbox.fails("hone pkg info --recipes r mpch", &["did you mean 'mpich'"]);
    sandbox.fails("hone pkg solve --recipes r --plan mpich", &["package.py:9: in `install`"]);
}

#[test]
fn importing_again_keeps_a_recipe_that_was_edited() {
    let sandbox = imported();
    sandbox.edit("r/mpich/recipe.hone", "unconverted(", "# unconverted(");
    sandbox.edit("spack/packages/py_tool/package.py", "'1'", "'2'");
    assert!(sandbox.ok("hone pkg import spack r").contains("r/mpich/recipe.hone has been edited"));
    assert!(sandbox.read("r/mpich/recipe.hone").contains("# unconverted("));
    assert!(sandbox.read("r/py-tool/recipe.hone").contains("version(\"2\")"));
}

#[test]
fn a_solve_warns_of_a_missing_directive_only_where_it_would_apply() {
    let sandbox = imported();
    let lost =
        "    with when('+fast'):\n        if os.getuid():\n            depends_on('other')\n";
    sandbox
        .write("spack/packages/app/package.py", &format!("{APP}{lost}"))
        .ok("hone pkg import spack r");
    let said = |spec: &str| sandbox.ok(&format!("hone pkg solve --recipes r {spec} 2>&1"));
    assert!(said("app +fast").contains("lacks a directive: packages/app/package.py:16: "));
    assert!(!said("app ~fast").contains("lacks a directive"));
}

#[test]
fn no_version_is_guessed_where_the_way_to_tell_it_was_not_converted() {
    let sandbox = Sandbox::new();
    let recipe = "from spack.package import *\nclass Vendor(Package):\n    url = 'https://example.com/v-1.tar.gz'\n    executables = ['^vendorcc$']\n    version('1', sha256='SUM')\n";
    let method = "    @classmethod\n    def determine_version(cls, exe):\n        try:\n            return unknown(exe)\n        except Exception:\n            return None\n";
    sandbox
        .write("text", "#!/bin/sh\necho vendorcc 22.1.8\n")
        .ok("install -D text sys/bin/vendorcc");
    for (method, is_found) in [(method, false), ("", true)] {
        sandbox.write("in/vendor/package.py", &(recipe.replace("SUM", &"0".repeat(64)) + method));
        sandbox.ok("rm -rf out; hone pkg import in out");
        let found = sandbox.run("hone pkg find --recipes out --path sys vendor");
        assert_eq!(found.stdout.contains("22.1.8"), is_found, "{found:?}");
    }
}
