//! The names of modules and plugins, which may start with their collection, as in `ansible.builtin.copy`.

/// Removes the collection from a name: `ansible.builtin.copy` becomes `copy`.
pub(crate) fn strip_collection(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// Splits a fully qualified name into its collection and the name inside that collection.
pub(crate) fn split_collection(name: &str) -> Option<(&str, &str)> {
    name.match_indices('.').nth(1).map(|(index, _)| (&name[..index], &name[index + 1..]))
}

/// Removes `ansible.legacy.`, which means the same as no collection: the project's plugins, and then the builtin ones.
pub(crate) fn strip_legacy_prefix(name: &str) -> &str {
    name.strip_prefix("ansible.legacy.").unwrap_or(name)
}

/// Removes `ansible.builtin.` or `ansible.legacy.`, and no other collection.
pub(crate) fn strip_builtin_prefix(name: &str) -> &str {
    name.strip_prefix("ansible.builtin.").unwrap_or_else(|| strip_legacy_prefix(name))
}
