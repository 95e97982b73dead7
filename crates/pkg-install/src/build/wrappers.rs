//! The compilers and archivers that Make finds on `PATH`. Makefiles name `gcc` and `ar` outright and
//! overwrite `CFLAGS`, and Libtool drops flags that it does not know, so variables are not enough.

use super::variables::Variables;
use super::{Build, spell};
use crate::usage::cross_module_directory;
use anyhow::Result;
use hone_base::OrCannot;
use hone_cc::{Family, Os, Toolchain, find_program, response_file};
use std::fs;
use std::os::unix::fs::PermissionsExt;

/// Set while Make builds. The trial compiles of `configure` are not worth caching.
pub const THROUGH_ENGINE: &str = "HONE_PKG_THROUGH_ENGINE";
/// Holds a flag for the end of each compile and link.
pub const LENIENCE: &str = "HONE_PKG_LENIENCE";

pub fn provide(build: &Build<'_>, variables: &mut Variables) -> Result<()> {
    let (tools, directory) = (&build.configuration.tools, build.work.0.join("wrappers"));
    // A wrapper runs with the original `PATH`, so that it cannot call itself.
    let start = format!("#!/bin/sh\nPATH={}\n", spell(variables.get("PATH")));
    let write = |name: &str, body: &str| {
        let file = directory.join(name);
        (fs::create_dir_all(&directory).and_then(|()| fs::write(&file, format!("{start}{body}\n"))))
            .and_then(|()| fs::set_permissions(&file, PermissionsExt::from_mode(0o755)))
            .or_cannot("write", &file)
    };
    let languages = [
        (["cc", "gcc", "clang"], &tools.cc, "CC", "CFLAGS"),
        (["c++", "g++", "clang++"], &tools.cxx, "CXX", "CXXFLAGS"),
    ];
    for (names, compiler, variable, flags) in languages {
        let body = for_compiler(build, compiler, flags)?;
        names.iter().try_for_each(|name| write(name, &body))?;
        variables.set(variable, names[0]);
        // `configure` would otherwise add `-g -O2`.
        variables.set(flags, spell(build.configuration.mode().flags()));
    }
    let llvm = (tools.family == Family::Clang)
        .then(|| {
            Toolchain::find(Some(tools.program.as_os_str()), &build.configuration.environment).ok()
        })
        .flatten();
    let nm: Vec<_> =
        llvm.and_then(|it| it.nm).iter().map(|it| it.to_string_lossy().into_owned()).collect();
    for (name, program, rest) in
        [("ar", &tools.ar, r#""$@""#), ("ranlib", &tools.ar, r#"s "$@""#), ("nm", &nm, r#""$@""#)]
    {
        if !program.is_empty() {
            write(name, &format!("exec {} {rest}", spell(program)))?;
            variables.set(&name.to_uppercase(), name);
        }
    }
    if build.configuration.is_cross() {
        variables.set("PKG_CONFIG_LIBDIR", cross_module_directory(&tools.platform));
        let own = variables
            .get("CC_FOR_BUILD")
            .map(Into::into)
            .or_else(|| find_program("cc", &build.configuration.environment));
        for (name, own) in
            ["CC_FOR_BUILD", "BUILD_CC", "HOSTCC"].into_iter().zip(own.iter().cycle())
        {
            variables.set(name, own);
        }
    }
    variables.search("PATH", [directory].into_iter())
}

/// Our flags come first, so that the package's own override them, and our directories last.
fn for_compiler(build: &Build<'_>, compiler: &[String], flags_variable: &str) -> Result<String> {
    let (tools, settings) = (&build.configuration.tools, &build.configuration.settings);
    let words = |line: &str| -> Vec<String> {
        response_file::split(line.as_bytes())
            .iter()
            .map(|it| String::from_utf8_lossy(it).into())
            .collect()
    };
    let users = |name: &str| words(&build.users_flags(name));
    let recipes =
        |kind: &str| words(build.plan.injected_flags.get(kind).map_or("", String::as_str));
    let (tuned, mut link) = build.configuration.tuning_flags(build.install_tree)?;
    let mut first: Vec<_> =
        build.configuration.mode().flags().iter().map(|&it| it.to_owned()).collect();
    first.extend((tools.family == Family::Zig).then(|| "-fno-sanitize=undefined".into()));
    first.extend((tools.platform.os != Os::Windows).then(|| "-fPIC".into()));
    // GCC only warns of this keyword, which does nothing, and so old C++ still has it.
    let is_strict = tools.family == Family::Clang && flags_variable == "CXXFLAGS";
    first.extend(is_strict.then(|| "-Wno-error=register".into()));
    first.extend(settings.is_thin().then(|| "-flto=thin".into()));
    first.extend(settings.sanitizers().iter().map(|it| format!("-fsanitize={it}")));
    first.extend(settings.sanitizers().first().map(|_| "-fno-omit-frame-pointer".into()));
    first.extend([tuned, recipes("cppflags"), recipes(&flags_variable.to_lowercase())].concat());
    let last: Vec<_> = build.include_flags().chain(users(flags_variable)).collect();

    if !tools.link_flags.is_empty()
        && !users("LDFLAGS").iter().any(|it| it.starts_with("-fuse-ld="))
    {
        link.extend(tools.link_flags.iter().cloned());
        // Projects are tested with GNU ld, which lets a version script name symbols that are absent.
        link.extend((tools.platform.os == Os::Linux).then(|| "-Wl,--undefined-version".into()));
    }
    link.extend(recipes("ldflags").into_iter().chain(build.library_flags()));
    link.extend(recipes("ldlibs"));
    link.extend(build.run_path_flags().into_iter().chain(users("LDFLAGS")));
    let (compiler, hone) =
        (spell(compiler.iter().chain(&tools.flags)), spell([&build.engine.program]));
    let staged = if settings.is_thin() { "set -- link --" } else { "exec" };
    let machine_flags = spell([build.work.machine_flags()]);
    let (first, last, link) = (spell(first), spell(last), spell(link));
    Ok(format!(
        r#"task=question
for word; do
  case $word in
  -E | -S | -M | -MM | -fsyntax-only) exec {compiler} {first} "$@" {last} ;;
  -c) task=compile ;;
  -m* | -xHost) echo "$word" >>{machine_flags} ;;
  -*) ;;
  *) [ $task = compile ] || task=link ;;
  esac
done
case $task in
question) exec {compiler} "$@" ;;
compile) set -- compile -- {compiler} {first} "$@" {last} ;;
link) {staged} {compiler} {first} "$@" {last} {link} ;;
esac
[ -z "${THROUGH_ENGINE}" ] || exec {hone} "$@" ${LENIENCE}
shift 2
exec "$@""#
    ))
}
