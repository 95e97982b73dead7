//! Generators start `hone-ninja` thousands of times. At a fixed address it need not relocate
//! Starlark's tables, which it never uses, and which would cost a third of a short run.

#![expect(clippy::disallowed_methods, reason = "Cargo speaks to a build script through variables")]

use std::io::Write;

fn main() -> std::io::Result<()> {
    let mut cargo = std::io::stdout();
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        writeln!(cargo, "cargo::rustc-link-arg-bin=hone-ninja=-no-pie")?;
    }
    writeln!(cargo, "cargo::rerun-if-changed=build.rs")
}
