//! Uses a result that was made in another checkout or build directory.
//!
//! Its facts must hold for the files that stand for its inputs here. Neither those inputs nor its
//! outputs may name the old place, and the front end must show that the path left no other mark.

use super::answers::Answers;
use super::{Keyed, TracedJob};
use crate::job::{Done, Tools};
use crate::journal::Observed;
use hone_exec::Streams;
use hone_graph::{
    Aspect, Command, Digest, Mapping, Places, Probe, Relocation, is_installed, path, publish,
};
use hone_store::{Candidate, Content, Output, Store, mark};
use std::fs::{self, File};
use std::io;

/// An earlier run that differs from this one in nothing but its place.
pub struct Elsewhere {
    pub relocation: Relocation,
    /// As they are asked here.
    probes: Vec<(Probe, u32)>,
    read: Vec<Observed>,
    /// It is already known to depend on its place.
    pub is_bound: bool,
}

/// Gives the bytes of an output to a function, or fails.
pub type Inspect<'a> = &'a dyn Fn(&Output, &dyn Fn(&[u8]) -> bool) -> io::Result<bool>;

/// The places that a result was made in.
fn origin(probes: &[(Probe, u32)]) -> Places {
    Places::from_probes(probes.iter().map(|it| &it.0))
}

/// The probes of a result as they are asked in `here`, if its command could have run there.
pub fn translate(
    probes: &[(Probe, u32)],
    here: &Places,
) -> Option<(Relocation, Vec<(Probe, u32)>)> {
    let relocation = Relocation::between(origin(probes), here)?;
    let moved = probes.iter().map(|(probe, mark)| match probe.aspect.names_a_path() {
        true => (Probe::new(probe.aspect, relocation.apply(&probe.name)), *mark),
        false => (probe.clone(), *mark),
    });
    let moved = moved.collect();
    Some((relocation, moved))
}

impl Keyed {
    /// Whether a result with these probes was made in the places that the command names now.
    pub(super) fn is_local(&self, probes: &[(Probe, u32)]) -> bool {
        origin(probes) == self.places
    }
}

impl TracedJob {
    /// For a result that cannot be used as it is.
    pub(super) fn elsewhere(
        &self,
        tools: &Tools,
        keyed: &Keyed,
        original: &[(Probe, u32)],
        id: Digest,
    ) -> Option<Elsewhere> {
        let (relocation, mut probes) = translate(original, &keyed.places)?;
        let count = probes.len();
        probes.retain(|(probe, expected)| {
            probe.aspect != Aspect::Place
                || mark(tools.observer.observe(Aspect::Place, b"").seen) == *expected
        });
        let read = self.answers(tools, keyed).check(&probes)?;
        let is_bound = probes.len() < count
            || probes.iter().any(|(probe, _)| *probe == Probe::immovable())
            || self.is_stage
            || self.staged_since.is_some();
        let answers = original.iter().zip(&read).map(|((probe, _), fact)| (probe, fact.seen));
        (is_bound || Candidate::id_of(answers) == id).then_some(Elsewhere {
            relocation,
            probes,
            read,
            is_bound,
        })
    }

    /// Whether the command would give these very `outputs` here. They have their new paths.
    pub(super) fn can_relocate(
        &self,
        tools: &Tools,
        found: &Elsewhere,
        outputs: &[Output],
        inspect: Inspect<'_>,
    ) -> bool {
        let lacks_old_places =
            |bytes: &[u8]| !found.relocation.left().any(|it| it.occurs_in(bytes));
        let is_clean_output = |output: &Output| match &output.content {
            Content::File(..) if output.path != self.subject.depfile => {
                inspect(output, &lacks_old_places).unwrap_or(false)
            }
            Content::Link(target) => lacks_old_places(target),
            _ => true,
        };
        // A path that came from a file or a variable leads to one place from both.
        let changed = || found.relocation.left().chain(found.relocation.entered());
        let is_clean = |bytes: &[u8]| !changed().any(|it| it.occurs_in(bytes));
        let is_clean_input = |Observed { probe, seen, .. }: &Observed| match probe.aspect {
            Aspect::Variable => std::env::var_os(path::from_bytes(&probe.name))
                .is_none_or(|value| is_clean(value.as_encoded_bytes())),
            Aspect::Content if seen.file_digest().is_some() => {
                let is_projects = found.relocation.to.enclosing(&probe.name).is_some();
                let text = || Mapping::whole(&File::open(path::from_bytes(&probe.name))?);
                (is_installed(&probe.name) && !is_projects) || text().is_ok_and(|it| is_clean(&it))
            }
            _ => true,
        };
        let run = |line: Vec<u8>| {
            let exit = tools.runner.run(&Command::Shell(line), Streams::Captured).ok()?;
            (exit.code == 0).then_some(exit.output)
        };
        let files = found.read.iter().filter(|it| it.seen.file_digest().is_some());
        let files: Vec<_> = files.map(|it| &it.probe.name[..]).collect();
        !found.is_bound
            && outputs.iter().all(is_clean_output)
            && found.read.iter().all(is_clean_input)
            && self.subject.purity.ignores_place(&self.line, &found.relocation, &files, &run)
            // What has just been examined must be what the facts describe.
            && Answers::new(tools, self.subject.purity.terms().only_searches, &[])
                .check(&found.probes)
                .is_some()
    }

    /// The first of `candidates` that differs only in its place.
    pub(super) fn first_elsewhere<'a>(
        &self,
        tools: &Tools,
        keyed: &Keyed,
        candidates: &'a [Candidate],
    ) -> Option<(&'a Candidate, Elsewhere)> {
        candidates
            .iter()
            .find_map(|it| Some((it, self.elsewhere(tools, keyed, &it.probes, it.id)?)))
    }

    /// The candidate with its outputs' new paths, if it is right here too.
    pub(super) fn relocated(
        &self,
        tools: &Tools,
        store: &Store,
        candidate: &Candidate,
        found: &Elsewhere,
    ) -> Option<Candidate> {
        let mut moved = candidate.clone();
        for output in &mut moved.outputs {
            output.path = found.relocation.apply(&output.path).into_owned();
        }
        let inspect: Inspect<'_> = &|output, judge| store.inspect(output, judge);
        self.can_relocate(tools, found, &moved.outputs, inspect).then_some(moved)
    }

    pub(super) fn restore_relocated(
        &self,
        tools: &Tools,
        store: &Store,
        keyed: &Keyed,
        moved: &Candidate,
        found: Elsewhere,
    ) -> io::Result<Done> {
        self.put_in_place(store, keyed.key, moved)?;
        self.conclude_relocation(tools, keyed, found, &moved.outputs, &moved.diagnostics)
    }

    /// For `outputs` that have been put in place. The result is kept again, as one of this place.
    pub(super) fn conclude_relocation(
        &self,
        tools: &Tools,
        keyed: &Keyed,
        Elsewhere { relocation, mut read, .. }: Elsewhere,
        outputs: &[Output],
        diagnostics: &[u8],
    ) -> io::Result<Done> {
        let adjust = |output: &Output| {
            let mut content = output.content.clone();
            if let (Content::File(digest, _), true) =
                (&mut content, output.path == self.subject.depfile)
            {
                let file = path::from_bytes(&output.path);
                let text = self.subject.purity.relocate_depfile(&fs::read(file)?, &relocation);
                publish(file, &text)?;
                *digest = Digest::of(&text);
            }
            Ok(Output::new(output.path.clone(), content))
        };
        let origins = read.iter_mut().filter(|fact| fact.probe.aspect == Aspect::Origin);
        origins.zip(keyed.places.to_probes()).for_each(|(fact, probe)| fact.probe = probe);
        let candidate = Candidate {
            probes: read.iter().map(|fact| (fact.probe.clone(), mark(fact.seen))).collect(),
            id: Candidate::id_of(read.iter().map(|fact| (&fact.probe, fact.seen))),
            outputs: outputs.iter().map(adjust).collect::<io::Result<_>>()?,
            diagnostics: relocation.apply(diagnostics).into_owned(),
        };
        let done = self.restored(tools, keyed.key, &candidate, read)?;
        Ok(Done { note: self.keep(tools, keyed, candidate), ..done })
    }
}
