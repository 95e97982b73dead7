//! From the calls of Spack's directives to those of hone's.

use crate::python::{Arguments, Value, quote};
use crate::sources::{Fault, File, Place};
use hone_pkg::{Affects, DependencyType, Spec, Version};
use std::path::PathBuf;

#[derive(Clone, Default)]
pub struct Declared {
    pub directives: Vec<Directive>,
    pub marks: Vec<Mark>,
}

/// Something that was not converted.
#[derive(Clone, PartialEq)]
pub struct Mark {
    pub fault: Fault,
    pub affects: Affects,
    pub when: Vec<String>,
}

#[derive(Clone)]
pub struct Directive {
    pub name: String,
    /// In Starlark.
    pub arguments: Vec<String>,
    pub when: Vec<String>,
    pub place: Place,
    pub subject: Subject,
}

/// The part of a directive that later stages of the conversion need.
#[derive(Clone)]
pub enum Subject {
    Other,
    Version(Version),
    BuildSystems(Vec<String>),
    /// The directory of the declaring file, and the patch's path from there.
    PatchFile(PathBuf, String),
    /// A patch that turned out to be for a dependency.
    Withdrawn,
}

impl Directive {
    pub fn version(&self) -> Option<Version> {
        if let Subject::Version(version) = &self.subject { Some(version.clone()) } else { None }
    }
}

impl Declared {
    pub fn mark_at(&mut self, place: &Place, reason: &str, affects: Affects, when: &[String]) {
        self.mark(
            Fault { place: place.clone(), reason: reason.to_owned() },
            affects,
            when.to_vec(),
        );
    }

    pub fn mark(&mut self, fault: Fault, affects: Affects, when: Vec<String>) {
        let mark = Mark { fault, affects, when };
        // A loop may fail on every iteration, and one mark is enough.
        let is_alike = |it: &Mark| {
            it.fault.place == mark.fault.place && it.affects == affects && it.when == mark.when
        };
        if !self.marks.iter().any(|it| *it == mark || (affects == Affects::Solve && is_alike(it))) {
            self.marks.push(mark);
        }
    }
}

/// What the loss of this directive would affect. `None` if `name` is not a directive.
pub fn effect_of(name: &str) -> Option<Affects> {
    Some(match name {
        "version" | "variant" | "depends_on" | "extends" | "conflicts" | "requires"
        | "provides" | "build_system" => Affects::Solve,
        "patch" | "resource" | "hone.unconverted" => Affects::Build,
        "license" | "maintainers" | "redistribute" | "can_splice" | "filter_compiler_wrappers" => {
            Affects::Nothing
        }
        _ => return None,
    })
}

/// The keywords that the solver does not need, so a directive is kept if they cannot be evaluated.
pub const NOT_FOR_SOLVING: [&str; 10] = [
    "url",
    "git",
    "sha256",
    "commit",
    "tag",
    "branch",
    "submodules",
    "patches",
    "msg",
    "description",
];

/// A condition that never holds. Spack drops a directive with `when=False`.
pub const NEVER: &str = "platform=never";

pub fn conditions(when: &Value<'_>) -> Result<Vec<String>, String> {
    match when {
        Value::None | Value::Bool(true) => Ok(Vec::new()),
        Value::Bool(false) => Ok(vec![NEVER.into()]),
        Value::Text(text) if text.trim().is_empty() => Ok(Vec::new()),
        Value::Text(text) => match Spec::parse(text) {
            Ok(_) => Ok(vec![text.trim().to_owned()]),
            Err(error) => Err(format!("in '{text}': {}", error.message())),
        },
        _ => Err(format!("{} is no condition", when.kind())),
    }
}

pub fn when_argument(when: &[String]) -> Option<String> {
    match &Vec::from_iter(when.iter().map(|it| quote(it)))[..] {
        [] => None,
        [only] => Some(format!("when = {only}")),
        all => Some(format!("when = [{}]", all.join(", "))),
    }
}

/// A value of a variant, or several under a condition.
fn choice(value: &Value<'_>) -> Result<String, String> {
    match value {
        Value::Conditional(it) => {
            let values = it.0.iter().map(choice).chain(when_argument(&it.1).map(Ok));
            Ok(format!("conditional({})", values.collect::<Result<Vec<_>, _>>()?.join(", ")))
        }
        _ => Ok(quote(&value.show()?)),
    }
}

/// The keyword or attribute, with its text on one line.
pub fn description(text: &str) -> String {
    format!("description = {}", quote(&Vec::from_iter(text.split_whitespace()).join(" ")))
}

fn choices(values: &[Value<'_>]) -> Result<String, String> {
    Ok(format!("[{}]", values.iter().map(choice).collect::<Result<Vec<_>, _>>()?.join(", ")))
}

/// One call, as it is rewritten.
struct Call<'a> {
    given: Arguments<'a>,
    written: Vec<String>,
    subject: Subject,
    /// Why the converted call would build differently from the original.
    losses: Vec<String>,
}

impl<'a> Call<'a> {
    fn take(&mut self, name: &str) -> Option<Value<'a>> {
        self.given.take(name).filter(|it| !matches!(it, Value::None))
    }

    fn text(&mut self, name: &str) -> Result<String, String> {
        self.take(name).ok_or_else(|| format!("the directive lacks its `{name}`"))?.show()
    }

    fn pass_texts(&mut self, names: &[&str]) -> Result<(), String> {
        for name in names {
            if let Some(value) = self.take(name) {
                self.written.push(format!("{name} = {}", quote(&value.show()?)));
            }
        }
        Ok(())
    }

    fn pass_switches(&mut self, names: &[&str], default: bool) -> Result<(), String> {
        for name in names {
            if self.take(name).map_or(Ok(default), |it| it.is_true())? != default {
                self.written.push(format!("{name} = {}", if default { "False" } else { "True" }));
            }
        }
        Ok(())
    }

    fn lose(&mut self, names: &[&str], what: &str) {
        for name in names {
            if self.take(name).is_some_and(|it| it.is_true() != Ok(false)) {
                self.losses.push(format!("hone has nothing for the `{name}` of {what}"));
            }
        }
    }

    fn version(&mut self) -> Result<(), String> {
        let version = Version::parse(&self.text("ver")?)?;
        self.written.push(quote(version.as_str()));
        self.subject = Subject::Version(version);
        self.source("a version")?;
        self.pass_switches(&["preferred", "deprecated"], false)
    }

    fn source(&mut self, what: &str) -> Result<(), String> {
        if let Some(checksum) = self.take("checksum") {
            let kind = if checksum.show()?.len() == 64 { "sha256" } else { "checksum" };
            self.given.named.push((kind.into(), checksum));
        }
        if !self.given.named.iter().any(|it| it.0 == "sha256") {
            self.lose(&["checksum", "md5", "sha1", "sha224", "sha384", "sha512"], what);
        }
        let named = &self.given.named;
        if named.iter().any(|it| it.0 == "submodules" && matches!(it.1, Value::Function(_))) {
            self.losses.push("a function chooses the submodules".into());
            self.take("submodules");
        }
        self.pass_texts(&["sha256", "url", "git", "branch", "tag", "commit"])?;
        self.pass_switches(&["submodules"], false)?;
        self.lose(&["svn", "hg", "cvs", "go"], what);
        self.lose(&["get_full_repo", "submodules_delete", "git_sparse_paths"], what);
        self.pass_switches(&["expand"], true)
    }

    fn variant(&mut self) -> Result<(), String> {
        let (name, values, mut default) =
            (self.text("name")?, self.take("values"), self.take("default"));
        let mut rest = Vec::new();
        match values {
            Some(Value::Groups(groups)) => {
                default = Some(groups.default.clone());
                let sets =
                    groups.sets.iter().map(|it| choices(it)).collect::<Result<Vec<_>, _>>()?;
                rest.push(format!("groups = [{}]", sets.join(", ")));
                if !groups.non_features.is_empty() {
                    rest.push(format!("non_features = {}", choices(&groups.non_features)?));
                }
            }
            Some(values @ (Value::List(_) | Value::Tuple(_) | Value::Dict(_))) => {
                rest.push(format!("values = {}", choices(&values.items()?)?))
            }
            Some(value @ Value::Conditional(_)) => {
                rest.push(format!("values = {}", choice(&value)?))
            }
            Some(Value::Text(only)) if &*only != "*" => {
                rest.push(format!("values = [{}]", quote(&only)))
            }
            // A function that checks a value gives no list to choose from, so any will do.
            Some(_) => {}
            None if let Some(Value::Text(text)) = &default
                && ["true", "false"].contains(&&*text.to_lowercase()) =>
            {
                default = Some(Value::Bool(text.len() == 4));
            }
            None => {}
        }
        let default = match default.ok_or("the variant has no default")? {
            value @ Value::Bool(_) => value.literal()?,
            values @ (Value::List(_) | Value::Tuple(_)) => choices(&values.items()?)?,
            value => choice(&value)?,
        };
        self.written.extend([quote(&name), format!("default = {default}")].into_iter().chain(rest));
        self.pass_switches(&["multi", "sticky"], false)?;
        if let Some(Value::Text(text)) = self.take("description") {
            self.written.push(description(&text));
        }
        Ok(())
    }

    fn patch(&mut self, file: &File) -> Result<(), String> {
        let source = self.text("url_or_filename")?;
        if source.contains("://") {
            self.written.push(quote(&source));
            self.pass_texts(&["sha256"])?;
        } else {
            self.subject =
                Subject::PatchFile(file.path.parent().unwrap_or(&file.path).to_owned(), source);
        }
        if let Some(level) = self.take("level") {
            self.written.push(format!("level = {}", level.literal()?));
        }
        self.lose(&["archive_sha256"], "a patch");
        self.pass_texts(&["working_dir"])?;
        self.pass_switches(&["reverse"], false)
    }

    /// Returns whether the resource was converted without loss.
    fn resource(&mut self) -> Result<bool, String> {
        let name = self.take("name").map_or(Ok("resource".into()), |it| it.show())?;
        self.written.push(quote(&name));
        self.source("a resource")?;
        self.pass_texts(&["destination"])?;
        if let Some(placement) = self.take("placement") {
            self.written.push(format!("placement = {}", placement.literal()?));
        }
        Ok(self.losses.is_empty())
    }

    fn spec(&mut self, name: &str) -> Result<(), String> {
        let spec = self.text(name)?;
        self.written.push(quote(spec.trim()));
        Ok(())
    }

    fn rest(&mut self) -> Result<(), String> {
        self.written
            .extend(self.given.positional.iter().map(choice).collect::<Result<Vec<_>, _>>()?);
        Ok(())
    }
}

/// Collects the directives that a recipe calls, under the `with` blocks that are open.
#[derive(Default)]
pub struct Declarations<'a> {
    /// What has been declared since the innermost class began.
    pub declared: Declared,
    /// From the `with when(…)` blocks that are open.
    pub conditions: Vec<String>,
    /// From the `with default_args(…)` blocks that are open.
    pub defaults: Vec<(String, Value<'a>)>,
}

impl<'a> Declarations<'a> {
    pub fn declare(
        &mut self,
        file: &File,
        place: Place,
        name: &str,
        mut given: Arguments<'a>,
    ) -> Result<Value<'a>, String> {
        let parameters: &[&str] = match name {
            "version" => &["ver", "checksum"],
            "variant" => &[
                "name",
                "default",
                "description",
                "values",
                "multi",
                "validator",
                "when",
                "sticky",
            ],
            "depends_on" | "extends" => &["spec", "when", "type", "patches"],
            "conflicts" => &["conflict_spec", "when", "msg"],
            "patch" => &["url_or_filename", "level", "when", "working_dir", "reverse"],
            "license" => &["license_identifier", "checked_by", "when"],
            _ => &[],
        };
        let named = given.positional.drain(..parameters.len().min(given.positional.len()));
        given.named.extend(parameters.iter().map(|it| (*it).to_owned()).zip(named));
        // `take` finds the first of a name, so the call's own wins, and then the innermost default.
        given.named.extend(self.defaults.iter().rev().cloned());
        let mut call =
            Call { given, written: Vec::new(), subject: Subject::Other, losses: Vec::new() };
        call.given.named.retain(|(name, value)| {
            let Value::Unknown(fault) = value else { return true };
            call.losses
                .extend((name != "msg" && name != "description").then(|| fault.reason.clone()));
            false
        });
        let mut when =
            [self.conditions.clone(), conditions(&call.take("when").unwrap_or(Value::None))?]
                .concat();
        let (mut name, mut is_kept) = (name, true);
        match name {
            "version" => call.version()?,
            "variant" => call.variant()?,
            "patch" => call.patch(file)?,
            "resource" => is_kept = call.resource()?,
            "depends_on" | "extends" => {
                call.spec("spec")?;
                let default =
                    (name == "extends").then(|| Value::tuple(["build", "run"].map(Value::text)));
                let types = match call.take("type").or(default) {
                    Some(Value::Text(all)) if &*all == "all" => {
                        Some(Value::tuple(DependencyType::ALL.map(|it| Value::text(it.name()))))
                    }
                    types => types,
                };
                let types = types.map(|it| it.literal()).transpose()?;
                call.written.extend(types.map(|it| format!("type = {it}")));
                if let Some(patches) = call.take("patches") {
                    call.losses
                        .push("hone does not patch a dependency for one of its users".into());
                    for patch in patches.items().unwrap_or(vec![patches]) {
                        if let Value::Patch(index) = patch
                            && let Some(it) = self.declared.directives.get_mut(index)
                        {
                            it.subject = Subject::Withdrawn;
                        }
                    }
                }
                call.written.extend((name == "extends").then(|| "extends = True".into()));
                name = "depends_on";
            }
            "conflicts" => {
                let spec = call.text("conflict_spec")?;
                // It can only refuse flags that a user has given, and with those the build fails by itself.
                if Spec::parse(&spec).is_ok_and(|it| !it.node.flags.is_empty()) {
                    let reason = "hone does not check a conflict with a compiler's flags";
                    self.declared.mark_at(&place, reason, Affects::Nothing, &when);
                    is_kept = false;
                }
                call.written.push(quote(spec.trim()));
                call.pass_texts(&["msg"])?
            }
            "requires" => call.rest().and_then(|()| call.pass_texts(&["policy", "msg"]))?,
            "provides" | "maintainers" => call.rest()?,
            "license" => call.spec("license_identifier")?,
            "build_system" => {
                let values = call.given.positional.iter().flat_map(|it| match it {
                    Value::Conditional(it) => it.0.clone(),
                    _ => vec![it.clone()],
                });
                call.subject =
                    Subject::BuildSystems(values.map(|it| it.show()).collect::<Result<_, _>>()?);
                call.rest().and_then(|()| call.pass_texts(&["default"]))?;
            }
            _ => {
                is_kept = false;
                // The other directives do not matter: hone shares no binaries, splices nothing, and
                // leaves no wrapper's name in a file.
                if name == "hone.unconverted" {
                    call.losses.extend(call.given.positional.iter().flat_map(Value::show));
                }
            }
        }
        if when.iter().any(|it| it == NEVER) {
            return Ok(Value::None);
        }
        if matches!(name, "version" | "maintainers" | "build_system") {
            when.clear();
        }
        for reason in &call.losses {
            let when = match &call.subject {
                Subject::Version(it) => &vec![format!("@={it}")],
                _ => &when,
            };
            self.declared.mark_at(&place, reason, Affects::Build, when);
        }
        let Call { written: arguments, subject, .. } = call;
        let directive = Directive { name: name.into(), arguments, when, place, subject };
        self.declared.directives.extend(is_kept.then_some(directive));
        let count = self.declared.directives.len();
        Ok(if name == "patch" { Value::Patch(count - 1) } else { Value::None })
    }
}
