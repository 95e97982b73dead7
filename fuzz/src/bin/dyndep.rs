#![no_main]

use hone_graph::{Graph, NewAction};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let mut graph = Graph::default();
    for name in [b"a", b"b"] {
        let outputs = &[graph.file(name)];
        graph.add_action(&NewAction { outputs, ..NewAction::default() }).expect("the names differ");
    }
    match hone_ninja::dyndep::parse(b"x.dd", text, &mut graph) {
        Ok(amendments) => assert!(amendments.len() <= graph.action_count()),
        Err(error) => hone_fuzz::check_error(&error, text),
    }
});
