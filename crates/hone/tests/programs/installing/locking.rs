//! The lock file of a project with several configurations, on another machine, and under `--locked`.

use super::Yard;

fn add_version(yard: &Yard, name: &str, version: &str) {
    let file = format!("recipes/{name}/recipe.hone");
    let recipe = yard.read(&file);
    let line = recipe.lines().next().unwrap().replace("'1'", &format!("'{version}'"));
    yard.write(&file, &format!("{recipe}{line}\n"));
}

/// The packages of each solution in the file.
fn pinned(yard: &Yard) -> Vec<String> {
    let package =
        |it: &serde_json::Value| format!("{}@{}", it["name"], it["version"]).replace('"', "");
    let solution = |it: &serde_json::Value| {
        Vec::from_iter(it["packages"].as_array().unwrap().iter().map(package)).join(" ")
    };
    yard.json("cat hone.lock")["solutions"].as_array().unwrap().iter().map(solution).collect()
}

#[test]
fn each_configuration_keeps_its_own_pins_until_they_are_removed() {
    let yard = Yard::new();
    ["a", "b"].into_iter().for_each(|it| yard.plain(it, ""));
    yard.write("BUILD.hone", "it = dependency(option.string('spec', default = 'a'))[PackageInfo]\nprint('has', it.version)");
    yard.ok("hone pkg lock -D spec=b; hone pkg lock -D spec=a@1:; hone pkg lock");
    ["a", "b"].into_iter().for_each(|it| add_version(&yard, it, "2"));
    let said = yard.said("hone pkg lock --update a");
    assert!(said.contains("spec=a@1:', with a@1\n"), "{said}");
    assert_eq!(pinned(&yard), ["a@2", "a@1", "b@1"]);
    for (options, version) in [("", 2), ("-D spec=a@1:", 1), ("-D spec=b", 1)] {
        let said = yard.said(&format!("hone build --locked {options}"));
        assert!(said.contains(&format!("has {version}\n")), "{options}: {said}");
    }

    yard.ok(
        "hone pkg lock -D spec=b --fresh; hone pkg lock -D spec=b@1 --target aarch64-linux-gnu",
    );
    assert_eq!(pinned(&yard).len(), 4);
    yard.fails("hone pkg lock --remove other", &["no configuration 'other'", "spec=b@1"]);
    yard.ok(r#"hone pkg lock --remove "$(grep -o '[^"]*spec=b@1' hone.lock)""#);
    assert_eq!(pinned(&yard), ["a@2", "a@1", "b@2"]);
    yard.edit("BUILD.hone", "default = 'a'", "default = 'b@1'");
    yard.ok("hone pkg lock");
    assert_eq!(pinned(&yard), ["b@1", "a@1", "b@2"]);
    yard.ok("hone pkg lock --prune");
    assert_eq!(pinned(&yard), ["b@1"]);
}

#[test]
fn locked_refuses_what_a_warm_build_directory_has_accepted() {
    let yard = Yard::new();
    yard.plain("a", "variant('x')");
    yard.write("own/BUILD.hone", "dependency('a')");
    yard.write("cmake/CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(p NONE)\n");
    yard.write("cmake/hone.toml", "[pkg]\nspecs = ['a']\n");
    for (project, file) in [("own", "own/BUILD.hone"), ("cmake", "cmake/hone.toml")] {
        yard.fails(
            &format!("cd {project}; hone build && hone build --locked"),
            &["there is no lock file"],
        );
        yard.ok(&format!("cd {project}; hone pkg lock; hone build --locked"));
        yard.fails(
            &format!("cd {project}; hone build --locked --develop a=../trees/a-1"),
            &["a is built from"],
        );
        yard.edit(file, "'a'", "'a+x'");
        assert!(
            yard.said(&format!("hone build -C {project}")).contains("warning: the build departs")
        );
        for command in ["build", "test", "install --prefix out"] {
            let line = format!("hone {command} --locked -C {project}");
            yard.fails(&line, &["error", "a@1 ~x becomes a@1 +x"]);
        }
    }
}

#[test]
fn a_second_machine_finds_the_system_package_that_is_pinned() {
    let yard = Yard::new();
    yard.plain("thing", "");
    yard.write("sys/thing.pc", "Name: x\nDescription: x\nVersion: 0.5\n");
    yard.write("BUILD.hone", "print('has', dependency('thing')[PackageInfo].version)");
    yard.ok("hone pkg find --path sys thing; hone pkg lock; rm -r site");
    let build = "PKG_CONFIG_PATH=$PWD/sys hone build --locked";
    assert!(yard.said(build).contains("has 0.5\n"));
    yard.fails("hone build --locked", &["the system's thing@0.5 is not used"]);
    yard.edit("sys/thing.pc", "0.5", "0.6");
    yard.fails(build, &["thing@0.5 becomes thing@0.6"]);
}
