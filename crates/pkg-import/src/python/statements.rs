//! Running statements. In a class or a module, one that fails is recorded, and the next one runs.

use super::value::insert;
use super::{
    Arguments, Body, Class, Decoration, Function, Interpreter, Level, MAX_DEPTH, Outcome, Scope,
    Value, builtins,
};
use crate::directives::{conditions, effect_of};
use crate::sources::Fault;
use hone_pkg::Affects;
use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::{self as ast, Expr, Stmt};
use ruff_text_size::Ranged;
use std::rc::Rc;

pub enum Flow<'a> {
    Next,
    Break,
    Continue,
    Return(Value<'a>),
}

/// The methods that change a list or a dict.
pub const MUTATING_METHODS: [&str; 9] =
    ["append", "extend", "insert", "remove", "pop", "update", "setdefault", "add", "sort"];

/// The name that an expression such as `a.b[0]` starts with.
fn root_name(expression: &Expr) -> Option<&str> {
    match expression {
        Expr::Name(name) => Some(&name.id),
        Expr::Attribute(it) => root_name(&it.value),
        Expr::Subscript(it) => root_name(&it.value),
        _ => None,
    }
}

impl<'a> Interpreter<'a> {
    pub fn block(&mut self, scope: &Rc<Scope<'a>>, statements: &'a [Stmt]) -> Outcome<Flow<'a>> {
        for statement in statements {
            match self.statement(scope, statement) {
                Ok(Flow::Next) => {}
                Err(fault) if scope.level != Level::Function => {
                    self.recover(scope, statement, fault)
                }
                other => return other,
            }
        }
        Ok(Flow::Next)
    }

    /// Forgets all that the statement might have set, and records the directives that it might have had.
    fn recover(&mut self, scope: &Rc<Scope<'a>>, statement: &'a Stmt, fault: Fault) {
        let unknown = Value::Unknown(Rc::new(fault.clone()));
        let mut affects = self.effect(scope, std::slice::from_ref(statement), 0);
        any_over_body(std::slice::from_ref(statement), |expression| {
            let changed = match expression {
                Expr::Name(ast::ExprName { ctx, .. })
                | Expr::Attribute(ast::ExprAttribute { ctx, .. })
                | Expr::Subscript(ast::ExprSubscript { ctx, .. })
                    if !ctx.is_load() =>
                {
                    root_name(expression)
                }
                Expr::Attribute(it) if MUTATING_METHODS.contains(&&*it.attr) => {
                    root_name(&it.value)
                }
                _ => None,
            };
            changed.inspect(|name| scope.set(name, unknown.clone()));
            false
        });
        match statement {
            Stmt::ClassDef(class) => scope.set(&class.name, unknown),
            // A bare call may be a directive, and a block may define methods.
            Stmt::Expr(_) if scope.level == Level::Class => {
                affects = affects.or(Some(Affects::Solve))
            }
            _ if scope.level == Level::Class && scope.file.text(statement).contains("def ") => {
                affects = affects.max(Some(Affects::Build));
            }
            _ => {}
        }
        if let Some(affects) = affects {
            // Spack ignores an enclosing `with when(…)` for these two directives.
            let text = scope.file.text(statement);
            let is_always = text.contains("version(") || text.contains("build_system(");
            let when = if is_always { Vec::new() } else { self.declarations.conditions.clone() };
            self.declarations.declared.mark(fault, affects, when);
        }
    }

    /// The worst effect of losing the directives in these statements and the functions they call.
    fn effect(&self, scope: &Scope<'a>, statements: &[Stmt], depth: usize) -> Option<Affects> {
        let (mut most, mut functions) = (None, Vec::<Rc<Function<'a>>>::new());
        any_over_body(statements, |expression| {
            if let Some(name) = expression.as_call_expr().and_then(|it| it.func.as_name_expr()) {
                match scope.get(&name.id) {
                    Some(Value::Function(it))
                        if !functions.iter().any(|other| Rc::ptr_eq(other, &it)) =>
                    {
                        functions.push(it)
                    }
                    Some(Value::Builtin(name)) => most = most.max(effect_of(&name)),
                    _ => most = most.max(effect_of(&name.id)),
                }
            }
            false
        });
        let inner = functions.iter().map(|function| match function.body {
            Body::Statements(it) if depth < 3 => self.effect(&function.scope, &it.body, depth + 1),
            _ => Some(Affects::Solve),
        });
        inner.fold(most, Option::max)
    }

    fn statement(&mut self, scope: &Rc<Scope<'a>>, statement: &'a Stmt) -> Outcome<Flow<'a>> {
        let fail = |reason| scope.file.fault(statement, reason);
        match statement {
            Stmt::Expr(it) => drop(self.evaluate(scope, &it.value)?),
            Stmt::Assign(it) => {
                let value = self.evaluate(scope, &it.value)?;
                it.targets
                    .iter()
                    .try_for_each(|target| self.assign(scope, target, value.clone()))?;
            }
            Stmt::AnnAssign(it) => {
                if let Some(value) = &it.value {
                    let value = self.evaluate(scope, value)?;
                    self.assign(scope, &it.target, value)?;
                }
            }
            Stmt::AugAssign(it) => {
                match (self.evaluate(scope, &it.target)?, self.evaluate(scope, &it.value)?) {
                    (list @ Value::List(_), more) if it.op == ast::Operator::Add => {
                        builtins::call_method(&list, "extend", Arguments::of(vec![more]))
                            .map_err(fail)?;
                    }
                    (left, right) => {
                        self.assign(scope, &it.target, left.operate(it.op, &right).map_err(fail)?)?
                    }
                }
            }
            Stmt::If(it) => {
                let others = it.elif_else_clauses.iter().map(|it| (it.test.as_ref(), &it.body));
                for (test, body) in [(Some(&*it.test), &it.body)].into_iter().chain(others) {
                    if test.map_or(Ok(true), |test| self.holds(scope, test))? {
                        return self.block(scope, body);
                    }
                }
            }
            Stmt::For(it) => {
                for item in self.evaluate(scope, &it.iter)?.items().map_err(fail)? {
                    self.spend(1).map_err(fail)?;
                    self.assign(scope, &it.target, item)?;
                    match self.block(scope, &it.body)? {
                        Flow::Break => return Ok(Flow::Next),
                        flow @ Flow::Return(_) => return Ok(flow),
                        _ => {}
                    }
                }
                return self.block(scope, &it.orelse);
            }
            Stmt::While(it) => {
                while self.holds(scope, &it.test)? {
                    match self.block(scope, &it.body)? {
                        Flow::Break => return Ok(Flow::Next),
                        flow @ Flow::Return(_) => return Ok(flow),
                        _ => {}
                    }
                }
                return self.block(scope, &it.orelse);
            }
            Stmt::With(it) => {
                let (conditions, defaults) =
                    (self.declarations.conditions.len(), self.declarations.defaults.len());
                let entered =
                    it.items.iter().try_for_each(|item| self.enter(scope, &item.context_expr));
                let flow = entered.and_then(|()| self.block(scope, &it.body));
                self.declarations.conditions.truncate(conditions);
                self.declarations.defaults.truncate(defaults);
                return flow;
            }
            Stmt::FunctionDef(it) => self.define_function(scope, it),
            Stmt::ClassDef(it) => self.define_class(scope, it)?,
            Stmt::Import(it) => it.names.iter().for_each(|alias| match &alias.asname {
                Some(name) => scope.set(name, self.import(scope, &alias.name, 0)),
                None => {
                    let top = alias.name.split('.').next().unwrap_or_default();
                    scope.set(top, Value::builtin(top));
                }
            }),
            Stmt::ImportFrom(it) => self.import_from(scope, it),
            Stmt::Delete(it) if it.targets.iter().all(Expr::is_name_expr) => {
                for name in it.targets.iter().filter_map(root_name) {
                    scope.names.borrow_mut().remove(name);
                }
            }
            Stmt::Return(it) => {
                let value =
                    it.value.as_ref().map_or(Ok(Value::None), |it| self.evaluate(scope, it));
                return value.map(Flow::Return);
            }
            Stmt::Assert(it) if self.holds(scope, &it.test)? => {}
            Stmt::Break(_) => return Ok(Flow::Break),
            Stmt::Continue(_) => return Ok(Flow::Continue),
            Stmt::Pass(_) => {}
            _ => return Err(scope.file.cannot_evaluate(statement)),
        }
        Ok(Flow::Next)
    }

    pub fn assign(
        &mut self,
        scope: &Rc<Scope<'a>>,
        target: &'a Expr,
        value: Value<'a>,
    ) -> Outcome<()> {
        let fail = |reason| scope.file.fault(target, reason);
        match target {
            Expr::Name(name) => scope.set(&name.id, value),
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                let mut items = value.items().map_err(fail)?;
                if let Some(at) = elts.iter().position(Expr::is_starred_expr)
                    && let Some(extra) = (items.len() + 1).checked_sub(elts.len())
                {
                    let rest = Value::list(items.drain(at..at + extra));
                    items.insert(at, rest);
                }
                if items.len() != elts.len() {
                    let (values, names) = (items.len(), elts.len());
                    return Err(fail(format!("{values} values do not fit {names} names")));
                }
                elts.iter()
                    .zip(items)
                    .try_for_each(|(target, item)| self.assign(scope, target, item))?;
            }
            Expr::Starred(it) => self.assign(scope, &it.value, value)?,
            Expr::Subscript(it)
                if let Value::Dict(entries) = self.evaluate(scope, &it.value)? =>
            {
                let size = entries.borrow().len();
                self.spend(size / 16).map_err(fail)?;
                insert(&entries, self.evaluate(scope, &it.slice)?, value);
            }
            _ => return Err(fail(format!("{} cannot be assigned to", scope.file.excerpt(target)))),
        }
        Ok(())
    }

    /// The name of the built-in function that an expression is or calls, and the arguments.
    fn builtin_call(
        &mut self,
        scope: &Rc<Scope<'a>>,
        expression: &'a Expr,
    ) -> Outcome<(Rc<str>, Arguments<'a>)> {
        let call = expression.as_call_expr();
        match self.evaluate(scope, call.map_or(expression, |it| &it.func))? {
            Value::Builtin(name) => Ok((
                name,
                call.map_or(Ok(Arguments::default()), |it| self.arguments(scope, it, &[]))?,
            )),
            _ => Ok(("".into(), Arguments::default())),
        }
    }

    fn enter(&mut self, scope: &Rc<Scope<'a>>, context: &'a Expr) -> Outcome<()> {
        let fail = |reason| scope.file.fault(context, reason);
        let (name, arguments) = self.builtin_call(scope, context)?;
        match (&*name, &arguments.positional[..]) {
            ("when", [condition]) => {
                self.declarations.conditions.extend(conditions(condition).map_err(fail)?)
            }
            ("default_args", []) => self.declarations.defaults.extend(arguments.named),
            _ => {
                let excerpt = scope.file.excerpt(context);
                return Err(fail(format!("`with` {excerpt} cannot be evaluated")));
            }
        }
        Ok(())
    }

    fn decorate(
        &mut self,
        scope: &Rc<Scope<'a>>,
        decorator: &'a Expr,
        decoration: &mut Decoration<'a>,
    ) -> Outcome<()> {
        let fail = |reason| scope.file.fault(decorator, reason);
        let (name, mut arguments) = self.builtin_call(scope, decorator)?;
        let when = match (name.rsplit('.').next().unwrap_or_default(), &arguments.positional[..]) {
            ("when", [condition]) => Some(condition.clone()),
            (side @ ("run_before" | "run_after"), [Value::Text(phase)]) => {
                decoration.phase_hooks.push((side.into(), phase.to_string()));
                arguments.take("when")
            }
            (name, _) => {
                match name {
                    "property" | "classproperty" | "cached_property" => {
                        decoration.is_property = true
                    }
                    "staticmethod" => decoration.is_static = true,
                    "classmethod" => decoration.is_class_method = true,
                    "on_package_attributes" => {
                        decoration.is_for_tests =
                            matches!(arguments.take("run_tests"), Some(Value::Bool(true)))
                    }
                    "memoized" | "lru_cache" => {}
                    _ => {
                        let excerpt = scope.file.excerpt(decorator);
                        return Err(fail(format!("the decorator {excerpt} is not known")));
                    }
                }
                None
            }
        };
        decoration.when.extend(when.map_or(Ok(Vec::new()), |it| conditions(&it)).map_err(fail)?);
        Ok(())
    }

    fn define_function(&mut self, scope: &Rc<Scope<'a>>, definition: &'a ast::StmtFunctionDef) {
        let mut decoration = Decoration::default();
        for decorator in &definition.decorator_list {
            if let Err(fault) = self.decorate(scope, &decorator.expression, &mut decoration) {
                decoration.unknown = Some(fault);
            }
        }
        if !decoration.when.is_empty() || !decoration.phase_hooks.is_empty() {
            decoration.when.splice(0..0, self.declarations.conditions.clone());
            if let Some(Value::Function(earlier)) = scope.own(&definition.name) {
                decoration.earlier = Some(earlier);
            }
        }
        // A method does not see the names of its class.
        let outer =
            scope.parent.clone().filter(|_| scope.level == Level::Class).unwrap_or(scope.clone());
        let (body, parameters) = (Body::Statements(definition), Some(&*definition.parameters));
        let function = Function { body, parameters, scope: outer, decoration };
        scope.set(&definition.name, Value::Function(Rc::new(function)));
    }

    fn define_class(
        &mut self,
        scope: &Rc<Scope<'a>>,
        definition: &'a ast::StmtClassDef,
    ) -> Outcome<()> {
        let (mut bases, outer) = (Vec::new(), std::mem::take(&mut self.declarations.declared));
        for base in definition.bases() {
            match self.evaluate(scope, base) {
                Ok(Value::Class(class)) => bases.push(class),
                Ok(Value::Builtin(name)) if &*name == "object" => {}
                _ => {
                    let reason =
                        format!("the base class {} was not found", scope.file.excerpt(base));
                    self.declarations.declared.mark(
                        scope.file.fault(base, reason),
                        Affects::Solve,
                        Vec::new(),
                    );
                }
            }
        }
        let inner = self.scope(scope.file, Level::Class, Some(scope.clone()));
        let ran = self.block(&inner, &definition.body);
        self.settle_members(&inner, &definition.name);
        let first = definition.body.first().and_then(Stmt::as_expr_stmt);
        let first = first.and_then(|it| it.value.as_string_literal_expr());
        let class = Class {
            name: &definition.name,
            scope: inner,
            offset: definition.name.start().to_usize(),
            docstring: first.map(|it| it.value.to_str()),
            ancestors: linearize(&bases),
            declared: std::mem::replace(&mut self.declarations.declared, outer),
        };
        scope.set(&definition.name, Value::Class(Rc::new(class)));
        ran.map(drop)
    }

    /// Puts hone's stand-ins in place, and makes members of the constants that `__init__` sets.
    fn settle_members(&mut self, class: &Rc<Scope<'a>>, name: &str) {
        if class.file.is_package()
            && let Some(Value::Class(stand_in)) = self.module(&self.sources.stand_ins).own(name)
        {
            let members =
                stand_in.lineage().into_iter().rev().flat_map(|it| it.scope.names.borrow().clone());
            let replacing = Vec::from_iter(members.filter(|it| class.own(&it.0).is_some()));
            class.names.borrow_mut().extend(replacing);
        }
        let Some(Value::Function(function)) = class.own("__init__") else { return };
        let Body::Statements(definition) = function.body else { return };
        let mut constants = Vec::new();
        for statement in &definition.body {
            match statement {
                Stmt::Pass(_) => {}
                Stmt::Expr(_) if class.file.text(statement).starts_with("super().__init__(") => {}
                Stmt::Assign(it)
                    if let ([target], Expr::StringLiteral(value)) =
                        (&it.targets[..], &*it.value)
                        && let Some(name) = class.file.text(target).strip_prefix("self.") =>
                {
                    constants.push((name.to_owned(), Value::text(value.value.to_str())))
                }
                _ => return,
            }
        }
        class.names.borrow_mut().remove("__init__");
        class.names.borrow_mut().extend(constants);
    }

    pub fn import(&mut self, scope: &Scope<'a>, name: &str, level: u32) -> Value<'a> {
        match self.sources.module(scope.file, name, level) {
            Some(Ok(file)) if self.depth < MAX_DEPTH => {
                let outer = std::mem::take(&mut self.declarations.declared);
                self.depth += 1;
                let module = self.module(file);
                self.depth -= 1;
                self.declarations.declared = outer;
                Value::Module(module)
            }
            Some(Err(fault)) => Value::Unknown(Rc::new(fault)),
            _ => Value::builtin(name),
        }
    }

    fn import_from(&mut self, scope: &Rc<Scope<'a>>, import: &'a ast::StmtImportFrom) {
        let from = import.module.as_deref().unwrap_or_default();
        let module = self.import(scope, from, import.level);
        for alias in &import.names {
            let value = match (&module, &*alias.name) {
                (Value::Module(module), "*") if !Rc::ptr_eq(module, scope) => {
                    scope.names.borrow_mut().extend(module.names.borrow().clone());
                    continue;
                }
                (_, "*") => continue,
                (Value::Builtin(_), name) if import.level > 0 && from.is_empty() => {
                    self.import(scope, name, import.level)
                }
                (_, name) => self.attribute(scope, &module, name).unwrap_or_else(|reason| {
                    Value::Unknown(Rc::new(scope.file.fault(alias, reason)))
                }),
            };
            scope.set(alias.asname.as_ref().unwrap_or(&alias.name), value);
        }
    }
}

/// Python's C3 order. Where there is none, the first base wins.
fn linearize<'a>(bases: &[Rc<Class<'a>>]) -> Vec<Rc<Class<'a>>> {
    let mut lines: Vec<_> = bases.iter().map(Class::lineage).chain([bases.to_vec()]).collect();
    let mut order = Vec::new();
    loop {
        let mut heads = lines.iter().filter_map(|line| line.first());
        let is_free = |head: &&Rc<Class<'a>>| {
            !lines.iter().flat_map(|it| it.iter().skip(1)).any(|it| Rc::ptr_eq(it, head))
        };
        let Some(next) = heads.clone().find(is_free).or(heads.next()).cloned() else {
            return order;
        };
        lines.iter_mut().for_each(|line| line.retain(|it| !Rc::ptr_eq(it, &next)));
        order.push(next);
    }
}
