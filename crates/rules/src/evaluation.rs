//! One evaluation of a project's build files: its state, and the running of each file.

mod catalog;
mod files;

pub use files::public_values;

use crate::dynamic::{self, Call};
use crate::file_pattern::Search;
use crate::functions::{self, Options};
use crate::interpreter::HostChannel;
use crate::language::{Declaration, declaring};
use crate::listings::Listings;
use crate::place::{Place, Project};
use crate::registry::Registry;
use crate::toolchains::Toolchains;
use crate::values::{Context, Datum, Fields, Target};
use crate::{Description, Installed, Setup, prelude};
use anyhow::{Context as _, anyhow, ensure};
use foldhash::HashMap;
use hone_graph::QueryKind;
use hone_project::BUILD_FILE;
use hone_project::vendored::{Offer, Vendored};
use hone_starlark::Failure;
use starlark::any::ProvidesStaticType;
use starlark::codemap::FileSpan;
use starlark::environment::{FrozenModule, Globals};
use starlark::eval::Evaluator;
use starlark::values::{FrozenValue, Value};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Evaluation {
    pub setup: Arc<Setup>,
    pub toolchains: Arc<Toolchains>,
    pub host: HostChannel,
    pub top: Place,
    pub listings: Listings,
    pub registry: RefCell<Registry>,
    pub options: RefCell<Options>,
    pub targets: RefCell<Vec<Target>>,
    /// By output directory, the target's rule and the name that messages give the target.
    pub owners: RefCell<BTreeMap<String, (String, Arc<str>)>>,
    pub subprojects: RefCell<Vec<Arc<Project>>>,
    pub vendored: RefCell<Vec<(Vendored, Arc<Offer>)>>,
    /// Whether a build file has asked for the prefix.
    pub uses_prefix: Cell<bool>,
    pub installed: RefCell<BTreeMap<String, Installed>>,
    pub declared: RefCell<Vec<Declaration>>,
    pub calls: RefCell<HashMap<String, Call>>,
    /// The id of the dynamic output whose function is running.
    pub expanding: RefCell<Option<String>>,
    /// The rule that is running.
    pub running: RefCell<Option<Context>>,
    /// The types that `size_of` has not found.
    pub missing_types: RefCell<Vec<String>>,
    pub observations: Arc<crate::observations::Observer>,
    /// The globals of the prelude. Build files get `globals`, which adds the prelude's exports.
    natives: Globals,
    globals: OnceCell<Globals>,
    /// A module is `None` while it runs. All are kept, since a [`FrozenValue`] borrows from its module.
    modules: RefCell<Vec<Option<FrozenModule>>>,
    by_file: RefCell<HashMap<PathBuf, usize>>,
    depth: Cell<usize>,
    ticks: Cell<u64>,
    kept_functions: Cell<usize>,
}

/// What a native function finds in its evaluator.
#[derive(ProvidesStaticType)]
pub struct Scope<'a> {
    pub evaluation: &'a Evaluation,
    file: Place,
    module: usize,
}

/// A function, kept beyond the call that was given it.
#[derive(Clone, Copy)]
pub enum KeptFunction {
    Frozen(FrozenValue),
    /// Stored in a hidden variable of the module that was running.
    Variable {
        module: usize,
        number: usize,
    },
}

impl Evaluation {
    pub fn new(setup: Setup, host: HostChannel) -> Result<Self, String> {
        let setup = Arc::new(setup);
        let observations = Arc::new(crate::observations::Observer::new(host.facts.clone()));
        let toolchains = Arc::new(Toolchains::new(setup.clone(), observations.clone())?);
        let project =
            Arc::new(Project::new(String::new(), setup.source.clone(), Fields::default()));
        Ok(Self {
            natives: match setup.language {
                Some(_) => functions::for_data().with(declaring).build(),
                None => functions::natives(&setup, &toolchains).build(),
            },
            top: Place { project, directory: setup.source.clone() },
            setup,
            toolchains,
            host,
            listings: Listings::default(),
            registry: RefCell::default(),
            options: RefCell::default(),
            targets: RefCell::default(),
            owners: RefCell::default(),
            subprojects: RefCell::default(),
            vendored: RefCell::default(),
            uses_prefix: Cell::default(),
            installed: RefCell::default(),
            declared: RefCell::default(),
            calls: RefCell::default(),
            expanding: RefCell::default(),
            running: RefCell::default(),
            missing_types: RefCell::default(),
            observations,
            globals: OnceCell::new(),
            modules: RefCell::default(),
            by_file: RefCell::default(),
            depth: Cell::default(),
            ticks: Cell::default(),
            kept_functions: Cell::default(),
        })
    }

    /// The natives and the prelude.
    pub fn globals(&self) -> Result<&Globals, Failure> {
        if let Some(globals) = self.globals.get() {
            return Ok(globals);
        }
        let language = self.setup.language.as_ref().map(|it| it.0);
        let exports = self.load_prelude(language.map_or(prelude::EXPORTS, |it| it.name))?;
        let mut globals = match language {
            Some(_) => functions::for_data(),
            None => functions::natives(&self.setup, &self.toolchains),
        };
        for (name, value) in public_values(&exports) {
            globals.set(&name, value);
        }
        Ok(self.globals.get_or_init(|| globals.build()))
    }

    pub fn describe(&self) -> Result<Description, String> {
        if let Some((_, file)) = &self.setup.language {
            self.load(self.top.clone(), file.clone(), &Fields::default())
                .map_err(|it| it.to_string())?;
            let declared = self.declared.take().into_iter().map(|it| it.value).collect();
            let observations = self.observations.take();
            return Ok(Description { declared, observations, ..Description::default() });
        }
        // The prelude is compiled in, so a new executable needs a new evaluation.
        std::env::current_exe()
            .into_iter()
            .for_each(|own| self.observations.observe(QueryKind::Identity, own));
        let ran =
            self.load(self.top.clone(), self.setup.source.join(BUILD_FILE), &Fields::default());
        let failure = ran.err().map(|failure| failure.to_string());
        let options = self.options.take();
        if self.setup.lists_options {
            let catalog = crate::Catalog { options: options.entries, ..Default::default() };
            return Ok(Description { catalog, stopped_by: failure, ..Description::default() });
        }
        // A wrong option is the likely cause of whatever else has failed.
        options.check(&self.setup, &self.subprojects.borrow(), failure.is_none())?;
        failure.map_or(Ok(()), |it| Err(format!("{it}{}", functions::hint_of_names(self, &it))))?;
        self.complete_cmake_package().map_err(|it| it.to_string())?;
        let mut catalog = catalog::of(self)?;
        let Registry { actions, compiles, dynamics, .. } = dynamic::finish_registry(self)?;
        (catalog.options, catalog.dynamics) = (options.entries, dynamics);
        let observations = self.observations.take();
        let offers;
        (catalog.vendored, offers) = self.vendored.borrow().iter().cloned().unzip();
        Ok(Description {
            actions,
            compiles,
            observations,
            catalog,
            offers,
            ..Description::default()
        })
    }

    /// Its main file lists the others, so it comes after all calls of `install`.
    fn complete_cmake_package(&self) -> Result<(), Failure> {
        let paths =
            Datum::strings(self.installed.borrow().keys().filter(|it| it.ends_with(".cmake")));
        let unwanted = self.call_prelude(
            self.top.clone(),
            ("cmake_package.star", "complete_package"),
            &paths,
        )?;
        for path in unwanted.as_list().unwrap_or_default().iter().filter_map(Datum::as_str) {
            self.installed.borrow_mut().remove(path);
        }
        Ok(())
    }

    pub fn glob(&self, search: Search) -> anyhow::Result<Vec<String>> {
        self.observations.glob(search).map_err(anyhow::Error::msg)
    }

    /// Calls a rule's implementation, or the function of one of its dynamic outputs.
    pub fn run_rule<'v>(
        &self,
        context: &Context,
        function: KeptFunction,
        arguments: &[Value<'v>],
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        let function = function.get(eval)?;
        self.running.replace(Some(context.clone()));
        let result = eval.eval_function(function, arguments, &[]);
        self.running.take();
        let result = result?;
        self.registry.borrow_mut().close()?;
        Ok(result)
    }
}

impl<'a> Scope<'a> {
    pub fn of<'s>(eval: &Evaluator<'_, 's, 'a>) -> anyhow::Result<&'s Self> {
        eval.extra
            .and_then(|extra| extra.downcast_ref())
            .context("there is no build file [this is a bug]")
    }

    /// Where paths are resolved from: in a rule, the directory that its target was declared in.
    pub fn place(&self) -> Place {
        let running = self.evaluation.running.borrow();
        running.as_ref().map_or(&self.file, |context| &context.place).clone()
    }

    /// Refuses a function that reads the machine's state, which an expansion's record does not track.
    pub fn refuse_in_expansion(&self, function: &str) -> anyhow::Result<()> {
        let is_expanding = self.evaluation.expanding.borrow().is_some();
        ensure!(!is_expanding, "the function of a dynamic_output cannot call {function}");
        Ok(())
    }

    pub fn refuse_in_rule(&self, what: &str) -> anyhow::Result<()> {
        let is_in_rule = self.evaluation.running.borrow().is_some();
        ensure!(!is_in_rule, "a rule's implementation cannot {what}");
        Ok(())
    }
}

impl KeptFunction {
    pub fn new<'v>(value: Value<'v>, eval: &Evaluator<'v, '_, '_>) -> anyhow::Result<Self> {
        if let Some(frozen) = value.unpack_frozen() {
            return Ok(Self::Frozen(frozen));
        }
        let scope = Scope::of(eval)?;
        let number =
            scope.evaluation.kept_functions.replace(scope.evaluation.kept_functions.get() + 1);
        eval.module().set(&variable(number), value);
        Ok(Self::Variable { module: scope.module, number })
    }

    pub fn get<'v>(self, eval: &Evaluator<'v, '_, '_>) -> anyhow::Result<Value<'v>> {
        let scope = Scope::of(eval)?;
        let found = match self {
            Self::Frozen(value) => Some(value.to_value()),
            Self::Variable { module, number } if module == scope.module => {
                eval.module().get(&variable(number))
            }
            Self::Variable { module, number } => scope.evaluation.modules.borrow()[module]
                .as_ref()
                .and_then(|module| module.get(&variable(number)).ok())
                .map(|value| eval.heap().access_owned_frozen_value(&value)),
        };
        found.ok_or_else(|| anyhow!("this needs a function of a file that has not ended\nhint: move the rule to a file of its own, and `load` it"))
    }
}

/// The name has a space, so no Starlark code can refer to it.
fn variable(number: usize) -> String {
    format!("held {number}")
}

/// The innermost call that is in the user's own files.
pub fn caller(eval: &Evaluator<'_, '_, '_>) -> Option<FileSpan> {
    let mut places =
        (0..eval.call_stack_count()).filter_map(|depth| eval.call_stack_nth_location(depth));
    places.find(|place| !place.filename().starts_with(prelude::DIRECTORY))
}
