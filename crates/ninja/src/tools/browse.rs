//! A page for each file of the graph, served until hone is interrupted.

use super::invocation::{Invocation, ToolResult};
use super::query;
use bstr::ByteSlice;
use hone_base::strerror;
use hone_graph::{Action, FileId, Graph};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

const USAGE: &str = "usage: ninja -t browse [options] [target]\n\noptions:\n  \
    -p, --port=PORT      listen on PORT (8000)\n  -a, --hostname=NAME  listen on NAME (localhost)\n  \
    --no-browser         do not open a browser";

pub fn browse(call: &mut Invocation<'_>) -> ToolResult {
    let long = &[("help", 'h'), ("port", 'p'), ("hostname", 'a'), ("no-browser", 'B')];
    let given = call.options("hp:a:", long, USAGE)?;
    let graph = &call.load()?.graph;
    let host = given.value('a').unwrap_or(b"localhost").as_bstr();
    let address = format!("{host}:{}", given.value('p').unwrap_or(b"8000").as_bstr());
    let listener = TcpListener::bind(&address)
        .map_err(|error| format!("cannot listen on {address}: {}", strerror(&error)))?;
    let address = format!("{host}:{}", listener.local_addr()?.port());
    writeln!(call.out, "Web server running on {address}, ctl-C to abort...")?;
    call.out.flush()?;
    if !given.has('B') {
        // A failure is harmless, since the address has been printed.
        let _ =
            Command::new("xdg-open").arg(format!("http://{address}")).stdin(Stdio::null()).spawn();
    }
    let first = call.arguments.first().map_or(&b"all"[..], Vec::as_slice);
    std::thread::scope(|scope| {
        // Browsers open connections that they never use, so each gets a thread.
        for stream in listener.incoming().flatten() {
            scope.spawn(move || answer(stream, graph, first));
        }
    });
    Ok(0)
}

fn answer(mut stream: TcpStream, graph: &Graph, first: &[u8]) -> io::Result<()> {
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    let head: Vec<_> = BufReader::new((&stream).take(1 << 16))
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let address = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let name = match address {
        "/" => Some(first.to_vec()),
        _ => address.strip_prefix("/?").map(percent_decode),
    };
    let (status, body) = match name.as_ref().and_then(|name| graph.find(name)) {
        Some(file) => ("200 OK", page(graph, file)),
        None => (
            "404 Not Found",
            format!("<h1>No such file: {}</h1>", escape(&name.unwrap_or_default())),
        ),
    };
    let body = format!(
        "<!DOCTYPE html><meta charset=utf-8><style>body{{font-family:monospace;margin:2em}}</style>{body}"
    );
    write!(
        stream,
        "HTTP/1.0 {status}\r\nContent-Type: text/html\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn page(graph: &Graph, file: FileId) -> String {
    let item = |(mark, file): (&str, FileId)| {
        let address: String = graph.path(file).iter().map(|byte| format!("%{byte:02x}")).collect();
        format!("<li>{mark}<a href=\"/?{address}\">{}</a>", escape(graph.path(file)))
    };
    let mut page = format!("<h1>{}</h1>", escape(graph.path(file)));
    if let Some(action) = graph.producer(file).map(|id| graph.action(id)) {
        let inputs: String = query::marked_inputs(action).map(item).collect();
        page += &format!("<h2>Made by rule {} from</h2><ul>{inputs}</ul>", escape(action.label()));
    }
    let users = query::made_from(graph, file, Action::inputs);
    let users: String = users.into_iter().map(|user| item(("", user))).collect();
    page + &format!("<h2>Used to make</h2><ul>{users}</ul>")
}

fn escape(text: &[u8]) -> String {
    text.to_str_lossy().replace('&', "&amp;").replace('<', "&lt;")
}

fn percent_decode(text: &str) -> Vec<u8> {
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(part[2..].bytes())),
            None => bytes.extend(format!("%{part}").bytes()),
        }
    }
    bytes
}
