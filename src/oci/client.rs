//! A client for one repository of an OCI registry, which uses the distribution API.

use std::collections::{HashMap, HashSet};

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LINK, LOCATION, USER_AGENT, WARNING, WWW_AUTHENTICATE};
use http::{Method, StatusCode};
use http_auth::ChallengeRef;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::credentials::{RegistryCredentials, RegistryLogin};
use super::reference::{ImageReference, is_valid_component};
use super::response::{Response, describe_failure, origin, parse_json, send_with_retries};
use crate::controller::Controller;
use crate::http::url::join;
use crate::http::{HttpClient, HttpRequest, RedirectPolicy};
use crate::value::{Error, Result};

/// The manifest types to accept. They include the index types, so that the digest covers all of an image's platforms.
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
const MAX_PAGES: usize = 10_000;
const MAX_REDIRECTS: usize = 10;

pub(crate) struct RegistryOptions {
    pub is_plain_http: bool,
    pub login: RegistryLogin,
    /// What the user can do if the registry cannot be reached.
    pub connection_hint: &'static str,
    /// What the user can do if the registry wants credentials, and there are none.
    pub login_hint: &'static str,
}

pub(crate) struct RegistryClient<'a> {
    controller: &'a Controller,
    image: &'a ImageReference<'a>,
    client: HttpClient<'a>,
    options: RegistryOptions,
    /// The scheme and the host, with a `/` after them.
    base_url: String,
    /// The `Authorization` header for each origin, kept apart so that none is sent to another server.
    authorizations: HashMap<Option<String>, String>,
    has_credentials: bool,
}

impl<'a> RegistryClient<'a> {
    pub(crate) fn new(
        image: &'a ImageReference<'a>,
        client: HttpClient<'a>,
        options: RegistryOptions,
        controller: &'a Controller,
    ) -> Self {
        let base_url = format!("{}://{}/", if options.is_plain_http { "http" } else { "https" }, image.host);
        Self { controller, image, client, options, base_url, authorizations: HashMap::new(), has_credentials: false }
    }

    pub(crate) async fn tags(&mut self) -> Result<Vec<String>> {
        let mut tags = Vec::new();
        let mut seen = HashSet::new();
        let mut next = Some(self.url("tags/list"));
        while let Some(url) = next {
            if !seen.insert(url.clone()) || seen.len() > MAX_PAGES {
                return Err(Error::new("the registry's list of tags does not end"));
            }
            let (url, response) = self.request(Method::GET, &url, "application/json").await?;
            next = self.next_page(&url, &response)?;
            let page = parse_json(&response)?;
            let listed = page["tags"].as_array().into_iter().flatten().filter_map(Json::as_str);
            tags.extend(listed.filter(|tag| is_valid_component(tag)).map(str::to_owned));
        }
        Ok(tags)
    }

    /// The digest of a tag. `HEAD` is tried first because it does not count as a pull, but not every registry includes
    /// the digest in its response.
    pub(crate) async fn digest(&mut self, tag: &str) -> Result<String> {
        let url = self.url(&format!("manifests/{tag}"));
        let (_, response) = self.request(Method::HEAD, &url, MANIFEST_TYPES).await?;
        let stated = response.headers().get("docker-content-digest").and_then(|value| value.to_str().ok());
        if let Some(digest) = stated.filter(|digest| {
            digest
                .split_once(':')
                .is_some_and(|(algorithm, hash)| is_valid_component(algorithm) && is_valid_component(hash))
        }) {
            return Ok(digest.into());
        }
        Ok(digest_of(self.request(Method::GET, &url, MANIFEST_TYPES).await?.1.body()))
    }

    /// The manifest that a tag or a digest names, and its digest.
    pub(crate) async fn manifest(&mut self, reference: &str) -> Result<(Json, String)> {
        let response = if is_valid_component(reference) {
            self.request(Method::GET, &self.url(&format!("manifests/{reference}")), MANIFEST_TYPES).await?.1
        } else {
            self.get_by_digest("manifests", reference, MANIFEST_TYPES).await?
        };
        Ok((parse_json(&response)?, digest_of(response.body())))
    }

    pub(crate) async fn manifest_by_digest(&mut self, digest: &str) -> Result<Json> {
        parse_json(&self.get_by_digest("manifests", digest, MANIFEST_TYPES).await?)
    }

    pub(crate) async fn blob(&mut self, digest: &str) -> Result<Vec<u8>> {
        Ok(self.get_by_digest("blobs", digest, "*/*").await?.into_body())
    }

    /// Fails unless what the registry sends has the digest.
    async fn get_by_digest(&mut self, collection: &str, digest: &str, accept: &str) -> Result<Response> {
        if !digest.strip_prefix("sha256:").is_some_and(|hash| hash.len() == 64 && hex::decode(hash).is_ok()) {
            return Err(Error::new(format!("`{digest}` is neither a tag nor a SHA-256 digest")));
        }
        let (_, response) = self.request(Method::GET, &self.url(&format!("{collection}/{digest}")), accept).await?;
        match digest_of(response.body()) {
            actual if actual == digest => Ok(response),
            actual => Err(Error::new(format!("what the registry sent for {digest} has the digest {actual}"))),
        }
    }

    fn url(&self, rest: &str) -> String {
        format!("{}v2/{}/{rest}", self.base_url, self.image.repository)
    }

    /// The URL of the next page of tags. It must be on the server that sent `response`, or on the registry itself.
    fn next_page(&self, url: &str, response: &Response) -> Result<Option<String>> {
        let headers = response.headers().get_all(LINK).into_iter().filter_map(|value| value.to_str().ok());
        let mut links = headers.flat_map(|header| header.split('<')).filter_map(|link| link.split_once('>'));
        let is_next = |parameters: &str| parameters.replace(['"', ' '], "").contains("rel=next");
        let Some((link, _)) = links.find(|(_, parameters)| is_next(parameters)) else { return Ok(None) };
        let elsewhere = || Error::new(format!("the next page of tags is not at `{}`", self.base_url));
        let is_allowed = |next: &String| [origin(url), origin(&self.base_url)].contains(&origin(next));
        join(url, link).filter(is_allowed).map(Some).ok_or_else(elsewhere)
    }

    /// Sends a request, and returns the final URL with its response. Authenticates whenever a server demands it, which
    /// also happens when a token has expired.
    async fn request(&mut self, method: Method, url: &str, accept: &str) -> Result<(String, Response)> {
        let mut url = url.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let mut response = self.send(&method, &url, accept).await?;
            if response.status() == StatusCode::UNAUTHORIZED
                && let Some(authorization) = self.authorization_for(&url, &response).await?
            {
                self.authorizations.insert(origin(&url), authorization);
                response = self.send(&method, &url, accept).await?;
            }
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            url = match location.and_then(|location| join(&url, location.to_str().ok()?)) {
                Some(next) if self.options.is_plain_http || next.starts_with("https://") => next,
                Some(_) => return Err(Error::new("the registry redirects to an address that has no TLS")),
                None => return Ok((url, self.check_response("the registry", response)?)),
            };
        }
        Err(Error::new(format!("the registry redirects more than {MAX_REDIRECTS} times")))
    }

    /// Sends one request without following redirects, because each server needs its own authorization.
    async fn send(&self, method: &Method, url: &str, accept: &str) -> Result<Response> {
        let mut request =
            HttpRequest { method: method.clone(), redirects: RedirectPolicy::None, ..get_request(url, accept) };
        if let Some(authorization) = self.authorizations.get(&origin(url)) {
            request.headers.push((AUTHORIZATION.to_string(), authorization.clone()));
        }
        send_with_retries(&self.client, &request).await.map_err(|error| error.hint(self.options.connection_hint))
    }

    /// Shows the response's warnings, and turns an unsuccessful status into an error. `server` names the sender in it.
    fn check_response(&self, server: &str, response: Response) -> Result<Response> {
        let warnings = response.headers().get_all(WARNING).into_iter();
        for warning in warnings.filter_map(|value| value.to_str().ok()?.strip_prefix("299 - ")) {
            self.controller.warn(format!("{} says {warning}", self.image.host), None);
        }
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let error = Error::new(format!("{server} answered {}", describe_failure(&response)));
        match status.as_u16() {
            401 | 403 if self.has_credentials => {
                Err(error.hint("check the login, and that it may read this repository"))
            }
            401 | 403 => Err(error.hint(self.options.login_hint)),
            404 => Err(error.hint("check the repository's name, and the tag")),
            _ => Err(error),
        }
    }

    /// The `Authorization` header for a challenge. A server that the registry redirects to gets no credentials.
    async fn authorization_for(&mut self, url: &str, refusal: &Response) -> Result<Option<String>> {
        let is_own = origin(url) == origin(&self.base_url);
        let credentials = if is_own { self.options.login.find(self.image.host, self.controller)? } else { None };
        self.has_credentials = credentials.is_some();
        let headers = refusal.headers().get_all(WWW_AUTHENTICATE).into_iter().filter_map(|value| value.to_str().ok());
        let bearer = headers
            .filter_map(|header| http_auth::parse_challenges(header).ok())
            .flatten()
            .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        Ok(match (bearer, credentials) {
            (Some(challenge), credentials) => {
                Some(format!("Bearer {}", self.fetch_token(&challenge, credentials).await?))
            }
            (None, Some(RegistryCredentials::Password(password))) => Some(format!("Basic {}", password.to_base64())),
            (None, _) => None,
        })
    }

    async fn fetch_token(
        &self,
        challenge: &ChallengeRef<'_>,
        credentials: Option<RegistryCredentials>,
    ) -> Result<String> {
        let parameter = |name: &str| {
            challenge
                .params
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").ok_or_else(|| Error::new("the registry names no token service"))?;
        if !self.options.is_plain_http && !realm.starts_with("https://") {
            return Err(Error::new(format!("the registry's token service, `{realm}`, has no TLS")));
        }
        let scope = parameter("scope").unwrap_or_else(|| format!("repository:{}:pull", self.image.repository));
        let service = parameter("service");
        let service = service.as_deref().map(|service| ("service", service));
        let parameters = || form_urlencoded::Serializer::new(String::new());
        let form;
        let mut request = get_request(&realm, "*/*");
        // A POST form has one `scope` parameter for all scopes, while a GET query has one parameter for each.
        if let Some(RegistryCredentials::RefreshToken(token)) = &credentials {
            let grant = [
                ("grant_type", "refresh_token"),
                ("client_id", "runbook"),
                ("refresh_token", token),
                ("scope", &scope),
            ];
            form = parameters().extend_pairs(grant).extend_pairs(service).finish();
            request.method = Method::POST;
            request.body = Some(form.as_bytes());
            request.headers.push((CONTENT_TYPE.to_string(), "application/x-www-form-urlencoded".into()));
        } else {
            let query = parameters()
                .extend_pairs(scope.split(' ').map(|scope| ("scope", scope)))
                .extend_pairs(service)
                .finish();
            request.url = format!("{realm}{}{query}", if realm.contains('?') { '&' } else { '?' });
        }
        if let Some(RegistryCredentials::Password(password)) = &credentials {
            request.headers.push((AUTHORIZATION.to_string(), format!("Basic {}", password.to_base64())));
        }
        let response =
            send_with_retries(&self.client, &request).await.map_err(|error| error.context("the token service"))?;
        let reply = parse_json(&self.check_response("the token service", response)?)?;
        let token =
            ["token", "access_token"].iter().find_map(|name| reply[name].as_str().filter(|token| !token.is_empty()));
        token.map(str::to_owned).ok_or_else(|| Error::new("the token service gave no token"))
    }
}

fn get_request(url: &str, accept: &str) -> HttpRequest<'static> {
    let headers = vec![(USER_AGENT.to_string(), "runbook".into()), (ACCEPT.to_string(), accept.into())];
    HttpRequest { url: url.into(), headers, ..HttpRequest::default() }
}

fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}
