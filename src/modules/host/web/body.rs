//! Builds the request body of the `uri` module.

use crate::contract::{Args, Context};
use crate::modules::host::target::HostReader;
use crate::value::json::{self, JsonStyle};
use crate::value::{Error, ErrorKind, Result, Value};

const FORM_CONTENT_TYPE: &str = "application/x-www-form-urlencoded";

/// Returns the body, if there is one, and the default `Content-Type`, which the task's headers may override.
pub(super) async fn from_args(
    args: &Args,
    context: &Context,
    host: &HostReader,
) -> Result<(Option<Vec<u8>>, Option<&'static str>)> {
    let format = args.required_text("body_format");
    let given = args.get("body").filter(|body| !body.is_null());
    let body = match (args.text("src"), given) {
        _ if format == "form-multipart" => {
            let error = Error::of_kind(ErrorKind::Unsupported, "runbook does not support `form-multipart`");
            return Err(error.at(args.location("body_format")));
        }
        (Some(path), _) if args.flag("remote_src") => Some(read_on_host(path, host).await?),
        (Some(name), _) => {
            let path = context.scope.find_file("files", name).map_err(|error| error.at(args.location("src")))?;
            Some(context.controller().read(&path)?.0)
        }
        (None, None) => None,
        (None, Some(body)) => Some(encode(body, format).map_err(|error| error.at(args.location("body")))?),
    };
    let content_type =
        if format == "json" { Some("application/json") } else { body.as_ref().map(|_| FORM_CONTENT_TYPE) };
    Ok((body, content_type))
}

/// In check mode, the content includes the changes that earlier tasks simulated.
async fn read_on_host(path: &str, host: &HostReader) -> Result<Vec<u8>> {
    let simulated = if host.is_check_mode() { host.files().read_simulated(path).await? } else { None };
    match simulated {
        Some(bytes) => Ok(bytes),
        None => host.read(path).await,
    }
}

fn encode(body: &Value, format: &str) -> Result<Vec<u8>> {
    Ok(match (body, format) {
        (Value::Bytes(bytes), _) => bytes.to_vec(),
        (Value::Text(text), _) => text.as_bytes().into(),
        (_, "json") => json::dump(body, &JsonStyle { ensure_ascii: true, ..JsonStyle::default() }).into(),
        (_, "form-urlencoded") => encode_form(body)?.into(),
        (Value::Map(_) | Value::List(_), _) => {
            return Err(Error::new(format!("`body` is {}, which cannot be sent as it is", body.kind()))
                .hint("set `body_format` to `json` or `form-urlencoded`"));
        }
        _ => body.to_string().into(),
    })
}

fn encode_form(body: &Value) -> Result<String> {
    let invalid = || Error::new("a form must be a mapping, or a list of pairs");
    let pairs: Vec<(&Value, &Value)> = match body.as_map() {
        Some(map) => map.iter().collect(),
        None => {
            let pairs = body.as_items().iter().map(|pair| match pair.as_list() {
                Some([name, value]) => Ok((name, value)),
                _ => Err(invalid()),
            });
            pairs.collect::<Result<_>>()?
        }
    };
    let mut form = form_urlencoded::Serializer::new(String::new());
    for (name, values) in pairs {
        for value in values.as_items().iter().filter(|value| !value.is_null()) {
            form.append_pair(&name.to_string(), &value.to_string());
        }
    }
    Ok(form.finish())
}
