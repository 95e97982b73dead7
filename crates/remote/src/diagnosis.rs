//! For `hone doctor`: tries each thing that a build asks of the server, in order.

use crate::credentials::unique_name;
use crate::{Client, Remote, RemoteError, SharedResult};
use hone_base::{Cancel, Digest};
use std::time::Instant;

/// What works, or else what is wrong.
pub type Finding = Result<String, String>;

impl Client {
    /// Stops at the first thing that fails.
    pub fn diagnose(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let result = self.with_server(&Cancel::default(), async |server| {
            let (capabilities, key) = (&server.capabilities, Digest::of(unique_name().as_bytes()));
            let version =
                capabilities.version.map(|(major, minor)| format!(", API {major}.{minor}"));
            let compression = if capabilities.compresses_streams { ", with zstd" } else { "" };
            let address = &self.settings().address;
            let version = version.unwrap_or_default();
            findings.push(Ok(format!("connected to {address}{version}{compression}")));

            let started = Instant::now();
            server.look_up(key).await?;
            findings.push(Ok(format!("its cache answers in {} ms", started.elapsed().as_millis())));
            if !self.policy().is_read_only {
                let (queries, outputs, diagnostics) = Default::default();
                let result = SharedResult { queries, id: key, outputs, diagnostics };
                let kept = server.share(key, result, Vec::new());
                findings.push(match kept.await {
                    Err(RemoteError::Server(message)) => {
                        Err(message + "\nhint: HONE_REMOTE_READ_ONLY=on only reads its cache")
                    }
                    _ if server.look_up(key).await?.is_empty() => {
                        Err("its cache takes a result, and does not give it back".into())
                    }
                    _ => Ok("its cache keeps results".into()),
                });
            }
            Ok(())
        });
        findings.extend(result.err().map(|fault| match fault {
            RemoteError::Server(message) => Err(message),
            fault => Err(format!("the server failed: {fault:?}")),
        }));
        findings
    }
}
