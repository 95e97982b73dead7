//! Installing packages, and using them. Every download is from a server that the test has started.

mod declared;
mod developing;
mod downloads;
mod failures;
mod finding;
mod imported;
mod locking;
mod projects;
mod real;
mod server;
mod shared;
mod sources;
mod spec_flags;

use crate::sandbox::Sandbox;
use server::Server;
use std::ops::Deref;

const CMAKE: &str = "cmake_minimum_required(VERSION 3.16)\nproject(NAME C)\nadd_library(NAME NAME.c)\n\
                     install(TARGETS NAME)\ninstall(FILES NAME.h DESTINATION include)\n";
/// It compiles nothing, which makes it quick.
const MAKEFILE: &str = "all:\n\tcp text made\ninstall:\n\tmkdir -p $(DESTDIR)$(PREFIX)/share\n\tcp made $(DESTDIR)$(PREFIX)/share\n";

/// A sandbox whose `served` is on a server, and whose `recipes` and `site` hone uses.
pub struct Yard {
    sandbox: Sandbox,
    pub server: Server,
}

impl Deref for Yard {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Yard {
    /// Make takes no space in a path.
    fn new() -> Self {
        Self::of(Sandbox::named("café"))
    }

    /// The server is also the proxy, so that a request for any other host would end there.
    fn of(sandbox: Sandbox) -> Self {
        sandbox.ok("mkdir served recipes");
        let (server, here) = (
            Server::start(sandbox.directory.join("served")),
            sandbox.directory.display().to_string(),
        );
        let proxies =
            ["ALL_PROXY", "http_proxy", "https_proxy"].map(|name| (name, server.url.clone()));
        let own = [
            ("HONE_PKG_OFFLINE", "off".into()),
            ("HONE_PKG_DIR", format!("{here}/site")),
            ("HONE_PKG_RECIPES", format!("{here}/recipes")),
        ];
        Self { sandbox: sandbox.with_variables(proxies.into_iter().chain(own)), server }
    }

    /// Serves an archive of the files, as version 1, and writes its recipe.
    fn package(&self, name: &str, system: &str, files: &[(&str, &str)], rest: &str) {
        files
            .iter()
            .for_each(|(file, text)| _ = self.write(&format!("trees/{name}-1/{file}"), text));
        self.ok(&format!("tar -czf served/{name}-1.tar.gz -C trees {name}-1"));
        self.recipe(name, &format!("{name}-1.tar.gz"), system, rest);
    }

    fn recipe(&self, name: &str, archive: &str, system: &str, rest: &str) {
        let (sum, url) = (self.sum(&format!("served/{archive}")), &self.server.url);
        let start = format!(
            "version('1', url = '{url}/{archive}', sha256 = '{sum}')\nbuild_system('{system}')\n"
        );
        self.write(&format!("recipes/{name}/recipe.hone"), &(start + rest + "\n"));
    }

    /// A static library, whose function `NAME` returns `value`.
    fn library(&self, name: &str, includes: &str, value: &str, rest: &str) {
        let source = format!("{includes}\nint {name}(void) {{ return {value}; }}\n");
        let cmake = CMAKE.replace("NAME", name)
            + "find_path(BASE base.h)\nif(BASE)\n  include_directories(${BASE})\nendif()\n";
        let (c, h, header) =
            (format!("{name}.c"), format!("{name}.h"), format!("int {name}(void);\n"));
        self.package(
            name,
            "cmake",
            &[("CMakeLists.txt", &cmake), (&c, &source), (&h, &header)],
            rest,
        );
    }

    fn plain(&self, name: &str, rest: &str) {
        self.package(name, "makefile", &[("Makefile", MAKEFILE), ("text", "one\n")], rest);
    }

    fn sum(&self, file: &str) -> String {
        self.ok(&format!("sha256sum '{file}'"))[..64].to_owned()
    }

    /// The names of all that is among the prefixes, whole or not, without hashes.
    fn prefixes(&self) -> String {
        self.ok("ls -A site/prefixes 2>/dev/null | sed 's/-[0-9a-f]*$//' | xargs").trim().into()
    }

    /// What hone says of a line that must succeed.
    #[track_caller]
    fn said(&self, line: &str) -> String {
        self.ok(&format!("{{ {line}; }} 2>&1"))
    }
}
