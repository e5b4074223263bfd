//! The options and the result fields of the `apt` module.

use crate::contract::{Param, ParamKind, Rule, Spec};

const fn bool_param(name: &'static str, help: &'static str) -> Param {
    Param::new(name, ParamKind::Bool, help).default("false")
}

const STATES: &[&str] = &["present", "absent", "latest", "build-dep", "fixed"];

pub(super) const SPEC: &Spec = &Spec {
    names: &["ansible.builtin.apt"],
    summary: "Installs, upgrades and removes Debian packages.",
    params: &[&[
        Param::new(
            "name",
            ParamKind::List(&ParamKind::Text),
            "Names or globs, each with `=VERSION` or `>=VERSION` if need be.",
        )
        .aliases(&["package", "pkg"]),
        Param::new("state", ParamKind::Choice(STATES), "What the packages should be.").default("present"),
        Param::new("deb", ParamKind::Text, "The path on the host, or the URL, of a package to install."),
        Param::new("upgrade", ParamKind::Choice(&["no", "yes", "safe", "full", "dist"]), "Upgrades all packages.")
            .default("no"),
        Param::new("update_cache", ParamKind::Bool, "Fetches the lists of packages first.").aliases(&["update-cache"]),
        Param::new("cache_valid_time", ParamKind::Int, "Fetches them if older than this many seconds.").default("0"),
        Param::new("update_cache_retries", ParamKind::Int, "How often to try to fetch them.").default("5"),
        Param::new("update_cache_retry_max_delay", ParamKind::Int, "The most seconds between two tries.").default("12"),
        Param::new("default_release", ParamKind::Text, "The release to prefer.").aliases(&["default-release"]),
        Param::new("install_recommends", ParamKind::Bool, "Whether recommended packages come too.")
            .aliases(&["install-recommends"]),
        Param::new("dpkg_options", ParamKind::Text, "Options for dpkg, with commas.")
            .default("force-confdef,force-confold"),
        Param::new("lock_timeout", ParamKind::Int, "Seconds to wait for another installer to end.").default("60"),
        Param::new("policy_rc_d", ParamKind::Int, "What policy-rc.d answers meanwhile. With 101 no service starts."),
        bool_param("purge", "Removes a package's configuration with it."),
        bool_param("autoremove", "Removes the packages that nothing needs any more."),
        bool_param("autoclean", "Deletes the downloads that can no longer be fetched."),
        bool_param("clean", "Deletes all downloads."),
        bool_param("only_upgrade", "Leaves out the packages that are not installed."),
        bool_param("fail_on_autoremove", "Fails rather than remove a package."),
        bool_param("force", "Allows downgrades, unsigned packages and changes to held ones."),
        bool_param("allow_change_held_packages", "Allows changes to held packages."),
        bool_param("allow_unauthenticated", "Allows unsigned packages.").aliases(&["allow-unauthenticated"]),
        bool_param("allow_downgrade", "Allows an older version.").aliases(&[
            "allow-downgrade",
            "allow_downgrades",
            "allow-downgrades",
        ]),
        bool_param("force_apt_get", "Has no effect: aptitude is never used."),
        Param::new("auto_install_module_deps", ParamKind::Bool, "Has no effect: the module needs no package."),
    ]],
    rules: &[Rule::AtMostOne(&["deb", "name", "upgrade"])],
    returns: &[
        ("cache_updated", "Whether the lists of packages were renewed."),
        ("cache_update_time", "When they last were, in seconds since 1970."),
        ("stdout", "What apt-get printed, if it ran."),
        ("stderr", "Its warnings."),
    ],
    ..Spec::BASE
};
