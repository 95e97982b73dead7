//! Runs a command on a worker, as often as it takes to give it all that it would find here.

use super::comparison::{Comparison, Difference, bring_home, compare};
use super::inputs::{ANYWHERE, Inputs, entries};
use super::offer::Offer;
use super::{Delivery, Trip};
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_exec::remote::{Fault, Glimpse, Order, RemoteMode, Report, Verb};
use hone_graph::{Forecast, Seen, is_installed, path};
use std::ffi::OsString;

const MOST_TRIES: usize = 12;
const MOST_LESSONS: usize = 2000;
/// How many workers may differ, with none that agrees, before no more is sent in hybrid mode.
const MOST_DIFFERENCES: usize = 3;
/// Tools read these, and some workers' sandboxes have no `/etc`. They are always sent.
const SYSTEM_FILES: [&str; 5] = [
    "/etc/ld.so.cache",
    "/etc/locale.alias",
    "/etc/os-release",
    "/etc/lsb-release",
    "/etc/debian_version",
];

/// As [`hone_graph::Purity::forecast`].
type Forecaster<'a> = dyn Fn(&[Vec<u8>]) -> Result<Forecast, String> + 'a;

pub struct Request<'a> {
    pub forecast: &'a Forecaster<'a>,
    /// Files that it reads for certain. A directory stands for all that it holds.
    pub declared: &'a [Vec<u8>],
    pub outputs: &'a [Vec<u8>],
    pub depfile: &'a [u8],
    /// Besides those of the forecast.
    pub variables: &'a [(OsString, OsString)],
    pub scope: hone_graph::Scope,
    pub checkout: Option<&'a [u8]>,
    /// A worker that lacks its programs is at fault. Otherwise the action just runs here.
    pub is_compiler: bool,
    /// Whether what has run depends on the path of the build directory, or else why it is of no use.
    pub review: &'a dyn Fn(&Report, &Order) -> Result<bool, String>,
}

/// A run that has succeeded, and that agrees with this machine.
pub struct Executed {
    pub report: Report,
    pub agreed: HashMap<Vec<u8>, Seen>,
    /// Its outputs have to be searched for the path of the build directory.
    pub needs_search: bool,
}

/// What changes from one try to the next.
#[derive(Default)]
struct Try {
    also: Vec<Vec<u8>>,
    /// At the path that the build directory has here.
    is_in_place: bool,
    is_fresh: bool,
}

impl Trip<'_> {
    pub fn execute_and_fetch(
        &self,
        request: &Request<'_>,
        fetch: impl Fn(&Executed) -> Result<Delivery, Fault>,
    ) -> Result<(Executed, Delivery), Fault> {
        for is_fresh in [false, true] {
            let executed = self.execute(request, is_fresh)?;
            match fetch(&executed) {
                Err(Fault::Gone) => {}
                delivery => return Ok((executed, delivery?)),
            }
        }
        let message = "the remote server loses or damages the outputs of the actions that it runs";
        self.cluster.remote.stop_executing(message.into());
        Err(Fault::Server(message.into()))
    }

    /// With `is_fresh`, the server is not to answer with an earlier run.
    fn execute(&self, request: &Request<'_>, is_fresh: bool) -> Result<Executed, Fault> {
        let (gate, observer) = (&self.cluster.gate, &*self.tools.observer);
        let mut next = Try { is_fresh, ..Try::default() };
        for _ in 0..MOST_TRIES {
            let prepared = gate.pass(|| self.prepare(request, &mut next));
            let (forecast, inputs, order) = prepared.map_err(Fault::Unfit)?;
            let mut report = self.cluster.remote.execute(
                &order,
                &inputs.to_list(),
                next.is_fresh,
                self.cancel,
            )?;
            if let Some(obstacle) = &report.obstacle {
                return Err(self.blame(&format!("is of no use: {obstacle}")));
            }
            let names_place =
                !next.is_in_place && order.line.as_bytes().contains_str(observer.directory());
            if let Some(refusal) = report.refusal {
                let is_misplaced = next.is_in_place && report.directory != observer.directory();
                self.cluster.lessons().root_is_elsewhere |= is_misplaced;
                next.is_in_place = names_place.then_some(true).ok_or(Fault::Unfit(refusal))?;
                continue;
            }
            let height = if next.is_in_place { 0 } else { ANYWHERE.split('/').count() };
            bring_home(&mut report, observer.directory(), height);
            let outputs = [&order.outputs[..], order.depfile.as_slice()].concat();
            let Comparison { agreed, differences } =
                gate.pass(|| compare(self.cluster, observer, &report, &outputs));
            if !differences.is_empty() {
                match gate.pass(|| self.mend(request, &forecast, &inputs, &differences, &mut next))
                {
                    Err(_) if report.was_cached && !next.is_fresh => next.is_fresh = true,
                    Err(difference) => return Err(self.judge(request, difference)),
                    Ok(()) => {}
                }
            } else if report.code != 0 {
                let failure = Fault::Unfit("it failed on a worker".into());
                next.is_in_place = names_place.then_some(true).ok_or(failure)?;
            } else {
                let needs_place =
                    gate.pass(|| (request.review)(&report, &order)).map_err(Fault::Unfit)?;
                if next.is_in_place || !(needs_place || report.names_directory) {
                    self.cluster.lessons().agreements += 1;
                    let needs_search = report.names_directory && !needs_place;
                    return Ok(Executed { report, agreed, needs_search });
                }
                next.is_in_place = true;
            }
        }
        Err(Fault::Unfit(format!("it still wanted more files after {MOST_TRIES} tries")))
    }

    fn prepare(
        &self,
        request: &Request<'_>,
        next: &mut Try,
    ) -> Result<(Forecast, Inputs<'_>, Order), String> {
        let (observer, here) = (&*self.tools.observer, self.tools.observer.directory());
        let forecast = (request.forecast)(&next.also)?;
        let named = forecast.files.iter().chain(&forecast.directories).chain(request.declared);
        next.is_in_place |= forecast.needs_place
            || named.chain(request.outputs).any(|it| path::within(it, here).is_some());

        let lessons = self.cluster.lessons();
        let has_absolute_paths = !lessons.root_is_elsewhere || forecast.rooted_line.is_some();
        if let Some(program) =
            lessons.missing_programs.iter().find(|it| forecast.line.contains_str(it))
        {
            return Err(format!("a worker lacks {}", program.as_bstr()));
        } else if next.is_in_place && (!has_absolute_paths || is_installed(here)) {
            return Err(
                "it needs the build directory at its own path, where the workers cannot put it"
                    .into(),
            );
        }
        let directory = if next.is_in_place { text(&here[1..])? } else { ANYWHERE.to_owned() };
        let mut inputs = Inputs::new(observer, &directory, has_absolute_paths);
        let is_searched = |name: &&Vec<u8>| {
            (name.starts_with(b"/") && !is_project(request, here, name))
                || forecast.directories.iter().any(|it| is_near(it, name))
        };
        let learned: Vec<_> = lessons.wanted.iter().filter(is_searched).cloned().collect();
        drop(lessons);
        SYSTEM_FILES.iter().for_each(|file| inputs.add(file.as_bytes()));
        forecast
            .files
            .iter()
            .chain(&forecast.directories)
            .chain(&learned)
            .for_each(|it| inputs.add(it));
        next.also.iter().for_each(|file| inputs.add(file));
        request.declared.iter().for_each(|file| inputs.add_with_contents(file));
        if let Some(link) = inputs.link.as_ref().filter(|_| request.scope == hone_graph::Scope::All)
        {
            return Err(format!(
                "its input {} is a link, which it may treat as one",
                link.as_bstr()
            ));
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
        let inherited =
            forecast.variables.iter().filter_map(|&it| Some((it.into(), std::env::var_os(it)?)));
        let variable = |(name, value): (OsString, OsString)| {
            Ok((text(name.as_encoded_bytes())?, text(value.as_encoded_bytes())?))
        };
        let variables = inherited.chain(request.variables.iter().cloned()).map(variable);
        let order = Order {
            line: text(if next.is_in_place { &forecast.line } else { &forecast.portable_line })?,
            rooted_line: forecast.rooted_line.as_deref().map(text).transpose()?,
            variables: variables.collect::<Result<_, String>>()?,
            place: next.is_in_place.then(|| format!("/{directory}")),
            directory,
            outputs: request.outputs.iter().map(|it| inner(it)).collect::<Result<_, _>>()?,
            depfile: (!request.depfile.is_empty()).then(|| inner(request.depfile)).transpose()?,
            scope: request.scope,
            twins: inputs.twins(),
        };
        Ok((forecast, inputs, order))
    }

    /// Adds what the worker lacked. The error is the first difference that no input can mend.
    fn mend<'d>(
        &self,
        request: &Request<'_>,
        forecast: &Forecast,
        inputs: &Inputs<'_>,
        differences: &'d [Difference],
        next: &mut Try,
    ) -> Result<(), &'d Difference> {
        let (here, mut added) = (self.tools.observer.directory(), Vec::new());
        let offer =
            Offer::new(forecast, request.checkout, &self.cluster.remote.policy().private_files);
        let may_send = |name: &Vec<u8>| offer.includes(name);
        for difference in differences {
            let Difference { path: name, verb, there, here: ours } = difference;
            match (inputs.given(name), *there) {
                // Some of the system's files are links into `/etc`.
                (None, Glimpse::Absent)
                    if is_installed(name)
                        && let Ok(real) = path::from_bytes(name).canonicalize()
                        && let real = path::to_bytes(&real).to_vec()
                        && inputs.can_hold(&real)
                        && inputs.given(&real).is_none()
                        && may_send(&real) =>
                {
                    added.push(real)
                }
                _ if *verb == Verb::ReadLink || !inputs.can_hold(name) => return Err(difference),
                _ if *verb == Verb::List => {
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
                (Some(_), Glimpse::Absent) => {
                    self.cluster.lessons().root_is_elsewhere |= name.starts_with(b"/");
                    return Err(difference);
                }
                // It has changed here since it was sent.
                (Some(sent), _) if sent != ours.file_digest() => {}
                (None, Glimpse::Absent) if *ours == Seen::Directory || may_send(name) => {
                    added.push(name.clone());
                    // Where a computed name has led to one header, it tends to lead to more.
                    let is_header = |it: &[u8]| it.ends_with(b".h") || it.ends_with(b".hpp");
                    let beside =
                        path::split(name).0.filter(|_| !next.also.is_empty() && is_header(name));
                    next.also.extend(
                        beside
                            .into_iter()
                            .flat_map(entries)
                            .filter(|it| is_header(it) && may_send(it)),
                    );
                    next.is_in_place |=
                        path::within(name, here).is_some() && forecast.line.contains_str(here);
                }
                _ => return Err(difference),
            }
        }
        let mut lessons = self.cluster.lessons();
        let room = MOST_LESSONS.saturating_sub(lessons.wanted.len());
        lessons.wanted.extend(added.iter().take(room).cloned());
        next.also
            .extend(added.into_iter().map(|it| relative_if_inside(it, here, next.is_in_place)));
        Ok(())
    }

    fn judge(&self, request: &Request<'_>, difference: &Difference) -> Fault {
        let Difference { path: name, verb, there, here } = difference;
        let is_program = *verb == Verb::Execute || matches!(here, Seen::Executable(_));
        if is_program && *there == Glimpse::Absent && !request.is_compiler {
            self.cluster.lessons().missing_programs.insert(name.clone());
        } else if is_installed(name)
            || (is_program && name.starts_with(b"/"))
            || name.ends_with(b"-release")
        {
            return self.blame(&difference.describe());
        }
        Fault::Unfit(format!("a worker {}", difference.describe()))
    }

    /// For a worker that is not as this machine is.
    fn blame(&self, what: &str) -> Fault {
        let message = format!(
            "a remote worker {what}, so its results are not used\n\
             hint: give the workers the system image that this machine has, or set HONE_REMOTE_MODE=cache"
        );
        let (remote, mut lessons) = (&self.cluster.remote, self.cluster.lessons());
        lessons.differences += 1;
        match remote.policy().mode {
            RemoteMode::Remote => return Fault::Server(message),
            _ if lessons.differences >= MOST_DIFFERENCES + lessons.agreements => {
                remote.stop_executing(message)
            }
            _ => remote.warn(message),
        }
        Fault::Unfit(format!("a worker {what}"))
    }
}

fn text(bytes: &[u8]) -> Result<String, String> {
    String::from_utf8(bytes.to_vec())
        .map_err(|_| format!("{} is not UTF-8, as servers need", bytes.as_bstr()))
}

fn is_project(request: &Request<'_>, here: &[u8], name: &[u8]) -> bool {
    request.checkout.into_iter().chain([here]).any(|place| path::within(name, place).is_some())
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
