//! `hone-ninja`: Ninja's command line.

use crate::reporter::{Reporter, Voice};
use crate::session::Session;
use crate::settings::{Parallelism, Settings, default_jobs, unlimited_if_zero};
use bstr::ByteSlice;
use hone_base::{Environment, did_you_mean, path, strerror};
use hone_engine::EngineOptions;
use hone_ninja::getopt::Getopt;
use hone_ninja::tools::{self, Invocation, Tool, ToolError};
use hone_ninja::{Manifest, Options, VERSION, targets};
use hone_os::DirectoryLock;
use hone_report::Verbosity;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// What each is for, and a line for the shell.
pub const EXAMPLES: &[(&str, &str)] = &[
    ("Build in a directory that CMake or Meson has configured", "hone-ninja -C build"),
    ("See why a target is out of date, and run nothing", "hone-ninja -C build -n -d explain app"),
];

pub const DEBUG_MODES: [(&str, &str); 4] = [
    ("stats", "print how long each phase took"),
    ("explain", "say why each command runs"),
    ("keepdepfile", "keep depfiles once they have been read"),
    ("keeprsp", "keep the response files of commands that succeed"),
];

struct Arguments {
    directory: Option<Vec<u8>>,
    manifest: Vec<u8>,
    options: Options,
    engine_options: EngineOptions,
    parallelism: Parallelism,
    verbosity: Verbosity,
    keep_depfiles: bool,
    prints_phases: bool,
    tool: Option<&'static Tool>,
    operands: Vec<Vec<u8>>,
}

/// Ends the program before any build.
enum Exit {
    Print(String, i32),
    Usage(Option<String>),
    Error(String),
    Fatal(String),
}

pub fn main() -> i32 {
    if std::env::args_os().nth(1).is_some_and(|first| first == hone_remote::AGENT_FLAG) {
        let arguments = std::env::args_os().skip(2).map(|it| it.to_string_lossy().into_owned());
        return hone_remote::agent_main(&arguments.collect::<Vec<_>>());
    }
    let environment = &hone_os::environment();
    crate::start_debug_log(environment);
    let words: Vec<_> = std::env::args_os().collect();
    if let [_, flag, rest @ ..] = &words[..]
        && flag == crate::test_wrapper::FLAG
    {
        return crate::test_wrapper::main(rest, environment);
    }
    if let Some(status) = crate::checks::delegate(&words, environment) {
        return status;
    }
    if let Some(status) = crate::launcher::run_as_link(&words, environment) {
        return status;
    }
    // Write errors are ignored: a closed pipe must not turn into a panic.
    let (stream, text, status): (&mut dyn Write, _, _) =
        match parse().and_then(|it| run(it, environment)) {
            Ok(status) => return status,
            Err(Exit::Print(text, status)) => (&mut io::stdout(), text, status),
            Err(Exit::Usage(fault)) => {
                let complaint = fault.map(|fault| format!("ninja: {fault}\n")).unwrap_or_default();
                (&mut io::stderr(), complaint + &usage(), 1)
            }
            Err(Exit::Error(message)) => (&mut io::stderr(), format!("ninja: error: {message}"), 1),
            Err(Exit::Fatal(message)) => (&mut io::stderr(), format!("ninja: fatal: {message}"), 1),
        };
    let _ = writeln!(stream, "{text}");
    status
}

/// As the end of a command's help.
pub fn examples_text(examples: &[(&str, &str)]) -> String {
    let lines = examples.iter().map(|(purpose, line)| format!("\n  # {purpose}\n  {line}"));
    format!("Examples:{}", lines.collect::<String>())
}

pub fn usage() -> String {
    format!(
        "\
usage: ninja [options] [targets...]

hone-ninja builds Ninja's manifests. Without targets it builds the manifest's defaults.

options:
  --version      print the version of Ninja that it stands in for (\"{VERSION}\")
  -v, --verbose  print each command, not its description
  --quiet        print only what commands print

  -C DIR   work in DIR
  -f FILE  read FILE [default=build.ninja]

  -j N     run up to N jobs at once, 0 for no limit [default={} on this system, or $HONE_JOBS]
  -k N     stop after N failures, 0 for never [default=1]
  -l N     start no job while the load average is above N
  -n       show what would run, and run nothing

  -d MODE  turn on a debugging mode ('-d list' names them)
  -t TOOL  run a tool with the arguments that follow ('-t list' names them)
  -w FLAG  change a warning ('-w list' names them)

{}",
        default_jobs(),
        examples_text(EXAMPLES)
    )
}

fn parse() -> Result<Arguments, Exit> {
    let mut arguments = Arguments {
        directory: None,
        manifest: b"build.ninja".to_vec(),
        options: Options::default(),
        engine_options: EngineOptions::default(),
        parallelism: Parallelism::default(),
        verbosity: Verbosity::Normal,
        keep_depfiles: false,
        prints_phases: false,
        tool: None,
        operands: Vec::new(),
    };
    let given = std::env::args_os().skip(1).map(OsStringExt::into_vec).collect();
    let long = &[("help", 'h'), ("version", 'V'), ("verbose", 'v'), ("quiet", 'Q')];
    let mut getopt = Getopt::new(given, "d:f:j:k:l:nt:vw:C:h", long);
    while let (None, Some(option)) =
        (arguments.tool, arguments.tool.is_none().then(|| getopt.next()).flatten())
    {
        let (letter, value) = option.map_err(|fault| Exit::Usage(Some(fault)))?;
        arguments.take(letter, value)?;
    }
    arguments.operands = getopt.into_operands();
    Ok(arguments)
}

impl Arguments {
    fn take(&mut self, letter: char, value: Vec<u8>) -> Result<(), Exit> {
        let text = value.to_str_lossy();
        let fatal = |message: &str| Exit::Fatal(message.to_owned());
        match letter {
            'C' => self.directory = Some(value),
            'f' => self.manifest = value,
            'j' => {
                let jobs = text.trim_start().parse().map_err(|_| fatal("invalid -j parameter"))?;
                self.parallelism.jobs = Some(unlimited_if_zero(jobs))
            }
            'k' => {
                let invalid = |_| fatal("-k parameter not numeric; did you mean -k 0?");
                let count: i64 = text.trim_start().parse().map_err(invalid)?;
                self.engine_options.failures_allowed = unlimited_if_zero(count.max(0) as usize);
            }
            'l' => {
                let invalid = |_| fatal("-l parameter not numeric: did you mean -l 0.0?");
                let load: f64 = text.trim().parse().map_err(invalid)?;
                self.parallelism.load = Some(load).filter(|&load| load > 0.0);
            }
            'n' => self.engine_options.dry_run = true,
            'v' => self.verbosity = Verbosity::Verbose,
            'Q' => self.verbosity = Verbosity::Quiet,
            't' => self.tool = Some(tools::find(&value).map_err(Exit::Fatal)?),
            'd' => self.debug_mode(&text)?,
            'w' => self.warning_flag(&text)?,
            'V' => return Err(Exit::Print(VERSION.to_owned(), 0)),
            _ => return Err(Exit::Usage(None)),
        }
        Ok(())
    }

    fn debug_mode(&mut self, mode: &str) -> Result<(), Exit> {
        match mode {
            "stats" => self.prints_phases = true,
            "explain" => self.engine_options.explain = true,
            "keepdepfile" => self.keep_depfiles = true,
            "keeprsp" => self.engine_options.keep_response_files = true,
            "nostatcache" => {}
            "list" => {
                let rows =
                    DEBUG_MODES.iter().map(|(mode, effect)| format!("\n  {mode:<12} {effect}"));
                let modes: String = rows.collect();
                return Err(Exit::Print(format!("debugging modes:{modes}"), 1));
            }
            _ => {
                let suggestion =
                    did_you_mean(mode.as_bytes(), DEBUG_MODES.map(|(mode, _)| mode.as_bytes()));
                return Err(Exit::Error(format!("unknown debug setting '{mode}'{suggestion}")));
            }
        }
        Ok(())
    }

    fn warning_flag(&mut self, flag: &str) -> Result<(), Exit> {
        match flag.split_once('=') {
            Some(("phonycycle", level @ ("err" | "warn"))) => {
                self.options.phony_cycle_is_error = level == "err"
            }
            Some((name @ ("dupbuild" | "depfilemulti"), "err" | "warn")) => {
                drop(writeln!(io::stderr(), "ninja: warning: deprecated warning '{name}'"))
            }
            None if flag == "list" => {
                return Err(Exit::Print("warning flags:\n  phonycycle={err,warn}  a phony statement names itself as an input".into(), 1));
            }
            _ => {
                let known = ["phonycycle=err", "phonycycle=warn"].map(str::as_bytes);
                let suggestion = did_you_mean(flag.as_bytes(), known);
                return Err(Exit::Error(format!("unknown warning flag '{flag}'{suggestion}")));
            }
        }
        Ok(())
    }

    fn enter_directory(&self) -> Result<(), Exit> {
        let Some(directory) = &self.directory else { return Ok(()) };
        let entered = std::env::set_current_dir(path::from_bytes(directory));
        entered.map_err(|error| {
            Exit::Fatal(format!("chdir to '{}' - {}", directory.as_bstr(), strerror(&error)))
        })
    }
}

fn run(arguments: Arguments, environment: &Environment) -> Result<i32, Exit> {
    if let Some(tool) = arguments.tool {
        arguments.enter_directory()?;
        return run_tool(tool, arguments, environment);
    }
    let Arguments { ref manifest, options, parallelism, verbosity, keep_depfiles, .. } = arguments;
    let mut engine_options = arguments.engine_options;
    let source =
        hone_project::source_of(path::from_bytes(arguments.directory.as_deref().unwrap_or(b".")));
    let source =
        if source.is_absolute() { source } else { source.canonicalize().unwrap_or(source) };
    let settings =
        &Settings::read(&source, environment).map_err(|error| Exit::Error(format!("{error:#}")))?;
    let jobs = settings.jobs(parallelism);
    let status_format = Settings::status_format(environment).map_err(Exit::Fatal)?;
    let reporter = &mut Reporter::new(Voice::Ninja, verbosity, status_format, jobs, environment);
    if !engine_options.dry_run {
        reporter.log_events(settings).map_err(|error| Exit::Error(format!("{error:#}")))?;
    }
    let is_quiet = verbosity == Verbosity::Quiet;
    if let (Some(directory), false) = (&arguments.directory, is_quiet) {
        reporter.progress.inform(&format!("Entering directory `{}'", directory.as_bstr()));
    }
    arguments.enter_directory()?;
    // Ninja knows only the kind of jobserver that has a FIFO, and announces it.
    match settings
        .inherited_job_slots(parallelism)
        .filter(|_| settings.makeflags.contains("=fifo:") && !engine_options.dry_run)
    {
        Some(Ok(_)) if !is_quiet => {
            reporter.progress.inform(&format!("Jobserver mode detected: {}", settings.makeflags))
        }
        Some(Err(error)) => reporter.progress.print_diagnostic(
            "warning",
            &format!("Ignoring jobserver: {} [{}]", strerror(&error), settings.makeflags),
        ),
        _ => {}
    }

    // Where ordering by duration cannot save time, keep Ninja's order.
    engine_options.use_durations = jobs > 1 && !engine_options.dry_run;
    let mut session = Session {
        settings,
        reporter,
        manifest,
        load_graph: None,
        options,
        engine_options,
        parallelism,
        keep_depfiles,
        source: Some(source),
        is_portable: settings.is_portable,
        phases: Vec::new(),
    };
    let built = session.build(&mut |manifest| targets::resolve(manifest, &arguments.operands));
    let phases = session.phases;
    let status = match built {
        Ok(false) if !is_quiet => {
            reporter.progress.inform("no work to do.");
            0
        }
        Ok(_) => 0,
        Err(error) => error.report(reporter, manifest),
    };
    if arguments.prints_phases {
        let row = |phase, seconds: f64| format!("\n{phase:<26}{:>10.1}", seconds * 1000.0);
        let rows: String =
            phases.iter().map(|(phase, time)| row(phase, time.as_secs_f64())).collect();
        return Err(Exit::Print(format!("{:<26}total (ms){rows}", "metric"), status));
    }
    Ok(status)
}

/// A tool that rewrites the logs would lose what a build adds to them meanwhile.
fn lock_for(
    tool: &Tool,
    arguments: &Arguments,
    environment: &Environment,
) -> Option<DirectoryLock> {
    let directory = match tool.name {
        "recompact" => {
            Manifest::load(&arguments.manifest, arguments.options).ok()?.log_directory().into()
        }
        "restat" => PathBuf::new(),
        _ => return None,
    };
    let stem = hone_base::layout::state_file(&directory, "lock");
    stem.with_added_extension("0")
        .exists()
        .then(|| DirectoryLock::acquire(&stem, environment, drop).ok())?
}

fn run_tool(tool: &Tool, arguments: Arguments, environment: &Environment) -> Result<i32, Exit> {
    let _lock = lock_for(tool, &arguments, environment);
    let out = &mut BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut invocation = Invocation {
        environment: &hone_os::machine::in_current_directory(environment),
        manifest: &arguments.manifest,
        options: arguments.options,
        arguments: arguments.operands,
        dry_run: arguments.engine_options.dry_run,
        verbose: arguments.verbosity == Verbosity::Verbose,
        out,
        err: &mut io::stderr(),
    };
    match (tool.run)(&mut invocation).and_then(|status| Ok(out.flush().map(|()| status)?)) {
        Ok(status) => Ok(status),
        Err(ToolError::Error(message)) => Err(Exit::Error(message)),
        Err(ToolError::Fatal(message)) => Err(Exit::Fatal(message)),
        Err(ToolError::Usage(usage)) => Err(Exit::Print(usage.to_owned(), 1)),
        // The status that a shell gives a program which SIGPIPE has ended.
        Err(ToolError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(141),
        Err(ToolError::Output(error)) => Err(Exit::Error(strerror(&error))),
    }
}
