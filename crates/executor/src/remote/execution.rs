//! Runs a command on a worker, as often as it takes to give it all that it would find here.

use super::allowlist::Allowlist;
use super::comparison::{Comparison, Difference, compare, to_local_paths};
use super::input_tree::{ANYWHERE, InputTree, entries};
use super::review::review_run;
use super::{Cluster, DownloadedOutputs, RemoteCall};
use crate::Task;
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{Streams, TraceScope, is_installed, path};
use hone_graph::{InputScan, Locality, Role, Value};
use hone_os::AccessKind;
use hone_remote::{Freshness, RemoteError, RemoteMode, RemoteOutput, Request, Response};
use std::time::Instant;

const MAX_TRIES: usize = 12;
const MAX_LEARNED_PATHS: usize = 2000;
/// How many workers may differ, with none that agrees, before no more is sent in hybrid mode.
const MAX_DIFFERENCES: usize = 3;
/// Tools read these, and some workers' sandboxes have no `/etc`. They are always sent.
const SYSTEM_FILES: [&str; 5] = [
    "/etc/ld.so.cache",
    "/etc/locale.alias",
    "/etc/os-release",
    "/etc/lsb-release",
    "/etc/debian_version",
];

pub struct RemoteAction<'a> {
    call: &'a RemoteCall<'a>,
    cluster: &'a Cluster,
    task: &'a Task,
    /// Files that the command reads for certain. A directory stands for all that it holds.
    declared: Vec<Vec<u8>>,
    checkout: Option<&'a [u8]>,
    /// When it has to run here instead.
    deadline: Option<Instant>,
}

/// A run that has succeeded, and that agrees with this machine.
pub struct Executed {
    pub response: Response,
    pub agreed: HashMap<Vec<u8>, Value>,
    /// Its outputs have to be searched for the path of the build directory.
    pub needs_search: bool,
}

/// What changes from one try to the next.
#[derive(Default)]
struct Try {
    also: Vec<Vec<u8>>,
    /// At the path that the build directory has here.
    is_in_place: bool,
    freshness: Freshness,
}

impl<'a> RemoteAction<'a> {
    pub fn new(call: &'a RemoteCall<'a>, task: &'a Task) -> Self {
        let declared = match task.declared().and_then(|it| it.reads.as_ref()) {
            Some(reads) => reads().iter().map(|it| path::to_bytes(it).to_vec()).collect(),
            None => task.remote.inputs.clone(),
        };
        let checkout = task.policy().checkout.as_deref().or(task.policy().places.get(Role::Source));
        let on_workers = task.observed().and_then(|it| it.on_workers.as_ref());
        let checkout = checkout.or(on_workers.map(|it| &it.source[..]));
        let deadline = on_workers.and_then(|it| Instant::now().checked_add(it.patience?));
        Self { call, cluster: call.cluster, task, declared, checkout, deadline }
    }

    pub fn execute_and_download(
        &self,
        freshness: Freshness,
    ) -> Result<(Executed, DownloadedOutputs), RemoteError> {
        for is_again in [false, true] {
            let executed = self.execute(if is_again { fresher(freshness)? } else { freshness })?;
            let defers = self.task.remote.may_defer_output && !executed.needs_search;
            let (outputs, is_new) =
                (self.outputs_of(&executed.response), !executed.response.was_cached);
            match DownloadedOutputs::fetch(self.call, self.task, outputs, defers, is_new) {
                Err(RemoteError::Gone) => {}
                downloaded => return Ok((executed, downloaded?)),
            }
        }
        let reason = "the remote server has lost or damaged its outputs";
        self.cluster.remote.warn("the remote server has lost or damaged what a worker made".into());
        Err(RemoteError::Unfit(reason.into()))
    }

    /// Of a command with declared inputs, only the declared outputs are wanted.
    fn outputs_of(&self, response: &Response) -> Vec<RemoteOutput> {
        let made = |name: &Vec<u8>| {
            let inner = path::canonical(
                path::within(name, self.call.executor.facts.directory()).unwrap_or(name),
            );
            let output = response.outputs.iter().find(|it| it.path == inner)?;
            Some(RemoteOutput { path: name.clone(), ..output.clone() })
        };
        match self.task.declared() {
            Some(_) => self.task.files.outputs.iter().filter_map(made).collect(),
            None => response.outputs.clone(),
        }
    }

    fn execute(&self, freshness: Freshness) -> Result<Executed, RemoteError> {
        let (local_work, facts) = (&self.cluster.local_work, &*self.call.executor.facts);
        let mut next = Try { freshness, ..Try::default() };
        for _ in 0..MAX_TRIES {
            let prepared = local_work.pass(|| self.prepare(&mut next));
            let (scan, inputs, request) = prepared.map_err(RemoteError::Unfit)?;
            let (remote, cancel) = (&self.cluster.remote, self.call.cancel);
            let mut response =
                remote.execute(&request, &inputs.to_list(), next.freshness, cancel)?;
            if let Some(obstacle) = &response.obstacle {
                return Err(self.blame(&format!("is of no use: {obstacle}")));
            }
            let names_place =
                !next.is_in_place && request.line.as_bytes().contains_str(facts.directory());
            if let Some(refusal) = response.refusal {
                let is_misplaced = next.is_in_place && response.directory != facts.directory();
                self.cluster.knowledge().root_is_elsewhere |= is_misplaced;
                next.is_in_place =
                    names_place.then_some(true).ok_or(RemoteError::Unfit(refusal))?;
                continue;
            }
            let height = if next.is_in_place { 0 } else { ANYWHERE.split('/').count() };
            to_local_paths(&mut response, facts.directory(), height);
            let outputs = self
                .task
                .observed()
                .is_none()
                .then(|| [&request.outputs[..], request.depfile.as_slice()].concat());
            let Comparison { agreed, differences } =
                local_work.pass(|| compare(self.cluster, facts, &response, outputs.as_deref()));
            if !differences.is_empty() {
                match local_work.pass(|| self.mend(&scan, &inputs, &differences, &mut next)) {
                    Err(_) if response.was_cached && next.freshness != Freshness::Fresh => {
                        next.freshness = fresher(next.freshness)?
                    }
                    Err(difference) => return Err(self.judge(difference)),
                    Ok(()) => {}
                }
            } else if response.code != 0 {
                let failure = RemoteError::Unfit("it failed on a worker".into());
                next.is_in_place = names_place.then_some(true).ok_or(failure)?;
            } else {
                let needs_place = local_work
                    .pass(|| review_run(self.call.executor, self.task, &request, &response))
                    .map_err(RemoteError::Unfit)?;
                if next.is_in_place || !(needs_place || response.names_directory) {
                    self.cluster.knowledge().agreements += 1;
                    let needs_search = response.names_directory && !needs_place;
                    return Ok(Executed { response, agreed, needs_search });
                }
                next.is_in_place = true;
            }
        }
        Err(RemoteError::Unfit(format!("it still wanted more files after {MAX_TRIES} tries")))
    }

    fn prepare(&self, next: &mut Try) -> Result<(InputScan, InputTree<'_>, Request), String> {
        let (facts, here) = (&*self.call.executor.facts, self.call.executor.facts.directory());
        let scan = self.task.model().scan_inputs(&self.task.line(), &next.also)?;
        if self.task.observed().is_some() {
            let allowlist = self.allowlist(&scan);
            let is_library = |it: &[u8]| path::split(it).1.contains_str(".so");
            if let Some(file) =
                scan.files.iter().find(|it| !is_library(it) && !allowlist.includes(it))
            {
                return Err(format!(
                    "it names {}, which is private or outside the project",
                    file.as_bstr()
                ));
            }
        }
        let named = scan.files.iter().chain(&scan.directories).chain(&self.declared);
        next.is_in_place |= scan.needs_place
            || named.chain(&self.task.files.outputs).any(|it| path::within(it, here).is_some());

        let knowledge = self.cluster.knowledge();
        let has_absolute_paths = !knowledge.root_is_elsewhere || scan.rooted_line.is_some();
        if let Some(program) =
            knowledge.missing_programs.iter().find(|it| scan.line.contains_str(it))
        {
            return Err(format!("a worker lacks {}", program.as_bstr()));
        } else if next.is_in_place && (!has_absolute_paths || is_installed(here)) {
            let reason =
                "it needs the build directory at its own path, where the workers cannot put it";
            return Err(reason.into());
        }
        let directory = if next.is_in_place { text(&here[1..])? } else { ANYWHERE.to_owned() };
        let mut inputs = InputTree::new(facts, &directory, has_absolute_paths);
        let is_searched = |name: &&Vec<u8>| {
            (name.starts_with(b"/") && !is_project(self.checkout, here, name))
                || scan.directories.iter().any(|it| is_near(it, name))
        };
        let learned: Vec<_> = knowledge.wanted.iter().filter(is_searched).cloned().collect();
        drop(knowledge);
        SYSTEM_FILES.iter().for_each(|file| inputs.add(file.as_bytes()));
        scan.files.iter().chain(&scan.directories).chain(&learned).for_each(|it| inputs.add(it));
        next.also.iter().for_each(|file| inputs.add(file));
        self.declared.iter().for_each(|file| inputs.add_with_contents(file));
        if let Some(link) = inputs.link.as_ref().filter(|_| self.scope() >= TraceScope::All) {
            let link = link.as_bstr();
            return Err(format!("its input {link} is a link, which it may treat as one"));
        }

        let inner = |output: &[u8]| {
            let inner = path::canonical(path::within(output, here).unwrap_or(output));
            match inner.starts_with(b"/") || path::within(&inner, b"..").is_some() {
                true => {
                    Err(format!("its output {} is outside the build directory", output.as_bstr()))
                }
                false => text(&inner),
            }
        };
        let names = scan.variables.iter();
        let inherited = names.filter_map(|it| Some((&it[..], facts.environment.variable(it)?)));
        // An observed command has all its variables as its own, and only those of the scan may be sent.
        let command = self.task.cacheable();
        let own = command
            .filter(|_| self.task.observed().is_none())
            .into_iter()
            .flat_map(|it| &it.variables);
        let own = own.map(|(name, value)| (name.as_encoded_bytes(), value.as_encoded_bytes()));
        let variables = inherited.chain(own).map(|(name, value)| Ok((text(name)?, text(value)?)));
        let files = &self.task.files;
        let request = Request {
            line: text(if next.is_in_place { &scan.line } else { &scan.portable_line })?,
            rooted_line: scan.rooted_line.as_deref().map(text).transpose()?,
            variables: variables.collect::<Result<_, String>>()?,
            place: next.is_in_place.then(|| format!("/{directory}")),
            directory,
            outputs: files.outputs.iter().map(|it| inner(it)).collect::<Result<_, _>>()?,
            depfile: (!files.depfile.is_empty()).then(|| inner(&files.depfile)).transpose()?,
            scope: self.scope(),
            patience: self.deadline.map(|it| it.saturating_duration_since(Instant::now())),
            merges_streams: command.and_then(|it| match &it.streams {
                Streams::Relayed(relay) => Some(relay.is_merged),
                _ => None,
            }),
            duplicates: inputs.duplicates(),
        };
        Ok((scan, inputs, request))
    }

    /// A test's command may name any file, such as a key, so it opens up no further directory.
    fn allowlist(&self, scan: &InputScan) -> Allowlist<'_> {
        let (is_test, nothing) = (self.task.observed().is_some(), InputScan::default());
        let private_files = &self.cluster.remote.policy().private_files;
        let home = self.call.executor.facts.environment.home();
        let scan = if is_test { &nothing } else { scan };
        let mut allowlist = Allowlist::new(scan, self.checkout, private_files, home);
        allowlist.minds_modes = is_test;
        allowlist
    }

    fn scope(&self) -> TraceScope {
        self.task.observed().map_or(self.task.policy().scope, |_| TraceScope::Effects)
    }

    /// Adds what the worker lacked. The error is the first difference that no input can mend.
    fn mend<'d>(
        &self,
        scan: &InputScan,
        inputs: &InputTree<'_>,
        differences: &'d [Difference],
        next: &mut Try,
    ) -> Result<(), &'d Difference> {
        let (here, mut added) = (self.call.executor.facts.directory(), Vec::new());
        let allowlist = self.allowlist(scan);
        let may_send = |name: &Vec<u8>| allowlist.includes(name);
        for difference in differences {
            let Difference { path: name, kind, there, here: ours } = difference;
            match (inputs.given(name), *there) {
                // Some of the system's files are links into `/etc`.
                (None, Value::Absent)
                    if is_installed(name)
                        && let Ok(real) = path::from_bytes(name).canonicalize()
                        && let real = path::to_bytes(&real).to_vec()
                        && inputs.can_hold(&real)
                        && inputs.given(&real).is_none()
                        && may_send(&real) =>
                {
                    added.push(real)
                }
                _ if *kind == AccessKind::ReadLink || !inputs.can_hold(name) => {
                    return Err(difference);
                }
                _ if *kind == AccessKind::List => {
                    let mut lacking = entries(name);
                    lacking.retain(|it| inputs.given(it).is_none());
                    let is_directory = |it: &Vec<u8>| path::from_bytes(it).is_dir();
                    if lacking.is_empty()
                        || !lacking.iter().all(|it| is_directory(it) || may_send(it))
                    {
                        return Err(difference);
                    }
                    added.extend(lacking);
                }
                (Some(_), Value::Absent) => {
                    self.cluster.knowledge().root_is_elsewhere |= name.starts_with(b"/");
                    return Err(difference);
                }
                // It has changed here since it was sent.
                (Some(sent), _) if sent != ours.file_digest() => {}
                (None, Value::Absent) if *ours == Value::Directory || may_send(name) => {
                    added.push(name.clone());
                    // A command that has computed one file's name tends to want its neighbours too.
                    let is_grouped = |it: &[u8]| self.task.model().is_read_in_groups(it);
                    let beside =
                        path::split(name).0.filter(|_| !next.also.is_empty() && is_grouped(name));
                    let neighbours = beside.into_iter().flat_map(entries);
                    next.also.extend(neighbours.filter(|it| is_grouped(it) && may_send(it)));
                    next.is_in_place |=
                        path::within(name, here).is_some() && scan.line.contains_str(here);
                }
                _ => return Err(difference),
            }
        }
        let mut knowledge = self.cluster.knowledge();
        let room = MAX_LEARNED_PATHS.saturating_sub(knowledge.wanted.len());
        knowledge.wanted.extend(added.iter().take(room).cloned());
        next.also
            .extend(added.into_iter().map(|it| relative_if_inside(it, here, next.is_in_place)));
        Ok(())
    }

    fn judge(&self, difference: &Difference) -> RemoteError {
        let Difference { path: name, kind, there, here } = difference;
        let is_program = *kind == AccessKind::Execute || matches!(here, Value::Executable(_));
        let unfit = RemoteError::Unfit(format!("a worker {}", difference.describe()));
        // A test or a generator may use any of the system's files, which says nothing of the toolchain.
        if self.scope() >= TraceScope::All {
            return unfit;
        } else if is_program
            && *there == Value::Absent
            && self.task.traced().is_some_and(|it| it.locality != Locality::Remote)
        {
            self.cluster.knowledge().missing_programs.insert(name.clone());
        } else if is_installed(name)
            || (is_program && name.starts_with(b"/"))
            || name.ends_with(b"-release")
        {
            return self.blame(&difference.describe());
        }
        unfit
    }

    /// For a worker that is not as this machine is.
    fn blame(&self, what: &str) -> RemoteError {
        let message = format!(
            "a remote worker {what}, so its results are not used\n\
             hint: give the workers the system image that this machine has, or set HONE_REMOTE_MODE=cache"
        );
        let (remote, mut knowledge) = (&self.cluster.remote, self.cluster.knowledge());
        knowledge.differences += 1;
        match remote.policy().mode {
            RemoteMode::Remote => return RemoteError::Server(message),
            _ if knowledge.differences >= MAX_DIFFERENCES + knowledge.agreements => {
                remote.stop_executing(message)
            }
            _ => remote.warn(message),
        }
        RemoteError::Unfit(format!("a worker {what}"))
    }
}

/// For when an earlier run has proved of no use.
fn fresher(freshness: Freshness) -> Result<Freshness, RemoteError> {
    (freshness != Freshness::Cached)
        .then_some(Freshness::Fresh)
        .ok_or(RemoteError::Unfit(String::new()))
}

fn text(bytes: &[u8]) -> Result<String, String> {
    String::from_utf8(bytes.to_vec())
        .map_err(|_| format!("{} is not UTF-8, as servers need", bytes.as_bstr()))
}

fn is_project(checkout: Option<&[u8]>, here: &[u8], name: &[u8]) -> bool {
    checkout.into_iter().chain([here]).any(|place| path::within(name, place).is_some())
}

/// Whether a search of `directory` for a name of one or two parts would reach `name`.
fn is_near(directory: &[u8], name: &[u8]) -> bool {
    let rest =
        if directory == b"." { Some(name) } else { path::within(name, &path::tidy(directory)) };
    rest.is_some_and(|rest| !rest.starts_with(b"/") && rest.split_str("/").count() <= 2)
}

/// A command that runs in any directory has reached the file from its own.
fn relative_if_inside(name: Vec<u8>, here: &[u8], is_in_place: bool) -> Vec<u8> {
    path::within(&name, here).filter(|_| !is_in_place).map(Vec::from).unwrap_or(name)
}
