//! What the thin link decided: what is loaded, and in what order.

use crate::declined::{About, Declined, Staged, decline};
use crate::keys::{Backend, Keying};
use crate::linker_line::Linker;
use crate::part::{Part, Plan};
use crate::unpacked::{Content, LinkObject, Merge};
use crate::{files, layout};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::{path, publish_with};
use hone_cc::major_version;
use std::io::{BufWriter, Write};

const ARCHITECTURES: [&str; 3] = ["x86_64-", "aarch64-", "arm64-"];

/// Of a native archive with more members, such as a C library, the plan counts those not loaded.
const MAX_LISTED: usize = 20;

pub fn read(part: &Part) -> Staged<Plan> {
    let Part { layout, line, names, unpacked, .. } = part;
    let stderr = files::read(&layout.file(layout::INDEX_ERRORS))?;
    let Ok(list) = std::fs::read(layout.file(layout::INDEX_MODULES)) else {
        if let Some(option) = stderr.lines().find_map(refused_option) {
            return decline(format!("this Clang's backend does not take {}", option.as_bstr()));
        }
        let errors = layout.file(layout::INDEX_ERRORS);
        return decline(format!("its thin link failed, as {} shows", errors.display()));
    };
    let trace = files::read(&layout.file(layout::INDEX_TRACE))?;
    let (mut traced, mut stderr) = (trace.lines(), stderr.lines());
    let banner = if line.linker == Linker::MachO { stderr.next() } else { traced.next() };
    check_version(part, banner.unwrap_or_default())?;

    let is_warning = |line: &&[u8]| !line.starts_with(b"\t") && !line.ends_with(b" search paths:");
    let warnings = stderr.filter(is_warning).map(|line| line.to_str_lossy() + "\n").collect();
    let mut plan = Plan { warnings, ..Plan::default() };
    for name in traced {
        match names.traced.get(name) {
            Some(object) => plan.loaded.extend(object),
            // What objects ask for is loaded after code generation, and so by the native link.
            None if line.linker == Linker::MachO
                && !name.starts_with(path::to_bytes(&layout.modules)) => {}
            None => {
                return decline(format!(
                    "the linker loaded {}, which its command does not name",
                    name.as_bstr()
                ));
            }
        }
    }
    if line.linker == Linker::MachO {
        put_lazy_objects_in_place(&mut plan, part);
    }

    let mut unlisted: HashMap<_, _> = (plan.loaded.iter())
        .filter_map(|object| Some((layout.index_file(names.modules.get(object)?, ""), *object)))
        .collect();
    for name in list.lines() {
        let Some(object) = unlisted.remove(path::from_bytes(name)) else {
            return decline("the linker's trace and its list of modules disagree");
        };
        plan.thin.push(object);
    }
    plan.has_regular_object = !unlisted.is_empty();
    for module in plan.thin.iter().filter_map(|&object| unpacked.objects[object].module()) {
        plan.has_regular_object |= module.facts.has_regular_module;
        if !ARCHITECTURES.iter().any(|start| module.facts.triple.starts_with(start)) {
            return Err(unsupported(&module.facts.triple));
        }
    }
    Ok(plan)
}

/// `ld64.lld` lays out a member when it loads it, but an object after `--start-lib` where it
/// stands, as it does the members of an archive without an index.
fn put_lazy_objects_in_place(plan: &mut Plan, part: &Part) {
    let mut places = HashMap::default();
    for (place, entry) in part.unpacked.entries.iter().enumerate().rev() {
        let stays = entry.is_lazy()
            && matches!(entry.content, Content::Object | Content::UnpackedArchive(None));
        places.extend(entry.objects.clone().map(|object| (object, (place, stays))));
    }
    let (mut lazy, others): (Vec<_>, Vec<_>) =
        plan.loaded.drain(..).partition(|object| places[object].1);
    lazy.sort_by_key(|object| std::cmp::Reverse((places[object].0, *object)));
    for object in others {
        while let Some(earlier) = lazy.pop_if(|lazy| places[lazy].0 < places[&object].0) {
            plan.loaded.push(earlier);
        }
        plan.loaded.push(object);
    }
    plan.loaded.extend(lazy.into_iter().rev());
}

pub fn unsupported(architecture: &str) -> Declined {
    Declined::Toolchain(format!("only x86-64 and AArch64 are staged, not {architecture}"))
}

/// Writes the plan for a person to read.
pub fn describe(part: &Part, backends: &[Backend]) -> Staged<()> {
    let objects = &part.unpacked.objects;
    let backends: HashMap<_, _> =
        backends.iter().map(|backend| (backend.object, backend)).collect();
    let (mut is_loaded, mut seen) = (vec![false; objects.len()], HashSet::default());
    part.plan.loaded.iter().for_each(|&object| is_loaded[object] = true);
    let import_line = |object: &LinkObject| [b"  imports from ", &object.name[..], b"\n"].concat();
    let import_lines: Vec<_> = objects.iter().map(import_line).collect();
    let file = part.layout.file(layout::PLAN);
    let written = publish_with(&file, |file| {
        let mut text = BufWriter::with_capacity(1 << 16, file);
        let entries = part.unpacked.entries.iter().filter(|entry| !entry.objects.is_empty());
        for entry in entries.filter(|entry| seen.insert(entry.objects.start)) {
            let mut left_out = 0;
            for number in entry.objects.clone() {
                let object = &objects[number];
                let name = &object.name;
                let kind = if object.module().is_some() { "bitcode" } else { "native" };
                match (&object.merge, backends.get(&number)) {
                    (Merge::Absorbed(root), _) => {
                        let root = &objects[*root].name;
                        writeln!(text, "{name}: bitcode, loaded, absorbed by {root}")?
                    }
                    (merge, Some(backend)) => {
                        let role = if matches!(merge, Merge::Root) { "root" } else { "standalone" };
                        writeln!(text, "{name}: bitcode, loaded, {role}, {}", how(backend.keying))?;
                        for &import in &*backend.imports {
                            text.write_all(&import_lines[import as usize])?;
                        }
                    }
                    _ if is_loaded[number] && object.module().is_some() => {
                        writeln!(text, "{name}: bitcode, loaded, regular LTO")?
                    }
                    _ if is_loaded[number] => writeln!(text, "{name}: native, loaded")?,
                    _ if matches!(entry.content, Content::NativeArchive)
                        && entry.objects.len() > MAX_LISTED =>
                    {
                        left_out += 1
                    }
                    _ => writeln!(text, "{name}: {kind}, not loaded")?,
                }
            }
            if left_out > 0 {
                writeln!(text, "{}: {left_out} members, native, not loaded", entry.file.display())?;
            }
        }
        text.flush()
    });
    written.about(&file)
}

fn how(keying: Keying) -> &'static str {
    match keying {
        Keying::ImportedDefinitions => "cached by the definitions that it imports",
        Keying::ImportedModule => "cached by what Clang makes of it in importing",
        Keying::WholeModules => "cached by the whole of the modules that it imports from",
        Keying::Never => "not cached, because its assembly may include a file",
    }
}

/// The option in Clang's complaint about one.
fn refused_option(line: &[u8]) -> Option<&[u8]> {
    let complaints =
        ["(LLVM option parsing): Unknown command line argument '", "unknown argument: '"];
    let rest = complaints.iter().find_map(|words| line.split_once_str(words))?;
    (!rest.0.contains_str("ld")).then(|| rest.1.split_str("'").next())?
}

fn check_version(part: &Part, banner: &[u8]) -> Staged<()> {
    let version = part.version;
    match part.line.linker {
        // The plugin comes with Clang.
        Linker::Gnu if banner.starts_with(b"GNU ld") => Ok(()),
        Linker::Gnu => Err(Declined::Toolchain("ld is not GNU ld; add -fuse-ld=lld".into())),
        _ if major_version(banner, "LLD ") == Some(version) => Ok(()),
        _ => Err(Declined::Toolchain(format!("lld is not of Clang's version, {version}"))),
    }
}
