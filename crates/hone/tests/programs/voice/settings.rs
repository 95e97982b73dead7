//! `hone.toml`, as people get it wrong and as they save it.

use crate::sandbox::Sandbox;

#[test]
fn a_wrong_key_type_or_value_is_reported_with_its_line() {
    let sandbox = Sandbox::new();
    // In each, the fault is on the last line.
    for (text, expected) in [
        ("job = 4", "unknown setting 'job', did you mean 'jobs'?\n   3 | job = 4"),
        ("[cach]", "unknown setting 'cach', did you mean 'cache'?"),
        ("[cache]\ngenerator = []", "did you mean 'cache.generators'?"),
        ("[cache]\njobs = 4", "'cache.jobs'; it belongs at the top"),
        ("size = '1G'", "it belongs under [cache]"),
        ("[lto]\nspeed = 1", "there are backend-flags, merge-modules, order-inputs"),
        ("[pkg]\nofline = true", "did you mean 'pkg.offline'?"),
        ("[presets.fast]\nmod = 'release'", "did you mean 'presets.fast.mode'?"),
        ("cache.generators = [{ name = 'x' }]", "there are program, variables"),
        ("jobs = 'four'", "jobs must be an integer, but is a string"),
        ("jobs = 99999999999999999999", "too large"),
        ("trace = 'yes'", "trace must be true or false, but is a string"),
        ("remote = 'grpc://host'", "remote must be a table, but is a string"),
        ("[[cache]]", "cache must be a table, but is a list"),
        ("[cache]\n\ndir = 5", "cache.dir must be a string, but is an integer"),
        ("cache.size = 1.5", "cache.size must be a size"),
        ("cache.generators = 'x'", "must be a list"),
        ("cache.generators = [\n'x',\n3]", "cache.generators[1] must be a name"),
        ("[remote]\ntimeout = true", "remote.timeout must be an integer"),
        ("lto = { merge-modules = 1 }", "lto.merge-modules must be true or false"),
        ("[pkg]\nspecs = 'zlib'", "pkg.specs must be a list"),
        ("[pkg]\nunpack-limit = 'lots'", "is 'lots': expected a size"),
        ("[presets.a]\nmode = 'fast'", "is 'fast': expected one of debug, release"),
        ("[presets.a]\ntarget = 'toaster'", "presets.a.target is 'toaster'"),
        ("[presets.a.options]\nx.y = 1.5", "presets.a.options.x.y must be a boolean"),
        ("jobs = -1", "is '-1', but must be a number of jobs"),
        ("[cache]\nsize = 'lots'", "is 'lots', but must be a size"),
        ("[cache]\ndir = ''", "cache.dir is empty"),
        ("[remote]\nmode = 'far'", ": remote.mode is 'far', but must be cache, hybrid or remote"),
        ("[remote]\njobs = 0", "remote.jobs is '0'"),
        ("jobs = 1\njobs = 2", "duplicate key"),
        ("jobs = [", "this is not TOML"),
    ] {
        let place = format!("hone.toml:{}", 2 + text.lines().count());
        let saved = format!("\u{feff}# Réglages\n\n{text}\n").replace('\n', "\r\n");
        sandbox.write("hone.toml", &saved).fails("hone cache stats", &[&place, expected]);
    }
    sandbox.write("build.ninja", "").fails("hone-ninja", &["hone.toml:3"]);
    sandbox.write("hone.toml", &"#".repeat(2 << 20)).fails("hone build", &["larger than 1 MiB"]);
    sandbox.fails("printf '\\n# caf\\351' >hone.toml; hone build", &["line 2 is not UTF-8"]);
    sandbox.fails("rm hone.toml; mkfifo hone.toml; hone build", &["hone.toml: it is a named pipe"]);
}

#[test]
fn an_error_repeats_no_header() {
    let sandbox = Sandbox::new();
    for line in ["x-key = s3cret", "x-key = ['s3cret']"] {
        let said = sandbox.write("hone.toml", &format!("[remote.headers]\n{line}\n"));
        let said = said.run("hone cache stats").stderr;
        assert!(said.contains("hone.toml:2") && !said.contains("s3cret"), "{said}");
    }
}

#[test]
fn it_reads_with_a_byte_order_mark_crlf_and_accents_and_as_utf_16() {
    let sandbox = Sandbox::new();
    sandbox.write("saved", "\u{feff}# À moi\r\n[cache]\r\ndir = 'dépôt à moi'\r\nsize = '3M'\r\n");
    for encoding in ["UTF-8", "UTF-16LE", "UTF-16BE"] {
        let stats = sandbox.json(&format!(
            "iconv -f UTF-8 -t {encoding} saved >hone.toml; HONE_CACHE_DIR= hone cache stats --json"
        ));
        assert!(stats["store"].as_str().unwrap().contains("/my café/dépôt à moi/"), "{stats}");
        assert_eq!(stats["limit"], 3 << 20);
    }
}

#[test]
fn every_switch_takes_the_same_words_in_its_variable() {
    let sandbox = Sandbox::new();
    sandbox.write("build.ninja", "");
    for name in ["HONE_CACHE", "HONE_TRACE", "HONE_LTO_MERGE_MODULES", "HONE_PKG_OFFLINE"] {
        sandbox.ok(&format!("for word in on OFF 1 0 true False; do {name}=$word hone build; done"));
        sandbox.fails(&format!("{name}=maybe hone build"), &[name, "must be on or off"]);
    }
}
