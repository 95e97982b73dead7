//! For `hone doctor`: tries each thing that a build asks of the server, in order.

use crate::credentials::unique_name;
use crate::server::Server;
use crate::{Client, Remote, RemoteError, SharedResult};
use hone_base::{Cancel, Digest};
use std::time::{Duration, Instant};

/// What works, or else what is wrong.
pub type Finding = Result<String, String>;

impl Client {
    /// Stops at the first thing that fails.
    pub fn diagnose(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let result = self.with_backend(&Cancel::default(), async |server| {
            let (address, key) = (&self.settings().address, Digest::of(unique_name().as_bytes()));
            findings.push(Ok(match server.server().map(|it| &it.capabilities) {
                Some(capabilities) => {
                    let version = capabilities.version.map(|it| format!(", API {}.{}", it.0, it.1));
                    let packing = if capabilities.compresses_streams { ", with zstd" } else { "" };
                    format!("connected to {address}{}{packing}", version.unwrap_or_default())
                }
                None => format!("{address} is a plain cache"),
            }));

            let started = Instant::now();
            server.look_up(key).await?;
            findings.push(Ok(format!("its cache answers in {} ms", started.elapsed().as_millis())));
            if server.server().is_some_and(Server::leaves_results_to_workers) {
                findings.push(Ok("only its workers add results".into()));
            } else if !self.policy().is_read_only {
                let (queries, outputs, diagnostics) = Default::default();
                let result = SharedResult { queries, id: key, outputs, diagnostics };
                let kept = server.share(key, result, Vec::new(), true);
                findings.push(match kept.await {
                    Err(RemoteError::Server(message)) => Err(message),
                    Err(RemoteError::Unfit(line)) => Err(self.take_warning().unwrap_or(line)),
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
            RemoteError::Unfit(line) => Err(self.take_warning().unwrap_or(line)),
            fault => Err(format!("the server failed: {fault:?}")),
        }));
        self.settle(Duration::ZERO);
        findings.extend(self.take_warning().map(Err));
        findings.dedup();
        findings
    }
}
