//! The page, as a browser reads it.

use super::*;

/// Shows the page in a frame, and writes what the browser has made of it.
const INSPECTOR: &str = "<pre id=found></pre><iframe src=report.html width=1000 height=2000 onload=\"
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  found.textContent = [
    'headings ' + all('h2').map(it => it.textContent),
    'injected ' + all('script, img, link, i').length,
    'intervals ' + all('line.interval').length,
    'bars ' + all('rect').every(it => it.getBoundingClientRect().width > 0) + (all('rect').length > 8),
    'overflows ' + (page.documentElement.scrollWidth > 1000),
    'missed ' + all('section').pop().innerText.replace(/\\s+/g, ' '),
    encodeURIComponent(all('dd').pop().textContent),
  ].join('\\n')\"></iframe>";

#[test]
fn the_page_has_its_plots_and_shows_names_and_commands_as_text() {
    let sandbox = sandbox();
    let code = "template <class T> APART long untrained(T n) { long total = 0; for (T i = 0; i < n; i++) total += i ^ total / 3; return total; }
        int main(int argc, char **argv) { DAWDLE(60); printf(\"%ld\\n\", argc > 2 ? untrained<int>(atoi(argv[1])) : sum(atol(argv[1]))); }";
    sandbox
        .write("BUILD.hone", "project(\"demo\")\ncc_binary(\"app\", srcs = [\"main.cc\"])\n")
        .write("main.cc", &[PRELUDE, SUM, code].concat())
        .write("inspector.html", INSPECTOR);
    let report = report(
        &sandbox,
        &format!(
            "{QUICK} --train '{{}} 900' --measure '{{}} 900 \"<img src=x><i>&lt;\"' --html report.html"
        ),
    );
    assert_eq!(report["coverage"]["hottest"][0]["name"], "sum(long)");
    assert!(report["coverage"]["missed_share"].as_f64().unwrap() > 0.9);

    let found = sandbox.browse("inspector.html");
    for expected in [
        "headings Speed-up,Where the time goes,Size,What each stage cost,Hottest functions,Missed by training\n",
        "injected 0\nintervals 2\nbars truetrue\noverflows false\n",
        "long untrained&lt;int&gt;(int)",
        "%3Cimg%20src%3Dx%3E%3Ci%3E%26lt%3B",
    ] {
        assert_says(&found, expected);
    }
}
