//! A workflow for GitHub Actions.

use super::{file_flag, literal};
use crate::recipe::slug;
use crate::{Builder, BuilderFile};
use hone_base::Digest;

const START: &str = "\
# From `hone ci export github`. A runner without hone installs it from the repository variable HONE_GIT_URL.
# Results are kept in GitHub's cache, unless the variable HONE_REMOTE names another. Pull requests only read.
name: hone
on: [push, pull_request, workflow_dispatch]
permissions:
  contents: read
jobs:
";
/// Text reaches the shell through variables, and never as a part of the script.
const STEPS: &str = r#"    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          submodules: recursive
      - name: Find hone
        id: hone
        env:
          URL: ${{ vars.HONE_GIT_URL }}
        run: |
          command -v hone && exit
          commit=$(git ls-remote -- "${URL:?set the variable HONE_GIT_URL}" HEAD)
          echo "commit=${commit::40}" >>"$GITHUB_OUTPUT"
          echo "$HOME/.local/hone/bin" >>"$GITHUB_PATH"
      - uses: actions/cache@v6
        if: steps.hone.outputs.commit
        with:
          path: ~/.local/hone
          key: hone-program-${{ runner.os }}-${{ runner.arch }}-${{ steps.hone.outputs.commit }}
      - name: Install hone
        env:
          URL: ${{ vars.HONE_GIT_URL }}
          COMMIT: ${{ steps.hone.outputs.commit }}
        run: command -v hone || cargo install --locked --root ~/.local/hone --git "$URL" --rev "$COMMIT" hone-build
      - uses: actions/cache/restore@v6
        id: results
        if: vars.HONE_REMOTE == ''
        with:
          path: ${{ runner.temp }}/hone-cache
          key: hone-@id@.${{ runner.arch }}.${{ github.run_id }}.${{ github.run_attempt }}
          restore-keys: hone-@id@.${{ runner.arch }}.
      - name: Run the builder
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
          BUILDER: @builder@
          FILE: @file@
          HONE_REMOTE: ${{ vars.HONE_REMOTE || format('file://{0}/hone-cache', runner.temp) }}
          HONE_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' && 'on' || 'off' }}
        run: |
          since=()
          if git cat-file -e "$BASE^{commit}" 2>/dev/null; then since=(--changed-since "$BASE"); fi
          hone ci run "$FILE" --verbose --logs "$RUNNER_TEMP/logs" --junit "$RUNNER_TEMP/logs/junit.xml" "${since[@]}" -- "$BUILDER"
      - name: Keep the 2 GB of results that were used last
        id: trimmed
        if: ${{ !cancelled() && steps.results.outcome == 'success' && github.event_name != 'pull_request' }}
        run: |
          mkdir -p "$RUNNER_TEMP/hone-cache" && cd "$RUNNER_TEMP/hone-cache"
          find . -type f -printf '%T@ %s %p\n' | sort -rn | awk '(sum += $2) > 2e9 { print $3 }' | xargs -r rm
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() && steps.trimmed.outcome == 'success' }}
        with:
          path: ${{ runner.temp }}/hone-cache
          key: ${{ steps.results.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v7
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
