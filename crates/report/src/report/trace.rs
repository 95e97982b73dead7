//! The report in the Trace Event Format, which Perfetto and `chrome://tracing` open.

use super::{Placed, Report};
use serde_json::{Value, json};
use std::io::{self, Write};

impl Report {
    /// Each lane is a thread, since the slices of a thread may not overlap.
    pub fn write_trace(&self, out: &mut dyn Write) -> io::Result<()> {
        let name = |what: &str, thread: usize, name: String| json!({"ph": "M", "name": what, "pid": 1, "tid": thread, "args": {"name": name}});
        let lanes = self.actions.iter().map(|it| it.lane + 1).max().unwrap_or(0);
        let threads = (1..=lanes).map(|lane| name("thread_name", lane, "job".to_owned()));
        let slices =
            self.actions.iter().enumerate().map(|(place, it)| {
                slice(it, self.summary.critical_path.binary_search(&place).is_ok())
            });
        out.write_all(b"{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n")?;
        serde_json::to_writer(&mut *out, &name("process_name", 1, self.summary.directory.clone()))?;
        for event in threads.chain(slices) {
            out.write_all(b",\n")?;
            serde_json::to_writer(&mut *out, &event)?;
        }
        out.write_all(b"\n]}\n")
    }
}

fn slice(Placed { action, lane }: &Placed, is_critical: bool) -> Value {
    let mut arguments =
        json!({"output": action.output, "result": action.result, "critical": is_critical});
    let texts = [
        ("parent", action.parent.as_deref().unwrap_or_default().to_owned()),
        ("reasons", action.reasons.join("; ")),
        ("misses", action.misses.join("; ")),
        ("not_cached", action.uncacheable.as_deref().unwrap_or_default().to_owned()),
        ("imports", action.imports.join(", ")),
    ];
    for (key, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
        arguments[key] = text.into();
    }
    json!({
        "ph": "X", "name": action.title(), "cat": action.kind, "pid": 1, "tid": lane + 1,
        "ts": action.start_ms * 1000, "dur": action.ms * 1000, "args": arguments,
    })
}
