//! Runs one command on a worker, under the tracer, and reports all that it looked at and wrote.
//!
//! No server says what a command read, or with which compiler. With this report hone can check each
//! of those things against its own machine, and use the result only if they all agree.

use super::{Glimpse, Order, Product, Report, Step, Verb, quick_digest};
use crate::{Access, Watch, program_loader, tracer};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_graph::{
    Aspect, Digest, Mapping, WORKER_ROOT, is_device, path, remove_tree, temporary_beside,
};
use hone_store::{Content, Mode};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

/// The agent's own directory, in the one where the command runs, and what is in it.
const HOME: &str = ".hone-agent";
pub const PROGRAM: &str = ".hone-agent/hone";
pub const REPORT: &str = ".hone-agent/report";
/// Holds the files that the order could not name, so that the server keeps them too.
pub const OTHER_OUTPUTS: &str = ".hone-agent/outputs";
const TEMPORARY: &str = ".hone-agent/tmp";
const LARGE: u64 = 128 << 10;

/// The command gets the order's variables, and none of the worker's.
pub fn carry_out(order: &Order) -> Report {
    let directory = std::env::current_dir().unwrap_or_default().into_os_string().into_vec();
    let mut report = Report { directory, code: 1, ..Report::default() };
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@:~".contains(byte);
    let root = report.directory.strip_suffix(format!("/{}", order.directory).as_bytes());
    let root =
        root.filter(|it| order.rooted_line.is_some() && !it.is_empty() && it.iter().all(is_plain));
    let root = root.map(Vec::from);
    report.obstacle = match &order.place {
        Some(place) if place.as_bytes() != report.directory && root.is_none() => {
            let reason = "its result depends on the path of the build directory";
            return Report { refusal: Some(reason.into()), ..report };
        }
        None if !report.directory.iter().all(is_plain) => {
            Some(format!("{} needs quoting in a shell", report.directory.as_bstr()))
        }
        _ => tracer::availability().err().map(|reason| format!("it cannot trace: {reason}")),
    };
    if report.obstacle.is_none() {
        report.obstacle =
            run(order, root.as_deref(), &mut report).err().map(|error| error.to_string());
    }
    root.iter().for_each(|root| remove_root(&mut report, root));
    report
}

/// Makes the report that of a worker whose tree is at `/`.
fn remove_root(report: &mut Report, root: &[u8]) {
    let without = |text: &[u8]| text.replace([root, b"/"].concat(), "/");
    report.steps.retain(|step| path::within(root, &step.path).is_none());
    report.steps.iter_mut().for_each(|step| step.path = without(&step.path));
    (report.directory, report.output) = (without(&report.directory), without(&report.output));
    for product in &mut report.products {
        let Content::File(digest, _) = &mut product.content else { continue };
        if let Some(depfile) = &mut product.inline {
            *depfile = without(depfile);
            (*digest, product.size) = (Digest::of(depfile), depfile.len() as u64);
            continue;
        }
        let bytes = File::open(path::from_bytes(&product.path)).and_then(|it| Mapping::whole(&it));
        match bytes {
            Ok(bytes) if !bytes.contains_str(root) => {
                report.names_directory |= bytes.contains_str(&report.directory);
            }
            _ => report.refusal = Some("its output would name the directory of a worker".into()),
        }
    }
}

/// `root` is that of the tree, if the rooted line is to run.
fn run(order: &Order, root: Option<&[u8]>, report: &mut Report) -> io::Result<()> {
    fs::create_dir_all(TEMPORARY)?;
    for output in order.outputs.iter().chain(&order.depfile) {
        Path::new(output).parent().map_or(Ok(()), fs::create_dir_all)?;
    }
    order.twins.iter().flatten().try_for_each(|names| make_one_file(names))?;

    let (started, directory) = (Instant::now(), report.directory.clone());
    let mut record = Record { directory: &directory, ..Record::default() };
    let watch = Watch { scope: order.scope, see: &mut |access| record.see(access) };
    let run = || spawn(order, root, path::from_bytes(&directory));
    (report.code, report.output) = tracer::trace(watch, &tracer::needed_descriptors(), run)??;
    report.ms = started.elapsed().as_millis() as u32;

    report.names_directory = report.output.contains_str(&directory);
    for (file, first) in std::mem::take(&mut record.changes) {
        match collect(order, &file, first, report) {
            Ok(product) => report.products.extend(product),
            Err(error) => record.refuse(format!("{} cannot be sent: {error}", file.as_bstr())),
        }
    }
    // Some servers fail on an output that is a link, and a directory's files are kept already.
    for output in order.outputs.iter().map(Path::new) {
        if output.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            remove_tree(output);
        }
    }
    (report.steps, report.refusal) = (record.steps, record.refusal);
    Ok(())
}

fn spawn(order: &Order, root: Option<&[u8]>, directory: &Path) -> io::Result<(i32, Vec<u8>)> {
    let (mut reader, writer) = io::pipe()?;
    let mut child = Command::new("/bin/sh")
        .args(["-c", root.and(order.rooted_line.as_ref()).unwrap_or(&order.line)])
        .env_clear()
        .envs(root.map(|root| (WORKER_ROOT, path::from_bytes(root))))
        .envs(order.variables.iter().cloned())
        .env("PWD", directory)
        .env("TMPDIR", directory.join(TEMPORARY))
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    let mut output = Vec::new();
    let (read, status) = (reader.read_to_end(&mut output), child.wait()?);
    read.map(|_| (status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1), output))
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
    steps: Vec<Step>,
    asked: HashSet<(Aspect, Vec<u8>)>,
    /// By the path within the directory, with the first change, in order.
    changes: Vec<(Vec<u8>, Verb)>,
    changed: HashSet<Vec<u8>>,
    /// By real path: a toolchain has many names for its large files.
    large: HashMap<std::path::PathBuf, Glimpse>,
    refusal: Option<String>,
}

impl Record<'_> {
    fn see(&mut self, access: Access<'_>) {
        let (verb, file) = match Verb::of(access) {
            Ok((verb, file)) => (verb, path::tidy(file)),
            Err(what) => return self.refuse(format!("it {what}")),
        };
        let whole = path::canonical(&file);
        let inner = match path::within(&whole, self.directory) {
            None if whole.starts_with(b"/") || path::within(&whole, b"..").is_some() => None,
            inner => Some(inner.unwrap_or(&whole)),
        };
        if inner.is_some_and(|inner| path::within(inner, HOME.as_bytes()).is_some()) {
            if verb == Verb::Execute {
                self.refuse("it runs a program that it has made".into());
            }
            return;
        }
        let is_own = inner.is_some_and(|inner| self.changed.contains(inner));
        let finds_directory = verb == Verb::MakeDirectory && path::from_bytes(&file).is_dir();
        let verb = if finds_directory { Verb::Look } else { verb };
        let glimpse = match inner {
            _ if is_own || is_device(&file) => None,
            Some(inner) if verb.changes() => {
                self.changed.insert(inner.to_vec());
                self.changes.push((inner.to_vec(), verb));
                None
            }
            None if verb.changes() => {
                return self.refuse(format!("it writes {}, outside its directory", file.as_bstr()));
            }
            _ => self.glimpse(verb, &file, inner.is_none() && file.starts_with(b"/")),
        };
        self.steps.push(Step { verb, path: file.to_vec(), glimpse });
        // The kernel opens these itself, unseen.
        match (verb == Verb::Execute).then(|| program_loader(path::from_bytes(&file))).flatten() {
            Some((loader, true)) if loader != *file => self.see(Access::Execute(&loader)),
            Some((loader, _)) => self.see(Access::Look(&loader)),
            None => {}
        }
    }

    fn glimpse(&mut self, verb: Verb, name: &[u8], is_workers_own: bool) -> Option<Glimpse> {
        let aspect = match verb {
            Verb::ReadLink => Aspect::Link,
            Verb::List => Aspect::Listing,
            _ => Aspect::Content,
        };
        self.asked.insert((aspect, name.to_vec())).then_some(())?;
        let file = path::from_bytes(name);
        let value = |bytes: &[u8]| Glimpse::Value(Digest::of(bytes));
        let found = match aspect {
            Aspect::Link => {
                Ok(fs::read_link(file).map_or(Glimpse::Absent, |text| value(path::to_bytes(&text))))
            }
            Aspect::Listing => fs::read_dir(file).map(|entries| {
                let names = entries.flatten().map(|entry| entry.file_name().into_vec());
                let mut names: Vec<_> = names.filter(|name| name != HOME.as_bytes()).collect();
                names.sort();
                value(&bstr::join("/", names))
            }),
            _ => fs::metadata(file).and_then(|metadata| match metadata {
                _ if metadata.is_dir() => Ok(Glimpse::Directory),
                _ if !metadata.is_file() => Ok(Glimpse::Other),
                _ if is_workers_own && metadata.len() >= LARGE => self.large_file(file),
                _ => Digest::of_file(file).map(Glimpse::File),
            }),
        };
        Some(found.unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Glimpse::Absent,
            _ => Glimpse::Other,
        }))
    }

    fn large_file(&mut self, file: &Path) -> io::Result<Glimpse> {
        let real = file.canonicalize()?;
        if let Some(&known) = self.large.get(&real) {
            return Ok(known);
        }
        let glimpse = Glimpse::LargeFile(quick_digest(&real)?);
        self.large.insert(real, glimpse);
        Ok(glimpse)
    }

    fn refuse(&mut self, reason: String) {
        self.refusal.get_or_insert(reason);
    }
}

/// `None` for a temporary file.
fn collect(
    order: &Order,
    name: &[u8],
    first: Verb,
    report: &mut Report,
) -> io::Result<Option<Product>> {
    let file = path::from_bytes(name);
    let mut product =
        Product { path: name.to_vec(), content: Content::Removed, size: 0, inline: None };
    let Ok(metadata) = file.symlink_metadata() else {
        return Ok((first == Verb::Remove).then_some(product));
    };
    product.content = if metadata.is_file() {
        let bytes = Mapping::whole(&File::open(file)?)?;
        report.names_directory |= bytes.contains_str(&report.directory);
        product.size = metadata.len();
        if order.depfile.as_ref().is_some_and(|depfile| depfile.as_bytes() == name) {
            product.inline = Some(bytes.to_vec());
        } else if !order.outputs.iter().any(|output| output.as_bytes() == name) {
            let kept = Path::new(OTHER_OUTPUTS).join(report.products.len().to_string());
            fs::create_dir_all(OTHER_OUTPUTS)?;
            fs::hard_link(file, &kept).or_else(|_| fs::copy(file, &kept).map(drop))?;
        }
        Content::File(Digest::of(&bytes), Mode::of(&metadata))
    } else if metadata.is_symlink() {
        let target = fs::read_link(file)?.into_os_string().into_vec();
        report.names_directory |= target.contains_str(&report.directory);
        Content::Link(target)
    } else if metadata.is_dir() && first == Verb::MakeDirectory {
        Content::Directory
    } else {
        return Err(io::Error::other("it is a special file, or a directory that was moved"));
    };
    Ok(Some(product))
}
