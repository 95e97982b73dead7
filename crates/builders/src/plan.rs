//! From a builder to the steps that carry it out. Most are commands of hone's own, which a person can repeat.

use crate::Workspace;
use crate::recipe::{Check, Optimization, Part, Repository, Stage, Word};
use hone_base::{Digest, KeyBuilder, path, shell};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Takes a directory, a URL, a revision, and whether to clean. A server may not give a commit that is asked for alone.
const CHECK_OUT: &str = r#"unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
git init -q "$1"; cd "$1"
if git fetch -q --depth 1 -- "$2" "$3"; then commit=FETCH_HEAD
else git fetch -q --tags --depth 2147483647 -- "$2" '+refs/heads/*:refs/remotes/origin/*'; commit=$3; fi
git checkout -q --force --detach "$commit" --
[ -z "$4" ] || git clean -qffdx
git log -1 --oneline"#;

pub struct Step {
    pub name: String,
    pub work: Work,
    /// A failed check does not stop the other checks of its stage.
    pub is_check: bool,
    pub timeout_seconds: u64,
}

pub enum Work {
    /// For [`Workspace::prepare`].
    Prepare {
        stage: String,
        recipe: Digest,
        files: Vec<PathBuf>,
    },
    Command {
        words: Vec<OsString>,
        variables: Vec<(OsString, OsString)>,
        directory: PathBuf,
    },
}

/// What the steps of one stage share.
struct Steps<'a> {
    workspace: &'a Workspace<'a>,
    stage: &'a Stage,
    hone: &'a Path,
    directory: PathBuf,
    source: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

impl Workspace<'_> {
    /// `hone` is the path of hone's executable.
    pub fn steps(&self, hone: &Path, is_clean: bool) -> Vec<Step> {
        let checkouts = self.builder.repositories.iter().map(|it| self.check_out(it, is_clean));
        checkouts
            .chain(self.builder.stages.iter().flat_map(|stage| Steps::new(self, stage, hone).all()))
            .collect()
    }

    /// The steps of a dry run: configure the first stage and list its build. Later stages cannot be
    /// configured until it is built.
    pub fn dry_run(&self, hone: &Path, ninja: &Path, is_clean: bool) -> Vec<Step> {
        let mut steps: Vec<_> =
            self.builder.repositories.iter().map(|it| self.check_out(it, is_clean)).collect();
        for stage in self.builder.stages.first().filter(|it| it.script.is_none()).into_iter() {
            let own = Steps::new(self, stage, hone);
            let script = r#"[ ! -f build.ninja ] || exec "$0" -n -- "$@""#;
            let mut listing = vec!["sh".into(), "-c".into(), script.into(), ninja.into()];
            listing.extend(stage.targets.iter().map(Into::into));
            steps.extend([own.prepare(), own.configure()]);
            steps.push(own.command("list", listing, &own.directory));
        }
        steps
    }

    fn check_out(&self, repository: &Repository, is_clean: bool) -> Step {
        let Repository { name, url, revision } = repository;
        let local = Some(self.source.join(url)).filter(|path| path.exists());
        let words = [
            "sh".into(),
            "-ec".into(),
            CHECK_OUT.into(),
            "sh".into(),
            self.repository(name).into(),
            local.map_or(url.into(), Into::into),
            revision.into(),
            if is_clean { "clean" } else { "" }.into(),
        ];
        let variables = vec![("GIT_TERMINAL_PROMPT".into(), "0".into())];
        let work =
            Work::Command { words: words.into(), variables, directory: self.directory.clone() };
        Step { name: format!("check out {name}"), work, is_check: false, timeout_seconds: 0 }
    }
}

impl<'a> Steps<'a> {
    fn new(workspace: &'a Workspace<'a>, stage: &'a Stage, hone: &'a Path) -> Self {
        let (directory, source) =
            (workspace.stage(&stage.name), PathBuf::from(workspace.spell(&stage.source)));
        let mut variables: Vec<(OsString, OsString)> = vec![
            ("HONE".into(), hone.into()),
            ("HONE_BUILDER".into(), (&workspace.builder.name).into()),
            ("HONE_SOURCE_DIR".into(), (&source).into()),
            ("HONE_BUILD_DIR".into(), (&directory).into()),
        ];
        variables.extend(
            stage.variables.iter().map(|(name, word)| (name.into(), workspace.spell(word))),
        );
        for (name, words) in [("CC", &stage.compiler), ("CXX", &stage.cxx_compiler)] {
            let value = match &words.iter().map(|word| workspace.spell(word)).collect::<Vec<_>>()[..]
            {
                [] => continue,
                [only] => only.clone(),
                all => {
                    path::from_bytes(&all.iter().map(shell::quote).collect::<Vec<_>>().join(&b' '))
                        .into()
                }
            };
            variables.push((name.into(), value));
        }
        Self { workspace, stage, hone, directory, source, variables }
    }

    fn all(&self) -> Vec<Step> {
        let (stage, mut steps) = (self.stage, vec![self.prepare()]);
        let targets = |names: &[String]| {
            ["--".into()].into_iter().chain(names.iter().map(Into::into)).collect::<Vec<_>>()
        };
        match &stage.script {
            Some(script) => steps.push(self.command("script", self.spell(script), &self.directory)),
            None => {
                steps.push(self.configure());
                // What is built, installed and tested from here on is the optimised program.
                let optimized = stage.optimization.as_ref().map(|it| self.optimize(it));
                let (step, profile) = optimized.unzip();
                let profile = profile.into_iter().flat_map(|it| ["--profile".into(), it]);
                let arguments = profile.chain(targets(&stage.targets)).collect();
                steps.extend(step);
                steps.push(self.hone("build", "build", &self.directory, arguments));
            }
        }
        if stage.installs {
            let prefix = vec!["--prefix".into(), self.directory.join("installed").into()];
            steps.push(self.hone("install", "install", &self.directory, prefix));
        }
        for named in &stage.checks {
            let step = match &named.check {
                Check::Target(target) => {
                    let arguments = targets(std::slice::from_ref(target));
                    self.hone(&named.name, "build", &self.directory, arguments)
                }
                Check::Tests(patterns) => {
                    self.hone(&named.name, "test", &self.directory, self.spell(patterns))
                }
                Check::Run(words) => self.command(&named.name, self.spell(words), &self.directory),
                Check::Identical(one, other) => {
                    let [one, other] = [one, other].map(|it| self.workspace.spell(it));
                    let words = vec!["cmp".into(), "--".into(), one, other];
                    self.command(&named.name, words, &self.directory)
                }
            };
            steps.push(Step { is_check: true, ..step });
        }
        steps
    }

    /// The step, and the profile that it leaves.
    fn optimize(&self, optimization: &Optimization) -> (Step, OsString) {
        let name = Path::new(&optimization.target).file_name().unwrap_or_default();
        let (output, own) =
            (self.directory.join("optimized").join(name), self.spell(&optimization.arguments));
        let named = own.iter().enumerate().find_map(|(index, word)| match word.to_str()? {
            "--profile" => own.get(index + 1).cloned(),
            word => word.strip_prefix("--profile=").map(Into::into),
        });
        let profile = named.unwrap_or_else(|| output.with_added_extension("profile").into());
        let last = vec!["-o".into(), output.into(), "--".into(), (&optimization.target).into()];
        let arguments = [self.spell(&self.stage.arguments), own, last].concat();
        (self.hone("optimize", "optimize", &self.directory.join("optimizing"), arguments), profile)
    }

    fn prepare(&self) -> Step {
        let stage = self.stage;
        let words =
            [self.spell(&stage.arguments), self.spell(stage.script.as_deref().unwrap_or_default())]
                .concat();
        let inherited = hone_cc::TOOL_VARIABLES
            .map(|name| self.workspace.environment.variable(name).unwrap_or_default());
        let own = self.variables.iter().filter(|it| it.0 != "HONE").flat_map(|it| [&it.0, &it.1]);
        let texts = words.iter().chain(own).map(|it| it.as_encoded_bytes()).chain(inherited);
        // CMake reads a cache script only once, so a change to it needs a fresh directory.
        let scripts = words
            .iter()
            .filter_map(|it| Some(PathBuf::from(it.to_str()?.strip_prefix("--cache-file=")?)));
        let compilers = stage.compiler.iter().chain(&stage.cxx_compiler);
        let compilers = compilers.filter(|it| matches!(it[..], [Part::Stage(..)]));
        let work = Work::Prepare {
            stage: stage.name.clone(),
            recipe: texts.fold(KeyBuilder::new("recipe"), KeyBuilder::with).finish(),
            files: compilers.map(|word| self.workspace.spell(word).into()).chain(scripts).collect(),
        };
        self.step("prepare", work)
    }

    fn configure(&self) -> Step {
        self.hone("configure", "configure", &self.directory, self.spell(&self.stage.arguments))
    }

    fn hone(&self, name: &str, command: &str, build: &Path, arguments: Vec<OsString>) -> Step {
        let mut words = vec![self.hone.into(), command.into()];
        words.extend(["-C".into(), (&self.source).into(), "-B".into(), build.into()]);
        words.extend(arguments);
        self.command(name, words, &self.source)
    }

    fn command(&self, name: &str, words: Vec<OsString>, directory: &Path) -> Step {
        let (variables, directory) = (self.variables.clone(), directory.to_owned());
        self.step(name, Work::Command { words, variables, directory })
    }

    fn step(&self, name: &str, work: Work) -> Step {
        let name = match self.workspace.builder.stages.len() {
            1 => name.to_owned(),
            _ => format!("{}: {name}", self.stage.name),
        };
        Step { name, work, is_check: false, timeout_seconds: self.stage.timeout_seconds }
    }

    fn spell(&self, words: &[Word]) -> Vec<OsString> {
        words.iter().map(|word| self.workspace.spell(word)).collect()
    }
}
