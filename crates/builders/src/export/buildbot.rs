//! A Python module for a Buildbot master.

use super::{file_flag, list, literal};
use crate::recipe::slug;
use crate::{Builder, BuilderFile};
use hone_base::path;

const START: &str = r#""""Builders for Buildbot, from `hone ci export buildbot`. Its workers need hone and git.

In master.cfg, once c["workers"] is set:

    import hone_builders
    hone_builders.configure(c, "URL OF THE REPOSITORY")
"""

from fnmatch import fnmatchcase

from buildbot.plugins import schedulers, steps, util

BUILDERS = [
"#;
const END: &str = r#"]


def touches(paths):
    """Errs towards yes: here a * also matches a slash."""

    def matches(file, path):
        wide = path.replace("**/", "*")
        # A change within a submodule is listed as the submodule.
        return (file + "/").startswith(path + "/") or path.startswith(file + "/") or fnmatchcase(file, wide) or fnmatchcase(file, wide + "/*")

    return lambda change: not paths or not change.files or any(matches(file, path) for file in change.files for path in paths)


def configure(c, repository, branch="main"):
    """Adds each builder, a scheduler for changes to its paths, and one named `force`, or `force-hone` if that is taken."""
    all_workers = [worker.name for worker in c["workers"]]
    for it in BUILDERS:
        factory = util.BuildFactory([
            steps.Git(repourl=repository, branch=branch, mode="incremental", submodules=True),
            steps.ShellCommand(name="hone", command=it["command"], timeout=None, logEnviron=False, haltOnFailure=True),
        ])
        c.setdefault("builders", []).append(util.BuilderConfig(
            name=it["name"],
            tags=it["tags"],
            workernames=it["workers"] or all_workers,
            builddir="hone-" + it["id"],
            collapseRequests=it["collapse"],
            factory=factory,
        ))
        c.setdefault("schedulers", []).append(schedulers.SingleBranchScheduler(
            name="changes-" + it["id"],
            change_filter=util.ChangeFilter(branch=branch),
            builderNames=[it["name"]],
            fileIsImportant=touches(it["paths"]),
        ))
    force = "force-hone" if any(it.name == "force" for it in c["schedulers"]) else "force"
    c["schedulers"].append(schedulers.ForceScheduler(name=force, builderNames=[it["name"] for it in BUILDERS]))
"#;

pub fn buildbot(builder_file: &BuilderFile, builders: &[&Builder]) -> String {
    let prefix = builder_file.path_in_repository();
    let file = file_flag(builder_file);
    let entry = |builder: &&Builder| {
        let from_top = |name: &String| match path::canonical(format!("{prefix}{name}").as_bytes()) {
            top if top == b"." => "*".into(),
            inner => String::from_utf8_lossy(&inner).into_owned(),
        };
        let paths = builder_file.paths_of(builder);
        let fields = [
            ("name", literal(&builder.name)),
            ("id", literal(&slug(&builder.name))),
            ("tags", list(&builder.tags)),
            ("workers", list(&builder.workers)),
            ("collapse", if builder.collapses { "True" } else { "False" }.into()),
            ("paths", list(&paths.iter().map(from_top).collect::<Vec<_>>())),
            ("command", list(&["hone", "ci", "run", &file, "--verbose", "--", &builder.name])),
        ];
        let lines = fields.map(|(name, value)| format!("        \"{name}\": {value},\n"));
        format!("    {{\n{}    }},\n", lines.concat())
    };
    format!("{START}{}{END}", builders.iter().map(entry).collect::<String>())
}
