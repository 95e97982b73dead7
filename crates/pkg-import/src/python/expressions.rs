//! Evaluating expressions and calling functions.

use super::statements::Flow;
use super::strings::format_value;
use super::{
    Arguments, Body, Decoration, Function, Interpreter, Level, MAX_DEPTH, Outcome, Scope, Value,
    builtins, too_long,
};
use crate::directives::{NOT_FOR_SOLVING, effect_of};
use ruff_python_ast::{self as ast, Expr, UnaryOp};
use std::rc::Rc;

impl<'a> Interpreter<'a> {
    pub fn holds(&mut self, scope: &Rc<Scope<'a>>, test: &'a Expr) -> Outcome<bool> {
        self.evaluate(scope, test)?.is_true().map_err(|reason| scope.file.fault(test, reason))
    }

    pub fn evaluate(&mut self, scope: &Rc<Scope<'a>>, expression: &'a Expr) -> Outcome<Value<'a>> {
        let fail = |reason| scope.file.fault(expression, reason);
        self.spend(1).map_err(fail)?;
        match self.compute(scope, expression)? {
            Value::Unknown(fault) => Err((*fault).clone()),
            value if value.is_too_long() => Err(fail(too_long())),
            value => {
                let size = match &value {
                    Value::Text(text) => text.len() / 64,
                    Value::List(items) => items.borrow().len() / 8,
                    Value::Tuple(items) => items.len() / 8,
                    _ => 0,
                };
                self.spend(size).map(|()| value).map_err(fail)
            }
        }
    }

    fn compute(&mut self, scope: &Rc<Scope<'a>>, expression: &'a Expr) -> Outcome<Value<'a>> {
        let fail = |reason| scope.file.fault(expression, reason);
        let unknown = || scope.file.cannot_evaluate(expression);
        Ok(match expression {
            Expr::NoneLiteral(_) => Value::None,
            Expr::BooleanLiteral(it) => Value::Bool(it.value),
            Expr::StringLiteral(it) => Value::text(it.value.to_str()),
            Expr::NumberLiteral(it) => match &it.value {
                ast::Number::Int(number) => Value::Int(number.as_i64().ok_or_else(unknown)?),
                // Recipes only ever print a float, so its text is enough.
                ast::Number::Float(number) => Value::text(format!("{number:?}")),
                ast::Number::Complex { .. } => return Err(unknown()),
            },
            Expr::FString(it) => {
                let parts = it.value.iter().map(|part| match part {
                    ast::FStringPart::Literal(text) => Ok(text.value.to_string()),
                    ast::FStringPart::FString(it) => self.interpolate(scope, &it.elements),
                });
                Value::text(parts.collect::<Outcome<String>>()?)
            }
            Expr::Name(name) => self.look_up(scope, &name.id),
            Expr::List(it) => Value::list(self.sequence(scope, &it.elts)?),
            Expr::Tuple(it) => Value::tuple(self.sequence(scope, &it.elts)?),
            Expr::Set(it) => Value::set(self.sequence(scope, &it.elts)?),
            Expr::Dict(it) => {
                let mut pairs = Vec::new();
                for item in &it.items {
                    match (&item.key, self.evaluate(scope, &item.value)?) {
                        (Some(key), value) => pairs.push((self.evaluate(scope, key)?, value)),
                        (None, Value::Dict(entries)) => pairs.extend(entries.borrow().clone()),
                        _ => return Err(unknown()),
                    }
                }
                Value::dict(pairs)
            }
            Expr::ListComp(ast::ExprListComp { elt, generators, .. })
            | Expr::Generator(ast::ExprGenerator { elt, generators, .. }) => {
                Value::list(self.comprehend(scope, generators, &[elt])?)
            }
            Expr::SetComp(it) => Value::set(self.comprehend(scope, &it.generators, &[&it.elt])?),
            Expr::DictComp(it) => {
                let key = it.key.as_ref().ok_or_else(unknown)?;
                let flat = self.comprehend(scope, &it.generators, &[key, &it.value])?;
                self.spend(flat.len() * flat.len() / 64).map_err(fail)?;
                Value::dict(flat.chunks(2).map(|it| (it[0].clone(), it[1].clone())))
            }
            Expr::BoolOp(it) => {
                let mut last = Value::None;
                for operand in &it.values {
                    last = self.evaluate(scope, operand)?;
                    if last.is_true().map_err(fail)? == it.op.is_or() {
                        break;
                    }
                }
                last
            }
            Expr::UnaryOp(it) => match (it.op, self.evaluate(scope, &it.operand)?) {
                (UnaryOp::Not, value) => Value::Bool(!value.is_true().map_err(fail)?),
                (UnaryOp::USub, Value::Int(number)) => Value::Int(number.saturating_neg()),
                _ => return Err(unknown()),
            },
            Expr::BinOp(it) => self
                .evaluate(scope, &it.left)?
                .operate(it.op, &self.evaluate(scope, &it.right)?)
                .map_err(fail)?,
            Expr::Compare(it) => {
                let mut left = self.evaluate(scope, &it.left)?;
                for (operator, right) in it.ops.iter().zip(&it.comparators) {
                    let right = self.evaluate(scope, right)?;
                    if !left.relates(*operator, &right).map_err(fail)? {
                        return Ok(Value::Bool(false));
                    }
                    left = right;
                }
                Value::Bool(true)
            }
            Expr::If(it) => {
                let taken = if self.holds(scope, &it.test)? { &it.body } else { &it.orelse };
                self.evaluate(scope, taken)?
            }
            Expr::Named(it) => {
                let value = self.evaluate(scope, &it.value)?;
                self.assign(scope, &it.target, value.clone()).map(|()| value)?
            }
            Expr::Lambda(it) => Value::Function(Rc::new(Function {
                body: Body::Lambda(&it.body),
                parameters: it.parameters.as_deref(),
                scope: scope.clone(),
                decoration: Decoration::default(),
            })),
            Expr::Attribute(it) => {
                let owner = self.evaluate(scope, &it.value)?;
                self.attribute(scope, &owner, &it.attr).map_err(fail)?
            }
            Expr::Subscript(it) => match (self.evaluate(scope, &it.value)?, &*it.slice) {
                (whole, Expr::Slice(slice)) => {
                    let mut bounds = Vec::new();
                    for bound in [&slice.lower, &slice.upper, &slice.step] {
                        let bound =
                            bound.as_ref().map(|it| self.evaluate(scope, it)).transpose()?;
                        bounds.push(match bound {
                            Some(Value::Int(number)) => Some(number),
                            None => None,
                            _ => return Err(unknown()),
                        });
                    }
                    whole.slice(bounds[0], bounds[1], bounds[2].unwrap_or(1)).map_err(fail)?
                }
                (whole, index) => whole.at(&self.evaluate(scope, index)?).map_err(fail)?,
            },
            Expr::Call(it) => {
                let function = self.evaluate(scope, &it.func)?;
                let is_directive =
                    matches!(&function, Value::Builtin(name) if effect_of(name).is_some());
                let arguments =
                    self.arguments(scope, it, if is_directive { &NOT_FOR_SOLVING } else { &[] })?;
                self.call(scope, expression, &function, arguments)?
            }
            _ => return Err(unknown()),
        })
    }

    fn interpolate(
        &mut self,
        scope: &Rc<Scope<'a>>,
        elements: &'a ast::InterpolatedStringElements,
    ) -> Outcome<String> {
        let parts = elements.iter().map(|element| match element {
            ast::InterpolatedStringElement::Literal(it) => Ok(it.value.to_string()),
            ast::InterpolatedStringElement::Interpolation(it) => {
                let fail = |reason| scope.file.fault(it, reason);
                if it.debug_text.is_some() || !(it.conversion.is_none() || it.conversion.is_str()) {
                    return Err(scope.file.cannot_evaluate(it));
                }
                let format =
                    it.format_spec.as_ref().map(|it| self.interpolate(scope, &it.elements));
                let format = format.transpose()?.unwrap_or_default();
                format_value(&self.evaluate(scope, &it.expression)?, &format).map_err(fail)
            }
        });
        parts.collect()
    }

    fn sequence(
        &mut self,
        scope: &Rc<Scope<'a>>,
        expressions: &'a [Expr],
    ) -> Outcome<Vec<Value<'a>>> {
        let mut items = Vec::new();
        for expression in expressions {
            match expression {
                Expr::Starred(it) => {
                    let inner = self.evaluate(scope, &it.value)?.items();
                    items.extend(inner.map_err(|it| scope.file.fault(expression, it))?);
                }
                _ => items.push(self.evaluate(scope, expression)?),
            }
        }
        Ok(items)
    }

    /// The values of `results`, for each turn of the loops.
    fn comprehend(
        &mut self,
        scope: &Rc<Scope<'a>>,
        loops: &'a [ast::Comprehension],
        results: &[&'a Expr],
    ) -> Outcome<Vec<Value<'a>>> {
        let Some((first, inner_loops)) = loops.split_first() else {
            return results.iter().map(|it| self.evaluate(scope, it)).collect();
        };
        let (inner, mut values) =
            (self.scope(scope.file, Level::Function, Some(scope.clone())), Vec::new());
        'turns: for item in
            self.evaluate(scope, &first.iter)?.items().map_err(|it| scope.file.fault(first, it))?
        {
            self.assign(&inner, &first.target, item)?;
            for test in &first.ifs {
                if !self.holds(&inner, test)? {
                    continue 'turns;
                }
            }
            values.extend(self.comprehend(&inner, inner_loops, results)?);
        }
        Ok(values)
    }

    /// A keyword in `dispensable` gets an unknown value, and no error, if it cannot be evaluated.
    pub fn arguments(
        &mut self,
        scope: &Rc<Scope<'a>>,
        call: &'a ast::ExprCall,
        dispensable: &[&str],
    ) -> Outcome<Arguments<'a>> {
        let mut arguments = Arguments::of(self.sequence(scope, &call.arguments.args)?);
        for keyword in &call.arguments.keywords {
            let value = match self.evaluate(scope, &keyword.value) {
                Err(fault)
                    if keyword.arg.as_deref().is_some_and(|it| dispensable.contains(&it)) =>
                {
                    Value::Unknown(fault.into())
                }
                value => value?,
            };
            match (&keyword.arg, value) {
                (Some(name), value) => arguments.named.push((name.to_string(), value)),
                (None, Value::Dict(entries)) => {
                    for (name, value) in entries.borrow().iter() {
                        arguments.named.push((name.show().unwrap_or_default(), value.clone()));
                    }
                }
                (None, other) => {
                    let reason = format!("{} has no keywords", other.kind());
                    return Err(scope.file.fault(keyword, reason));
                }
            }
        }
        Ok(arguments)
    }

    /// A class stands for its instance too, so its properties are evaluated.
    pub fn attribute(
        &mut self,
        scope: &Scope<'a>,
        owner: &Value<'a>,
        name: &str,
    ) -> Result<Value<'a>, String> {
        const STYLES: [&str; 4] = ["dotted", "dashed", "underscored", "joined"];
        let bound = |method| Value::Bound(Rc::new((owner.clone(), method)));
        Ok(match owner {
            Value::Unknown(_) => owner.clone(),
            Value::Module(module) => self.look_up(module, name),
            Value::Builtin(module)
                if matches!(&**module, "spack.package" | "spack" | "spack.util.environment")
                    && name != "package" =>
            {
                self.module(&self.sources.bases)
                    .own(name)
                    .unwrap_or_else(|| Value::builtin(&format!("{module}.{name}")))
            }
            Value::Builtin(module) => self.import(scope, &format!("{module}.{name}"), 0),
            Value::Class(class) => match class.member(name).map(|it| it.1) {
                Some(Value::Function(it)) if it.decoration.is_property => {
                    let value = self.call_function(&it, Arguments::of(vec![owner.clone()]));
                    value.unwrap_or_else(|fault| Value::Unknown(Rc::new(fault)))
                }
                Some(Value::Function(it)) if !it.decoration.is_static => bound(Value::Function(it)),
                Some(member) => member,
                None if name == "name" => Value::text(self.name),
                None if name == "versions" => {
                    let versions = class.directives().into_iter().filter_map(|it| it.version());
                    Value::list(versions.map(|it| Value::Version(it.into())))
                }
                None => return Err(format!("the class {} has no `{name}`", class.name)),
            },
            Value::Version(version) if let Some(at) = STYLES.iter().position(|it| *it == name) => {
                let text = version.as_str().replace(['.', '-', '_'], [".", "-", "_", ""][at]);
                Value::Version(hone_pkg::Version::parse(&text)?.into())
            }
            Value::Version(version) if name == "string" => Value::text(version.as_str()),
            Value::Conditional(it) if let ([value], "value") = (&it.0[..], name) => value.clone(),
            Value::Conditional(it) if name == "when" => Value::text(it.1.concat()),
            _ => bound(Value::text(name)),
        })
    }

    pub fn call(
        &mut self,
        scope: &Rc<Scope<'a>>,
        at: &'a Expr,
        function: &Value<'a>,
        mut arguments: Arguments<'a>,
    ) -> Outcome<Value<'a>> {
        let fail = |reason| scope.file.fault(at, reason);
        match function {
            Value::Function(function) => self.call_function(function, arguments),
            Value::Builtin(name) => builtins::call_function(self, scope, at, name, arguments),
            Value::Bound(bound) => match &**bound {
                (owner, Value::Text(name)) => {
                    builtins::call_method(owner, name, arguments).map_err(fail)
                }
                (owner, method) => {
                    arguments.positional.insert(0, owner.clone());
                    self.call(scope, at, method, arguments)
                }
            },
            _ => Err(scope.file.cannot_evaluate(at)),
        }
    }

    fn call_function(
        &mut self,
        function: &Function<'a>,
        mut arguments: Arguments<'a>,
    ) -> Outcome<Value<'a>> {
        let fail = |reason: String| crate::sources::Fault { place: function.place(), reason };
        if let Some(fault) = &function.decoration.unknown {
            return Err(fault.clone());
        } else if self.depth == MAX_DEPTH {
            return Err(fail(format!("calls are nested more than {MAX_DEPTH} deep")));
        }
        let scope = self.scope(function.scope.file, Level::Function, Some(function.scope.clone()));
        let mut positional = std::mem::take(&mut arguments.positional).into_iter();
        if let Some(parameters) = function.parameters {
            let by_place =
                parameters.posonlyargs.iter().chain(&parameters.args).map(|it| (it, true));
            for (parameter, is_by_place) in
                by_place.chain(parameters.kwonlyargs.iter().map(|it| (it, false)))
            {
                let name = parameter.name();
                let given = is_by_place.then(|| positional.next()).flatten();
                let value = match (given.or_else(|| arguments.take(name)), &parameter.default) {
                    (Some(value), _) => value,
                    (None, Some(default)) => self.evaluate(&function.scope, default)?,
                    (None, None) => {
                        return Err(fail(format!("a call lacks the argument `{name}`")));
                    }
                };
                scope.set(name, value);
            }
            if let Some(rest) = &parameters.vararg {
                scope.set(&rest.name, Value::tuple(positional.by_ref()));
            }
            if let Some(rest) = &parameters.kwarg {
                let entries = arguments.named.drain(..).map(|it| (Value::text(it.0), it.1));
                scope.set(&rest.name, Value::dict(entries));
            }
        }
        if positional.next().is_some() || !arguments.named.is_empty() {
            return Err(fail("a call has too many arguments".into()));
        }
        self.depth += 1;
        let result = match function.body {
            Body::Lambda(body) => self.evaluate(&scope, body),
            Body::Statements(it) => self.block(&scope, &it.body).map(|flow| match flow {
                Flow::Return(value) => value,
                _ => Value::None,
            }),
        };
        self.depth -= 1;
        result
    }
}
