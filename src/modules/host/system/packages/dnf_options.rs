//! The options and the result fields of the `dnf` module, and the command-line flags that the options become.

use crate::contract::{Args, Param, ParamKind, Rule, Spec};
use crate::modules::host::system::operation::enabled_flags;

const TEXT_LIST: ParamKind = ParamKind::List(&ParamKind::Text);
const STATES: &[&str] = &["present", "installed", "latest", "absent", "removed"];
const BACKENDS: &[&str] = &["auto", "dnf", "dnf4", "dnf5", "yum", "yum4"];

pub(super) const SPEC: &Spec = &Spec {
    names: &["ansible.builtin.dnf", "ansible.builtin.dnf5", "ansible.builtin.yum"],
    summary: "Installs, upgrades and removes RPM packages, with the host's dnf or yum.",
    params: &[&[
        Param::new("name", TEXT_LIST, "Names with or without a version, globs, `@groups`, files or URLs.")
            .aliases(&["pkg"]),
        Param::new("state", ParamKind::Choice(STATES), "By default `present`, or `absent` with `autoremove`."),
        Param::new("use_backend", ParamKind::Choice(BACKENDS), "The program to use.").default("auto"),
        Param::new("update_cache", ParamKind::Bool, "Fetches the lists of packages first.").aliases(&["expire-cache"]),
        Param::new("update_only", ParamKind::Bool, "With `latest`, leaves out the packages that are not installed."),
        Param::new("autoremove", ParamKind::Bool, "Removes the packages that nothing needs any more."),
        Param::new("allow_downgrade", ParamKind::Bool, "Allows an older version."),
        Param::new("allowerasing", ParamKind::Bool, "Removes packages that are in the way."),
        Param::new("best", ParamKind::Bool, "Fails rather than take an older version than the newest."),
        Param::new("nobest", ParamKind::Bool, "The opposite of `best`."),
        Param::new("skip_broken", ParamKind::Bool, "Leaves out the packages that cannot be installed."),
        Param::new("security", ParamKind::Bool, "Takes only upgrades that fix security issues."),
        Param::new("bugfix", ParamKind::Bool, "Takes only upgrades that fix bugs."),
        Param::new("install_weak_deps", ParamKind::Bool, "Whether recommended packages come too.").default("true"),
        Param::new("enablerepo", TEXT_LIST, "Repositories to use for this task."),
        Param::new("disablerepo", TEXT_LIST, "Repositories to leave out."),
        Param::new("enable_plugin", TEXT_LIST, "Plugins to use for this task."),
        Param::new("disable_plugin", TEXT_LIST, "Plugins to leave out."),
        Param::new("exclude", TEXT_LIST, "Packages to leave out."),
        Param::new(
            "disable_excludes",
            ParamKind::Text,
            "Whose configured excludes are ignored: `all`, `main` or a repository.",
        ),
        Param::new("disable_gpg_check", ParamKind::Bool, "Allows unsigned packages."),
        Param::new("sslverify", ParamKind::Bool, "Whether a repository's certificate is checked.").default("true"),
        Param::new("validate_certs", ParamKind::Bool, "Whether a URL's certificate is checked.").default("true"),
        Param::new("cacheonly", ParamKind::Bool, "Fetches nothing."),
        Param::new("conf_file", ParamKind::Text, "Another configuration file."),
        Param::new("installroot", ParamKind::Text, "The root to install into.").default("/"),
        Param::new("releasever", ParamKind::Text, "The release to take packages from."),
        Param::new("install_repoquery", ParamKind::Bool, "Has no effect: the module needs no package."),
        Param::new("auto_install_module_deps", ParamKind::Bool, "Has no effect: the module needs no package."),
        Param::new("lock_timeout", ParamKind::Int, "Has no effect, as in Ansible: dnf waits until the lock is free.")
            .default("30"),
        Param::new("list", ParamKind::Text, "Use `package_facts`.").unsupported(),
        Param::new("download_only", ParamKind::Bool, "Run `dnf download` as a command.").default("false").unsupported(),
        Param::new("download_dir", ParamKind::Text, "Run `dnf download` as a command.").unsupported(),
    ]],
    rules: &[Rule::AtMostOne(&["best", "nobest"])],
    returns: &[
        ("results", "A line for each package that was installed or removed."),
        ("msg", "`Nothing to do`, if so."),
        ("failures", "After a failure, a line for each name that no package has."),
        ("rc", "0, unless it failed."),
    ],
    ..Spec::BASE
};

/// The items of a list, each of which may hold several with commas.
pub(super) fn comma_list(args: &Args, option: &str) -> Vec<String> {
    args.texts(option).join(",").split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

/// The flags that every verb takes. `--enablerepo` follows `--disablerepo`, so a repository that is in both is used.
pub(super) fn general_flags(args: &Args) -> Vec<String> {
    let mut words = enabled_flags(args, &[("disable_gpg_check", "--nogpgcheck"), ("cacheonly", "--cacheonly")]);
    // As in Ansible, only a repository's own `gpgcheck=0` exempts a package, whatever dnf.conf says.
    let checks_signatures = (!args.flag("disable_gpg_check")).then_some(true);
    for option in ["disablerepo", "enablerepo", "disable_plugin", "enable_plugin", "exclude"] {
        words.extend(comma_list(args, option).iter().map(|name| format!("--{}={name}", option.replace('_', ""))));
    }
    let options_with_values = [
        ("conf_file", "config"),
        ("releasever", "releasever"),
        ("installroot", "installroot"),
        ("disable_excludes", "setopt=disable_excludes"),
    ];
    let value = |option| args.non_empty_text(option).filter(|value| *value != "/");
    words.extend(
        options_with_values.into_iter().filter_map(|(option, flag)| Some(format!("--{flag}={}", value(option)?))),
    );
    let best = args.get("best").map(|best| best.is_truthy()).or(args.get("nobest").map(|nobest| !nobest.is_truthy()));
    let settings = [
        ("gpgcheck", checks_signatures),
        ("localpkg_gpgcheck", checks_signatures),
        ("best", best),
        ("install_weak_deps", (!args.flag("install_weak_deps")).then_some(false)),
        ("sslverify", (!args.flag("sslverify") || !args.flag("validate_certs")).then_some(false)),
    ];
    words
        .extend(settings.into_iter().filter_map(|(name, is_on)| Some(format!("--setopt={name}={}", u8::from(is_on?)))));
    words
}

/// The flags that depend on the verb.
pub(super) fn verb_flags(verb: &str, args: &Args) -> Vec<String> {
    match verb {
        "install" => enabled_flags(args, &[("allowerasing", "--allowerasing"), ("skip_broken", "--skip-broken")]),
        "upgrade" => enabled_flags(
            args,
            &[
                ("allowerasing", "--allowerasing"),
                ("skip_broken", "--setopt=skip_broken=1"),
                ("security", "--security"),
                ("bugfix", "--bugfix"),
            ],
        ),
        _ => vec![format!("--setopt=clean_requirements_on_remove={}", u8::from(args.flag("autoremove")))],
    }
}
