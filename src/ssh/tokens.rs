//! Expands OpenSSH's `%` tokens in file names and commands.

use std::path::PathBuf;

use sha1::{Digest, Sha1};

use super::options::SshOptions;
use crate::controller::{Controller, Program};
use crate::value::{Error, Result};

pub(super) fn local_user(controller: &Controller) -> Option<&str> {
    controller.env("USER").or(controller.env("LOGNAME"))
}

/// Expands the tokens in a path, along with `~` and `${VARIABLE}`.
pub(super) fn expand_path(text: &str, options: &SshOptions, controller: &Controller) -> Result<PathBuf> {
    let variable = |name: &str| controller.env(name).filter(|_| text.contains("${"));
    let text = expand(&shellexpand::env_with_context_no_errors(text, variable), options, controller, |_| true)?;
    Ok(controller.absolute(text))
}

/// Expands the tokens in a shell command. Their values come from inventories, so a value that is special to the shell,
/// or that looks like a flag, is refused.
pub(super) fn shell_command(text: &str, options: &SshOptions, controller: &Controller) -> Result<Program> {
    let is_plain =
        |name: &str| !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || "._-:@/+=,%".contains(c));
    Ok(controller.program("/bin/sh").args(["-c", &expand(text, options, controller, is_plain)?]))
}

pub(super) fn expand(
    text: &str,
    options: &SshOptions,
    controller: &Controller,
    is_safe: fn(&str) -> bool,
) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text.chars());
    while let Some(character) = rest.next() {
        if character != '%' {
            expanded.push(character);
            continue;
        }
        let token = rest.next().unwrap_or(' ');
        let value = token_value(token, options, controller)?;
        if !is_safe(&value) {
            return Err(Error::new(format!("`%{token}` stands for `{value}`, which is not safe in a command")));
        }
        expanded.push_str(&value);
    }
    Ok(expanded)
}

fn token_value(token: char, options: &SshOptions, controller: &Controller) -> Result<String> {
    let local_hostname = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    Ok(match token {
        '%' => "%".into(),
        'C' => hex::encode(Sha1::digest(expand("%l%h%p%r", options, controller, |_| true)?)),
        'd' => controller.absolute("~").display().to_string(),
        'h' => options.host(),
        'i' => rustix::process::getuid().as_raw().to_string(),
        'k' => options.get("HostKeyAlias").unwrap_or(&options.alias).into(),
        'L' => local_hostname().split('.').take(1).collect(),
        'l' => local_hostname(),
        'n' => options.alias.clone(),
        'p' => options.port()?.to_string(),
        'r' => options.user(controller)?.into(),
        'u' => local_user(controller).ok_or_else(|| Error::new("`%u` needs the environment variable `USER`"))?.into(),
        _ => {
            return Err(
                Error::new(format!("an ssh option holds the unknown token `%{token}`")).hint("write `%%` for `%`")
            );
        }
    })
}
