//! Credentials for Helm repositories and registries.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

#[derive(Clone)]
pub(crate) struct RepositoryCredentials {
    pub username: String,
    pub password: String,
}

impl RepositoryCredentials {
    /// The form in which the file of registry credentials stores them.
    pub(crate) fn to_base64(&self) -> String {
        BASE64_STANDARD.encode(format!("{}:{}", self.username, self.password))
    }
}

/// The key under which a registry's credentials are stored.
pub(crate) fn registry_key(host: &str) -> &str {
    match host {
        "docker.io" | "index.docker.io" | "registry-1.docker.io" => "https://index.docker.io/v1/",
        _ => host,
    }
}

/// Returns the URL without its `user:password@` part, and the credentials from that part.
pub(crate) fn split_url_credentials(url: &str) -> (String, Option<RepositoryCredentials>) {
    let split = || {
        let (scheme, rest) = url.split_once("://")?;
        let (user_info, _) = rest.split(['/', '?', '#']).next()?.rsplit_once('@')?;
        let (username, password) =
            user_info.split_once(':').filter(|(name, word)| !name.is_empty() && !word.is_empty())?;
        let [username, password] = [username, password].map(|part| percent_decode_str(part).decode_utf8_lossy().into());
        Some((
            format!("{scheme}://{}", &rest[user_info.len() + 1..]),
            Some(RepositoryCredentials { username, password }),
        ))
    };
    split().unwrap_or_else(|| (url.into(), None))
}

#[cfg(test)]
mod tests {
    use super::split_url_credentials;

    #[test]
    fn credentials_are_taken_out_of_a_url() {
        let (url, credentials) = split_url_credentials("https://ann:a%2Fb@c@charts.test:8443/x@y");
        assert_eq!(url, "https://charts.test:8443/x@y");
        assert_eq!(credentials.map(|auth| [auth.username, auth.password]), Some(["ann".into(), "a/b@c".into()]));
        for plain in ["oci://charts.test:5000/shop@sha256:12", "./a:b@c", "https://ann@charts.test"] {
            assert!(matches!(split_url_credentials(plain), (url, None) if url == plain), "{plain}");
        }
    }
}
