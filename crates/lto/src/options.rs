//! What a user can choose about staged links.

use bstr::ByteSlice;
use hone_cc::response_file;

const BACKEND_FLAGS: &str = "backend-flags";
const MERGE_MODULES: &str = "merge-modules";
const ORDER_INPUTS: &str = "order-inputs";

#[derive(Clone, Default)]
pub struct Options {
    /// For `clang -cc1` in each backend, after the link's own.
    pub(crate) backend_flags: Vec<String>,
    pub(crate) merges_modules: bool,
    pub(crate) orders_inputs: bool,
}

impl Options {
    /// The names of the settings, as they stand under `[lto]` in `hone.toml`.
    pub const NAMES: &[&str] = &[BACKEND_FLAGS, MERGE_MODULES, ORDER_INPUTS];

    /// `setting` gives the value of one of [`Self::NAMES`], if the user has set it.
    pub fn read(setting: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let switch = |name: &str| match setting(name).as_deref() {
            Some("on") => Ok(true),
            None | Some("off" | "") => Ok(false),
            Some(other) => Err(format!(
                "HONE_LTO_{} (or `{name}` under [lto]) must be `on` or `off`, not `{other}`",
                name.to_uppercase().replace('-', "_")
            )),
        };
        let options = Self {
            backend_flags: Vec::new(),
            merges_modules: switch(MERGE_MODULES)?,
            orders_inputs: switch(ORDER_INPUTS)?,
        };
        Ok(options.with_backend_flags(setting(BACKEND_FLAGS).unwrap_or_default().as_bytes()))
    }

    /// Adds flags, as a response file would hold them.
    #[must_use]
    pub fn with_backend_flags(mut self, flags: &[u8]) -> Self {
        let flags = response_file::split(flags);
        // The backends are what `-Xclang` speaks to.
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

    fn fingerprint(name: &str, value: &str) -> Result<String, String> {
        let options = Options::read(&|wanted| (wanted == name).then(|| value.to_owned()))?;
        Ok(options.fingerprint())
    }

    #[test]
    fn each_choice_has_its_own_fingerprint_and_a_bad_value_is_named() {
        let mut prints = [
            (MERGE_MODULES, "off"),
            (MERGE_MODULES, "on"),
            (ORDER_INPUTS, "on"),
            (BACKEND_FLAGS, "-a -b"),
            (BACKEND_FLAGS, "'-a -b'"),
        ]
        .map(|(name, value)| fingerprint(name, value).unwrap());
        assert_eq!(prints[0], "");
        prints.sort();
        assert!(prints.windows(2).all(|pair| pair[0] != pair[1]));
        assert!(fingerprint(ORDER_INPUTS, "yes").unwrap_err().contains("HONE_LTO_ORDER_INPUTS"));
    }
}
