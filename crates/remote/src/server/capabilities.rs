//! What a server says that it can do.

use super::connection::{Call, Connection, service};
use crate::RemoteError;
use crate::link::Lane;
use crate::wire::{self, api};
use api::capabilities_client::CapabilitiesClient;
use tonic::Code;

/// Servers take messages of 4 MiB, framing included, whatever more they advertise.
const LARGEST_BATCH: u64 = (4 << 20) - (64 << 10);
/// For a server that names no limit. Buildbarn is one, and is often set up to take 2 MiB.
const USUAL_BATCH: u64 = (2 << 20) - (64 << 10);

#[derive(Clone, Copy)]
pub struct Capabilities {
    pub largest_batch: u64,
    pub largest_blob: u64,
    pub compresses_streams: bool,
    pub compresses_batches: bool,
    pub takes_results: bool,
    pub executes: bool,
    pub version: Option<(i32, i32)>,
}

impl Capabilities {
    pub async fn ask(connection: &Connection) -> Result<Self, RemoteError> {
        let ask = |call: Call| async move {
            let request = api::GetCapabilitiesRequest { instance_name: connection.instance() };
            service!(CapabilitiesClient, call.channel).get_capabilities(call.request(request)).await
        };
        let link = &connection.link;
        let answer = match connection.call(Lane::LookUp, 0, ask).await {
            Ok(Ok(answer)) => answer.into_inner(),
            // NativeLink offers this service only where it is set up to.
            Ok(Err(status)) if status.code() == Code::Unimplemented => Default::default(),
            Ok(Err(status)) => {
                return Err(link.close(link.complaint(
                    Lane::LookUp,
                    "say what it can do",
                    &status,
                )));
            }
            Err(RemoteError::Server(message) | RemoteError::Unfit(message)) => {
                return Err(link.close(message));
            }
            Err(other) => return Err(other),
        };
        let cache = answer.cache_capabilities.unwrap_or_default();
        if !cache.digest_functions.is_empty() && !cache.digest_functions.contains(&wire::SHA256) {
            return Err(link.give_up("does not take SHA-256, the only digest that hone uses"));
        }
        let limit = |bytes: i64| u64::try_from(bytes).ok().filter(|&it| it > 0);
        let takes_sha256 = |it: &api::ExecutionCapabilities| {
            [0, wire::SHA256].contains(&it.digest_function)
                || it.digest_functions.contains(&wire::SHA256)
        };
        Ok(Self {
            largest_batch: limit(cache.max_batch_total_size_bytes)
                .map_or(USUAL_BATCH, |it| it.min(LARGEST_BATCH)),
            largest_blob: limit(cache.max_cas_blob_size_bytes).unwrap_or(u64::MAX),
            compresses_streams: cache.supported_compressors.contains(&wire::ZSTD),
            compresses_batches: cache.supported_batch_update_compressors.contains(&wire::ZSTD),
            takes_results: cache
                .action_cache_update_capabilities
                .is_none_or(|it| it.update_enabled),
            executes: answer
                .execution_capabilities
                .is_some_and(|it| it.exec_enabled && takes_sha256(&it)),
            version: answer.high_api_version.map(|it| (it.major, it.minor)),
        })
    }
}
