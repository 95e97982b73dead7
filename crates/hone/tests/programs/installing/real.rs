//! Real libraries, from the recipes that hone ships. `scripts/test-recipes` has all of them.

use super::Yard;
use crate::sandbox::{LLVMS, REPOSITORY, Sandbox, count};

/// Version 2 needs a parser of settings, unless its runtime has extras. The runtime is Lua, under a recipe with that variant.
const VIEWER: &str = "version('1')\nversion('2')\nbuild_system('bundle')\n\
    depends_on('libpng ~shared')\ndepends_on('runtime')\ndepends_on('inih ~shared', when = '@2 ^runtime ~extras')\n";

const MAIN: &str = r#"#include <ini.h>
#include <lauxlib.h>
#include <png.h>
#include <stdio.h>
#include <zlib.h>
static int show(void *user, const char *section, const char *name, const char *value) {
  lua_State *lua = luaL_newstate();
  return !luaL_dostring(lua, value) && printf("%s=%d ", name, (int)lua_tointeger(lua, -1));
}
__attribute__((noinline)) unsigned long bound(unsigned long size) { return compressBound(size); }
int main(int argc, char **argv) {
  png_image image = {.version = PNG_IMAGE_VERSION, .width = 1, .height = 1};
  char bytes[200];
  size_t size = sizeof bytes;
  png_image_write_to_memory(&image, bytes, &size, 0, "x", 0, 0);
  ini_parse_string("answer = return 6 * 7", show, 0);
  printf("%.3s %s %lu\n", bytes + 1, zlibVersion(), bound(argc));
}
"#;

#[test]
fn a_real_graph_is_installed_once_and_inlined_into_a_program() {
    let yard = Yard::new();
    // It is not the yard that downloads them, since its server is the proxy for all hosts.
    let archives = Sandbox::new().ok(&format!("for name in zlib libpng lua inih; do '{REPOSITORY}/scripts/corpus' --archive $name || exit; done"));
    archives.lines().for_each(|it| _ = yard.ok(&format!("ln -s '{it}' served")));
    yard.ok(&format!("cp -r '{REPOSITORY}/recipes/lua' recipes/runtime; echo 'variant(\"extras\", default = False)' >>recipes/runtime/recipe.hone"));
    yard.write("recipes/viewer/recipe.hone", VIEWER).write("main.c", MAIN);
    yard.write("hone.toml", &format!("[pkg]\nmirrors = ['{}']\n", yard.server.url));
    for (spec, is_needed) in
        [("viewer", true), ("viewer@1", false), ("viewer ^runtime+extras", false)]
    {
        assert_eq!(
            yard.ok(&format!("hone pkg solve {spec}")).contains("inih"),
            is_needed,
            "{spec}"
        );
    }

    let install = "hone pkg install viewer ^zlib~shared --mode small --lto thin";
    assert!(count(&yard.events(install), "compile", "ran") > 60);
    assert_eq!(yard.prefixes(), "inih-59 libpng-1.6.48 runtime-5.4.7 viewer-2 zlib-1.3.1");
    assert!(yard.server.requests().iter().all(|path| path.starts_with('/')));
    // Its patch leaves out the shared library.
    assert_eq!(yard.ok("ls site/prefixes/zlib-*/lib"), "libz.a\n");

    let state = || yard.ok("find site -printf '%p %C@\\n'");
    let before = state();
    assert!(yard.events(install).is_empty() && yard.server.requests().is_empty());
    yard.write(
        "BUILD.hone",
        "cc_binary('app', srcs = ['main.c'], deps = [dependency('viewer ^zlib~shared')])",
    );
    assert_eq!(yard.ok("hone run app --mode small --lto thin -B out"), "answer=42 PNG 1.3.1 14\n");
    assert_eq!(state(), before);

    let code = yard.ok(&format!(
        "{}/llvm-objdump --disassemble-symbols=bound out/bin/app",
        LLVMS[0].display()
    ));
    assert!(code.contains("<bound>:") && !code.contains("compressBound"), "{code}");
    assert!(
        yard.ok(&format!("{}/llvm-nm $(find out -name main.c.o)", LLVMS[0].display()))
            .contains("U compressBound")
    );
}

#[test]
fn every_shipped_recipe_is_solved_and_has_the_checksum_of_an_archive_that_is_tested() {
    let (yard, corpus) = (
        Yard::new(),
        std::fs::read_to_string(format!("{REPOSITORY}/scripts/corpus.list")).unwrap(),
    );
    let recipes: Vec<_> = hone_pkg_install::SHIPPED
        .iter()
        .filter_map(|it| Some((it.0.strip_suffix("/recipe.hone")?, it.1)))
        .collect();
    assert!(recipes.len() >= 10);
    for (name, text) in recipes {
        let row = corpus.lines().find(|it| it.starts_with(&format!("{name}|"))).unwrap();
        assert!(text.contains(row.rsplit('|').next().unwrap()), "{name}");
        // It gets as far as its download only if its methods work.
        yard.fails(&format!("hone pkg install --offline {name}"), &["since hone is offline"]);
    }
}
