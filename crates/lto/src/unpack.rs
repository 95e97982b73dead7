//! The first stage: gives every module a file that a backend can open, and writes the thin link.

use crate::archive::{self, Place};
use crate::bitcode::{self, Bitcode};
use crate::declined::{About, Declined, Staged, decline, map};
use crate::elf;
use crate::inputs::{self, Input};
use crate::layout::{self, Layout, file_name};
use crate::linker_line::{LinkerLine, Position};
use crate::native::{Native, Source};
use bstr::{BString, ByteSlice};
use foldhash::HashMap;
use hone_cc::response_file;
use hone_graph::{Digest, Mapping, Stamp, path, publish};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

/// A bitcode file as the stages see it.
pub struct Module {
    /// The original, as lld would name it.
    pub name: BString,
    pub file: PathBuf,
    pub size: usize,
    pub triple: String,
    pub has_regular_module: bool,
    pub includes_files: bool,
    has_thin_module: bool,
}

/// Something that the thin link may load.
#[derive(Clone)]
pub enum Candidate {
    /// `excluded_as` is the file name of its archive, if `--exclude-libs` names that.
    Module {
        module: Arc<Module>,
        excluded_as: Option<Vec<u8>>,
    },
    Native(Native),
    SharedLibrary,
}

/// Native code that is linked only if something needs it.
pub enum Lazy {
    Archive(PathBuf),
    Object(Native),
}

#[derive(Default)]
pub struct Unpacked {
    /// By the name that `ld.lld --trace` gives them.
    pub candidates: HashMap<Vec<u8>, Candidate>,
    /// The arguments that name the shared libraries.
    pub shared_libraries: Vec<Vec<u8>>,
    pub lazy: Vec<Lazy>,
    /// The link's original inputs.
    pub read: Vec<PathBuf>,
}

/// The modules that this build has copied, and the stamps that their sources had.
#[derive(Default)]
pub struct Copies(Mutex<HashMap<PathBuf, (Stamp, Arc<Module>)>>);

pub fn unpack(line: &LinkerLine, layout: &Layout, copies: &Copies) -> Staged<Unpacked> {
    let directory = std::env::current_dir().about(Path::new("."))?;
    let mut unpacker = Unpacker {
        line,
        layout,
        copies,
        directory,
        unpacked: Unpacked::default(),
        arguments: Vec::new(),
    };
    let read = inputs::for_each(line, &mut |input| unpacker.input(input))?;
    let Unpacker { mut unpacked, arguments: inputs, .. } = unpacker;
    unpacked.read.extend(read);
    if !unpacked.candidates.values().any(
        |candidate| matches!(candidate, Candidate::Module { module, .. } if module.has_thin_module),
    ) {
        return Err(Declined::NotThinLto);
    }

    let option = |name: &str, file: &Path| [name.as_bytes(), path::to_bytes(file)].concat();
    let (from, to) = (layout.modules.join(""), layout.index_file(&layout.modules, ""));
    if path::to_bytes(&to).find_byteset(";\n").is_some() {
        return decline("the path of its directory holds a semicolon or a newline");
    }
    let mut arguments = [&line.options[..], &line.lto_options, &inputs].concat();
    arguments.extend(["-v", "--trace", "--thinlto-emit-imports-files"].map(Into::into));
    arguments.extend([
        option("--output=", &layout.file("unwritten")),
        option("--thinlto-index-only=", &layout.file(layout::INDEX_MODULES)),
        option("--lto-obj-path=", &layout.file(layout::REGULAR_OBJECT)),
        [option("--thinlto-prefix-replace=", &from), option(";", &to)].concat(),
    ]);
    let file = layout.file(layout::INDEX_ARGUMENTS);
    publish(&file, &response_file::join(&arguments)).about(&file)?;
    Ok(unpacked)
}

struct Unpacker<'a> {
    line: &'a LinkerLine,
    layout: &'a Layout,
    copies: &'a Copies,
    directory: PathBuf,
    unpacked: Unpacked,
    /// The thin link's inputs.
    arguments: Vec<Vec<u8>>,
}

/// An object that is passed to the thin link as a file of its own.
struct Loose<'a> {
    /// Unique in the link, and the same after any edit and in any checkout.
    identity: Vec<u8>,
    bytes: &'a [u8],
    /// The file that holds `bytes`, alone or among others.
    container: &'a Path,
    is_whole_file: bool,
    member: Option<(&'a [u8], &'a [u8])>,
    lazy: bool,
}

impl Unpacker<'_> {
    fn input(&mut self, input: Input) -> Staged<()> {
        let Input { file, bytes, position, searched_as } = input;
        if archive::is_archive(&bytes) {
            return self.archive(&file, Arc::new(bytes), position);
        }
        if !elf::is_shared_library(&bytes) {
            let identity = self.identity(&file);
            return self.loose(&Loose {
                identity,
                bytes: &bytes,
                container: &file,
                is_whole_file: true,
                member: None,
                lazy: position.lazy,
            });
        }
        if position.static_only {
            return decline(format!("{} is a shared library in a static link", file.display()));
        }
        let name = path::to_bytes(&file);
        let needed = if position.as_needed { "--as-needed" } else { "--no-as-needed" };
        let arguments = [
            needed.into(),
            searched_as.map_or_else(|| name.to_vec(), |name| [b"-l:", &name[..]].concat()),
        ];
        self.arguments.extend(arguments.clone());
        self.unpacked.shared_libraries.extend(arguments);
        self.unpacked.candidates.insert(name.to_vec(), Candidate::SharedLibrary);
        Ok(())
    }

    fn archive(&mut self, file: &Path, bytes: Arc<Mapping>, position: Position) -> Staged<()> {
        let members = archive::members(file, &bytes)?;
        let (spelled, lazy) = (path::to_bytes(file), !position.whole_archive);
        let archive_name = path::split(spelled).1;

        // A native archive stays as it is, provided that the trace can tell its members apart.
        let mut natives = HashMap::default();
        for member in &members {
            if let Place::Inside(range) = &member.place
                && !bytes[range.clone()].starts_with(bitcode::MAGIC)
            {
                let native = Native {
                    source: Source::Inside(bytes.clone(), range.clone()),
                    member: Some((archive_name.to_vec(), member.name.to_vec())),
                };
                natives.insert(member_name(spelled, member.name), Candidate::Native(native));
            }
        }
        if natives.len() == members.len() {
            self.unpacked.candidates.extend(natives);
            self.unpacked.lazy.extend(lazy.then(|| Lazy::Archive(file.to_owned())));
            self.pass_archive(spelled, lazy);
            return Ok(());
        }

        let (archive_identity, mut namesakes) =
            (self.identity(file), HashMap::<_, usize>::default());
        for member in &members {
            let mut identity = member_name(&archive_identity, member.name);
            if let number @ 2.. =
                *namesakes.entry(member.name).and_modify(|count| *count += 1).or_insert(1)
            {
                identity.extend(format!("#{number}").bytes());
            }
            let loose = Loose {
                identity,
                bytes: &[],
                container: file,
                is_whole_file: false,
                member: Some((archive_name, member.name)),
                lazy,
            };
            match &member.place {
                Place::Inside(range) => {
                    self.loose(&Loose { bytes: &bytes[range.clone()], ..loose })?
                }
                Place::File(own) => {
                    self.unpacked.read.push(own.clone());
                    self.loose(&Loose {
                        bytes: &map(own)?,
                        container: own,
                        is_whole_file: true,
                        ..loose
                    })?;
                }
            }
        }
        Ok(())
    }

    fn loose(&mut self, object: &Loose<'_>) -> Staged<()> {
        let own_name = object.member.map_or(path::to_bytes(object.container), |(_, name)| name);
        let copy = self.layout.modules.join(file_name(&object.identity, own_name));
        let (file, candidate) = if elf::is_object(object.bytes) {
            let file = if object.is_whole_file {
                object.container.to_owned()
            } else {
                update(&copy, object.bytes).map(|()| copy)?
            };
            let member = object.member.map(|(archive, name)| (archive.to_vec(), name.to_vec()));
            let native = Native { source: Source::File(file.clone()), member };
            self.unpacked.lazy.extend(object.lazy.then(|| Lazy::Object(native.clone())));
            (file, Candidate::Native(native))
        } else if let Some((archive, _)) =
            object.member.filter(|(archive, _)| self.line.excludes(archive))
        {
            return self.excluded_module(object, &copy.with_added_extension("d"), archive);
        } else {
            (
                copy.clone(),
                Candidate::Module { module: self.module(object, copy)?, excluded_as: None },
            )
        };
        let name = path::to_bytes(&file).to_vec();
        self.arguments
            .extend(object.lazy.then(|| b"--start-lib".to_vec()).into_iter().chain([name.clone()]));
        self.arguments.extend(object.lazy.then(|| b"--end-lib".to_vec()));
        self.unpacked.candidates.insert(name, candidate);
        Ok(())
    }

    /// `--exclude-libs` goes by the name of a module's archive, so the module gets an archive of
    /// that name to itself. lld calls it `ARCHIVE(MEMBER at OFFSET)`, so a file is called that too.
    fn excluded_module(
        &mut self,
        object: &Loose<'_>,
        directory: &Path,
        archive_name: &[u8],
    ) -> Staged<()> {
        let wrapper = directory.join(path::from_bytes(archive_name));
        let spelled = path::to_bytes(&wrapper);
        let file =
            member_name(spelled, format!("module.o at {}", archive::FIRST_MEMBER).as_bytes());
        let module = self.module(object, path::from_bytes(&file).to_owned())?;
        if module.has_regular_module {
            return decline(format!(
                "--exclude-libs applies to {}, which needs regular LTO",
                module.name
            ));
        }
        let mut writer = archive::Writer::new();
        writer.add(b"module.o", &map(&module.file)?);
        update(&wrapper, writer.bytes())?;
        self.pass_archive(spelled, object.lazy);
        let candidate = Candidate::Module { module, excluded_as: Some(archive_name.to_vec()) };
        self.unpacked.candidates.insert(member_name(spelled, b"module.o"), candidate);
        Ok(())
    }

    fn module(&self, object: &Loose<'_>, file: PathBuf) -> Staged<Arc<Module>> {
        let stamp = Stamp::of(object.container).about(object.container)?;
        // Held throughout, so that two links do not both replace one copy.
        let mut copies = self.copies.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, module)) = copies.get(&file).filter(|(known, _)| *known == stamp) {
            return Ok(module.clone());
        }
        let name = BString::from(object.identity.clone());
        let Some(bitcode) = Bitcode::parse(object.bytes) else {
            return decline(format!("{name} is neither a 64-bit ELF object nor sound bitcode"));
        };
        let is_settled = stamp.is_settled(Stamp::now());
        update(&file, &bitcode.with_stable_hash(Digest::of(&object.identity)))?;
        let includes_files = bitcode.includes_files();
        let Bitcode { triple, has_thin_module, has_regular_module, .. } = bitcode;
        let module = Arc::new(Module {
            name,
            file,
            size: object.bytes.len(),
            triple,
            has_regular_module,
            includes_files,
            has_thin_module,
        });
        if is_settled {
            copies.insert(module.file.clone(), (stamp, module.clone()));
        }
        Ok(module)
    }

    fn pass_archive(&mut self, file: &[u8], lazy: bool) {
        let arguments: &[&[u8]] =
            if lazy { &[file] } else { &[b"--whole-archive", file, b"--no-whole-archive"] };
        self.arguments.extend(arguments.iter().map(|argument| argument.to_vec()));
    }

    fn identity(&self, file: &Path) -> Vec<u8> {
        let spelled = path::to_bytes(file.strip_prefix(&self.directory).unwrap_or(file));
        // Through a symbolic link, `a/../b` need not be `b`.
        if spelled.contains_str("/../") { spelled.to_vec() } else { path::canonical(spelled) }
    }
}

fn member_name(archive: &[u8], member: &[u8]) -> Vec<u8> {
    [archive, b"(", member, b")"].concat()
}

/// Leaves a file that is already right alone, so that its stamp still vouches for its digest.
fn update(file: &Path, content: &[u8]) -> Staged<()> {
    if map(file).is_ok_and(|present| *present == *content) {
        Ok(())
    } else {
        publish(file, content).about(file)
    }
}
