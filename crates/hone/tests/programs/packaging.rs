//! `scripts/package`, on the programs under test, and those programs once they are installed.

use crate::sandbox::{REPOSITORY, Sandbox, count};
use crate::voice::commands;
use std::path::Path;

#[test]
fn both_packages_install_and_build_without_the_checkout() {
    let sandbox = Sandbox::named("plain");
    let programs = Path::new(env!("CARGO_BIN_EXE_hone")).parent().unwrap();
    let profile = programs.file_name().unwrap().to_str().unwrap().replace("debug", "dev");
    sandbox.ok(&format!(
        "CARGO_TARGET_DIR='{}/..' '{REPOSITORY}/scripts/package' --profile {profile} --no-build --out dist
         '{REPOSITORY}/scripts/corpus' inih source
         mkdir -p system/var/lib/dpkg home
         PATH=$PATH:/usr/sbin:/sbin dpkg --root=system --log=/dev/null --force-not-root --force-depends -i dist/*.deb
         tar -C home --strip-components=1 -xf dist/*.tar.gz",
        programs.display()
    ));
    // The checkout is not even there to be read.
    let hide = format!("mount -t tmpfs none \"{REPOSITORY}\"");
    let installed = |prefix: &str, line: &str| {
        // It takes the place of the checkout's programs, which are first.
        let line = format!("PATH=$PWD/{prefix}/bin:${{PATH#*:}}; {line}");
        format!("unshare -rm sh -ec '{hide}; {line}'")
    };

    let line = "hone test -C source -B out --mode release --lto thin; hone report -B out";
    assert!(count(&sandbox.events(&installed("system/usr", line)), "lto-link", "ran") > 1);
    let line = "hone init new; hone run -C new new; hone pkg solve zlib";
    assert!(sandbox.ok(&installed("home", line)).starts_with("2 + 3 = 5\nzlib@"));

    for words in commands(&sandbox, "hone").into_iter().chain(["hone-ninja".into()]) {
        let name = words.replace(' ', "-");
        let page =
            sandbox.run(&format!("MANWIDTH=200 man --warnings -M system/usr/share/man {name}"));
        let examples = page.stdout.split_once("\nEXAMPLES\n").map(|it| it.1);
        assert!(
            page.stderr.is_empty() && examples.is_some_and(|it| it.contains(&words)),
            "{page:?}"
        );
    }
    for (program, words, expected) in
        [("hone", "cache ver", "verify"), ("hone-ninja", "-t clean", "clean cleandead")]
    {
        let (before, current) = words.split_once(' ').unwrap();
        let script = format!(
            ". home/share/bash-completion/completions/{program}; COMP_WORDS=({program} {words}) COMP_CWORD=2
             $(complete -p {program} | grep -o \"_hone[a-z_-]*\") {program} {current} {before}; echo ${{COMPREPLY[*]}}"
        );
        assert_eq!(sandbox.ok(&format!("bash -c '{script}'")).trim(), expected);
    }
    sandbox.ok("cd system/usr/share; test -s zsh/vendor-completions/_hone -a -s fish/vendor_completions.d/hone-ninja.fish");
}
