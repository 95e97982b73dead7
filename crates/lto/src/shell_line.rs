//! A shell line cut in three: the steps before its link command, the command, and the rest.

use crate::declined::{Declined, Staged, decline};
use crate::files::map;
use bstr::ByteSlice;
use hone_base::shell::Step;
use hone_base::{Environment, path};
use hone_cc::{Invocation, Tool};
use std::path::PathBuf;

pub struct ShellLine {
    /// Empty, or ending in `&&`.
    pub before: Vec<u8>,
    /// The link command from its driver on, without any launcher.
    pub driver: Vec<u8>,
    pub arguments: Vec<u8>,
    /// Empty, or starting with `&&`.
    pub after: Vec<u8>,
    /// The link command and all after it, as they were written.
    pub unchanged: Vec<u8>,
    /// The file behind the driver, which also runs the backends.
    pub clang: PathBuf,
}

impl ShellLine {
    pub fn cut(
        line: &[u8],
        steps: &[Step],
        link: &Invocation<'_>,
        environment: &Environment,
    ) -> Staged<Self> {
        let clang = real_clang(link, environment)?;
        let before = &steps[..steps.iter().position(|step| step == link.step).unwrap_or(0)];
        if !link.step.then_and || before.last().is_some_and(|step| !step.then_and) {
            return decline("its command is joined to another by something other than `&&`");
        }
        if ["-v", "--verbose", "-###"].iter().any(|flag| link.has(flag)) {
            return decline("it asks the driver to show its commands");
        }
        if link.step.redirects || link.sets_variables() {
            return decline("its command has a redirection or sets a variable");
        }
        if let Some(step) = before.iter().find(|step| step.affects_shell()) {
            return decline(format!(
                "`{}` comes before it in the same shell",
                step.words[0].text.as_bstr()
            ));
        }
        if !ends_in_build_directory(before, environment) {
            return decline("it runs in another directory than the build's");
        }
        let words = &link.step.words;
        let Some(first_argument) = words.get(link.program + 1) else {
            return Err(Declined::NotThinLto);
        };
        Ok(Self {
            before: line[..words[0].start].to_vec(),
            driver: line[words[link.program].start..first_argument.start].to_vec(),
            arguments: line[first_argument.start..link.step.end].to_vec(),
            after: line[link.step.end..].to_vec(),
            unchanged: line[words[0].start..].to_vec(),
            clang,
        })
    }
}

/// The driver must be Clang's own binary: a wrapper script could do things that `-###` omits.
fn real_clang(link: &Invocation<'_>, environment: &Environment) -> Staged<PathBuf> {
    let name = link.step.words[link.program].text.as_bstr();
    let is_clang = |file: &PathBuf| {
        file.file_name().is_some_and(|name| path::to_bytes(name).starts_with(b"clang"))
            && map(file).is_ok_and(|bytes| bytes.starts_with(&object::elf::ELFMAG))
    };
    match link.real_program(environment) {
        Some(file) if link.tool == Tool::Driver && is_clang(&file) => Ok(file),
        // The unchanged command will report the missing program.
        None => Err(Declined::NotThinLto),
        Some(_) => Err(Declined::Toolchain(format!("{name} is not Clang's own driver"))),
    }
}

/// CMake's steps change directory, and its last one changes back by the full path.
fn ends_in_build_directory(steps: &[Step], environment: &Environment) -> bool {
    let Some(last) = steps.iter().rposition(|step| step.words[0].text == b"cd") else {
        return true;
    };
    let surely_ran = steps[last.saturating_sub(1)..].iter().all(|step| step.then_and);
    let [_, directory] = &steps[last].words[..] else { return false };
    let directory = path::from_bytes(&directory.text);
    surely_ran
        && directory.is_absolute()
        && directory.canonicalize().is_ok_and(|it| it == environment.directory)
}
