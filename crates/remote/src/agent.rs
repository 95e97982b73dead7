//! The command line by which a worker starts the agent, from both of its ends.

use crate::wire::{self, api};
use crate::{Request, Response};
use std::collections::BTreeMap;
use std::io::Write;
pub(crate) mod protocol;
mod run;

pub use run::{OTHER_OUTPUTS, PROGRAM, RESPONSE, carry_out};

/// The first argument of `hone-ninja` on a worker. The others are a file that holds the request, the
/// names of the variables, and the line.
pub const AGENT_FLAG: &str = "--remote-agent";
pub const REQUEST: &str = ".hone-agent/request";

pub fn command(request: &Request) -> api::Command {
    let variables: BTreeMap<_, _> = request.variables.iter().cloned().collect();
    let names = variables.keys().cloned().collect::<Vec<_>>().join(",");
    let variable = |(name, value)| api::command::EnvironmentVariable { name, value };
    let mut output_paths = request.outputs.clone();
    output_paths.extend([RESPONSE, OTHER_OUTPUTS].map(String::from));
    output_paths.sort();
    output_paths.dedup();
    let program = format!("./{}", PROGRAM);
    api::Command {
        arguments: vec![program, AGENT_FLAG.into(), REQUEST.into(), names, request.line.clone()],
        environment_variables: variables.into_iter().map(variable).collect(),
        output_paths,
        working_directory: request.directory.clone(),
        ..Default::default()
    }
}

pub fn encode_response(response: &Response) -> Vec<u8> {
    wire::pack(response)
}

/// Takes the arguments after the flag. The status is 0 only for a run that is worth remembering.
#[expect(clippy::disallowed_methods, reason = "this is the start of a program")]
pub fn agent_main(arguments: &[String]) -> i32 {
    let serve = || {
        let [file, names, line] = arguments else { return Err("wrong arguments".to_owned()) };
        let text = std::fs::read(file).map_err(|error| format!("cannot read {file}: {error}"))?;
        let request = serde_json::from_slice(&text).map_err(|error| format!("{file}: {error}"))?;
        let variables =
            names.split(',').filter_map(|it| Some((it.into(), std::env::var(it).ok()?)));
        let response =
            carry_out(&Request { line: line.clone(), variables: variables.collect(), ..request });
        // For those who look at the action in the server's own pages.
        let _ = std::io::stdout().write_all(&response.output);
        std::fs::write(RESPONSE, encode_response(&response))
            .map_err(|error| format!("cannot write {}: {error}", RESPONSE))?;
        Ok(if response.refusal.is_some() { 1 } else { response.code })
    };
    serve().unwrap_or_else(|message| {
        let _ = writeln!(std::io::stderr(), "hone's agent: {message}");
        1
    })
}
