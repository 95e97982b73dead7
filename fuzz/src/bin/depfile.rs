#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| match hone_ninja::depfile::parse(b"x.d", text) {
    Ok(depfile) =>
        assert!(depfile.targets.iter().chain(&depfile.inputs).all(|name| !name.is_empty())),
    Err(error) => hone_fuzz::check_error(&error, text),
});
