//! Which credentials a server gets. A project is someone else's text, so it can neither supply them nor
//! choose where they go.

use super::Sources;
use crate::settings_file::SettingsFile;
use anyhow::{Result, anyhow};
use hone_remote::{Address, Keys};

pub const HEADERS: &str = "remote.headers";
pub const TOKEN: &str = "remote.token-file";
pub const HELPER: &str = "remote.credential-helper";
pub const CA: &str = "remote.ca-file";
pub const CERTIFICATE: &str = "remote.cert-file";
pub const KEY: &str = "remote.key-file";
const CREDENTIALS: [&str; 5] = [HEADERS, TOKEN, HELPER, CERTIFICATE, KEY];
const ADDRESS: &str = "remote.address";
const ALLOW: &str = "remote.allow";
const CLEARTEXT: &str = "remote.allow-cleartext";

/// Where the credentials for one server may come from.
pub struct Grant {
    pub sources: Sources,
    pub keys: Keys,
    /// What was left out, and how to have it sent.
    pub withheld: Option<String>,
}

/// `endpoint` is the server of a bucket, unless that is Amazon's.
pub fn grant(all: &Sources, address: &Address, endpoint: Option<&Address>) -> Result<Grant> {
    let (users, projects) = (all.only(true, |it| it.is_users), all.only(false, |it| !it.is_users));
    let (variables, file) = (all.only(true, |_| false), all.only(false, |it| it.is_users));
    let names_it = |sources: &Sources| {
        sources.text(ADDRESS).map(|it| Address::parse(it.0.trim()).as_ref() == Ok(address))
    };
    let allowed = allowed(&users)?;
    let is_allowed = allowed.contains(address);
    let is_users_endpoint = |it: &&Address| {
        allowed.contains(it) || users.endpoint().is_ok_and(|own| own.as_ref() == Some(it))
    };
    let strange_endpoint = endpoint.filter(|it| !is_users_endpoint(it));
    let variables_may_go = is_allowed || names_it(&variables).or(names_it(&file)) == Some(true);
    let file_may_go = is_allowed || names_it(&file).or(names_it(&variables)) == Some(true);
    let is_exposed =
        endpoint.unwrap_or(address).is_exposed() && users.optional_switch(CLEARTEXT)? != Some(true);
    let is_safe = !is_exposed && strange_endpoint.is_none();

    let sources = all.only(variables_may_go && is_safe, |it| it.is_users && file_may_go && is_safe);
    // Amazon's keys are not named with any address, so they go where the variables do.
    let keys = if matches!(address, Address::S3(..)) { all.keys()? } else { Keys::Anonymous };
    let has_keys = !matches!(keys, Keys::Anonymous);
    let keys_may_go = variables_may_go && is_safe;
    let is_left_out = |key: &&str| users.text(key).is_some() && sources.text(key).is_none();
    let mut lines = Vec::new();
    if CREDENTIALS.iter().any(is_left_out) || (has_keys && !keys_may_go) {
        let is_unknown = ((has_credentials(&variables) || has_keys) && !variables_may_go)
            || (has_credentials(&file) && !file_may_go);
        let unknown = is_unknown.then_some(address).into_iter().chain(strange_endpoint);
        let unknown: Vec<_> = unknown.map(|it| format!("{:?}", it.to_string())).collect();
        lines.extend((!unknown.is_empty()).then(|| format!("allow = [{}]", unknown.join(", "))));
        lines.extend(is_exposed.then(|| "allow-cleartext = true  # it has no TLS".to_owned()));
    }
    let own = SettingsFile::users_path(&all.environment).unwrap_or_default();
    let mut notes = Vec::new();
    if !lines.is_empty() {
        notes.push(format!(
            "your credentials were not sent to {address}. If they are meant for it, add to {}:\n  [remote]\n  {}",
            own.display(),
            lines.join("\n  ")
        ));
    }
    let grant =
        Grant { sources, keys: if keys_may_go { keys } else { Keys::Anonymous }, withheld: None };
    // Certificates of the project's choosing would let it pose as the server.
    let ignored = CREDENTIALS.into_iter().chain(grant.has_credentials().then_some(CA));
    let ignored = ignored.filter(|key| users.text(key).is_none());
    notes.extend(ignored.filter_map(|key| projects.text(key)).map(|(_, name)| {
        let own = own.display();
        format!("{name} is ignored in a project's file; move it to {own}, with the address")
    }));
    Ok(Grant { withheld: (!notes.is_empty()).then(|| notes.join("\n")), ..grant })
}

impl Grant {
    pub fn has_credentials(&self) -> bool {
        has_credentials(&self.sources) || !matches!(self.keys, Keys::Anonymous)
    }
}

fn has_credentials(sources: &Sources) -> bool {
    CREDENTIALS.iter().any(|key| sources.text(key).is_some())
}

fn allowed(users: &Sources) -> Result<Vec<Address>> {
    let Some((list, name)) = users.text(ALLOW) else { return Ok(Vec::new()) };
    let entries = list.split(',').map(str::trim).filter(|it| !it.is_empty());
    entries
        .map(|it| Address::parse(it).map_err(|reason| anyhow!("each of {name} {reason}")))
        .collect()
}
