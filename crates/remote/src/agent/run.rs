//! Runs one command on a worker, under the tracer, and reports all that it looked at and wrote.
//!
//! No server says what a command read, or with which compiler. With this report hone can check each
//! of those things against its own machine, and use the result only if they all agree.

use crate::{RemoteOutput, Request, Response, TracedAccess, quick_digest};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::{
    Command, Digest, Mapping, Relay, Streams, TraceScope, is_device, path, remove_tree,
    temporary_beside,
};
use hone_graph::{QueryKind, Value, WORKER_ROOT};
use hone_os::{Access, AccessKind, LocalRunner, Runner, Tracing, program_loader};
use hone_store::{Content, Mode};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

/// The agent's own directory, in the one where the command runs, and what is in it.
const HOME: &str = ".hone-agent";
pub const PROGRAM: &str = ".hone-agent/hone";
pub const RESPONSE: &str = ".hone-agent/response";
/// Holds the outputs that the request could not name, so that the server keeps them too.
pub const OTHER_OUTPUTS: &str = ".hone-agent/outputs";
const TEMPORARY: &str = ".hone-agent/tmp";
/// The starts of the devices that say nothing of what a machine has attached.
const COMMON_DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/urandom /dev/random /dev/std /dev/fd \
    /proc /sys/devices/system/ /sys/fs/ /sys/kernel/mm/";
const LARGE: u64 = 128 << 10;

/// The command gets the request's variables, and none of the worker's.
pub fn carry_out(request: &Request) -> Response {
    let directory = hone_os::environment().directory.into_os_string().into_vec();
    let mut response = Response { directory, code: 1, ..Response::default() };
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@:~".contains(byte);
    let root = response.directory.strip_suffix(format!("/{}", request.directory).as_bytes());
    let root = root
        .filter(|it| request.rooted_line.is_some() && !it.is_empty() && it.iter().all(is_plain));
    let root = root.map(Vec::from);
    response.obstacle = match &request.place {
        Some(place) if place.as_bytes() != response.directory && root.is_none() => {
            let reason = "its result depends on the path of the build directory";
            return Response { refusal: Some(reason.into()), ..response };
        }
        None if !response.directory.iter().all(is_plain) => {
            Some(format!("{} needs quoting in a shell", response.directory.as_bstr()))
        }
        _ => LocalRunner::default()
            .can_trace()
            .err()
            .map(|reason| format!("it cannot trace: {reason}")),
    };
    if response.obstacle.is_none() {
        response.obstacle =
            run(request, root.as_deref(), &mut response).err().map(|error| error.to_string());
    }
    root.iter().for_each(|root| remove_root(&mut response, root));
    response
}

/// Rewrites the response as if the worker's tree were at `/`.
fn remove_root(response: &mut Response, root: &[u8]) {
    let without = |text: &[u8]| text.replace([root, b"/"].concat(), "/");
    response.accesses.retain(|access| path::within(root, &access.path).is_none());
    response.accesses.iter_mut().for_each(|access| access.path = without(&access.path));
    (response.directory, response.output) =
        (without(&response.directory), without(&response.output));
    let parts = response.transcript.iter_mut().flat_map(|it| &mut it.parts);
    parts.for_each(|(_, text)| *text = without(text));
    for output in &mut response.outputs {
        let Content::File(digest, _) = &mut output.content else { continue };
        if let Some(depfile) = &mut output.inline {
            *depfile = without(depfile);
            (*digest, output.size) = (Digest::of(depfile), depfile.len() as u64);
            continue;
        }
        let bytes = File::open(path::from_bytes(&output.path)).and_then(|it| Mapping::whole(&it));
        match bytes {
            Ok(bytes) if !bytes.contains_str(root) => {
                response.names_directory |= bytes.contains_str(&response.directory);
            }
            _ => response.refusal = Some("its output would name the directory of a worker".into()),
        }
    }
}

/// `root` is that of the tree, if the rooted line is to run.
fn run(request: &Request, root: Option<&[u8]>, response: &mut Response) -> io::Result<()> {
    fs::create_dir_all(TEMPORARY)?;
    for output in request.outputs.iter().chain(&request.depfile) {
        Path::new(output).parent().map_or(Ok(()), fs::create_dir_all)?;
    }
    request.duplicates.iter().flatten().try_for_each(|names| make_one_file(names))?;

    let directory = response.directory.clone();
    let is_observed = request.scope == TraceScope::Effects;
    let mut record = Record { directory: &directory, is_observed, ..Record::default() };
    let on_access = &mut |access: Access<'_>| record.on_access(access);
    // An observed command's paths are all absolute.
    let tracing =
        Tracing::new(request.scope, if is_observed { b"" } else { &directory }, on_access);
    let mut command = command(request, root, path::from_bytes(&directory));
    let relay =
        request.merges_streams.map(|is_merged| Arc::new(Relay { is_merged, ..Relay::default() }));
    relay.iter().for_each(|it| command.streams = Streams::Relayed(it.clone()));
    let exit = LocalRunner::default().run(&command, Some(tracing))?;
    (response.code, response.ms) = (exit.code(), exit.wall.as_millis() as u32);
    if let Some(relay) = relay {
        response.transcript = relay.transcript(exit.code());
        if exit.left_process || response.transcript.is_none() {
            record.refuse("it leaves a process running, or prints too much".into());
        }
    }
    response.output = exit.output;

    response.names_directory = response.output.contains_str(&directory);
    for (file, first) in std::mem::take(&mut record.changes) {
        match collect(request, &file, first, response) {
            Ok(output) => response.outputs.extend(output),
            Err(error) => record.refuse(format!("{} cannot be sent: {error}", file.as_bstr())),
        }
    }
    // Some servers fail on an output that is a link, and a directory's files are kept already.
    for output in request.outputs.iter().map(Path::new) {
        if output.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            remove_tree(output);
        }
    }
    (response.accesses, response.refusal) = (record.accesses, record.refusal);
    Ok(())
}

fn command(request: &Request, root: Option<&[u8]>, directory: &Path) -> Command {
    let line = root.and(request.rooted_line.as_ref()).unwrap_or(&request.line);
    let mut variables =
        Vec::from_iter(root.map(|it| (WORKER_ROOT.into(), path::from_bytes(it).into())));
    variables.extend(request.variables.iter().map(|(name, value)| (name.into(), value.into())));
    variables.push(("PWD".into(), directory.into()));
    variables.push(("TMPDIR".into(), directory.join(TEMPORARY).into()));
    Command { variables, is_isolated: true, ..Command::shell(line.as_str()) }
}

fn make_one_file(names: &[String]) -> io::Result<()> {
    for (index, name) in names.iter().enumerate() {
        let temporary = temporary_beside(name.as_ref());
        match index {
            0 => fs::copy(name, &temporary).map(drop)?,
            _ => fs::hard_link(&names[0], &temporary)?,
        }
        fs::rename(temporary, name)?;
    }
    Ok(())
}

#[derive(Default)]
struct Record<'a> {
    directory: &'a [u8],
    /// It may build on what it finds at the paths that it writes.
    is_observed: bool,
    accesses: Vec<TracedAccess>,
    asked: HashSet<(QueryKind, Vec<u8>)>,
    /// By the path within the directory, with the first change, in order.
    changes: Vec<(Vec<u8>, AccessKind)>,
    changed: HashSet<Vec<u8>>,
    /// By real path: a toolchain has many names for its large files.
    large: HashMap<std::path::PathBuf, Value>,
    refusal: Option<String>,
}

impl Record<'_> {
    fn on_access(&mut self, access: Access<'_>) {
        let (kind, file) = match access {
            Access::Path(kind, file) => (kind, path::tidy(file)),
            Access::Untraceable(what) => return self.refuse(format!("it {what}")),
            Access::Caller(_) => return,
        };
        let is_common = || COMMON_DEVICES.split_whitespace().any(|it| file.starts_with_str(it));
        if self.is_observed && is_device(&file) && !is_common() {
            return self.refuse(format!("it looks at {}, which a worker may lack", file.as_bstr()));
        }
        let whole = path::canonical(&file);
        let inner = match path::within(&whole, self.directory) {
            None if whole.starts_with(b"/") || path::within(&whole, b"..").is_some() => None,
            inner => Some(inner.unwrap_or(&whole)),
        };
        if inner.is_some_and(|inner| path::within(inner, HOME.as_bytes()).is_some()) {
            if kind == AccessKind::Execute {
                self.refuse("it runs a program that it has made".into());
            }
            return;
        }
        let is_own = inner.is_some_and(|inner| self.changed.contains(inner));
        if self.is_observed && kind.is_write() && !is_own && inner.is_some() {
            let minds_earlier = !matches!(kind, AccessKind::Create | AccessKind::Replace);
            let looked_at = path::split(&file).0.into_iter().chain(minds_earlier.then_some(&*file));
            looked_at.for_each(|it| self.on_access(Access::Path(AccessKind::Look, it)));
        }
        let finds_directory = kind == AccessKind::MakeDirectory && path::from_bytes(&file).is_dir();
        let kind = if finds_directory { AccessKind::Look } else { kind };
        let value = match inner {
            _ if is_own || is_device(&file) => None,
            Some(inner) if kind.is_write() => {
                self.changed.insert(inner.to_vec());
                self.changes.push((inner.to_vec(), kind));
                None
            }
            None if kind.is_write() => {
                return self.refuse(format!("it writes {}, outside its directory", file.as_bstr()));
            }
            _ => self.read_value(kind, &file, inner.is_none() && file.starts_with(b"/")),
        };
        self.accesses.push(TracedAccess { kind, path: file.to_vec(), value });
        // The kernel opens a program's loader or interpreter itself, unseen by the tracer.
        match (kind == AccessKind::Execute)
            .then(|| program_loader(path::from_bytes(&file)))
            .flatten()
        {
            Some((loader, true)) if loader != *file => {
                self.on_access(Access::Path(AccessKind::Execute, &loader))
            }
            Some((loader, _)) => self.on_access(Access::Path(AccessKind::Look, &loader)),
            None => {}
        }
    }

    fn read_value(&mut self, kind: AccessKind, name: &[u8], is_workers_own: bool) -> Option<Value> {
        let kind = TracedAccess::query_kind(kind);
        self.asked.insert((kind, name.to_vec())).then_some(())?;
        let file = path::from_bytes(name);
        let found =
            match kind {
                QueryKind::Link => Ok(fs::read_link(file)
                    .map_or(Value::Absent, |text| Value::of(path::to_bytes(&text)))),
                QueryKind::Listing => {
                    Ok(hone_graph::names_in(file).map_or(Value::Absent, |mut names| {
                        names.remove(HOME.as_bytes());
                        hone_graph::listing(names)
                    }))
                }
                _ => fs::metadata(file).and_then(|metadata| match metadata {
                    _ if metadata.is_dir() => Ok(Value::Directory),
                    _ if !metadata.is_file() => Ok(Value::Unknown),
                    _ if is_workers_own && metadata.len() >= LARGE => self.large_file(file),
                    _ => Digest::of_file(file).map(Value::File),
                }),
            };
        Some(found.unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Value::Absent,
            _ => Value::Unknown,
        }))
    }

    fn large_file(&mut self, file: &Path) -> io::Result<Value> {
        let real = file.canonicalize()?;
        if let Some(&known) = self.large.get(&real) {
            return Ok(known);
        }
        let value = quick_digest(&real)?;
        self.large.insert(real, value);
        Ok(value)
    }

    fn refuse(&mut self, reason: String) {
        self.refusal.get_or_insert(reason);
    }
}

/// `None` for a temporary file.
fn collect(
    request: &Request,
    name: &[u8],
    first: AccessKind,
    response: &mut Response,
) -> io::Result<Option<RemoteOutput>> {
    let file = path::from_bytes(name);
    let mut output =
        RemoteOutput { path: name.to_vec(), content: Content::Removed, size: 0, inline: None };
    let Ok(metadata) = file.symlink_metadata() else {
        return Ok((first == AccessKind::Remove).then_some(output));
    };
    output.content = if metadata.is_file() {
        let bytes = Mapping::whole(&File::open(file)?)?;
        response.names_directory |= bytes.contains_str(&response.directory);
        output.size = metadata.len();
        if request.depfile.as_ref().is_some_and(|depfile| depfile.as_bytes() == name) {
            output.inline = Some(bytes.to_vec());
        } else if !request.outputs.iter().any(|output| output.as_bytes() == name) {
            let kept = Path::new(OTHER_OUTPUTS).join(response.outputs.len().to_string());
            fs::create_dir_all(OTHER_OUTPUTS)?;
            fs::hard_link(file, &kept).or_else(|_| fs::copy(file, &kept).map(drop))?;
        }
        Content::File(Digest::of(&bytes), Mode::of(&metadata))
    } else if metadata.is_symlink() {
        let target = fs::read_link(file)?.into_os_string().into_vec();
        response.names_directory |= target.contains_str(&response.directory);
        Content::Link(target)
    } else if metadata.is_dir() && first == AccessKind::MakeDirectory {
        Content::Directory
    } else {
        return Err(io::Error::other("it is a special file, or a directory that was moved"));
    };
    Ok(Some(output))
}
