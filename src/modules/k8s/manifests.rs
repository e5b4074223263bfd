//! Loads a task's manifests from `definition`, `src` or `template`, or builds one from its `name` and `kind` alone.

use std::sync::Arc;

use serde_json::json;

use super::auth::task_environment;
use super::decryption::Decryptor;
use super::operation::VolatileFields;
use crate::cluster::{Json, download, text};
use crate::contract::{Args, Context, FileUse, Param, ParamKind, Spec};
use crate::modules::host::read_remote_file;
use crate::template::TemplateFileOptions;
use crate::value::sops::{MacCheck, has_ciphertext, is_encrypted, may_be_encrypted};
use crate::value::{Error, Location, Map, Result, SourceText, Value, yaml};

pub(super) const DEFINITION: Param =
    Param::new("resource_definition", ParamKind::Any, "Manifests: a mapping, YAML text, or a list of either.")
        .aliases(&["definition", "inline"]);
pub(super) const SRC: Param = Param::new("src", ParamKind::Text, "A file or URL with manifests. It is not templated.")
    .file(FileUse::Read("files"));
pub(super) const TEMPLATE: Param = Param::new(
    "template",
    ParamKind::Any,
    "A template of manifests: its path, a mapping of `path` and Jinja's settings, or a list of either.",
)
.file(FileUse::Template);

const TEMPLATE_ENTRY: &Spec = &Spec {
    names: &["template"],
    params: &[&[
        Param::new("path", ParamKind::Text, "The template's file.").required(),
        Param::new("block_start_string", ParamKind::Text, "What opens a statement."),
        Param::new("block_end_string", ParamKind::Text, "What closes a statement."),
        Param::new("variable_start_string", ParamKind::Text, "What opens an expression."),
        Param::new("variable_end_string", ParamKind::Text, "What closes an expression."),
        Param::new("newline_sequence", ParamKind::Text, "How lines end."),
        Param::new("trim_blocks", ParamKind::Bool, "Drop the line end after a statement."),
        Param::new("lstrip_blocks", ParamKind::Bool, "Drop the indentation before a statement."),
    ]],
    ..Spec::BASE
};

/// How many levels of YAML text inside YAML text are parsed. `lookup('template', ...) | to_yaml` makes one level, and a
/// list of such texts makes another.
const MAX_YAML_NESTING: usize = 3;

/// Loads the documents of a file, by Ansible's rules or by kubectl's.
type Loader = fn(&Arc<SourceText>) -> Result<Vec<Value>>;

/// One object's manifest, which has an `apiVersion`, a `kind` and a `metadata` mapping.
#[derive(Clone)]
pub(super) struct Document {
    pub body: Json,
    pub location: Option<Location>,
    /// The fields to which a chart gives random values. They are looked for only if the app seems out of sync.
    pub volatile: VolatileFields,
    /// The body with only the fixed text of those fields, if it has any.
    pub stable_body: Option<Json>,
}

impl Document {
    pub(super) fn api_version(&self) -> &str {
        text(&self.body["apiVersion"])
    }

    pub(super) fn kind(&self) -> &str {
        text(&self.body["kind"])
    }

    pub(super) fn name(&self) -> &str {
        text(&self.body["metadata"]["name"])
    }

    /// The API group, which is empty for the core group.
    pub(super) fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    /// What tells the object from the others of its source. `namespace` is that of an object which names none.
    pub(super) fn identity<'a>(&'a self, namespace: &'a str) -> [&'a str; 5] {
        let metadata = &self.body["metadata"];
        let namespace = metadata["namespace"].as_str().filter(|own| !own.is_empty()).unwrap_or(namespace);
        [self.group(), self.kind(), namespace, self.name(), text(&metadata["generateName"])]
    }

    /// Says that the error is about this object.
    pub(super) fn locate(&self, error: Error) -> Error {
        error.context(format!("the {} `{}`", self.kind(), self.name())).at(&self.location)
    }

    /// The text to take a digest of, which is the same in every rendering.
    pub(super) fn stable_text(&self) -> String {
        self.stable_body.as_ref().unwrap_or(&self.body).to_string()
    }
}

pub(super) fn has_manifests(args: &Args) -> bool {
    [DEFINITION, SRC, TEMPLATE].iter().any(|param| args.get(param.name).is_some_and(|value| !value.is_null()))
}

pub(super) async fn load_documents(args: &Args, context: &Context) -> Result<Vec<Document>> {
    let (mut found, decryptor) = (Vec::new(), Decryptor::new(context));
    if let Some(definition) = args.get(DEFINITION.name) {
        for text in
            definition.as_items().iter().filter_map(Value::as_str).filter(|text| may_be_encrypted(text.as_bytes()))
        {
            decryptor.note_source(&SourceText::new("the definition", text));
        }
        collect_manifests(definition, yaml::load_documents, 0, &mut found)
            .map_err(|error| error.with_related_location("in this definition", args.location(DEFINITION.name)))?;
    }
    if let Some(src) = args.text("src") {
        let source = read_src(src, context).await.map_err(|error| error.at(args.location("src")))?;
        parse_manifests(&decryptor.prepare_manifests(source)?, yaml::load_documents, 0, &mut found)?;
    }
    for entry in args.list("template") {
        let source = render_template(entry, context).map_err(|error| error.at(args.location("template")))?;
        parse_manifests(&decryptor.prepare_manifests(source)?, yaml::load_documents, 0, &mut found)?;
    }
    let (definition, has_kind) = (args.get(DEFINITION.name), args.text("kind").is_some());
    let is_blank = definition.is_some_and(|definition| !definition.is_truthy());
    if !has_kind && (is_blank || (args.is_given_as_null(DEFINITION.name) && !has_manifests(args))) {
        return Ok(Vec::new());
    }
    // As in Ansible, `kind` and `name` stand in for a blank definition, but not for text or a file with no documents.
    if found.is_empty() && (!has_manifests(args) || (is_blank && args.text("name").is_some())) {
        found.push(Map::new().into());
    }
    found.iter().map(|manifest| complete_and_decrypt(manifest, args, &decryptor)).collect()
}

/// In a definition or a template, ciphertext outside a Secret is passed on as in Ansible, since the task asks for that.
fn complete_and_decrypt(manifest: &Value, args: &Args, decryptor: &Decryptor) -> Result<Document> {
    let mut document = complete_manifest(manifest, args)?;
    if args.text("state") == Some("absent") && !has_ciphertext(document.name()) {
        return Ok(document);
    }
    // The MAC does not cover what the task's options add.
    if manifest.as_map().is_some_and(is_encrypted) {
        let mut body = manifest.to_json();
        decryptor.decrypt_object(&mut body, MacCheck::Verify).map_err(|error| document.locate(error))?;
        document.body = complete_manifest(&body.into(), args)?.body;
    }
    let decrypted = match args.text("src") {
        Some(_) => decryptor.decrypt_fully(&mut document.body),
        None => decryptor.decrypt_object(&mut document.body, MacCheck::Verify),
    };
    decrypted.map_err(|error| document.locate(error))?;
    Ok(document)
}

/// Parses the manifests in a file as kubectl does. A mapping with neither `apiVersion` nor `kind` is other data, and is
/// skipped.
pub(super) fn parse_documents(source: &Arc<SourceText>) -> Result<Vec<Document>> {
    let mut found = Vec::new();
    parse_manifests(source, load_yaml_or_json_stream, 0, &mut found)?;
    // A key in the wrong case marks a manifest too, so that it is refused and not passed over.
    let is_type_key = |key: &str| ["apiVersion", "kind"].iter().any(|known| known.eq_ignore_ascii_case(key));
    found.retain(|manifest| manifest.as_map().is_some_and(|map| map.keys().filter_map(Value::as_str).any(is_type_key)));
    let document = |manifest| {
        let document = complete_manifest(manifest, &Args::default())?;
        let missing_version =
            || Error::new(format!("the {} has no `apiVersion`", document.kind())).at(&document.location);
        if document.api_version().is_empty() { Err(missing_version()) } else { Ok(document) }
    };
    found.iter().map(document).collect()
}

/// kubectl also reads JSON objects that follow one another, as `jq` prints them.
fn load_yaml_or_json_stream(source: &Arc<SourceText>) -> Result<Vec<Value>> {
    yaml::load_as_kubectl(source).or_else(|error| {
        let stream = serde_json::Deserializer::from_str(&source.text).into_iter::<serde_json::Map<String, Json>>();
        stream.map(|object| object.map(|object| Json::from(object).into())).collect::<Result<_, _>>().map_err(|_| error)
    })
}

async fn read_src(src: &str, context: &Context) -> Result<Arc<SourceText>> {
    let is_url = src.starts_with("https://") || src.starts_with("http://");
    if !is_url && let Some(bytes) = read_remote_file(context, src).await? {
        return Ok(SourceText::new(src, String::from_utf8_lossy(&bytes).into_owned()));
    }
    if is_url {
        let text = download(src, &task_environment(context), context.controller()).await;
        let without_query = src.split('?').next().unwrap_or(src);
        return Ok(SourceText::new(without_query, text.map_err(|error| error.context("cannot download `src`"))?));
    }
    let direct = context.controller().absolute(src);
    let found = context
        .scope
        .find_file_or_pending("files", src)
        .or_else(|error| if direct.is_file() { Ok(direct) } else { Err(error) });
    context.controller().read_source(&found?)
}

fn render_template(entry: &Value, context: &Context) -> Result<Arc<SourceText>> {
    let entry = match entry {
        Value::Map(options) => Args::new(TEMPLATE_ENTRY, options)?,
        Value::Text(path) => Args::new(TEMPLATE_ENTRY, &crate::map! { "path" => path })?,
        other => return Err(Error::new(format!("a `template` must be a path or a mapping, not {}", other.kind()))),
    };
    let text = |name| entry.text(name).map(str::to_owned);
    let options = TemplateFileOptions {
        newline_sequence: text("newline_sequence"),
        trim_blocks: entry.get("trim_blocks").and_then(Value::as_bool),
        lstrip_blocks: entry.get("lstrip_blocks").and_then(Value::as_bool),
        ..TemplateFileOptions::from_delimiters(&text)
    };
    let path = context.scope.find_file("templates", entry.required_text("path"))?;
    Ok(SourceText::new(format!("{} (rendered)", path.display()), context.scope.render_file(&path, &options)?))
}

fn parse_manifests(source: &Arc<SourceText>, load: Loader, depth: usize, found: &mut Vec<Value>) -> Result<()> {
    // An error must not show a line that may hold one of a Secret's values.
    let has_secret =
        source.text.contains("Secret") && ["data", "stringData"].iter().any(|key| source.text.contains(key));
    let confidential =
        || Arc::new(SourceText { path: source.path.clone(), text: source.text.clone(), is_confidential: true });
    let documents = load(&if has_secret { confidential() } else { source.clone() })?;
    documents.iter().try_for_each(|document| collect_manifests(document, load, depth + 1, found))
}

/// Adds the manifests in `value` to `found`. Lists and `List` kinds are flattened, and text is parsed as YAML.
fn collect_manifests(value: &Value, load: Loader, depth: usize, found: &mut Vec<Value>) -> Result<()> {
    match value {
        Value::Null => Ok(()),
        Value::List(items) => items.iter().try_for_each(|item| collect_manifests(item, load, depth, found)),
        Value::Text(text) if text.trim().is_empty() => Ok(()),
        Value::Text(text)
            if depth < MAX_YAML_NESTING
                && (text.contains(':') || (depth == 0 && text.contains(['#', '\n'])) || text.trim() == "---") =>
        {
            parse_manifests(&SourceText::new("the definition", text.as_str()), load, depth, found)
        }
        Value::Map(manifest) => {
            let item_kind = value.get("kind").and_then(Value::as_str).and_then(|kind| kind.strip_suffix("List"));
            let (Some(item_kind), Some(items)) = (item_kind, manifest.get("items")) else {
                found.extend((depth == 0 || !manifest.is_empty()).then(|| value.clone()));
                return Ok(());
            };
            for mut item in items.as_items().iter().cloned() {
                if let Some(item) = item.as_map_mut().filter(|_| !item_kind.is_empty()) {
                    item.entry("kind".into()).or_insert(item_kind.into());
                    item.entry("apiVersion".into()).or_insert(value.get("apiVersion").into());
                } else if let Some(item) = item.as_map_mut().filter(|item| depth > 0 && !item.is_empty()) {
                    // An item of a `List` is a manifest even if it lacks a kind, and so is not taken for other data.
                    item.entry("kind".into()).or_insert(Value::Null);
                }
                collect_manifests(&item, load, depth, found)?;
            }
            Ok(())
        }
        other => {
            let error = Error::new(format!("a manifest must be a mapping, not {}", other.kind())).at(other.location());
            Err(if depth == 0 && other.as_text().is_some() { error.hint("a file's name goes in `src`") } else { error })
        }
    }
}

/// Validates a manifest, and fills in the fields that it lacks from the task's options.
fn complete_manifest(manifest: &Value, args: &Args) -> Result<Document> {
    let mut body = manifest.to_json();
    let is_secret = body["kind"] == "Secret";
    let location = manifest.location().filter(|location| !is_secret || location.source.is_confidential).cloned();
    let invalid = |message: String| Error::new(message).at(&location);
    if body["metadata"].is_null() {
        body["metadata"] = json!({});
    } else if !body["metadata"].is_object() {
        return Err(invalid("a manifest's `metadata` must be a mapping".into()));
    }
    let fill = |parent: &mut Json, field: &str, option: &str| match &parent[field] {
        Json::String(given) if !given.is_empty() => Ok(()),
        Json::String(_) | Json::Null => {
            if let Some(value) = args.non_empty_text(option) {
                parent[field] = value.into();
            }
            Ok(())
        }
        other => Err(invalid(format!("a manifest's `{field}` must be text, not `{other}`")).hint("put it in quotes")),
    };
    fill(&mut body, "apiVersion", "api_version")?;
    fill(&mut body, "kind", "kind")?;
    fill(&mut body["metadata"], "name", "name")?;
    fill(&mut body["metadata"], "namespace", "namespace")?;
    if text(&body["metadata"]["name"]).is_empty() {
        fill(&mut body["metadata"], "generateName", "generate_name")?;
    }
    if text(&body["kind"]).is_empty() {
        return Err(invalid("the object has no kind".into()).hint("give `kind` in the manifest or as an option"));
    }
    if let Some(dots) =
        ["name", "namespace"].iter().map(|key| text(&body["metadata"][key])).find(|name| matches!(*name, "." | ".."))
    {
        return Err(invalid(format!("`{dots}` cannot be a name")));
    }
    Ok(Document { body, location, volatile: VolatileFields::default(), stable_body: None })
}
