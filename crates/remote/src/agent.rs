//! The command line by which a worker starts the agent, from both of its ends.

use crate::wire::{self, api};
use hone_exec::remote::{Order, Report, agent};
use std::collections::BTreeMap;
use std::io::Write;

/// The first argument of `hone-ninja` on a worker. The others are a file that holds the order, the
/// names of the variables, and the line.
pub const AGENT_FLAG: &str = "--remote-agent";
pub const ORDER: &str = ".hone-agent/order";

pub fn command(order: &Order) -> api::Command {
    let variables: BTreeMap<_, _> = order.variables.iter().cloned().collect();
    let names = variables.keys().cloned().collect::<Vec<_>>().join(",");
    let variable = |(name, value)| api::command::EnvironmentVariable { name, value };
    let mut output_paths = order.outputs.clone();
    output_paths.extend([agent::REPORT, agent::OTHER_OUTPUTS].map(String::from));
    output_paths.sort();
    output_paths.dedup();
    let program = format!("./{}", agent::PROGRAM);
    api::Command {
        arguments: vec![program, AGENT_FLAG.into(), ORDER.into(), names, order.line.clone()],
        environment_variables: variables.into_iter().map(variable).collect(),
        output_paths,
        working_directory: order.directory.clone(),
        ..Default::default()
    }
}

pub fn encode_report(report: &Report) -> Vec<u8> {
    wire::pack(report)
}

/// Takes the arguments after the flag. The status is 0 only for a run that is worth remembering.
pub fn agent_main(arguments: &[String]) -> i32 {
    let carry_out = || {
        let [file, names, line] = arguments else { return Err("wrong arguments".to_owned()) };
        let text = std::fs::read(file).map_err(|error| format!("cannot read {file}: {error}"))?;
        let order = serde_json::from_slice(&text).map_err(|error| format!("{file}: {error}"))?;
        let variables =
            names.split(',').filter_map(|it| Some((it.into(), std::env::var(it).ok()?)));
        let report = agent::carry_out(&Order {
            line: line.clone(),
            variables: variables.collect(),
            ..order
        });
        // For those who look at the action in the server's own pages.
        let _ = std::io::stdout().write_all(&report.output);
        std::fs::write(agent::REPORT, encode_report(&report))
            .map_err(|error| format!("cannot write {}: {error}", agent::REPORT))?;
        Ok(if report.refusal.is_some() { 1 } else { report.code })
    };
    carry_out().unwrap_or_else(|message| {
        let _ = writeln!(std::io::stderr(), "hone's agent: {message}");
        1
    })
}
