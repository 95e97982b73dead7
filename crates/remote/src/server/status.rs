//! What the statuses of gRPC mean for a call.

use crate::link::{Failure, Link, Outlook, root_cause};
use bazel_remote_apis::google::rpc;
use prost::Message;
use std::error::Error;
use tonic::{Code, Status};
use tonic_types::StatusExt;

impl Failure for Status {
    fn outlook(&self) -> Outlook {
        let asked = self.get_details_retry_info().and_then(|it| it.retry_delay);
        match self.code() {
            _ if is_too_large(self) => Outlook::Final,
            // Only an error of the transport has a source.
            _ if self.source().is_some() => Outlook::Unreachable,
            Code::Unauthenticated | Code::PermissionDenied => Outlook::Denied,
            code if asked.is_some()
                || [Code::Unavailable, Code::ResourceExhausted].contains(&code) =>
            {
                Outlook::Busy(asked)
            }
            Code::Unknown
            | Code::Aborted
            | Code::Cancelled
            | Code::DeadlineExceeded
            | Code::Internal => Outlook::Passing,
            _ => Outlook::Final,
        }
    }

    fn cause(&self) -> String {
        match (self.source(), self.message()) {
            (Some(source), _) => root_cause(source),
            (None, "") => format!("{:?}", self.code()),
            (None, message) => format!("{} ({:?})", message.trim(), self.code()),
        }
    }

    fn hint(&self, _: &Link) -> Option<String> {
        let names_instance = matches!(self.code(), Code::InvalidArgument | Code::NotFound)
            && self.message().to_lowercase().contains("instance");
        names_instance.then(|| "check remote.instance".into())
    }
}

/// Whether a smaller message might be taken. Buildbarn calls a large batch an invalid argument,
/// and gRPC's libraries call a large message an exhausted resource, or out of range.
pub fn is_too_large(status: &Status) -> bool {
    match status.code() {
        Code::InvalidArgument | Code::OutOfRange => true,
        Code::ResourceExhausted => ["larger than", "too large", "maximum size"]
            .iter()
            .any(|it| status.message().contains(it)),
        _ => false,
    }
}

/// A status that came inside an answer. `None` if it says that all is well.
pub fn embedded(status: Option<rpc::Status>) -> Option<Status> {
    let status = status.filter(|it| it.code != 0)?;
    let details = status.encode_to_vec().into();
    Some(Status::with_details(Code::from(status.code), status.message, details))
}
