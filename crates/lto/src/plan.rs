//! What the thin link decided: what is loaded, in what order, and what each module imports.

use crate::bitcode::Shard;
use crate::declined::{About, Declined, Staged, decline};
use crate::layout::{self, Layout};
use crate::native::Native;
use crate::unpack::{Candidate, Module, Unpacked};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_cc::major_version;
use hone_graph::{path, publish};
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

#[derive(Default)]
pub struct Plan {
    /// In the order in which lld loaded them, as are the backends.
    pub natives: Vec<Native>,
    pub backends: Vec<Backend>,
    /// All loaded bitcode, including what the thin link compiled itself.
    pub modules: Vec<Arc<Module>>,
    pub has_regular_object: bool,
    pub warnings: String,
}

pub struct Backend {
    pub module: Arc<Module>,
    pub excluded_as: Option<Vec<u8>>,
    pub imports: Vec<Arc<Module>>,
    pub shard: Shard,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Caching {
    /// By the module as it is after importing.
    EarlyCutoff,
    /// By the module, its shard and its imports.
    ByInputs,
    Never,
}

impl Backend {
    pub fn caching(&self) -> Caching {
        if self.imports.iter().chain([&self.module]).any(|module| module.includes_files) {
            Caching::Never
        } else if self.shard.allows_cutoff {
            Caching::EarlyCutoff
        } else {
            Caching::ByInputs
        }
    }
}

impl Plan {
    pub fn read(unpacked: &Unpacked, layout: &Layout, clang_version: u32) -> Staged<Self> {
        let errors = layout.file(layout::INDEX_ERRORS);
        let Ok(thin_modules) = std::fs::read(layout.file(layout::INDEX_MODULES)) else {
            return decline(format!("its thin link failed, as {} shows", errors.display()));
        };
        let thin_modules: HashSet<_> = thin_modules.lines().map(path::from_bytes).collect();
        let trace = read(&layout.file(layout::INDEX_TRACE))?;
        let mut lines = trace.lines();
        if lines.next().and_then(|line| major_version(line, "LLD ")) != Some(clang_version) {
            return Err(Declined::Toolchain(format!(
                "lld is not of Clang's version, {clang_version}"
            )));
        }

        let (mut plan, mut thin) = (
            Self { warnings: read(&errors)?.to_str_lossy().into_owned(), ..Self::default() },
            Vec::new(),
        );
        for line in lines {
            match unpacked.candidates.get(line) {
                None => {
                    return decline(format!(
                        "lld loaded {}, which its command does not name",
                        line.as_bstr()
                    ));
                }
                Some(Candidate::SharedLibrary) => {}
                Some(Candidate::Native(native)) => plan.natives.push(native.clone()),
                Some(Candidate::Module { module, excluded_as }) => {
                    let is_thin = thin_modules.contains(&*layout.index_file(&module.file, ""));
                    plan.has_regular_object |= module.has_regular_module || !is_thin;
                    plan.modules.push(module.clone());
                    thin.extend(is_thin.then_some((module, excluded_as)));
                }
            }
        }
        if thin.len() != thin_modules.len() {
            return decline("lld's trace and its list of modules disagree");
        }

        let by_file: HashMap<_, _> =
            thin.iter().map(|&(module, _)| (path::to_bytes(&module.file), module)).collect();
        for &(module, excluded_as) in &thin {
            if !["x86_64-", "aarch64-"]
                .iter()
                .any(|architecture| module.triple.starts_with(architecture))
            {
                return Err(Declined::Toolchain(format!(
                    "only x86-64 and AArch64 are staged, not {}",
                    module.triple
                )));
            }
            let (shard, imports) = (
                layout.index_file(&module.file, ".thinlto.bc"),
                layout.index_file(&module.file, ".imports"),
            );
            let known: Option<_> = read(&imports)?
                .lines()
                .map(|line| by_file.get(line).map(|&import| import.clone()))
                .collect();
            plan.backends.push(Backend {
                module: module.clone(),
                excluded_as: excluded_as.clone(),
                imports: known.ok_or("names a module that is not in the link").about(&imports)?,
                shard: Shard::parse(&read(&shard)?).ok_or("not an index").about(&shard)?,
            });
        }
        let file = layout.file(layout::PLAN);
        publish(&file, plan.describe().as_bytes()).about(&file)?;
        Ok(plan)
    }

    fn describe(&self) -> String {
        let mut text = String::new();
        for backend in &self.backends {
            let caching = match backend.caching() {
                Caching::EarlyCutoff => "early cutoff",
                Caching::ByInputs => "no cutoff, because passes read the index after importing",
                Caching::Never => "not cached, because its assembly may include a file",
            };
            // Writing to a string cannot fail.
            let _ = writeln!(text, "{}: {caching}", backend.module.name);
            let _ = backend
                .imports
                .iter()
                .try_for_each(|import| writeln!(text, "  imports from {}", import.name));
        }
        text
    }
}

fn read(file: &Path) -> Staged<Vec<u8>> {
    std::fs::read(file).about(file)
}
