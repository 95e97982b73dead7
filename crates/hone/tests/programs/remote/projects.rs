//! Real projects, built remotely and compared with local builds. `scripts/test-projects remote` has zstd.

use super::server::Server;
use crate::sandbox::{LLVMS, REPOSITORY, Sandbox, count};

#[test]
#[ignore = "takes over a minute; `scripts/test -- --ignored` runs it"]
fn lua_with_thin_lto_is_the_same_program_and_an_edit_runs_one_backend() {
    let sandbox =
        Sandbox::new().with_stripped_programs().with_llvm(&LLVMS[0]).with_portable_commands();
    let server = Server::buildgrid();
    sandbox.ok(&format!(
        "'{REPOSITORY}/scripts/corpus' lua one; cp '{REPOSITORY}/examples/lua/BUILD.hone' one; cp -r one two; cp -r one local"
    ));
    // `-O1` keeps three builds short.
    let build = |name: &str| {
        format!(
            "CFLAGS=-O1 HONE_CACHE_DIR=store-{name} hone build -C {name} -B {name}/out --mode release --lto thin bin/lua"
        )
    };
    let remotely = |name| sandbox.events(&format!("{} {}", server.mode("remote"), build(name)));
    let compiled_here =
        |events: &[_]| count(events, "compile", "ran") + count(events, "lto-codegen", "ran");

    let events = remotely("one");
    let compiles = count(&events, "compile", "remote");
    assert!(
        compiles > 30
            && count(&events, "lto-codegen", "remote") == compiles
            && compiled_here(&events) == 0,
        "{events:?}"
    );
    assert_eq!(count(&events, "lto-link", "remote"), 1);
    sandbox.ok(&format!("{}; cmp one/out/bin/lua local/out/bin/lua", build("local")));

    let events = remotely("two");
    assert_eq!(count(&events, "compile", "remote-restored"), compiles);
    assert_eq!(count(&events, "lto-codegen", "remote-restored"), compiles);
    assert!(events.iter().all(|event| event.result != "remote"));
    sandbox.ok("cmp two/out/bin/lua local/out/bin/lua");

    for name in ["two", "local"] {
        sandbox.edit(
            &format!("{name}/src/ltable.c"),
            "unsigned int oldasize = setlimittosize(t);",
            "unsigned int oldasize = setlimittosize(t); volatile int edited = 1;",
        );
    }
    let events = remotely("two");
    assert_eq!(
        (
            count(&events, "compile", "remote"),
            count(&events, "lto-codegen", "remote"),
            compiled_here(&events)
        ),
        (1, 1, 0)
    );
    sandbox.ok(&format!("{}; cmp two/out/bin/lua local/out/bin/lua", build("local")));
}

#[test]
fn inih_with_meson_is_the_same_and_passes_its_tests() {
    let (sandbox, server) = (Sandbox::named("plain").with_stripped_programs(), Server::casd());
    sandbox.ok(&format!("'{REPOSITORY}/scripts/corpus' inih one; HONE_CACHE=off hone build -C one -B one/out; mkdir local; mv one/out local"));
    let events = sandbox.events(&format!("{} hone build -C one -B one/out", server.mode("remote")));
    assert!(count(&events, "compile", "remote") > 20, "{events:?}");
    assert_eq!(count(&events, "compile", "ran") + count(&events, "link", "ran"), 0);
    let links = events.iter().filter(|event| event.kind == "link");
    sandbox.ok(&links
        .map(|it| format!("cmp one/out/{0} local/out/{0}\n", it.output))
        .collect::<String>());
    sandbox.ok("hone test -C one -B one/out");
}
