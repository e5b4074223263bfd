//! OpenSSH's configuration files: `Host`, `Match` and `Include`.

use std::path::Path;

use super::options::Options;
use super::{Client, pattern, tokens};
use crate::controller::Controller;
use crate::value::{Error, Result};

const DEEPEST_INCLUDE: usize = 16;
/// Each with the folder in which its `Include`s are looked for.
const USUAL_FILES: [(&str, &str); 2] = [("~/.ssh/config", "~/.ssh"), ("/etc/ssh/ssh_config", "/etc/ssh")];

/// Adds what applies to the host, from the file that `-F` names or else from the user's and the machine's.
pub fn apply(options: &mut Options, client: &Client, controller: &Controller) -> Result<()> {
    let files: Vec<_> = match options.config_file.as_deref() {
        Some("none") => Vec::new(),
        Some(named) => vec![(controller.absolute(named), "~/.ssh")],
        None => {
            let usual = USUAL_FILES.into_iter().map(|(file, folder)| (controller.absolute(file), folder));
            usual.filter(|(file, _)| file.exists()).collect()
        }
    };
    let mut reader = Reader { options, client, controller, is_final: false, wants_final: false };
    files.iter().try_for_each(|(file, folder)| reader.read(file, folder, 0))?;
    if reader.wants_final {
        reader.is_final = true;
        files.iter().try_for_each(|(file, folder)| reader.read(file, folder, 0))?;
    }
    Ok(())
}

/// `Keyword value` or `Keyword=value`.
pub fn split_option(option: &str) -> (&str, &str) {
    let is_separator = |it: char| it == '=' || it.is_whitespace();
    let (keyword, value) = option.trim().split_once(is_separator).unwrap_or((option.trim(), ""));
    (keyword, value.trim_start_matches(is_separator))
}

pub struct Line {
    number: usize,
    /// In lower case.
    keyword: String,
    value: String,
    /// None if a quote is not closed.
    words: Option<Vec<String>>,
}

fn parse(text: &str) -> Vec<Line> {
    let line = |(line, number): (&str, usize)| {
        let (keyword, value) = split_option(line.trim_start_matches('\u{feff}'));
        let is_option = !keyword.is_empty() && !keyword.starts_with('#');
        is_option.then(|| Line {
            number,
            keyword: keyword.to_ascii_lowercase(),
            value: value.into(),
            words: shlex::split(value),
        })
    };
    text.lines().zip(1..).filter_map(line).collect()
}

struct Reader<'a> {
    options: &'a mut Options,
    client: &'a Client,
    controller: &'a Controller,
    /// `Match final` asks for a second pass, in which the host has the name that the first one gave it.
    wants_final: bool,
    is_final: bool,
}

impl Reader<'_> {
    fn read(&mut self, path: &Path, folder: &str, depth: usize) -> Result<()> {
        if depth > DEEPEST_INCLUDE {
            return Err(Error::new(format!("`{}` includes itself", path.display())));
        }
        let mut applies = true;
        let lines = self.client.0.config_files.get(path, self.controller, parse)?;
        for Line { number, keyword, value, words } in lines.iter() {
            let here = |error: Error| error.context(format!("`{}:{number}`", path.display()));
            let words = || words.as_deref().ok_or_else(|| here(Error::new("a quote is not closed")));
            match keyword.as_str() {
                "host" => {
                    let name = if self.is_final { self.options.host() } else { self.options.alias.clone() };
                    applies = pattern::list_matches(words()?.iter().map(String::as_str), &name);
                }
                "match" => applies = self.matches(words()?).map_err(here)?,
                _ if !applies => {}
                "include" => words()?.iter().try_for_each(|name| self.include(name, folder, depth + 1))?,
                "proxycommand" => self.options.add(keyword, value),
                _ => self.options.add(keyword, without_comment(value)),
            }
        }
        Ok(())
    }

    fn include(&mut self, name: &str, folder: &str, depth: usize) -> Result<()> {
        let files = self.controller.absolute(Path::new(if name.starts_with('~') { "" } else { folder }).join(name));
        let files = glob::glob(&files.to_string_lossy()).into_iter().flatten().flatten();
        files.filter(|file| !file.is_dir()).try_for_each(|file| self.read(&file, folder, depth))
    }

    /// A criterion that cannot be evaluated is an error, since its section may name a proxy.
    fn matches(&mut self, words: &[String]) -> Result<bool> {
        self.wants_final |= words.iter().any(|word| word.eq_ignore_ascii_case("final"));
        let (options, controller) = (&*self.options, self.controller);
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let (criterion, attached) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
            let mut argument = || {
                attached.or_else(|| words.next()).ok_or_else(|| Error::new(format!("`{criterion}` needs an argument")))
            };
            let names = |list: &str, name: &str| pattern::list_matches(list.split(','), name);
            let holds = match criterion.trim_start_matches('!').to_ascii_lowercase().as_str() {
                "all" => true,
                "canonical" | "final" => self.is_final,
                "host" => names(argument()?, &options.host()),
                "originalhost" => names(argument()?, &options.alias),
                "user" => names(argument()?, options.user(controller).unwrap_or_default()),
                "localuser" => names(argument()?, tokens::local_user(controller).unwrap_or_default()),
                "tagged" => names(argument()?, options.get("Tag").unwrap_or_default()),
                "exec" => {
                    // A daemon that the command starts must not hold the pipe of its standard output open.
                    let command = format!("exec >/dev/null; {}", argument()?);
                    let done = tokens::command(&command, options, controller)?.output_blocking();
                    done.map_err(|cause| Error::new(format!("cannot run `Match exec`: {cause}")))?.status.success()
                }
                _ => {
                    let error = Error::new(format!("runbook cannot evaluate `Match {criterion}`"));
                    let hint = "name a file without it with `-F` in `ansible_ssh_common_args`";
                    return Err(options.role.hint_at_variables(error, hint));
                }
            };
            if holds == criterion.starts_with('!') {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn without_comment(value: &str) -> &str {
    let starts_one =
        |at: &usize| value[..*at].ends_with([' ', '\t']) && value[..*at].matches('"').count().is_multiple_of(2);
    value.match_indices('#').map(|(at, _)| at).find(starts_one).map_or(value, |at| value[..at].trim_end())
}
