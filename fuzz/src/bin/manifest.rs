#![no_main]

use hone_ninja::{Files, Manifest, ManifestError, Options};
use std::io;

/// The input is cut at each 0xff byte into files named `0`, `1` and so on.
struct Parts<'a>(Vec<&'a [u8]>);

impl Files for Parts<'_> {
    fn read(&mut self, path: &[u8]) -> io::Result<(Vec<u8>, u128)> {
        let index = str::from_utf8(path).ok().and_then(|name| name.parse::<usize>().ok());
        let part = index.and_then(|index| Some((self.0.get(index)?.to_vec(), index as u128)));
        part.ok_or(io::ErrorKind::NotFound.into())
    }
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let parts = &mut Parts(text.split(|&byte| byte == 0xff).collect());
    match Manifest::parse(b"0", parts, Options::default()) {
        Ok(Manifest { graph, .. }) => {
            for action in graph.actions() {
                assert!(
                    action.outputs().iter().all(|&file| graph.producer(file) == Some(action.id))
                );
                assert!(
                    action.inputs().iter().all(|&file| graph.find(graph.path(file)) == Some(file))
                );
                assert!(!action.text().command.contains(&0));
            }
        }
        Err(ManifestError::Syntax(error)) => hone_fuzz::check_error(&error, text),
        Err(error) => assert!(error.to_string().contains("ninja_required_version")),
    }
});
