//! What a user can choose about staged links.

#[derive(Clone, Default)]
pub struct Options {}

impl Options {
    /// The names of the settings, as they stand under `[lto]` in `hone.toml`.
    pub const NAMES: &[&str] = &[];

    /// `setting` gives the value of one of [`Self::NAMES`], if the user has set it.
    pub fn read(_setting: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        Ok(Self {})
    }

    /// Differs between options that can give different files. Empty for the defaults.
    pub fn fingerprint(&self) -> String {
        String::new()
    }
}
