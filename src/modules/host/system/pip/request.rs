//! What a `pip` task asks for, as pip's own command line.

use std::sync::LazyLock;

use regex::Regex;

use crate::contract::Args;
use crate::modules::host::system::operation::safe_argument;
use crate::value::{Error, Result};

/// The options of `pip install` that say where packages come from and where they go, and whether each takes a value.
const SOURCE_OPTIONS: &[(&str, bool)] = &[
    ("-i", true),
    ("--index-url", true),
    ("--extra-index-url", true),
    ("-f", true),
    ("--find-links", true),
    ("--trusted-host", true),
    ("--proxy", true),
    ("--cert", true),
    ("--client-cert", true),
    ("--no-binary", true),
    ("--only-binary", true),
    ("--no-index", false),
    ("--no-build-isolation", false),
    ("--no-cache-dir", false),
    ("--isolated", false),
    ("--user", false),
    ("--break-system-packages", false),
];

pub(super) struct Request {
    /// The requirements in `name`, with `version` applied.
    pub packages: Vec<String>,
    pub extra_args: Vec<String>,
    /// All that follows `pip`.
    pub words: Vec<String>,
    pub removes: bool,
}

impl Request {
    pub(super) fn new(args: &Args) -> Result<Self> {
        let packages = packages(args)?;
        let extra_args = split_words(args, "extra_args", args.required_text("extra_args"))?;
        let verb = match args.required_text("state") {
            "absent" => "uninstall -y",
            "latest" => "install -U",
            "forcereinstall" => "install -U --force-reinstall",
            _ => "install",
        };
        let removes = args.text("state") == Some("absent");
        let editable = (args.flag("editable") && !removes).then_some("-e");
        // A task may end `extra_args` with `-e` as well.
        let options = extra_args.iter().map(String::as_str).filter(|word| Some(*word) != editable);
        let named = packages.iter().flat_map(|package| editable.into_iter().chain([package.as_str()]));
        let file = args.non_empty_text("requirements").into_iter().flat_map(|file| ["-r", file]);
        let words = verb.split(' ').chain(options).chain(named).chain(file).map(str::to_owned).collect();
        Ok(Self { packages, extra_args, words, removes })
    }

    /// The extra arguments that an undo needs in order to find and install the earlier versions.
    pub(super) fn source_options(&self) -> Vec<&str> {
        let (mut kept, mut words) = (Vec::new(), self.extra_args.iter().map(String::as_str));
        while let Some(word) = words.next() {
            if let Some((option, takes_value)) = SOURCE_OPTIONS.iter().find(|(option, _)| is_option(word, option)) {
                kept.push(word);
                kept.extend((*takes_value && word == *option).then(|| words.next()).flatten());
            }
        }
        kept
    }

    pub(super) fn has_option(&self, options: &[&str]) -> bool {
        self.words.iter().any(|word| options.iter().any(|option| is_option(word, option)))
    }

    /// Whether pip would write to a project's directory even in a dry run.
    pub(super) fn builds_in_place(&self) -> bool {
        let is_directory = |package: &String| {
            let is_path = package.starts_with(['/', '.']) || package.contains("file:");
            is_path && ![".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip"].iter().any(|suffix| package.ends_with(suffix))
        };
        self.has_option(&["-e", "--editable"]) || self.packages.iter().any(is_directory)
    }
}

/// Whether the word is the option, with or without its value.
fn is_option(word: &str, option: &str) -> bool {
    word.strip_prefix(option).is_some_and(|rest| rest.is_empty() || rest.starts_with('=') || option.len() == 2)
}

pub(super) fn split_words(args: &Args, option: &str, text: &str) -> Result<Vec<String>> {
    let unclosed = || Error::new(format!("`{option}` has a quote that is not closed")).at(args.location(option));
    // A `#` starts no comment here: it is part of many URLs.
    let words = shlex::split(&text.replace('#', "\0")).ok_or_else(unclosed)?;
    Ok(words.iter().map(|word| word.replace('\0', "#")).collect())
}

/// A comma separates packages, but also the limits of one version range and the extras of one package.
fn packages(args: &Args) -> Result<Vec<String>> {
    let mut packages = Vec::<String>::new();
    for part in args.texts("name").iter().flat_map(|name| name.split(',')).map(str::trim) {
        let is_in_extras = |last: &String| last.rfind('[') > last.rfind(']');
        match packages.last_mut() {
            Some(last)
                if part.starts_with(['<', '>', '=', '!', '~']) && !part.starts_with("~/") || is_in_extras(last) =>
            {
                last.extend([",", part]);
            }
            // pip reads this as the option and its value, and playbooks rely on that.
            _ if part.starts_with("-e ") => packages.push(part.into()),
            _ => packages.push(safe_argument(args, "name", part)?.into()),
        }
    }
    let Some(version) = args.non_empty_text("version").map(str::trim) else { return Ok(packages) };
    let refusal = match &mut packages[..] {
        _ if args.text("state") == Some("latest") => "version is incompatible with state=latest",
        [] => return Ok(packages),
        [package] if !package.split(';').next().unwrap_or_default().contains(['<', '>', '=', '/']) => {
            let operator = if version.starts_with(['<', '>', '=', '!', '~']) { "" } else { "==" };
            package.insert_str(package.find(';').unwrap_or(package.len()), &format!("{operator}{version}"));
            return Ok(packages);
        }
        [_] => "The 'version' argument conflicts with the version or the address in `name`",
        _ => "'version' argument is ambiguous when `name` has several packages; put each version after its name",
    };
    Err(Error::new(refusal).at(args.location("version")))
}

/// The name by which pip compares packages.
pub(super) fn normalize(name: &str) -> String {
    name.to_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

/// The normalized name in a requirement and what follows it, or `None` for a path or a URL.
pub(super) fn split_requirement(requirement: &str) -> Option<(String, &str)> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([A-Za-z0-9][\w.-]*)\s*((?:[\[(<>=!~;][^/]*)?)$").expect("the pattern is valid")
    });
    let (_, [name, rest]) = NAMED.captures(requirement)?.extract();
    (![".whl", ".tar.gz", ".zip"].iter().any(|suffix| name.ends_with(suffix))).then(|| (normalize(name), rest))
}
