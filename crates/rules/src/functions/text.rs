//! Functions of text alone.

use anyhow::Error;
use starlark::environment::GlobalsBuilder;
use starlark::starlark_module;

#[starlark_module]
pub fn text_functions(builder: &mut GlobalsBuilder) {
    /// Any text as a string literal of C, for a define or a generated source.
    ///
    /// # Examples
    /// ```python
    /// greeting = option.string("greeting", default = "it's \"here\"")
    /// cc_binary("app", srcs = ["hello.c"], defines = {"GREETING": c_string(greeting)})
    /// ```
    fn c_string(#[starlark(require = pos)] text: &str) -> anyhow::Result<String> {
        let escape = |c: char| match c {
            // Two question marks may start a trigraph.
            '"' | '\\' | '?' => format!("\\{c}"),
            '\n' => "\\n".into(),
            _ if c.is_ascii_control() => format!("\\{:03o}", u32::from(c)),
            _ => c.into(),
        };
        Ok(format!("\"{}\"", text.chars().map(escape).collect::<String>()))
    }

    /// Splits flags as a shell would, such as the output of a `*-config` program. With `sysroot`, the directories
    /// of `-I`, `-L` and the like are put under it, unless they are there already.
    fn split_flags(
        #[starlark(require = pos)] text: &str,
        #[starlark(require = named, default = "")] sysroot: &str,
    ) -> anyhow::Result<Vec<String>> {
        Ok(hone_cc::pkg_config::flags(text.as_bytes(), sysroot))
    }

    /// Whether a version is in a range such as `">=1.2, <2, !=1.5"`. `"1.2"` stands for every 1.2.x, and `"=1.2"`
    /// for one version. Only alpha, beta and rc come before a release.
    fn version_matches(version: &str, range: &str) -> anyhow::Result<bool> {
        hone_cc::version::is_in_range(version, range).map_err(Error::msg)
    }
}
