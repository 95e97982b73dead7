//! The built-in rules, which are Starlark and use only what any build file can.

/// What messages call their directory, and how they load each other.
pub use hone_starlark::PRELUDE_DIRECTORY as DIRECTORY;
/// Its public names are those that build files get.
pub const EXPORTS: &str = "exports.star";

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../prelude/", $name)))),*] };
}

pub fn code(name: &str) -> Option<&'static str> {
    let files = files![
        "bindings.star",
        "build_info.star",
        "cc.star",
        "checks.star",
        "cmake_package.star",
        "compile.star",
        "dependency.star",
        "exports.star",
        "generate.star",
        "install.star",
        "link.star",
        "modules.star",
        "pkg_config.star",
        "prebuilt.star",
        "project.star",
        "protobuf.star",
        "providers.star",
        "steps.star",
        "vendored.star"
    ];
    files.into_iter().find(|file| file.0 == name).map(|file| file.1)
}
