//! An interpreter for as much of Python as declares packages. It can touch nothing outside itself.

mod builtins;
mod expressions;
mod operators;
mod statements;
mod strings;
mod value;

use crate::directives::{Declarations, Declared, Directive};
use crate::sources::{Fault, File, Sources};
use ruff_python_ast::{Expr, Parameters, StmtFunctionDef};
pub use statements::MUTATING_METHODS;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
pub use value::{Arguments, Groups, Value, quote, tuple};

pub type Outcome<T> = Result<T, Fault>;

const MAX_STEPS: usize = 5_000_000;
const MAX_DEPTH: usize = 50;
/// The longest that a string or a list may be.
const MAX_ITEMS: usize = 100_000;

fn too_long() -> String {
    format!("a value may have at most {MAX_ITEMS} items")
}

pub struct Interpreter<'a> {
    pub sources: &'a Sources,
    /// The package that is being converted.
    pub name: &'a str,
    modules: BTreeMap<PathBuf, Rc<Scope<'a>>>,
    /// Scopes and their functions refer to each other, so they are emptied at the end.
    scopes: Vec<Rc<Scope<'a>>>,
    pub declarations: Declarations<'a>,
    steps: usize,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Module,
    Class,
    Function,
}

pub struct Scope<'a> {
    pub file: &'a File,
    level: Level,
    parent: Option<Rc<Scope<'a>>>,
    pub names: RefCell<BTreeMap<String, Value<'a>>>,
}

pub struct Function<'a> {
    pub body: Body<'a>,
    pub parameters: Option<&'a Parameters>,
    pub scope: Rc<Scope<'a>>,
    pub decoration: Decoration<'a>,
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    Statements(&'a StmtFunctionDef),
    Lambda(&'a Expr),
}

#[derive(Clone, Default)]
pub struct Decoration<'a> {
    pub is_property: bool,
    pub is_static: bool,
    pub is_class_method: bool,
    /// From `@when`, or from the `when` of `@run_after`.
    pub when: Vec<String>,
    /// Each `@run_before` or `@run_after`, and its phase.
    pub phase_hooks: Vec<(String, String)>,
    pub is_for_tests: bool,
    pub unknown: Option<Fault>,
    /// The previous definition of the same name, which `@when` does not replace.
    pub earlier: Option<Rc<Function<'a>>>,
}

pub struct Class<'a> {
    pub name: &'a str,
    pub scope: Rc<Scope<'a>>,
    pub offset: usize,
    pub docstring: Option<&'a str>,
    /// Python's order of resolution, without the class itself.
    pub ancestors: Vec<Rc<Class<'a>>>,
    pub declared: Declared,
}

impl<'a> Scope<'a> {
    pub fn own(&self, name: &str) -> Option<Value<'a>> {
        self.names.borrow().get(name).cloned()
    }

    fn set(&self, name: &str, value: Value<'a>) {
        self.names.borrow_mut().insert(name.to_owned(), value);
    }

    fn get(&self, name: &str) -> Option<Value<'a>> {
        self.own(name).or_else(|| self.parent.as_ref()?.get(name))
    }

    /// The class that Spack would take from this module, which is named after the package; or else the last.
    pub fn package_class(&self, name: &str) -> Option<Rc<Class<'a>>> {
        let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
        let names = self.names.borrow();
        let classes = names
            .values()
            .filter_map(|it| if let Value::Class(class) = it { Some(class) } else { None });
        let classes = classes.filter(|it| std::ptr::eq(it.scope.file, self.file));
        let rank = |it: &&Rc<Class<'a>>| {
            (plain(it.name) == plain(name), !it.name.ends_with("Builder"), it.offset)
        };
        classes.max_by_key(rank).cloned()
    }

    pub fn module(self: &Rc<Self>) -> Rc<Self> {
        self.parent.as_ref().map_or(self.clone(), Self::module)
    }
}

impl<'a> Function<'a> {
    /// All the definitions of this name in one class, in source order.
    pub fn with_earlier(self: &Rc<Self>) -> Vec<Rc<Self>> {
        let earlier = |it: &Rc<Self>| it.decoration.earlier.clone();
        let mut all = Vec::from_iter(std::iter::successors(Some(self.clone()), earlier));
        all.reverse();
        all
    }

    pub fn place(&self) -> crate::sources::Place {
        match self.body {
            Body::Statements(definition) => self.scope.file.place(&definition.name),
            Body::Lambda(body) => self.scope.file.place(body),
        }
    }
}

impl<'a> Class<'a> {
    pub fn lineage(self: &Rc<Self>) -> Vec<Rc<Self>> {
        [self].into_iter().chain(&self.ancestors).cloned().collect()
    }

    /// The class that defines a member, and the member.
    pub fn member(self: &Rc<Self>, name: &str) -> Option<(Rc<Self>, Value<'a>)> {
        self.lineage().into_iter().find_map(|class| class.scope.own(name).map(|it| (class, it)))
    }

    /// The directives of the class and its ancestors, the ancestors' first.
    pub fn directives(self: &Rc<Self>) -> Vec<Directive> {
        self.lineage().iter().rev().flat_map(|class| class.declared.directives.clone()).collect()
    }
}

impl<'a> Interpreter<'a> {
    pub fn new(sources: &'a Sources, name: &'a str) -> Self {
        let (modules, scopes, declarations) = Default::default();
        Self { sources, name, modules, scopes, declarations, steps: 0, depth: 0 }
    }

    fn scope(
        &mut self,
        file: &'a File,
        level: Level,
        parent: Option<Rc<Scope<'a>>>,
    ) -> Rc<Scope<'a>> {
        let scope = Rc::new(Scope { file, level, parent, names: RefCell::default() });
        self.scopes.push(scope.clone());
        scope
    }

    /// Runs a file once. What it declares outside any class is left in `declared`.
    pub fn module(&mut self, file: &'a File) -> Rc<Scope<'a>> {
        if let Some(known) = self.modules.get(&file.path) {
            return known.clone();
        }
        let scope = self.scope(file, Level::Module, None);
        self.modules.insert(file.path.clone(), scope.clone());
        let Declarations { conditions, defaults, .. } = &mut self.declarations;
        let outer = (std::mem::take(conditions), std::mem::take(defaults));
        // At this level a failure is recorded, and never returned.
        drop(self.block(&scope, file.body()));
        (self.declarations.conditions, self.declarations.defaults) = outer;
        scope
    }

    /// Any name that nothing defines is taken to be one of Python's or of Spack's.
    pub fn look_up(&mut self, scope: &Scope<'a>, name: &str) -> Value<'a> {
        scope.get(name).or_else(|| self.base(name)).unwrap_or_else(|| Value::builtin(name))
    }

    /// What `bases.py` defines.
    pub fn base(&mut self, name: &str) -> Option<Value<'a>> {
        self.module(&self.sources.bases).own(name)
    }

    /// The class of a package of the repository, which is seen from `scope`.
    pub fn package(&mut self, scope: &Rc<Scope<'a>>, name: &str) -> Option<Rc<Class<'a>>> {
        let module = format!("spack_repo.builtin.packages.{}.package", name.replace('-', "_"));
        match self.import(scope, &module, 0) {
            Value::Module(module) => module.package_class(name),
            _ => scope.module().package_class(name).filter(|_| scope.file.is_package_of(name)),
        }
    }

    fn spend(&mut self, steps: usize) -> Result<(), String> {
        self.steps += steps;
        match self.steps > MAX_STEPS {
            true => Err(format!("it takes more than {} million steps", MAX_STEPS / 1_000_000)),
            false => Ok(()),
        }
    }
}

impl Drop for Interpreter<'_> {
    fn drop(&mut self) {
        self.scopes.iter().for_each(|scope| drop(scope.names.take()));
    }
}
