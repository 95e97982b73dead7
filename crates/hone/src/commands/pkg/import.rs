//! `hone pkg import`.

use crate::commands::output::print;
use anyhow::Result;
use hone_base::Environment;
use hone_pkg::Affects;
use hone_pkg_import::Imported;
use hone_session::Meter;
use std::path::Path;

pub fn import(from: &Path, to: &Path, json: bool, environment: &Environment) -> Result<i32> {
    let all =
        Meter::during("importing recipes", environment, |_| hone_pkg_import::import(from, to))?;
    let written: Vec<_> =
        all.iter().filter(|it| it.skipped.is_none()).map(Imported::affects).collect();
    let count = |most: Option<Affects>| written.iter().filter(|&&it| it <= most).count();
    let (whole, buildable, solvable) =
        (count(None), count(Some(Affects::Dependents)), count(Some(Affects::Build)));
    if json {
        let counts = serde_json::json!({"written": written.len(), "with_all_directives": solvable, "buildable": buildable, "whole": whole});
        print(&format!("{:#}\n", serde_json::json!({"counts": counts, "recipes": all})));
        return Ok(0);
    }
    let mut text = String::new();
    for imported in &all {
        if let Some(reason) = &imported.skipped {
            text += &format!("{}: skipped: {reason}\n", imported.file);
        }
        for omission in &imported.unconverted {
            let effect = match omission.affects {
                Affects::Nothing => format!("{} builds without it", imported.name),
                Affects::Dependents => format!("what depends on {} cannot be built", imported.name),
                Affects::Branch => {
                    format!("a build of {} that gets there is refused", imported.name)
                }
                Affects::Build => format!("{} is marked as unbuildable", imported.name),
                Affects::Solve => format!("{} lacks a directive", imported.name),
            };
            let when = if omission.when.is_empty() || omission.affects == Affects::Nothing {
                String::new()
            } else {
                format!(" when {}", omission.when.join(" and "))
            };
            let (file, line, reason) = (&omission.file, omission.line, &omission.reason);
            text += &format!("{file}:{line}: {reason} ({effect}{when})\n");
        }
    }
    let noun = if written.len() == 1 { "recipe" } else { "recipes" };
    text += &format!(
        "Imported {} {noun} into {}: {solvable} with all directives, {buildable} buildable, {whole} whole.\n",
        written.len(),
        to.display()
    );
    print(&text);
    Ok(0)
}
