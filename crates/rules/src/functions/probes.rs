//! Asking the machine: its toolchain, its programs, and what a command says.

use super::files::strings;
use crate::evaluation::{Scope, caller};
use crate::values::{Arguments, Datum, Spelling, Uses, variables};
use crate::{Dependency, Probe};
use anyhow::{bail, ensure};
use hone_graph::QueryKind;
use hone_starlark::file_and_line;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::none::NoneOr;
use std::path::PathBuf;

#[starlark_module]
pub fn probe_functions(builder: &mut GlobalsBuilder) {
    /// The toolchain, as a struct. In a rule it is that of the target being declared.
    ///
    /// Its fields are `family` (`"clang"`, `"gcc"` or `"zig"`), `version`, `program` (the compiler's file),
    /// `target`, `is_cross`, `mode`, `lto`, `sanitizers` and `root` (`"host/"` or empty); the commands `cc`, `cxx`,
    /// `ar`, `objcopy`, `dsymutil` and `emulator`, each a list that is empty if there is none; `obstacle`, which
    /// says why its programs cannot run here; `flags` and `linker_flags`, which choose the platform and the
    /// linker; and `cflags`, `cxxflags` and `ldflags` from the environment.
    fn toolchain<'v>(
        #[starlark(require = named, default = false)] host: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        let evaluation = Scope::of(eval)?.evaluation;
        let for_host = host || evaluation.running.borrow().as_ref().is_some_and(|it| it.for_host);
        Ok(evaluation.toolchains.get(for_host)?.to_value(eval.heap()))
    }

    /// The absolute path of the first of `names` that is a program, in `paths` or else on `PATH`.
    /// A name with a slash is a path. If none is found and it is not `required`, the result is `None`.
    ///
    /// # Examples
    /// ```python
    /// awk = find_program(["gawk", "awk"])
    /// genrule("count", srcs = ["table.txt"], outs = ["count.txt"], cmd = [awk, "BEGIN { print 2 > ARGV[1] }", "$out"])
    /// ```
    fn find_program<'v>(
        names: Value<'v>,
        #[starlark(require = named)] paths: Option<Value<'v>>,
        #[starlark(require = named, default = true)] required: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneOr<String>> {
        let scope = Scope::of(eval)?;
        scope.refuse_in_expansion("find_program")?;
        let (names, paths, place) =
            (strings("names", Some(names))?, strings("paths", paths)?, scope.place());
        for name in &names {
            let own = if name.contains('/') { place.resolve(name) } else { PathBuf::from(name) };
            for candidate in paths.iter().map(|path| place.resolve(path).join(name)).chain([own]) {
                let candidate = candidate.to_string_lossy().into_owned();
                let found =
                    hone_cc::find_program(&candidate, scope.evaluation.observations.environment())
                        .filter(|it| it.is_absolute());
                scope.evaluation.observations.observe(QueryKind::Program, candidate);
                if let Some(found) = found {
                    return Ok(NoneOr::Other(found.to_string_lossy().into_owned()));
                }
            }
        }
        let places = paths.iter().map(|path| format!("in {path} or ")).collect::<String>();
        ensure!(!required, "found no program {} {places}on PATH", names.join(" or "));
        Ok(NoneOr::None)
    }

    /// What `dependency` makes its target from, as JSON: the package's `name`, `version`, `prefix`, its variants as
    /// `switches` and `choices`, its `compile_flags` and `link_flags`, and whether it `is_cxx`.
    fn describe_package<'v>(
        spec: String,
        #[starlark(require = named, default = NoneOr::None)] modules: NoneOr<Value<'v>>,
        #[starlark(require = named, default = false)] host: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<String> {
        let scope = Scope::of(eval)?;
        scope.refuse_in_expansion("dependency")?;
        let modules = modules.into_option().map(|it| strings("modules", Some(it))).transpose()?;
        let place = caller(eval).as_ref().map(file_and_line);
        let wanted = Dependency { spec, is_tool: host, modules, place: place.unwrap_or_default() };
        let package = scope.evaluation.host.package(wanted).map_err(anyhow::Error::msg)?;
        Ok(serde_json::to_string(&package)?)
    }

    /// Runs a command now, as a cached action, and returns a struct of its `status`, `stdout` and `stderr`.
    /// It runs again when anything that it was traced to read changes. One that cannot be traced, or that
    /// uses the clock or the network, runs in every build.
    ///
    /// # Arguments
    /// * `arguments`: Strings and sources.
    /// * `stdin`: Its input.
    /// * `env`: Variables to set. It sees few others, as any action does.
    /// * `all_variables`: Let it see them all, though a change to most does not rerun it.
    /// * `cwd`: A directory of the sources. The default is the build directory.
    /// * `scratch`: Text that stands, in `arguments` and `env`, for a temporary directory. Not with `cwd`.
    /// * `cache`: `False` never traces it.
    /// * `rerun_with`: Absolute paths. Without a trace it then reruns only after a failure, or when one of these files changes.
    #[allow(clippy::too_many_arguments)]
    fn probe<'v>(
        arguments: Value<'v>,
        #[starlark(require = named, default = "")] stdin: &str,
        #[starlark(require = named)] env: Option<Value<'v>>,
        #[starlark(require = named, default = NoneOr::None)] cwd: NoneOr<&str>,
        #[starlark(require = named, default = NoneOr::None)] scratch: NoneOr<String>,
        #[starlark(require = named, default = true)] cache: bool,
        #[starlark(require = named, default = false)] all_variables: bool,
        #[starlark(require = named)] rerun_with: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        let scope = Scope::of(eval)?;
        scope.refuse_in_expansion("probe")?;
        let (setup, cwd, scratch) =
            (&*scope.evaluation.setup, cwd.into_option(), scratch.into_option());
        ensure!(
            scratch.is_none() || cwd.is_none() && scratch.as_deref() != Some(""),
            "`scratch` takes some text, and no `cwd`"
        );
        scope.evaluation.options.borrow().allow_commands(setup)?;
        let spelling = if cwd.is_some() { Spelling::Absolute(setup) } else { Spelling::Relative };
        let (arguments, mut uses) = (Arguments::of(&Datum::of(arguments)?)?, Uses::default());
        arguments.collect(&mut uses);
        let variables = variables(&Datum::or_none(env)?, spelling, &mut uses)?;
        if !(uses.inputs.iter().all(|it| it.is_source)
            && uses.outputs.is_empty()
            && uses.sets.is_empty())
        {
            bail!("a probe runs before anything is built, so it cannot use generated files");
        }
        let mut words = arguments.strings(spelling);
        ensure!(
            !words.is_empty() && !words.iter().any(|it| it.contains('\0')),
            "the command is empty, or has a null character"
        );
        if arguments.is_shell_line() {
            words = vec!["sh".into(), "-c".into(), words.concat()];
        }
        let directory = cwd.map(|it| scope.place().resolve(it));
        if let Some(missing) =
            directory.as_ref().filter(|it| scope.presence(it.to_path_buf()) != Some(true))
        {
            bail!("there is no directory '{}'", setup.show(missing));
        }
        let probe = Probe {
            arguments: words,
            variables,
            input: stdin.into(),
            directory: directory.map(|it| setup.spell(&it)),
            scratch,
            is_opaque: !cache,
            sees_all_variables: all_variables,
            rerun_with: strings("rerun_with", rerun_with)?,
        };
        let answer = scope.evaluation.host.probe(probe).map_err(anyhow::Error::msg)?;
        let text = |bytes: &[u8]| Datum::from(hone_cc::pkg_config::decode(bytes));
        let fields = [
            ("status", Datum::Int(answer.status.into())),
            ("stdout", text(&answer.stdout)),
            ("stderr", text(&answer.stderr)),
        ];
        Ok(Datum::structure(fields).to_value(eval.heap()))
    }
}
