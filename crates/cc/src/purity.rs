//! Which commands may be pure. A line must be made of known tools, which earns it a trace, and the
//! trace must then show nothing else. Programs are accepted by name, never refused by name.

mod review;
mod script;
mod steps;

pub use steps::{Generator, Recognized};

use crate::Checkout;
use hone_graph::{Evidence, Purity, Review, Terms};
use std::sync::Arc;

pub struct CommandPurity {
    pub terms: Terms,
    pub recognized: Recognized,
    pub checkout: Option<Arc<Checkout>>,
    /// Whether its debug information is told not to name the build directory.
    pub hides_directory: bool,
}

impl Purity for CommandPurity {
    fn terms(&self) -> &Terms {
        &self.terms
    }

    fn identify(&self, command: &[u8]) -> Vec<u8> {
        match &self.checkout {
            Some(checkout) if self.hides_directory => checkout.identify(command),
            _ => command.to_vec(),
        }
    }

    fn spell(&self, path: &[u8]) -> Vec<u8> {
        self.checkout.as_ref().map_or_else(|| path.to_vec(), |checkout| checkout.spell(path))
    }

    fn review(&self, evidence: &Evidence<'_>) -> Review {
        review::review(self, evidence)
    }
}
