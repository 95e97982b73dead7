//! What a user is told of a call that has failed.

use super::{Failure, Lane, Link, Outlook};
use crate::Address;

const LONGEST_QUOTE: usize = 500;
const READ_ONLY_HINT: &str =
    "\nhint: HONE_REMOTE_READ_ONLY=on reads the remote cache, and never writes to it";

impl Link {
    pub fn complaint(&self, lane: Lane, what: &str, failure: &impl Failure) -> String {
        let (cause, hint) = (self.describe(failure), self.hint(failure));
        self.message(&match (failure.outlook(), lane) {
            (Outlook::Denied, Lane::LookUp | Lane::Download) => {
                let advice = self.credentials.advice();
                format!("refuses hone's credentials: {cause}\nhint: {advice}")
            }
            (_, Lane::Upload | Lane::Update) if hint.is_empty() => {
                format!("could not {what}: {cause}{READ_ONLY_HINT}")
            }
            _ => format!("could not {what}: {cause}{hint}"),
        })
    }

    /// For a server that says that it takes no results.
    pub fn close_updates(&self) -> String {
        self.close_lane(Lane::Update, self.message(&format!("takes no results{READ_ONLY_HINT}")))
    }

    /// `what` completes "the server …".
    pub fn message(&self, what: &str) -> String {
        let withheld = self.settings.withheld.as_ref().map(|it| format!("\nnote: {it}"));
        format!("{} {what}{}", self.settings.address.title(), withheld.unwrap_or_default())
    }

    pub fn report_damage(&self) {
        self.warn(self.message("sent a file that does not match its digest, which was not used"));
    }

    /// A server's words may quote a secret, or try to steer a terminal.
    pub(super) fn describe(&self, failure: &impl Failure) -> String {
        let text = self.credentials.hide(&failure.cause()).replace(char::is_control, " ");
        text.chars().take(LONGEST_QUOTE).collect()
    }

    pub(super) fn hint(&self, failure: &impl Failure) -> String {
        let hint = failure.hint(self).or_else(|| self.hint_for_tls(failure));
        hint.map(|it| format!("\nhint: {it}")).unwrap_or_default()
    }

    fn hint_for_tls(&self, failure: &impl Failure) -> Option<String> {
        let (text, settings) = (failure.cause().to_lowercase(), &self.settings);
        let scheme = if settings.address.is_plain() { "http" } else { "grpc" };
        let without = format!("or without TLS, its address starts with {scheme}://");
        Some(match () {
            () if self.has_answered() || failure.outlook() != Outlook::Unreachable => return None,
            () if matches!(settings.address, Address::Folder(_) | Address::Socket(_)) => {
                return None;
            }
            () if ["refused", "lookup"].iter().any(|it| text.contains(it)) => {
                return None;
            }
            () if text.contains("invalid peer certificate") => {
                "remote.ca-file names the certificate to trust, which must be for this host".into()
            }
            () if text.contains("invalid http version") => {
                "if it is a Remote Execution API server, its address starts with grpc://".into()
            }
            () if !settings.is_secure() => {
                format!("if it uses TLS, its address starts with {scheme}s://")
            }
            () if settings.identity.is_none() => {
                format!("it may want remote.cert-file and remote.key-file; {without}")
            }
            () => format!("it may not trust remote.cert-file; {without}"),
        })
    }
}

/// The text of the error at the bottom of a chain.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |it| it.source()).last().unwrap_or(error).to_string()
}
