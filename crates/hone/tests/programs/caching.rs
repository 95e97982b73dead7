//! Cached compiles, archives and links, with GCC and with Clang.

mod accidents;
mod cases;
mod checkouts;
mod cutoff;
mod explanations;
mod generators;
mod hidden_inputs;
mod other_tools;
mod ownership;
mod precompile;
mod purity;
mod random;
mod relocation;
mod searches;
mod second_key;
mod store;

use crate::sandbox::{LLVMS, Sandbox};

/// `$cc` and `$flags` are the sandbox's own, and `run` takes any `cmd`.
const RULES: &str = "\
rule cc
  command = $cc $flags -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
rule ar
  command = rm -f $out && ar qc $out $in && ranlib $out
rule link
  command = $cc $flags $in -o $out
rule run
  command = $cmd
";

const PROGRAM: &str = "build a.o: cc a.c\nbuild app: link a.o\n";

fn project(cc: &str, flags: &str, statements: &str) -> Sandbox {
    let sandbox = Sandbox::new().with_llvm(&LLVMS[0]);
    sandbox.write("build.ninja", &format!("cc = {cc}\nflags = {flags}\n{RULES}{statements}"));
    sandbox
}

fn with_each_compiler(flags: &str, statements: &str, test: impl Fn(Sandbox, &str)) {
    ["gcc", "clang"].into_iter().for_each(|cc| test(project(cc, flags, statements), cc));
}

/// A program that prints `expression`.
fn printing(prelude: &str, format: &str, expression: &str) -> String {
    format!(
        "#include <stdio.h>\n{prelude}\nint main(void) {{ printf(\"{format}\", {expression}); }}\n"
    )
}

impl Sandbox {
    /// What became of each action of a line, in the order of their outputs: `a.o=ran app=restored`.
    #[track_caller]
    fn results(&self, line: &str) -> String {
        let events = self.events(line).into_iter();
        let mut results: Vec<_> = events.map(|it| format!("{}={}", it.output, it.result)).collect();
        results.sort();
        results.join(" ")
    }

    #[track_caller]
    fn build_and_run(&self) -> String {
        self.ok("hone-ninja >&2; ./app")
    }

    fn script(&self, name: &str, text: &str) {
        // Written by another process, so that no child of ours can hold it open for writing.
        self.write("script.txt", text)
            .ok(&format!("install -D -m 755 script.txt '{name}'; rm script.txt"));
    }
}

const REBUILD: &str = "hone-ninja -t clean; hone-ninja";
