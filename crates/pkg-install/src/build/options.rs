//! The options of `hone configure` for a package: hone's own, and then the recipe's, which override them.

use hone_pkg::Plan;

/// `CFLAGS`, `CXXFLAGS` and `LDFLAGS`, each with its value.
pub type Flags = [(&'static str, String); 3];

pub fn of(plan: &Plan, flags: &Flags, runs_tests: bool) -> Vec<String> {
    let testing = format!("-DBUILD_TESTING={}", if runs_tests { "ON" } else { "OFF" });
    let own: &[&str] = match &*plan.system {
        "cmake" => &[
            "--generator=cmake",
            "--generator-argument=--no-warn-unused-cli",
            "-DCMAKE_INSTALL_LIBDIR=lib",
            // For a project that overwrites the linker's flags, which have the prefix too.
            "-DCMAKE_INSTALL_RPATH=$ORIGIN/../lib",
            "-DCMAKE_POSITION_INDEPENDENT_CODE=ON",
            // A build must not depend on what else this user has built, or fetch what nobody has verified.
            "-DCMAKE_FIND_USE_PACKAGE_REGISTRY=OFF",
            "-DCMAKE_EXPORT_NO_PACKAGE_REGISTRY=ON",
            "-DFETCHCONTENT_FULLY_DISCONNECTED=ON",
            &testing,
        ],
        "meson" => &["--generator=meson", "-Dlibdir=lib", "-Dwrap_mode=nodownload"],
        _ => &[],
    };
    let mut options: Vec<_> = own.iter().map(|&it| it.to_owned()).collect();
    let mut arguments = plan.arguments.iter();
    while let Some(argument) = arguments.next() {
        let long = argument.strip_prefix("--").and_then(|it| it.split_once('='));
        let option = match (&*plan.system, long) {
            _ if argument == "-D" => format!("-D{}", arguments.next().map_or("", String::as_str)),
            _ if argument.starts_with("-D") => argument.clone(),
            ("hone", _) => argument.clone(),
            // Meson refuses an option that is given in both of its forms.
            ("meson", Some((name @ ("libdir" | "wrap-mode" | "buildtype"), value))) => {
                format!("-D{}={value}", name.replace('-', "_"))
            }
            _ => format!("--generator-argument={argument}"),
        };
        options.retain(|it| {
            plan.system != "cmake" || name_of(it).is_none() || name_of(it) != name_of(&option)
        });
        options.push(keeping(flags, &plan.system, &option).unwrap_or(option));
    }
    options
}

/// To CMake, a name is the same with and without a type.
fn name_of(option: &str) -> Option<&str> {
    option.strip_prefix("-D")?.split([':', '=']).next()
}

/// An option such as `CMAKE_C_FLAGS` overrides `CFLAGS`, so hone's flags are added to its value.
fn keeping(flags: &Flags, system: &str, option: &str) -> Option<String> {
    let variable = match (system, name_of(option)?) {
        ("cmake", "CMAKE_C_FLAGS") | ("meson", "c_args") => "CFLAGS",
        ("cmake", "CMAKE_CXX_FLAGS") | ("meson", "cpp_args") => "CXXFLAGS",
        ("cmake", "CMAKE_EXE_LINKER_FLAGS" | "CMAKE_SHARED_LINKER_FLAGS")
        | ("cmake", "CMAKE_MODULE_LINKER_FLAGS")
        | ("meson", "c_link_args" | "cpp_link_args") => "LDFLAGS",
        _ => return None,
    };
    let ours = &flags.iter().find(|it| it.0 == variable && !it.1.is_empty())?.1;
    let (name, value) = option.split_once('=')?;
    Some(match value.strip_prefix('[').filter(|_| system == "meson") {
        Some(rest) => {
            let words = hone_cc::response_file::split(ours.as_bytes());
            let item = |word: &[u8]| serde_json::Value::from(String::from_utf8_lossy(word));
            let items: String = words.iter().map(|it| format!("{},", item(it))).collect();
            format!("{name}=[{items}{rest}")
        }
        None => format!("{name}={ours} {value}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipes_flags_add_to_those_of_the_configuration() {
        let flags = [("CFLAGS", "-a '-I/b c'"), ("CXXFLAGS", ""), ("LDFLAGS", "-l")];
        let flags = flags.map(|(name, value)| (name, value.to_owned()));
        for (system, option, expected) in [
            ("cmake", "-DCMAKE_C_FLAGS:STRING=-x", Some("-DCMAKE_C_FLAGS:STRING=-a '-I/b c' -x")),
            ("cmake", "-DCMAKE_CXX_FLAGS=-x", None),
            ("meson", "-Dc_link_args=-x", Some("-Dc_link_args=-l -x")),
            ("meson", "-Dc_args=['-x']", Some(r#"-Dc_args=["-a","-I/b c",'-x']"#)),
            ("hone", "-Dc_args=-x", None),
        ] {
            assert_eq!(keeping(&flags, system, option).as_deref(), expected);
        }
    }
}
