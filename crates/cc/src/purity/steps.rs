//! Judges a line by its text, before it runs.

use super::listing::{ListedProgram, listed};
use super::other_tools::{OtherTool, Plugins, plugins_of_protoc};
use super::qt::Autogen;
use super::wrappers::Unwrapped;
use crate::invocation::unversioned;
use crate::launcher::Ccache;
use crate::word_list::{is_one_of, starts_with_any};
use crate::{Invocation, Tool, response_file};
use bstr::ByteSlice;
use hone_base::shell::{Step, Word};
use hone_base::{Environment, TraceScope, path};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

/// Tools that make a line worth caching, besides drivers, archivers and linkers.
const MAKERS: &str = "as nasm yasm clang-scan-deps";
/// Tools that may change a file in place. They do not make a line worth caching.
const EDITORS: &str = "strip objcopy dsymutil dwp lipo";
pub const FILE_OPERATIONS: &str = ": true echo cd rm mv cp ln mkdir touch chmod";
/// `cmake -E` can also run anything, so each of its commands is judged apart.
const CMAKE_OPERATIONS: &str = "true echo rm remove rename copy copy_if_different make_directory touch \
    create_symlink cmake_symlink_library cmake_symlink_executable cmake_transform_depfile";
const UNKNOWN: &str = "which hone does not know to be deterministic";

fn is_systems_program(program: &[u8], environment: &Environment) -> bool {
    crate::search::real_program(path::from_bytes(program).as_os_str(), environment)
        .is_some_and(|it| it.starts_with("/usr/bin"))
}

/// What a line that may be pure is made of.
#[derive(Default)]
pub struct Recognized {
    /// The arguments of all its tools, with response files expanded.
    pub(super) arguments: Vec<Vec<u8>>,
    /// All its words, as they are written.
    pub(super) words: Vec<Vec<u8>>,
    pub(super) others: Vec<OtherTool>,
    pub(super) autogen: Option<Autogen>,
    pub(super) has_driver: bool,
    has_clang: bool,
    /// Its compiler is not the system's own, and may add directories of headers that no flag shows.
    has_other_compiler: bool,
    has_operation: bool,
    sets_modes: bool,
    pub(super) has_cmake: bool,
    pub(super) compiles: bool,
    /// It has some tool that does more than compile.
    pub(super) links: bool,
    pub(super) generators: Vec<ListedProgram>,
    pub updates_outputs: bool,
    pub has_archiver: bool,
    pub makes_thin_archive: bool,
    /// Its author says that it is deterministic, whatever it runs.
    pub(super) is_vouched: bool,
    pub(super) ccache: Option<Ccache>,
    pub(super) environment: Arc<Environment>,
}

impl Recognized {
    pub(crate) fn environment(&self) -> &Arc<Environment> {
        &self.environment
    }

    /// Whether it only compiles, as a driver does that hone knows.
    pub fn only_compiles(&self) -> bool {
        self.compiles
            && self.has_driver
            && !self.links
            && !self.has_generator()
            && !self.has_other_tool()
    }

    /// The error completes "it is not cached, because …".
    pub fn of(
        steps: &[Step],
        generators: &[ListedProgram],
        environment: &Arc<Environment>,
    ) -> Result<Self, String> {
        let (mut line, mut directory, mut is_worth_it) =
            (Self { environment: environment.clone(), ..Self::default() }, PathBuf::new(), false);
        for step in steps {
            line.words.extend(step.words.iter().map(|word| word.text.clone()));
            let unwrapped = Unwrapped::of(step)?;
            let program = unwrapped.command().ok_or("it sets a variable of the shell")?;
            let name = unversioned(path::split(&program[0].text).1);
            let here = directory.join(path::from_bytes(&unwrapped.directory));
            line.others.extend(&unwrapped.wrappers);
            line.add_analyses(&unwrapped.analyses)?;
            if let Some(generator) = listed(program, &here, generators) {
                line.generators.push(generator.clone());
            } else if let Some(invocation) = Invocation::of(&unwrapped.step) {
                line.add_tool(&invocation)?;
            } else if let Some(invocation) = Invocation::of_fortran(&unwrapped.step) {
                line.others.push(OtherTool::Fortran);
                line.add_tool(&invocation)?;
            } else if is_tool(name, MAKERS) {
                line.compiles = true;
                line.has_driver |= name.ends_with(b"clang-scan-deps");
                line.arguments.extend(program[1..].iter().map(|word| word.text.clone()));
            } else if let Some(tool) = OtherTool::of(program) {
                line.add_other_tool(tool, program)?;
            } else {
                line.add_operation(name, program)?;
                line.has_operation |= name != b":";
                line.sets_modes |= name == b"chmod";
                if let (b"cd", Some(to)) = (name, program.get(1)) {
                    directory.push(path::from_bytes(&to.text));
                }
                continue;
            }
            is_worth_it = true;
        }
        if !is_worth_it {
            return Err("it only copies, moves or stamps files".into());
        }
        if steps.iter().any(|step| !step.then_and) {
            return Err("its commands are joined by something other than `&&`".into());
        }
        if steps.iter().flat_map(|step| &step.words).any(|word| word.expands) {
            return Err("the shell expands a part of its command".into());
        }
        Ok(line)
    }

    /// A line that its author declares deterministic. Unless `is_shielded` says that unknown
    /// variables are removed from its environment, it may depend on any variable.
    pub fn vouched(
        steps: &[Step],
        is_shielded: bool,
        environment: &Arc<Environment>,
    ) -> Result<Self, String> {
        let generator =
            ListedProgram { program: PathBuf::new(), variables: is_shielded.then(Vec::new) };
        let mut line = Self {
            generators: vec![generator],
            is_vouched: true,
            environment: environment.clone(),
            ..Self::default()
        };
        for step in steps {
            line.words.extend(step.words.iter().map(|word| word.text.clone()));
            match Invocation::of(step) {
                Some(invocation) => line.add_tool(&invocation)?,
                None => line.arguments.extend(step.words.iter().map(|word| word.text.clone())),
            }
        }
        Ok(line)
    }

    /// Whether it has a tool or a wrapper that no plain compile, archive or link has.
    pub fn has_other_tool(&self) -> bool {
        !self.others.is_empty()
    }

    /// Whether it runs the program that it links.
    pub fn lists_tests(&self) -> bool {
        self.others.contains(&OtherTool::TestListing)
    }

    /// The files by which it would skip work.
    pub fn state(&self) -> Vec<Vec<u8>> {
        self.autogen.as_ref().map(|it| it.state.clone()).unwrap_or_default()
    }

    /// The directory in which it makes any other that it needs.
    pub fn output_tree(&self) -> Option<Vec<u8>> {
        self.autogen.as_ref().map(|it| it.directory.clone()).filter(|it| !it.is_empty())
    }

    pub fn has_launcher(&self) -> bool {
        self.ccache.is_some()
    }

    /// Whether the line looks for a directory only to search it, as a compiler does. What `cp`
    /// does depends on whether its target is a directory.
    pub fn only_searches(&self) -> bool {
        // With these flags, a name may be looked for in only one directory.
        let narrowing = "-nostdinc -nostdlib --embed-dir --sysroot -isysroot";
        let narrows = |flag: &Vec<u8>| starts_with_any(flag, narrowing);
        !self.has_generator()
            && !self.has_operation
            && self.others.iter().all(|it| it.only_searches())
            && !self.arguments.iter().any(narrows)
    }

    /// Whether all that it makes is an object for a linker to copy. hone itself reads bitcode,
    /// and Apple's debuggers read objects.
    pub fn makes_plain_object(&self) -> bool {
        let has = |wanted: &dyn Fn(&[u8]) -> bool| self.arguments.iter().any(|it| wanted(it));
        let is_read_later = |flag: &[u8]| {
            starts_with_any(flag, "-flto -emit-llvm -arch -mmacos") || flag.contains_str("-apple-")
        };
        !self.links
            && !self.has_generator()
            && !self.has_other_tool()
            && has(&|it| it == b"-c")
            && !has(&is_read_later)
    }

    pub fn has_generator(&self) -> bool {
        !self.generators.is_empty()
    }

    /// The assumptions under which the line is pure. They are in the key, so that a result stored
    /// under other assumptions is not reused.
    pub(super) fn conditions(&self) -> Vec<u8> {
        let mut text = String::new();
        for generator in self.generators.iter().filter(|_| !self.is_vouched) {
            match &generator.variables {
                None => text += " #heeds:*",
                Some(names) => text.extend(names.iter().map(|name| format!(" #heeds:{name}"))),
            }
        }
        // A mode that a command has set cannot be told from one that the umask gave.
        if (self.has_generator() || self.sets_modes) && self.environment.umask != 0o022 {
            text += &format!(" #umask:{:03o}", self.environment.umask);
        }
        text.into_bytes()
    }

    pub fn scope(&self) -> TraceScope {
        match self.has_generator() || self.lists_tests() {
            true => TraceScope::All,
            false
                if self.resolves_headers() || !self.others.iter().all(|it| it.only_searches()) =>
            {
                TraceScope::Links
            }
            false => TraceScope::Files,
        }
    }

    /// GCC opens a system header by its real path, if that is shorter.
    fn resolves_headers(&self) -> bool {
        let adding = "-isystem -idirafter -iwithprefix -isysroot --sysroot -B -specs --specs";
        let adds_directory = |flag: &Vec<u8>| starts_with_any(flag, adding);
        let is_set = |name| self.environment.variable(name).is_some();
        self.compiles
            && !self.has_clang
            && (self.has_other_compiler
                || self.arguments.iter().any(adds_directory)
                || ["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].into_iter().any(is_set))
    }

    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        let tunes = self.has_clang && self.environment.variable("GLIBC_TUNABLES").is_none();
        let wanted = [
            (
                "PYTHONDONTWRITEBYTECODE",
                "1",
                self.has_generator() || self.others.contains(&OtherTool::Meson),
            ),
            ("GLIBC_TUNABLES", crate::CLANG_TUNABLES, tunes),
        ];
        let wanted = wanted.iter().filter(|it| it.2).map(|it| (it.0.into(), it.1.into()));
        wanted.chain(self.ccache.iter().flat_map(Ccache::variables)).collect()
    }

    fn add_tool(&mut self, invocation: &Invocation<'_>) -> Result<(), String> {
        let program = &invocation.step.words[invocation.program];
        self.ccache = Ccache::of(invocation, &self.environment)?.or(self.ccache.take());
        let arguments = &invocation.arguments;
        let uncacheable = |argument: &Vec<u8>| match &argument[..] {
            _ if argument.starts_with(b"-ftime-") => Some("it reports how long it takes"),
            _ if argument.ends_with(b"--build-id=uuid") => Some("its build id is random"),
            b"-fmodules"
                if !invocation.has("-fno-implicit-modules") && !invocation.has("-fmodules-ts") =>
            {
                Some("Clang's implicit modules share a cache of their own")
            }
            _ => None,
        };
        if let Some(reason) = arguments.iter().find_map(uncacheable) {
            return Err(reason.into());
        }
        let is_archiver = invocation.tool == Tool::Archiver;
        let modifiers = arguments.iter().find(|argument| !argument.starts_with(b"--"));
        let is_modifier = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'-';
        let modifiers = modifiers.filter(|word| word.iter().all(is_modifier));
        let has_modifier = |letter| modifiers.is_some_and(|word| word.contains(&letter));
        if is_archiver && has_modifier(b'U') {
            return Err("the archive records dates".into());
        }
        self.updates_outputs |= is_archiver;
        self.has_archiver |= is_archiver;
        self.makes_thin_archive |= is_archiver && (invocation.has("--thin") || has_modifier(b'T'));
        self.has_driver |= invocation.tool == Tool::Driver;
        let compiles = invocation.compiles();
        self.has_clang |= compiles && path::split(&program.text).1.contains_str("clang");
        self.has_other_compiler |=
            compiles && !self.has_clang && !is_systems_program(&program.text, &self.environment);
        self.compiles |= compiles;
        self.links |= invocation.kind() != crate::kind::COMPILE;
        self.arguments.extend_from_slice(arguments);
        Ok(())
    }

    fn add_other_tool(&mut self, tool: OtherTool, command: &[Word]) -> Result<(), String> {
        let arguments = response_file::expand(command[1..].iter().map(|word| word.text.clone()));
        self.others.push(tool);
        match tool {
            OtherTool::Analyzer => self.add_analyses(&arguments)?,
            OtherTool::Autogen => {
                let autogen = self.autogen.insert(Autogen::of(command)?);
                self.arguments.extend_from_slice(&autogen.arguments);
            }
            // A plugin may be any program, so it is watched as a listed generator is.
            OtherTool::Protoc => {
                let plugins = plugins_of_protoc(&arguments);
                let variables = (plugins == Plugins::Known).then(Vec::new);
                let generator = ListedProgram { program: "protoc".into(), variables };
                self.generators.extend((plugins != Plugins::None).then_some(generator));
            }
            _ => {}
        }
        Ok(())
    }

    fn add_analyses(&mut self, arguments: &[Vec<u8>]) -> Result<(), String> {
        let timing = "--showtime -enable-check-profile --enable-check-profile";
        if arguments.iter().any(|it| starts_with_any(it, timing)) {
            return Err("it reports how long it takes".into());
        }
        self.arguments.extend_from_slice(arguments);
        Ok(())
    }

    fn add_operation(&mut self, name: &[u8], words: &[Word]) -> Result<(), String> {
        let argument = |index: usize| words.get(index).map_or(&b""[..], |word| &word.text);
        match name {
            b"cmake" if argument(1) == b"-E" && is_one_of(argument(2), CMAKE_OPERATIONS) => {
                self.has_cmake = true
            }
            b"cmake" if argument(1) == b"-E" => {
                return Err(format!("it runs `cmake -E {}`", argument(2).as_bstr()));
            }
            _ if is_tool(name, EDITORS) => self.updates_outputs = true,
            b"cp" | b"mv" | b"ln" if words.iter().any(|word| is_conditional(&word.text)) => {
                return Err(format!(
                    "what its {} does depends on the files that it finds",
                    name.as_bstr()
                ));
            }
            _ if is_one_of(name, FILE_OPERATIONS) => {}
            _ => return Err(unknown(path::split(&words[0].text).1)),
        }
        Ok(())
    }
}

/// The flags that keep a newer or an existing file, or make a backup of it.
fn is_conditional(flag: &[u8]) -> bool {
    match flag {
        [b'-', b'-', name @ ..] => starts_with_any(name, "no-clobber update backup interactive"),
        [b'-', letters @ ..] => {
            letters.iter().any(|letter| b"nubi".contains(letter)) && !letters.contains(&b's')
        }
        _ => false,
    }
}

/// Whether the step is no compiler, archiver, linker or generator, in a line that may be pure.
pub fn is_plain_operation(step: &Step) -> bool {
    let name = unversioned(path::split(&step.words[0].text).1);
    Recognized::default().add_operation(name, &step.words).is_ok()
}

pub fn unknown(program: &[u8]) -> String {
    format!("it runs {}, {UNKNOWN}", program.as_bstr())
}

/// Whether a reason is one of [`unknown`].
pub fn is_unknown(reason: &str) -> bool {
    reason.ends_with(UNKNOWN)
}

/// Whether a step needs no listed generator to be a part of a pure line.
pub fn is_known_step(unwrapped: &Unwrapped) -> bool {
    let Some(command) = unwrapped.command() else { return false };
    let name = unversioned(path::split(&command[0].text).1);
    Invocation::of(&unwrapped.step).or_else(|| Invocation::of_fortran(&unwrapped.step)).is_some()
        || is_tool(name, MAKERS)
        || OtherTool::of(command).is_some()
        || Recognized::default().add_operation(name, command).is_ok()
}

/// Whether `name` is in `list`, allowing a target or a project before it, as in `llvm-strip`.
pub fn is_tool(name: &[u8], list: &str) -> bool {
    list.split_whitespace()
        .any(|tool| matches!(name.strip_suffix(tool.as_bytes()), Some([] | [.., b'-'])))
}

pub fn is_maker_or_editor(name: &[u8]) -> bool {
    is_tool(name, MAKERS) || is_editor(name)
}

pub fn is_editor(name: &[u8]) -> bool {
    is_tool(name, EDITORS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(line: &str) -> Result<(), String> {
        let generators = [ListedProgram { program: "gen.py".into(), variables: None }];
        Recognized::of(
            &hone_base::shell::split(line.as_bytes()).unwrap(),
            &generators,
            &Arc::default(),
        )
        .map(drop)
    }

    #[test]
    fn known_tools_with_plain_operations_around_them_may_be_pure() {
        for line in [
            ": && /usr/bin/cmake -E rm -f x.a && \"llvm-ar-22\" qc x.a a.o && ranlib x.a && :",
            r#": && c++ a.o -Wl,-rpath,"\$ORIGIN" '$x' -o a && cd /b && llvm-strip-19 a"#,
            "clang-scan-deps-22 -format=p1689 -- clang++ -c a.cc > a.tmp && mv a.tmp a.ddi",
            "A=b aarch64-linux-gnu-as a.s -o a.o",
            "cd x && python3.11 -B tools/gen.py a > b",
            "meson --internal exe --capture b -- ../gen.py a",
            "cmake -E __run_co_compile '--tidy=clang-tidy-19;-p;.' --source=a.c -- cc -c a.c",
            "cc a.o -o a && cd /b && cmake -D TEST_TARGET=a -P /x/CatchAddTests.cmake",
            "cmake -E env --unset=A B=c -- ../bin/llvm-min-tblgen a.td -o a.inc",
            "cmake -E chdir x protoc-3.21.12 --cpp_out=. a.proto",
            "flang-new-19 -c a.f90 && x86_64-linux-gnu-gfortran-12 a.o",
        ] {
            assert_eq!(judge(line), Ok(()), "{line}");
        }
    }

    #[test]
    fn anything_else_is_opaque_with_a_reason() {
        for (line, reason) in [
            ("cp a b && touch c", "only copies"),
            ("nvcc -c a.cu", "runs nvcc"),
            ("python3 other.py gen.py", "runs python3"),
            ("cmake -E __run_co_compile --cpplint=cpplint -- cc -c a.c", "runs cpplint"),
            ("cmake -E __run_co_compile --launcher=sccache -- cc -c a.c", "through sccache"),
            ("cc a.o -o a && cmake -P mine.cmake", "runs cmake"),
            ("cc a.o -o a && ./a", "runs a,"),
            ("cc -c a.c || true", "joined"),
            ("cc $CFLAGS -c a.c", "expands"),
            ("cc \"-DA=`date`\" -c a.c", "expands"),
            ("cc -I ~/x -c a.c", "expands"),
            ("distcc cc -c a.c", "through distcc"),
            ("env A=b /bin/sccache cc -c a.c", "through sccache"),
            ("CCACHE_BASEDIR=/ ccache cc -c a.c", "settings for ccache"),
            ("ar rcU x.a a.o", "dates"),
            ("cc a.o && cp -n a b", "files that it finds"),
            ("cc a.o -Wl,--build-id=uuid", "random"),
        ] {
            assert!(judge(line).is_err_and(|given| given.contains(reason)), "{line}");
        }
    }
}
