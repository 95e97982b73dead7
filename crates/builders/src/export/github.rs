//! A workflow for GitHub Actions.

use super::{file_flag, literal};
use crate::recipe::slug;
use crate::{Builder, BuilderFile};
use hone_base::Digest;

const START: &str = "\
# From `hone ci export github`. A runner without hone installs it from the repository variable HONE_GIT_URL.
name: hone
on: [push, pull_request, workflow_dispatch]
permissions:
  contents: read
jobs:
";
/// Text reaches the shell through variables, and never as a part of the script.
const STEPS: &str = r#"    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          submodules: recursive
      - name: Install hone
        env:
          URL: ${{ vars.HONE_GIT_URL }}
        run: command -v hone || cargo install --locked --git "${URL:?set the variable HONE_GIT_URL}" hone-build
      - name: Run the builder
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
          BUILDER: @builder@
          FILE: @file@
        run: |
          since=()
          if git cat-file -e "$BASE^{commit}" 2>/dev/null; then since=(--changed-since "$BASE"); fi
          hone ci run "$FILE" --verbose --logs "$RUNNER_TEMP/logs" --junit "$RUNNER_TEMP/logs/junit.xml" "${since[@]}" -- "$BUILDER"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: logs-@id@
          path: ${{ runner.temp }}/logs
"#;

pub fn github(builder_file: &BuilderFile, builders: &[&Builder]) -> String {
    let file = file_flag(builder_file);
    let job = |builder: &&Builder| {
        // GitHub compares job ids without regard to case.
        let id = match slug(&builder.name) {
            id if id == id.to_lowercase() => id,
            id => format!("{id}-{}", &Digest::of(builder.name.as_bytes()).short()[..8]),
        };
        let runner = match builder.workers.first().map(String::as_str) {
            None => "ubuntu-latest".into(),
            // Linters reject an unknown runner label unless it is written as an expression.
            Some(label) => literal(&expression(label)),
        };
        // A group has one run under way and one waiting, which a newer one replaces.
        let group = format!("    concurrency: hone-{id}-${{{{ github.ref }}}}\n");
        let mut steps = STEPS.replace("@id@", &id);
        if builder.collapses {
            // Do not compare with the previous push: its run may have been replaced and never done.
            steps = steps.replace(" || github.event.before", "");
        }
        let (before, rest) = steps.split_once("@builder@").unwrap_or_default();
        let (between, after) = rest.split_once("@file@").unwrap_or_default();
        let (name, file) = (text(&builder.name), text(&file));
        let group = if builder.collapses { &group } else { "" };
        format!(
            "  {id}:\n    name: {name}\n    runs-on: {runner}\n{group}{before}{name}{between}{file}{after}"
        )
    };
    START.to_owned() + &builders.iter().map(job).collect::<String>()
}

/// GitHub evaluates `${{ }}` in any string.
fn text(text: &str) -> String {
    literal(&if text.contains("${{") { expression(text) } else { text.to_owned() })
}

fn expression(text: &str) -> String {
    format!("${{{{ '{}' }}}}", text.replace('\'', "''"))
}
