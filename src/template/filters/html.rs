//! Jinja's filters for HTML and XML.

use itertools::Itertools;

use super::input::{self, stringify};
use super::{Filter, PluginCall};
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.escape", "ansible.builtin.e"], &[], |value, _| Ok(escape_html(value).into())),
    Filter::new(&["ansible.builtin.forceescape"], &[], |value, _| Ok(escape_html(value).into())),
    Filter::new(&["ansible.builtin.safe"], &[], |value, _| Ok(value.to_string().into())),
    Filter::new(&["ansible.builtin.striptags"], &[], striptags),
    Filter::new(&["ansible.builtin.xmlattr"], &["autospace"], xmlattr),
    Filter::new(&["ansible.builtin.urlize"], &["trim_url_limit", "nofollow", "target", "rel", "extra_schemes"], urlize),
];

fn escape_html(value: &Value) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&#39;"), ('"', "&#34;")];
    entities.iter().fold(value.to_string(), |text, (c, entity)| text.replace(*c, entity))
}

fn striptags(value: &Value, _: &PluginCall) -> Result<Value> {
    let (text, _) =
        PythonRegex::new("(?s)<!--.*?-->|<[^>]*>", RegexFlags::default())?.replace(&stringify(value), "", 0)?;
    Ok(html_escape::decode_html_entities(&text.split_whitespace().join(" ")).as_ref().into())
}

fn xmlattr(value: &Value, call: &PluginCall) -> Result<Value> {
    let mut text = String::new();
    for (name, content) in input::mapping(value)?.iter().filter(|(_, content)| !content.is_null()) {
        if input::text(name)?.contains(|c: char| c.is_ascii_whitespace() || "/>=".contains(c)) {
            return Err(Error::new(format!("`{name}` cannot be the name of an attribute")));
        }
        text += &format!(" {}=\"{}\"", escape_html(name), escape_html(content));
    }
    Ok(if call.flag("autospace", true) { &text } else { text.trim_start() }.into())
}

/// Splits a word into its leading brackets, its core, and its trailing brackets and punctuation.
fn split_punctuation(word: &str) -> Result<[&str; 3]> {
    let around =
        PythonRegex::new(r"(?s)^((?:[(]|&lt;)*)(.*?)(?:[).,\s]|&gt;)*\Z", RegexFlags::default())?.search(word)?;
    let Some(core) = around.and_then(|found| found.get(2)) else { return Ok(["", word, ""]) };
    let start = core.start();
    let mut end = core.end();
    for (open, close) in [("(", ")"), ("&lt;", "&gt;")] {
        let unclosed = word[start..end].matches(open).count().saturating_sub(word[start..end].matches(close).count());
        end += word[end..].match_indices(close).take(unclosed).last().map_or(0, |(index, _)| index + close.len());
    }
    Ok([&word[..start], &word[start..end], &word[end..]])
}

fn urlize(value: &Value, call: &PluginCall) -> Result<Value> {
    const WEB: &str = r"(?ix) (?: (?:https?://|www\.) (?:[\w%-]+\.)* (?:[a-z]{2,63}|xn--[\w%]{2,59})
        | (?:[\w%-]{2,63}\.)+ (?:com|net|int|edu|gov|org|info|mil)
        | https?:// (?: \d{1,3}(?:\.\d{1,3}){3} | \[[\da-f:]+\] ) )  (?::\d{1,5})?  (?:[/?\#]\S*)?";
    let web = PythonRegex::new(WEB, RegexFlags::default())?;
    let mail = PythonRegex::new(r"[^\s:]+@\w[\w.-]*\.\w+", RegexFlags::default())?;
    let relations =
        call.text_or("rel", "")?.split_whitespace().chain(call.flag("nofollow", false).then_some("nofollow"));
    let mut attributes =
        format!(" rel=\"{}\"", escape_html(&relations.chain(["noopener"]).sorted().dedup().join(" ").into()));
    attributes.extend(call.get("target").map(|target| format!(" target=\"{}\"", escape_html(target))));
    let schemes = call.get("extra_schemes").map_or(&[][..], Value::as_items);
    let longest = call.size("trim_url_limit", usize::MAX)?;
    let mut out = String::new();
    for word in escape_html(value).split_inclusive(char::is_whitespace) {
        let [before, core, after] = split_punctuation(word)?;
        let address = core.strip_prefix("mailto:").unwrap_or(core);
        let link = if web.matches_whole(core)? {
            let scheme = if core.starts_with("http://") || core.starts_with("https://") { "" } else { "https://" };
            let dots = if core.chars().count() > longest { "..." } else { "" };
            format!("<a href=\"{scheme}{core}\"{attributes}>{}{dots}</a>", core.chars().take(longest).join(""))
        } else if mail.matches_whole(address)? && !core.starts_with("www.") && !core.starts_with('@') {
            format!("<a href=\"mailto:{address}\">{address}</a>")
        } else if schemes.iter().filter_map(Value::as_str).any(|scheme| core != scheme && core.starts_with(scheme)) {
            format!("<a href=\"{core}\"{attributes}>{core}</a>")
        } else {
            core.to_owned()
        };
        out.extend([before, &link, after]);
    }
    Ok(out.into())
}
