//! A cluster with a long way to it and no end of workers, for `bench/run remote`.
//!
//! Usage: `simulated_cluster LATENCY_MS ACTION_MS`, in a copy of the project. It prints its port. When
//! its input ends, it prints the most actions that it has had at once, their sum in seconds, and the
//! number of calls.
//!
//! It really runs the first compile, and answers each of the others with that trace under another name.

mod any_call;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::{bytestream, longrunning, protobuf};
use bstr::ByteSlice;
use futures_util::{FutureExt, StreamExt, stream};
use hone_base::Digest;
use hone_graph::Value;
use hone_remote::{Blob, Request, Response, agent};
use prost::Message;
use std::collections::HashMap;
use std::io::Write;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use tonic::Status;

#[derive(Default)]
struct Cluster {
    action_time: Duration,
    /// By hash.
    blobs: Mutex<HashMap<String, Vec<u8>>>,
    /// The first source's name without its ending, and its report.
    pattern: OnceLock<(String, Vec<u8>)>,
    running: AtomicUsize,
    most_running: AtomicUsize,
    finished: AtomicUsize,
    calls: AtomicUsize,
}

fn read<M: Message + Default>(bytes: &[u8]) -> Result<M, Status> {
    M::decode(bytes).map_err(|error| Status::invalid_argument(error.to_string()))
}

impl Cluster {
    fn get(&self, digest: &Option<api::Digest>) -> Result<Vec<u8>, Status> {
        let found = digest.as_ref().and_then(|it| self.blobs.lock().ok()?.get(&it.hash).cloned());
        found.ok_or_else(|| Status::not_found("no such blob"))
    }

    fn put(&self, data: Vec<u8>) -> Option<api::Digest> {
        let Blob { digest, size } = Blob::of(&data);
        self.blobs.lock().ok()?.insert(digest.to_string(), data);
        Some(api::Digest { hash: digest.to_string(), size_bytes: size as i64 })
    }

    async fn answer(&self, method: &str, messages: &[Vec<u8>]) -> Result<Vec<u8>, Status> {
        let first = messages.first().map_or(&[][..], Vec::as_slice);
        Ok(match method {
            "GetCapabilities" => {
                let execution =
                    api::ExecutionCapabilities { exec_enabled: true, ..Default::default() };
                let execution_capabilities = Some(execution);
                api::ServerCapabilities { execution_capabilities, ..Default::default() }
                    .encode_to_vec()
            }
            "GetActionResult" => return Err(Status::not_found("the cache is always empty")),
            "UpdateActionResult" => api::ActionResult::default().encode_to_vec(),
            "FindMissingBlobs" => {
                let mut digests = read::<api::FindMissingBlobsRequest>(first)?.blob_digests;
                digests.retain(|it| self.get(&Some(it.clone())).is_err());
                api::FindMissingBlobsResponse { missing_blob_digests: digests }.encode_to_vec()
            }
            "BatchUpdateBlobs" => {
                let blobs = read::<api::BatchUpdateBlobsRequest>(first)?.requests.into_iter();
                let responses = blobs.map(|it| api::batch_update_blobs_response::Response {
                    digest: self.put(it.data),
                    status: Some(Default::default()),
                });
                api::BatchUpdateBlobsResponse { responses: responses.collect() }.encode_to_vec()
            }
            "BatchReadBlobs" => {
                let digests = read::<api::BatchReadBlobsRequest>(first)?.digests.into_iter();
                let responses = digests.map(Some).map(|digest| {
                    let (data, status) = (self.get(&digest)?, Some(Default::default()));
                    Ok(api::batch_read_blobs_response::Response {
                        digest,
                        data,
                        status,
                        compressor: 0,
                    })
                });
                let responses = responses.collect::<Result<_, Status>>()?;
                api::BatchReadBlobsResponse { responses }.encode_to_vec()
            }
            "Write" => {
                let parts =
                    messages.iter().map(|it| Ok(read::<bytestream::WriteRequest>(it)?.data));
                let data = parts.collect::<Result<Vec<_>, Status>>()?.concat();
                let committed_size = self.put(data).map_or(0, |it| it.size_bytes);
                bytestream::WriteResponse { committed_size }.encode_to_vec()
            }
            "Execute" => self.execute(read(first)?).await?.encode_to_vec(),
            _ => return Err(Status::unimplemented(method)),
        })
    }

    async fn execute(
        &self,
        request: api::ExecuteRequest,
    ) -> Result<longrunning::Operation, Status> {
        let action: api::Action = read(&self.get(&request.action_digest)?)?;
        let response = self.response(read(&self.get(&action.command_digest)?)?);
        let response = response.ok_or_else(|| Status::internal("it is not a compile of NAME.c"))?;
        self.most_running.fetch_max(self.running.fetch_add(1, Relaxed) + 1, Relaxed);
        tokio::time::sleep(self.action_time).await;
        self.running.fetch_sub(1, Relaxed);
        self.finished.fetch_add(1, Relaxed);

        // As both real servers do, it leaves the report to be fetched.
        let (path, digest) =
            (agent::RESPONSE.into(), self.put(hone_remote::encode_response(&response)));
        let output_files = vec![api::OutputFile { path, digest, ..Default::default() }];
        let result = Some(api::ActionResult { output_files, ..Default::default() });
        let value = api::ExecuteResponse { result, ..Default::default() }.encode_to_vec();
        let response = protobuf::Any { value, ..Default::default() };
        let result = Some(longrunning::operation::Result::Response(response));
        Ok(longrunning::Operation { done: true, result, ..Default::default() })
    }

    fn response(&self, command: api::Command) -> Option<Response> {
        let name = command.output_paths.iter().find_map(|it| it.strip_suffix(".o"))?;
        let (line, object) = (command.arguments.last()?.clone(), format!("{name}.o"));
        let (first, pattern) = self.pattern.get_or_init(|| {
            let variables = command.environment_variables.iter().cloned();
            let variables = variables.map(|it| (it.name, it.value)).collect();
            let request =
                Request { line, variables, outputs: vec![object.clone()], ..Request::default() };
            let response = agent::carry_out(&request);
            self.put(std::fs::read(&object).unwrap_or_default());
            (name.to_owned(), postcard::to_stdvec(&response).unwrap_or_default())
        });
        // All names are of one length.
        let mut response: Response = postcard::from_bytes(&pattern.replace(first, name)).ok()?;
        let source = format!("{name}.c");
        let digest = Digest::of_file(source.as_ref()).ok()?;
        for access in response.accesses.iter_mut().filter(|it| it.path.ends_with_str(&source)) {
            if let Some(Value::File(seen)) = &mut access.value {
                *seen = digest;
            }
        }
        Some(response)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let times = std::env::args().skip(1).map(|it| it.parse().map(Duration::from_millis));
    let [latency, action_time] = times.collect::<Result<Vec<_>, _>>()?[..] else {
        return Err("usage: simulated_cluster LATENCY_MS ACTION_MS".into());
    };
    let cluster = Arc::new(Cluster { action_time, ..Cluster::default() });
    let (runtime, served) = (tokio::runtime::Runtime::new()?, cluster.clone());
    let _entered = runtime.enter();
    let port = any_call::serve(move |path, messages| {
        let cluster = served.clone();
        let answer = async move {
            cluster.calls.fetch_add(1, Relaxed);
            tokio::time::sleep(latency).await;
            let reply = cluster.answer(path.rsplit('/').next().unwrap_or(""), &messages).await?;
            Ok(stream::iter([Ok(reply)]).boxed())
        };
        answer.boxed()
    })?;
    let _ = writeln!(std::io::stdout(), "{port}");
    std::io::read_to_string(std::io::stdin())?;
    let seconds = cluster.finished.load(Relaxed) as f64 * action_time.as_secs_f64();
    let _ = writeln!(
        std::io::stdout(),
        "{} {seconds} {}",
        cluster.most_running.load(Relaxed),
        cluster.calls.load(Relaxed)
    );
    Ok(())
}
