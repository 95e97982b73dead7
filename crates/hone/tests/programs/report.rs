//! `hone report`.

use crate::sandbox::{REPOSITORY, Sandbox};
use serde_json::{Value, json};

const RULE: &str = "rule sh\n  command = $line\n";

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// One field of each action that `places` names.
fn named(report: &Value, places: &Value, field: &str) -> Vec<String> {
    let action = |place: &Value| &report["actions"][place.as_u64().unwrap() as usize];
    items(places).iter().map(|place| action(place)[field].as_str().unwrap().to_owned()).collect()
}

/// Runs `script` on the page in a browser, and gives the lines that it passes to `say`.
fn inspect(sandbox: &Sandbox, script: &str) -> String {
    let inspector = format!(
        "<pre id=found></pre><script>function inspect(frame) {{
          const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
          const say = (...words) => found.append(words.join(' ').replace(/\\s+/g, ' ') + '\\n');
          const text = selector => page.querySelector(selector).innerText;
          const type = (id, value) => Object.assign(page.getElementById(id), {{ value }}).dispatchEvent(new Event('input'));
          {script}
        }}</script><iframe src=page.html width=1000 height=2000 onload=inspect(this)></iframe>"
    );
    let shown = sandbox.write("inspector.html", &inspector).browse("inspector.html");
    let found = shown.split_once("<pre id=\"found\">").unwrap().1.split_once("</pre>").unwrap().0;
    found.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

#[test]
fn the_critical_path_follows_dependencies_through_aliases_and_not_the_order_of_running() {
    let sandbox = Sandbox::new();
    let statements = "build a: sh\n  line = touch a\nbuild unrelated: sh\n  line = touch unrelated\n\
        build inner: phony a\nbuild outer: phony || inner\nbuild b: sh || outer\n  line = sleep 1; touch b\n\
        build c: sh b\n  line = touch c\n";
    sandbox.write("out/build.ninja", &[RULE, statements].concat());
    sandbox.fails("hone report -B out", &["no record of a build"]);
    let report =
        sandbox.json("hone-ninja -C out -j1 >&2; hone report -B out --json --trace trace.json");
    assert_eq!(named(&report, &report["critical_path"], "output"), ["a", "b", "c"]);
    assert_eq!((&report["status"], &report["results"]), (&json!("succeeded"), &json!({"ran": 4})));
    assert!(report["critical_path_ms"].as_u64().unwrap() >= 1000);
    assert_eq!(report["reasons"][0]["reason"], "its output doesn't exist");

    let trace: Value = serde_json::from_str(&sandbox.read("trace.json")).unwrap();
    let slices: Vec<_> = items(&trace["traceEvents"]).iter().filter(|it| it["ph"] == "X").collect();
    assert!(slices.len() == 4 && slices.iter().all(|slice| slice["tid"] == 1));
    let long = slices.iter().find(|slice| slice["name"] == "b").unwrap();
    assert!(long["dur"].as_u64().unwrap() >= 1_000_000 && long["args"]["critical"] == true);

    for line in ["hone report -C out", "cd out; hone report"] {
        assert!(sandbox.ok(line).ends_with("/out/hone-report.html\n"));
    }
    assert!(sandbox.ok("hone report -B out -o -").ends_with("</script>\n"));
    sandbox.fails("hone report -B out --json --trace -", &["only one of"]);
}

#[test]
fn only_a_build_that_does_something_replaces_the_record() {
    let sandbox = Sandbox::new();
    // As CMake checks its globs, before every build.
    let statements = "builddir = logs\nbuild always: phony\nbuild globs: sh always\n  line = test -e globs || touch globs\n  restat = 1\n\
        build other.ninja build.ninja: sh globs\n  line = touch other.ninja build.ninja\n  generator = 1\n\
        build inner: sh\n  line = touch inner\nbuild a: sh\n  line = hone-ninja inner; touch a\n\
        build bad: sh\n  line = echo it broke; false\nbuild slow: sh\n  line = kill -$$SIGNAL $$(cat pid); sleep 5\ndefault a\n";
    let report = |line: &str| sandbox.json(&format!("({line}) >&2 || true; hone report --json"));
    sandbox.write("build.ninja", &[RULE, statements].concat());
    let first = report("hone-ninja");
    assert_eq!(items(&first["actions"]).last().unwrap()["output"], "a");
    assert!(items(&first["actions"]).iter().all(|action| action["output"] != "inner"));
    assert_eq!(report("hone-ninja; hone build; hone-ninja -n bad; hone-ninja missing"), first);

    let failed = report("hone-ninja bad");
    assert_eq!(failed["status"], "failed");
    assert_eq!(items(&failed["actions"]).last().unwrap()["printed"], "it broke\n");
    let stopped = report("SIGNAL=TERM sh -c 'echo $$ >pid; exec hone-ninja slow'");
    assert_eq!(stopped["status"], "interrupted");
    assert_eq!(report("truncate -s -3 logs/.ninja_hone_last_build")["status"], "unfinished");
    sandbox
        .fails("echo '{\"v\":99}' >logs/.ninja_hone_last_build; hone report", &["another version"]);
}

#[test]
fn hits_misses_headers_and_imports_are_those_of_a_real_edit() {
    let sandbox = Sandbox::new();
    let flags = "--mode release --lto thin";
    let report = |line: &str| {
        sandbox.json(&format!("{line}; hone build {flags} >&2; hone report --json -o page.html"))
    };
    let cold = report(&format!("cp -r '{REPOSITORY}/examples/wordstats/.' ."));
    let kinds = named(&cold, &cold["critical_path"], "kind");
    assert!(kinds[0] == "compile" && kinds.last().unwrap() == "lto-link", "{kinds:?}");
    assert_eq!(kinds.iter().filter(|kind| *kind == "lto-codegen").count(), 1);
    let own = |report: &Value| -> Vec<_> {
        items(&report["headers"]).iter().filter(|it| it["system"] == false).cloned().collect()
    };
    assert!(own(&cold).iter().all(|header| sandbox.exists(header["path"].as_str().unwrap())));
    assert!(own(&cold)[0]["readers"].as_u64() > Some(1) && own(&cold)[0]["ms"].as_u64() > Some(0));

    // A restore is quick, and says nothing of what a compile costs.
    let restored = report("hone clean");
    assert!(restored["results"]["restored"].as_u64() > Some(3));
    assert_eq!(own(&restored), own(&cold));

    sandbox.edit("src/text.c", "joiners = \"\"", "joiners = \"'\"");
    let edited = report("true");
    assert_eq!(
        edited["misses"].to_string().matches("the content of src/text.c changed").count(),
        1,
        "{}",
        edited["misses"]
    );
    assert!(items(&edited["links"]).iter().all(|link| link["imports"] == json!([])));
    assert_eq!(own(&edited).len(), own(&cold).len());
    let found =
        inspect(&sandbox, "say(text('#links')); say(text('#headers')); say(text('#cache'))");
    for expected in ["the module itself changed", "src/stats.h", "Why they missed the cache"] {
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn a_link_blames_only_the_import_that_changed() {
    let sandbox = Sandbox::new();
    sandbox
        .write("BUILD.hone", "project('p')\ncc_binary('app', srcs = glob(['*.c']))\n")
        .write("main.c", "int one(int), two(int);\nint main(int n, char **_) { return one(n) + two(n); }\n")
        .write("one.c", "int one(int n) { return n * 3; }\n")
        .write("two.c", "int two(int n) { return n * 5; }\n__attribute__((used, noinline)) int apart(int n) { return n * 11; }\n")
        .ok("hone build --mode release --lto thin");
    sandbox.edit("one.c", "3", "7");
    sandbox.edit("two.c", "11", "13");
    let report =
        sandbox.json("hone build --mode release --lto thin; hone report --json -o page.html");
    let [import] = items(&report["links"][0]["imports"]) else { panic!("{}", report["links"]) };
    assert!(import["from"].as_str().unwrap().contains("one.c"), "{import}");
    assert!(matches!(items(&import["importers"]), [it] if it.as_str().unwrap().contains("main.c")));
    assert!(inspect(&sandbox, "say(text('#links'))").contains("what it imports changed"));
}

#[test]
fn the_page_shows_names_and_output_as_text() {
    let (sandbox, name) = (Sandbox::new(), "</script><img src=x onerror=alert(1)><!--&lt;\"é");
    let manifest = format!(
        "{RULE}build {}: sh\n  line = echo '<i>said</i>'; printf '\\377'; false\n",
        name.replace(' ', "$ ")
    );
    sandbox
        .write("build.ninja", &manifest)
        .ok("! hone-ninja || exit 1; hone report -o page.html --trace trace.json");
    let found = inspect(
        &sandbox,
        "say(all('h2').map(it => it.textContent)); say('injected', all('img, i, link, a').length, all('script').length);
         all('#slowest .choice')[0].click(); say(text('#chosen h3')); say(text('#chosen pre'));
         say('overflows', page.documentElement.scrollWidth > 1000)",
    );
    let headings = "Timeline,Critical path,Slowest actions,Hits and misses,Headers whose change costs most,ThinLTO links and their imports";
    assert_eq!(
        found,
        format!("{headings}\ninjected 0 2\n{name}\n<i>said</i> \u{fffd}\noverflows false\n")
    );
    assert_eq!(sandbox.json("cat trace.json")["traceEvents"][2]["name"], name);
}

#[test]
fn a_page_of_fifty_thousand_actions_stays_small_and_can_be_searched_and_zoomed() {
    let sandbox = Sandbox::new();
    sandbox
        .write("build.ninja", &format!("{RULE}build a: sh\n  line = touch a\n"))
        .ok("hone-ninja");
    let mut record = sandbox.read(".ninja_hone_last_build").lines().next().unwrap().to_owned();
    for n in 0..50_000 {
        let (output, result) = (
            format!("lib{}/source{n}.o", n / 100),
            ["ran", "restored", "remote", "remote-restored"][n % 4],
        );
        let action = json!({
            "kind": "compile", "result": result, "start_ms": n / 8 * 100, "ms": 100, "after": n.checked_sub(8),
            "reasons": [format!("output {output} doesn't exist")], "cacheable": true, "output": output,
        });
        record += &format!("\n{}", json!({ "action": action }));
    }
    sandbox.write(".ninja_hone_last_build", &record).ok("hone report -o page.html");
    assert!(sandbox.read("page.html").len() < 8 << 20);
    let found = inspect(
        &sandbox,
        "say('few', all('*').length < 2000); say(all('dd').slice(-2).map(it => it.textContent).join('; '));
         type('search', 'source49998.'); say(all('#slowest tbody tr').length); all('#slowest .choice')[0].click();
         const canvas = all('canvas')[0], box = canvas.getBoundingClientRect();
         say('drawn', canvas.getContext('2d').getImageData(box.width - 50, 60, 1, 1).data[3] > 0);
         page.getElementById('whole').click();
         const drag = (from, to) => [['pointerdown', from], ['pointerup', to]].forEach(([name, x]) =>
           canvas.dispatchEvent(new frame.contentWindow.PointerEvent(name, { clientX: box.left + x, clientY: canvas.getBoundingClientRect().top + 60 })));
         drag(80, 90); drag(88, 88); say(text('#chosen h3'))",
    );
    assert_eq!(found, "few true\n50,000; 25,000 of 50,000\n1\ndrawn true\nlib0/source0.o\n");
}
