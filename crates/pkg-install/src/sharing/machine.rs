//! What a built package needs of the machine, beyond all that its hash covers.

use super::relocation::files_in;
use crate::Installed;
use crate::install_tree::Work;
use crate::schedule::{Job, Schedule};
use bstr::ByteSlice;
use hone_base::{Mapping, path};
use hone_cc::DynamicSection;
use hone_graph::{Query, QueryKind};
use hone_os::{LoaderCache, program_loader};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;

/// The starts of the flags that make code which some processors cannot run.
const FOR_SOME_PROCESSORS: [&str; 9] =
    ["-march=", "-mcpu=", "-mavx", "-mfma", "-mbmi", "-mf16c", "-mamx", "-msve", "-xHost"];

/// The release of the system stands for its headers, of which a static library shows nothing.
pub fn system_files(schedule: &Schedule, job: &Job, image: &Path) -> io::Result<Vec<Query>> {
    let (needed, own) = (schedule.needed_by(job), files_in(image)?);
    let root = path::to_bytes(&schedule.install_tree.root);
    let is_outside = |file: &[u8]| file.starts_with(b"/") && path::within(file, root).is_none();
    let search_path = schedule.environment().variable("LD_LIBRARY_PATH").unwrap_or_default();
    let mut directories: BTreeSet<_> = search_path.split_str(":").map(Vec::from).collect();
    let (mut libraries, mut interpreters) = (BTreeSet::new(), BTreeSet::new());
    for file in own.iter().filter(|it| !it.is_symlink()) {
        let bytes = Mapping::whole(&File::open(file)?)?;
        if let Some(DynamicSection { needed, run_paths }) = DynamicSection::of(&bytes) {
            libraries.extend(needed);
            directories
                .extend(run_paths.iter().flat_map(|it| it.text.split_str(":")).map(Vec::from));
        } else if file.extension().is_some_and(|it| it == "pc") {
            let names =
                bytes.fields_with(char::is_whitespace).filter_map(|it| it.strip_prefix(b"-l"));
            libraries.extend(names.map(|it| [b"lib", it, b".so"].concat()));
        }
        interpreters.extend(program_loader(file).map(|it| it.0).filter(|it| is_outside(it)));
    }
    let is_packaged = |name: &Path| {
        let mut directories = needed.iter().flat_map(|it| it.library_directories());
        own.iter().any(|it| it.ends_with(name)) || directories.any(|it| it.join(name).exists())
    };
    let mut files = BTreeSet::from([b"/etc/os-release".to_vec()]);
    let externals = needed.iter().flat_map(|it| &it.evidence).flat_map(|it| it.files());
    files.extend(externals.map(|it| path::to_bytes(it).to_vec()));
    let loader = LoaderCache::read();
    for name in libraries.iter().filter(|it| !is_packaged(path::from_bytes(it))) {
        let named = directories.iter().map(|it| [it, &b"/"[..], name].concat());
        files.extend(named.filter(|it| is_outside(it) && path::from_bytes(it).exists()));
        files.extend(loader.paths_of(name).into_iter().map(Vec::from));
    }
    interpreters.retain(|it| path::from_bytes(it).exists());
    let present = interpreters.into_iter().map(|it| Query::new(QueryKind::Presence, it));
    Ok(files.into_iter().map(|it| Query::new(QueryKind::Content, it)).chain(present).collect())
}

/// Some builds ask the compiler for this machine's processor, and others find it out themselves.
/// A flag of the user's is in the package's hash, and is meant for every machine.
pub fn suits_any_processor(schedule: &Schedule, job: &Job, work: &Work) -> bool {
    let settings = &schedule.configuration(job.role).settings;
    let users =
        ["CC", "CXX", "CFLAGS", "CXXFLAGS"].map(|it| settings.variable(it).unwrap_or_default());
    let own = job.record.package.flags.values().map(String::as_str);
    let users = Vec::from_iter(users.into_iter().chain(own)).join(" ");
    let chooses = |text: &[u8]| {
        let starts = FOR_SOME_PROCESSORS.into_iter().flat_map(|it| text.find_iter(it));
        let is_in_flag = |byte: &u8| byte.is_ascii_alphanumeric() || b"-=+.".contains(byte);
        let mut flags = starts.filter_map(|it| text[it..].split(|it| !is_in_flag(it)).next());
        flags.any(|it| {
            it.contains_str("native") || it == b"-xHost" || !users.as_bytes().contains_str(it)
        })
    };
    let commands = ["build.ninja", "compile_commands.json"].map(|it| work.build().join(it));
    let mut texts = commands.into_iter().chain([work.machine_flags()]).flat_map(fs::read);
    // The code of a static library ends up in those that link with it.
    let suits_any = |it: &&Installed| {
        let shared = Installed::at(&it.prefix).and_then(|it| it.shared);
        it.evidence.is_some() || shared.is_some_and(|it| it.suits_any_processor)
    };
    !chooses(users.as_bytes())
        && !texts.any(|it| chooses(&it))
        && schedule.build_dependencies(job, false).0.iter().all(suits_any)
}
