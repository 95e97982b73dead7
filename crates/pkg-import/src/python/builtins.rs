//! The functions and methods of Python and of Spack that declarations use.

use super::value::insert;
use super::{
    Arguments, Decoration, Function, Groups, Interpreter, MAX_ITEMS, Outcome, Scope, Value,
    strings, too_long,
};
use crate::directives::{conditions, effect_of};
use hone_pkg::Version;
use ruff_python_ast::Expr;
use std::cmp::Ordering;
use std::path::PathBuf;
use std::rc::Rc;

pub fn call_function<'a>(
    interpreter: &mut Interpreter<'a>,
    scope: &Rc<Scope<'a>>,
    at: &'a Expr,
    name: &str,
    mut arguments: Arguments<'a>,
) -> Outcome<Value<'a>> {
    let fail = |reason| scope.file.fault(at, reason);
    if effect_of(name).is_some() {
        interpreter.spend(100).map_err(fail)?;
        let place = scope.file.place(at);
        return interpreter.declarations.declare(scope.file, place, name, arguments).map_err(fail);
    }
    let key = arguments.take("key");
    let mut apply = |function: &Value<'a>, item: &Value<'a>| match function {
        Value::None => Ok(item.clone()),
        _ => interpreter.call(scope, at, function, Arguments::of(vec![item.clone()])),
    };
    match (name, &arguments.positional.clone()[..]) {
        ("map", [function, items]) => {
            let items = items.items().map_err(fail)?;
            items.iter().map(|it| apply(function, it)).collect::<Outcome<Vec<_>>>().map(Value::list)
        }
        ("filter", [function, items]) => {
            let mut kept = Vec::new();
            for item in items.items().map_err(fail)? {
                kept.extend(apply(function, &item)?.is_true().map_err(fail)?.then_some(item));
            }
            Ok(Value::list(kept))
        }
        ("sorted" | "min" | "max", given) => {
            let items =
                if let [items] = given { items.items().map_err(fail)? } else { given.to_vec() };
            let key = key.unwrap_or(Value::None);
            let keys = items.iter().map(|it| apply(&key, it)).collect::<Outcome<Vec<_>>>()?;
            interpreter.spend(keys.len() * keys.len() / 16).map_err(fail)?;
            if keys.iter().any(|one| keys.iter().any(|other| one.compare(other).is_none())) {
                return Err(fail("these values have no order".into()));
            }
            let is_reversed =
                matches!(arguments.take("reverse"), Some(Value::Bool(true))) || name == "max";
            let mut pairs = Vec::from_iter(keys.into_iter().zip(items));
            pairs.sort_by(|a, b| {
                if is_reversed { b.0.compare(&a.0) } else { a.0.compare(&b.0) }
                    .unwrap_or(Ordering::Equal)
            });
            let sorted = Value::list(pairs.into_iter().map(|it| it.1));
            if name == "sorted" { Ok(sorted) } else { sorted.at(&Value::Int(0)).map_err(fail) }
        }
        _ => {
            arguments.named.extend(key.map(|it| ("key".to_owned(), it)));
            if let ("set" | "frozenset" | "dict", [items]) = (name, &arguments.positional[..]) {
                interpreter
                    .spend(items.items().map_or(0, |it| it.len().pow(2) / 16))
                    .map_err(fail)?;
            }
            let value = plain(name, arguments).map_err(fail)?;
            value.ok_or_else(|| scope.file.cannot_evaluate(at))
        }
    }
}

pub fn call_method<'a>(
    owner: &Value<'a>,
    name: &str,
    mut arguments: Arguments<'a>,
) -> Result<Value<'a>, String> {
    let unknown = || format!("the method `{name}` of {} cannot be evaluated", owner.kind());
    match (owner, name, &arguments.positional.clone()[..]) {
        (Value::Text(text), ..) => {
            return strings::call(text, name, &arguments)?.ok_or_else(unknown);
        }
        (Value::Version(version), "up_to", &[Value::Int(parts @ 1..)]) => {
            let text = version.as_str();
            let separator = text.match_indices(['.', '-', '_']).nth(parts as usize - 1);
            let end = separator.map_or(text.len(), |it| it.0);
            return Ok(Value::Version(Version::parse(&text[..end])?.into()));
        }
        (Value::List(items), "append", [item]) => items.borrow_mut().push(item.clone()),
        (Value::List(items), "extend", [more]) => {
            let more = more.items()?;
            items.borrow_mut().extend(more);
        }
        (Value::List(items), "insert", [Value::Int(at @ 0..), item]) => {
            let at = items.borrow().len().min(*at as usize);
            items.borrow_mut().insert(at, item.clone());
        }
        (Value::List(items), "remove", [item]) => {
            let at = items.borrow().iter().position(|it| it.equals(item)).ok_or_else(unknown)?;
            items.borrow_mut().remove(at);
        }
        (Value::List(_) | Value::Tuple(_), "index", [item]) => {
            let at = owner.items()?.iter().position(|it| it.equals(item)).ok_or_else(unknown)?;
            return Ok(Value::Int(at as i64));
        }
        (Value::List(_), "copy", []) | (Value::Dict(_), "keys", []) => {
            return Ok(Value::list(owner.items()?));
        }
        (Value::Dict(entries), "copy", []) => return Ok(Value::dict(entries.borrow().clone())),
        (Value::Dict(entries), "values", []) => {
            return Ok(Value::list(entries.borrow().iter().map(|it| it.1.clone())));
        }
        (Value::Dict(entries), "items", []) => {
            let entries = entries.borrow().clone().into_iter();
            return Ok(Value::list(entries.map(|(key, value)| Value::tuple([key, value]))));
        }
        (Value::Dict(_), "get", [key, default @ ..]) => {
            return Ok(owner.at(key).ok().or(default.first().cloned()).unwrap_or(Value::None));
        }
        (Value::Dict(entries), "setdefault", [key, default]) => {
            insert(entries, key.clone(), owner.at(key).unwrap_or(default.clone()));
            return owner.at(key);
        }
        (Value::Dict(entries), "pop", [key, default @ ..]) => {
            let value = owner.at(key).ok().or(default.first().cloned()).ok_or_else(unknown)?;
            let kept =
                Vec::from_iter(entries.borrow().iter().filter(|it| !it.0.equals(key)).cloned());
            entries.replace(kept);
            return Ok(value);
        }
        (Value::Dict(entries), "update", _) => {
            pairs(arguments)?.into_iter().for_each(|it| insert(entries, it.0, it.1))
        }
        (Value::Groups(groups), _, given) => {
            let (mut groups, none) = ((**groups).clone(), Value::text("none"));
            let is_none = |set: &Vec<Value<'a>>| matches!(&set[..], [only] if only.equals(&none));
            match (name, given) {
                ("with_default", _) => {
                    let default = given.first().cloned().or(arguments.take("default"));
                    groups.default = default.ok_or_else(unknown)?;
                }
                ("with_non_feature_values", _) => groups.non_features.extend_from_slice(given),
                ("allow_empty_set", []) if !groups.sets.iter().any(is_none) => {
                    groups.sets.push(vec![none])
                }
                ("prohibit_empty_set", []) => groups.sets.retain(|it| !is_none(it)),
                ("allow_empty_set" | "with_error", _) => {}
                _ => return Err(unknown()),
            }
            return Ok(Value::Groups(groups.into()));
        }
        _ => return Err(unknown()),
    }
    if owner.is_too_long() { Err(too_long()) } else { Ok(Value::None) }
}

/// What `dict` makes of its arguments.
fn pairs<'a>(arguments: Arguments<'a>) -> Result<Vec<(Value<'a>, Value<'a>)>, String> {
    let mut pairs = Vec::new();
    for given in &arguments.positional {
        for item in given.items()? {
            pairs.push(match given {
                Value::Dict(_) => (item.clone(), given.at(&item)?),
                _ => (item.at(&Value::Int(0))?, item.at(&Value::Int(1))?),
            });
        }
    }
    pairs.extend(arguments.named.into_iter().map(|it| (Value::text(it.0), it.1)));
    Ok(pairs)
}

/// Calls a built-in function that needs no interpreter. `None` if there is no such function.
fn plain<'a>(name: &str, mut arguments: Arguments<'a>) -> Result<Option<Value<'a>>, String> {
    use Value::{Bool, Int, Text};
    let given = arguments.positional.clone();
    let lists = || given.iter().map(Value::items).collect::<Result<Vec<_>, _>>();
    let texts = || given.iter().map(Value::show).collect::<Result<Vec<_>, _>>();
    let words = |words: &[&str]| Vec::from_iter(words.iter().map(Value::text));
    let groups = |sets, default, non_features| {
        let (default, non_features) = (Value::text(default), words(non_features));
        Value::Groups(Rc::new(Groups { sets, default, non_features }))
    };
    Ok(Some(match (name, &given[..]) {
        ("dict" | "collections.OrderedDict", _) => Value::dict(pairs(arguments)?),
        ("conditional", _) => Value::Conditional(Rc::new((
            given,
            conditions(&arguments.take("when").unwrap_or(Value::None))?,
        ))),
        ("join_url", _) => {
            Value::text(Vec::from_iter(texts()?.iter().map(|it| it.trim_matches('/'))).join("/"))
        }
        ("enumerate", [items, start @ ..]) => {
            let Int(start) = start.first().cloned().or(arguments.take("start")).unwrap_or(Int(0))
            else {
                return Ok(None);
            };
            let numbered = items.items()?.into_iter().zip(0..);
            Value::list(
                numbered.map(|(item, at)| Value::tuple([Int(start.saturating_add(at)), item])),
            )
        }
        _ if !arguments.named.is_empty() => return Ok(None),
        ("str", [Value::Builtin(name)]) if &**name == "host_platform()" => Value::text("linux"),
        ("str", [value]) => Value::text(value.show()?),
        ("int", [value]) => Int(value.show()?.trim().parse().map_err(|_| "that is no integer")?),
        ("bool", [value]) => Bool(value.is_true()?),
        ("len", [value]) => Int(value.items()?.len() as i64),
        ("list" | "itertools.chain", _) => Value::list(lists()?.concat()),
        ("tuple", _) => Value::tuple(lists()?.concat()),
        ("set" | "frozenset", _) => Value::set(lists()?.concat()),
        ("reversed", [items]) => Value::list(items.items()?.into_iter().rev()),
        ("any" | "all", [items]) => {
            let truths =
                items.items()?.iter().map(Value::is_true).collect::<Result<Vec<_>, _>>()?;
            Bool(if name == "any" { truths.contains(&true) } else { !truths.contains(&false) })
        }
        ("range", _) => {
            let (start, end, step) = match given[..] {
                [Int(end)] => (0, end, 1),
                [Int(start), Int(end)] => (start, end, 1),
                [Int(start), Int(end), Int(step)] if step != 0 => (start, end, step),
                _ => return Ok(None),
            };
            let numbers = std::iter::successors(Some(start), |it| it.checked_add(step));
            let numbers = numbers.take_while(|&it| if step > 0 { it < end } else { it > end });
            Value::list(numbers.take(MAX_ITEMS + 1).map(Int))
        }
        ("zip", _) => {
            let lists = lists()?;
            let len = lists.iter().map(Vec::len).min().unwrap_or(0);
            Value::list((0..len).map(|at| Value::tuple(lists.iter().map(|it| it[at].clone()))))
        }
        ("itertools.permutations" | "itertools.combinations", [items, Int(2)]) => {
            let items = items.items()?;
            let pairs =
                (0..items.len()).flat_map(|one| (0..items.len()).map(move |other| (one, other)));
            let pairs =
                pairs.filter(|it| it.0 < it.1 || (it.0 > it.1 && name.ends_with("permutations")));
            let pair =
                |it: (usize, usize)| Value::tuple([items[it.0].clone(), items[it.1].clone()]);
            Value::list(pairs.take(MAX_ITEMS + 1).map(pair))
        }
        ("itertools.product", _) => {
            let mut rows = vec![Vec::new()];
            for list in lists()? {
                let longer = rows.iter().flat_map(|row| {
                    list.iter().map(|it| [&row[..], std::slice::from_ref(it)].concat())
                });
                rows = longer.take(MAX_ITEMS + 1).collect();
            }
            Value::list(rows.into_iter().map(Value::tuple))
        }
        ("isinstance", [value, Value::Builtin(kind)])
            if ["str", "list", "tuple", "dict"].contains(&&**kind) =>
        {
            Bool(matches!(
                (value, &**kind),
                (Text(_), "str")
                    | (Value::List(_), "list")
                    | (Value::Tuple(_), "tuple")
                    | (Value::Dict(_), "dict")
            ))
        }
        ("Version" | "ver", [text]) => Value::Version(Version::parse(&text.show()?)?.into()),
        ("join_path" | "os.path.join", _) => {
            Value::text(PathBuf::from_iter(texts()?).to_string_lossy())
        }
        ("os.path.basename", [Text(path)]) => {
            Value::text(path.rsplit('/').next().unwrap_or_default())
        }
        // As in Spack, these ask about the machine that reads the recipe.
        ("platform.system", []) => Value::text("Linux"),
        ("platform.machine" | "platform.processor", []) => Value::text(std::env::consts::ARCH),
        ("host_platform", []) => Value::builtin("host_platform()"),
        ("copy.copy" | "copy.deepcopy", [Value::Tuple(items)]) => Value::Tuple(items.clone()),
        ("macos_version", []) => Value::None,
        ("property" | "classproperty" | "staticmethod", [Value::Function(it)]) => {
            let decoration = Decoration {
                is_property: name != "staticmethod",
                is_static: name == "staticmethod",
                ..it.decoration.clone()
            };
            Value::Function(Rc::new(Function { scope: it.scope.clone(), decoration, ..**it }))
        }
        ("any_combination_of", _) => groups(vec![words(&["none"]), given], "none", &["none"]),
        ("auto_or_any_combination_of", _) => {
            groups(vec![words(&["auto"]), given], "auto", &["auto", "none"])
        }
        ("disjoint_sets", _) => {
            let mut sets = lists()?;
            if !sets.concat().iter().any(|it| it.equals(&Value::text("none"))) {
                sets.push(words(&["none"]));
            }
            groups(sets, "none", &[])
        }
        _ => return Ok(None),
    }))
}
