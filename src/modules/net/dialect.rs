//! Reads the host variables that say how to log in to a device, and how its command line differs from the default for
//! its platform.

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
        on_terminal_failure: failure_policy(variables, "ansible_network_terminal_errors")?.unwrap_or(OnFailure::Ignore),
        on_enable_failure: failure_policy(variables, "ansible_network_become_errors")?.unwrap_or(OnFailure::Fail),
    })
}

fn list_variable(variables: &ConnectionVariables, name: &str) -> Result<Vec<Value>> {
    Ok(variables.first_defined(&[name])?.map(|(_, value)| value.as_items().to_vec()).unwrap_or_default())
}

fn initial_answers(variables: &ConnectionVariables) -> Result<Vec<PromptAnswer>> {
    let replies = list_variable(variables, "ansible_terminal_initial_answer")?;
    let bare = variables.flag_variable("ansible_terminal_initial_prompt_newline")? == Some(false);
    let answer = |(index, prompt): (usize, &Value)| {
        let missing = || Error::new("`ansible_terminal_initial_prompt` needs `ansible_terminal_initial_answer`");
        let reply = replies.get(index).or(replies.first()).ok_or_else(|| missing().at(prompt.location()))?.to_string();
        // Inventories often write Enter as the two characters `\r` or `\n`.
        let reply = if [r"\r", r"\n"].contains(&reply.as_str()) { "\r".into() } else { reply };
        Ok(PromptAnswer { prompt: prompt.to_string(), reply, bare })
    };
    list_variable(variables, "ansible_terminal_initial_prompt")?.iter().enumerate().map(answer).collect()
}

/// Compiles the list in the variable `name`. Each item is a regular expression, or a mapping with a `pattern` and
/// Python's `flags`.
fn patterns(variables: &ConnectionVariables, name: &str) -> Result<Vec<Regex>> {
    let compile = |item: &Value| {
        let invalid = |what: String| Error::new(format!("`{name}` holds {what}")).at(item.location());
        let pattern = item.get("pattern").unwrap_or(item).as_str();
        let pattern = pattern.ok_or_else(|| invalid("an item with no `pattern`".into()))?;
        let flags = item.get("flags").map(Value::to_string).unwrap_or_default();
        let flags = flags.split('|').map(str::trim).filter(|flag| !flag.is_empty()).map(|flag| {
            Ok(match flag.trim_start_matches("re.") {
                "I" | "IGNORECASE" => "i",
                "M" | "MULTILINE" => "m",
                "S" | "DOTALL" => "s",
                "X" | "VERBOSE" => "x",
                _ => return Err(invalid(format!("the flag `{flag}`, which runbook does not support"))),
            })
        });
        compile_regex(&format!("(?{}){pattern}", flags.collect::<Result<String>>()?), RegexFlags::default())
            .map_err(|cause| invalid(format!("`{pattern}`, which is not a regular expression: {cause}")))
    };
    list_variable(variables, name)?.iter().map(compile).collect()
}

fn failure_policy(variables: &ConnectionVariables, name: &str) -> Result<Option<OnFailure>> {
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
