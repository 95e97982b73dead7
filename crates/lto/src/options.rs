//! What a user can choose about staged links.

use bstr::ByteSlice;
use hone_cc::response_file;

const BACKEND_FLAGS: &str = "backend-flags";
const MERGE_MODULES: &str = "merge-modules";
const ORDER_INPUTS: &str = "order-inputs";

#[derive(Clone, Default)]
pub struct Options {
    /// For `clang -cc1` in each backend, after the link's own.
    pub backend_flags: Vec<String>,
    pub merges_modules: bool,
    pub orders_inputs: bool,
}

impl Options {
    /// Adds flags, as a response file would hold them.
    #[must_use]
    pub fn with_backend_flags(mut self, flags: &[u8]) -> Self {
        let flags = response_file::split(flags);
        // The backends run `clang -cc1` directly, so `-Xclang` is dropped.
        let flags = flags.iter().map(|flag| flag.to_str_lossy()).filter(|flag| flag != "-Xclang");
        self.backend_flags.extend(flags.map(Into::into));
        self
    }

    /// Differs between options that can give different files. Empty for the defaults.
    pub fn fingerprint(&self) -> String {
        let Self { backend_flags, merges_modules, orders_inputs } = self;
        let parts = [
            (!backend_flags.is_empty()).then(|| format!("{BACKEND_FLAGS}={backend_flags:?}")),
            merges_modules.then(|| MERGE_MODULES.into()),
            orders_inputs.then(|| ORDER_INPUTS.into()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_choice_has_its_own_fingerprint() {
        let all = [
            Options::default(),
            Options { merges_modules: true, ..Options::default() },
            Options { orders_inputs: true, ..Options::default() },
            Options::default().with_backend_flags(b"-a -b"),
            Options::default().with_backend_flags(b"'-a -b'"),
        ];
        let mut prints = all.map(|options| options.fingerprint());
        assert_eq!(prints[0], "");
        prints.sort();
        assert!(prints.windows(2).all(|pair| pair[0] != pair[1]));
    }
}
