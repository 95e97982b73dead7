//! One action, from its upload to the agent's report.

use crate::agent::{self, PROGRAM, REQUEST, RESPONSE};
use crate::client::Server;
use crate::connection::{Call, Connection, Retry, service};
use crate::upload::Source;
use crate::wire::{self, api};
use crate::{Blob, Input, InputFile, RemoteError, Request, Response};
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

impl Server {
    pub async fn execute(
        &self,
        request: &Request,
        inputs: &[Input],
        agent: InputFile,
        is_fresh: bool,
    ) -> Result<Response, RemoteError> {
        let text = serde_json::to_vec(request).unwrap_or_default();
        let directory = &request.directory;
        let own =
            |name: &str, file| Input { path: format!("{directory}/{name}"), file: Some(file) };
        let request_file = InputFile { blob: Blob::of(&text), is_executable: false, source: None };
        let own = [own(PROGRAM, agent), own(REQUEST, request_file)];
        let mut properties = self.connection.settings.platform.clone();
        properties.sort();
        let property = |(name, value)| api::platform::Property { name, value };
        let platform = api::Platform { properties: properties.into_iter().map(property).collect() };
        let platform = (!platform.properties.is_empty()).then_some(platform);
        #[allow(deprecated, reason = "servers before version 2.2 look for the platform here")]
        let command =
            api::Command { platform: platform.clone(), ..agent::command(request) }.encode_to_vec();

        let mut failure = Status::ok("");
        for attempt in 0..TRIES {
            let (root, mut tree) = self.trees.build(inputs.iter().chain(&own), attempt > 0);
            let action = api::Action {
                command_digest: Some(wire::digest(Blob::of(&command))),
                input_root_digest: Some(wire::digest(root)),
                do_not_cache: self.connection.settings.policy.is_read_only,
                platform: platform.clone(),
                ..Default::default()
            };
            let messages = [text.clone(), command.clone(), action.encode_to_vec()];
            let mut blobs: Vec<_> =
                messages.into_iter().map(|it| (Blob::of(&it), Source::Bytes(it.into()))).collect();
            let action = blobs[2].0;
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

            failure = match self.run(action, is_fresh || attempt > 0).await? {
                Ok(response) => match self.agent_response(response).await {
                    Err(RemoteError::Gone) => {
                        Status::not_found("the report of the action is missing")
                    }
                    response => return response,
                },
                Err(status) => status,
            };
            use Code::{InvalidArgument, PermissionDenied, Unimplemented};
            if matches!(failure.code(), InvalidArgument | PermissionDenied | Unimplemented) {
                break;
            }
        }
        let hint = match self.connection.settings.platform.is_empty() {
            false => "\nhint: check remote.platform",
            true => "",
        };
        Err(RemoteError::Server(self.connection.complaint("run an action", &failure) + hint))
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
            let said = self.connection.hide_secrets(said.trim());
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
        let ((call, edition), known) =
            (connection.begin((*channel).clone())?, name.borrow().clone());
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
        } else if !connection.should_retry(&status, edition, &mut retry).await? {
            return Ok(Err(status));
        }
    }
}

/// A failure of the server may come with an exit code of 0, so the status is read first.
fn outcome(operation: Operation) -> Result<api::ExecuteResponse, Status> {
    let status =
        |it: bazel_remote_apis::google::rpc::Status| Status::new(Code::from(it.code), it.message);
    match operation.result {
        Some(operation::Result::Error(error)) => Err(status(error)),
        Some(operation::Result::Response(any)) => {
            let mut response = api::ExecuteResponse::decode(&any.value[..])
                .map_err(|it| Status::internal(it.to_string()))?;
            let failure = response.status.take().filter(|it| it.code != 0);
            failure.map_or(Ok(response), |it| Err(status(it)))
        }
        None => Err(Status::internal("an action ended with no result")),
    }
}

async fn cancel_operation(connection: &Arc<Connection>, name: String) {
    let cancel = |call: Call| {
        let request = call.request(CancelOperationRequest { name: name.clone() });
        async move { service!(OperationsClient, call.channel).cancel_operation(request).await }
    };
    // A server that cannot cancel only does work that nobody wants.
    if !name.is_empty() {
        let _ = tokio::time::timeout(NAME_PATIENCE, connection.call(0, cancel)).await;
    }
}
