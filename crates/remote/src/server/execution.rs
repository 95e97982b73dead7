//! One action, from its upload to the agent's report.

use super::Server;
use super::connection::{Call, Connection, service};
use super::status::embedded;
use super::upload::Source;
use crate::agent::{self, OTHER_OUTPUTS, PROGRAM, REQUEST, RESPONSE};
use crate::link::{Failure, Lane, Link, Outlook, Retry};
use crate::wire::{self, api};
use crate::{Blob, Freshness, Input, InputFile, RemoteError, Request, Response};
use api::execution_client::ExecutionClient;
use bazel_remote_apis::google::longrunning::operations_client::OperationsClient;
use bazel_remote_apis::google::longrunning::{CancelOperationRequest, Operation, operation};
use prost::Message;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tonic::{Code, Status};

/// For an action that the server fails to run, as it does when it has evicted an input.
const TRIES: usize = 3;
/// How long to wait for the operation's name, which is needed to cancel an unwanted action.
const NAME_PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_QUOTE: usize = 1000;

/// Why the server has not run an action.
struct NotRun(Status);

impl Failure for NotRun {
    fn outlook(&self) -> Outlook {
        self.0.outlook()
    }

    fn cause(&self) -> String {
        self.0.cause()
    }

    fn hint(&self, link: &Link) -> Option<String> {
        let of_platform =
            (!link.settings.platform.is_empty()).then(|| "check remote.platform".into());
        self.0.hint(link).or(of_platform)
    }
}

impl Server {
    pub async fn execute(
        &self,
        request: &Request,
        inputs: &[Input],
        agent: InputFile,
        freshness: Freshness,
    ) -> Result<Response, RemoteError> {
        let (link, text) = (&self.connection.link, serde_json::to_vec(request).unwrap_or_default());
        let directory = &request.directory;
        let own =
            |name: &str, file| Input { path: format!("{directory}/{name}"), file: Some(file) };
        let request_file = InputFile { blob: Blob::of(&text), is_executable: false, source: None };
        let own = [own(PROGRAM, agent), own(REQUEST, request_file)];
        let (command, platform) = self.command(request);

        let mut failure = Status::ok("");
        for attempt in 0..TRIES {
            let (root, mut tree) = self.trees.build(inputs.iter().chain(&own), attempt > 0);
            let action = api::Action {
                command_digest: Some(wire::digest(Blob::of(&command))),
                input_root_digest: Some(wire::digest(root)),
                platform: platform.clone(),
                ..Default::default()
            };
            let messages = [text.clone(), command.clone(), action.encode_to_vec()];
            let mut blobs: Vec<_> =
                messages.into_iter().map(|it| (Blob::of(&it), Source::Bytes(it.into()))).collect();
            let (action, may_reuse) = (blobs[2].0, attempt == 0 && freshness != Freshness::Fresh);
            if may_reuse && let Some(response) = self.earlier_response(action).await {
                return Ok(response);
            } else if freshness == Freshness::Cached {
                return Err(RemoteError::Unfit(String::new()));
            }
            link.check(Lane::Execute)?;
            blobs.append(&mut tree.blobs);
            // Servers do not say which blob they have lost, so all are asked about again.
            self.uploads.doubt(blobs.iter().map(|it| it.0).filter(|_| attempt > 0));
            match self.uploads.ensure(blobs).await {
                Err(RemoteError::Gone) => {
                    return Err(RemoteError::Unfit("the server has lost one of its inputs".into()));
                }
                sent => sent?,
            }
            self.trees.note_sent(&tree);

            failure = match self.run(action, !may_reuse).await? {
                Ok(response) => match self.agent_response(response).await {
                    Err(RemoteError::Gone) => {
                        Status::not_found("the report of the action is missing")
                    }
                    response => return response.inspect(|_| link.note_success(Lane::Execute)),
                },
                Err(status) => status,
            };
            match (failure.code(), failure.outlook()) {
                (Code::DeadlineExceeded, _) => {
                    return Err(RemoteError::Unfit("it ran out of time on a worker".into()));
                }
                (_, Outlook::Busy(Some(asked))) if asked <= link.settings.policy.patience => {
                    tokio::time::sleep(asked).await
                }
                (Code::InvalidArgument | Code::Unimplemented, _)
                | (_, Outlook::Denied | Outlook::Unreachable | Outlook::Busy(Some(_))) => break,
                _ => {}
            }
        }
        Err(link.fault(Lane::Execute, "run an action", &NotRun(failure)))
    }

    #[allow(deprecated, reason = "older servers know only the older fields")]
    fn command(&self, request: &Request) -> (Vec<u8>, Option<api::Platform>) {
        let mut properties = self.connection.link.settings.platform.clone();
        properties.sort();
        let property = |(name, value)| api::platform::Property { name, value };
        let platform = api::Platform { properties: properties.into_iter().map(property).collect() };
        let platform = (!platform.properties.is_empty()).then_some(platform);
        let mut command = api::Command { platform: platform.clone(), ..agent::command(request) };
        if self.capabilities.version.is_some_and(|it| it < (2, 1)) {
            let paths = std::mem::take(&mut command.output_paths).into_iter();
            (command.output_directories, command.output_files) =
                paths.partition(|it| it == OTHER_OUTPUTS);
        }
        (command.encode_to_vec(), platform)
    }

    /// Buildbarn and NativeLink run whatever they are given, and leave this to the client.
    async fn earlier_response(&self, action: Blob) -> Option<Response> {
        let result = self.action_result(action, Some(RESPONSE)).await.ok()?;
        result.as_ref().filter(|it| it.exit_code == 0)?;
        let answer = api::ExecuteResponse { result, cached_result: true, ..Default::default() };
        self.agent_response(answer).await.ok().filter(|it| it.obstacle.is_none())
    }

    /// The work is a task of its own, so that it can cancel the operation after its caller has gone.
    async fn run(
        &self,
        action: Blob,
        skips_cache: bool,
    ) -> Result<Result<api::ExecuteResponse, Status>, RemoteError> {
        let ((mut sender, answer), connection) = (oneshot::channel(), self.connection.clone());
        let request = api::ExecuteRequest {
            instance_name: connection.instance(),
            skip_cache_lookup: skips_cache,
            action_digest: Some(wire::digest(action)),
            inline_output_files: vec![RESPONSE.into()],
            digest_function: wire::SHA256,
            ..Default::default()
        };
        self.background.spawn(async move {
            let (name, mut named) = tokio::sync::watch::channel(String::new());
            let mut following = std::pin::pin!(follow(&connection, request, &name));
            tokio::select! {
                result = &mut following => return drop(sender.send(result)),
                () = sender.closed() => {}
            }
            tokio::select! {
                _ = following => return,
                _ = tokio::time::timeout(NAME_PATIENCE, named.wait_for(|name| !name.is_empty())) => {}
            }
            let name = name.borrow().clone();
            cancel_operation(&connection, name).await
        });
        answer.await.unwrap_or(Err(RemoteError::Cancelled))
    }

    async fn agent_response(&self, answer: api::ExecuteResponse) -> Result<Response, RemoteError> {
        let result = answer.result.unwrap_or_default();
        let Some(file) = result.output_files.iter().find(|file| file.path == RESPONSE) else {
            let said = match wire::blob(result.stderr_digest.as_ref()) {
                Some(blob) if result.stderr_raw.is_empty() => {
                    self.downloads.bytes(blob).await.unwrap_or_default()
                }
                _ => result.stderr_raw,
            };
            let said = String::from_utf8_lossy(&said[..said.len().min(LONGEST_QUOTE)]);
            let said = self.connection.link.credentials.hide(said.trim());
            let obstacle =
                format!("it cannot run hone itself (status {}): {said}", result.exit_code);
            return Ok(Response { obstacle: Some(obstacle), ..Response::default() });
        };
        let blob = wire::blob(file.digest.as_ref()).ok_or(RemoteError::Gone)?;
        let response: Option<Response> = match Blob::of(&file.contents) == blob {
            true => wire::unpack(&file.contents),
            false => wire::unpack(&self.downloads.bytes(blob).await?),
        };
        let response =
            Response { was_cached: answer.cached_result, ..response.ok_or(RemoteError::Gone)? };
        let made = response.outputs.iter().filter_map(|output| output.blob()).map(|(blob, _)| blob);
        self.uploads.note_present(made.filter(|_| !response.was_cached));
        Ok(response)
    }
}

/// Dropping the stream does not end an operation, so a stream that is lost is picked up again.
async fn follow(
    connection: &Connection,
    request: api::ExecuteRequest,
    name: &tokio::sync::watch::Sender<String>,
) -> Result<Result<api::ExecuteResponse, Status>, RemoteError> {
    let (channel, mut retry, mut drops) = (connection.lease(), Retry::default(), 0);
    loop {
        let (headers, edition) = connection.link.begin(Lane::Execute).await?;
        let (call, known) = (connection.on(&channel, headers), name.borrow().clone());
        let mut client = service!(ExecutionClient, call.channel);
        let opened = match known.is_empty() {
            true => client.execute(call.request(request.clone())).await,
            false => {
                client
                    .wait_execution(call.request(api::WaitExecutionRequest { name: known.clone() }))
                    .await
            }
        };
        let status = match opened.map(tonic::Response::into_inner) {
            Err(status) => status,
            Ok(mut stream) => loop {
                match stream.message().await {
                    Ok(Some(operation)) if operation.done => return Ok(outcome(operation)),
                    Ok(Some(operation)) => {
                        drops += u32::from(name.send_replace(operation.name).is_empty());
                        retry = Retry::default();
                    }
                    Ok(None) => break Status::aborted("the stream of an action ended early"),
                    Err(status) => break status,
                }
            },
        };
        let is_forgotten =
            matches!(status.code(), Code::NotFound | Code::Unimplemented | Code::InvalidArgument);
        if !known.is_empty() && is_forgotten && drops as usize <= TRIES {
            name.send_replace(String::new());
        } else if !connection.link.should_retry(Lane::Execute, &status, edition, &mut retry).await?
        {
            // The call has had its tries. Only an input that was lost is worth another.
            return match status.outlook() {
                Outlook::Final => Ok(Err(status)),
                Outlook::Passing if status.code() == Code::Internal => Ok(Err(status)),
                _ => Err(connection.link.fault(Lane::Execute, "run an action", &NotRun(status))),
            };
        }
    }
}

/// A failure of the server may come with an exit code of 0, so the status is read first.
fn outcome(operation: Operation) -> Result<api::ExecuteResponse, Status> {
    let no_result = || Status::internal("an action ended with no result");
    match operation.result {
        Some(operation::Result::Error(error)) => {
            Err(embedded(Some(error)).unwrap_or_else(no_result))
        }
        Some(operation::Result::Response(any)) => {
            let mut response = api::ExecuteResponse::decode(&any.value[..])
                .map_err(|it| Status::internal(it.to_string()))?;
            embedded(response.status.take()).map_or(Ok(response), Err)
        }
        None => Err(no_result()),
    }
}

async fn cancel_operation(connection: &Arc<Connection>, name: String) {
    let cancel = |call: Call| {
        let request = call.request(CancelOperationRequest { name: name.clone() });
        async move { service!(OperationsClient, call.channel).cancel_operation(request).await }
    };
    // A server that cannot cancel only does work that nobody wants.
    if !name.is_empty() {
        let _ =
            tokio::time::timeout(NAME_PATIENCE, connection.call(Lane::Execute, 0, cancel)).await;
    }
}
