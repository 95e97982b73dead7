//! A random project, its one tool, and what a clean build of it gives.

use crate::chance::Chance;
use hone_base::checksum;
use hone_graph::{ActionText, Flags, Graph, NewAction, Pool, PoolId};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::time::SystemTime;

const SOURCES: usize = 4;
const HEADERS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Opaque,
    /// Also reads the header that each input names.
    Traced,
    /// Each input goes through a stage with declared inputs, and a traced command joins the results.
    Staged,
}

#[derive(Debug)]
pub struct Action {
    pub style: Style,
    pub flag: usize,
    pub inputs: Vec<String>,
    pub is_in_pool: bool,
}

#[derive(Debug)]
pub struct Project {
    pub actions: Vec<Action>,
    /// The sources and headers, as they are on disk.
    files: BTreeMap<String, String>,
}

/// Runs the line `TOOL FLAG OUTPUT INPUT…`. A file is a value, the header that it wants, and a
/// comment, which is ignored. Returns the output's name and text, or `None` for a failure.
pub fn run_tool(
    line: &str,
    read: &mut dyn FnMut(&str) -> Option<String>,
) -> Option<(String, String)> {
    let words: Vec<_> = line.split(' ').collect();
    let mut seen = words[..2].concat();
    for input in &words[3..] {
        let text = read(input).filter(|it| !it.starts_with("broken"))?;
        let [value, header, _] = text.split(';').collect::<Vec<_>>()[..] else { return None };
        seen += value;
        if words[0] == "cc" {
            seen += &read(&format!("near/{header}")).or_else(|| read(&format!("far/{header}")))?;
        }
    }
    let value = checksum(seen.as_bytes());
    // Some outputs are too large to go in a cache entry.
    Some((
        words[2].into(),
        format!(
            "{value};h{};{}",
            value as usize % HEADERS,
            "-".repeat(usize::from(value.is_multiple_of(8)) * 17_000)
        ),
    ))
}

impl Action {
    fn random(index: usize, chance: &mut Chance) -> Self {
        let count = 1 + chance.below(3);
        let name = |it: usize| it.checked_sub(SOURCES).map_or(format!("s{it}"), Project::output);
        let mut inputs: Vec<_> = (0..count).map(|_| name(chance.below(SOURCES + index))).collect();
        inputs.sort();
        inputs.dedup();
        let style = chance.pick(&[Style::Opaque, Style::Traced, Style::Traced, Style::Staged]);
        Self { style, flag: chance.below(2), inputs, is_in_pool: chance.one_in(4) }
    }

    /// The lines of its stages, and then its own.
    pub fn lines(&self, index: usize) -> (Vec<String>, String) {
        let stage = |it: usize| format!("stages/{index}.{it}");
        let (tool, stages, inputs) = match self.style {
            Style::Opaque => ("script", Vec::new(), self.inputs.clone()),
            Style::Traced => ("cc", Vec::new(), self.inputs.clone()),
            Style::Staged => {
                let lines = self
                    .inputs
                    .iter()
                    .enumerate()
                    .map(|(it, input)| format!("stage 0 {} {input}", stage(it)));
                ("join", lines.collect(), (0..self.inputs.len()).map(stage).collect())
            }
        };
        (stages, format!("{tool} {} {} {}", self.flag, Project::output(index), inputs.join(" ")))
    }
}

impl Project {
    pub fn new(chance: &mut Chance) -> Self {
        let actions = (0..3 + chance.below(6)).map(|index| Action::random(index, chance)).collect();
        let mut project = Self { actions, files: BTreeMap::new() };
        ["near", "far"].iter().for_each(|it| fs::create_dir(it).unwrap());
        (0..SOURCES).for_each(|it| project.write(format!("s{it}"), format!("{it};h0;")));
        (0..HEADERS).for_each(|it| project.write(format!("far/h{it}"), it.to_string()));
        project
    }

    pub fn output(index: usize) -> String {
        format!("out/{index}")
    }

    /// There are few values, so that old results are often wanted again.
    pub fn edit_file(&mut self, chance: &mut Chance) {
        let (header, value) = (chance.below(HEADERS), chance.below(2));
        match chance.below(6) {
            0 => self.write(format!("far/h{header}"), value.to_string()),
            1 => match self.files.remove_entry(&format!("near/h{header}")) {
                Some((file, _)) => fs::remove_file(file).unwrap(),
                None => self.write(format!("near/h{header}"), "near".into()),
            },
            _ => {
                let (file, value) = (
                    format!("s{}", chance.below(SOURCES)),
                    if chance.one_in(24) { "broken".into() } else { value.to_string() },
                );
                self.write(file.clone(), format!("{value};h{header};{}", chance.below(2)));
                if chance.one_in(4) {
                    File::open(file).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
                }
            }
        }
    }

    pub fn edit_graph(&mut self, chance: &mut Chance) {
        let index = chance.below(self.actions.len());
        match chance.one_in(3) {
            true => self.actions[index] = Action::random(index, chance),
            false => self.actions[index].flag ^= 1,
        }
    }

    /// Only a pure action notices a change to its output.
    pub fn damage_output(&self, chance: &mut Chance) {
        let index = chance.below(self.actions.len());
        if fs::remove_file(Self::output(index)).is_ok()
            && self.actions[index].style != Style::Opaque
            && chance.one_in(2)
        {
            fs::write(Self::output(index), "damaged;h0;").unwrap();
        }
    }

    pub fn graph(&self) -> Graph {
        let mut graph = Graph::default();
        let pool = graph.add_pool(Pool { depth: 1 });
        for (index, action) in self.actions.iter().enumerate() {
            let inputs =
                &action.inputs.iter().map(|it| graph.file(it.as_bytes())).collect::<Vec<_>>();
            let (outputs, pool) = (
                &[graph.file(Self::output(index).as_bytes())],
                if action.is_in_pool { pool } else { PoolId::UNLIMITED },
            );
            let id = graph
                .add_action(&NewAction { outputs, inputs, pool, ..Default::default() })
                .unwrap();
            let command = format!("{} # {:?}", action.lines(index).1, action.inputs).into_bytes();
            graph.set_text(
                id,
                &ActionText { command: &command, ..Default::default() },
                checksum(&command),
                Flags::NONE,
            );
        }
        graph.end_declarations();
        graph
    }

    /// The outputs that `target` needs, made from the sources alone. `None` if a command fails.
    pub fn clean_build(&self, target: usize) -> Option<BTreeMap<String, String>> {
        let mut is_needed: Vec<_> = (0..=target).map(|it| it == target).collect();
        for index in (0..target).rev() {
            is_needed[index] = (index + 1..=target)
                .any(|it| is_needed[it] && self.actions[it].inputs.contains(&Self::output(index)));
        }
        let mut files = self.files.clone();
        for index in (0..=target).filter(|&it| is_needed[it]) {
            let (stages, own) = self.actions[index].lines(index);
            for line in stages.iter().chain([&own]) {
                let (name, text) = run_tool(line, &mut |file| files.get(file).cloned())?;
                files.insert(name, text);
            }
        }
        Some(files.into_iter().filter(|it| it.0.starts_with("out/")).collect())
    }

    fn write(&mut self, file: String, text: String) {
        fs::write(&file, &text).unwrap();
        self.files.insert(file, text);
    }
}
