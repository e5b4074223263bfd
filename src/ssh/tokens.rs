//! OpenSSH's `%` tokens, in the names of files and in commands.

use std::path::PathBuf;

use sha1::{Digest, Sha1};

use super::options::Options;
use crate::controller::{Controller, Program};
use crate::value::{Error, Result};

pub fn local_user(controller: &Controller) -> Option<&str> {
    controller.env("USER").or(controller.env("LOGNAME"))
}

/// It may also hold `~` and `${VARIABLE}`.
pub fn path(text: &str, options: &Options, controller: &Controller) -> Result<PathBuf> {
    let variable = |name: &str| controller.env(name).filter(|_| text.contains("${"));
    let text = expand(&shellexpand::env_with_context_no_errors(text, variable), options, controller, |_| true)?;
    Ok(controller.absolute(text))
}

/// The text as a command for the shell. Names come from inventories, so one that the shell would act on is refused.
pub fn command(text: &str, options: &Options, controller: &Controller) -> Result<Program> {
    let is_plain =
        |name: &str| !name.starts_with('-') && name.chars().all(|it| it.is_alphanumeric() || "._-:@/+=,%".contains(it));
    Ok(controller.program("/bin/sh").args(["-c", &expand(text, options, controller, is_plain)?]))
}

pub fn expand(text: &str, options: &Options, controller: &Controller, is_safe: fn(&str) -> bool) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text.chars());
    while let Some(character) = rest.next() {
        if character != '%' {
            expanded.push(character);
            continue;
        }
        let token = rest.next().unwrap_or(' ');
        let value = value(token, options, controller)?;
        if !is_safe(&value) {
            return Err(Error::new(format!("`%{token}` stands for `{value}`, which is not safe in a command")));
        }
        expanded.push_str(&value);
    }
    Ok(expanded)
}

fn value(token: char, options: &Options, controller: &Controller) -> Result<String> {
    let machine = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    Ok(match token {
        '%' => "%".into(),
        'C' => hex::encode(Sha1::digest(expand("%l%h%p%r", options, controller, |_| true)?)),
        'd' => controller.absolute("~").display().to_string(),
        'h' => options.host(),
        'i' => rustix::process::getuid().as_raw().to_string(),
        'k' => options.get("HostKeyAlias").unwrap_or(&options.alias).into(),
        'L' => machine().split('.').take(1).collect(),
        'l' => machine(),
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
