//! The `deb822_repository` module.

use std::path::Path;

use itertools::Itertools;

use super::{STATE_PARAM, hide_url_credentials, is_present, key_source, openpgp};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::map;
use crate::modules::host::files::system_file::{SystemFiles, single_line};
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::files::StatRequest;
use crate::value::{Error, Map, Result, Value};

const WORDS: ParamKind = ParamKind::List(&ParamKind::Text);

/// The options that become fields of the file, in the order in which Ansible writes them.
const FIELDS: &[Param] = &[
    Param::new("allow_downgrade_to_insecure", ParamKind::Bool, "Accept it even if it stops being signed."),
    Param::new("allow_insecure", ParamKind::Bool, "Accept it without a signature."),
    Param::new("allow_weak", ParamKind::Bool, "Accept a weak signature."),
    Param::new("architectures", WORDS, "The architectures to fetch lists for."),
    Param::new("by_hash", ParamKind::Bool, "Fetch lists by their checksum."),
    Param::new("check_date", ParamKind::Bool, "Refuse a release from the future."),
    Param::new("check_valid_until", ParamKind::Bool, "Refuse a release that has expired."),
    Param::new("components", WORDS, "The components, such as `main`."),
    Param::new("date_max_future", ParamKind::Int, "The seconds by which a release may be ahead of the clock."),
    Param::new("enabled", ParamKind::Bool, "Whether apt uses it."),
    Param::new("inrelease_path", ParamKind::Text, "Where `InRelease` is, relative to its usual place."),
    Param::new("languages", WORDS, "The languages of the descriptions to fetch."),
    Param::new("name", ParamKind::Text, "Its name, from which its files get theirs.").required(),
    Param::new("pdiffs", ParamKind::Bool, "Update lists with patches."),
    Param::new("signed_by", ParamKind::Text, "A key's URL, a keyring's path, fingerprints, or an armored key."),
    Param::new("suites", WORDS, "The suites, such as `stable`, or a path that ends in `/`."),
    Param::new("targets", WORDS, "The kinds of list to fetch."),
    Param::new("trusted", ParamKind::Bool, "Trust it whatever its signature."),
    Param::new("types", ParamKind::List(&ParamKind::Choice(&["deb", "deb-src"])), "The kinds of package.")
        .default("deb"),
    Param::new("uris", WORDS, "The addresses of the archive."),
];

/// The indexes of what is read.
const SOURCES: usize = 0;
const ARMORED_KEY: usize = 1;
const BINARY_KEY: usize = 2;
const GIVEN_KEYRING: usize = 3;

pub(super) struct Deb822Repository;

pub(super) struct Observed {
    files: SystemFiles,
    /// What the URL in `signed_by` gave.
    key: Option<Vec<u8>>,
}

impl Module for Deb822Repository {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.deb822_repository"],
        summary: "Keeps a `.sources` file for apt, and its signing key. It does not update the package lists.",
        params: &[
            FIELDS,
            &[STATE_PARAM, Param::new("mode", ParamKind::Any, "The permissions of the file.").default("0644")],
        ],
        returns: &[
            ("repo", "The text of the file."),
            ("dest", "Its path. The result also has its `mode`, `owner`, `uid`, `group`, `gid`, `size` and `state`."),
            ("key_filename", "The path of the key."),
        ],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        hide_url_credentials(&args.texts("uris").join(" "), context);
        let stem = file_stem(args)?;
        let signed_by = args.text("signed_by").filter(|_| is_present(args)).unwrap_or_default();
        let paths = [
            format!("/etc/apt/sources.list.d/{stem}.sources"),
            format!("/etc/apt/keyrings/{stem}.asc"),
            format!("/etc/apt/keyrings/{stem}.gpg"),
        ];
        let paths = paths.iter().map(String::as_str).chain(signed_by.starts_with('/').then_some(signed_by));
        let requests = paths.map(|path| StatRequest::literal(Path::new(path))).collect_vec();
        let files = SystemFiles::read(args, context, host, requests).await?;
        let mut key = None;
        if signed_by.contains("://") && !openpgp::is_armored(signed_by.as_bytes()) {
            let read = key_source::read(signed_by.trim(), args, context, host).await;
            key = Some(read.map_err(|error| error.context("Could not fetch signed_by key"))?.unwrap_or_default());
        }
        Ok(Observed { files, key })
    }

    fn plan(args: &Args, Observed { files, key }: &Observed) -> Result<Plan<HostOperation>> {
        let sources = files.link(SOURCES);
        let mut result = map! { "dest" => sources.path.as_path() };
        let no_mode = Args::default();
        let mut planner = files.planner(&no_mode);
        if !is_present(args) {
            [SOURCES, ARMORED_KEY, BINARY_KEY].into_iter().try_for_each(|index| planner.remove(files.link(index)))?;
            result.overlay(&map! { "repo" => Value::Null, "key_filename" => files.link(BINARY_KEY).path.as_path() });
            return Ok(planner.finish(result));
        }
        let key_path = match key {
            Some(key) => {
                let index = if openpgp::is_armored(key) { ARMORED_KEY } else { BINARY_KEY };
                planner.create_readable_parents(files.file(index))?;
                planner.write_bytes(files.file(index), key.clone(), Some(0o644))?;
                files.link(index).path.to_str()
            }
            None => {
                args.text("signed_by").filter(|path| path.starts_with('/') && files.file(GIVEN_KEYRING).node.is_some())
            }
        };
        let text = stanza(args, key_path)?;
        let mut changes = planner.finish(Map::new()).changes;
        let mut planner = files.planner(args);
        planner.write_bytes(files.file(SOURCES), text.clone().into(), Some(0o644))?;
        changes.extend(planner.finish(Map::new()).changes);
        result.overlay(&map! { "repo" => text, "key_filename" => key_path });
        Ok(Plan { result, changes })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: host, observed, applied, result } = input;
        let mut node = observed.files.file(SOURCES).node.clone();
        if !applied.is_empty() && !context.check_mode {
            let request = StatRequest::literal(&observed.files.link(SOURCES).path);
            node.clone_from(&SystemFiles::read(args, context, host, [request]).await?.file(0).node);
        }
        if let Some(node) = node {
            result.overlay(&node.result_fields());
        }
        Ok(())
    }
}

/// The name in lower case, with `-` for spaces and underscores, and without any other character that apt might refuse.
fn file_stem(args: &Args) -> Result<String> {
    let name = args.required_text("name").to_lowercase();
    let parts = name.split(|character: char| character == '_' || character.is_whitespace()).collect_vec();
    let is_kept = |(index, part): &(usize, &&str)| !part.is_empty() || *index == 0 || *index == parts.len() - 1;
    let mut stem = parts.iter().enumerate().filter(is_kept).map(|(_, part)| part).join("-");
    stem.retain(|character| character.is_ascii_alphanumeric() || character == '-');
    if stem.is_empty() {
        return Err(Error::new("`name` needs a letter or a digit, to name the file").at(args.location("name")));
    }
    Ok(stem)
}

fn stanza(args: &Args, key_path: Option<&str>) -> Result<String> {
    let mut text = String::new();
    for Param { name: option, .. } in FIELDS {
        let Some(value) = args.get(option) else { continue };
        let capitalized = |word: &str| word[..1].to_uppercase() + &word[1..];
        let field = match *option {
            "name" => "X-Repolib-Name".into(),
            "uris" => "URIs".into(),
            _ => option.split('_').map(capitalized).join("-"),
        };
        let value = match (*option, value.as_bool(), key_path) {
            (_, Some(flag), _) => if flag { "yes" } else { "no" }.into(),
            ("signed_by", _, Some(path)) => path.into(),
            _ => args.texts(option).join(" "),
        };
        if *option == "signed_by" && value.contains('\n') {
            let lines = value.lines().map(str::trim).map(|line| if line.is_empty() { "." } else { line });
            text += &format!("{field}:\n    {}\n", lines.format("\n    "));
        } else {
            let separator = if value.is_empty() { "" } else { " " };
            text += &format!("{field}:{separator}{}\n", single_line(args, option, value.trim_end_matches('\n'))?);
        }
    }
    Ok(text)
}
