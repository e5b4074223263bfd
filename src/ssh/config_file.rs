//! Reads OpenSSH's configuration files, with their `Host`, `Match` and `Include` lines.

use std::path::Path;

use super::options::SshOptions;
use super::{SshClient, pattern, tokens};
use crate::controller::Controller;
use crate::value::{Error, Result};

const MAX_INCLUDE_DEPTH: usize = 16;
/// Each default file, and the directory in which its `Include` lines look for relative paths.
const DEFAULT_CONFIG_FILES: [(&str, &str); 2] = [("~/.ssh/config", "~/.ssh"), ("/etc/ssh/ssh_config", "/etc/ssh")];

/// Adds the options that apply to the host. They come from the file that `-F` names, or else from the user's file and
/// the system's.
pub(super) fn apply(options: &mut SshOptions, client: &SshClient, controller: &Controller) -> Result<()> {
    let files: Vec<_> = match options.config_file.as_deref() {
        Some("none") => Vec::new(),
        Some(named) => vec![(controller.absolute(named), "~/.ssh")],
        None => {
            let defaults =
                DEFAULT_CONFIG_FILES.into_iter().map(|(file, directory)| (controller.absolute(file), directory));
            defaults.filter(|(file, _)| file.exists()).collect()
        }
    };
    let mut reader = SshConfigReader { options, client, controller, is_final_pass: false, needs_final_pass: false };
    files.iter().try_for_each(|(file, directory)| reader.read(file, directory, 0))?;
    if reader.needs_final_pass {
        reader.is_final_pass = true;
        files.iter().try_for_each(|(file, directory)| reader.read(file, directory, 0))?;
    }
    Ok(())
}

/// Splits `Keyword value` or `Keyword=value`.
pub(super) fn split_option(option: &str) -> (&str, &str) {
    let is_separator = |c: char| c == '=' || c.is_whitespace();
    let (keyword, value) = option.trim().split_once(is_separator).unwrap_or((option.trim(), ""));
    (keyword, value.trim_start_matches(is_separator))
}

pub(super) struct SshConfigLine {
    number: usize,
    /// The keyword, in lower case.
    keyword: String,
    value: String,
    /// The value split into words, or `None` if it has an unclosed quote.
    words: Option<Vec<String>>,
}

fn parse(text: &str) -> Vec<SshConfigLine> {
    let line = |(line, number): (&str, usize)| {
        let (keyword, value) = split_option(line.trim_start_matches('\u{feff}'));
        let is_option = !keyword.is_empty() && !keyword.starts_with('#');
        is_option.then(|| SshConfigLine {
            number,
            keyword: keyword.to_ascii_lowercase(),
            value: value.into(),
            words: shlex::split(value),
        })
    };
    text.lines().zip(1..).filter_map(line).collect()
}

struct SshConfigReader<'a> {
    options: &'a mut SshOptions,
    client: &'a SshClient,
    controller: &'a Controller,
    /// Whether a `Match final` has asked for a second pass. In that pass, `Host` lines match the `HostName` that the
    /// first pass set.
    needs_final_pass: bool,
    is_final_pass: bool,
}

impl SshConfigReader<'_> {
    fn read(&mut self, path: &Path, directory: &str, depth: usize) -> Result<()> {
        if depth > MAX_INCLUDE_DEPTH {
            return Err(Error::new(format!("`{}` includes itself", path.display())));
        }
        let mut applies = true;
        let lines = self.client.0.config_files.get(path, self.controller, parse)?;
        for SshConfigLine { number, keyword, value, words } in lines.iter() {
            let at_line = |error: Error| error.context(format!("`{}:{number}`", path.display()));
            let words = || words.as_deref().ok_or_else(|| at_line(Error::new("a quote is not closed")));
            match keyword.as_str() {
                "host" => {
                    let name = if self.is_final_pass { self.options.host() } else { self.options.alias.clone() };
                    applies = pattern::list_matches(words()?.iter().map(String::as_str), &name);
                }
                "match" => applies = self.evaluate_match(words()?).map_err(at_line)?,
                _ if !applies => {}
                "include" => words()?.iter().try_for_each(|name| self.include(name, directory, depth + 1))?,
                "proxycommand" => self.options.add(keyword, value),
                _ => self.options.add(keyword, without_comment(value)),
            }
        }
        Ok(())
    }

    fn include(&mut self, name: &str, directory: &str, depth: usize) -> Result<()> {
        let files = self.controller.absolute(Path::new(if name.starts_with('~') { "" } else { directory }).join(name));
        let files = glob::glob(&files.to_string_lossy()).into_iter().flatten().flatten();
        files.filter(|file| !file.is_dir()).try_for_each(|file| self.read(&file, directory, depth))
    }

    /// Evaluates a `Match` line. An unsupported criterion is an error, because skipping its section could skip a proxy.
    fn evaluate_match(&mut self, words: &[String]) -> Result<bool> {
        self.needs_final_pass |= words.iter().any(|word| word.eq_ignore_ascii_case("final"));
        let (options, controller) = (&*self.options, self.controller);
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let (criterion, attached) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
            let mut argument = || {
                attached.or_else(|| words.next()).ok_or_else(|| Error::new(format!("`{criterion}` needs an argument")))
            };
            let list_matches = |list: &str, name: &str| pattern::list_matches(list.split(','), name);
            let is_match = match criterion.trim_start_matches('!').to_ascii_lowercase().as_str() {
                "all" => true,
                "canonical" | "final" => self.is_final_pass,
                "host" => list_matches(argument()?, &options.host()),
                "originalhost" => list_matches(argument()?, &options.alias),
                "user" => list_matches(argument()?, options.user(controller).unwrap_or_default()),
                "localuser" => list_matches(argument()?, tokens::local_user(controller).unwrap_or_default()),
                "tagged" => list_matches(argument()?, options.get("Tag").unwrap_or_default()),
                "exec" => {
                    // A daemon that the command starts must not hold the pipe of its standard output open.
                    let command = format!("exec >/dev/null; {}", argument()?);
                    let done = tokens::shell_command(&command, options, controller)?.output_blocking();
                    done.map_err(|cause| Error::new(format!("cannot run `Match exec`: {cause}")))?.status.success()
                }
                _ => {
                    let error = Error::new(format!("runbook cannot evaluate `Match {criterion}`"));
                    let hint = "name a file without it with `-F` in `ansible_ssh_common_args`";
                    return Err(options.role.add_inventory_hint(error, hint));
                }
            };
            if is_match == criterion.starts_with('!') {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn without_comment(value: &str) -> &str {
    let starts_comment =
        |at: &usize| value[..*at].ends_with([' ', '\t']) && value[..*at].matches('"').count().is_multiple_of(2);
    value.match_indices('#').map(|(at, _)| at).find(starts_comment).map_or(value, |at| value[..at].trim_end())
}
