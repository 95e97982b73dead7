//! Links the programs at a fixed address.
//!
//! Make and test runners start one for every object and test, and relocating its tables would
//! be up to a fifth of a cache hit's time.

#[allow(clippy::disallowed_methods, reason = "Cargo speaks to a build script through variables")]
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_static =
        std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|it| it.contains("crt-static"));
    if !is_static && std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|it| it == "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
