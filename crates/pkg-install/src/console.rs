//! What an installation tells the person who waits for it.

pub trait Console {
    fn inform(&mut self, message: &str);

    fn warn(&mut self, message: &str);

    /// Part of a download has arrived. Like [`Self::activity`], it stands only until the next call.
    fn received(&mut self, name: &str, bytes: u64, total: Option<u64>);

    /// A step of a build goes on, and has added `output` to its log.
    fn activity(&mut self, step: &str, output: &str);

    /// Whether it shows all of that output, which two builds at once would jumble.
    fn is_verbose(&self) -> bool {
        false
    }
}
