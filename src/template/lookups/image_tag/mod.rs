//! The `image_tag` lookup.

mod selector;

use self::selector::TagSelector;
use super::url::build_client;
use super::{Lookup, PluginCall, each_term};
use crate::cluster::helm::RepositoryCredentials;
use crate::controller::block_on;
use crate::oci::{
    ImageReference, RegistryClient, RegistryCredentials, RegistryLogin, RegistryOptions, docker_config_file,
};
use crate::value::{Error, Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[Lookup::new(&["image_tag"], OPTIONS, image_tag)];

const OPTIONS: &[&str] = &[
    "semver",
    "pattern",
    "exclude",
    "order",
    "result",
    "username",
    "password",
    "plain_http",
    "ca_path",
    "validate_certs",
    "use_proxy",
    "timeout",
];

fn image_tag(call: &PluginCall) -> Result<Vec<Value>> {
    if call.varargs.is_empty() {
        return Err(Error::new("`image_tag` needs an image, such as `ghcr.io/acme/shop`"));
    }
    let selector = TagSelector::new(call)?;
    each_term(call, |term| {
        let image = ImageReference::parse(term)?;
        look_up(&image, &selector, call).map_err(|error| error.context(format!("`{term}`")))
    })
}

fn look_up(image: &ImageReference, selector: &TagSelector, call: &PluginCall) -> Result<String> {
    let mut registry = connect(image, call)?;
    let (result, tag) = match image.tag {
        None => {
            (call.choice("result", &["tag", "digest", "image", "pinned"])?, selector.newest(&wait(registry.tags())?)?)
        }
        Some(tag) => {
            if let Some(name) = selector::SELECTOR_OPTIONS.iter().find(|name| call.get(name).is_some()) {
                return Err(Error::new(format!("`{name}` chooses a tag, but the image already has one")));
            }
            (call.choice("result", &["digest", "pinned"])?, tag.to_owned())
        }
    };
    Ok(match result {
        "tag" => tag,
        "digest" => wait(registry.digest(&tag))?,
        "image" => format!("{}:{tag}", image.name),
        _ => format!("{}:{tag}@{}", image.name, wait(registry.digest(&tag))?),
    })
}

fn connect<'a>(image: &'a ImageReference<'a>, call: &'a PluginCall) -> Result<RegistryClient<'a>> {
    let controller = call.scope.controller();
    let login = match (call.get("username"), call.get("password")) {
        (Some(username), Some(password)) => {
            let credentials = RepositoryCredentials { username: username.to_string(), password: password.to_string() };
            RegistryLogin::Given(Some(RegistryCredentials::Password(credentials)))
        }
        (None, None) => RegistryLogin::Stored(vec![docker_config_file(controller.env("DOCKER_CONFIG"))]),
        _ => return Err(Error::new("`username` and `password` must be given together")),
    };
    let options = RegistryOptions {
        is_plain_http: call.bool_option("plain_http", false)?,
        login,
        connection_hint: "a private CA needs `ca_path`, and a registry without TLS needs `plain_http`",
        login_hint: "run `docker login`, or give `username` and `password`",
    };
    Ok(RegistryClient::new(image, build_client(call)?, options, controller))
}

fn wait<T: Send>(request: impl Future<Output = Result<T>> + Send) -> Result<T> {
    block_on(request).map_err(|cause| Error::new(format!("cannot ask the registry: {cause}")))?
}
