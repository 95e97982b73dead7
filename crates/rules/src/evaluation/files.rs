//! Running one file, within the limits, and the files that it loads.

use super::{Evaluation, Scope};
use crate::failure::Failure;
use crate::observation::{Observation, Question};
use crate::place::Place;
use crate::values::Fields;
use crate::{prelude, source_text};
use anyhow::{Context, anyhow};
use starlark::PrintHandler;
use starlark::codemap::{CodeMap, FileSpan, Pos, Span};
use starlark::environment::{FrozenModule, Globals, Module};
use starlark::eval::{Evaluator, FileLoader};
use starlark::syntax::{AstModule, Dialect};
use starlark::values::OwnedFrozenValue;
use std::path::{Path, PathBuf};

/// A step is a call, or a turn of a loop. A source file takes about twenty.
const MOST_STEPS: u64 = 10_000_000;
const MOST_CALLS: usize = 500;
const MOST_NESTED_FILES: usize = 100;
const DIALECT: Dialect =
    Dialect { enable_f_strings: true, enable_positional_only_arguments: true, ..Dialect::Extended };

impl Evaluation {
    /// Runs a file unless it has run. `given` are variables that it starts with.
    pub fn load(
        &self,
        place: Place,
        file: PathBuf,
        given: &Fields,
    ) -> Result<FrozenModule, Failure> {
        let (name, plain) = (self.setup.show(&file), |error: anyhow::Error| {
            Failure::new(format!("{error:#}"), None)
        });
        if let Some(module) = self.earlier(&file, &name)? {
            return match given.is_empty() {
                true => Ok(module),
                false => {
                    Err(plain(anyhow!("{name} has run already, so it cannot be given values")))
                }
            };
        }
        let code = self.read_text(&file).map_err(plain)?;
        if let Err((offset, message)) = source_text::check_nesting(&code) {
            let span = Span::new(Pos::new(offset as u32), Pos::new(offset as u32));
            return Err(Failure::new(message, Some(CodeMap::new(name, code).file_span(span))));
        }
        self.run_file(place, file, (&name, code), self.globals()?, given)
    }

    pub(super) fn load_prelude(&self, name: &str) -> Result<FrozenModule, Failure> {
        let file = format!("{}{name}", prelude::DIRECTORY);
        if let Some(module) = self.earlier(file.as_ref(), &file)? {
            return Ok(module);
        }
        let code = self
            .setup
            .language
            .as_ref()
            .map(|it| it.0.prelude)
            .or_else(|| prelude::code(name))
            .ok_or_else(|| Failure::new(format!("there is no {file}"), None))?;
        self.run_file(
            self.top.clone(),
            file.clone().into(),
            (&file, code.into()),
            &self.natives,
            &Fields::default(),
        )
    }

    pub fn read_text(&self, file: &Path) -> anyhow::Result<String> {
        let unreadable = || format!("cannot read {}", self.setup.show(file));
        let bytes = source_text::read_bytes(file).with_context(unreadable)?;
        self.observe(Observation::given(Question::Content(file.to_owned()), Some(&bytes)));
        source_text::decode(&bytes).map_err(anyhow::Error::msg).with_context(unreadable)
    }

    /// Runs something that is no file, with limits of its own.
    pub fn run_alone(
        &self,
        place: Place,
        caller: Option<FileSpan>,
        work: impl for<'v> FnOnce(&mut Evaluator<'v, '_, '_>) -> starlark::Result<()>,
    ) -> Result<(), String> {
        self.ticks.set(0);
        let locate = |mut error: starlark::Error| {
            caller.iter().for_each(|place| error.set_span(place.span, &place.file));
            error
        };
        self.run_module(place, |eval| work(eval).map_err(locate))
            .map(drop)
            .map_err(|it| it.to_string())
    }

    fn earlier(&self, file: &Path, name: &str) -> Result<Option<FrozenModule>, Failure> {
        let Some(&index) = self.by_file.borrow().get(file) else { return Ok(None) };
        let message = || {
            format!(
                "{name} is still running, so this is a cycle\nhint: a directory hands values down with `subdirectory(path, name = value)`"
            )
        };
        self.modules.borrow()[index].clone().map(Some).ok_or_else(|| Failure::new(message(), None))
    }

    fn run_file(
        &self,
        place: Place,
        file: PathBuf,
        (name, code): (&str, String),
        globals: &Globals,
        given: &Fields,
    ) -> Result<FrozenModule, Failure> {
        if self.depth.get() == MOST_NESTED_FILES {
            return Err(Failure::new(
                format!("files may load each other at most {MOST_NESTED_FILES} deep"),
                None,
            ));
        }
        let syntax = AstModule::parse(name, code, &DIALECT).map_err(|error| Failure::of(&error))?;
        self.by_file.borrow_mut().insert(file, self.modules.borrow().len());
        self.depth.update(|depth| depth + 1);
        let module = self.run_module(place, |eval| {
            for (name, value) in given.iter() {
                eval.module().set(name, value.to_value(eval.heap()));
            }
            eval.eval_module(syntax, globals).map(drop)
        });
        self.depth.update(|depth| depth - 1);
        module
    }

    fn run_module(
        &self,
        file: Place,
        work: impl for<'v> FnOnce(&mut Evaluator<'v, '_, '_>) -> starlark::Result<()>,
    ) -> Result<FrozenModule, Failure> {
        let scope = Scope { evaluation: self, file, module: self.modules.borrow().len() };
        self.modules.borrow_mut().push(None);
        let steps_left = MOST_STEPS.saturating_sub(self.ticks.get()).max(1);
        let (frozen, ran) = Module::with_temp_heap(|module| {
            let mut eval = Evaluator::new(&module);
            eval.extra = Some(&scope);
            eval.set_loader(&scope);
            eval.set_print_handler(&scope);
            // A collection would come only between top-level statements, and gain little.
            eval.disable_gc();
            eval.set_check_cancelled(Box::new(|| self.line.stop.get().is_some()));
            let limited = eval
                .set_max_tick_count(steps_left)
                .and_then(|()| eval.set_max_callstack_size(MOST_CALLS));
            let ran = limited.map_err(Into::into).and_then(|()| work(&mut eval));
            let steps = eval.get_total_tick_count();
            self.ticks.update(|ticks| ticks + steps);
            let ran = ran.map_err(|error| self.explain(&error, steps > steps_left));
            drop(eval);
            // Even one that has failed, since values that outlive it may point into it.
            (module.freeze(), ran)
        });
        self.modules.borrow_mut()[scope.module] = frozen.as_ref().ok().cloned();
        ran.and(frozen.map_err(|error| Failure::of(&error.into())))
    }

    fn explain(&self, error: &starlark::Error, is_out_of_steps: bool) -> Failure {
        let failure = Failure::of(error);
        match (self.line.stop.get(), error.kind()) {
            (Some(reason), _) => failure.reword(reason.clone()),
            _ if is_out_of_steps => failure.reword(format!(
                "the build files take more than {} million steps, which is the limit; is a loop endless?",
                MOST_STEPS / 1_000_000
            )),
            (_, starlark::ErrorKind::StackOverflow(_)) => {
                failure.reword(format!("calls may be nested at most {MOST_CALLS} deep; is a recursion endless?"))
            }
            _ => failure,
        }
    }
}

impl FileLoader for Scope<'_> {
    fn load(&self, name: &str) -> starlark::Result<FrozenModule> {
        let loaded = match name
            .strip_prefix(prelude::DIRECTORY)
            .filter(|_| self.evaluation.globals.get().is_none())
        {
            Some(name) => self.evaluation.load_prelude(name),
            None => {
                let file = self.file.resolve(name);
                let place = Place {
                    project: self.file.project.clone(),
                    directory: file.with_file_name(""),
                };
                self.evaluation.load(place, file, &Fields::default())
            }
        };
        loaded.map_err(starlark::Error::new_other)
    }
}

impl PrintHandler for Scope<'_> {
    fn println(&self, text: &str) -> starlark::Result<()> {
        self.evaluation.line.print(text);
        Ok(())
    }
}

pub fn public_values(module: &FrozenModule) -> Vec<(String, OwnedFrozenValue)> {
    let names = module.names().filter(|name| !name.contains(' '));
    names.filter_map(|name| Some((name.as_str().to_owned(), module.get(&name).ok()?))).collect()
}
