//! `hone init`: the files of a new project.

use anyhow::{Result, ensure};
use hone_base::{OrCannot, publish};
use hone_project::BUILD_FILE;
use std::io::Write;
use std::path::Path;

const BUILD: &str = r#"project("@name@", version = "0.1.0", @standard@)

lib = cc_library(
    "@name@",
    srcs = glob(["src/*.@c@"], exclude = ["src/main.@c@"]),
    public_includes = ["include"],
    shared = option.bool("shared", default = False, help = "Build a shared library"),
)
app = cc_binary("@name@", srcs = ["src/main.@c@"], deps = [lib])
cc_test("@name@_test", srcs = glob(["tests/*.@c@"]), deps = [lib])

install(app, lib)
"#;
const HEADER: &str = "#pragma once\n\nint @symbol@_add(int a, int b);\n";
const LIBRARY: &str = "#include \"@name@.h\"\n\nint @symbol@_add(int a, int b) { return a + b; }\n";
const MAIN: &str = "#include \"@name@.h\"\n\n#include <@stdio@>\n\n\
    int main(@void@) {\n  @std@printf(\"2 + 3 = %d\\n\", @symbol@_add(2, 3));\n  return 0;\n}\n";
const TEST: &str =
    "#include \"@name@.h\"\n\nint main(@void@) { return @symbol@_add(2, 3) == 5 ? 0 : 1; }\n";
/// clangd looks for the commands only beside the sources, or in `build`.
const CLANGD: &str = "CompileFlags:\n  CompilationDatabase: hone-out\n";
/// The build file for a directory that has sources already.
const ADOPTING: &str = r#"project("@name@", version = "0.1.0")

app = cc_binary(
    "@name@",
    srcs = glob([@patterns@]),
    includes = [@includes@],
)

install(app)
"#;

pub fn init(directory: &Path, is_cxx: bool) -> Result<i32> {
    let build_file = directory.join(BUILD_FILE);
    ensure!(build_file.symlink_metadata().is_err(), "{} is there already", build_file.display());
    std::fs::create_dir_all(directory).or_cannot("create", directory)?;
    let own =
        directory.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let name = own.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let name = match name.trim_matches(['_', '-']) {
        "" | "main" => "app",
        name => name,
    };
    let lead = if name.starts_with(|c: char| c.is_ascii_digit()) { "lib" } else { "" };
    let (symbol, patterns) =
        (lead.to_owned() + &name.replace('-', "_"), source_patterns(directory));
    let values = [
        ("@name@", name),
        ("@symbol@", &symbol),
        ("@patterns@", &patterns),
        ("@includes@", if directory.join("include").is_dir() { "\"include\"" } else { "" }),
        ("@c@", if is_cxx { "cc" } else { "c" }),
        ("@standard@", if is_cxx { "cxx_standard = \"c++20\"" } else { "c_standard = \"c17\"" }),
        ("@stdio@", if is_cxx { "cstdio" } else { "stdio.h" }),
        ("@std@", if is_cxx { "std::" } else { "" }),
        ("@void@", if is_cxx { "" } else { "void" }),
    ];
    let fill = |text: &str| {
        values.iter().fold(text.to_owned(), |text, (mark, value)| text.replace(mark, value))
    };
    let files = match patterns.is_empty() {
        true => vec![
            (BUILD_FILE, BUILD),
            ("include/@name@.h", HEADER),
            ("src/@name@.@c@", LIBRARY),
            ("src/main.@c@", MAIN),
            ("tests/@name@_test.@c@", TEST),
        ],
        false => vec![(BUILD_FILE, ADOPTING)],
    };
    for (file, text) in files.into_iter().chain([(".clangd", CLANGD)]) {
        let file = directory.join(fill(file));
        if file.symlink_metadata().is_err() {
            publish(&file, fill(text).as_bytes()).or_cannot("write", &file)?;
            let _ = writeln!(std::io::stderr(), "hone: wrote {}", file.display());
        }
    }
    let _ = writeln!(std::io::stderr(), "hone: now, in that directory, try `hone run {name}`");
    Ok(0)
}

/// The glob patterns that match a source at the top or in `src`, as the items of a list.
fn source_patterns(directory: &Path) -> String {
    let mut patterns = Vec::new();
    for folder in ["", "src/"] {
        let entries = directory.join(folder).read_dir().into_iter().flatten().flatten();
        let files: Vec<_> = entries.map(|it| it.path()).collect();
        let is_used = |suffix: &&str| {
            files.iter().any(|file| file.extension().is_some_and(|it| it == *suffix))
        };
        let extensions = ["c", "cc", "cpp", "cxx"].into_iter().filter(is_used);
        patterns.extend(extensions.map(|it| format!("\"{folder}*.{it}\"")));
    }
    patterns.join(", ")
}
