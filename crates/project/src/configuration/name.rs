//! The names of the build directories that hone chooses.

use super::{Configuration, Lto, untyped};
use hone_base::Digest;
use std::path::Path;

const LONGEST: usize = 80;

impl Configuration {
    /// Such as `release-thin` or `default-clang-BUILD_TESTING_OFF`. Where the words lose something,
    /// a few digits keep configurations apart. The prefix is left out, so that installing builds nothing anew.
    pub fn directory_name(&self) -> String {
        let this = self.clone().normalized();
        let build_type = this.variable("CMAKE_BUILD_TYPE").map(str::to_lowercase);
        let mode = this.mode.map(|it| it.name().to_owned()).or(build_type);
        let mut words: Vec<_> =
            this.preset.iter().chain(&this.generator).chain(&this.target).cloned().collect();
        words.extend(mode.or(this.preset.is_none().then(|| "default".into())));
        words.extend(this.lto.map(|it| if it == Lto::Thin { "thin" } else { "nolto" }.to_owned()));
        words.extend(this.sanitizers().iter().cloned());
        words.extend(this.has_profile().then(|| "profile".to_owned()));

        for (name, value) in this.variables.iter().filter(|it| it.0 != "CMAKE_BUILD_TYPE") {
            let names_tool = ["CC", "CXX", "FC"].contains(&&**name) || name.ends_with("_LAUNCHER");
            words.push(if names_tool { value.clone() } else { format!("{name}_{value}") });
        }
        words.extend(this.defines.iter().map(|(name, value)| format!("{}_{value}", untyped(name))));
        let for_cmake = this.toolchain_file.iter().chain(&this.cache_file);
        let files = for_cmake.chain(&this.cross_files).chain(&this.native_files);
        words.extend(files.map(|it| it.to_string_lossy().into_owned()));
        words.extend(this.generator_arguments.iter().cloned());

        let simple: Vec<_> = words.iter().map(|it| simplified(it)).collect();
        let mut name = simple.join("-");
        let is_lossy = |(word, simple): (&String, &String)| word.replace('+', "x") != *simple;
        if name.len() > LONGEST || words.iter().zip(&simple).any(is_lossy) {
            name.truncate(name.floor_char_boundary(LONGEST));
            let digits = &Digest::of(words.join("\0").as_bytes()).short()[..4];
            name = format!("{name}-{digits}").trim_start_matches('-').into();
        }
        name
    }
}

/// With only the last part of each path, and no character that a shell or a regular expression minds.
fn simplified(text: &str) -> String {
    let last_part = |word: &str| match word.split_once('/') {
        Some((before, _)) => {
            format!("{before} {}", Path::new(word).file_name().unwrap_or_default().display())
        }
        None => word.into(),
    };
    let text = text.split(' ').map(last_part).collect::<Vec<_>>().join(" ").replace('+', "x");
    let parts = text.split(|c: char| !c.is_alphanumeric() && !"-.".contains(c));
    let parts = parts.map(|it| it.trim_matches(['-', '.'])).filter(|it| !it.is_empty());
    parts.collect::<Vec<_>>().join("_")
}

#[cfg(test)]
mod tests {
    use super::*;
    use hone_cc::Mode;

    fn name(variables: &[(&str, &str)], defines: &[(&str, &str)]) -> String {
        let map =
            |pairs: &[(&str, &str)]| pairs.iter().map(|&(a, b)| (a.into(), b.into())).collect();
        Configuration { variables: map(variables), defines: map(defines), ..Default::default() }
            .directory_name()
    }

    #[test]
    fn a_name_says_what_was_asked_for_and_the_prefix_is_no_part_of_it() {
        let (mode, lto, prefix) = (Some(Mode::Release), Some(Lto::Thin), Some("/x".into()));
        let release = Configuration { mode, lto, prefix, ..Default::default() };
        assert_eq!(release.directory_name(), "release-thin");
        assert_eq!(name(&[], &[]), "default");
        let with_clang = name(&[("CC", "clang-22"), ("CXX", "clang++-22")], &[]);
        assert_eq!(with_clang, "default-clang-22-clangxx-22");
        let with_option = name(&[("CMAKE_BUILD_TYPE", "Debug")], &[("WITH_X:BOOL", "ON")]);
        assert_eq!(with_option, "debug-WITH_X_ON");
    }

    #[test]
    fn values_that_a_name_cannot_hold_still_get_directories_of_their_own() {
        let (one, other) = (name(&[("CC", "/a/gcc")], &[]), name(&[("CC", "/b/gcc")], &[]));
        assert!(
            one.starts_with("default-gcc-") && other.starts_with("default-gcc-") && one != other
        );
        let long = |end: &str| name(&[], &[("A", &("é/../x".repeat(100) + end))]);
        assert!(long("1") != long("2") && long("1").len() < 90 && !long("1").contains('/'));
    }
}
