//! `--target` for CMake and Meson: the toolchain file or cross file that a user would have written.

use crate::Configuration;
use crate::cmake::syntax::literal;
use crate::record::Record;
use anyhow::{Error, Result, ensure};
use hone_base::layout::STATE_DIRECTORY;
use hone_base::{Environment, publish_with, shell};
use hone_cc::{Family, Os, Platform, Preferences, Toolset};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The configuration to give the generator.
pub fn with_target_file(
    configuration: &Configuration,
    build: &Path,
    is_cmake: bool,
    environment: &Environment,
) -> Result<Configuration> {
    let mut given = configuration.clone();
    let platform =
        configuration.target.as_deref().map(Platform::parse).transpose().map_err(Error::msg)?;
    let Some(platform) = platform.filter(|it| *it != Platform::host()) else { return Ok(given) };
    let has_file = given.toolchain_file.is_some() || !given.cross_files.is_empty();
    ensure!(!has_file, "give --target or a file that names the target, not both");
    let tools = Toolset::choose(
        &Preferences {
            platform: Some(&platform),
            cc: configuration.variable("CC"),
            cxx: configuration.variable("CXX"),
            thin_lto: configuration.is_thin(),
            sanitizes: !configuration.sanitizers().is_empty(),
        },
        environment,
    );
    let (tools, directory) = (tools.map_err(Error::msg)?, build.join(STATE_DIRECTORY));
    given.variables.retain(|name, _| name != "CC" && name != "CXX");
    match is_cmake {
        true => {
            let text = for_cmake(&tools, &directory, environment)?;
            given.toolchain_file = Some(write(&directory.join("target.cmake"), &text, 0o644)?)
        }
        false => given.cross_files.push(write(
            &directory.join("target.ini"),
            &for_meson(&tools, environment),
            0o644,
        )?),
    }
    Ok(given)
}

/// What goes before a program of a build directory to run it.
pub fn emulator_for(build: &Path, environment: &Environment) -> Result<Vec<String>> {
    let target = Record::load(build).and_then(|record| record.effective().target);
    target
        .map_or(Ok(Vec::new()), |it| Platform::parse(&it)?.emulator(environment))
        .map_err(Error::msg)
}

fn for_cmake(tools: &Toolset, directory: &Path, environment: &Environment) -> Result<String> {
    let platform = &tools.platform;
    let (system, arch) = match (platform.os, platform.arch.as_str()) {
        (Os::Linux, arch) => ("Linux", arch),
        (Os::MacOs, arch) => ("Darwin", if arch == "aarch64" { "arm64" } else { arch }),
        (Os::Windows, arch) => ("Windows", arch),
    };
    // CMake takes only a program for these, and no arguments.
    let script = |name: &str, arguments: &str| {
        let line = bstr::join(" ", tools.ar.iter().map(shell::quote));
        let text =
            format!("#!/bin/sh\nexec {} {arguments}\"$@\"\n", String::from_utf8_lossy(&line));
        write(&directory.join(name), &text, 0o755)
            .map(|file| vec![file.to_string_lossy().into_owned()])
    };
    let one = |word: &str| vec![word.to_owned()];
    let mut settings = vec![
        ("CMAKE_SYSTEM_NAME".to_owned(), one(system)),
        ("CMAKE_SYSTEM_PROCESSOR".into(), one(arch)),
        ("CMAKE_C_COMPILER".into(), [&tools.cc[..], &tools.flags].concat()),
        ("CMAKE_CXX_COMPILER".into(), [&tools.cxx[..], &tools.flags].concat()),
        (
            "CMAKE_CROSSCOMPILING_EMULATOR".into(),
            platform.emulator(environment).unwrap_or_default(),
        ),
        ("ENV{PKG_CONFIG_LIBDIR}".into(), one(&pkg_config_directory(platform, environment))),
    ];
    let linker_flags = one(&tools.link_flags.join(" "));
    for kind in ["EXE", "SHARED", "MODULE"] {
        settings.push((format!("CMAKE_{kind}_LINKER_FLAGS_INIT"), linker_flags.clone()));
    }
    if tools.family == Family::Zig {
        settings.push(("CMAKE_AR".into(), script("ar", "")?));
        settings.push(("CMAKE_RANLIB".into(), script("ranlib", "s ")?));
        settings.push(("CMAKE_LINK_DEPENDS_USE_LINKER".into(), one("OFF")));
    }
    if tools.family == Family::Zig || platform.os != Os::Linux {
        // Nothing in this machine's own directories is for the target.
        settings
            .push(("CMAKE_FIND_ROOT_PATH".into(), one(&platform.library_root().to_string_lossy())));
        for kind in ["LIBRARY", "INCLUDE", "PACKAGE"] {
            settings.push((format!("CMAKE_FIND_ROOT_PATH_MODE_{kind}"), one("ONLY")));
        }
    }
    let line = |(name, words): &(String, Vec<String>)| {
        let values = words.iter().map(|word| format!(" {}", literal(word)));
        format!("set({name}{})\n", values.collect::<String>())
    };
    // A project may overwrite the linker's flags, and the system's linker knows only its own processor.
    let flags = tools.link_flags.iter().map(|it| literal(it));
    let options = flags.map(|flag| format!("add_link_options({flag})\n"));
    Ok(settings.iter().map(line).chain(options).collect())
}

fn for_meson(tools: &Toolset, environment: &Environment) -> String {
    let platform = &tools.platform;
    let list = |words: &[String]| {
        let quoted = words
            .iter()
            .map(|word| format!("'{}'", word.replace('\\', "\\\\").replace('\'', "\\'")));
        format!("[{}]", quoted.collect::<Vec<_>>().join(", "))
    };
    let binaries = [
        ("c", [&tools.cc[..], &tools.flags].concat()),
        ("cpp", [&tools.cxx[..], &tools.flags].concat()),
        ("ar", tools.ar.clone()),
        ("exe_wrapper", platform.emulator(environment).unwrap_or_default()),
    ];
    let binaries = binaries.iter().filter(|it| !it.1.is_empty());
    let binaries = binaries.map(|(name, words)| format!("{name} = {}\n", list(words)));
    let linker = if tools.link_flags.is_empty() { "" } else { "c_ld = 'lld'\ncpp_ld = 'lld'\n" };
    let system = if platform.os == Os::MacOs { "darwin" } else { platform.os.name() };
    let family = match platform.arch.as_str() {
        "i386" | "i686" => "x86",
        "armv7" => "arm",
        "powerpc64le" => "ppc64",
        arch => arch,
    };
    format!(
        "[binaries]\n{}{linker}pkgconfig = 'pkg-config'\npkg-config = 'pkg-config'\n\n[properties]\npkg_config_libdir = {}\n\n\
         [host_machine]\nsystem = '{system}'\ncpu_family = '{family}'\ncpu = '{}'\nendian = '{}'\n",
        binaries.collect::<String>(),
        list(&[pkg_config_directory(platform, environment)]),
        platform.arch,
        if family == "s390x" { "big" } else { "little" },
    )
}

pub(crate) fn pkg_config_directory(platform: &Platform, environment: &Environment) -> String {
    environment
        .text("PKG_CONFIG_LIBDIR")
        .map_or_else(|| format!("/usr/lib/{}/pkgconfig", platform.gnu_triple()), Into::into)
}

fn write(file: &Path, text: &str, mode: u32) -> Result<PathBuf> {
    // A generator runs again whenever the file is newer than its manifest.
    if std::fs::read(file).ok().as_deref() != Some(text.as_bytes()) {
        publish_with(file, |out| {
            out.write_all(text.as_bytes())
                .and_then(|()| out.set_permissions(PermissionsExt::from_mode(mode)))
        })?;
    }
    Ok(file.to_owned())
}
