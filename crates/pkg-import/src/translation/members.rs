//! Rewriting attributes and calls of methods: of the recipe's own class, of another package, and of values.

use super::expressions::ATOM;
use super::{Frame, Method, Purpose, Translator, cases, formats, satisfies, vocabulary};
use crate::python::{Body, Class, Function, MUTATING_METHODS, Outcome, Value, quote};
use ruff_python_ast::{self as ast, Expr, Stmt};
use std::rc::Rc;

/// An expression that stands for a package or its builder.
pub(super) struct Instance<'a> {
    class: Rc<Class<'a>>,
    /// Where to look for members.
    lineage: Vec<Rc<Class<'a>>>,
    /// Its `self`, in Starlark.
    receiver: String,
}

impl<'a> Instance<'a> {
    fn of(class: Rc<Class<'a>>, receiver: String) -> Self {
        Self { lineage: class.lineage(), class, receiver }
    }
}

/// If the expression is `owner["name"]`: the owner, and the name without its query.
pub(super) fn indexed_by_name(expression: &Expr) -> Option<(&Expr, &str)> {
    let subscript = expression.as_subscript_expr()?;
    Some((
        &subscript.value,
        subscript.slice.as_string_literal_expr()?.value.to_str().split(':').next()?,
    ))
}

impl<'a> Translator<'_, 'a> {
    /// If the expression is `self`, `self.pkg` or `super()`.
    pub(super) fn instance(&self, frame: &Frame<'a>, expression: &Expr) -> Option<Instance<'a>> {
        let (class, receiver) = (frame.method.class.clone()?, frame.receiver?);
        let package = || Instance::of(self.package.clone(), receiver.into());
        match expression {
            Expr::Name(name) if name.id == receiver => Some(Instance::of(class, receiver.into())),
            Expr::Name(name) if name.id == "pkg" && frame.has_parameter("pkg") => Some(package()),
            Expr::Attribute(it) if &*it.attr == "pkg" => {
                self.instance(frame, &it.value).map(|_| package())
            }
            Expr::Call(it) if it.func.as_name_expr().is_some_and(|it| it.id == "super") => {
                let is_this = |member: &Value<'a>| matches!(member, Value::Function(it) if it.with_earlier().iter().any(|it| Rc::ptr_eq(it, &frame.method.function)));
                let lacks_this =
                    |it: &Rc<Class<'a>>| !it.scope.names.borrow().values().any(is_this);
                let lineage = class.lineage().into_iter().skip_while(lacks_this).skip(1).collect();
                Some(Instance { class, lineage, receiver: receiver.into() })
            }
            _ => None,
        }
    }

    /// The name in `spec["name"]` or `self["name"]`.
    pub(super) fn dependency(&self, frame: &Frame<'a>, expression: &'a Expr) -> Option<&'a str> {
        let (owner, name) = indexed_by_name(expression)?;
        let is_spec = frame.scope.file.text(owner).ends_with("spec");
        (is_spec || self.instance(frame, owner).is_some()).then_some(name)
    }

    /// If `owner.name` is a member of another package, that package. Its recipe is read now, and what
    /// is used of it is written into this one.
    fn other_package(
        &mut self,
        frame: &mut Frame<'a>,
        owner: &'a Expr,
        name: &str,
    ) -> Outcome<Option<Instance<'a>>> {
        let is_package = |this: &Self, it: &Expr| {
            indexed_by_name(it).is_some_and(|it| this.instance(frame, it.0).is_some())
        };
        let spec = match owner {
            Expr::Attribute(it) if &*it.attr == "package" => &*it.value,
            _ if is_package(self, owner) || !vocabulary::is_known(name) => owner,
            _ => return Ok(None),
        };
        let package = self.dependency(frame, spec).filter(|it| !hone_pkg::LANGUAGES.contains(it));
        let Some(class) = package.and_then(|it| self.interpreter.package(&frame.scope, it)) else {
            return Ok(None);
        };
        let (is_package, text) = (is_package(self, spec), self.expression(frame, spec)?);
        let receiver = if is_package { text } else { format!("package_of({text})") };
        Ok(Some(Instance::of(class, receiver)))
    }

    /// Translates an attribute, or with `arguments` a call of the method.
    pub(super) fn attribute(
        &mut self,
        frame: &mut Frame<'a>,
        whole: &'a Expr,
        attribute: &'a ast::ExprAttribute,
        mut arguments: Option<Vec<String>>,
    ) -> Outcome<String> {
        let (owner, name) = (&*attribute.value, attribute.attr.as_str());
        if let Some(instance) = self.instance(frame, owner) {
            if let Some(arguments) = &mut arguments {
                arguments.extend(self.overrides(frame, whole, &instance, name)?);
            }
            return self.of_instance(frame, whole, &instance, name, arguments.as_deref());
        }
        if let Some(instance) = self.other_package(frame, owner, name)? {
            // It has no say in the steps of this build.
            let purpose = std::mem::replace(&mut self.purpose, Purpose::Answering);
            let text = self.of_instance(frame, whole, &instance, name, arguments.as_deref());
            self.purpose = purpose;
            return text;
        }
        match (owner, name) {
            (Expr::Attribute(it), "family" | "name") if &*it.attr == "target" => {
                return Ok(format!("{}.target", self.operand(frame, &it.value, ATOM)?));
            }
            (Expr::Call(it), "as_posix")
                if let [path] = &*it.arguments.args
                    && matches!(frame.scope.file.text(&*it.func), "Path" | "pathlib.Path") =>
            {
                return Ok(format!("str({})", self.expression(frame, path)?));
            }
            (_, "package") if arguments.is_none() => {
                return Ok(match (self.dependency(frame, owner), indexed_by_name(owner)) {
                    (Some("c" | "cxx" | "fortran"), Some((spec, _))) => {
                        format!("package_of({}).compiler", self.expression(frame, spec)?)
                    }
                    _ => format!("package_of({})", self.expression(frame, owner)?),
                });
            }
            _ => {}
        }
        let template = self.known_text(frame, owner);
        let template = template.as_deref();
        let spelling = match &arguments {
            None if frame.is_prefix(owner) => Some(name),
            None => vocabulary::attribute(name),
            // A constant is written out where it is used, so a change to it would be lost.
            Some(_) if MUTATING_METHODS.contains(&name) && !frame.is_local(owner) => None,
            Some(_) if name == "format" && frame.scope.file.text(owner).ends_with("spec") => None,
            Some(_) if name == "format" && template.is_some_and(|it| !formats::is_known(it)) => {
                None
            }
            Some(_) => vocabulary::is_method(name).then_some(name),
        };
        let owner = self.operand(frame, owner, ATOM)?;
        let name = spelling.ok_or_else(|| frame.unsupported(whole))?;
        match (name, arguments.as_deref()) {
            // A `Prefix` is not a string in Starlark, so `join` would refuse it.
            ("join", Some([items])) if template.is_some() => {
                Ok(format!("{owner}.join(map(str, {items}))"))
            }
            ("format", Some(values)) if !template.is_some_and(formats::is_plain) => {
                Ok(format!("str_format({})", [&[owner], values].concat().join(", ")))
            }
            ("replace", Some([old, new])) if !new.starts_with('"') || !old.starts_with('"') => {
                Ok(format!("{owner}.replace(str({old}), str({new}))"))
            }
            // The package's own files are not there when its build is planned.
            ("libs" | "headers", None)
                if self.purpose != Purpose::Answering
                    && matches!(&*owner, "spec" | "self.spec") =>
            {
                Err(frame.unsupported(whole))
            }
            (_, Some(arguments)) => Ok(format!("{owner}.{name}({})", arguments.join(", "))),
            (_, None) => Ok(format!("{owner}.{name}")),
        }
    }

    /// One of the globals that Spack gives a recipe, and that `bases.py` has as properties.
    pub(super) fn spack_global(
        &mut self,
        frame: &Frame<'a>,
        whole: &'a Expr,
        name: &str,
    ) -> Outcome<String> {
        match (self.interpreter.base("RecipeGlobals"), frame.receiver) {
            (Some(Value::Class(class)), Some(receiver)) if class.member(name).is_some() => {
                let instance = Instance::of(class, receiver.into());
                let text = self.of_instance(frame, whole, &instance, name, None);
                text.map_err(|_| frame.unsupported(whole))
            }
            _ => Err(frame.unsupported(whole)),
        }
    }

    fn of_instance(
        &mut self,
        frame: &Frame<'a>,
        whole: &'a Expr,
        instance: &Instance<'a>,
        name: &str,
        arguments: Option<&[String]>,
    ) -> Outcome<String> {
        let Instance { class, lineage, receiver } = instance;
        let call = arguments.map(|it| format!("({})", it.join(", "))).unwrap_or_default();
        let mut text = match vocabulary::is_of_self(name) {
            true => format!("{receiver}.{name}{call}"),
            false => String::new(),
        };
        for case in cases(class, lineage, name).into_iter().rev() {
            let meaning = self.member(frame, whole, &case.member, instance, arguments)?;
            text = match (case.when.is_empty(), text.is_empty()) {
                (true, _) => meaning,
                (_, true) => return Err(frame.unsupported(whole)),
                _ => format!("({meaning} if {} else {text})", satisfies(receiver, &case.when)),
            };
        }
        if text.is_empty() {
            let function =
                given_to_dependents(class, name).ok_or_else(|| frame.unsupported(whole))?;
            let helper = self.helper(Method { function, class: Some(class.clone()) })?;
            text = format!("{helper}({receiver}, None, None){call}");
        }
        Ok(text)
    }

    /// For a call of `with_or_without`, the argument that names the methods such as `with_or_without_x`.
    fn overrides(
        &mut self,
        frame: &Frame<'a>,
        whole: &'a Expr,
        instance: &Instance<'a>,
        name: &str,
    ) -> Outcome<Option<String>> {
        if !matches!(name, "with_or_without" | "enable_or_disable") {
            return Ok(None);
        }
        let mut entries = std::collections::BTreeMap::new();
        // The builder's own come last, and win.
        for class in [self.package.clone(), instance.class.clone()] {
            let owner = Instance::of(class, instance.receiver.clone());
            let members =
                owner.lineage.iter().flat_map(|it| it.scope.names.borrow().clone().into_keys());
            for member in members {
                if let Some(value) = member.strip_prefix(&format!("{name}_")) {
                    let call =
                        self.of_instance(frame, whole, &owner, &member, Some(&["on".into()]))?;
                    entries.insert(quote(value), call);
                }
            }
        }
        let entries =
            Vec::from_iter(entries.iter().map(|it| format!("{}: lambda on: {}", it.0, it.1)));
        Ok((!entries.is_empty()).then(|| format!("overrides = {{{}}}", entries.join(", "))))
    }

    fn member(
        &mut self,
        frame: &Frame<'a>,
        whole: &'a Expr,
        member: &Value<'a>,
        Instance { class, receiver, .. }: &Instance<'a>,
        arguments: Option<&[String]>,
    ) -> Outcome<String> {
        let listed = arguments.map(|it| it.join(", "));
        let call = listed.as_ref().map(|it| format!("({it})")).unwrap_or_default();
        let function = match member {
            Value::Function(function) => function,
            Value::Unknown(fault) => return Err((**fault).clone()),
            _ => return Ok(self.constant(frame, whole, member)? + &call),
        };
        let class = Some(class.clone()).filter(|_| !function.decoration.is_static);
        let name = self.helper(Method { function: function.clone(), class })?;
        Ok(match listed.as_deref() {
            _ if function.decoration.is_static => name + &call,
            _ if function.decoration.is_property => format!("{name}({receiver}){call}"),
            Some("") => format!("{name}({receiver})"),
            Some(listed) => format!("{name}({receiver}, {listed})"),
            None => format!("(lambda *a, **k: {name}({receiver}, *a, **k))"),
        })
    }
}

/// What `setup_dependent_package` always assigns to `self.spec.NAME`, if that is the same for all dependents.
fn given_to_dependents<'a>(class: &Rc<Class<'a>>, name: &str) -> Option<Rc<Function<'a>>> {
    let (_, Value::Function(function)) = class.member("setup_dependent_package")? else {
        return None;
    };
    let (Body::Statements(definition), file) = (function.body, function.scope.file) else {
        return None;
    };
    let mut assignments =
        definition.body.iter().take_while(|it| !it.is_if_stmt()).filter_map(Stmt::as_assign_stmt);
    let assignment =
        assignments.find(|it| file.text(&it.targets[0]) == format!("self.spec.{name}"));
    let value =
        assignment.map(|it| &*it.value).filter(|it| !file.text(*it).contains("dependent"))?;
    let (scope, decoration) = (function.scope.clone(), function.decoration.clone());
    Some(Rc::new(Function { body: Body::Lambda(value), scope, decoration, ..*function }))
}
