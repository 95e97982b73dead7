//! The side of `hone-ninja` that hands a check over.

use super::{LINKS, Request, SOCKET, scratch};
use bstr::ByteSlice;
use hone_base::{Environment, Transcript, path};
use hone_os::CheckSocket;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

/// Returns the exit status, or `None` if `hone-ninja` is to go on as Ninja.
pub fn delegate(words: &[OsString], environment: &Environment) -> Option<i32> {
    let (socket, mut variables) = (environment.variable(SOCKET)?, environment.variables.clone());
    let mut words: Vec<_> = words.iter().map(|it| path::to_bytes(it).to_vec()).collect();
    let name = path::split(words.first()?).1.to_vec();
    let directories = environment.variable("PATH").unwrap_or_default().split_str(":");
    let (links, others): (Vec<_>, Vec<_>) = directories.partition(|it| it.ends_with_str(LINKS));
    let is_compiler =
        links.iter().any(|it| path::from_bytes(it).join(path::from_bytes(&name)).is_symlink());
    let search_path = others.join(&b':');
    variables.remove(SOCKET.as_bytes());
    variables.insert(b"PATH".into(), search_path.clone());

    let directory = path::to_bytes(&environment.directory).to_vec();
    let is_check = if is_compiler {
        words[0] = name;
        // It cannot hand over its input.
        !words.iter().any(|it| it == b"-" || it == b"/dev/stdin")
            && words.iter().any(|it| scratch::is_trial_source(it))
    } else {
        scratch::trial_target(&words).is_some() && directory.contains_str("/CMakeFiles/CMake")
    };
    let ask = || {
        let relay = hone_os::relay_to_own_streams(Duration::ZERO).ok()?;
        let request =
            Request { words: words.clone(), directory, variables, is_merged: relay.is_merged };
        let (mut server, mut answer) = (CheckSocket::connect(socket).ok()?, Vec::new());
        server.write_all(&postcard::to_stdvec(&request).ok()?).ok()?;
        server.shutdown(Shutdown::Write).and_then(|()| server.read_to_end(&mut answer)).ok()?;
        let transcript = Transcript::from_bytes(&answer)?;
        relay.play(&transcript);
        Some(transcript.status)
    };
    let status = is_check.then(ask).flatten();
    if status.is_some() || !is_compiler {
        return status;
    }
    let mut compiler = Command::new(path::from_bytes(&words[0]));
    compiler.args(words[1..].iter().map(|it| path::from_bytes(it)));
    let error = compiler.env("PATH", path::from_bytes(&search_path)).exec();
    let _ = writeln!(std::io::stderr(), "hone: cannot run {}: {error}", words[0].as_bstr());
    Some(127)
}
