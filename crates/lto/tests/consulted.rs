//! A link says which files its steps read or looked for, even when it already knew their content.
#![allow(clippy::unwrap_used)]

use hone_base::{Cancel, path, shell};
use hone_cc::{Invocation, Toolchain};
use hone_graph::{FunctionContext, Graph, NewAction, Work};
use hone_lto::{Links, Options, Staging};
use std::path::{Path, PathBuf};

fn run(line: &[u8]) {
    let status = std::process::Command::new("sh").arg("-ec").arg(path::from_bytes(line)).status();
    assert!(status.unwrap().success());
}

/// Does the stages one by one, with no engine.
fn consulted_by(line: &str, root: &Path) -> Vec<PathBuf> {
    let (mut graph, mut links) = (
        Graph::default(),
        Links::new(root, true, Options::default(), hone_os::environment().into()),
    );
    let outputs = &[graph.file(b"out")];
    let id = graph.add_action(&NewAction { outputs, ..NewAction::default() }).ok().unwrap();
    let steps = shell::split(line.as_bytes()).unwrap();
    let link = Invocation::of(&steps[0]).unwrap();
    let mut staging = links.begin(&mut graph, id, line.as_bytes(), &steps, &link);
    loop {
        let stages = match staging.unwrap() {
            Staging::Await(stages) => stages,
            Staging::Run { consulted, note, .. } => {
                assert_eq!(note, None);
                return consulted;
            }
        };
        for action in stages.into_iter().map(|stage| graph.action(stage)) {
            std::fs::create_dir_all(path::from_bytes(action.name()).parent().unwrap()).unwrap();
            match &action.stage().unwrap().work {
                Work::Function(step) => {
                    let (stop, send) = (&Cancel::default(), &|_| ());
                    step.call(&FunctionContext { stop, send, makeflags: None }).unwrap();
                }
                Work::Command(command, _) => run(&command.shell_line()),
            }
        }
        staging = links.resume(&mut graph, id).unwrap();
    }
}

#[test]
fn every_input_every_miss_and_the_compiler_are_named_each_time() {
    let (directory, tools) =
        (tempfile::tempdir().unwrap(), Toolchain::find(None, &hone_os::environment()).unwrap());
    let [here, clang, ar] = [directory.path(), &tools.clang, &tools.archiver].map(Path::display);
    let setup = format!(
        "cd {here}; mkdir empty; echo 'int f(void); int main(void) {{ return f(); }}' > main.c
         echo 'int f(void) {{ return 0; }} char large[99999] = {{1, [99998] = 1}};' > f.c; echo 'f:1:1' > profile
         {clang} -O2 -flto=thin -c main.c f.c; {ar} rcT thin.a f.o; echo 'INPUT(thin.a)' > libf.so
         echo @{here}/inner > outer; echo --version-script={here}/versions > inner; echo '{{ *; }};' > versions"
    );
    run(setup.as_bytes());
    let line = format!(
        "{clang} -flto=thin {} {here}/main.o -L{here}/empty -L{here} -lf -Wl,@{here}/outer \
         -fprofile-sample-use={here}/profile -o {here}/out",
        tools.linker_flags().join(" ")
    );
    let [first, second] = [0, 1].map(|_| consulted_by(&line, &directory.path().join("stages")));
    let own = first.iter().filter_map(|file| file.strip_prefix(&directory).ok()?.to_str());
    let own: Vec<_> =
        own.filter(|name| !name.contains("libc") && !name.contains("libgcc")).collect();
    let expected =
        "empty/libf.a empty/libf.so f.o inner libf.so main.o outer profile thin.a versions";
    assert_eq!(own.join(" "), expected);
    assert!(first.contains(&tools.clang.canonicalize().unwrap()));
    assert_eq!(first, second);
}
