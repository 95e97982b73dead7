//! The CMake scripts through which hone's options reach a project.

use super::syntax::literal;
use crate::Lto;
use crate::generator::Setup;
use std::path::Path;

pub const LTO: &str = "CMAKE_INTERPROCEDURAL_OPTIMIZATION";
/// Only Clang reads this variable, which edits its command line.
pub const CLANG_OVERRIDE: &str = "CCC_OVERRIDE_OPTIONS";
const LANGUAGES: [&str; 3] = ["C", "CXX", "Fortran"];

/// Runs as each language is enabled for ThinLTO. CMake would give another compiler its own kind of LTO.
pub const OTHER_COMPILERS: &str = r#"foreach(hone_language C CXX Fortran)
  if(CMAKE_${hone_language}_COMPILER_ID AND NOT CMAKE_${hone_language}_COMPILER_ID MATCHES "Clang|LLVM")
    set(CMAKE_${hone_language}_COMPILE_OPTIONS_IPO "")
    set(CMAKE_${hone_language}_LINK_OPTIONS_IPO "")
    foreach(hone_step CREATE APPEND FINISH)
      unset(CMAKE_${hone_language}_ARCHIVE_${hone_step}_IPO)
    endforeach()
  endif()
endforeach()
"#;

/// Has Clang link CMake's trial programs with lld, as it will the real ones. `LDFLAGS` would reach every compiler.
pub fn clang_override(setup: &Setup<'_>) -> Option<String> {
    let mut flags = setup.compilers.linker_flags();
    flags.retain(|it| !it.contains(' ') && !it.starts_with("-Wl,"));
    // Each `^` edit puts its flag first, so the flags end up in reverse order.
    let edits: String = flags.iter().map(|it| format!(" ^{it}")).collect();
    let has_own = setup.place.environment.os_str(CLANG_OVERRIDE).is_some();
    (!flags.is_empty() && !has_own && setup.configuration.is_thin())
        .then(|| format!("#^--end-no-unused-arguments{edits} ^--start-no-unused-arguments"))
}

/// hone's own settings. On the command line, CMake would warn of each that a project does not use.
pub fn initial_cache(setup: &Setup<'_>, rules: &Path) -> String {
    let mut entries = vec![
        ("CMAKE_EXPORT_COMPILE_COMMANDS".to_owned(), "ON".to_owned()),
        // CMake 4 refuses older projects without this.
        ("CMAKE_POLICY_VERSION_MINIMUM".to_owned(), "3.5".to_owned()),
    ];
    let mut set = |name: &str, value: &str| entries.push((name.to_owned(), value.to_owned()));
    if setup.is_portable || setup.configuration.uses_llvm || setup.configuration.has_profile() {
        // So that programs do not name the build directory, and are the same in another.
        set("CMAKE_BUILD_RPATH_USE_ORIGIN", "ON");
    }
    for language in LANGUAGES.iter().filter(|_| setup.configuration.is_thin()) {
        set(&format!("CMAKE_USER_MAKE_RULES_OVERRIDE_{language}"), &rules.to_string_lossy());
    }
    if let Some(lto) = setup.configuration.lto {
        set(LTO, if lto == Lto::Thin { "ON" } else { "OFF" });
        // Without this, a project that asks for a CMake before 3.9 silently gets no LTO.
        set("CMAKE_POLICY_DEFAULT_CMP0069", "NEW");
    }
    if !setup.configuration.packages.is_empty() {
        // So that installed programs still find the packages' shared libraries.
        set("CMAKE_INSTALL_RPATH_USE_LINK_PATH", "ON");
    }
    if let Some(toolchain) = &setup.compilers.toolchain {
        for prefix in ["CMAKE", "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER"] {
            set(&format!("{prefix}_AR"), &toolchain.archiver.to_string_lossy());
            set(&format!("{prefix}_RANLIB"), &toolchain.ranlib.to_string_lossy());
        }
        toolchain.nm.iter().for_each(|nm| set("CMAKE_NM", &nm.to_string_lossy()));
        match &toolchain.scan_deps {
            Some(scanner) => set("CMAKE_CXX_COMPILER_CLANG_SCAN_DEPS", &scanner.to_string_lossy()),
            // CMake would scan all C++20 sources for modules, with a program that it has not found.
            None => set("CMAKE_CXX_SCAN_FOR_MODULES", "OFF"),
        }
    }
    let set = |name, value| format!("set({name} {value} CACHE STRING \"\")\n");
    entries.iter().map(|(name, value)| set(name, literal(value))).collect()
}

/// Runs after each `project()`. Flags from the environment are lost on a project that overwrites
/// `CMAKE_C_FLAGS` or its linker flags, and these are not.
pub fn project_hook(setup: &Setup<'_>, flags: &[String], for_clang: &[&str]) -> String {
    // `test` is `COMPILE` or `LINK`. CMake can ask for the compiler from release 3.15, and in a link from 3.18.
    let option = |test: &str, is_for_clang: bool, flag: &str| {
        let condition = match is_for_clang {
            true => format!("$<OR:$<{test}_LANG_AND_ID:C,Clang>,$<{test}_LANG_AND_ID:CXX,Clang>>"),
            false => format!("$<{test}_LANGUAGE:C,CXX>"),
        };
        let value = literal(&format!("$<{condition}:{}>", flag.replace('>', "$<ANGLE-R>")));
        format!("  add_{}_options({value})\n", test.to_lowercase())
    };
    let shared =
        flags.iter().map(|it| (false, &it[..])).chain(for_clang.iter().map(|&it| (true, it)));
    let shared = shared.flat_map(|(is_for_clang, flag)| {
        ["COMPILE", "LINK"].map(|it| option(it, is_for_clang, flag))
    });
    let for_trials = clang_override(setup)
        .map(|it| format!("  set(ENV{{{CLANG_OVERRIDE}}} {})\n", literal(&it)));
    let options: String = shared
        .chain(setup.compilers.linker_flags().iter().map(|flag| option("LINK", true, flag)))
        .chain(for_trials)
        .chain(setup.configuration.packages.iter().rev().map(|prefix| search_first(prefix)))
        .collect();
    if options.is_empty() {
        return options;
    }
    let name = "CMAKE_PROJECT_INCLUDE";
    let users =
        setup.configuration.define(name).or_else(|| setup.place.presets?.cache_variable(name));
    let users = users.map(|files| {
        let items = files.split(';').map(literal).collect::<Vec<_>>().join(" ");
        format!("foreach(file IN ITEMS {items})\n  include(\"${{file}}\")\nendforeach()\n")
    });
    let users = users.unwrap_or_default();
    format!("if(NOT HONE_OPTIONS_ADDED)\n  set(HONE_OPTIONS_ADDED TRUE)\n{options}endif()\n{users}")
}

/// The variables of the environment outlast a project that overwrites `CMAKE_PREFIX_PATH`, and reach its subprocesses.
/// A bare `#include <zlib.h>`, also in a check, or `-lz` must not find the system's either.
fn search_first(prefix: &Path) -> String {
    format!(
        r#"  set(HONE_PACKAGE {})
  list(INSERT CMAKE_PREFIX_PATH 0 "${{HONE_PACKAGE}}")
  set(ENV{{CMAKE_PREFIX_PATH}} "${{HONE_PACKAGE}}:$ENV{{CMAKE_PREFIX_PATH}}")
  set(ENV{{PKG_CONFIG_PATH}} "${{HONE_PACKAGE}}/lib/pkgconfig:${{HONE_PACKAGE}}/share/pkgconfig:$ENV{{PKG_CONFIG_PATH}}")
  if(IS_DIRECTORY "${{HONE_PACKAGE}}/include")
    list(INSERT CMAKE_C_STANDARD_INCLUDE_DIRECTORIES 0 "${{HONE_PACKAGE}}/include")
    list(INSERT CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES 0 "${{HONE_PACKAGE}}/include")
    list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CMAKE_C_STANDARD_INCLUDE_DIRECTORIES CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES)
  endif()
  if(IS_DIRECTORY "${{HONE_PACKAGE}}/lib")
    link_directories(BEFORE "${{HONE_PACKAGE}}/lib")
  endif()
  if(CMAKE_FIND_ROOT_PATH OR CMAKE_SYSROOT)
    list(INSERT CMAKE_FIND_ROOT_PATH 0 "${{HONE_PACKAGE}}")
  endif()
{}"#,
        literal(&prefix.to_string_lossy()),
        system_libraries(prefix)
    )
}

/// CMake's own modules, such as `FindSQLite3`, do not know which parts of the C library a static package needs.
fn system_libraries(prefix: &Path) -> String {
    let modules = prefix.join("lib/pkgconfig").read_dir().into_iter().flatten().flatten();
    let text: String = modules.filter_map(|it| std::fs::read_to_string(it.path()).ok()).collect();
    let lines = text.lines().filter_map(|it| it.strip_prefix("Libs:"));
    let named = Vec::from_iter(lines.flat_map(str::split_whitespace));
    let needed = ["-lm", "-ldl", "-lpthread", "-lrt"].into_iter().filter(|it| named.contains(it));
    let needed = needed.filter(|_| !hone_cc::has_shared_libraries(&prefix.join("lib")));
    let lines = needed.flat_map(|flag| {
        ["C", "CXX"]
            .map(|it| format!("  string(APPEND CMAKE_{it}_STANDARD_LIBRARIES \" {flag}\")\n"))
    });
    lines.collect()
}
