//! A directory from which CTest runs the project's tests behind a wrapper, or with another time
//! limit. It has an option for neither: its `--timeout` is only for tests that have none.

use super::syntax::literal;
use crate::generator::TestRun;
use anyhow::Result;
use bstr::ByteSlice;
use hone_base::layout::STATE_DIRECTORY;
use hone_base::{Digest, OrCannot, publish, publish_link};
use std::fs;
use std::path::{Path, PathBuf};

/// Passing each argument by its own variable keeps those that are empty or have a semicolon.
const ADD_TEST: &str = r#"function(add_test name)
  string(SHA256 hone_id "${name}")
  set(hone_call "_add_test(\"\${name}\"")
  if(DEFINED hone_${hone_id})
    string(APPEND hone_call " ${hone_wrapper} ${hone_${hone_id}}")
  endif()
  math(EXPR hone_last "${ARGC} - 1")
  foreach(hone_index RANGE 1 ${hone_last})
    string(APPEND hone_call " \"\${ARGV${hone_index}}\"")
  endforeach()
  cmake_language(EVAL CODE "${hone_call})")
endfunction()
"#;

pub fn write(build: &Path, run: &TestRun<'_>, limit: Option<u64>) -> Result<PathBuf> {
    let (directory, mut tests) = (build.join(STATE_DIRECTORY).join("ctest"), String::new());
    let spell = |file: &Path| literal(&file.to_string_lossy());
    if let Some(wrapper) = run.wrapper {
        let words: Vec<_> = wrapper.iter().map(|it| spell(it.as_ref())).collect();
        tests += &format!("set(hone_wrapper {})\n{ADD_TEST}", literal(&words.join(" ")));
        let mut counts = foldhash::HashMap::<_, usize>::default();
        run.tests.iter().for_each(|it| *counts.entry(&it.name).or_default() += 1);
        for (index, test) in run.tests.iter().enumerate() {
            if counts[&test.name] == 1 && !test.command.is_empty() && !test.changes_loader() {
                tests += &format!("set(hone_{} {index})\n", Digest::of(test.name.as_bytes()));
            }
        }
    }
    tests += &format!("subdirs({})\n", spell(build));
    if let Some(seconds) = limit {
        let names: Vec<_> = run.tests.iter().map(|it| literal(&it.name)).collect();
        tests +=
            &format!("set_tests_properties({} PROPERTIES TIMEOUT {seconds})\n", names.join("\n"));
    }
    let custom = format!("include({} OPTIONAL)\n", spell(&build.join("CTestCustom.cmake")));
    // It has the default time limit. With `BuildDirectory`, CTest would go back there.
    let dart = fs::read(build.join("DartConfiguration.tcl")).unwrap_or_default();
    let dart =
        bstr::concat(dart.lines_with_terminator().filter(|it| !it.starts_with(b"BuildDirectory:")));
    for (name, text) in [
        ("CTestTestfile.cmake", tests.as_bytes()),
        ("CTestCustom.cmake", custom.as_bytes()),
        ("DartConfiguration.tcl", &dart),
    ] {
        let file = directory.join(name);
        publish(&file, text).or_cannot("write", &file)?;
    }
    // Its logs, and its record of times and failures, stay where users and CTest look for them.
    let (link, logs) = (directory.join("Testing"), build.join("Testing"));
    hone_base::remove_tree(&link);
    fs::create_dir_all(&logs)
        .and_then(|()| publish_link(&link, &logs))
        .or_cannot("make the link", &link)?;
    Ok(directory)
}
