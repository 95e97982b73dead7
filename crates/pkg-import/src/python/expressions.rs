//! Evaluating expressions and calling functions.

use super::statements::Flow;
use super::strings::{format_value, percent};
use super::{
    Arguments, Body, Decoration, Function, Interpreter, LONGEST, Level, MOST_DEPTH, Outcome, Scope,
    Value,
};
use crate::directives::{NOT_FOR_SOLVING, effect_of};
use ruff_python_ast::{self as ast, CmpOp, Expr, Operator, UnaryOp};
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
            value if value.is_too_long() => {
                Err(fail(format!("a value may have at most {LONGEST} items")))
            }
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
        let unknown = || fail(format!("{} cannot be evaluated", scope.file.excerpt(expression)));
        Ok(match expression {
            Expr::NoneLiteral(_) => Value::None,
            Expr::BooleanLiteral(it) => Value::Bool(it.value),
            Expr::StringLiteral(it) => Value::text(it.value.to_str()),
            Expr::NumberLiteral(it) => match &it.value {
                ast::Number::Int(number) => Value::Int(number.as_i64().ok_or_else(unknown)?),
                // Recipes only ever print one.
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
                let flat = self.comprehend(
                    scope,
                    &it.generators,
                    &[it.key.as_ref().ok_or_else(unknown)?, &it.value],
                )?;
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
                        bounds.push(
                            match bound.as_ref().map(|it| self.evaluate(scope, it)).transpose()? {
                                Some(Value::Int(number)) => Some(number),
                                None => None,
                                _ => return Err(unknown()),
                            },
                        );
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
                    return Err(fail(format!("{} cannot be evaluated", scope.file.excerpt(it))));
                }
                let format = it
                    .format_spec
                    .as_ref()
                    .map(|it| self.interpolate(scope, &it.elements))
                    .transpose()?;
                format_value(&self.evaluate(scope, &it.expression)?, &format.unwrap_or_default())
                    .map_err(fail)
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
                    items.extend(
                        self.evaluate(scope, &it.value)?
                            .items()
                            .map_err(|it| scope.file.fault(expression, it))?,
                    );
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

    /// The value of a keyword among `dispensable` is unknown if it cannot be evaluated.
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
                    let entries = entries.borrow();
                    arguments.named.extend(
                        entries.iter().map(|it| (it.0.show().unwrap_or_default(), it.1.clone())),
                    );
                }
                (None, other) => {
                    return Err(scope
                        .file
                        .fault(keyword, format!("{} has no keywords", other.kind())));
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
        let bound = |method| Value::Bound(Rc::new((owner.clone(), method)));
        Ok(match owner {
            Value::Unknown(_) => owner.clone(),
            Value::Module(module) => self.look_up(module, name),
            Value::Builtin(module)
                if matches!(&**module, "spack.package" | "spack") && name != "package" =>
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
            Value::Version(version)
                if let Some(at) = ["dotted", "dashed", "underscored", "joined"]
                    .iter()
                    .position(|it| *it == name) =>
            {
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
            Value::Builtin(name) => self.call_builtin(scope, at, name, arguments),
            Value::Bound(bound) => match &**bound {
                (owner, Value::Text(name)) => {
                    self.call_method(owner, name, arguments).map_err(fail)
                }
                (owner, method) => {
                    arguments.positional.insert(0, owner.clone());
                    self.call(scope, at, method, arguments)
                }
            },
            _ => Err(fail(format!("{} cannot be evaluated", scope.file.excerpt(at)))),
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
        } else if self.depth == MOST_DEPTH {
            return Err(fail(format!("calls are nested more than {MOST_DEPTH} deep")));
        }
        let scope = self.scope(function.scope.file, Level::Function, Some(function.scope.clone()));
        let mut positional = std::mem::take(&mut arguments.positional).into_iter();
        if let Some(parameters) = function.parameters {
            let by_place =
                parameters.posonlyargs.iter().chain(&parameters.args).map(|it| (it, true));
            for (parameter, is_by_place) in
                by_place.chain(parameters.kwonlyargs.iter().map(|it| (it, false)))
            {
                let given = is_by_place
                    .then(|| positional.next())
                    .flatten()
                    .or_else(|| arguments.take(parameter.name()));
                let value = match (given, &parameter.default) {
                    (Some(value), _) => value,
                    (None, Some(default)) => self.evaluate(&function.scope, default)?,
                    (None, None) => {
                        return Err(fail(format!(
                            "a call lacks the argument `{}`",
                            parameter.name()
                        )));
                    }
                };
                scope.set(parameter.name(), value);
            }
            parameters
                .vararg
                .iter()
                .for_each(|it| scope.set(&it.name, Value::tuple(positional.by_ref())));
            if let Some(rest) = &parameters.kwarg {
                scope.set(
                    &rest.name,
                    Value::dict(arguments.named.drain(..).map(|it| (Value::text(it.0), it.1))),
                );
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

impl<'a> Value<'a> {
    pub fn operate(&self, operator: Operator, other: &Self) -> Result<Self, String> {
        let unknown = || format!("{} {operator} {} cannot be evaluated", self.kind(), other.kind());
        let like_self = |items: Vec<Self>| {
            if let Self::Tuple(_) = self { Self::tuple(items) } else { Self::list(items) }
        };
        Ok(match (self, operator, other) {
            (&Self::Int(one), _, &Self::Int(other)) => {
                let result = match operator {
                    Operator::Add => one.checked_add(other),
                    Operator::Sub => one.checked_sub(other),
                    Operator::Mult => one.checked_mul(other),
                    Operator::FloorDiv if other > 0 => one.checked_div_euclid(other),
                    Operator::Mod if other > 0 => one.checked_rem_euclid(other),
                    Operator::Pow => other.try_into().ok().and_then(|it| one.checked_pow(it)),
                    _ => None,
                };
                Self::Int(result.ok_or_else(unknown)?)
            }
            (Self::Text(one), Operator::Add, Self::Text(other)) => {
                Self::text(format!("{one}{other}"))
            }
            (Self::Text(template), Operator::Mod, _) => Self::text(percent(template, other)?),
            (Self::List(_), Operator::Add, Self::List(_))
            | (Self::Tuple(_), Operator::Add, Self::Tuple(_)) => {
                like_self([self.items()?, other.items()?].concat())
            }
            (Self::Text(_) | Self::List(_) | Self::Tuple(_), Operator::Mult, &Self::Int(times)) => {
                let (items, times) = (self.items()?, times.max(0) as usize);
                match self {
                    _ if items.len().max(1).saturating_mul(times) > LONGEST => {
                        return Err(format!("a value may have at most {LONGEST} items"));
                    }
                    Self::Text(text) => Self::text(text.repeat(times)),
                    _ => like_self(vec![items; times].concat()),
                }
            }
            (Self::Dict(one), Operator::BitOr, Self::Dict(other)) => {
                Self::dict([&one.borrow()[..], &other.borrow()].concat())
            }
            _ => return Err(unknown()),
        })
    }

    fn relates(&self, operator: CmpOp, other: &Self) -> Result<bool, String> {
        let unknown = || format!("{} {operator} {} cannot be evaluated", self.kind(), other.kind());
        let order = || self.compare(other).ok_or_else(unknown);
        Ok(match (operator, self, other) {
            // Such as `os.name`, of which nothing is known.
            (_, Self::Builtin(_) | Self::Bound(_), _)
            | (_, _, Self::Builtin(_) | Self::Bound(_)) => return Err(unknown()),
            (CmpOp::Eq | CmpOp::Is, ..) => self.equals(other),
            (CmpOp::NotEq | CmpOp::IsNot, ..) => !self.equals(other),
            (CmpOp::In, Self::Text(part), Self::Text(whole)) => whole.contains(&**part),
            (CmpOp::In, ..) => other.items()?.iter().any(|it| it.equals(self)),
            (CmpOp::NotIn, ..) => !self.relates(CmpOp::In, other)?,
            (CmpOp::Lt, ..) => order()?.is_lt(),
            (CmpOp::LtE, ..) => order()?.is_le(),
            (CmpOp::Gt, ..) => order()?.is_gt(),
            (CmpOp::GtE, ..) => order()?.is_ge(),
        })
    }

    pub fn at(&self, index: &Self) -> Result<Self, String> {
        let found = match (self, index) {
            (Self::Dict(entries), _) => {
                entries.borrow().iter().find(|it| it.0.equals(index)).map(|it| it.1.clone())
            }
            (_, &Self::Int(index)) => {
                let items = self.items()?;
                let index = if index < 0 { index + items.len() as i64 } else { index };
                usize::try_from(index).ok().and_then(|it| items.get(it).cloned())
            }
            _ => None,
        };
        found.ok_or_else(|| {
            format!("{} has no item {}", self.kind(), index.literal().unwrap_or_default())
        })
    }

    fn slice(&self, start: Option<i64>, end: Option<i64>, step: i64) -> Result<Self, String> {
        let mut items = self.items()?;
        let len = items.len() as i64;
        let bound = |it: i64| if it < 0 { it + len } else { it }.clamp(0, len) as usize;
        match (start, end, step) {
            (None, None, -1) => items.reverse(),
            (_, _, 1..) => {
                let taken = items
                    .into_iter()
                    .take(bound(end.unwrap_or(len)))
                    .skip(bound(start.unwrap_or(0)));
                items = taken.step_by(step as usize).collect();
            }
            _ => return Err("a slice that goes backwards cannot be evaluated".into()),
        }
        Ok(match self {
            Self::Text(_) => {
                Self::text(items.iter().map(Self::show).collect::<Result<String, _>>()?)
            }
            Self::Tuple(_) => Self::tuple(items),
            _ => Self::list(items),
        })
    }
}
