//! The `authorized_key` module.

use std::path::Path;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::encoding::Encoding;
use super::mode::FileMode;
use super::options::DesiredAttributes;
use super::planner::{DesiredTimes, FilePlanner};
use super::result_diff::DiffForm;
use super::{FileModule, MAX_EDIT_SIZE, edit};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{StatRequest, StatResults, WriteOptions};
use crate::value::{Error, Map, Result};

pub(super) struct AuthorizedKey;

const PARAMS: &[Param] = &[
    Param::new("user", ParamKind::Text, "The user whose keys they are.").required(),
    Param::new("key", ParamKind::Text, "Public keys, one a line, or a URL from which the host gets them.").required(),
    Param::new("path", ParamKind::Text, "The file to edit. By default `.ssh/authorized_keys` in the user's home."),
    Param::new("state", ParamKind::Choice(&["absent", "present"]), "Whether the file should have them.")
        .default("present"),
    Param::new("exclusive", ParamKind::Bool, "Remove all other lines.").default("false"),
    Param::new("key_options", ParamKind::Text, "The options to put before each key."),
    Param::new("comment", ParamKind::Text, "The comment to put after each key, in place of its own."),
    Param::new("manage_dir", ParamKind::Bool, "Make the file's directory, and keep it private to the user.")
        .default("true"),
    Param::new("follow", ParamKind::Bool, "Write to where a link at `path` leads, and keep the link.").default("false"),
    Param::new("validate_certs", ParamKind::Bool, "Check the certificate of an `https` URL.").default("true"),
];

pub(super) struct Observed {
    /// The first entry is the file, and the second is its directory.
    stats: StatResults,
    keys: String,
}

impl FileModule for AuthorizedKey {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.posix.authorized_key"],
        summary: "Adds or removes the SSH keys with which a user may log in.",
        params: &[PARAMS],
        returns: &[("keyfile", "The path of the file. The result also has the task's options.")],
        ..Spec::BASE
    };
    const DIFF_FORM: DiffForm = DiffForm::Content;
    type Observation = Observed;

    async fn observe(args: &Args, _: &Context, host: &HostReader) -> Result<Observed> {
        let [file, directory] = match args.non_empty_text("path") {
            None => [".ssh/authorized_keys", ".ssh"].map(StatRequest::in_home),
            Some(path) => {
                let path = host.expand(path).await?;
                let directory = Path::new(&path).parent().filter(|parent| !parent.as_os_str().is_empty());
                [Path::new(&path), directory.unwrap_or(Path::new("."))].map(StatRequest::literal)
            }
        };
        let requests = [file.with_content(MAX_EDIT_SIZE), directory];
        let stats = host.files().stat(&requests, args.text("user"), None).await?;
        let keys = read_keys(args, host).await.map_err(|error| error.at(args.location("key")))?;
        Ok(Observed { stats, keys })
    }

    fn plan(args: &Args, Observed { stats, keys }: &Observed) -> Result<Plan<HostOperation>> {
        let user = stats.user(args.required_text("user"));
        let user = user.map_err(|error| error.context("Failed to lookup user").at(args.location("user")))?;
        let file = &stats.entries[0];
        let directory = &stats.entries[1];
        let mut planner = FilePlanner::new(stats);
        let old = Encoding::Utf8.decode(edit::file_content(file.resolved())?.unwrap_or_default())?;
        let new = edit_keys(args, keys, &old).map_err(|error| error.at(args.location("key")))?;
        let mut result: Map = PARAMS.iter().map(|param| (param.name, args.get(param.name))).collect();
        result.insert("keyfile", file.unresolved().path.as_path());
        if file.unresolved().path.as_os_str().is_empty() {
            if user.id.is_some() {
                return Err(Error::new(format!("`{}` has no home", user.name)).at(args.location("user")));
            }
            // The user does not exist, which is allowed only in check mode, where an earlier task may create the user.
            result.insert("changed", new.is_some());
            return Ok(planner.finish(result));
        }
        let path_state = if args.flag("follow") { file.resolved() } else { file.unresolved() };
        if let Some(new) = new {
            let is_private =
                file.resolved().node.as_ref().is_some_and(|node| !node.owner.is_same(&user) && node.mode & 0o004 == 0);
            if is_private && path_state.link_target().is_some() {
                return Err(
                    path_state.error("is a link to a file of another user, and is not replaced by a copy of that")
                );
            }
            let group = stats.primary_gid.map(|id| id.to_string());
            let private = |bits| DesiredAttributes {
                mode: Some(FileMode::Exact(bits)),
                owner: Some(user.name.clone()),
                group: group.clone(),
                ..DesiredAttributes::default()
            };
            if args.flag("manage_dir") {
                planner.ensure_directory(directory.resolved(), &private(0o700), &DesiredTimes::default())?;
                let managed = if args.flag("follow") { directory.resolved() } else { directory.unresolved() };
                planner.ensure_attributes([managed], &private(0o700), &DesiredTimes::default())?;
            }
            planner.ensure_parents(path_state, &DesiredAttributes::default())?;
            planner.ensure_file(
                path_state,
                &Encoding::Utf8.encode(&new)?.into(),
                &private(0o600),
                &WriteOptions::default(),
            )?;
        }
        Ok(if args.non_empty_text("path").is_some() {
            planner.finish_describing(path_state, result)
        } else {
            planner.finish(result)
        })
    }
}

/// The text of the `key` option, or of the file or URL that the option names.
async fn read_keys(args: &Args, host: &HostReader) -> Result<String> {
    let key = args.required_text("key");
    let bytes = if let Some(path) = key.strip_prefix("file://") {
        let stats = host.files().stat(&[StatRequest::new(path).with_content(MAX_EDIT_SIZE)], None, None).await?;
        let path_state = stats.entries[0].resolved();
        edit::file_content(path_state)?.ok_or_else(|| edit::missing_file_error(path_state))?.to_vec()
    } else if key.starts_with("http://") || key.starts_with("https://") {
        host.files().download(key.trim(), args.flag("validate_certs")).await?
    } else {
        return Ok(key.to_owned());
    };
    Encoding::Utf8.decode(&bytes)
}

/// One line of an `authorized_keys` file.
#[derive(Clone, Copy)]
struct KeyLine<'a> {
    options: &'a str,
    algorithm: &'a str,
    data: &'a str,
    comment: &'a str,
}

impl<'a> KeyLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            let line = r#"^((?:[^\s"]|"(?:\\.|[^"\\])*")+\s+)??((?:ssh|ecdsa|sk|rsa|webauthn)-\S+)\s+(\S+)\s*(.*)$"#;
            Regex::new(line).expect("the pattern is valid")
        });
        let found = LINE.captures(line.trim()).filter(|_| !line.trim().starts_with('#'))?;
        let [options, algorithm, data, comment] =
            [1, 2, 3, 4].map(|index| found.get(index).map_or("", |group| group.as_str().trim()));
        Some(Self { options, algorithm, data, comment })
    }

    fn options(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        static OPTION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?:[^,"]|"(?:\\.|[^"\\])*")+"#).expect("the pattern is valid"));
        OPTION.find_iter(self.options).map(|found| found.as_str().trim())
    }

    fn is_equivalent(&self, other: &Self) -> bool {
        (self.algorithm, self.data) == (other.algorithm, other.data)
            && self.comment.split_whitespace().eq(other.comment.split_whitespace())
            && self.options().sorted().eq(other.options().sorted())
    }

    fn to_line(self) -> String {
        let line = format!("{} {} {} {}\n", self.options().join(","), self.algorithm, self.data, self.comment);
        line.trim_start().to_owned()
    }
}

/// Returns the file's new text, or `None` if the file already has the right keys.
fn edit_keys(args: &Args, key_lines: &str, old: &str) -> Result<Option<String>> {
    let [options, comment] = ["key_options", "comment"].map(|name| args.text(name).map(str::trim));
    if [options, comment].iter().flatten().any(|text| text.contains('\n')) {
        return Err(Error::new("`key_options` and `comment` cannot hold a line break"));
    }
    if options.is_some_and(|options| KeyLine::parse(&format!("{} ssh-rsa A", options.replace(", ", ","))).is_none()) {
        return Err(Error::new("`key_options` has a quote that is not closed, or a space outside quotes"));
    }
    let mut keys = Vec::new();
    for (number, line) in
        (1..).zip(key_lines.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
    {
        // The line is not shown, since a private key may have been given by mistake.
        let key =
            KeyLine::parse(line).ok_or_else(|| Error::new(format!("line {number} of `key` is not a public key")))?;
        keys.retain(|earlier: &KeyLine| earlier.data != key.data);
        keys.push(KeyLine { options: options.unwrap_or(key.options), comment: comment.unwrap_or(key.comment), ..key });
    }
    let is_present = args.text("state") == Some("present");
    let should_keep = |line: &&str| match KeyLine::parse(line)
        .and_then(|found| Some((keys.iter().find(|key| key.data == found.data)?, found)))
    {
        Some((desired, found)) => is_present && desired.is_equivalent(&found),
        None => !(is_present && args.flag("exclusive")),
    };
    let kept = old.lines().filter(should_keep).collect_vec();
    let is_kept =
        |key: &KeyLine| kept.iter().filter_map(|line| KeyLine::parse(line)).any(|found| found.is_equivalent(key));
    let added = keys.iter().filter(|key| is_present && !is_kept(key)).map(|line| line.to_line()).collect_vec();
    if added.is_empty() && kept.len() == old.lines().count() {
        return Ok(None);
    }
    let normalize = |line: &&str| KeyLine::parse(line).map_or_else(|| format!("{line}\n"), |key| key.to_line());
    Ok(Some(kept.iter().map(normalize).chain(added).collect()))
}
