//! What a process inherits, as a value. A program reads its own once, and passes that on.

use crate::path;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The variables that differ from one shell or CI run to the next. A `*` stands for any ending.
/// They count only for a command that names them.
pub const VOLATILE: &str = "_ PWD OLDPWD SHLVL PATH TERM TERM_* COLORTERM COLUMNS LINES SSH_* TMUX* STY \
    WINDOWID DISPLAY WAYLAND_DISPLAY XDG_SESSION_* DBUS_* MAKEFLAGS MFLAGS MAKELEVEL MAKE_TERM* NINJA* \
    HONE_* HOSTNAME INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID VSCODE_* MALLOC_PERTURB_ \
    CI CI_* GITHUB_* RUNNER_* ACTIONS_* GITLAB_* BUILDKITE* CIRCLE* TRAVIS* APPVEYOR* DRONE* CIRRUS_* \
    BITBUCKET_* TEAMCITY_* JENKINS_* HUDSON_* BUILD_ID BUILD_NUMBER BUILD_TAG BUILD_URL BUILD_DISPLAY_NAME \
    BUILD_BUILD* BUILD_SOURCE* BUILD_CONTAINERID SYSTEM_JOB* SYSTEM_PLANID SYSTEM_TIMELINEID AGENT_* \
    JOB_ID JOB_URL JOB_NAME RUN_ID RUN_DISPLAY_URL RUN_*_URL NODE_NAME NODE_LABELS EXECUTOR_NUMBER \
    GIT_COMMIT GIT_BRANCH GIT_PREVIOUS_* CHANGE_* BRANCH_NAME CODEBUILD_* SEMAPHORE_* WOODPECKER_* \
    bamboo_* TRACEPARENT AWS_*";

pub fn is_volatile(name: &[u8]) -> bool {
    static PATTERNS: LazyLock<Vec<(&str, Option<&str>)>> = LazyLock::new(|| {
        let split = |it: &'static str| {
            it.split_once('*').map_or((it, None), |(start, end)| (start, Some(end)))
        };
        VOLATILE.split_ascii_whitespace().map(split).collect()
    });
    PATTERNS.iter().any(|(start, end)| {
        let rest = name.strip_prefix(start.as_bytes());
        rest.is_some_and(|rest| end.map_or(rest.is_empty(), |end| rest.ends_with(end.as_bytes())))
    })
}

#[derive(Clone, Default)]
pub struct Environment {
    /// Absolute, and with no link in it. Relative paths start here.
    pub directory: PathBuf,
    pub variables: BTreeMap<Vec<u8>, Vec<u8>>,
    pub umask: u32,
}

impl Environment {
    pub fn variable(&self, name: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.variables.get(name.as_ref()).map(Vec::as_slice)
    }

    pub fn os_str(&self, name: impl AsRef<[u8]>) -> Option<&OsStr> {
        self.variable(name).map(|it| path::from_bytes(it).as_os_str())
    }

    /// `None` also for a value that is not UTF-8.
    pub fn text(&self, name: impl AsRef<[u8]>) -> Option<&str> {
        str::from_utf8(self.variable(name)?).ok()
    }

    /// For a variable that means nothing when it is empty.
    pub fn non_empty(&self, name: &str) -> Option<&OsStr> {
        self.os_str(name).filter(|it| !it.is_empty())
    }

    /// With the variables that a command gets.
    #[must_use]
    pub fn of(&self, command: &crate::Command) -> Self {
        let mut variables =
            if command.is_isolated { BTreeMap::new() } else { self.variables.clone() };
        let bytes = |text: &OsStr| text.as_encoded_bytes().to_vec();
        variables.extend(command.variables.iter().map(|(name, value)| (bytes(name), bytes(value))));
        Self { directory: self.directory.clone(), variables, umask: self.umask }
    }

    pub fn home(&self) -> Option<&Path> {
        self.non_empty("HOME").map(Path::new)
    }
}
