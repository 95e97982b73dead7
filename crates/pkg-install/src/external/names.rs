//! What the system calls a package whose recipe does not say.

use hone_pkg::{Recipe, Version};

/// Programs that recipes need to build, and that are found without a recipe. Spack's name, and then the program's.
pub const TOOLS: &[(&str, &str)] = &[
    ("autoconf", "autoconf"),
    ("automake", "automake"),
    ("bison", "bison"),
    ("cmake", "cmake"),
    ("doxygen", "doxygen"),
    ("flex", "flex"),
    ("gawk", "gawk"),
    ("git", "git"),
    ("gmake", "make"),
    ("gperf", "gperf"),
    ("gzip", "gzip"),
    ("help2man", "help2man"),
    ("libtool", "libtoolize"),
    ("m4", "m4"),
    ("meson", "meson"),
    ("nasm", "nasm"),
    ("ninja", "ninja"),
    ("patch", "patch"),
    ("patchelf", "patchelf"),
    ("perl", "perl"),
    ("pkg-config", "pkg-config"),
    ("pkgconf", "pkgconf"),
    ("pkgconfig", "pkg-config"),
    ("python", "python3"),
    ("ragel", "ragel"),
    ("re2c", "re2c"),
    ("rsync", "rsync"),
    ("sed", "sed"),
    ("swig", "swig"),
    ("texinfo", "makeinfo"),
    ("yasm", "yasm"),
];

/// Packages whose modules of pkg-config are not named after them.
const MODULES: &[(&str, &[&str])] = &[
    ("brotli", &["libbrotlienc", "libbrotlidec"]),
    ("c-ares", &["libcares"]),
    ("curl", &["libcurl"]),
    ("eigen", &["eigen3"]),
    ("elfutils", &["libelf", "libdw"]),
    ("fftw", &["fftw3"]),
    ("googletest", &["gtest"]),
    ("icu4c", &["icu-uc", "icu-i18n", "icu-io"]),
    ("libjpeg-turbo", &["libjpeg"]),
    ("libtiff", &["libtiff-4"]),
    ("libxml2", &["libxml-2.0"]),
    ("ncurses", &["ncursesw", "tinfo"]),
    ("nlohmann-json", &["nlohmann_json"]),
    ("pcre2", &["libpcre2-8"]),
    ("sqlite", &["sqlite3"]),
    ("util-linux-uuid", &["uuid"]),
    ("xz", &["liblzma"]),
];

/// Modules of ncurses, util-linux and libjpeg-turbo that have the name of another package.
const MISLEADING: [&str; 6] = ["form", "libjpeg", "menu", "panel", "tic", "uuid"];

pub fn program_of(package: &str) -> Option<&'static str> {
    TOOLS.iter().find(|it| it.0 == package).map(|it| it.1)
}

/// The modules that are certainly the package's. `recipe` has no version if there is none.
pub fn modules_of(recipe: &Recipe) -> Vec<String> {
    let name = &*recipe.name;
    if !recipe.pkg_config.is_empty() {
        return recipe.pkg_config.clone();
    } else if let Some((_, modules)) = MODULES.iter().find(|it| it.0 == name) {
        return modules.iter().map(|&it| it.into()).collect();
    }
    let has_recipe = !recipe.file.as_os_str().is_empty();
    // Spack describes some virtual packages in recipes that have no version.
    let is_another = has_recipe && (MISLEADING.contains(&name) || recipe.releases.is_empty());
    Vec::from_iter((!is_another && program_of(name).is_none()).then(|| name.into()))
}

/// Whether the names differ only as `libX11` and `x11` do, or `glib` and `glib-2.0`.
pub fn may_be_module_of(package: &str, module: &str) -> bool {
    fn stem(name: &str) -> &str {
        name.strip_prefix("lib").unwrap_or(name)
    }
    let is_series = |it: &(&str, &str)| it.1.bytes().all(|it| it.is_ascii_digit() || it == b'.');
    let plain = module.rsplit_once('-').filter(is_series).map_or(module, |it| it.0);
    stem(package).eq_ignore_ascii_case(stem(plain))
        && !MISLEADING.contains(&module)
        && program_of(package).is_none()
}

/// A similar name alone may be another project's, so the recipe must know the series, such as 1.8.
pub fn knows_series(recipe: &Recipe, version: &Version) -> bool {
    let series = |it: &Version| it.as_str().split('.').take(2).collect::<Vec<_>>().join(".");
    recipe.releases.iter().any(|it| series(&it.version) == series(version))
}
