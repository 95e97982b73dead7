//! Running one file, within the limits, and the files that it loads.

use super::{Evaluation, Scope};
use crate::place::Place;
use crate::prelude;
use crate::values::{Datum, Fields};
use anyhow::Context;
use hone_starlark::{Failure, Limits};
use starlark::PrintHandler;
use starlark::codemap::FileSpan;
use starlark::environment::{FrozenModule, Globals, Module};
use starlark::eval::{Evaluator, FileLoader};
use starlark::values::OwnedFrozenValue;
use std::path::{Path, PathBuf};

/// A source file takes about twenty steps.
const MAX_STEPS: u64 = 10_000_000;
const MAX_CALLS: usize = 500;
const MAX_NESTED_FILES: usize = 100;

impl Evaluation {
    /// Runs a file unless it has run. `given` are variables that it starts with.
    pub fn load(
        &self,
        place: Place,
        file: PathBuf,
        given: &Fields,
    ) -> Result<FrozenModule, Failure> {
        let name = self.setup.show(&file);
        if let Some(module) = self.earlier(&file, &name)? {
            if !given.is_empty() {
                return Err(failure(format!(
                    "{name} has run already, so it cannot be given values"
                )));
            }
            return Ok(module);
        }
        let code = self.read_text(&file).map_err(|error| failure(format!("{error:#}")))?;
        self.run_file(place, file, (&name, code), self.globals()?, given)
    }

    pub(super) fn load_prelude(&self, name: &str) -> Result<FrozenModule, Failure> {
        let file = format!("{}{name}", prelude::DIRECTORY);
        if let Some(module) = self.earlier(file.as_ref(), &file)? {
            return Ok(module);
        }
        let code =
            self.setup.language.as_ref().map(|it| it.0.prelude).or_else(|| prelude::code(name));
        let code = code.ok_or_else(|| failure(format!("there is no {file}")))?;
        let (place, given) = (self.top.clone(), &Fields::default());
        self.run_file(place, file.clone().into(), (&file, code.into()), &self.natives, given)
    }

    pub fn read_text(&self, file: &Path) -> anyhow::Result<String> {
        let unreadable = || format!("cannot read {}", self.setup.show(file));
        let bytes = self.observations.read(file).with_context(unreadable)?;
        hone_base::text::decode(&bytes).map_err(anyhow::Error::msg).with_context(unreadable)
    }

    /// Runs a function outside any file, with a fresh budget of steps.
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

    /// Calls a function of the prelude as if it were the build file of `place`.
    pub fn call_prelude(
        &self,
        place: Place,
        (file, function): (&str, &str),
        argument: &Datum,
    ) -> Result<Datum, Failure> {
        let function =
            self.load_prelude(file)?.get(function).map_err(|it| failure(it.to_string()))?;
        let mut result = Datum::None;
        self.run_module(place, |eval| {
            let (function, argument) =
                (eval.heap().access_owned_frozen_value(&function), argument.to_value(eval.heap()));
            result = Datum::of(eval.eval_function(function, &[argument], &[])?)?;
            Ok(())
        })?;
        Ok(result)
    }

    fn earlier(&self, file: &Path, name: &str) -> Result<Option<FrozenModule>, Failure> {
        let Some(&index) = self.by_file.borrow().get(file) else { return Ok(None) };
        let message = || {
            format!(
                "{name} is still running, so this is a cycle\nhint: a directory hands values down with `subdirectory(path, name = value)`"
            )
        };
        self.modules.borrow()[index].clone().map(Some).ok_or_else(|| failure(message()))
    }

    fn run_file(
        &self,
        place: Place,
        file: PathBuf,
        (name, code): (&str, String),
        globals: &Globals,
        given: &Fields,
    ) -> Result<FrozenModule, Failure> {
        if self.depth.get() == MAX_NESTED_FILES {
            let message = format!("files may load each other at most {MAX_NESTED_FILES} deep");
            return Err(failure(message));
        }
        let syntax = hone_starlark::parse(name, code, true)?;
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
        let steps_left = MAX_STEPS.saturating_sub(self.ticks.get()).max(1);
        let (frozen, ran) = Module::with_temp_heap(|module| {
            let mut eval = Evaluator::new(&module);
            eval.extra = Some(&scope);
            eval.set_loader(&scope);
            eval.set_print_handler(&scope);
            eval.set_check_cancelled(Box::new(|| self.host.stop.get().is_some()));
            let limited =
                Limits { steps: steps_left, calls: MAX_CALLS, heap_bytes: None }.apply(&mut eval);
            let ran = limited.map_err(Into::into).and_then(|()| work(&mut eval));
            let steps = eval.get_total_tick_count();
            self.ticks.update(|ticks| ticks + steps);
            let ran = ran.map_err(|error| self.explain(&error, steps > steps_left));
            drop(eval);
            // Freeze even a failed module, since values that outlive it may point into it.
            (module.freeze(), ran)
        });
        self.modules.borrow_mut()[scope.module] = frozen.as_ref().ok().cloned();
        ran.and(frozen.map_err(|error| Failure::of(&error.into())))
    }

    fn explain(&self, error: &starlark::Error, is_out_of_steps: bool) -> Failure {
        let failure = Failure::of(error);
        match (self.host.stop.get(), error.kind()) {
            (Some(reason), _) => failure.reword(reason.clone()),
            _ if is_out_of_steps => failure.reword(format!(
                "the build files take more than {} million steps, which is the limit; is a loop endless?",
                MAX_STEPS / 1_000_000
            )),
            (_, starlark::ErrorKind::StackOverflow(_)) => {
                failure.reword(format!("calls may be nested at most {MAX_CALLS} deep; is a recursion endless?"))
            }
            _ => failure,
        }
    }
}

fn failure(message: String) -> Failure {
    Failure::new(message, None)
}

impl FileLoader for Scope<'_> {
    fn load(&self, name: &str) -> starlark::Result<FrozenModule> {
        let is_in_prelude = self.evaluation.globals.get().is_none();
        let loaded = match name.strip_prefix(prelude::DIRECTORY).filter(|_| is_in_prelude) {
            Some(name) => self.evaluation.load_prelude(name),
            None => {
                let file = self.file.resolve(name);
                let place = Place { directory: file.with_file_name(""), ..self.file.clone() };
                self.evaluation.load(place, file, &Fields::default())
            }
        };
        loaded.map_err(starlark::Error::new_other)
    }
}

impl PrintHandler for Scope<'_> {
    fn println(&self, text: &str) -> starlark::Result<()> {
        self.evaluation.host.print(text);
        Ok(())
    }
}

pub fn public_values(module: &FrozenModule) -> Vec<(String, OwnedFrozenValue)> {
    let names = module.names().filter(|name| !name.contains(' '));
    names.filter_map(|name| Some((name.as_str().to_owned(), module.get(&name).ok()?))).collect()
}
