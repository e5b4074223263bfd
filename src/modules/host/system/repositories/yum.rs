//! The `yum_repository` module.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{STATE_PARAM, hide_url_credentials, is_present};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, Rule, Spec};
use crate::map;
use crate::modules::host::files::Download;
use crate::modules::host::files::system_file::{SystemFiles, file_text, single_line};
use crate::modules::host::system::snapshot::warn_of_missing;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::files::{PathState, StatRequest};
use crate::value::{Error, Result};

const LIST: ParamKind = ParamKind::List(&ParamKind::Text);

const fn setting(name: &'static str, kind: ParamKind) -> Param {
    Param::new(name, kind, "The setting of that name.")
}

const fn text(name: &'static str) -> Param {
    setting(name, ParamKind::Text)
}

const fn flag(name: &'static str) -> Param {
    setting(name, ParamKind::Bool)
}

/// The options that become settings of the section, in the order in which Ansible writes them.
const SETTINGS: &[Param] = &[
    flag("async"),
    text("bandwidth"),
    setting("baseurl", LIST),
    text("cost"),
    flag("countme"),
    text("deltarpm_metadata_percentage"),
    text("deltarpm_percentage"),
    flag("enabled"),
    flag("enablegroups"),
    setting("exclude", LIST).aliases(&["excludepkgs"]),
    setting("failovermethod", ParamKind::Choice(&["roundrobin", "priority"])),
    text("gpgcakey"),
    flag("gpgcheck"),
    setting("gpgkey", LIST),
    setting("http_caching", ParamKind::Choice(&["all", "packages", "none"])),
    text("include"),
    setting("includepkgs", LIST),
    setting("ip_resolve", ParamKind::Choice(&["4", "6", "IPv4", "IPv6", "whatever"])),
    flag("keepalive"),
    setting("keepcache", ParamKind::Choice(&["0", "1"])),
    text("metadata_expire"),
    setting(
        "metadata_expire_filter",
        ParamKind::Choice(&["never", "read-only:past", "read-only:present", "read-only:future"]),
    ),
    text("metalink"),
    text("mirrorlist"),
    text("mirrorlist_expire"),
    flag("module_hotfixes"),
    Param::new("description", ParamKind::Text, "The setting `name`."),
    text("password").secret(),
    text("priority"),
    flag("protect"),
    text("proxy"),
    text("proxy_password").secret(),
    text("proxy_username"),
    flag("repo_gpgcheck"),
    text("retries"),
    flag("s3_enabled"),
    flag("skip_if_unavailable"),
    flag("ssl_check_cert_permissions"),
    text("sslcacert").aliases(&["ca_cert"]),
    text("sslclientcert").aliases(&["client_cert"]),
    text("sslclientkey").aliases(&["client_key"]),
    flag("sslverify").aliases(&["validate_certs"]),
    text("throttle"),
    text("timeout"),
    text("ui_repoid_vars"),
    text("username"),
];

const PARAMS: &[Param] = &[
    Param::new("name", ParamKind::Text, "The repository's id, which names its section.").required(),
    Param::new("file", ParamKind::Text, "The file, without `.repo`. By default `name`."),
    Param::new("reposdir", ParamKind::Text, "The directory of the file.").default("/etc/yum.repos.d"),
    STATE_PARAM,
];

/// The section whose settings all others inherit.
const DEFAULT_SECTION: &str = "DEFAULT";

type Section = IndexMap<String, String>;

pub(super) struct YumRepository;

impl Module for YumRepository {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.yum_repository"],
        summary: "Keeps a repository in a `.repo` file for dnf or yum. A change drops the file's comments.",
        params: &[PARAMS, SETTINGS, Download::PARAMS],
        rules: &[
            Rule::RequiredIf("state", "present", &["baseurl", "mirrorlist", "metalink"]),
            Rule::RequiredIf("state", "present", &["description"]),
        ],
        returns: &[("repo", "The option `name`."), ("state", "The option of that name.")],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = SystemFiles;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<SystemFiles> {
        hide_url_credentials(&section(args).values().join(" "), context);
        let name = single_line(args, "name", args.required_text("name"))?;
        if name.is_empty() || name == DEFAULT_SECTION {
            return Err(Error::new("`name` cannot be empty or `DEFAULT`").at(args.location("name")));
        }
        let directory = args.required_text("reposdir");
        let file = StatRequest::new(directory).join(format!("{}.repo", args.non_empty_text("file").unwrap_or(name)));
        let files = SystemFiles::read(args, context, host, [file, StatRequest::new(directory)]).await?;
        if !files.file(1).is_directory() {
            if !(context.check_mode && host.simulated_system().has_changes()) {
                let message = format!("Repo directory '{directory}' does not exist.");
                return Err(Error::new(message).at(args.location("reposdir")));
            }
            warn_of_missing(context, &format!("the directory `{directory}`"));
        }
        Ok(files)
    }

    fn plan(args: &Args, files: &SystemFiles) -> Result<Plan<HostOperation>> {
        let (file, name) = (files.file(0), args.required_text("name"));
        let old_text = file_text(file)?;
        let old = parse(old_text.as_deref().unwrap_or_default(), file)?;
        let mut new = old.clone();
        new.shift_remove(name);
        new.extend(is_present(args).then(|| (name.into(), section(args))));
        let mut planner = files.planner(args);
        if effective(&old, name) == effective(&new, name) {
            // The task's attributes may still differ.
            old_text.map(|text| planner.write(file, &text)).transpose()?;
        } else if new.keys().all(|name| name == DEFAULT_SECTION) {
            planner.remove(files.link(0))?;
        } else {
            planner.write(file, &render(&new))?;
        }
        Ok(planner.finish(map! { "repo" => name, "state" => args.text("state") }))
    }
}

fn section(args: &Args) -> Section {
    let given = SETTINGS.iter().filter_map(|param| Some((param.name, args.get(param.name)?)));
    let settings = given.map(|(option, value)| match (option, value.as_bool()) {
        (_, Some(flag)) => (option.into(), u8::from(flag).to_string()),
        ("description", _) => ("name".into(), value.to_string()),
        ("baseurl" | "gpgkey", _) => (option.into(), args.texts(option).join("\n")),
        _ => (option.into(), args.texts(option).join(" ")),
    });
    settings.collect()
}

/// The settings of a repository as dnf reads them, with those that it inherits.
fn effective<'a>(sections: &'a IndexMap<String, Section>, name: &str) -> Option<BTreeMap<&'a str, String>> {
    let settings = sections.get(DEFAULT_SECTION).into_iter().flatten().chain(sections.get(name)?);
    Some(settings.map(|(key, value)| (key.as_str(), value.trim().lines().map(str::trim).join("\n"))).collect())
}

/// A line that is indented further than the setting above it continues that setting's value.
fn parse(text: &str, file: &PathState) -> Result<IndexMap<String, Section>> {
    let mut sections = IndexMap::<String, Section>::new();
    let (mut section, mut setting) = (None, None::<(String, usize)>);
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
        if content.starts_with(['#', ';']) {
            continue;
        }
        let settings = section.and_then(|name: &str| sections.get_mut(name));
        let continued = setting.as_ref().filter(|(_, start)| indent > *start || content.is_empty());
        let header = content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']'));
        match (settings, continued, header, content.split_once(['=', ':'])) {
            (Some(settings), Some((key, _)), ..) => settings.entry(key.clone()).or_default().extend(["\n", content]),
            _ if content.is_empty() => {}
            (_, _, Some((name, _)), _) => {
                sections.entry(name.into()).or_default();
                (section, setting) = (Some(name), None);
            }
            (Some(settings), _, _, Some((key, value))) => {
                let key = key.trim_end().to_lowercase();
                settings.insert(key.clone(), value.trim_start().into());
                setting = Some((key, indent));
            }
            _ => return Err(file.error(&format!("has neither a section nor a setting of one in line {}", index + 1))),
        }
    }
    for value in sections.values_mut().flat_map(IndexMap::values_mut) {
        value.truncate(value.trim_end().len());
    }
    Ok(sections)
}

/// Each further line of a value is indented, so that no value can add a setting or a section.
fn render(sections: &IndexMap<String, Section>) -> String {
    let render_section = |(name, settings): (&String, &Section)| {
        let indented = |value: &str| value.replace("\r\n", "\n").replace(['\r', '\n'], "\n\t");
        let lines: String = settings.iter().map(|(key, value)| format!("{key} = {}\n", indented(value))).collect();
        format!("[{name}]\n{lines}\n")
    };
    sections.iter().sorted_by_key(|(name, _)| *name != DEFAULT_SECTION).map(render_section).collect()
}
