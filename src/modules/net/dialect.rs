//! The variables that say how a device's command line differs from its platform's.

use fancy_regex::Regex;

use crate::contract::{Connection, ConnectionVariables, Context};
use crate::controller::config;
use crate::device::{CliDialect, DeviceAccess, OnFailure, PromptAnswer};
use crate::text::pattern::{RegexFlags, compile_regex};
use crate::value::{Error, Result, Value};

pub(super) fn access(connection: &Connection, context: &Context) -> Result<DeviceAccess> {
    let variables = ConnectionVariables(context);
    if variables.flag_variable("ansible_persistent_log_messages")? == Some(true) {
        context.controller().warn("runbook does not support `ansible_persistent_log_messages`", None);
    }
    Ok(DeviceAccess {
        ssh: connection.ssh_settings(),
        enable: connection.escalation.is_some(),
        enable_password: connection.escalation.as_ref().and_then(|escalation| escalation.password.clone()),
        idle_timeout: connection.command_timeout,
        dialect: dialect(&variables)?.into(),
    })
}

fn dialect(variables: &ConnectionVariables) -> Result<CliDialect> {
    Ok(CliDialect {
        initial_answers: initial_answers(variables)?,
        expects_all_initial: variables.flag_variable("ansible_terminal_initial_prompt_checkall")?.unwrap_or(false),
        prompts: patterns(variables, "ansible_terminal_stdout_re")?,
        errors: patterns(variables, "ansible_terminal_stderr_re")?,
        enable_questions: patterns(variables, "runbook_enable_prompt")?,
        quiet_period: variables.seconds(&["ansible_buffer_read_timeout"], config::PERSISTENT_BUFFER_READ_TIMEOUT)?,
        on_terminal_failure: on_failure(variables, "ansible_network_terminal_errors")?.unwrap_or(OnFailure::Ignore),
        on_enable_failure: on_failure(variables, "ansible_network_become_errors")?.unwrap_or(OnFailure::Fail),
    })
}

fn items(variables: &ConnectionVariables, name: &str) -> Result<Vec<Value>> {
    Ok(variables.first_defined(&[name])?.map(|(_, value)| value.as_items().to_vec()).unwrap_or_default())
}

fn initial_answers(variables: &ConnectionVariables) -> Result<Vec<PromptAnswer>> {
    let replies = items(variables, "ansible_terminal_initial_answer")?;
    let bare = variables.flag_variable("ansible_terminal_initial_prompt_newline")? == Some(false);
    let answer = |(at, prompt): (usize, &Value)| {
        let missing = || Error::new("`ansible_terminal_initial_prompt` needs `ansible_terminal_initial_answer`");
        let reply = replies.get(at).or(replies.first()).ok_or_else(|| missing().at(prompt.location()))?.to_string();
        // Inventories often give Enter as a backslash and a letter.
        let reply = if [r"\r", r"\n"].contains(&reply.as_str()) { "\r".into() } else { reply };
        Ok(PromptAnswer { prompt: prompt.to_string(), reply, bare })
    };
    items(variables, "ansible_terminal_initial_prompt")?.iter().enumerate().map(answer).collect()
}

/// Each is a regular expression, or a mapping with one as its `pattern` and Python's `flags`.
fn patterns(variables: &ConnectionVariables, name: &str) -> Result<Vec<Regex>> {
    let compile = |item: &Value| {
        let fault = |what: String| Error::new(format!("`{name}` holds {what}")).at(item.location());
        let pattern = item.get("pattern").unwrap_or(item).as_str();
        let pattern = pattern.ok_or_else(|| fault("an item with no `pattern`".into()))?;
        let flags = item.get("flags").map(Value::to_string).unwrap_or_default();
        let flags = flags.split('|').map(str::trim).filter(|flag| !flag.is_empty()).map(|flag| {
            Ok(match flag.trim_start_matches("re.") {
                "I" | "IGNORECASE" => "i",
                "M" | "MULTILINE" => "m",
                "S" | "DOTALL" => "s",
                "X" | "VERBOSE" => "x",
                _ => return Err(fault(format!("the flag `{flag}`, which runbook does not support"))),
            })
        });
        compile_regex(&format!("(?{}){pattern}", flags.collect::<Result<String>>()?), RegexFlags::default())
            .map_err(|cause| fault(format!("`{pattern}`, which is no regular expression: {cause}")))
    };
    items(variables, name)?.iter().map(compile).collect()
}

fn on_failure(variables: &ConnectionVariables, name: &str) -> Result<Option<OnFailure>> {
    let Some((_, value)) = variables.first_defined(&[name])? else { return Ok(None) };
    Ok(Some(match value.to_string().as_str() {
        "fail" => OnFailure::Fail,
        "warn" => OnFailure::Warn(variables.0.controller().clone()),
        "ignore" => OnFailure::Ignore,
        other => {
            let message = format!("`{name}` must be `fail`, `warn` or `ignore`, not `{other}`");
            return Err(Error::new(message).at(value.location()));
        }
    }))
}
