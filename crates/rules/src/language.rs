//! Other files in Starlark, which declare data and no actions.

use crate::evaluation::{Scope, caller};
use crate::{Host, Interpreter, Setup};
use anyhow::bail;
use hone_starlark::file_and_line;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::none::NoneType;
use std::path::{Path, PathBuf};

/// A file of it has the public names of `prelude`, and the functions that read sources and variables.
/// The prelude also has `declare(name, value)`.
#[derive(Clone, Copy, Debug)]
pub struct Language {
    /// What messages call the prelude.
    pub name: &'static str,
    pub prelude: &'static str,
}

pub struct Declaration {
    name: String,
    place: String,
    pub value: serde_json::Value,
}

impl Language {
    /// What the file declares, in order, and the files and patterns that it has asked about. All paths are absolute.
    pub fn evaluate(
        self,
        file: &Path,
        host: &mut dyn Host,
    ) -> Result<(Vec<serde_json::Value>, Vec<PathBuf>), String> {
        let source = file.parent().unwrap_or(file).to_owned();
        let setup = Setup { language: Some((self, file.to_owned())), source, ..Setup::default() };
        let (_, description) = Interpreter::evaluate(&setup, host)?;
        Ok((description.declared, description.observations.paths()))
    }
}

#[starlark_module]
pub(crate) fn declaring(builder: &mut GlobalsBuilder) {
    fn declare<'v>(
        name: String,
        value: Value<'v>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let mut declared = Scope::of(eval)?.evaluation.declared.borrow_mut();
        if let Some(other) = declared.iter().find(|it| it.name == name) {
            bail!("'{name}' has been declared already, at {}", other.place);
        }
        let place = caller(eval).as_ref().map(file_and_line).unwrap_or_default();
        declared.push(Declaration { name, place, value: value.to_json_value()? });
        Ok(NoneType)
    }
}
