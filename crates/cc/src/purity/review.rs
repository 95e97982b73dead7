//! Judges a line by its trace, and names what it depends on that no tracer sees.

use super::mentions::Mentions;
use super::model::CommandModel;
use super::steps::{FILE_OPERATIONS, is_editor, is_maker_or_editor, is_tool, unknown};
use super::{Recognized, chance, clock, node, other_tools, qt, script, volatile};
use crate::invocation::{asks_for_debug_info, is_fortran_driver, tool_named, unversioned};
use crate::portable::links_raw_data;
use crate::word_list::is_one_of;
use crate::{Tool, relocation, response_file};
use bstr::ByteSlice;
use hone_base::{Environment, Mapping, is_installed, path};
use hone_graph::{Query, QueryKind, Review, TraceSummary, Uncacheable};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;

/// The programs that compiler drivers run.
const HELPERS: &str =
    "cc1 cc1plus cc1obj cc1objplus lto1 lto-wrapper collect2 cpp nm lld mold llvm";
/// What the shell needs, and what wrappers use to find their compiler.
const SHELL_TOOLS: &str = "sh dash bash env cat dirname basename readlink realpath";
/// What a generator that the user vouches for still may not run.
const NEVER_DETERMINISTIC: &str = "date hostname uuidgen shuf";

const FOR_ALL: &str = "LD_PRELOAD LD_AUDIT BASH_ENV POSIXLY_CORRECT";
const FOR_DRIVERS: &str = "COMPILER_PATH GCC_EXEC_PREFIX GCC_ROOT BINUTILS_ROOT GCC_COMPARE_DEBUG \
    CCC_OVERRIDE_OPTIONS CLANG_NO_DEFAULT_CONFIG RC_DEBUG_OPTIONS RC_DEBUG_PREFIX_MAP SDKROOT \
    MACOSX_DEPLOYMENT_TARGET IPHONEOS_DEPLOYMENT_TARGET TVOS_DEPLOYMENT_TARGET \
    WATCHOS_DEPLOYMENT_TARGET XROS_DEPLOYMENT_TARGET DRIVERKIT_DEPLOYMENT_TARGET ROCM_PATH HIP_PATH \
    CC_PRINT_OPTIONS CC_PRINT_HEADERS CC_PRINT_PROC_STAT CC_LOG_DIAGNOSTICS";
const FOR_COMPILES: &str = "CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH OBJC_INCLUDE_PATH \
    OBJCPLUS_INCLUDE_PATH INCLUDE EXTERNAL_INCLUDE DEPENDENCIES_OUTPUT SUNPRO_DEPENDENCIES \
    CXX_MODULE_MAPPER BUILD_PATH_PREFIX_MAP NASMENV";
const FOR_LINKS: &str = "LIBRARY_PATH LPATH LIB LD_RUN_PATH LDEMULATION GNUTARGET OBJECT_MODE \
    ZERO_AR_DATE SOURCE_DATE_EPOCH LLD_REPRODUCE LLD_VERSION MOLD_DEBUG MOLD_REPRO";
const FOR_GENERATORS: &str = "HOME SOURCE_DATE_EPOCH PYTHONPATH PYTHONHOME PYTHONHASHSEED PERL5LIB PERL5OPT \
    RUBYLIB NODE_PATH LUA_PATH M4 M4PATH";
const FOR_NODE: &str = "NODE_OPTIONS NODE_ENV";
/// These change only the wording of diagnostics, so they count only if the command printed some.
const FOR_DIAGNOSTICS: &str = "LANG LANGUAGE LC_ALL LC_CTYPE LC_MESSAGES GCC_COLORS";
/// The starts of C's and NASM's macros for the date and time.
const CLOCK_MACROS: &str = "__DATE__ __TIME__ __TIMESTAMP__ __DATE_NUM__ __TIME_NUM__ __UTC_ \
     __POSIX_TIME_ __?DATE __?TIME __?UTC_ __?POSIX_TIME";

/// Variables that say where things are, which the trace then shows, or that hone itself needs.
const FOR_FINDING: &str =
    "PATH HOME TMPDIR LD_LIBRARY_PATH PWD OLDPWD MAKEFLAGS HONE_ENCLOSING_BUILDS";

/// Those of them whose text counts too, for a generator that names them.
const FOR_PRINTING: &str = "PATH TMPDIR LD_LIBRARY_PATH";
/// Programs that put the dates of their inputs in their output, or that go by them.
const DATE_READERS: &str = "tar bsdtar zip gzip cpio pax jar 7z stat ls make rsync";
/// What a script has that may do so, or that compares dates.
const DATE_WORDS: &str = "st_mtime|st_ctime|getmtime|getctime|.mtime|tarfile|zipfile|make_archive|\
    -newer|-mtime|-mmin|(stat|-M $";
/// The options of `test` and `cp` that compare dates.
const DATE_OPTIONS: &str = "-nt -ot -u --update";
/// What a script has that may learn its directory, and write a part of it, which no search finds.
const DIRECTORY_WORDS: &str = "pwd|getcwd|.cwd(|Cwd|abspath|abs_path|rel2abs|realpath|readlink|\
    .resolve(|.absolute(|expand_path";

/// A prefix for a line that unsets every variable which would not be among its facts.
pub fn shield(environment: &Environment) -> Vec<u8> {
    let kept = [FOR_FINDING, FOR_ALL, FOR_DRIVERS, FOR_COMPILES, FOR_LINKS, FOR_GENERATORS];
    let is_name = |name: &[u8]| {
        name.first().is_some_and(|first| !first.is_ascii_digit())
            && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let names = environment.variables.keys().filter(|name| {
        is_name(name)
            && !is_one_of(
                name,
                "OPTIND IFS UID EUID PPID SHELLOPTS BASHOPTS PYTHONDONTWRITEBYTECODE",
            )
            && !kept.iter().any(|list| is_one_of(name, list))
    });
    [b"unset _ ", &bstr::join(" ", names)[..], b"; "].concat()
}

/// The variables that known tools read. None of them should ever hold a secret.
pub fn known_variables() -> impl Iterator<Item = &'static str> {
    let finding = "PATH HOME LD_LIBRARY_PATH TZ";
    let lists =
        [finding, FOR_ALL, FOR_DRIVERS, FOR_COMPILES, FOR_LINKS, FOR_GENERATORS, FOR_DIAGNOSTICS];
    lists.into_iter().flat_map(str::split_whitespace)
}

pub fn is_known_variable(name: &[u8]) -> bool {
    known_variables().any(|it| it.as_bytes() == name)
        || other_tools::is_heeded(name)
        || is_one_of(name, FOR_NODE)
}

pub fn review(model: &CommandModel, summary: &TraceSummary<'_>) -> Review {
    let line = &model.recognized;
    let mut review = Review::default();
    let mut hidden = Hidden::default();
    if let Err(reason) = hidden.find(model, summary) {
        // Its author counts on what it read being tracked, even if its result cannot be kept.
        let uncacheable =
            if line.is_vouched { Uncacheable::Unrepeatable } else { Uncacheable::Opaque };
        return Review { uncacheable: Some(uncacheable(reason)), ..review };
    }

    let mut variables: BTreeSet<Vec<u8>> = hidden.variables.iter().cloned().collect();
    let is_wrapped = hidden.has_script || hidden.has_wrapper_program || line.is_vouched;
    let preprocesses = line.others.iter().any(|it| it.preprocesses());
    let hides_clock = line.compiles && hides_clock(&line.environment, summary);
    let asked_the_time = hides_clock || opened_time_zone(&line.environment, summary);
    for (names, count) in [
        (FOR_ALL, true),
        (FOR_DRIVERS, line.has_driver || line.is_vouched || preprocesses),
        (FOR_COMPILES, line.compiles || is_wrapped || preprocesses),
        (FOR_LINKS, line.links || is_wrapped),
        (FOR_GENERATORS, line.has_generator()),
        ("SOURCE_DATE_EPOCH", asked_the_time),
    ] {
        variables.extend(names.split_whitespace().filter(|_| count).map(Vec::from));
    }
    let heeded = line.others.iter().flat_map(|it| it.variables().split_whitespace());
    variables.extend(heeded.map(Vec::from));
    if summary.executed.iter().any(|it| node::is_node(path::split(it).1)) {
        variables.extend(FOR_NODE.split_whitespace().map(Vec::from));
    }
    let listed = line.generators.iter().flat_map(|generator| generator.variables.iter().flatten());
    variables.extend(listed.map(|name| name.clone().into_bytes()));
    let reads_pwd = variables.remove(&b"PWD"[..]);
    // A variable can hold flags.
    for name in hidden.variables.iter().map(Vec::as_slice).chain([&b"CCC_OVERRIDE_OPTIONS"[..]]) {
        let value = line.environment.variable(name).unwrap_or_default();
        let flags = value
            .fields_with(char::is_whitespace)
            .map(|word| word.trim_start_with(|c| c == '+' || c == '^'));
        hidden.words.extend(flags.map(<[u8]>::to_vec));
    }
    review.queries.extend(variables.iter().map(|name| Query::new(QueryKind::Variable, name)));

    let words: Vec<_> = line.arguments.iter().chain(&hidden.words).map(Vec::as_slice).collect();
    let loads_plugin = |word: &&[u8]| {
        *word == b"-load"
            || ["-fplugin=", "-fpass-plugin=", "-load=", "--load"]
                .iter()
                .any(|it| word.starts_with_str(it))
            || word.contains_str("-load-pass-plugin")
    };
    let has_open_generator = line.generators.iter().any(|it| it.variables.is_none());
    let has_plugin = words.iter().any(loads_plugin);
    let mut readers: Vec<&[u8]> = hidden.open_programs.iter().map(Vec::as_slice).collect();
    if has_open_generator || has_plugin || !readers.is_empty() {
        readers.extend(volatile::loaded_libraries(&words, summary));
        if has_open_generator {
            readers.extend(volatile::files_of_generator(line, summary, &model.policy.places));
        }
        review.queries.push(Query::new(QueryKind::Ambient, ""));
        review.queries.extend(volatile::queries(line, readers));
    } else if !line.is_vouched && (summary.printed || line.has_generator()) {
        let names = FOR_DIAGNOSTICS.split_whitespace();
        review.queries.extend(names.map(|name| Query::new(QueryKind::Ambient, name)));
    }

    if words.iter().any(|word| word.contains_str("=native") || word.ends_with(b"cpu=host")) {
        review.queries.push(Query::new(QueryKind::Processor, ""));
    }
    let is_precompiled =
        line.compiles && summary.written.iter().any(|file| is_clang_ast(file, &words));
    let records_dates = is_precompiled
        && !model.changes.drops_dates
        && !words.contains(&&b"-fno-pch-timestamp"[..]);
    review.records_date =
        if records_dates { Some(is_dated_by_clang) } else { qt::dated_by_rcc(line, summary) };
    // Make, which GCC runs, reads any directory that a file is in.
    review.lists_idly = !line.has_generator() && ran(summary, "/make");
    // `moc` writes relative paths, clang-tidy filters by full ones, and Fortran's modules are compressed.
    if reads_pwd
        || is_precompiled
        || line.has_other_tool()
        || may_hide_directory_in_output(model, summary, &words)
    {
        review.queries.push(Query::new(QueryKind::Place, ""));
    }
    review.is_as_it_seems =
        hidden.words.iter().all(Vec::is_empty) && !hidden.has_script && !hidden.has_wrapper_program;
    review.is_movable = !summary.places.is_empty() && is_movable(line, &hidden, summary);

    if ran_gcc(summary) {
        review.queries.extend(super::linked_headers::queries(&summary.opened));
    }
    review.minds_sameness = line.compiles.then_some(may_be_included_once);

    if asked_the_time && line.compiles {
        match use_of_clock(&line.environment, line, summary, hides_clock) {
            Clock::Unused => {}
            Clock::Read
                if review.is_as_it_seems && !line.words.iter().any(|it| it.starts_with(b"TZ")) =>
            {
                review.asks_date = true
            }
            Clock::Read => {
                review.uncacheable =
                    Some(Uncacheable::Unrepeatable(hone_graph::EXPANDS_CLOCK.into()))
            }
            Clock::Time(reason) => {
                review.uncacheable = Some(Uncacheable::Unrepeatable(reason.into()))
            }
        }
    }
    if line.has_generator() {
        review_generator(model, summary, &mut review);
    } else if line.lists_tests() && lists_by_chance(model, summary) {
        review.uncacheable = Some(Uncacheable::Unrepeatable(
            "its list of tests may depend on the clock or on chance".into(),
        ));
    }
    review
}

/// A test program may well use both once its tests run, so only what it did and wrote counts.
fn lists_by_chance(model: &CommandModel, summary: &TraceSummary<'_>) -> bool {
    let lists = summary.written.iter().copied().filter(|it| it.ends_with(b".cmake"));
    let of_lists =
        TraceSummary { written: lists.collect(), began: summary.began, ..TraceSummary::default() };
    chance::asks_the_kernel(
        &Mentions::new(&model.recognized, summary, &model.policy.places),
        summary,
    ) || matches!(clock::in_outputs(&of_lists), clock::Told::Time)
}

fn review_generator(model: &CommandModel, summary: &TraceSummary<'_>, review: &mut Review) {
    let mentions = Mentions::new(&model.recognized, summary, &model.policy.places);
    let printable = FOR_PRINTING.split_whitespace().filter(|name| mentions.variable(name));
    review.queries.extend(printable.map(|name| Query::new(QueryKind::Variable, name)));
    if summary.executed.iter().any(|it| is_one_of(path::split(it).1, DATE_READERS))
        || DATE_WORDS.split('|').any(|it| mentions.word(it))
        || DATE_OPTIONS.split(' ').any(|it| mentions.argument(it))
    {
        review.records_date = Some(|file| !is_installed(file) && !file.starts_with(b"/etc/"));
    }
    if mentions.variable("PWD") || DIRECTORY_WORDS.split('|').any(|it| mentions.word(it)) {
        review.queries.push(Query::new(QueryKind::Place, ""));
    }
    let uncacheable = match clock::in_outputs(summary) {
        _ if chance::is_drawn(&mentions, summary) => "it reads random numbers",
        _ if node::has_told(summary, "clock") => "it asks for the date or time",
        clock::Told::Time => "its output has the current date or time",
        clock::Told::Year => return review.queries.push(Query::new(QueryKind::Year, "")),
        clock::Told::Nothing if clock::is_formatted(&mentions) => "it formats the date or time",
        clock::Told::Nothing => return,
    };
    review.uncacheable = Some(Uncacheable::Unrepeatable(uncacheable.into()));
}

fn may_be_included_once(header: &[u8]) -> bool {
    header.contains_str("once") && header.contains_str("ragma")
}

/// Whether a place can reach the outputs only as a copy, or through the preprocessor.
fn is_movable(line: &Recognized, hidden: &Hidden, summary: &TraceSummary<'_>) -> bool {
    // An optimiser at link time names modules by their paths.
    let hashes_paths = |word: &Vec<u8>| {
        links_raw_data(word)
            || ["lto", "plugin", "compress"].iter().any(|it| is_flag_with(word, it))
    };
    // `ln -r` and `cp --parents` make one path from another.
    let derives_paths = |name: &[u8]| is_editor(name) || is_one_of(name, "ln cp");
    match (line.compiles, line.links) {
        _ if line.has_generator()
            || line.has_other_tool()
            || hidden.has_script
            || hidden.has_wrapper_program =>
        {
            false
        }
        (true, true) => false,
        (true, false) => {
            line.has_driver
                && relocation::is_plain_compile(
                    &[&line.arguments[..], &hidden.words].concat(),
                    &summary.places,
                )
        }
        (false, _) => {
            !line.arguments.iter().chain(&hidden.words).any(hashes_paths)
                && !summary.executed.iter().any(|it| derives_paths(unversioned(path::split(it).1)))
        }
    }
}

/// Whether `word` is a flag with `part` in its name.
fn is_flag_with(word: &[u8], part: &str) -> bool {
    word.split_str(",")
        .any(|it| it.starts_with(b"-") && it.split_str("=").take(1).any(|it| it.contains_str(part)))
}

/// What wrappers and configuration files add to the line.
#[derive(Default)]
struct Hidden {
    words: Vec<Vec<u8>>,
    variables: Vec<Vec<u8>>,
    has_script: bool,
    /// One driver runs another, and might heed any variable.
    has_wrapper_program: bool,
    /// The programs that might heed any variable: such a driver, or a test that lists its cases.
    open_programs: Vec<Vec<u8>>,
}

impl Hidden {
    fn find(&mut self, model: &CommandModel, summary: &TraceSummary<'_>) -> Result<(), String> {
        let line = &model.recognized;
        if line.autogen.as_ref().is_some_and(|it| it.state.is_empty()) {
            return Err("AUTOMOC has only updated what it made before".into());
        }
        let (mut drivers, mut first_driver) = (BTreeSet::new(), None);
        for file in &summary.executed {
            let full_name = path::split(file).1;
            let name = unversioned(full_name);
            if line.has_generator() {
                match is_one_of(name, NEVER_DETERMINISTIC) {
                    true => return Err(format!("it runs {}", name.as_bstr())),
                    false => continue,
                }
            }
            if line.lists_tests() && summary.written.contains(file) {
                self.open_programs.push(file.to_vec());
                continue;
            }
            let is_known = tool_named(name).is_some()
                || line.others.iter().any(|tool| tool.runs(name))
                || is_tool(name, HELPERS)
                || is_maker_or_editor(name)
                || is_one_of(name, SHELL_TOOLS)
                || is_one_of(name, FILE_OPERATIONS)
                || (name == b"cmake" && line.has_cmake)
                || (name == b"ccache" && line.has_launcher())
                // GCC spreads its link-time optimisation over cores with it.
                || (name == b"make" && ran(summary, "/lto-wrapper"));
            if !is_known {
                return Err(unknown(full_name));
            }
            if starts_with(file, b"#!") && !other_tools::is_part_of_meson(name) {
                let text = fs::read(path::from_bytes(file)).unwrap_or_default();
                let script = script::read(&text)
                    .filter(|_| !is_in_other_language(&text))
                    .ok_or_else(|| {
                        format!(
                            "hone cannot tell what the script {} depends on",
                            full_name.as_bstr()
                        )
                    })?;
                self.has_script = true;
                self.words.extend(script.words);
                self.variables.extend(script.variables);
            } else if tool_named(name) == Some(Tool::Driver) || is_fortran_driver(name) {
                let real = path::from_bytes(file).canonicalize().ok();
                let real = real.filter(|real| !real.ends_with("ccache"));
                first_driver = first_driver.or(real.as_ref().map(|_| file.to_vec()));
                drivers.extend(real);
            }
        }
        self.has_wrapper_program = drivers.len() > 1;
        self.open_programs.extend(first_driver.filter(|_| self.has_wrapper_program));
        let mut unread = if line.has_driver { summary.opened.clone() } else { Vec::new() };
        let mut named = named_flag_files(&[&line.arguments[..], &self.words].concat());
        let holds_flags = |file: &[u8], named: &[Vec<u8>]| {
            // cppcheck's descriptions of libraries end in `.cfg` too.
            ([".cfg", "specs", ".spec"].iter().any(|it| file.ends_with_str(it))
                && !starts_with(file, b"<?xml"))
                || named.iter().any(|it| it == path::split(file).1)
        };
        // One such file may name another.
        while let found @ [_, ..] =
            &unread.extract_if(.., |it| holds_flags(it, &named)).collect::<Vec<_>>()[..]
        {
            let read = |file: &&[u8]| fs::read(path::from_bytes(file)).unwrap_or_default();
            let text = bstr::join("\n", found.iter().map(read));
            let words = response_file::split(&text);
            named.extend(named_flag_files(&words));
            self.words.extend(words);
            let calls = text.split_str("%:getenv(").skip(1);
            self.variables.extend(
                calls
                    .filter_map(|it| it.fields_with(char::is_whitespace).next())
                    .map(<[u8]>::to_vec),
            );
        }
        Ok(())
    }
}

/// The last parts of the names of GCC's specs and Clang's configuration files, and of what those include.
fn named_flag_files(words: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let included = words.iter().filter_map(|word| {
        word.strip_prefix(b"@").or_else(|| word.strip_prefix(b"<")?.strip_suffix(b">"))
    });
    let named = super::input_scan::values(words, "-specs --specs --config").chain(included);
    named.map(|it| path::split(it).1.to_vec()).collect()
}

/// Python and Perl may run for Meson's sake, but only a shell's scripts can be read.
fn is_in_other_language(script: &[u8]) -> bool {
    script
        .lines()
        .next()
        .is_some_and(|line| line.contains_str("python") || line.contains_str("perl"))
}

/// The engine looks for the directory's path in the outputs. These are the ways in which it can
/// be there compressed, packed into bitcode, or in part.
fn may_hide_directory_in_output(
    model: &CommandModel,
    summary: &TraceSummary<'_>,
    words: &[&[u8]],
) -> bool {
    let has = |prefixes: &str| {
        words.iter().any(|word| prefixes.split_whitespace().any(|it| word.starts_with_str(it)))
    };
    let is_gcc = ran_gcc(summary);
    if ran(summary, "/lto1") || (is_gcc && has("-flto")) || words.contains(&&b"pwd"[..]) {
        return true;
    }
    if !model.recognized.compiles {
        return has("-gsplit-dwarf") && has("-flto");
    }
    // A map of a directory above this one leaves the rest of the path.
    let directory = path::to_bytes(&model.recognized.environment.directory).to_vec();
    let is_rewritten = |old: &[u8]| {
        model.checkout.as_ref().is_some_and(|it| it.spell(old) != old && old != it.build)
    };
    let maps_directory = |word: &&[u8]| {
        let old = word.split_once_str("-prefix-map=").and_then(|(_, map)| map.split_once_str("="));
        old.is_some_and(|(old, _)| directory.starts_with(old) && !is_rewritten(old))
    };
    // The key of a command that is run as written has what its own maps leave of the directory.
    let is_mapped = || {
        let mut own = model.recognized.arguments.iter().map(Vec::as_slice);
        !model.policy.places.is_empty()
            && !has("-gz -gsplit-dwarf -flto -Wa,")
            && !own.clone().any(|it| it.ends_with(b".s") || it.ends_with(b".S"))
            && relocation::maps_debug_path(&mut own, &directory)
    };
    let is_hidden = (model.changes.hides_directory && !words.iter().any(maps_directory))
        || is_mapped()
        || has("-ffile-compilation-dir -fdebug-compilation-dir");
    (!is_hidden && words.iter().any(|word| asks_for_debug_info(word)))
        || has("--coverage -coverage -ftest-coverage -fprofile-arcs -fcoverage-mapping")
        || (!is_gcc && has("-grecord- -frecord-"))
        || (is_gcc && has("-fprofile-generate -fprofile-use"))
}

enum Clock {
    Unused,
    /// Perhaps only for the date.
    Read,
    /// With the reason why the result cannot be kept.
    Time(&'static str),
}

/// A compiler asks for the time zone only to expand a macro such as `__DATE__`. That is surer than
/// a search of the sources, which finds comments and misses pasted tokens.
fn use_of_clock(
    environment: &Environment,
    line: &Recognized,
    summary: &TraceSummary<'_>,
    hides_clock: bool,
) -> Clock {
    // Assemblers, ccache, cppcheck and Flang ask at every start, so for them a search has to do.
    let always_asks =
        |file: &&[u8]| ["cppcheck", "flang"].iter().any(|it| path::split(file).1.contains_str(it));
    let is_sure = line.has_driver
        && !hides_clock
        && !line.has_launcher()
        && !summary.executed.iter().any(always_asks);
    if is_sure && environment.non_empty("SOURCE_DATE_EPOCH").is_none() {
        return Clock::Read;
    }
    let (mut is_honoured, mut found) = (false, BTreeSet::new());
    let mut search = |text: &[u8]| {
        if text.starts_with(b"\x7fELF") {
            is_honoured |= is_sure
                && text.contains_str("__TIMESTAMP__")
                && text.contains_str("SOURCE_DATE_EPOCH");
        } else if !text.starts_with(b"<?xml") {
            found.extend(CLOCK_MACROS.split_whitespace().filter(|mark| text.contains_str(mark)));
        }
    };
    line.arguments.iter().for_each(|argument| search(argument));
    let files = summary.opened.iter().chain(&summary.executed).map(|file| path::from_bytes(file));
    for file in files.filter(|file| {
        file.is_file() && !file.starts_with("/proc") && !file.starts_with("/usr/share")
    }) {
        File::open(file)
            .and_then(|file| Mapping::whole(&file))
            .iter()
            .for_each(|text| search(text));
    }
    match is_sure {
        true if found.contains("__TIMESTAMP__") => Clock::Time("it may expand __TIMESTAMP__"),
        true if !is_honoured => Clock::Time(
            "it expands __DATE__ or __TIME__, and its compiler ignores SOURCE_DATE_EPOCH",
        ),
        false if !found.is_empty() => Clock::Time("it may expand a macro for the date or the time"),
        _ => Clock::Unused,
    }
}

fn ran_gcc(summary: &TraceSummary<'_>) -> bool {
    ran(summary, "/cc1") || ran(summary, "/cc1plus") || ran(summary, "/f951")
}

fn ran(summary: &TraceSummary<'_>, end_of_path: &str) -> bool {
    summary.executed.iter().any(|file| file.ends_with_str(end_of_path))
}

/// Only glibc opens a file whenever it tells the time, and not with this setting.
fn hides_clock(environment: &Environment, summary: &TraceSummary<'_>) -> bool {
    let lacks_glibc = |file: &&[u8]| {
        let start = start_of(file, 4096);
        start.starts_with(b"\x7fELF") && !start.contains_str("/ld-linux")
    };
    let is_compiler = |file: &&&[u8]| {
        let name = unversioned(path::split(file).1);
        name.starts_with(b"cc1")
            || tool_named(name) == Some(Tool::Driver)
            || is_tool(name, "nasm yasm")
    };
    environment.variable("TZ") == Some(b":")
        || summary.executed.iter().filter(is_compiler).any(lacks_glibc)
}

fn opened_time_zone(environment: &Environment, summary: &TraceSummary<'_>) -> bool {
    let variable = |name| environment.variable(name).filter(|it| !it.is_empty());
    let zone = variable("TZ").map(|it| it.trim_start_with(|c| c == ':'));
    let (directory, zoneinfo) = (variable("TZDIR"), bstr::Finder::new("/zoneinfo/"));
    summary.opened.iter().any(|&file| {
        file == b"/etc/localtime"
            || zoneinfo.find(file).is_some()
            || zone == Some(file)
            || directory.is_some_and(|it| file.starts_with(it))
    })
}

/// Clang checks the sources of a precompiled header or module against the dates that it holds.
fn is_clang_ast(file: &[u8], words: &[&[u8]]) -> bool {
    let is_wrapped =
        words.contains(&&b"-gmodules"[..]) && !file.ends_with(b".o") && !file.ends_with(b".d");
    is_wrapped || starts_with(file, b"CPCH")
}

/// Response files and imported modules are made by the build, and Clang checks the date of neither.
fn is_dated_by_clang(file: &[u8]) -> bool {
    ![".modmap", ".rsp", ".pcm"].iter().any(|it| file.ends_with_str(it))
}

fn starts_with(file: &[u8], magic: &[u8]) -> bool {
    start_of(file, magic.len()) == magic
}

fn start_of(file: &[u8], len: usize) -> Vec<u8> {
    let mut start = Vec::with_capacity(len);
    let _ = File::open(path::from_bytes(file))
        .and_then(|it| it.take(len as u64).read_to_end(&mut start));
    start
}
