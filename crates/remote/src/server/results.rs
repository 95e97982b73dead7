//! hone's results in the server's action cache. A key is kept as an action that is never run, and
//! its candidates as that action's output files.

use super::connection::{Call, service};
use super::upload::Source;
use super::{Listing, Server};
use crate::link::Lane;
use crate::wire::{self, api};
use crate::{Blob, RemoteError, SharedResult};
use api::action_cache_client::ActionCacheClient;
use futures_util::future::join_all;
use hone_base::{Digest, lock};
use prost::Message;
use std::path::PathBuf;
use tonic::Code;

/// A new format has new keys, so it never meets an old one's results.
const FORMAT: &str = "hone-results-v1";
const CANDIDATES: &str = "candidates/";

impl Server {
    pub async fn look_up(&self, key: Digest) -> Result<Vec<SharedResult>, RemoteError> {
        let listing = self.listing(key).await?;
        let mut results = Vec::new();
        for bytes in join_all(listing.iter().map(|(_, blob)| self.downloads.bytes(*blob))).await {
            match bytes {
                Err(RemoteError::Gone | RemoteError::Unfit(_)) => {}
                bytes => results.extend(wire::unpack(&bytes?)),
            }
        }
        lock(&self.listings).insert(key, listing);
        Ok(results)
    }

    /// Two machines that do this at once may lose one of their candidates, which is only a miss.
    pub async fn share(
        &self,
        key: Digest,
        result: SharedResult,
        files: Vec<(Blob, PathBuf)>,
        is_new: bool,
    ) -> Result<(), RemoteError> {
        self.connection.link.check(Lane::Update)?;
        let known = lock(&self.listings).remove(&key);
        let mut listing = match known {
            Some(listing) => listing,
            None => self.listing(key).await?,
        };
        if !is_new && listing.iter().any(|it| it.0 == result.id) {
            return Ok(());
        }
        let packed = wire::pack(&result);
        wire::list_first(&mut listing, (result.id, Blob::of(&packed)));

        // Servers keep what a result names for as long as they keep the result.
        let file = |path, blob| api::OutputFile {
            path,
            digest: Some(wire::digest(blob)),
            ..Default::default()
        };
        let candidates = listing.iter().enumerate();
        let candidates = candidates
            .map(|(place, (id, blob))| file(format!("{CANDIDATES}{place:02}-{id}"), *blob));
        let newest = files.iter().enumerate();
        let newest = newest.map(|(place, (blob, _))| file(format!("newest/{place:06}"), *blob));
        let (action, messages) = action_for(key);
        let output_files = candidates.chain(newest).collect();
        let request = api::UpdateActionResultRequest {
            instance_name: self.connection.instance(),
            action_digest: Some(wire::digest(action)),
            action_result: Some(api::ActionResult { output_files, ..Default::default() }),
            digest_function: wire::SHA256,
            ..Default::default()
        };
        let messages = messages.into_iter().chain([packed]);
        let messages = messages.map(|it| (Blob::of(&it), Source::Bytes(it.into())));
        let files = files.into_iter().map(|(blob, file)| (blob, Source::File(file)));
        self.uploads.ensure(files.chain(messages).collect()).await?;
        let update = |call: Call| {
            let request = call.request(request.clone());
            async move { service!(ActionCacheClient, call.channel).update_action_result(request).await }
        };
        let refused = |status| self.connection.link.fault(Lane::Update, "keep a result", &status);
        self.connection.call(Lane::Update, 0, update).await?.map(drop).map_err(refused)
    }

    async fn listing(&self, key: Digest) -> Result<Listing, RemoteError> {
        let files =
            self.action_result(action_for(key).0, None).await?.unwrap_or_default().output_files;
        let entry = |file: &api::OutputFile| {
            let id = Digest::parse(file.path.strip_prefix(CANDIDATES)?.split_once('-')?.1)?;
            Some((id, wire::blob(file.digest.as_ref())?))
        };
        Ok(files.iter().filter_map(entry).take(wire::MAX_CANDIDATES).collect())
    }

    /// The server may put the content of the file `inline` in its answer.
    pub(super) async fn action_result(
        &self,
        action: Blob,
        inline: Option<&str>,
    ) -> Result<Option<api::ActionResult>, RemoteError> {
        let (connection, link) = (&self.connection, &self.connection.link);
        let get = |call: Call| {
            let request = call.request(api::GetActionResultRequest {
                instance_name: connection.instance(),
                action_digest: Some(wire::digest(action)),
                inline_output_files: inline.map(String::from).into_iter().collect(),
                digest_function: wire::SHA256,
                ..Default::default()
            });
            async move {
                match service!(ActionCacheClient, call.channel).get_action_result(request).await {
                    Err(status) if status.code() == Code::NotFound => Ok(None),
                    answer => answer.map(|it| Some(it.into_inner())),
                }
            }
        };
        match connection.call(Lane::LookUp, 0, get).await? {
            Ok(result) => Ok(result),
            Err(status) => Err(link.fault(Lane::LookUp, "look up a result", &status)),
        }
    }
}

/// The action that stands for `key`, and the messages that a server may require before it keeps a result.
fn action_for(key: Digest) -> (Blob, [Vec<u8>; 2]) {
    let command =
        api::Command { arguments: vec![FORMAT.into()], ..Default::default() }.encode_to_vec();
    let action = api::Action {
        command_digest: Some(wire::digest(Blob::of(&command))),
        input_root_digest: Some(wire::digest(Blob::of(b""))),
        salt: key.0.into(),
        ..Default::default()
    };
    let action = action.encode_to_vec();
    (Blob::of(&action), [command, action])
}
