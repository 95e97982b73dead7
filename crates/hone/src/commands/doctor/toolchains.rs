//! The compilers that there are, and the features that each allows.

use super::checks::{Checks, Status, installing};
use hone_base::Environment;
use hone_cc::{
    Family, OLDEST_STAGED_LLVM, Preferences, Toolchain, ToolchainError, Toolset, find_program,
};
use hone_optimize::{Tools, bolt};
use std::path::Path;
use std::process::{Command, Stdio};

pub fn check(checks: &mut Checks, scratch: &Path, environment: &Environment) {
    let [cc, cxx] = ["CC", "CXX"].map(|name| environment.text(name).filter(|it| !it.is_empty()));
    let preferences =
        |cc, cxx| Preferences { platform: None, cc, cxx, thin_lto: false, sanitizes: false };
    let (mut seen, mut has_one, mut has_clang) = (Vec::new(), false, false);
    let chosen = Toolset::choose(&preferences(cc, cxx), environment);
    let named = ["cc", "gcc", "clang"].into_iter().filter_map(|it| find_program(it, environment));
    let others: Vec<_> = named
        .chain(hone_cc::versioned_clangs(environment))
        .map(|it| it.display().to_string())
        .collect();
    if let (Err(error), true) = (&chosen, cc.is_some() || cxx.is_some()) {
        checks.lack(Status::Gap, format!("{error}\nhint: unset CC CXX"));
    }
    let others = others
        .iter()
        .filter_map(|cc| Toolset::choose(&preferences(Some(cc), None), environment).ok());
    for (toolset, is_default) in
        chosen.into_iter().map(|it| (it, true)).chain(others.map(|it| (it, false)))
    {
        if !seen.contains(&toolset.program) {
            seen.push(toolset.program.clone());
            has_clang |= toolset.family == Family::Clang;
            has_one |= check_one(checks, &toolset, is_default, scratch, environment);
        }
    }
    if !has_one {
        let hint = installing("build-essential", environment);
        checks.lack(Status::Fatal, format!("no C compiler can build a program\nhint: {hint}"));
    }
    if !has_clang {
        let text = format!("ThinLTO and `hone optimize` need Clang: {}", ToolchainError::NoClang);
        checks.lack(Status::Gap, text);
    }
    match ["zig", "python-zig"].into_iter().find_map(|it| find_program(it, environment)) {
        Some(zig) => checks.ok(format!("{} builds for other systems", zig.display())),
        None => checks.lack(
            Status::Gap,
            "there is no Zig, which --target uses for other systems\nhint: pipx install ziglang",
        ),
    }
}

/// Returns whether it builds a program.
fn check_one(
    checks: &mut Checks,
    toolset: &Toolset,
    is_default: bool,
    scratch: &Path,
    environment: &Environment,
) -> bool {
    let default = if is_default { ", the default" } else { "" };
    let name = format!("{} {}", toolset.family.name(), toolset.version);
    let full_name = format!("{name} ({}{default})", toolset.cc.join(" "));
    let build = |driver: &[String], file: &str, header: &str| {
        let source = scratch.join(file);
        std::fs::write(&source, format!("#include <{header}>\nint main(void) {{ return 0; }}\n"))
            .map_err(|it| it.to_string())?;
        let mut command = Command::new(&driver[0]);
        command.args(&driver[1..]).args(&toolset.flags).args(&toolset.link_flags).arg(source);
        let output = command.arg("-o").arg(scratch.join("trial")).stdin(Stdio::null()).output();
        let output = output.map_err(|error| format!("cannot run {}: {error}", driver[0]))?;
        let said = String::from_utf8_lossy(&output.stderr);
        let error = said.lines().find(|line| line.contains("error")).unwrap_or(said.trim());
        output.status.success().then_some(()).ok_or_else(|| error.to_owned())
    };
    if let Err(error) = build(&toolset.cc, "trial.c", "stdio.h") {
        let text = format!("{full_name} cannot build a program: {error}");
        checks.lack_package(&text, "libc6-dev binutils", environment);
        return false;
    }
    let mut features = vec![("C", Ok(()))];
    let lacks = |error| format!("{error}\nhint: {}", installing("g++", environment));
    features.push(("C++", build(&toolset.cxx, "trial.cc", "cstdio").map_err(lacks)));
    if toolset.family == Family::Clang {
        features.extend(clang_features(&toolset.program, environment));
    }
    let present: Vec<_> = features.iter().filter(|it| it.1.is_ok()).map(|it| it.0).collect();
    checks.ok(format!("{full_name}: {}", present.join(", ")));
    for (feature, reason) in
        features.into_iter().filter_map(|(feature, it)| Some((feature, it.err()?)))
    {
        checks.lack(
            Status::Gap,
            format!("{name} has no {feature}: {}", with_command(&reason, environment)),
        );
    }
    true
}

fn clang_features(
    clang: &Path,
    environment: &Environment,
) -> Vec<(&'static str, Result<(), String>)> {
    let toolchain = match Toolchain::find(Some(clang.as_os_str()), environment) {
        Ok(toolchain) => toolchain,
        Err(error) => return vec![("ThinLTO", Err(error.to_string()))],
    };
    let version = toolchain.version;
    let install = |text: &str, packages: String| {
        format!("{text}\nhint: {}", installing(&packages, environment))
    };
    let staged = (version >= OLDEST_STAGED_LLVM).then_some(()).ok_or_else(|| {
        let oldest = OLDEST_STAGED_LLVM;
        let packages = format!("clang-{oldest} lld-{oldest} llvm-{oldest}");
        install(&format!("that needs Clang {oldest}"), packages)
    });
    let scanner = toolchain.scan_deps.as_ref().map(drop);
    let scanner = scanner
        .ok_or_else(|| install("there is no clang-scan-deps", format!("clang-tools-{version}")));
    let with_tools = |check: fn(&Tools) -> anyhow::Result<()>| {
        Tools::of(clang, environment)
            .and_then(|tools| check(&tools))
            .map_err(|error| format!("{error:#}"))
    };
    vec![
        ("ThinLTO cached by module", staged),
        ("C++ modules", scanner),
        ("sanitizers", toolchain.check_sanitizer_runtimes(environment)),
        ("PGO", with_tools(Tools::check_counting)),
        ("BOLT", with_tools(bolt::check_installed)),
    ]
}

/// Other messages quote a command for Debian in a sentence. Here it stands alone.
fn with_command(message: &str, environment: &Environment) -> String {
    let parts = message.split_once("on Debian or Ubuntu, `apt-get install ");
    match parts.and_then(|(text, rest)| Some((text, rest.split_once('`')?.0))) {
        Some((text, packages)) => {
            let text = text.trim_end_matches("\nhint: ").trim_end_matches("; ");
            format!("{text}\nhint: {}", installing(packages, environment))
        }
        None => message.to_owned(),
    }
}
