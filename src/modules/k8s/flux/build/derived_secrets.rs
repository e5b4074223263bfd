//! Finds what YAML has made of the secrets that were substituted into it, such as `31` of `0x1F`.

use std::collections::HashSet;

use crate::controller::Secrets;
use crate::modules::k8s::gitops::fields::scalar_text;
use crate::value::Value;

/// Stands for each secret in a second substitution. YAML reads it as the same text wherever it is.
pub(super) const PLACEHOLDER: &str = "runbookSecretPlaceholder";

/// Makes a secret of each line of `real` that tells more than `public`, which is the object with placeholders.
pub(super) fn add_derived_secrets(real: &Value, public: &Value, secrets: &Secrets) {
    let public_lines = lines_of(public);
    let masked = |line: &String| secrets.hide(&line.replace(PLACEHOLDER, Secrets::MASK)).into_owned();
    let masked_lines: HashSet<_> = public_lines.iter().filter(|line| line.contains(PLACEHOLDER)).map(masked).collect();
    let real_lines = lines_of(real);
    let is_telling = |line: &&String| !masked_lines.contains(&*secrets.hide(line));
    for line in real_lines.difference(&public_lines).filter(is_telling).collect::<Vec<_>>() {
        secrets.add(line);
    }
}

/// The lines of all keys and values.
fn lines_of(value: &Value) -> HashSet<String> {
    let mut lines = HashSet::new();
    value.for_each_scalar(&mut |scalar| lines.extend(scalar_text(&scalar.to_json()).lines().map(str::to_owned)));
    lines
}
