//! The `known_hosts` module.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use itertools::Itertools;
use sha1::{Digest, Sha1};

use super::encoding::Encoding;
use super::options::DesiredAttributes;
use super::planner::FilePlanner;
use super::result_diff::DiffForm;
use super::{FileModule, edit};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Rule, Spec};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{StatResults, WriteOptions};
use crate::ssh::host_field_matches;
use crate::value::{Error, Map, Result};

pub(super) struct KnownHosts;

impl FileModule for KnownHosts {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.known_hosts"],
        summary: "Adds, replaces or removes a host's keys in a `known_hosts` file.",
        params: &[&[
            Param::new("name", ParamKind::Text, "The host, as `[name]:port` if its port is not 22.")
                .aliases(&["host"])
                .required(),
            Param::new(
                "key",
                ParamKind::Text,
                "Whole lines for the file. Without it, `absent` removes all the host's keys.",
            ),
            Param::new("path", ParamKind::Text, "The file to edit.").default("~/.ssh/known_hosts"),
            Param::new("hash_host", ParamKind::Bool, "Write a hash in place of the host's name.").default("false"),
            Param::new("state", ParamKind::Choice(&["absent", "present"]), "Whether the file should have it.")
                .default("present"),
        ]],
        rules: &[Rule::RequiredIf("state", "present", &["key"])],
        returns: &[("path", "The file. The result also has its attributes and the task's options.")],
        ..Spec::BASE
    };
    const DIFF_FORM: DiffForm = DiffForm::Content;
    type Observation = StatResults;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<StatResults> {
        edit::observe(args, context, host).await
    }

    fn plan(args: &Args, stats: &StatResults) -> Result<Plan<HostOperation>> {
        let path_state = stats.entries[0].resolved();
        let mut planner = FilePlanner::new(stats);
        let old = Encoding::Utf8.decode(edit::file_content(path_state)?.unwrap_or_default())?;
        let new = edit_keys(args, &old).map_err(|error| error.at(args.location("key")))?;
        if new != old {
            planner.ensure_file(
                path_state,
                &Encoding::Utf8.encode(&new)?.into(),
                &DesiredAttributes::default(),
                &WriteOptions::default(),
            )?;
        }
        let mut result: Map =
            ["name", "key", "hash_host", "state"].into_iter().map(|option| (option, args.get(option))).collect();
        result.insert("path", stats.entries[0].unresolved().path.as_path());
        Ok(planner.finish_describing(path_state, result))
    }
}

/// One line of a `known_hosts` file.
struct HostKeyLine<'a> {
    text: &'a str,
    /// The marker at the start of the line, such as `@revoked`.
    marker: Option<&'a str>,
    hosts: &'a str,
    algorithm: &'a str,
    key: &'a str,
}

impl<'a> HostKeyLine<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.split_whitespace().peekable();
        let marker = words.next_if(|word| word.starts_with('@'));
        let (hosts, algorithm, key) = words.next_tuple()?;
        (!hosts.starts_with('#')).then_some(Self { text, marker, hosts, algorithm, key })
    }

    fn is_hashed(&self) -> bool {
        self.hosts.starts_with("|1|")
    }

    /// The line with its host name hashed. The salt is derived from the key, so that a plan shows the same line that
    /// the run writes.
    fn hashed(&self, name: &str) -> String {
        let salt = Sha1::digest(self.key);
        let mac = Hmac::<Sha1>::new_from_slice(&salt).expect("HMAC takes a key of any length");
        let hash = BASE64_STANDARD.encode(mac.chain_update(name).finalize().into_bytes());
        let hosts = format!("|1|{}|{hash}", BASE64_STANDARD.encode(salt));
        let rest = self.text.split_whitespace().skip(1 + usize::from(self.marker.is_some()));
        self.marker.into_iter().chain([hosts.as_str()]).chain(rest).join(" ")
    }
}

fn edit_keys(args: &Args, old: &str) -> Result<String> {
    let name = args.required_text("name").to_lowercase();
    let is_present = args.text("state") == Some("present");
    let hash_host = args.flag("hash_host");
    let is_for_host = |line: &HostKeyLine| host_field_matches(line.hosts, &name);
    let keys = args.required_text("key").lines().filter_map(HostKeyLine::parse).collect_vec();
    if (is_present || args.non_empty_text("key").is_some()) && !keys.iter().any(is_for_host) {
        return Err(Error::new(format!("`key` has no line for `{name}`")).hint("write it as `HOST ALGORITHM KEY`"));
    }
    let is_same = |key: &HostKeyLine, line: &HostKeyLine| {
        let is_hashed = is_for_host(key) && (hash_host || key.is_hashed());
        (key.marker, key.algorithm, key.key) == (line.marker, line.algorithm, line.key)
            && if is_hashed { line.is_hashed() && is_for_host(line) } else { key.hosts == line.hosts }
    };
    let lines = old.lines().filter_map(HostKeyLine::parse).collect_vec();
    let missing = keys.iter().filter(|key| !is_present || !lines.iter().any(|line| is_same(key, line))).collect_vec();
    // A host has one key for each algorithm. A line with a marker is removed only if `key` lists that line.
    let should_remove = |line: &HostKeyLine| {
        let replaces_line = |key: &&HostKeyLine| key.marker.is_none() && key.algorithm == line.algorithm;
        if keys.iter().any(|key| is_same(key, line)) {
            !is_present
        } else {
            line.marker.is_none() && is_for_host(line) && (keys.is_empty() || missing.iter().any(replaces_line))
        }
    };
    let mut new: String = old
        .split_inclusive('\n')
        .filter(|text| !HostKeyLine::parse(text).is_some_and(|line| should_remove(&line)))
        .collect();
    for key in missing.iter().filter(|_| is_present) {
        edit::ensure_final_newline(&mut new);
        new += &if hash_host && is_for_host(key) { key.hashed(&name) } else { key.text.to_owned() };
        new.push('\n');
    }
    Ok(new)
}
